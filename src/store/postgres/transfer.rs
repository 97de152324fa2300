//! Copies a whole store into an empty database, in one transaction that commits only if the copy reads back the same.

use sha2::{Digest, Sha256};

use super::Address;
use crate::base::{Error, Result};
use crate::store::meta::MOVED_TO;
use crate::store::sql::{Cell, Connection, Row, Tx};
use crate::store::{Store, Table};

struct Copied {
    table: Table,
    name: &'static str,
    select: &'static str,
    insert: &'static str,
}

macro_rules! tables {
    ($($table:ident $name:literal: $values:literal,)*) => {
        [$(Copied {
            table: Table::$table,
            name: $name,
            select: concat!("SELECT * FROM ", $name),
            insert: concat!("INSERT INTO ", $name, " VALUES (", $values, ")"),
        }),*]
    };
}

const TABLES: [Copied; 35] = tables! {
    Meta "meta": "?1, ?2",
    Definitions "definitions": "?1, ?2",
    Resources "resources": "?1, ?2, ?3, ?4, ?5",
    Stops "stops": "?1, ?2",
    Revisions "revisions": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9",
    TreeRevisions "tree_revisions": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9",
    Changes "changes": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8",
    Tokens "tokens": "?1, ?2, ?3, ?4, ?5, ?6, ?7",
    Secrets "secrets": "?1, ?2, ?3, ?4",
    Refusals "refusals": "?1, ?2, ?3, ?4, ?5, ?6",
    Events "events": "?1, ?2, ?3, ?4, ?5, ?6, ?7",
    Seen "seen": "?1, ?2",
    Runs "runs": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13",
    RunData "run_data": "?1, ?2",
    Frames "frames": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9",
    History "history": "?1, ?2, ?3, ?4, ?5, ?6, ?7",
    Calls "calls": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11",
    Results "results": "?1, ?2, ?3, ?4",
    Deliveries "deliveries": "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13",
    Documents "documents": "?1, ?2",
    Uses "uses": "?1, ?2, ?3",
    Effects "effects": "?1, ?2, ?3, ?4, ?5",
    RawEvents "raw_events": "?1, ?2",
    RefusedEvents "refused_events": "?1, ?2, ?3, ?4, ?5",
    Subscriptions "subscriptions": "?1, ?2, ?3",
    EventKeys "event_keys": "?1, ?2, ?3",
    Listeners "listeners": "?1, ?2, ?3",
    Waits "waits": "?1, ?2, ?3, ?4, ?5, ?6",
    Dedupes "dedupes": "?1, ?2, ?3, ?4",
    Permits "permits": "?1, ?2, ?3",
    Holds "holds": "?1, ?2",
    SigningKeys "signing_keys": "?1, ?2, ?3, ?4, ?5",
    Attempts "attempts": "?1, ?2, ?3, ?4, ?5",
    Checkpoints "checkpoints": "?1, ?2, ?3, ?4, ?5",
    Labels "labels": "?1, ?2",
};

/// A table's rows, summed up so that their order does not matter.
#[derive(Default, PartialEq)]
struct Fingerprint {
    rows: u64,
    sum: u128,
}

impl Copied {
    fn cells<'a>(&self, row: &'a dyn Row) -> Result<Vec<Cell<'a>>> {
        (0..self.insert.matches('?').count()).map(|column| row.cell(column)).collect()
    }

    /// Calls `each` for every row.
    fn read(&self, from: &mut dyn Connection, mut each: impl FnMut(u64, &[Cell]) -> Result<()>) -> Result<Fingerprint> {
        let mut found = Fingerprint::default();
        from.query(self.select, &[], &mut |row| {
            let cells = self.cells(row)?;
            let digest = Sha256::digest(format!("{cells:?}"));
            found.sum = found.sum.wrapping_add(digest[..16].iter().fold(0, |sum, byte| sum << 8 | u128::from(*byte)));
            found.rows += 1;
            each(found.rows, &cells).map(|()| true)
        })?;
        Ok(found)
    }
}

/// Returns each table's name and its number of rows. `writer` is that of `from`, which is marked as moved.
pub fn transfer(from: &Store, writer: &mut dyn Connection, address: &Address) -> Result<Vec<(&'static str, u64)>> {
    // The same address is let through, since the last try may have failed between the two commits.
    if let Some(other) = from.read(|tx| tx.moved_to())?.filter(|earlier| *earlier != address.to_string()) {
        return Err(Error::conflict(format!("this store was migrated to {other} already")));
    }
    let (server, mut to) = super::open(address)?;
    if super::Cluster::new(server).has_replicas()? {
        return Err(Error::conflict(format!("a daemon is running on {address}; stop it first")));
    }
    let last_id = from.read(|tx| tx.last_id())?;
    to.go_alone();
    to.begin()?;
    to.share(last_id, 1)?;
    let mut source = from.database.connect_reader()?;
    source.begin()?;
    let mut copied = Vec::new();
    for table in &TABLES {
        table.read(&mut to, |_, _| Err(Error::conflict(format!("{address} holds a store; name an empty database"))))?;
        // No two inserts concern one row, so their number serves as the key that lets them be merged.
        let original = table
            .read(&mut *source, |number, cells| to.write(table.table, table.insert, Some(number as i64), cells))?;
        if table.read(&mut to, |_, _| Ok(()))? != original {
            return Err(Error::internal(format!("the copy of the table {} differs, so nothing was kept", table.name)));
        }
        copied.push((table.name, original.rows));
    }
    source.rollback();
    Tx::new(&mut to).delete_meta(MOVED_TO)?;
    // First, so that there is no moment at which both can be served.
    writer.begin()?;
    Tx::new(writer).set_meta(MOVED_TO, &address.to_string())?;
    writer.commit()?;
    to.commit().map(|()| copied)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_and_column_is_copied() {
        let sql = "SELECT t.name, count(*) FROM sqlite_schema AS t, pragma_table_info(t.name)
            WHERE t.type = 'table' GROUP BY t.name ORDER BY t.name";
        let (store, _writer) = Store::in_memory().unwrap();
        let stored: Vec<(String, u64)> =
            store.read(|tx| tx.all(sql, &[], |row| Ok((row.next()?, row.next()?)))).unwrap();
        let mut copied = TABLES.map(|table| (table.name.to_owned(), table.insert.matches('?').count() as u64));
        copied.sort();
        assert_eq!(stored, copied);
    }
}
