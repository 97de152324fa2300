//! The values of secrets, from wherever each comes, and all that has to be redacted.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::former_secrets::{remember_outside, remembered};
use super::identity::SigningKeys;
use super::{SecretFolder, Vault, Work, read_age_key};
use crate::base::{Error, Result, words};
use crate::engine::{Redactor, SecretValues};
use crate::lang::SecretRef;
use crate::model::sops::{AgeKey, EncryptedSecret};
use crate::model::{Kind, State};
use crate::plan::Change;
use crate::store::{StoredSecret, Tx};

/// Of the tokens that connections have fetched, this many are redacted. The older ones have been replaced.
const MOST_TOKENS: usize = 256;

words! {
    /// In the order in which they are asked.
    SecretSource {
        Store = "store",
        Tree = "tree",
        Environment = "environment",
        Folder = "dir",
    }
}

/// A value, or why this process cannot read it.
type Value = std::result::Result<String, String>;

/// What one set of secrets hands to the next.
#[derive(Clone, Default)]
struct Knowledge {
    ever_known: BTreeSet<String>,
    tokens: VecDeque<String>,
    folder: SecretFolder,
    /// The tree's, by their encrypted form, so that the age key is needed only for new ones.
    decrypted: HashMap<String, String>,
}

impl Knowledge {
    fn redactor(&self) -> Redactor {
        Redactor::new(self.ever_known.iter().chain(&self.tokens).map(String::as_str))
    }
}

pub struct Secrets {
    values: HashMap<String, (SecretSource, Value)>,
    /// Those of variables and files, whether or not others hide them.
    outside: HashMap<String, String>,
    known: Knowledge,
    pub(super) signing_keys: SigningKeys,
    pub redactor: Redactor,
    /// Why what is encrypted with the store's key cannot be read, if it cannot.
    pub locked: Option<Error>,
}

/// The tree's secrets, decrypted as they are asked for.
struct Decrypter<'a> {
    vault: &'a Vault,
    key: Option<std::result::Result<AgeKey, String>>,
    earlier: HashMap<String, String>,
    decrypted: HashMap<String, String>,
}

impl Decrypter<'_> {
    fn value(&mut self, name: &str, secret: &EncryptedSecret) -> Value {
        let id = format!("{name} {}", secret.encrypted);
        let value = match self.earlier.get(&id) {
            Some(value) => value.clone(),
            None => {
                let key = self.key.get_or_insert_with(|| read_age_key(self.vault.age_key_file.as_deref()));
                key.as_mut().map_err(|problem| problem.clone())?.decrypt(name, secret)?
            }
        };
        self.decrypted.insert(id, value.clone());
        Ok(value)
    }
}

impl Secrets {
    /// Those of variables and files alone.
    pub fn outside(vault: &Vault) -> Self {
        Self::new(Vec::new(), vault, Knowledge { folder: vault.folder.clone(), ..Knowledge::default() })
    }

    pub(super) fn load(tx: &mut Tx, vault: &Vault, state: &State, previous: Option<&Self>) -> Result<Self> {
        let first = || Knowledge { folder: vault.folder.clone(), ..Knowledge::default() };
        Self::load_knowing(tx, vault, state, previous.map_or_else(first, |previous| previous.known.clone()))
    }

    fn load_knowing(tx: &mut Tx, vault: &Vault, state: &State, mut known: Knowledge) -> Result<Self> {
        let earlier = std::mem::take(&mut known.decrypted);
        let mut tree = Decrypter { vault, key: None, earlier, decrypted: HashMap::new() };
        known.ever_known.extend(remembered(tx)?.iter().filter_map(|it| match it.is_of_tree {
            true => tree.value(&it.name, &serde_json::from_str(&it.sealed).ok()?).ok(),
            false => vault.unseal(&it.name, &it.sealed),
        }));
        let mut inside = Vec::new();
        for (key, entry) in state.of_kind(Kind::Secret) {
            let value = entry.definition.secret().map(|secret| tree.value(&key.name, secret));
            let explain = |why| format!("the secret {} of the tree cannot be read: {why}", key.name);
            inside.extend(value.map(|value| (key.name.to_string(), (SecretSource::Tree, value.map_err(explain)))));
        }
        let opened = vault.open(&tx.secrets()?);
        inside.extend(
            opened.iter().flatten().map(|(name, value)| (name.clone(), (SecretSource::Store, Ok(value.clone())))),
        );
        let (signing_keys, unreadable) = SigningKeys::open(tx.signing_keys()?, vault);
        let secrets = Self::new(inside, vault, Knowledge { decrypted: tree.decrypted, ..known });
        Ok(Self { signing_keys, locked: opened.err().or(unreadable), ..secrets })
    }

