//! The values of secrets: those in use, and those since replaced, which a backend may yet echo to an older run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Vault, Work};
use crate::base::{Error, Id, Result};
use crate::engine::{Context, Redactor, SecretValues};
use crate::lang::SecretRef;
use crate::model::Limits;
use crate::store::{StoredSecret, Tx};

const REMEMBERED: &str = "remembered_secrets";

/// A value that is kept only so that it can be redacted.
#[derive(Serialize, Deserialize)]
struct Remembered {
    name: String,
    sealed: String,
    /// The runs before this id may have sent it. `None` while the environment still gives it.
    until: Option<Id>,
}

fn remembered(tx: &mut Tx) -> Result<Vec<Remembered>> {
    tx.meta(REMEMBERED).map(Option::unwrap_or_default)
}

pub struct Secrets {
    values: HashMap<String, String>,
    ever_known: BTreeSet<String>,
    pub redactor: Redactor,
    /// Why the stored secrets cannot be read, if they cannot.
    pub locked: Option<Error>,
}

impl Secrets {
    /// Those of the environment alone.
    pub fn outside(vault: &Vault) -> Self {
        Self::new(&[], vault, BTreeSet::new())
    }

    pub(super) fn load(tx: &mut Tx, vault: &Vault, previous: Option<&Self>) -> Result<Self> {
        let mut former = previous.map(|previous| previous.ever_known.clone()).unwrap_or_default();
        former.extend(remembered(tx)?.iter().filter_map(|it| vault.unseal(&it.name, &it.sealed)));
        Ok(Self::new(&tx.secrets()?, vault, former))
    }

    fn new(stored: &[StoredSecret], vault: &Vault, mut ever_known: BTreeSet<String>) -> Self {
        let opened = vault.open(stored);
        let mut values = vault.outside.clone();
        values.extend(opened.iter().flatten().cloned());
        ever_known.extend(values.values().chain(vault.outside.values()).cloned());
        let redactor = Redactor::new(ever_known.iter().map(String::as_str));
        Self { values, redactor, ever_known, locked: opened.err() }
    }

    pub fn context<'a>(&'a self, limits: &'a Limits, public_url: &'a str) -> Context<'a> {
        Context { limits, public_url, redactor: &self.redactor, secrets: self }
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        self.values.get(name)
    }

    pub fn value_of(&self, secret: &SecretRef) -> std::result::Result<String, String> {
        let SecretRef { name, default } = secret;
        let missing = || format!("the secret {name} is not set; run `hookwright secret set {name}`");
        self.get(name).or(default.as_ref()).cloned().ok_or_else(missing)
    }
}

impl SecretValues for Secrets {
    fn value_of(&self, secret: &SecretRef) -> std::result::Result<String, String> {
        self.value_of(secret)
    }
}

/// The environment's secrets are rotated by a restart, so each daemon leaves them for the next. It makes a key file
/// for that if it may, which is while no stored secret needs another key.
pub(super) fn remember_environment(tx: &mut Tx, vault: &Vault, next_id: Id) -> Result<()> {
    let (mut all, mut new, mut has_changed) = (remembered(tx)?, vault.outside.clone(), false);
    for old in all.iter_mut().filter(|it| it.until.is_none()) {
        if new.get(&old.name).is_some_and(|value| vault.unseal(&old.name, &old.sealed).as_ref() == Some(value)) {
            new.remove(&old.name);
        } else {
            (old.until, has_changed) = (Some(next_id), true);
        }
    }
    let may_create_key = tx.secrets()?.is_empty();
    for (name, value) in new {
        if let Ok(sealed) = vault.seal(&name, &value, may_create_key) {
            all.push(Remembered { name, sealed, until: None });
            has_changed = true;
        }
    }
    if has_changed { tx.set_meta(REMEMBERED, &all) } else { Ok(()) }
}

impl Work<'_> {
    pub fn set_secret(&mut self, name: &str, value: &str, updated_by: String) -> Result<StoredSecret> {
        self.snapshot.secrets.locked.clone().map_or(Ok(()), Err)?;
        let stored = self.tx.secrets()?;
        if stored.is_empty() {
            self.memory.vault.check_key(&mut self.tx)?;
        }
        let sealed = self.memory.vault.seal(name, value, stored.is_empty())?;
        let secret = StoredSecret { name: name.into(), sealed, updated_by, updated_at: self.now };
        self.tx.put_secret(&secret)?;
        self.retire(stored, name).map(|()| secret)
    }

    pub fn delete_secret(&mut self, name: &str) -> Result<()> {
        let stored = self.tx.secrets()?;
        if !self.tx.delete_secret(name)? {
            return Err(Error::not_found(format!("there is no secret {name:?} in the store")));
        }
        // This is how someone who has lost the key starts afresh with another.
        if stored.len() == 1 && self.snapshot.secrets.locked.is_some() {
            Vault::forget_key(&mut self.tx)?;
        }
        self.retire(stored, name)
    }

    /// `before` are the secrets as they were until the named one was changed.
    fn retire(&mut self, before: Vec<StoredSecret>, name: &str) -> Result<()> {
        if let Some(StoredSecret { name, sealed, .. }) = before.into_iter().find(|secret| secret.name == name) {
            let mut all = remembered(&mut self.tx)?;
            all.push(Remembered { name, sealed, until: Some(self.new_id()) });
            self.keep_those_needed(all)?;
        }
        let secrets = Secrets::load(&mut self.tx, &self.memory.vault, Some(&self.snapshot.secrets))?;
        // If the key file has changed under this process, going on would lose the values, or mix two keys.
        secrets.locked.clone().filter(|_| self.snapshot.secrets.locked.is_none()).map_or(Ok(()), Err)?;
        Arc::make_mut(&mut self.snapshot).secrets = Arc::new(secrets);
        Ok(())
    }

    pub(super) fn forget_former_secrets(&mut self) -> Result<()> {
        let all = remembered(&mut self.tx)?;
        if all.iter().any(|it| it.until.is_some()) { self.keep_those_needed(all) } else { Ok(()) }
    }

    fn keep_those_needed(&mut self, mut all: Vec<Remembered>) -> Result<()> {
        let oldest = self.tx.oldest_unfinished_run()?.unwrap_or(Id::MAX);
        all.retain(|it| it.until.is_none_or(|until| oldest < until));
        self.tx.set_meta(REMEMBERED, &all)
    }
}
