//! What holds a connection's calls back, over all replicas: its permits, and its service's wish for a rest. And
//! the last of them that has failed.
//!
//! Each request under a `rate_limit` takes a permit, which counts until one window after the request has left.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Tx, cells};
use super::{Lane, Table};
use crate::base::{Id, Result, Time};
use crate::model::ErrorType;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// How many permits there are.
    pub permits: u64,
    /// The number of the newest.
    pub last_permit: u64,
    /// The lane that had the last turn.
    pub turn: Lane,
}

/// It quotes nothing, since whoever sees a connection need not be allowed to read the run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailedCall {
    pub at: Time,
    pub run: Id,
    pub error_type: ErrorType,
    pub status: Option<u16>,
}

fn failure_of(connection: &str) -> String {
    format!("failure of {connection}")
}

fn record_of(connection: &str) -> String {
    format!("pace of {connection}")
}

impl Tx<'_> {
    /// A writer has the connection's calls and permits to itself from here on.
    pub fn pace(&mut self, connection: &str) -> Result<Pace> {
        self.meta(&record_of(connection)).map(Option::unwrap_or_default)
    }

    pub fn save_pace(&mut self, connection: &str, pace: &Pace) -> Result<()> {
        self.set_meta(&record_of(connection), pace)
    }

    /// Deletes its permits too.
    pub fn delete_pace(&mut self, connection: &str) -> Result<()> {
        self.write(Table::Permits, "DELETE FROM permits WHERE connection = ?1", cells![connection])?;
        self.delete_meta(&record_of(connection))
    }

    /// It has the number `pace.last_permit`.
    pub fn add_permit(&mut self, connection: &str, pace: &mut Pace, used_at: Time) -> Result<()> {
        (pace.permits, pace.last_permit) = (pace.permits + 1, pace.last_permit + 1);
        let sql = "INSERT INTO permits (number, connection, used_at) VALUES (?1, ?2, ?3)";
        self.write_row(Table::Permits, sql, cells![pace.last_permit, connection, used_at])
    }

    pub fn move_permit(&mut self, connection: &str, number: u64, used_at: Time) -> Result<()> {
        let sql = "UPDATE permits SET used_at = ?3 WHERE number = ?1 AND connection = ?2";
        self.write_row(Table::Permits, sql, cells![number, connection, used_at])
    }

    pub fn has_permit(&mut self, connection: &str, number: u64) -> Result<bool> {
        let sql = "SELECT number FROM permits WHERE connection = ?1 AND number = ?2";
        Ok(self.value::<u64>(sql, cells![connection, number])?.is_some())
    }

    pub fn count_permits_before(&mut self, connection: &str, number: u64) -> Result<u64> {
        let sql = "SELECT count(*) FROM permits WHERE connection = ?1 AND number < ?2";
        Ok(self.value(sql, cells![connection, number])?.unwrap_or(0))
    }

    pub fn delete_permits_used_by(&mut self, connection: &str, pace: &mut Pace, time: Time) -> Result<()> {
        let sql = "DELETE FROM permits WHERE connection = ?1 AND used_at <= ?2";
        let deleted = self.count_written(Table::Permits, sql, cells![connection, time])?;
        pace.permits = pace.permits.saturating_sub(deleted);
        Ok(())
    }

    pub fn first_permit_use(&mut self, connection: &str) -> Result<Option<Time>> {
        self.value("SELECT min(used_at) FROM permits WHERE connection = ?1", cells![connection])
    }

    /// For when the clock has been set back.
    pub fn hasten_permits(&mut self, latest: Time) -> Result<()> {
        self.write(Table::Permits, "UPDATE permits SET used_at = ?1 WHERE used_at > ?1", cells![latest])
    }

    pub fn last_failed_call(&mut self, connection: &str) -> Result<Option<FailedCall>> {
        self.meta(&failure_of(connection))
    }

    pub fn set_last_failed_call(&mut self, connection: &str, call: Option<&FailedCall>) -> Result<()> {
        let key = failure_of(connection);
        if let Some(call) = call { self.set_meta(&key, call) } else { self.delete_meta(&key) }
    }

    pub fn holds(&mut self) -> Result<BTreeMap<String, Time>> {
        let holds = self.all("SELECT connection, ends_at FROM holds", &[], |row| Ok((row.next()?, row.next()?)))?;
        Ok(holds.into_iter().collect())
    }

    pub fn set_hold(&mut self, connection: &str, until: Option<Time>) -> Result<()> {
        self.write(Table::Holds, "DELETE FROM holds WHERE connection = ?1", cells![connection])?;
        until.map_or(Ok(()), |until| {
            self.write(Table::Holds, "INSERT INTO holds VALUES (?1, ?2)", cells![connection, until])
        })
    }
}
