//! The key that encrypts secrets in the store, and what else the environment gives for secrets.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use super::SecretFolder;
use crate::base::{Error, Result};
use crate::lang::without_final_newline;
use crate::model::sops::AgeKey;
use crate::settings;
use crate::store::{StoredSecret, Tx, beside};

const KEY_VARIABLE: &str = "HOOKWRIGHT_KEY";
const SECRET_PREFIX: &str = "HOOKWRIGHT_SECRET_";
const NONCE_BYTES: usize = 24;
/// The record by which a command knows the daemon's key, while the store has no secret to try it on.
const KEY_CHECK: &str = "key_check";

/// Where the store's key comes from, and the secrets that are not in the store.
#[derive(Clone, Default)]
pub struct Vault {
    pub key: Option<String>,
    pub key_file: Option<PathBuf>,
    pub outside: HashMap<String, String>,
    pub age_key_file: Option<PathBuf>,
    /// As it was when this process began.
    pub folder: SecretFolder,
}

/// `file` is `secrets.age_key_file`. It is read each time, so a new key needs no restart.
pub fn read_age_key(file: Option<&Path>) -> std::result::Result<AgeKey, String> {
    let file = file.ok_or("there is no key to decrypt it with; set secrets.age_key_file")?;
    let bytes = std::fs::read(file).map_err(|cause| Error::io("read secrets.age_key_file", file)(cause).message)?;
    let key = encoding_rs::UTF_8.decode(&bytes).0.parse();
    key.map_err(|why| format!("secrets.age_key_file {} is not what age-keygen writes: {why}", file.display()))
}

impl Vault {
    /// A command may lack the daemon's `secrets.dir`, and then does without.
    pub fn from_environment(store: Option<&Path>, settings: &settings::Secrets) -> Self {
        let folder = settings.dir.as_ref().and_then(|folder| SecretFolder::read(folder, &SecretFolder::default()).ok());
        let outside = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.to_str()?.strip_prefix(SECRET_PREFIX)?.into(), without_final_newline(value.to_str()?).into()))
        });
        Self {
            key: std::env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty()),
            key_file: store.map(|store| beside(store, ".key")),
            outside: outside.collect(),
            age_key_file: settings.age_key_file.clone(),
            folder: folder.unwrap_or_default(),
        }
    }

    pub(super) fn describe_key(&self) -> String {
        match (&self.key, &self.key_file) {
            (None, Some(file)) => file.display().to_string(),
            _ => KEY_VARIABLE.into(),
        }
    }

    /// A key file is made only if `may_create`, so a lost one is never silently replaced.
    fn cipher(&self, may_create: bool) -> Result<XChaCha20Poly1305> {
        let key = match (&self.key, &self.key_file) {
            (Some(key), _) => key.clone(),
            (None, Some(file)) if file.exists() => {
                std::fs::read_to_string(file).map_err(Error::io("read the key", file))?
            }
            (None, Some(file)) if may_create => create_key(file).map_err(Error::io("create the key", file))?,
            (None, Some(file)) => {
                let file = file.display();
                return Err(Error::conflict(format!(
                    "the key to the store's secrets is missing; restore {file}, or set {KEY_VARIABLE}"
                )));
            }
            (None, None) => {
                return Err(Error::conflict(format!("this store's secrets need a key; set {KEY_VARIABLE}")));
            }
        };
        if key.trim().is_empty() {
            return Err(Error::conflict(format!("the key in {} is empty; restore it", self.describe_key())));
        }
        Ok(XChaCha20Poly1305::new(&Sha256::digest(key.trim())))
    }

    /// The name is authenticated too, so that rows cannot be swapped.
    pub(super) fn seal(&self, name: &str, value: &str, is_first: bool) -> Result<String> {
        let nonce = XNonce::from(rand::random::<[u8; NONCE_BYTES]>());
        let sealed = self.cipher(is_first)?.encrypt(&nonce, Payload { msg: value.as_bytes(), aad: name.as_bytes() });
        let sealed = sealed.map_err(|_| Error::internal("cannot encrypt the secret"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    /// `None` if the key is missing, or is not the one that sealed it.
    pub(super) fn unseal(&self, name: &str, sealed: &str) -> Option<String> {
        decrypt(&self.cipher(false).ok()?, name, sealed)
    }

    pub(super) fn open(&self, stored: &[StoredSecret]) -> Result<Vec<(String, String)>> {
        if stored.is_empty() {
            return Ok(Vec::new());
        }
        let cipher = self.cipher(false)?;
        let open = |secret: &StoredSecret| Some((secret.name.clone(), decrypt(&cipher, &secret.name, &secret.sealed)?));
        stored.iter().map(open).collect::<Option<_>>().ok_or_else(|| {
            let unused = self.key_file.as_ref().filter(|file| self.key.is_some() && file.exists());
            let hint = unused.map(|file| format!(", which may be the one in {}", file.display())).unwrap_or_default();
            Error::conflict(format!(
                "the key in {} is wrong for the store's secrets; give the one that they were set with{hint}",
                self.describe_key()
            ))
        })
    }

    /// Notes in the store that this is the daemon's key, if it comes from the environment.
    pub(super) fn declare_key(&self, tx: &mut Tx) -> Result<()> {
        match (&self.key, tx.meta::<String>(KEY_CHECK)?) {
            (None, None) => Ok(()),
            (None, Some(_)) => Self::forget_key(tx),
            (Some(_), Some(check)) if self.unseal(KEY_CHECK, &check).is_some() => Ok(()),
            (Some(_), _) => tx.set_meta(KEY_CHECK, &self.seal(KEY_CHECK, "", false)?),
        }
    }

    pub(super) fn forget_key(tx: &mut Tx) -> Result<()> {
        tx.delete_meta(KEY_CHECK)
    }

    /// A secret under another key than the daemon's would keep that from starting.
    pub(super) fn check_key(&self, tx: &mut Tx) -> Result<()> {
        match tx.meta::<String>(KEY_CHECK)? {
            Some(check) if self.unseal(KEY_CHECK, &check).is_none() => Err(Error::conflict(format!(
                "this store's daemon has its key from {KEY_VARIABLE}, and could not read a secret that is set without \
                 it; give this command the same {KEY_VARIABLE}, or start the daemon and set the secret then"
            ))),
            _ => Ok(()),
        }
    }
}

fn decrypt(cipher: &XChaCha20Poly1305, name: &str, sealed: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
    String::from_utf8(cipher.decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: name.as_bytes() }).ok()?).ok()
}

/// The key is on disk before anything is encrypted with it.
fn create_key(path: &Path) -> std::io::Result<String> {
    let (key, draft) = (hex::encode(rand::random::<[u8; 32]>()), path.with_extension("key.new"));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{key}")?;
    file.sync_all()?;
    std::fs::rename(draft, path)?;
    File::open(path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new(".")))?.sync_all()?;
    Ok(key)
}
