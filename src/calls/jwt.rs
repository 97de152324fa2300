//! Signs JSON Web Tokens.

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use openssl::pkey::PKey;
use serde::Serialize;

const UNFIT: &str = "the private key is not an RSA key of 2048 bits or more, or a P-256 key, as unencrypted PEM";

pub struct PrivateKey {
    key: EncodingKey,
    algorithm: Algorithm,
    /// Its `kid`.
    pub id: Option<String>,
}

impl PrivateKey {
    pub fn from_pem(pem: &str, id: Option<String>) -> Result<Self, &'static str> {
        // OpenSSL's own reader refuses a key that is indented or has lost its line breaks.
        let blocks = pem::parse_many(pem).map_err(|_| UNFIT)?;
        let key = blocks.iter().find_map(|block| PKey::private_key_from_der(block.contents()).ok()).ok_or(UNFIT)?;
        let read = match key.rsa() {
            Ok(rsa) => rsa.private_key_to_der().map(|der| (EncodingKey::from_rsa_der(&der), Algorithm::RS256)),
            Err(_) => (key.ec_key().and_then(|_| key.private_key_to_pkcs8()))
                .map(|der| (EncodingKey::from_ec_der(&der), Algorithm::ES256)),
        };
        read.map(|(key, algorithm)| Self { key, algorithm, id }).map_err(|_| UNFIT)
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

#[cfg(test)]
mod tests {
    use openssl::ec::{EcGroup, EcKey};
    use openssl::nid::Nid;
    use openssl::rsa::Rsa;
    use openssl::symm::Cipher;

    use super::*;

    fn public_half(pem: &[u8]) -> Result<Jwk, &'static str> {
        let key = PrivateKey::from_pem(str::from_utf8(pem).unwrap(), None)?;
        key.sign(&()).and_then(|_| key.jwk())
    }

    fn on_curve(name: Nid) -> EcKey<openssl::pkey::Private> {
        EcKey::generate(&EcGroup::from_curve_name(name).unwrap()).unwrap()
    }

    #[test]
    fn a_key_is_the_same_in_either_format_and_however_it_was_pasted() {
        let (rsa, curve) = (Rsa::generate(2048).unwrap(), on_curve(Nid::X9_62_PRIME256V1));
        for (own, key) in
            [(rsa.private_key_to_pem(), PKey::from_rsa(rsa)), (curve.private_key_to_pem(), PKey::from_ec_key(curve))]
        {
            let expected = public_half(&key.unwrap().private_key_to_pem_pkcs8().unwrap()).unwrap();
            let own = String::from_utf8(own.unwrap()).unwrap();
            let parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
            let pasted = ["\n", "\r\n", "\n  ", " "].map(|line_break| own.replace('\n', line_break));
            for text in pasted.into_iter().chain([format!("{parameters}{own}")]) {
                assert_eq!(public_half(text.as_bytes()).as_ref(), Ok(&expected), "{text}");
            }
        }
    }

    #[test]
    fn a_key_that_is_encrypted_short_or_on_another_curve_is_refused() {
        let locked = PKey::from_ec_key(on_curve(Nid::X9_62_PRIME256V1)).unwrap();
        for pem in [
            locked.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"sesame"),
            Rsa::generate(1024).unwrap().private_key_to_pem(),
            on_curve(Nid::SECP384R1).private_key_to_pem(),
        ] {
            assert_eq!(public_half(&pem.unwrap()), Err(UNFIT));
        }
    }
}
