//! Tokens, secrets, signing keys, and the record of refusals.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use super::sql::{Tx, cells, to_json};
use crate::base::{Id, Result, Time};
use crate::model::TreeName;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Token")]
pub struct StoredToken {
    pub id: Id,
    #[serde(skip)]
    pub hash: String,
    pub subject: String,
    /// The token that made this one, and that it cannot outlive.
    pub maker: Option<Id>,
    pub created_by: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct StoredSecret {
    pub name: String,
    /// The encrypted value.
    pub sealed: String,
    pub updated_by: String,
    pub updated_at: Time,
}

#[derive(Clone, Debug)]
pub struct StoredSigningKey {
    pub id: String,
    /// Its public half.
    pub jwk: serde_json::Value,
    /// The encrypted private half, until it is retired.
    pub sealed: Option<String>,
    pub created_at: Time,
    pub retired_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub id: Id,
    pub created_at: Time,
    pub actor: String,
    pub action: String,
    pub missing: Vec<String>,
    /// The tree that was to be synced, applied or steered, if that was what was refused.
    #[serde(default)]
    pub tree: Option<TreeName>,
}

impl Tx<'_> {
    pub fn tokens(&mut self) -> Result<Vec<StoredToken>> {
        self.all("SELECT id, hash, subject, maker, created_by, created_at, expires_at FROM tokens", &[], |row| {
            Ok(StoredToken {
                id: row.next()?,
                hash: row.next()?,
                subject: row.next()?,
                maker: row.next()?,
                created_by: row.next()?,
                created_at: row.next()?,
                expires_at: row.next()?,
            })
        })
    }

    pub fn add_token(&mut self, token: &StoredToken) -> Result<()> {
        let StoredToken { id, hash, subject, maker, created_by, created_at, expires_at } = token;
        let sql = "INSERT INTO tokens VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        self.write(Table::Tokens, sql, cells![id, hash, subject, maker, created_by, created_at, expires_at])
    }

    /// Deletes a token and all that were made with it.
    pub fn delete_token(&mut self, id: Id) -> Result<()> {
        let sql = "WITH RECURSIVE doomed (id) AS (
                SELECT id FROM tokens WHERE id = ?1 UNION SELECT tokens.id FROM tokens JOIN doomed ON maker = doomed.id)
            DELETE FROM tokens WHERE id IN (SELECT id FROM doomed)";
        self.write(Table::Tokens, sql, cells![id])
    }

    pub fn secrets(&mut self) -> Result<Vec<StoredSecret>> {
        self.all("SELECT name, sealed, updated_by, updated_at FROM secrets ORDER BY name", &[], |row| {
            Ok(StoredSecret {
                name: row.next()?,
                sealed: row.next()?,
                updated_by: row.next()?,
                updated_at: row.next()?,
            })
        })
    }

    /// Whether anything would be lost with the store's key.
    pub fn has_sealed_values(&mut self) -> Result<bool> {
        let sql = "SELECT name FROM secrets UNION ALL SELECT id FROM signing_keys WHERE sealed IS NOT NULL LIMIT 1";
        Ok(self.value::<String>(sql, &[])?.is_some())
    }

    pub fn put_secret(&mut self, secret: &StoredSecret) -> Result<()> {
        let sql = "INSERT INTO secrets VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name) DO UPDATE
            SET sealed = excluded.sealed, updated_by = excluded.updated_by, updated_at = excluded.updated_at";
        self.write(Table::Secrets, sql, cells![secret.name, secret.sealed, secret.updated_by, secret.updated_at])
    }

    pub fn delete_secret(&mut self, name: &str) -> Result<bool> {
        Ok(self.count_written(Table::Secrets, "DELETE FROM secrets WHERE name = ?1", cells![name])? > 0)
    }

    /// Newest first.
    pub fn signing_keys(&mut self) -> Result<Vec<StoredSigningKey>> {
        let sql = "SELECT id, jwk, sealed, created_at, retired_at FROM signing_keys ORDER BY created_at DESC";
        self.all(sql, &[], |row| {
            Ok(StoredSigningKey {
                id: row.next()?,
                jwk: row.json()?,
                sealed: row.next()?,
                created_at: row.next()?,
                retired_at: row.next()?,
            })
        })
    }

    pub fn add_signing_key(&mut self, key: &StoredSigningKey) -> Result<()> {
        let StoredSigningKey { id, jwk, sealed, created_at, retired_at } = key;
        let sql = "INSERT INTO signing_keys VALUES (?1, ?2, ?3, ?4, ?5)";
        self.write(Table::SigningKeys, sql, cells![id, to_json(jwk), sealed, created_at, retired_at])
    }

    /// Retires the one in use, and deletes those that were retired before `cutoff`.
    pub fn retire_signing_key(&mut self, now: Time, cutoff: Time) -> Result<()> {
        self.write(Table::SigningKeys, "DELETE FROM signing_keys WHERE retired_at < ?1", cells![cutoff])?;
        let sql = "UPDATE signing_keys SET sealed = NULL, retired_at = ?1 WHERE retired_at IS NULL";
        self.write(Table::SigningKeys, sql, cells![now])
    }

    pub fn add_refusal(&mut self, refusal: &Refusal) -> Result<()> {
        let Refusal { id, created_at, actor, action, missing, tree } = refusal;
        self.write(
            Table::Refusals,
            "INSERT INTO refusals VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            cells![id, created_at, actor, action, to_json(missing), tree],
        )
    }

    /// Newest first, and with a `tree` only its own.
    pub fn refusals(&mut self, tree: Option<&TreeName>, before: Id, limit: u32) -> Result<Vec<Refusal>> {
        let sql = "SELECT id, created_at, actor, action, missing, tree FROM refusals
            WHERE id < ?1 AND (?3 = '' OR tree = ?3) ORDER BY id DESC LIMIT ?2";
        self.all(sql, cells![before, limit, tree.map_or("", |tree| tree)], |row| {
            Ok(Refusal {
                id: row.next()?,
                created_at: row.next()?,
                actor: row.next()?,
                action: row.next()?,
                missing: row.json()?,
                tree: row.next()?,
            })
        })
    }

    pub fn delete_old_refusals(&mut self, before: Id, limit: u32) -> Result<u64> {
        let sql = "DELETE FROM refusals WHERE id IN (SELECT id FROM refusals WHERE id < ?1 LIMIT ?2)";
        self.count_written(Table::Refusals, sql, cells![before, limit])
    }
}
