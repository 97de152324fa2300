//! Principals' public keys, and the commit signatures that are checked against them.

mod openpgp;
mod ssh;

#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// An SSH public key line or an armored OpenPGP key.
#[derive(Clone, Debug)]
pub struct PublicKey {
    text: String,
    fingerprints: Vec<String>,
    material: Arc<Material>,
}

#[derive(Debug)]
enum Material {
    Ssh(Box<ssh_key::PublicKey>),
    OpenPgp(Box<openpgp::Certificate>),
}

/// The part of a key whose signatures cannot be checked, with a message that names its kind.
pub enum Unsupported {
    Key(String),
    /// The key's other signers still count.
    Subkey(String),
}

impl PublicKey {
    /// The primary key's, then those of any subkeys. Comments and user ids play no part in them.
    pub fn fingerprints(&self) -> &[String] {
        &self.fingerprints
    }

    /// This is no error of parsing, since a store that holds such a key must still open.
    pub fn unsupported(&self) -> Option<Unsupported> {
        match &*self.material {
            Material::Ssh(_) => None,
            Material::OpenPgp(certificate) => certificate.unsupported(),
        }
    }
}

impl FromStr for PublicKey {
    type Err = String;

    /// Errors never quote the text, which may be a private key.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n");
        if text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK") || text.starts_with("PuTTY-User-") {
            return Err("this is a private key; replace it, since it is now exposed, and list only the public key: \
                        the .pub file, or the output of `gpg --armor --export`"
                .into());
        }
        let (fingerprints, material) = if text.contains("-----BEGIN PGP") {
            let certificate = openpgp::Certificate::parse(&text)?;
            (certificate.fingerprints(), Material::OpenPgp(Box::new(certificate)))
        } else {
            let key = ssh::parse_key(&text)?;
            (vec![ssh::fingerprint(key.key_data())], Material::Ssh(Box::new(key)))
        };
        Ok(PublicKey { text, fingerprints, material: Arc::new(material) })
    }
}

const SEVERAL_KEYS: &str = "this holds more than one key; make each an item of its own in the list";

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// A commit's signature, with the bytes that it covers.
#[derive(Clone, Debug)]
pub struct Signature {
    parsed: Parsed,
    signed_data: Vec<u8>,
}

#[derive(Clone, Debug)]
enum Parsed {
    Ssh(Box<ssh_key::SshSig>),
    OpenPgp(Box<pgp::packet::Signature>),
    Unreadable(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The signature does not claim to be by this key.
    OtherKey,
    Valid,
    /// It claims to be by this key, but does not count, for this reason.
    Rejected(String),
}

const MISMATCH: &str = "the signature does not match the commit";

impl Signature {
    pub fn new(armored: Vec<u8>, signed_data: Vec<u8>) -> Signature {
        let armored = armored.trim_ascii();
        let parsed = if armored.starts_with(b"-----BEGIN SSH SIGNATURE-----") {
            let signature = ssh_key::SshSig::from_pem(armored);
            signature.map_or(Parsed::Unreadable("an unreadable SSH signature"), |it| Parsed::Ssh(Box::new(it)))
        } else if armored.starts_with(b"-----BEGIN PGP ") {
            let signature = openpgp::parse_signature(armored);
            signature.map_or(Parsed::Unreadable("an unreadable OpenPGP signature"), |it| Parsed::OpenPgp(Box::new(it)))
        } else {
            Parsed::Unreadable("a signature that is neither SSH nor OpenPGP")
        };
        Signature { parsed, signed_data }
    }

    /// The key that the signature claims to be by, for messages.
    pub fn key_hint(&self) -> String {
        match &self.parsed {
            Parsed::Ssh(signature) => format!("SSH key {}", ssh::fingerprint(signature.public_key())),
            Parsed::OpenPgp(signature) => openpgp::key_hint(signature),
            Parsed::Unreadable(why) => (*why).to_owned(),
        }
    }

    /// Expiry is judged at `now_unix_seconds`, because the signer chooses the dates in a commit.
    pub fn check(&self, key: &PublicKey, now_unix_seconds: i64) -> Verdict {
        let outcome = match (&self.parsed, &*key.material) {
            (Parsed::Ssh(signature), Material::Ssh(key)) => ssh::check(key, signature, &self.signed_data),
            (Parsed::OpenPgp(signature), Material::OpenPgp(certificate)) => {
                certificate.check(signature, &self.signed_data, now_unix_seconds)
            }
            _ => None,
        };
        match outcome {
            None => Verdict::OtherKey,
            Some(Ok(())) => Verdict::Valid,
            Some(Err(reason)) => Verdict::Rejected(reason),
        }
    }
}
