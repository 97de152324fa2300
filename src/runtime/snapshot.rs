//! What every request and transition reads, kept in memory and replaced whole when a commit changes it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::subscriptions::Subscriptions;
use super::{Secrets, Vault};
use crate::base::{Id, Result, Time};
use crate::config::Diagnostic;
use crate::engine::Context;
use crate::engine::hooks::Index;
use crate::model::token::Token;
use crate::model::{Definition, Entry, Kind, Limits, Permission, Selector, State, WorkflowName};
use crate::plan::{cycles, trees};
use crate::store::{StoredToken, Tx};

/// The config of one revision, indexed.
pub struct Catalog {
    pub revision: u64,
    pub state: State,
    pub hooks: Index,
    subscribers: HashMap<String, Vec<(WorkflowName, Arc<Definition>)>>,
    idle_selectors: OnceLock<BTreeMap<Selector, String>>,
    cycles: OnceLock<Vec<Diagnostic>>,
    broken_references: OnceLock<trees::Broken>,
}

impl Catalog {
    pub fn new(revision: u64, state: State) -> Self {
        let mut subscribers = HashMap::<_, Vec<_>>::new();
        for (key, Entry { definition, .. }) in state.of_kind(Kind::Workflow).chain(state.of_kind(Kind::Handler)) {
            if let Some(source) = definition.workflow().and_then(|workflow| workflow.source.as_ref()) {
                let subscriber = key.workflow_name().map(|name| (name, definition.clone()));
                subscribers.entry(source.to_string()).or_default().extend(subscriber);
            }
        }
        let (idle_selectors, cycles, broken_references) = Default::default();
        Self { revision, hooks: Index::new(&state), state, subscribers, idle_selectors, cycles, broken_references }
    }

    pub fn idle_selectors(&self) -> &BTreeMap<Selector, String> {
        self.idle_selectors.get_or_init(|| self.state.idle_selectors())
    }

    /// The warnings of hooks that can trigger each other.
    pub fn cycles(&self) -> &[Diagnostic] {
        self.cycles.get_or_init(|| cycles::warnings(&self.state))
    }

    pub fn broken_references(&self) -> &trees::Broken {
        self.broken_references.get_or_init(|| trees::broken_references(&self.state, |_| true))
    }

    /// The workflows and handlers that listen to a source.
    pub fn subscribers(&self, source: &str) -> &[(WorkflowName, Arc<Definition>)] {
        self.subscribers.get(source).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    pub tokens: Arc<BTreeMap<Id, StoredToken>>,
    pub secrets: Arc<Secrets>,
    pub(super) subscriptions: Arc<Subscriptions>,
    /// By connection, until when its service wants no calls.
    pub(super) holds: Arc<BTreeMap<String, Time>>,
    /// That of a shared store when it was read.
    pub generation: i64,
}

pub fn token_hash(token: &Token) -> String {
    hex::encode(Sha256::digest(token.proof.to_be_bytes()))
}

pub(super) fn load_tokens(tx: &mut Tx) -> Result<Arc<BTreeMap<Id, StoredToken>>> {
    Ok(Arc::new(tx.tokens()?.into_iter().map(|token| (token.id, token)).collect()))
}

impl Snapshot {
    /// Keeps what it can of an earlier one.
    pub(super) fn load(tx: &mut Tx, vault: &Vault, generation: i64, earlier: Option<&Self>) -> Result<Self> {
        let revision = tx.last_revision()?;
        let catalog = match earlier.filter(|earlier| earlier.catalog.revision == revision) {
            Some(earlier) => earlier.catalog.clone(),
            None => Arc::new(Catalog::new(revision, tx.state()?)),
        };
        let secrets = Arc::new(Secrets::load(tx, vault, &catalog.state, earlier.map(|earlier| &*earlier.secrets))?);
        Ok(Self {
            catalog,
            tokens: load_tokens(tx)?,
            secrets,
            subscriptions: Subscriptions::load(tx)?.into(),
            holds: tx.holds()?.into(),
            generation,
        })
    }

    pub fn state(&self) -> &State {
        &self.catalog.state
    }

    pub fn context<'a>(&'a self, limits: &'a Limits, public_url: &'a str) -> Context<'a> {
        Context { limits, public_url, redactor: &self.secrets.redactor, secrets: &*self.secrets, config: self.state() }
    }

    /// A token, the one that made it, and so on.
    pub fn lineage<'a>(&'a self, token: &'a StoredToken) -> impl Iterator<Item = &'a StoredToken> {
        std::iter::successors(Some(token), |link| self.tokens.get(&link.maker?))
    }

    /// The record of an API token that works now, or why it does not.
    pub fn check_token(&self, token: &Token, now: Time) -> std::result::Result<&StoredToken, String> {
        let hash = token_hash(token);
        let stored = self.tokens.get(&token.id).filter(|stored| stored.hash.as_bytes().ct_eq(hash.as_bytes()).into());
        let stored = stored.ok_or("the token is unknown or revoked")?;
        if self.lineage(stored).any(|link| link.expires_at.is_some_and(|expiry| expiry <= now)) {
            return Err("the token has expired".into());
        }
        self.check_standing(stored).map(|()| stored)
    }

    /// Whether the config lets a token work.
    pub fn check_standing(&self, stored: &StoredToken) -> std::result::Result<(), String> {
        for link in self.lineage(stored) {
            if let Some(fault) = self.state().inactive(&link.subject) {
                return Err(format!("the token no longer works, since {} {fault}", link.subject));
            }
        }
        // Taking the grant from someone must also end the tokens that they made with it.
        for (made, maker) in self.lineage(stored).zip(self.lineage(stored).skip(1)) {
            let (subject, maker) = (&made.subject, &maker.subject);
            if subject != maker && !self.state().actor(maker).holds(&Permission::impersonate(subject)) {
                return Err(format!(
                    "the token no longer works, since {maker}, who made it, may no longer impersonate {subject}"
                ));
            }
        }
        Ok(())
    }
}
