//! The part of a frame that can be large. It is the only part that is stored unredacted, and is dropped once the frame
//! can no longer go on. These types are part of the store's format, in which `V` says where a value is.

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use super::{Ballot, Decision, Sensitive};
use crate::base::Json;
use crate::lang::{Found, Scope};
use crate::model::{Failure, Items, RunStatus};

/// Comparing a payload of up to this size costs far less than saving it again.
const LONGEST_COMPARED: usize = 512;

#[derive(Clone)]
pub struct Data {
    pub input: Json,
    pub payload: Json,
    /// What must be redacted from all that the run records.
    pub sensitive: Sensitive,
    /// What the run's inner frames have learnt lately, which a backend could show to any other. The root frame stores it.
    pub pool: Sensitive,
    pub kept: Kept,
    /// The stored results of the current step's branches or items, if its next move needs them. Each is the text of
    /// some `"name": result` fields.
    pub results: Option<Vec<std::sync::Arc<str>>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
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
    /// The layers of sensitive values that a child or a body has added, from its end until they are added to the run's own.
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
    /// What the bodies of the current step have left of their steps, until that step has stopped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shown: BTreeMap<String, Shown<V>>,
    /// The index and the item of the innermost map around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<(u32, V)>,
    /// The items of the maps around it that have an `as`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, V>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ballot: Option<Box<Ballot>>,
    /// For the current step, until the frame enters that again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<Box<Skip<V>>>,
    /// Set in a `finally`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RunStatus>,
}

/// What `steps` and `approvals` are to have of one step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown<V = Json> {
    pub result: Option<V>,
    pub approval: Option<V>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrived<V = Json> {
    /// `None` for an empty answer.
    Result(Option<V>),
    /// All branches or items have finished.
    AllResults,
    Failure(Failure),
    Decision(Decision),
    /// The time that it waited for has come, or its patience has run out.
    Time {
        was_at_gate: bool,
    },
    /// Its body must end, and it has stopped without a result.
    Interrupt,
}

/// Someone's word that a failed step is to be taken as done.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Skip<V = Json> {
    pub by: String,
    pub reason: String,
    pub result: Option<V>,
}

impl Data {
    pub fn new(input: Json, sensitive: Sensitive) -> Self {
        Self {
            payload: input.clone(),
            input,
            sensitive,
            pool: Sensitive::default(),
            kept: Kept::default(),
            results: None,
        }
    }

    /// Those of the current step, which is a map.
    pub(super) fn map_items<'a>(&'a self, items: &'a Items, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        match (&self.kept.items, items) {
            (Some(kept), _) => Found::open(kept, scope.budget()).map(Some),
            (None, Items::Expr(expr)) => expr.get(scope),
            (None, Items::Template(template)) => template.render(scope).map(|items| Some(Found::Made(items))),
        }
    }

    /// The bytes that it keeps in memory. A payload mostly has the input and the results as parts, so those count once.
    pub fn size(&self) -> usize {
        let arrived = self.kept.arrived.as_ref().or(self.kept.answer.as_ref());
        let arrived = if let Some(Arrived::Result(Some(result))) = arrived { result.size() } else { 0 };
        let results: usize = self.results.iter().flatten().map(|text| text.len()).sum();
        let named = self.kept.steps.values().map(Json::size).sum();
        self.input.size().max(self.payload.size()).max(named) + arrived + results + self.sensitive.size()
    }

    /// Whether it is known to be the same, without a look at any long text.
    pub fn is_same(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.payload, &other.payload);
        let is_short = ours.size().max(theirs.size()) <= LONGEST_COMPARED;
        let has_same_payload = ours.is_same(theirs) || (is_short && ours.text() == theirs.text());
        has_same_payload && self.sensitive.is_same(&other.sensitive) && self.kept.is_same(&other.kept)
    }

    /// Whether it may hold what must leave the store's files with it. What has just arrived has not been searched.
    pub fn is_private(&self) -> bool {
        let Kept { arrived, answer, inherited, skip, .. } = &self.kept;
        !self.sensitive.is_empty()
            || !self.pool.is_empty()
            || arrived.is_some()
            || answer.is_some()
            || skip.is_some()
            || !inherited.is_empty()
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
            shown: BTreeMap::new(),
            item: None,
            aliases: BTreeMap::new(),
            ballot: None,
            skip: None,
            outcome: None,
        }
    }
}

