//! Checking each scheme's proof, and making Standard Webhooks signatures.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;
use url::{Position, Url};

use super::Scheme;
use crate::base::words;

/// How far a signed timestamp may be from now, either way.
const TOLERANCE_SECONDS: u64 = 300;
const STANDARD_NAMES: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];
const SVIX_NAMES: [&str; 3] = ["svix-id", "svix-timestamp", "svix-signature"];

type Verdict = Result<(), String>;

words! {
    #[derive(Default)]
    Algorithm {
        #[default]
        Sha256 = "sha256",
        Sha1 = "sha1",
        Sha512 = "sha512",
    }
}

words! {
    #[derive(Default)]
    SignatureEncoding {
        #[default]
        Hex = "hex",
        Base64 = "base64",
    }
}

/// The Standard Webhooks headers for a request. `secret` is `whsec_` and base64, or plain text.
pub fn sign(secret: &str, id: &str, unix_seconds: i64, body: &[u8]) -> Result<[(&'static str, String); 3], String> {
    let timestamp = unix_seconds.to_string();
    let signature = format!("v1,{}", STANDARD.encode(standard_mac(secret, id, &timestamp, body)?));
    Ok([(STANDARD_NAMES[0], id.to_owned()), (STANDARD_NAMES[1], timestamp), (STANDARD_NAMES[2], signature)])
}

/// The headers for the id, the timestamp and the signature. All three are of one family, or a replay could add an id
/// that is not the signed one.
pub(super) fn standard_names(headers: &HeaderMap) -> [&'static str; 3] {
    if headers.contains_key(SVIX_NAMES[2]) && !headers.contains_key(STANDARD_NAMES[2]) {
        SVIX_NAMES
    } else {
        STANDARD_NAMES
    }
}

/// A scheme, with the settings that `hmac` and `token` take.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub scheme: Scheme,
    pub header: Option<&'a str>,
    pub algorithm: Algorithm,
    pub encoding: SignatureEncoding,
    pub prefix: &'a str,
}

/// An incoming request, with what is needed to judge it.
#[derive(Clone, Copy)]
pub struct Signed<'a> {
    pub secret: &'a str,
    /// The address that the sender has called, in two parts: the daemon's, and the path with its query.
    pub url: [&'a str; 2],
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    /// In Unix seconds.
    pub now: i64,
}

impl From<Scheme> for Verifier<'_> {
    fn from(scheme: Scheme) -> Self {
        Self { scheme, header: None, algorithm: Default::default(), encoding: Default::default(), prefix: "" }
    }
}

impl Verifier<'_> {
    /// Checks that the holder of the secret sent the request. The error is safe to show to the sender.
    pub fn verify(self, request: Signed) -> Verdict {
        use {Algorithm::*, SignatureEncoding::*};
        if request.secret.is_empty() {
            return Err("the source's secret is empty, so no request can be verified".into());
        }
        match self.scheme {
            Scheme::Github => request.verify_body("X-Hub-Signature-256", "sha256=", Sha256, Hex),
            Scheme::Gitlab => request.verify_gitlab(),
            Scheme::Bitbucket => request.verify_body("X-Hub-Signature", "sha256=", Sha256, Hex),
            Scheme::Stripe => request.verify_stamped("Stripe-Signature", ',', ["t=", "v1="], "."),
            Scheme::Paddle => request.verify_stamped("Paddle-Signature", ';', ["ts=", "h1="], ":"),
            Scheme::Shopify => request.verify_body("X-Shopify-Hmac-SHA256", "", Sha256, Base64),
            Scheme::Pagerduty => request.verify_body("X-PagerDuty-Signature", "v1=", Sha256, Hex),
            Scheme::Grafana => request.verify_grafana(),
            Scheme::Terraform => request.verify_body("X-TFE-Notification-Signature", "", Sha512, Hex),
            Scheme::Linear => request.verify_body("Linear-Signature", "", Sha256, Hex),
            Scheme::Slack => request.verify_slack(),
            Scheme::Twilio => request.verify_twilio(),
            Scheme::StandardWebhooks => request.verify_standard(),
            Scheme::Hmac => {
                let name = self.header.unwrap_or("X-Webhook-Signature");
                request.verify_body(name, self.prefix, self.algorithm, self.encoding)
            }
            Scheme::Token => request.verify_token(self.header),
        }
    }
}

