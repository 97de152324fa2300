//! Seeing how connections stand, checking their credentials, and pausing them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::lacking_secrets;
use super::{Caller, Page, Paging, Service};
use crate::base::{Error, Result, Time, words};
use crate::calls::Network;
use crate::model::{AuthType, Connection, Key, Kind, Permission, State, WorkflowName};
use crate::plan::edit::{self, existing};
use crate::runtime::{Snapshot, check_credentials, now};
use crate::store::{FailedCall, Target};

words! {
    ConnectionState {
        Open = "open",
        /// Its service has answered that there were too many requests.
        Held = "held",
        Paused = "paused",
    }
}

/// Whether a connection lets calls through.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionStanding {
    pub name: String,
    pub state: ConnectionState,
    pub held_until: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Connection")]
pub struct ConnectionView {
    #[serde(flatten)]
    pub standing: ConnectionStanding,
    /// As it is written.
    pub url: String,
    pub auth: Option<AuthType>,
    pub rate_limit: Option<String>,
    pub max_concurrency: Option<u32>,
    /// How many calls wait their turn.
    pub queued: u64,
    /// The workflows and handlers whose own calls name it.
    pub users: BTreeSet<WorkflowName>,
    /// The last of its calls to fail, to within a second.
    #[serde(default)]
    pub last_error: Option<FailedCall>,
    /// Why no call through it can be made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionCheck {
    pub name: String,
    pub ok: bool,
    /// What it has got, or what went wrong.
    pub message: String,
}

impl ConnectionStanding {
    pub(super) fn of(name: &str, snapshot: &Snapshot) -> Self {
        let (state, held_until) = match snapshot.closed_until(name, now()) {
            None => (ConnectionState::Open, None),
            Some(Time::LAST) => (ConnectionState::Paused, None),
            until => (ConnectionState::Held, until),
        };
        Self { name: name.into(), state, held_until }
    }

    /// Why a call waits for it, as the end of a sentence that a time may follow.
    pub fn reason(&self) -> &'static str {
        match self.state {
            ConnectionState::Open => "where calls take turns",
            ConnectionState::Held => "whose service wants no calls until",
            ConnectionState::Paused => "which is paused",
        }
    }
}

impl ConnectionView {
    /// In words, if it has any.
    pub fn limits(&self) -> Option<String> {
        let limits = [self.rate_limit.clone(), self.max_concurrency.map(|most| format!("{most} at once"))];
        limits.into_iter().flatten().reduce(|rate, most| format!("{rate}, {most}"))
    }
}

fn users(state: &State) -> BTreeMap<&str, BTreeSet<WorkflowName>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for (workflow, definition) in state.runnables() {
        for name in definition.connections() {
            users.entry(&**name).or_default().insert(workflow.clone());
        }
    }
    users
}

impl Service {
    pub fn connections(&self, caller: &Caller, paging: &Paging) -> Result<Page<ConnectionView>> {
        self.require(caller, [Permission::sync("read")], "list connections")?;
        let snapshot = self.snapshot();
        let (page, mut users) =
            (paging.of_sorted(snapshot.state().connections(), |it| it.0.name.to_string()), users(snapshot.state()));
        let view = |(Key { name, .. }, connection): (&Key, &Connection)| {
            Ok(ConnectionView {
                standing: ConnectionStanding::of(name, &snapshot),
                url: connection.url.to_string(),
                auth: connection.auth.as_ref().map(|auth| auth.r#type),
                rate_limit: connection.rate_limit.map(|rate| rate.to_string()),
                max_concurrency: connection.max_concurrency,
                queued: self.store.read(|tx| tx.count_due_calls(&Target::of_connection(name), now()))?,
                users: users.remove(&**name).unwrap_or_default(),
                last_error: self.store.read(|tx| tx.last_failed_call(name))?,
                warnings: lacking_secrets(&snapshot, connection.texts().flat_map(|text| text.secrets())),
            })
        };
        Ok(Page { items: page.items.into_iter().map(view).collect::<Result<_>>()?, next: page.next })
    }

    pub fn check_connection(&self, caller: &Caller, name: String) -> Result<ConnectionCheck> {
        let key = Key::new(Kind::Connection, &name);
        self.require_in_person(caller, [Permission::connection(&name, "manage")], format_args!("check {key}"))?;
        let snapshot = self.snapshot();
        snapshot.secrets.locked.clone().map_or(Ok(()), Err)?;
        let connection = existing(snapshot.state(), &key)?.definition.connection();
        let connection = connection.ok_or_else(|| Error::internal(format!("{key} is not a connection")))?;
        let checked = check_credentials(&name, connection, &Network::new(&self.settings)?, &self.writer);
        let ok = checked.is_ok();
        Ok(ConnectionCheck {
            name,
            ok,
            message: snapshot.secrets.redactor.message(&checked.unwrap_or_else(|it| it.message)),
        })
    }

    /// Resuming also ends a hold.
    pub fn switch_connection(&self, caller: &Caller, name: String, paused: bool) -> Result<ConnectionStanding> {
        let (key, verb) = (Key::new(Kind::Connection, &name), if paused { "pause" } else { "resume" });
        self.require(caller, [Permission::connection(&name, "manage")], format_args!("{verb} {key}"))?;
        self.edit(caller, format!("connection {verb} {name}"), |state, actor| edit::pause(state, &key, paused, actor))?;
        if !paused {
            self.writer.write(move |work| work.end_hold(&key.name)).wait()?;
        }
        Ok(ConnectionStanding::of(&name, &self.snapshot()))
    }
}
