//! Checking and making HMAC-SHA256 signatures.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// How far a signed timestamp may be from now, either way.
const TOLERANCE_SECONDS: u64 = 300;

const STANDARD_ID: &str = "webhook-id";
const STANDARD_TIMESTAMP: &str = "webhook-timestamp";
const STANDARD_SIGNATURE: &str = "webhook-signature";

/// The Standard Webhooks headers for a request. `secret` is `whsec_` and base64, or plain text.
pub fn sign(secret: &str, id: &str, unix_seconds: i64, body: &[u8]) -> Result<[(&'static str, String); 3], String> {
    let timestamp = unix_seconds.to_string();
    let signature = format!("v1,{}", STANDARD.encode(standard_mac(secret, id, &timestamp, body)?));
    Ok([(STANDARD_ID, id.to_owned()), (STANDARD_TIMESTAMP, timestamp), (STANDARD_SIGNATURE, signature)])
}

/// An incoming request, with what is needed to judge it.
pub(super) struct Request<'a> {
    pub secret: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub now: i64,
}

impl Request<'_> {
    /// The header `name` lists hex signatures of the body, each after `prefix`.
    pub fn verify_hex(&self, name: &str, prefix: &str) -> Result<(), String> {
        let offered = entries(self.header(name)?, ',', prefix).filter_map(|text| hex::decode(text).ok());
        check_any(name, offered, &mac(self.secret.as_bytes(), &[self.body])?)
    }

    pub fn verify_shopify(&self) -> Result<(), String> {
        const NAME: &str = "X-Shopify-Hmac-SHA256";
        check_any(NAME, from_base64(self.header(NAME)?), &mac(self.secret.as_bytes(), &[self.body])?)
    }

    /// Stripe's secrets also start with `whsec_`, but are the key as they stand.
    pub fn verify_stripe(&self) -> Result<(), String> {
        const NAME: &str = "Stripe-Signature";
        let list = self.header(NAME)?;
        let timestamp = entries(list, ',', "t=").next().ok_or_else(|| format!("{NAME} has no timestamp (t=)"))?;
        let offered = entries(list, ',', "v1=").filter_map(|text| hex::decode(text).ok());
        check_any(NAME, offered, &mac(self.secret.as_bytes(), &[timestamp.as_bytes(), b".", self.body])?)?;
        self.check_fresh(timestamp)
    }

    pub fn verify_standard(&self) -> Result<(), String> {
        let offered = entries(self.header(STANDARD_SIGNATURE)?, ' ', "v1,").filter_map(from_base64);
        let (id, timestamp) = (self.header(STANDARD_ID)?, self.header(STANDARD_TIMESTAMP)?);
        check_any(STANDARD_SIGNATURE, offered, &standard_mac(self.secret, id, timestamp, self.body)?)?;
        self.check_fresh(timestamp)
    }

    /// A GitLab webhook can have both a secret token and a signing token, and the source's secret may be either.
    pub fn verify_gitlab(&self) -> Result<(), String> {
        const NAME: &str = "X-Gitlab-Token";
        let token = self.headers.get(NAME);
        // Comparing digests keeps the secret's length out of the timing.
        if token.is_some_and(|token| same(&Sha256::digest(token.as_bytes()), &Sha256::digest(self.secret))) {
            Ok(())
        } else if self.headers.contains_key(STANDARD_SIGNATURE) {
            self.verify_standard()
        } else if token.is_some() {
            Err(format!("{NAME} is not the source's secret"))
        } else {
            Err(format!("the request has neither a {STANDARD_SIGNATURE} nor an {NAME} header"))
        }
    }

    fn header(&self, name: &str) -> Result<&str, String> {
        super::header(self.headers, name).ok_or_else(|| format!("the {name} header is missing, empty or not ASCII"))
    }

    fn check_fresh(&self, timestamp: &str) -> Result<(), String> {
        let signed_at: i64 = timestamp.parse().map_err(|_| "the signed timestamp is not in Unix seconds")?;
        let distance = signed_at.abs_diff(self.now);
        if distance <= TOLERANCE_SECONDS {
            return Ok(());
        }
        let side = if signed_at < self.now { "past" } else { "future" };
        Err(format!(
            "the signed timestamp is {distance} s in the {side}, and at most {TOLERANCE_SECONDS} s are allowed; \
             unless this is a replay, check both clocks"
        ))
    }
}

/// What follows `prefix` in each entry of `list` that has it.
fn entries<'a>(list: &'a str, separator: char, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    list.split(separator).filter_map(move |entry| entry.trim().strip_prefix(prefix))
}

/// A sender that is rotating its secret offers a signature for each, and one match is enough.
fn check_any(header: &str, offered: impl IntoIterator<Item = Vec<u8>>, expected: &[u8]) -> Result<(), String> {
    let mut offered = offered.into_iter().peekable();
    if offered.peek().is_none() {
        Err(format!("{header} holds no signature in the form that this source's `verify` scheme uses"))
    } else if offered.any(|signature| same(&signature, expected)) {
        Ok(())
    } else {
        Err(format!("{header} does not match; check that both sides have the same secret and the body is unchanged"))
    }
}

fn same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

fn standard_mac(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> Result<[u8; 32], String> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => from_base64(encoded).ok_or("the secret starts with whsec_, but the rest is not base64")?,
        None => secret.as_bytes().to_vec(),
    };
    mac(&key, &[id.as_bytes(), b".", timestamp.as_bytes(), b".", body])
}

fn mac(key: &[u8], parts: &[&[u8]]) -> Result<[u8; 32], String> {
    if key.is_empty() {
        return Err("the secret is empty, so anyone could sign with it".into());
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(key).map_err(|error| format!("the secret is unusable: {error}"))?;
    parts.iter().for_each(|part| mac.update(part));
    Ok(mac.finalize().into_bytes().into())
}

/// Padding is optional, since some providers hand out secrets without it.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