    fn new(inside: Vec<(String, (SecretSource, Value))>, vault: &Vault, mut known: Knowledge) -> Self {
        let of_folder = known.folder.0.iter().map(|(name, value)| {
            let value = value.clone().map_err(|why| format!("the file of the secret {name} in secrets.dir {why}"));
            (name.clone(), (SecretSource::Folder, value))
        });
        let of_variables =
            vault.outside.iter().map(|(name, it)| (name.clone(), (SecretSource::Environment, Ok(it.clone()))));
        let mut values = HashMap::from_iter(of_folder.chain(of_variables));
        let readable = values.iter().filter_map(|(name, (_, value))| Some((name.clone(), value.clone().ok()?)));
        let outside = HashMap::from_iter(readable);
        values.extend(inside);
        let all =
            values.values().map(|(_, value)| value).chain(known.folder.0.values()).flatten().chain(outside.values());
        known.ever_known.extend(Vec::from_iter(all.cloned()));
        let redactor = known.redactor();
        Self { values, outside, known, signing_keys: SigningKeys::default(), redactor, locked: None }
    }

    /// These, with a fetched token that is redacted from now on, and never stored. It is slow where there are many.
    pub(super) fn with_token(&self, token: &str) -> Self {
        let mut known = self.known.clone();
        known.tokens.retain(|other| other != token);
        known.tokens.truncate(MOST_TOKENS - 1);
        known.tokens.push_front(token.into());
        Self {
            values: self.values.clone(),
            outside: self.outside.clone(),
            signing_keys: self.signing_keys.clone(),
            redactor: known.redactor(),
            locked: self.locked.clone(),
            known,
        }
    }

    /// Why a daemon with these would fail the runs that need one.
    pub(super) fn unusable(&self) -> Option<Error> {
        self.locked.clone().or_else(|| {
            let of_tree = self.values.values().filter(|(source, _)| *source == SecretSource::Tree);
            of_tree.filter_map(|(_, value)| value.as_ref().err()).min().map(Error::conflict)
        })
    }

    pub(super) fn of_variables_and_files(&self) -> HashMap<String, String> {
        self.outside.clone()
    }

    pub fn folder(&self) -> &SecretFolder {
        &self.known.folder
    }

    /// Where each that is set comes from.
    pub fn sources(&self) -> impl Iterator<Item = (&str, SecretSource)> {
        self.values.iter().map(|(name, (source, _))| (&**name, *source))
    }

    /// Why it would have no value if the tree did not give it one.
    pub fn lack_beside_tree(&self, secret: &SecretRef) -> Option<String> {
        match self.values.get(&secret.name) {
            Some((SecretSource::Tree, _)) => {
                (secret.default.is_none() && !self.outside.contains_key(&secret.name)).then(|| unset(&secret.name))
            }
            _ => self.value_of(secret).err(),
        }
    }

    pub fn value_of(&self, SecretRef { name, default }: &SecretRef) -> Value {
        self.values.get(name).map_or_else(|| default.clone().ok_or_else(|| unset(name)), |(_, value)| value.clone())
    }
}

fn unset(name: &str) -> String {
    format!("the secret {name} is not set; run `hookwright secret set {name}`")
}

impl SecretValues for Secrets {
    fn value_of(&self, secret: &SecretRef) -> Value {
        self.value_of(secret)
    }
}