impl Signed<'_> {
    /// The header `name` lists signatures of the body, each after `prefix`.
    fn verify_body(&self, name: &str, prefix: &str, algorithm: Algorithm, encoding: SignatureEncoding) -> Verdict {
        let list = self.header(name)?;
        // The prefix may have a comma itself.
        let texts = entries(list, ',', prefix).chain(list.strip_prefix(prefix));
        let offered = texts.filter_map(|text| match encoding {
            SignatureEncoding::Hex => hex::decode(text.trim()).ok(),
            SignatureEncoding::Base64 => from_base64(text.trim()),
        });
        check_any(name, offered, &mac(algorithm, self.secret.as_bytes(), &[self.body])?)
    }

    /// One header lists a timestamp, and signatures of that and the body. Stripe's secrets also start with `whsec_`, but
    /// are the key as they stand.
    fn verify_stamped(&self, name: &str, separator: char, [time, signature]: [&str; 2], joiner: &str) -> Verdict {
        let list = self.header(name)?;
        let timestamp =
            entries(list, separator, time).next().ok_or_else(|| format!("{name} has no timestamp ({time})"))?;
        self.verify_hex(name, entries(list, separator, signature), &[timestamp, joiner].concat())?;
        self.check_fresh(timestamp)
    }

    /// What is signed is the body, after `lead`.
    fn verify_hex<'a>(&self, name: &str, offered: impl IntoIterator<Item = &'a str>, lead: &str) -> Verdict {
        let expected = mac(Algorithm::Sha256, self.secret.as_bytes(), &[lead.as_bytes(), self.body])?;
        check_any(name, offered.into_iter().filter_map(|text| hex::decode(text).ok()), &expected)
    }

    fn verify_slack(&self) -> Verdict {
        const NAME: &str = "X-Slack-Signature";
        let (signature, timestamp) = (self.header(NAME)?, self.header("X-Slack-Request-Timestamp")?);
        self.verify_hex(NAME, signature.strip_prefix("v0="), &format!("v0:{timestamp}:"))?;
        self.check_fresh(timestamp)
    }

    /// Grafana signs a timestamp only if it is given a header for that, and can send a token in place of a signature.
    fn verify_grafana(&self) -> Verdict {
        const NAME: &str = "X-Grafana-Alerting-Signature";
        if !self.headers.contains_key(NAME) && self.headers.contains_key("Authorization") {
            return self.verify_token(None);
        }
        let timestamp = self.header("X-Grafana-Alerting-Timestamp").ok();
        self.verify_hex(NAME, [self.header(NAME)?], &timestamp.map(|it| format!("{it}:")).unwrap_or_default())?;
        timestamp.map_or(Ok(()), |timestamp| self.check_fresh(timestamp))
    }

    fn verify_standard(&self) -> Verdict {
        let [id, timestamp, name] = standard_names(self.headers);
        let offered = entries(self.header(name)?, ' ', "v1,").filter_map(from_base64);
        let (id, timestamp) = (self.header(id)?, self.header(timestamp)?);
        check_any(name, offered, &standard_mac(self.secret, id, timestamp, self.body)?)?;
        self.check_fresh(timestamp)
    }

    /// A GitLab webhook can have both a secret token and a signing token, and the source's secret may be either.
    fn verify_gitlab(&self) -> Verdict {
        const NAME: &str = "X-Gitlab-Token";
        let (token, signature) = (self.headers.get(NAME), STANDARD_NAMES[2]);
        if token.is_some_and(|token| self.is_the_secret(token.as_bytes())) {
            Ok(())
        } else if self.headers.contains_key(signature) {
            self.verify_standard()
        } else if token.is_some() {
            Err(format!("{NAME} is not the source's secret"))
        } else {
            Err(format!("the request has neither a {signature} nor an {NAME} header"))
        }
    }

    fn verify_token(&self, name: Option<&str>) -> Verdict {
        let in_authorization = self.headers.get("Authorization").and_then(|value| {
            let (scheme, credentials) = std::str::from_utf8(value.as_bytes()).ok()?.split_once(' ')?;
            match &*scheme.to_ascii_lowercase() {
                "bearer" => Some(credentials.trim().into()),
                "basic" => Some(from_base64(credentials.trim())?.splitn(2, |byte| *byte == b':').nth(1)?.to_vec()),
                _ => None,
            }
        });
        let in_its_own = name.and_then(|name| self.headers.get(name)).map(|value| value.as_bytes().to_vec());
        let offered = Vec::from_iter(in_authorization.into_iter().chain(in_its_own));
        match name {
            _ if offered.iter().any(|token| self.is_the_secret(token)) => Ok(()),
            _ if !offered.is_empty() => Err("the token is not the source's secret".into()),
            Some(name) => Err(format!("the request has no {name} header, no bearer token and no password")),
            None => Err("the request has neither a bearer token nor a password".into()),
        }
    }

    /// Twilio signs the address and the form's fields, or for another body the address with that body's hash in it.
    fn verify_twilio(&self) -> Verdict {
        const NAME: &str = "X-Twilio-Signature";
        let (offered, [base, target]) = (from_base64(self.header(NAME)?), self.url);
        let query = target.split_once('?').map_or("", |(_, query)| query);
        let fields = match form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "bodySHA256") {
            Some((_, hash)) if hash.eq_ignore_ascii_case(&hex::encode(Sha256::digest(self.body))) => BTreeSet::new(),
            Some(_) => return Err("bodySHA256 is not the hash of the body".into()),
            None => form_urlencoded::parse(self.body).collect(),
        };
        let fields: String = fields.iter().flat_map(|(name, value)| [&**name, value]).collect();
        let base = Url::parse(base).map_err(|_| "the daemon's address is unknown; set server.public_url")?;
        let (host, path) = (&base[..Position::AfterHost], base.path().trim_end_matches('/'));
        // Whether the port is signed depends on the product.
        for port in [String::new(), format!(":{}", base.port_or_known_default().unwrap_or_default())] {
            let signed = [host, &port, path, target, &fields].map(str::as_bytes);
            if check_any(NAME, offered.clone(), &mac(Algorithm::Sha1, self.secret.as_bytes(), &signed)?).is_ok() {
                return Ok(());
            }
        }
        Err(format!("{NAME} does not match; check the auth token, and that server.public_url is what Twilio calls"))
    }

    /// Comparing digests keeps the secret's length out of the timing.
    fn is_the_secret(&self, offered: &[u8]) -> bool {
        same(&Sha256::digest(offered), &Sha256::digest(self.secret))
    }

    fn header(&self, name: &str) -> Result<&str, String> {
        super::header(self.headers, name).ok_or_else(|| format!("the {name} header is missing, empty or not ASCII"))
    }

    fn check_fresh(&self, timestamp: &str) -> Verdict {
        check_fresh(timestamp.parse().map_err(|_| "the signed timestamp is not in Unix seconds")?, self.now)
    }
}

