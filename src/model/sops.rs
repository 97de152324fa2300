//! Secrets as SOPS encrypts them: each value under AES-256-GCM, with a data key that is encrypted to age keys.

use std::collections::HashMap;
use std::io::Read;
use std::str::FromStr;

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use crate::base::string_form;
use crate::lang::without_final_newline;

/// In bytes, wherever it comes from.
pub const LONGEST_SECRET: usize = 64 * 1024;
const TAG_BYTES: usize = 16;

/// SOPS has nonces of 32 bytes.
type Cipher = AesGcm<Aes256, U32>;

/// A secret of a `*.sops.yaml` file, as `export` writes it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EncryptedSecret {
    /// The value, as SOPS has encrypted it.
    pub encrypted: Ciphertext,
    /// The key to that, encrypted to each of the file's age recipients.
    pub data_keys: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Ciphertext {
    written: String,
    /// With its tag at the end.
    data: Vec<u8>,
    nonce: [u8; 32],
    /// What YAML took the plain value for: `str`, `int` and so on.
    pub r#type: String,
}

impl FromStr for Ciphertext {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let mut fields = text.strip_prefix("ENC[AES256_GCM,")?.strip_suffix(']')?.splitn(4, ',');
            let mut next = |name| fields.next()?.strip_prefix(name);
            let [data, nonce, tag] = ["data:", "iv:", "tag:"].map(|name| BASE64_STANDARD.decode(next(name)?).ok());
            let data = [data?, tag.filter(|tag| tag.len() == TAG_BYTES)?].concat();
            Some(Self { written: text.into(), data, nonce: nonce?.try_into().ok()?, r#type: next("type:")?.into() })
        };
        read().ok_or("this is not a value that sops has encrypted")
    }
}

impl std::fmt::Display for Ciphertext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.written)
    }
}

string_form!(Ciphertext, {"type": "string", "pattern": "^ENC\\[AES256_GCM,"});

impl Ciphertext {
    pub fn plain_length(&self) -> usize {
        self.data.len() - TAG_BYTES
    }

    fn decrypt(&self, cipher: &Cipher, context: &str) -> Option<Vec<u8>> {
        cipher.decrypt(&self.nonce.into(), Payload { msg: &self.data, aad: context.as_bytes() }).ok()
    }
}

/// What ties a file's values together, so that none can be added, dropped or exchanged for an older one.
pub struct Mac {
    pub encrypted: Ciphertext,
    pub last_modified: String,
    /// The option `mac_only_encrypted`, under which the hash starts otherwise.
    pub covers_only_encrypted: bool,
}

/// The identities of a key file. Errors never quote a key or a value.
pub struct AgeKey {
    identities: Vec<Box<dyn age::Identity + Send + Sync>>,
    /// All secrets of a file share one data key.
    opened: HashMap<Vec<String>, Option<Cipher>>,
}

impl FromStr for AgeKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lines = Vec::from_iter(text.lines().map(str::trim)).join("\n");
        let file = age::IdentityFile::from_buffer(lines.as_bytes()).map_err(|error| error.to_string())?;
        let identities = file.into_identities().map_err(|error| error.to_string())?;
        if identities.is_empty() {
            return Err("it holds no key".into());
        }
        Ok(Self { identities, opened: HashMap::new() })
    }
}

impl AgeKey {
    fn cipher(&mut self, data_keys: &[String]) -> Result<&Cipher, &'static str> {
        let open = |armored: &String| {
            let decryptor = age::Decryptor::new(age::armor::ArmoredReader::new(armored.as_bytes())).ok()?;
            let (identities, mut key) = (self.identities.iter().map(|it| &**it as &dyn age::Identity), Vec::new());
            decryptor.decrypt(identities).ok()?.read_to_end(&mut key).ok()?;
            Cipher::new_from_slice(&key).ok()
        };
        let cipher = self.opened.entry(data_keys.to_vec()).or_insert_with(|| data_keys.iter().find_map(open));
        cipher.as_ref().ok_or(
            "it is not encrypted to the key in secrets.age_key_file; add that key's recipient, and run `sops updatekeys`",
        )
    }

    /// The name is authenticated with the value.
    fn plain(&mut self, name: &str, secret: &EncryptedSecret) -> Result<Vec<u8>, &'static str> {
        let plain = secret.encrypted.decrypt(self.cipher(&secret.data_keys)?, &format!("secrets:{name}:"));
        plain.ok_or("it does not decrypt, so it was changed, renamed or copied from another file; set it with sops")
    }

    pub fn decrypt(&mut self, name: &str, secret: &EncryptedSecret) -> Result<String, &'static str> {
        let text = String::from_utf8(self.plain(name, secret)?).map_err(|_| "it is not UTF-8 text")?;
        // SOPS keeps a boolean as True or False. Nothing authenticates the type, so it may change no other value.
        let is_boolean = secret.encrypted.r#type == "bool" && matches!(&*text, "True" | "False");
        Ok(if is_boolean { text.to_lowercase() } else { without_final_newline(&text).into() })
    }

    /// `secrets` are all those of a file, in order. If one of them is at fault, the error has its position.
    pub fn verify<'a>(
        &mut self,
        secrets: impl Iterator<Item = (&'a str, &'a EncryptedSecret)>,
        data_keys: &[String],
        mac: &Mac,
    ) -> Result<(), (Option<usize>, &'static str)> {
        let expected = mac.encrypted.decrypt(self.cipher(data_keys).map_err(|why| (None, why))?, &mac.last_modified);
        let mut hash = Sha512::new();
        if mac.covers_only_encrypted {
            hash.update(Sha256::digest("sops"));
        }
        for (position, (name, secret)) in secrets.enumerate() {
            hash.update(self.plain(name, secret).map_err(|why| (Some(position), why))?);
        }
        if expected != Some(hex::encode_upper(hash.finalize()).into_bytes()) {
            return Err((None, "its MAC is wrong, so it was edited or merged without sops; make the change with sops"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_relabelled_as_a_boolean_keeps_its_case() {
        let (cipher, nonce) = (Cipher::new_from_slice(&[7; 32]).unwrap(), [0; 32]);
        for (plain, expected) in [("True", "true"), ("PassWord", "PassWord")] {
            let data = cipher.encrypt(&nonce.into(), Payload { msg: plain.as_bytes(), aad: b"secrets:A:" }).unwrap();
            let encrypted = Ciphertext { written: String::new(), data, nonce, r#type: "bool".into() };
            let mut key = AgeKey { identities: Vec::new(), opened: [(Vec::new(), Some(cipher.clone()))].into() };
            assert_eq!(key.decrypt("A", &EncryptedSecret { encrypted, data_keys: Vec::new() }).unwrap(), expected);
        }
    }
}
