//! The PostgreSQL store, which any number of daemons and commands can use at once. Its tables are in the schema
//! `hookwright`.

mod address;
mod backlog;
mod cluster;
mod dial;
mod dialect;
#[cfg(test)]
mod fuzz;
mod link;
mod options;
mod passfile;
mod reader;
mod service;
mod tls;
mod transfer;
mod uri;
mod value;
mod writer;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

pub use address::Address;
pub use cluster::{Cluster, Duty, Membership, Signal};
use link::{Link, Request, Sent};
use reader::Reader;
pub use transfer::transfer;
use value::Value;
use writer::{LOCK_TO_CHANGE, Writer};

use super::{Connection, Database, Owner};
use crate::base::{Error, Result};

/// Each takes the store from the format of its position to the next. Released ones never change.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];
/// Longer than a frozen replica can hold a lock.
const PATIENCE: Duration = Duration::from_secs(60);

/// A database, as one process sees it.
pub struct Server {
    address: Address,
    process: Owner,
}

impl Server {
    fn new(address: &Address) -> Arc<Self> {
        Arc::new(Self { address: address.clone(), process: Owner(rand::random_range(1..i64::MAX)) })
    }

    fn connect(&self, purpose: &str) -> Result<Link> {
        // Others end a replica's sessions by this name once its lease is over.
        let name = format!("hookwright {:x} {purpose}", self.process.0);
        let is_brief = ["lease", "probe"].contains(&purpose);
        Link::connect(&self.address, &name, if is_brief { PATIENCE / 12 } else { PATIENCE })
    }

    /// Uses a kept connection, or a new one if the server has closed that meanwhile. `action` may be run twice.
    fn with_link<T>(&self, kept: &mut Option<Link>, purpose: &str, action: impl Fn(&mut Link) -> Sent<T>) -> Result<T> {
        if let Some(Ok(result)) = kept.as_mut().map(&action) {
            return Ok(result);
        }
        *kept = None;
        let mut link = self.connect(purpose)?;
        let result = action(&mut link)?;
        *kept = Some(link);
        Ok(result)
    }

    /// Tells the other replicas to look for work.
    fn alert(&self) -> Request {
        self.notify(format!("look {}", self.process.0))
    }

    fn notify(&self, payload: String) -> Request {
        Request::new("SELECT pg_notify('hookwright', ?1)", [Value::Text(payload)])
    }
}

impl Database for Arc<Server> {
    fn connect_reader(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Reader::new(self.clone())))
    }

    fn backup(&self) -> Result<File> {
        Err(Error::conflict(
            "a PostgreSQL store is backed up with PostgreSQL's own tools, such as `pg_dump --schema=hookwright URL`",
        ))
    }
}

fn check_format(format: i64) -> Result<()> {
    if format > MIGRATIONS.len() as i64 { Err(super::too_new(format, MIGRATIONS.len())) } else { Ok(()) }
}

/// 0 if there is no store yet.
fn format_of(link: &mut Link, address: &Address) -> Result<i64> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE relname IN ('store', 'receipts')) FROM pg_class
        WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'hookwright')";
    match link.numbers(sql, [])?[..] {
        [0, _] => Ok(0),
        [_, 2] => {
            let format = link.numbers("SELECT format FROM store", [])?.pop().unwrap_or(i64::MAX);
            check_format(format).map(|()| format)
        }
        _ => Err(Error::invalid(format!("the schema hookwright of {address} is not a hookwright store"))),
    }
}

pub(super) fn exists(address: &Address) -> Result<bool> {
    Ok(format_of(&mut Server::new(address).connect("setup")?, address)? > 0)
}

/// Processes that start together take turns, and the first does the work.
fn migrate(server: &Arc<Server>) -> Result<()> {
    let mut link = server.connect("setup")?;
    if format_of(&mut link, &server.address)? == MIGRATIONS.len() as i64 {
        return Ok(());
    }
    link.script(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCK_TO_CHANGE}"))?;
    let format = format_of(&mut link, &server.address)?;
    // Even with IF NOT EXISTS it would need a right that a user who was given the schema may lack.
    if link.numbers("SELECT 1 FROM pg_namespace WHERE nspname = 'hookwright'", [])?.is_empty() {
        link.script("CREATE SCHEMA hookwright")?;
    }
    // The path is looked up again, now that the schema is sure to be there.
    link.script("SET search_path = hookwright, pg_catalog")?;
    for (migration, format) in MIGRATIONS.iter().zip(1..).skip(format as usize) {
        link.script(migration)?;
        link = Writer::within(server, link, |writer| super::migrate::carry_over_to(format, writer))?;
    }
    Ok(link.script(&format!("UPDATE store SET format = {}; COMMIT", MIGRATIONS.len()))?)
}

pub(super) fn open(address: &Address) -> Result<(Arc<Server>, Writer)> {
    let server = Server::new(address);
    migrate(&server)?;
    Ok((server.clone(), Writer::new(server)))
}