/// Both are in Unix seconds.
pub fn check_fresh(signed_at: i64, now: i64) -> Verdict {
    let distance = signed_at.abs_diff(now);
    if distance <= TOLERANCE_SECONDS {
        return Ok(());
    }
    let side = if signed_at < now { "past" } else { "future" };
    Err(format!(
        "the signed timestamp is {distance} s in the {side}, and at most {TOLERANCE_SECONDS} s are allowed; \
         unless this is a replay, check both clocks"
    ))
}

/// What follows `prefix` in each entry of `list` that has it.
fn entries<'a>(list: &'a str, separator: char, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    list.split(separator).filter_map(move |entry| entry.trim().strip_prefix(prefix))
}

/// A sender that is rotating its secret offers a signature for each, and one match is enough.
fn check_any(header: &str, offered: impl IntoIterator<Item = Vec<u8>>, expected: &[u8]) -> Verdict {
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

fn standard_mac(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> Result<Vec<u8>, String> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => from_base64(encoded).ok_or("the secret starts with whsec_, but the rest is not base64")?,
        None => secret.as_bytes().to_vec(),
    };
    mac(Algorithm::Sha256, &key, &[id.as_bytes(), b".", timestamp.as_bytes(), b".", body])
}

fn mac(algorithm: Algorithm, key: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>, String> {
    fn with<M: Mac + KeyInit>(key: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>, String> {
        let mut mac = M::new_from_slice(key).map_err(|error| format!("the secret is unusable: {error}"))?;
        parts.iter().for_each(|part| mac.update(part));
        Ok(mac.finalize().into_bytes().to_vec())
    }
    match algorithm {
        _ if key.is_empty() => Err("the secret is empty, so anyone could sign with it".into()),
        Algorithm::Sha256 => with::<Hmac<Sha256>>(key, parts),
        Algorithm::Sha1 => with::<Hmac<Sha1>>(key, parts),
        Algorithm::Sha512 => with::<Hmac<Sha512>>(key, parts),
    }
}

/// Padding is optional, since some providers hand out secrets without it.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
