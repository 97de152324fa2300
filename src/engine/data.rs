//! The part of a run that can be large. It is the only part that is stored unredacted, and is dropped once the run
//! can no longer go on. These types are part of the store's format, in which `V` says where a value is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Sensitive;
use crate::base::Json;
use crate::lang::{Expr, Found, Scope};
use crate::model::Failure;

/// Comparing a payload of up to this size costs far less than saving it again.
const LONGEST_COMPARED: usize = 512;

#[derive(Clone)]
pub struct Data {
    pub input: Json,
    pub payload: Json,
    /// What must be redacted from all that the run records.
    pub sensitive: Sensitive,
    pub kept: Kept,
    /// The stored results of the current step's branches or items, if its next move needs them. Each is the text of
    /// some `"name": result` fields.
    pub results: Vec<std::sync::Arc<str>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, bound = "V: Serialize + serde::de::DeserializeOwned")]
pub struct Kept<V = Json> {
    /// What the run has waited for, until it has gone on with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrived: Option<Arrived<V>>,
    /// What the current step's call or child gave, so that a redrive does not make or start another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Arrived<V>>,
    /// By step, until the run leaves that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub callbacks: BTreeMap<String, V>,
    /// The current map's items, unless they stand together in the payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<V>,
    /// The layers of sensitive values that a child has added, from its end until they are added to the run's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<V>,
    /// The same for what the current step's call has computed from sensitive values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<V>,
    /// The latest result of each step that an expression names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: BTreeMap<String, V>,
    /// The decision at each gate that has been passed, as expressions see it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub approvals: BTreeMap<String, V>,
    /// The last failure that the run has gone on from, as expressions see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<V>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrived<V = Json> {
    /// `None` for an empty answer.
    Result(Option<V>),
    /// All branches or items have succeeded.
    AllResults,
    Failure(Failure),
    Decision(Decision),
    /// The time that it waited for has come, or its patience has run out.
    Time {
        was_at_gate: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub by: String,
    pub reason: Option<String>,
}

impl Data {
    pub fn new(input: Json, sensitive: Sensitive) -> Self {
        Self { payload: input.clone(), input, sensitive, kept: Kept::default(), results: Vec::new() }
    }

    /// The items of the current step, which is a map over this expression.
    pub(super) fn map_items<'a>(&'a self, expr: &'a Expr, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        self.kept.items.as_ref().map_or_else(|| expr.get(scope), |items| Found::open(items, scope.budget()).map(Some))
    }

    /// The bytes that it keeps in memory. A payload mostly has the input and the results as parts, so those count once.
    pub fn size(&self) -> usize {
        let arrived = self.kept.arrived.as_ref().or(self.kept.answer.as_ref());
        let arrived = if let Some(Arrived::Result(Some(result))) = arrived { result.size() } else { 0 };
        let results: usize = self.results.iter().map(|text| text.len()).sum();
        let named = self.kept.steps.values().map(Json::size).sum();
        self.input.size().max(self.payload.size()).max(named) + arrived + results + self.sensitive.size()
    }

    /// Whether it is known to be the same, without a look at any long text.
    pub fn is_same(&self, other: &Self) -> bool {
        let has_nothing_kept = self.kept.is_empty() && other.kept.is_empty();
        let (ours, theirs) = (&self.payload, &other.payload);
        let is_short = ours.size().max(theirs.size()) <= LONGEST_COMPARED;
        let has_same_payload = ours.is_same(theirs) || (is_short && ours.text() == theirs.text());
        has_nothing_kept && has_same_payload && self.sensitive.is_same(&other.sensitive)
    }

    /// Whether it may hold what must leave the store's files with it. What has just arrived has not been searched.
    pub fn is_private(&self) -> bool {
        let Kept { arrived, answer, inherited, .. } = &self.kept;
        !self.sensitive.is_empty() || arrived.is_some() || answer.is_some() || !inherited.is_empty()
    }
}

impl<V> Default for Kept<V> {
    fn default() -> Self {
        Self {
            arrived: None,
            answer: None,
            callbacks: BTreeMap::new(),
            items: None,
            inherited: Vec::new(),
            derived: None,
            steps: BTreeMap::new(),
            approvals: BTreeMap::new(),
            error: None,
        }
    }
}

impl<V> Kept<V> {
    pub fn is_empty(&self) -> bool {
        let Self { arrived, answer, callbacks, items, inherited, derived, steps, approvals, error } = self;
        [arrived, answer].into_iter().all(Option::is_none)
            && [items, derived, error].into_iter().all(Option::is_none)
            && [callbacks, steps, approvals].into_iter().all(BTreeMap::is_empty)
            && inherited.is_empty()
    }

    pub fn try_map<W, E>(&self, mut map: impl FnMut(&V) -> Result<W, E>) -> Result<Kept<W>, E> {
        let mut map_arrived = |arrived: &Arrived<V>| {
            Ok(match arrived {
                Arrived::Result(result) => Arrived::Result(result.as_ref().map(&mut map).transpose()?),
                Arrived::AllResults => Arrived::AllResults,
                Arrived::Failure(failure) => Arrived::Failure(failure.clone()),
                Arrived::Decision(decision) => Arrived::Decision(decision.clone()),
                Arrived::Time { was_at_gate } => Arrived::Time { was_at_gate: *was_at_gate },
            })
        };
        let [arrived, answer] = [&self.arrived, &self.answer].map(|it| it.as_ref().map(&mut map_arrived).transpose());
        let [items, derived, error] =
            [&self.items, &self.derived, &self.error].map(|it| it.as_ref().map(&mut map).transpose());
        let [callbacks, steps, approvals] = [&self.callbacks, &self.steps, &self.approvals]
            .map(|by_step| by_step.iter().map(|(step, it)| Ok((step.clone(), map(it)?))).collect::<Result<_, E>>());
        Ok(Kept {
            arrived: arrived?,
            answer: answer?,
            callbacks: callbacks?,
            items: items?,
            inherited: self.inherited.iter().map(&mut map).collect::<Result<_, E>>()?,
            derived: derived?,
            steps: steps?,
            approvals: approvals?,
            error: error?,
        })
    }
}
