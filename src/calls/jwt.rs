//! Signs JSON Web Tokens.

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde::Serialize;

const UNFIT: &str = "the private key is not an RSA key of 2048 bits or more, or a P-256 key in PKCS #8, as unencrypted PEM; \
    `openssl pkcs8 -topk8 -nocrypt` converts one";

pub struct PrivateKey {
    key: EncodingKey,
    algorithm: Algorithm,
    /// Its `kid`.
    pub id: Option<String>,
}

impl PrivateKey {
    pub fn from_pem(pem: &str, id: Option<String>) -> Result<Self, &'static str> {
        let rsa = EncodingKey::from_rsa_pem(pem.as_bytes()).map(|key| (key, Algorithm::RS256));
        let any = rsa.or_else(|_| EncodingKey::from_ec_pem(pem.as_bytes()).map(|key| (key, Algorithm::ES256)));
        any.map(|(key, algorithm)| Self { key, algorithm, id }).map_err(|_| UNFIT)
    }

    pub fn sign(&self, claims: &impl Serialize) -> Result<String, &'static str> {
        let header = Header { kid: self.id.clone(), ..Header::new(self.algorithm) };
        jsonwebtoken::encode(&header, claims, &self.key).map_err(|_| UNFIT)
    }

    /// Its public half.
    pub fn jwk(&self) -> Result<Jwk, &'static str> {
        let mut jwk = Jwk::from_encoding_key(&self.key, self.algorithm).map_err(|_| UNFIT)?;
        (jwk.common.key_id, jwk.common.public_key_use) = (self.id.clone(), Some(PublicKeyUse::Signature));
        Ok(jwk)
    }
}
