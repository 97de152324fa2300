//! A run's OpenID Connect token: what it claims, and the key that signs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use openssl::rsa::Rsa;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Secrets, Vault, Work, Writer};
use crate::base::{Duration, Error, Result, Time};
use crate::calls::{Attempt, PrivateKey};
use crate::model::Key;
use crate::model::token::KEY_ID_PREFIX;
use crate::store::{Provenance, StoredSigningKey};

pub const CLAIMS: [&str; 15] = [
    "iss",
    "aud",
    "iat",
    "exp",
    "jti",
    "sub",
    "run",
    "step",
    "principal",
    "revision",
    "commit",
    "tree",
    "changed_by",
    "approved_by",
    "approvals",
];
const LIFETIME: Duration = Duration::seconds(300);
/// A retired key's tokens have expired by then, even those of a call that began just before, and on a slow clock.
const PUBLISHED_FOR: Duration = Duration::seconds(360);
const KEY_BITS: u32 = 2048;

/// All but those that are new for each token.
pub(super) struct Claims(Value);

impl Claims {
    pub fn of(attempt: &Attempt, provenance: &Provenance, issuer: &str, audience: &str) -> Self {
        let run = &attempt.at.run;
        // Anyone who may run a workflow can write a parent for it, with a gate of their own.
        let [of_parents, own] = run.approvals(&attempt.data);
        Self(json!({
            "iss": issuer,
            "aud": audience,
            "sub": format!("workflow:{}", run.workflow),
            "run": run.id,
            "step": attempt.step().name,
            "principal": run.principal,
            "revision": run.revision,
            "commit": provenance.commit,
            "tree": provenance.tree,
            "changed_by": provenance.changed_by,
            "approved_by": BTreeSet::from_iter(own.iter().flat_map(|approval| &approval.by)),
            "approvals": Vec::from_iter(of_parents.iter().chain(&own)),
        }))
    }

    pub fn sign(self, key: &PrivateKey, now: Time) -> Result<String> {
        let mut claims = self.0;
        (claims["iat"], claims["exp"]) = (now.seconds().into(), (now + LIFETIME).seconds().into());
        claims["jti"] = format!("{:032x}", rand::random::<u128>()).into();
        key.sign(&claims).map_err(Error::internal)
    }
}

/// The one in use, and those whose tokens may still be good.
#[derive(Clone, Default)]
pub(super) struct SigningKeys {
    stored: Vec<StoredSigningKey>,
    pub current: Option<Arc<PrivateKey>>,
}

fn label(id: &str) -> String {
    format!("signing key {id}")
}

impl SigningKeys {
    /// The error says why the one in use cannot be read.
    pub fn open(stored: Vec<StoredSigningKey>, vault: &Vault) -> (Self, Option<Error>) {
        let sealed = stored.iter().find_map(|key| Some((&key.id, key.sealed.as_ref()?)));
        let open = |(id, sealed): (&String, &String)| {
            let key =
                vault.unseal(&label(id), sealed).and_then(|pem| PrivateKey::from_pem(&pem, Some(id.clone())).ok());
            key.map(Arc::new).ok_or_else(|| {
                Error::conflict(format!(
                    "the key in {} is missing, or wrong for the key that signs identity tokens; restore it, or give \
                     that up with `hookwright identity rotate`",
                    vault.describe_key()
                ))
            })
        };
        let current = sealed.map(open).transpose();
        (Self { current: current.clone().unwrap_or_default(), stored }, current.err())
    }
}

impl Secrets {
    /// Newest first, each with the time until which it is published if it is retired.
    pub fn published_keys(&self, now: Time) -> impl Iterator<Item = (&StoredSigningKey, Option<Time>)> {
        let all = self.signing_keys.stored.iter().map(|key| (key, key.retired_at.map(|at| at + PUBLISHED_FOR)));
        all.filter(move |(_, until)| until.is_none_or(|until| now < until))
    }
}

/// It is made away from the writer, since that takes a while.
pub struct NewSigningKey {
    id: String,
    pem: String,
    jwk: Value,
}

impl NewSigningKey {
    pub fn generate() -> Result<Self> {
        let id = format!("{KEY_ID_PREFIX}{:016x}", rand::random::<u64>());
        let pem = Rsa::generate(KEY_BITS).and_then(|key| key.private_key_to_pem());
        let pem = pem.map_err(|error| Error::internal(format!("cannot make a key: {error}")))?;
        let pem = String::from_utf8_lossy(&pem).into_owned();
        let jwk = PrivateKey::from_pem(&pem, Some(id.clone())).and_then(|key| key.jwk()).map_err(Error::internal)?;
        Ok(Self { id, pem, jwk: json!(jwk) })
    }
}

/// It is made on first use. This blocks.
pub fn signing_key(writer: &Writer) -> Result<Arc<PrivateKey>> {
    static MAKING: Mutex<()> = Mutex::new(());
    let current = || writer.snapshot().secrets.signing_keys.current.clone();
    if let Some(key) = current() {
        return Ok(key);
    }
    let _turn = MAKING.lock();
    if current().is_none() {
        let key = NewSigningKey::generate()?;
        writer.write(move |work| work.add_signing_key(&key)).wait()?;
    }
    current().ok_or_else(|| Error::unavailable("the signing key has just been retired"))
}

impl Work<'_> {
    /// Unless another replica has been quicker.
    fn add_signing_key(&mut self, NewSigningKey { id, pem, jwk }: &NewSigningKey) -> Result<()> {
        if self.snapshot.secrets.signing_keys.current.is_some() {
            return Ok(());
        }
        let (id, jwk, sealed) = (id.clone(), jwk.clone(), Some(self.seal(&label(id), pem)?));
        self.tx.add_signing_key(&StoredSigningKey { id, jwk, sealed, created_at: self.now, retired_at: None })?;
        self.reload_secrets()
    }

    /// If the store's key is lost the old one is only retired, and the next daemon makes a new one under its own.
    pub fn rotate_signing_key(&mut self, key: &NewSigningKey) -> Result<()> {
        let was_locked = self.snapshot.secrets.locked.is_some();
        self.tx.retire_signing_key(self.now, self.now - PUBLISHED_FOR)?;
        self.reload_secrets()?;
        if was_locked { self.forget_key_if_unused() } else { self.add_signing_key(key) }
    }

    /// For a call that is about to be made, if its connection sends identity tokens.
    pub(super) fn provenance_for(&mut self, attempt: &Attempt) -> Result<Option<Provenance>> {
        let (run, audience) = (&attempt.at.run, attempt.connection.as_ref().and_then(|it| it.identity_audience()));
        audience.map(|_| self.tx.provenance(&Key::runnable(&run.workflow), run.revision)).transpose()
    }
}
