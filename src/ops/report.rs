//! What a plan or an apply answers with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::firings::Replayed;
use crate::base::{Error, ErrorKind, Result};
use crate::config::{Diagnostic, Diagnostics};
use crate::model::{Actor, Entry, Key, Kind, TreeName};
use crate::plan::reach::Reach;
use crate::plan::{self, Verb, Version};
use crate::rehearsal::ReplayedRuns;

/// What a plan was made against, and what it came to. An apply that is given one does exactly that plan, or nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Basis {
    /// Null until the store has a revision.
    pub store: Option<String>,
    /// The last that has changed any of its trees.
    pub revision: u64,
    /// A hash of the changes.
    pub digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct ChangeView {
    pub action: Verb,
    pub kind: Kind,
    pub name: String,
    /// The one that has the resource afterwards, or else had it. Left out for the root.
    #[serde(default, skip_serializing_if = "TreeName::is_root")]
    pub tree: TreeName,
    /// Each line starts with `+ `, `- ` or two spaces.
    pub diff: String,
    pub needs: Vec<String>,
    pub missing: Vec<String>,
    /// How many live runs will stay on the definition that this replaces.
    pub live_runs: u64,
}

impl ChangeView {
    /// The diff leaves out what is of a tree that the reader may not read, and without a reader there is none.
    pub(super) fn new(key: &Key, [before, after]: [Option<&Version>; 2], reader: Option<&Actor>) -> Self {
        let is_open = |side: Option<&Version>| {
            reader.is_some_and(|reader| side.is_none_or(|side| reader.may_read(&side.entry.shown_under())))
        };
        let diff = match (is_open(before), is_open(after)) {
            (true, true) => plan::diff(before, after),
            (false, true) if let Some((before, after)) = before.zip(after) => {
                // All of the other tree's version but its name stays out.
                let entry = Entry { definition: after.entry.definition.clone(), ..before.entry.clone() };
                let is_same = before.entry.definition.hash == after.entry.definition.hash;
                plan::diff(is_same.then_some(&Version { entry, ..*before }), Some(after))
            }
            _ => String::new(),
        };
        Self {
            action: Verb::between(before, after),
            kind: key.kind,
            name: key.name.to_string(),
            tree: after.or(before).map(|side| side.entry.shown_under()).unwrap_or_default(),
            diff,
            needs: Vec::new(),
            missing: Vec::new(),
            live_runs: 0,
        }
    }
}

/// The answer to a plan or an apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// What the changes newly let happen, as far as the caller may read the trees that this is in.
    #[serde(default)]
    pub reach: Vec<Reach>,
    pub changes: Vec<ChangeView>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// Whose permissions it was judged by.
    pub actor: String,
    /// Every permission that the actor, or a tree's principal, lacks for it.
    pub missing: Vec<String>,
    pub basis: Basis,
    pub commit: Option<String>,
    pub applied: bool,
    /// The revision that it made, if it was applied and changed anything.
    pub revision: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Vec<Replayed>>,
    /// With `replay`: how the finished runs of each changed workflow would have gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed_runs: Option<Vec<ReplayedRuns>>,
    /// Why it was not applied.
    #[serde(skip)]
    pub failure: Option<Error>,
    /// What a sync has to put on record, unless it has before.
    #[serde(skip)]
    pub refusals: Vec<RefusedChange>,
    #[serde(skip)]
    pub obstacle: Option<Obstacle>,
}

/// Part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedChange {
    pub signer: String,
    pub action: String,
    pub missing: Vec<String>,
}

/// Why a plan cannot be applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Stale,
    /// Its actor lacks a permission.
    Actor,
    /// A tree's principal does, or a signer.
    Shortfall,
    Errors,
    /// Another tree has what it declares.
    Conflict,
    MassDelete,
}

impl Report {
    pub(super) fn unloadable(Diagnostics { errors, warnings }: Diagnostics) -> Self {
        let (failure, obstacle) = (Some(summary(ErrorKind::Invalid, &errors)), Some(Obstacle::Errors));
        Self { failure, obstacle, errors, warnings, ..Self::default() }
    }

    pub(super) fn into_result(self) -> Result<Self> {
        self.failure.clone().map_or(Ok(self), Err)
    }
}

pub(super) fn summary(kind: ErrorKind, errors: &[Diagnostic]) -> Error {
    let more = if errors.len() > 1 { format!(" (and {} more errors)", errors.len() - 1) } else { String::new() };
    Error::new(kind, format!("{}{more}", errors.first().map(Diagnostic::to_string).unwrap_or_default()))
}

pub(super) fn overtaken() -> Error {
    Error::conflict("the config changed while this was planned; try again")
}
