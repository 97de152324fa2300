//! `migrate`.

use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::daemon::{self, Access};
use crate::store::{self, Address, Location, Store, beside};

pub fn migrate(context: &mut Context, to: &str) -> Result<Exit> {
    let (from, to) = (Location::parse(&context.global.store)?, Address::parse(to)?);
    let Some(path) = from.file().filter(|path| path.exists()) else {
        return Err(Error::not_found(format!("there is no SQLite store at {from}; --store names the one to copy")));
    };
    let Access::Ours(lock) = daemon::access(path)? else {
        return Err(Error::conflict(format!("a daemon is running on {from}; stop it first")));
    };
    let (store, mut writer) = Store::open(lock)?;
    let tables = store::transfer(&store, &mut *writer, &to)?;
    store.close_idle_readers();
    let rows: u64 = tables.iter().map(|(_, rows)| rows).sum();
    let mut sentence = format!("Copied {rows} rows to {to}, and verified them. From now on {from} can only be read.");
    let key = beside(path, ".key");
    if key.exists() {
        sentence += &format!(" Set HOOKWRIGHT_KEY to the content of {}.", key.display());
    }
    let tables: indexmap::IndexMap<_, _> = tables.into_iter().collect();
    context.tell(&serde_json::json!({"rows": rows, "tables": tables}), sentence)
}