impl Kept {
    fn is_same(&self, other: &Self) -> bool {
        if self.is_empty() || other.is_empty() {
            return self.is_empty() == other.is_empty();
        }
        let take_apart = |kept: &Self| {
            let mut values = Vec::new();
            let Ok(shape) = kept.try_map(|value| {
                values.push(value.clone());
                Ok::<_, Infallible>(())
            });
            (shape, values)
        };
        let (ours, theirs) = (take_apart(self), take_apart(other));
        ours.0 == theirs.0 && ours.1.iter().zip(&theirs.1).all(|(ours, theirs)| ours.is_same(theirs))
    }
}

impl<V> Kept<V> {
    pub fn is_empty(&self) -> bool {
        let Self {
            arrived,
            answer,
            callbacks,
            items,
            inherited,
            derived,
            steps,
            approvals,
            error,
            shown,
            item,
            aliases,
            ballot,
            skip,
            outcome,
        } = self;
        [arrived, answer].into_iter().all(Option::is_none)
            && [items, derived, error].into_iter().all(Option::is_none)
            && [callbacks, steps, approvals, aliases].into_iter().all(BTreeMap::is_empty)
            && inherited.is_empty()
            && shown.is_empty()
            && item.is_none()
            && ballot.is_none()
            && skip.is_none()
            && outcome.is_none()
    }

    pub fn try_map<W, E>(&self, mut map: impl FnMut(&V) -> Result<W, E>) -> Result<Kept<W>, E> {
        // That of most runs is, and this is on the way of every step.
        if self.is_empty() {
            return Ok(Kept::default());
        }
        let mut map_arrived = |arrived: &Arrived<V>| {
            Ok(match arrived {
                Arrived::Result(result) => Arrived::Result(result.as_ref().map(&mut map).transpose()?),
                Arrived::AllResults => Arrived::AllResults,
                Arrived::Failure(failure) => Arrived::Failure(failure.clone()),
                Arrived::Decision(decision) => Arrived::Decision(decision.clone()),
                Arrived::Time { was_at_gate } => Arrived::Time { was_at_gate: *was_at_gate },
                Arrived::Interrupt => Arrived::Interrupt,
            })
        };
        let [arrived, answer] = [&self.arrived, &self.answer].map(|it| it.as_ref().map(&mut map_arrived).transpose());
        let [items, derived, error] =
            [&self.items, &self.derived, &self.error].map(|it| it.as_ref().map(&mut map).transpose());
        let [callbacks, steps, approvals, aliases] = [&self.callbacks, &self.steps, &self.approvals, &self.aliases]
            .map(|by_step| by_step.iter().map(|(step, it)| Ok((step.clone(), map(it)?))).collect::<Result<_, E>>());
        let shown = self.shown.iter().map(|(step, Shown { result, approval })| {
            let [result, approval] = [result, approval].map(|it| it.as_ref().map(&mut map).transpose());
            Ok((step.clone(), Shown { result: result?, approval: approval? }))
        });
        Ok(Kept {
            shown: shown.collect::<Result<_, E>>()?,
            item: self.item.as_ref().map(|(index, item)| Ok((*index, map(item)?))).transpose()?,
            aliases: aliases?,
            ballot: self.ballot.clone(),
            skip: match self.skip.as_deref() {
                None => None,
                Some(Skip { by, reason, result }) => {
                    let result = result.as_ref().map(&mut map).transpose()?;
                    Some(Skip { by: by.clone(), reason: reason.clone(), result }.into())
                }
            },
            outcome: self.outcome,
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
