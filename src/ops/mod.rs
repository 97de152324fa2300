//! Everything that a caller can do, each operation with its own permission check.
//!
//! The routes, the commands and the console are all clients of [`Service`]. Operations block, except for those that
//! take in events, which are the hot path.

mod access;
mod after_revision;
mod batch;
mod call_log;
mod callbacks;
mod caller;
mod change;
mod connections;
mod events;
mod firings;
#[cfg(test)]
mod fuzz;
mod gates;
mod hooks;
mod identity;
mod lookup;
mod nesting;
mod observe;
mod offers;
mod pending;
mod positions;
mod rehearsals;
mod replicas;
mod report;
mod revisions;
mod rollback;
mod run_list;
mod runs;
mod search;
mod secrets;
mod skipping;
mod steering;
mod sync;
mod too_late;
mod trees;
mod voting;
mod workflows;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rand::SeedableRng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use access::*;
pub use batch::*;
pub use call_log::*;
pub use caller::*;
pub use change::*;
pub use connections::*;
pub use events::*;
pub use gates::*;
pub use hooks::*;
pub use identity::*;
pub use nesting::*;
pub use pending::*;
pub use positions::{GateView, Items, Position, Queue};
pub use report::*;
pub use revisions::*;
pub use run_list::*;
pub use runs::*;
pub use secrets::*;
pub use skipping::SkipOptions;
pub use steering::{CancelOptions, RedriveOptions, Redriven, needs_to_restart};
pub use sync::*;
pub use trees::*;
pub use voting::*;
pub use workflows::*;

use crate::base::{Error, Id, Json, Result};
use crate::calls::Network;
use crate::lang::{Budget, cost};
use crate::model::token::{Token, TokenKind};
use crate::model::webhook::read_json;
use crate::runtime::{Core, Setup, Snapshot, Vault, Writer};
use crate::settings::Settings;
use crate::store::{Connection, Store};

pub struct Service {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub writer: Writer,
    /// The base of callback addresses, if this is a daemon.
    pub public_url: Option<String>,
    /// Set for a daemon.
    pub syncing: Option<Syncing>,
    /// Acts as `owner` for as long as this process lives. It is never stored.
    pub owner_token: Token,
    /// Changes are checked against the revision again when they commit. This only spares them from starting over.
    planning: Mutex<()>,
    unsaved_refusals: events::UnsavedRefusals,
}

impl Service {
    /// With a `public_url` it is a daemon's, and runs things. Without, it only reads and queues.
    pub fn open(
        (store, connection): (Store, Box<dyn Connection>),
        settings: Arc<Settings>,
        vault: Vault,
        public_url: Option<String>,
        runtime: tokio::runtime::Handle,
    ) -> Result<Self> {
        let network = public_url.as_ref().map(|_| Network::new(&settings)).transpose()?;
        let setup = Setup {
            settings: settings.clone(),
            vault,
            public_url: public_url.clone(),
            random: Box::new(rand::rngs::StdRng::from_rng(&mut rand::rng())),
        };
        let writer = Writer::spawn(Core::open(connection, setup)?, network, runtime)?;
        let owner_token = Token { kind: TokenKind::Api, id: Id::default(), proof: rand::random() };
        let (syncing, planning, unsaved_refusals) = Default::default();
        Ok(Self { settings, store, writer, public_url, syncing, owner_token, planning, unsaved_refusals })
    }

    pub async fn close(&self) {
        self.store.close_idle_readers();
        self.writer.close().await;
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.writer.snapshot()
    }

    pub fn parse_body(&self, body: &[u8]) -> Result<Json> {
        parse(body, self.settings.limits.max_depth, &Budget::unlimited())
    }
}

fn parse(body: &[u8], max_depth: usize, budget: &Budget) -> Result<Json> {
    pay_for(body, budget).and_then(|()| read_json(body, max_depth))
}

fn pay_for(body: &[u8], budget: &Budget) -> Result<()> {
    let too_large = || Error::unavailable("the body is too large for a trial");
    budget.allows(body.len() * cost::SCAN).then_some(()).ok_or_else(too_large)
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub name: String,
    /// False for a hook from the config tree, which is stopped instead.
    pub deleted: bool,
}

/// Part of a list. It is written as a plain array, and the cursor travels beside it.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Page<T> {
    pub items: Vec<T>,
    #[serde(skip)]
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// How many items to return. Default: 50.
    pub limit: Option<u32>,
    /// Where to go on from, as given by the `X-Next-Cursor` header of the page before.
    pub cursor: Option<String>,
    /// After this, a list that has to be searched answers with what it has, and a cursor.
    #[serde(skip)]
    pub deadline: Option<Instant>,
}

impl Paging {
    const MOST: u32 = 1000;

    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    fn limit(&self) -> u32 {
        self.limit.unwrap_or(50).min(Self::MOST)
    }

    fn cursor<T: std::str::FromStr>(&self, start: T) -> Result<T> {
        self.cursor.as_ref().filter(|cursor| !cursor.is_empty()).map_or(Ok(start), |cursor| {
            cursor.parse().map_err(|_| Error::invalid("the cursor is not one of this list"))
        })
    }

    /// Makes a page from `limit + 1` items: the extra one shows that there is another page.
    fn page<T>(&self, mut items: Vec<T>, cursor_after: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.limit() as usize;
        items.truncate(self.limit() as usize);
        Page { next: items.last().filter(|_| has_more).map(cursor_after), items }
    }

    /// Pages a list that is in memory, and sorted by its cursor.
    fn of_sorted<T>(&self, items: impl Iterator<Item = T>, cursor_of: impl Fn(&T) -> String) -> Page<T> {
        let all = Self { limit: self.limit.or(Some(Self::MOST)), ..Self::default() };
        let rest = items.skip_while(|item| self.cursor.as_ref().is_some_and(|cursor| cursor_of(item) <= *cursor));
        all.page(rest.take(all.limit() as usize + 1).collect(), &cursor_of)
    }
}