impl Work<'_> {
    pub fn set_secret(&mut self, name: &str, value: &str, updated_by: String) -> Result<StoredSecret> {
        self.refuse_if_in_tree(name, "change it there")?;
        let (before, sealed) = (self.tx.secrets()?, self.seal(name, value)?);
        let secret = StoredSecret { name: name.into(), sealed, updated_by, updated_at: self.now };
        self.tx.put_secret(&secret)?;
        self.retire(before, name).map(|()| secret)
    }

    pub fn delete_secret(&mut self, name: &str) -> Result<()> {
        self.refuse_if_in_tree(name, "remove it there")?;
        let (before, was_locked) = (self.tx.secrets()?, self.snapshot.secrets.locked.is_some());
        if !self.tx.delete_secret(name)? {
            return Err(Error::not_found(format!("there is no secret {name:?} in the store")));
        }
        was_locked.then(|| self.forget_key_if_unused()).transpose()?;
        self.retire(before, name)
    }

    fn refuse_if_in_tree(&self, name: &str, advice: &str) -> Result<()> {
        match self.snapshot.state().named(Kind::Secret, name) {
            Some(_) => {
                Err(Error::conflict(format!("the secret {name} is declared in the config tree; {advice}, with sops")))
            }
            None => Ok(()),
        }
    }

    /// With the store's key, which is made if nothing needs another.
    pub(super) fn seal(&mut self, name: &str, value: &str) -> Result<String> {
        self.snapshot.secrets.locked.clone().map_or(Ok(()), Err)?;
        let is_first = !self.tx.has_sealed_values()?;
        is_first.then(|| self.memory.vault.check_key(&mut self.tx)).transpose()?;
        self.memory.vault.seal(name, value, is_first)
    }

    /// This is how someone who has lost the key starts afresh with another.
    pub(super) fn forget_key_if_unused(&mut self) -> Result<()> {
        if self.tx.has_sealed_values()? { Ok(()) } else { Vault::forget_key(&mut self.tx) }
    }

    /// `before` are the secrets as they were until the named one was changed.
    fn retire(&mut self, before: Vec<StoredSecret>, name: &str) -> Result<()> {
        self.remember(before.into_iter().filter(|it| it.name == name).map(|it| (it.name, it.sealed)), false)?;
        self.reload_secrets()
    }

    /// For a revision that has just been made the current one.
    pub fn take_in_secrets_of(&mut self, changes: &[Change]) -> Result<()> {
        let changed = Vec::from_iter(changes.iter().filter(|change| change.key.kind == Kind::Secret));
        if changed.is_empty() {
            return Ok(());
        }
        if self.tx.secrets()?.iter().any(|stored| self.snapshot.state().named(Kind::Secret, &stored.name).is_some()) {
            return Err(Error::conflict("a secret was set while this was planned; try again"));
        }
        let former = |it: &Change| Some((it.key.name.to_string(), it.before.as_ref()?.entry.definition.json.clone()));
        self.remember(changed.into_iter().filter_map(former), true)?;
        self.reload_secrets()?;
        self.snapshot.secrets.unusable().filter(|_| self.is_daemon()).map_or(Ok(()), Err)
    }

    pub fn take_in_folder(&mut self, folder: &SecretFolder) -> Result<()> {
        self.replace_secrets(Knowledge { folder: folder.clone(), ..self.snapshot.secrets.known.clone() })?;
        let next_id = self.new_id();
        remember_outside(&mut self.tx, &self.memory.vault, self.snapshot.secrets.of_variables_and_files(), next_id)
    }

    /// `after` was made of `before` and the token away from the writer. It is made again if the secrets have changed since.
    pub(super) fn learn_token(&mut self, token: &str, before: &Arc<Secrets>, after: &Arc<Secrets>) {
        let secrets = &mut Arc::make_mut(&mut self.snapshot).secrets;
        *secrets = if Arc::ptr_eq(secrets, before) { after.clone() } else { secrets.with_token(token).into() };
    }

    pub(super) fn reload_secrets(&mut self) -> Result<()> {
        self.replace_secrets(self.snapshot.secrets.known.clone())
    }

    fn replace_secrets(&mut self, known: Knowledge) -> Result<()> {
        let secrets = Secrets::load_knowing(&mut self.tx, &self.memory.vault, self.snapshot.state(), known)?;
        // If the key file has changed under this process, going on would lose the values, or mix two keys.
        secrets.locked.clone().filter(|_| self.snapshot.secrets.locked.is_none()).map_or(Ok(()), Err)?;
        Arc::make_mut(&mut self.snapshot).secrets = Arc::new(secrets);
        Ok(())
    }
}
