//! The daemon as an OpenID Connect issuer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Caller, Service};
use crate::base::{Error, Result, Time};
use crate::model::Permission;
use crate::runtime::{CLAIMS, NewSigningKey, now, signing_key};

pub const JWKS_PATH: &str = "/.well-known/jwks.json";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rotation {
    /// The `kid` of the new key. Null if the store's key is lost, and the next daemon is to make one.
    pub key_id: Option<String>,
    /// When the last of the older keys is no longer published.
    pub old_keys_until: Option<Time>,
}

impl Service {
    pub fn openid_configuration(&self) -> Result<Value> {
        let issuer = self.public_url.as_ref().ok_or_else(|| Error::not_found("only a daemon is an issuer"))?;
        Ok(json!({
            "issuer": issuer,
            "jwks_uri": format!("{issuer}{JWKS_PATH}"),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "claims_supported": CLAIMS,
        }))
    }

    /// A verifier may ask before the first call is made. A stranger's asking gives no other store a key to look after.
    pub fn jwks(&self) -> Result<Value> {
        if self.snapshot().state().connections().any(|(_, connection)| connection.identity_audience().is_some()) {
            signing_key(&self.writer).map_err(|error| {
                tracing::warn!("cannot make a key for identity tokens: {error}");
                Error::unavailable("there is no key yet; the daemon's log says why")
            })?;
        }
        Ok(json!({"keys": Vec::from_iter(self.snapshot().secrets.published_keys(now()).map(|(key, _)| &key.jwk))}))
    }

    pub fn rotate_identity(&self, caller: &Caller) -> Result<Rotation> {
        self.require_in_person(caller, [Permission::everything()], "rotate the key of identity tokens")?;
        let key = NewSigningKey::generate()?;
        self.writer.write(move |work| work.rotate_signing_key(&key)).wait()?;
        let secrets = &self.snapshot().secrets;
        Ok(Rotation {
            key_id: secrets.published_keys(now()).find(|(_, until)| until.is_none()).map(|(key, _)| key.id.clone()),
            old_keys_until: secrets.published_keys(now()).filter_map(|(_, until)| until).max(),
        })
    }
}
