//! What is kept of a run between transitions. These types are part of the store's format.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest::digest;
use super::instance::{Activity, Census};
use super::{Caption, Checkpoints, Data, Frame, FrameId, Redriving, WaitingFor};
use crate::base::{Id, Json, Node, Time, is_default};
use crate::lang::{Budget, Event, EventScope, RequestParts};
use crate::model::token::{Token, TokenKind};
use crate::model::{Actor, Failure, RunStatus, WhenBusy, Workflow, WorkflowName};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: Id,
    pub workflow: WorkflowName,
    /// The hash of the definition that it runs on.
    pub definition: String,
    /// The revision that it started under, which also fixes the definitions of its children.
    pub revision: u64,
    pub status: RunStatus,
    pub principal: Option<String>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    pub state: RunState,
}

/// What started a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Event {
        id: Id,
        source: String,
    },
    /// `delivery` is null for `hook test`, and `cause` for that and for a sync event.
    Hook {
        name: String,
        delivery: Option<Id>,
        cause: Option<Id>,
    },
    Parent(Id),
    Manual {
        by: String,
        /// The run whose input it has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rerun_of: Option<Id>,
    },
}

impl Trigger {
    pub fn event<'a>(&'a self, r#type: Option<&'a str>, request: Option<&'a RequestParts>) -> Event<'a> {
        match self {
            Self::Event { id, source } => Event { r#type, source: Some(source), id: Some(*id), request },
            _ => Event { r#type, ..Event::default() },
        }
    }

    /// Who started the run by hand.
    pub fn subject(&self) -> Option<&str> {
        if let Self::Manual { by, .. } = self { Some(Actor::subject_in(by)) } else { None }
    }
}

/// What a run hands down to the runs that it causes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "is_default")]
    pub hop: u32,
    /// How many parents it has.
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub event_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Arc<RequestParts>>,
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
    /// For a child, what started the first of its ancestors. For a rerun, the event that it repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub first_trigger: Option<Box<Trigger>>,
    /// For a rerun, the [`Run::beginning`] of the run that it repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub beginning: Option<Id>,
}

/// A gate that has been passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub workflow: WorkflowName,
    pub step: String,
    pub by: Vec<String>,
}

/// A queued run's wait for its key to be quiet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Debouncing {
    /// A hash of the workflow and the key.
    pub key: String,
    /// When the first event of the burst came.
    pub since: Time,
    pub until: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    /// Random. The run's tokens and idempotency keys are derived from it.
    pub(super) seed: String,
    pub trigger: Trigger,
    pub origin: Origin,
    /// Where it is in the workflow's own steps.
    pub root: Frame,
    /// How many events have been recorded.
    pub events: u32,
    /// How many steps all its frames have entered.
    pub visits: u32,
    /// Whether it has had any frame but the root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_frames: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) census: Census,
    /// Whether its root frame's data has a [`pool`](super::Data::pool).
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_pool: bool,
    /// Whether, as of its last end, an undo or a `finally` has failed and can be tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failed_cleanup: bool,
    /// Some of the runs below it that had that set when they ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unclean_children: BTreeSet<Id>,
    /// For a child, the frame of its parent that has started it, unless that is the root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent_frame: Option<Id>,
    /// For a child, the gates that the steps which have led to it stand behind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvals_of_parents: Vec<Approval>,
    /// How often it has moved to a newer definition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
    /// How often a redrive has given it new idempotency keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renewals: u32,
    /// The gates that it had not got past when it went back to an earlier step. They ask whatever their `if` says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub barred_gates: BTreeSet<String>,
    /// Set from a redrive until the event that tells of it.
    #[serde(skip)]
    pub redriving: Option<Box<Redriving>>,
    /// The newest runs that repeat it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reruns: Vec<Id>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoints: Checkpoints,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caption: Option<Arc<Caption>>,
    /// A hash of the workflow and its concurrency key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot: Option<String>,
    /// A hash of the workflow and its `dedupe` key, until it is cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dedupe: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debouncing: Option<Box<Debouncing>>,
    /// Whether it has had a definition that lets events wake or cancel it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub listens: bool,
    /// Set on the child of a sensitive step, since any of its results may end up in that step's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_sensitive: bool,
    /// Whether its sensitive values are kept from other hosts. A run that began without that rule goes on without it.
    #[serde(default)]
    pub confines: bool,
    /// That of its revision, if an expression reads it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// Why it failed, redacted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_step: Option<String>,
}

impl RunState {
    pub fn new(seed: u128, trigger: Trigger, origin: Origin) -> Self {
        Self {
            seed: format!("{seed:032x}"),
            trigger,
            origin,
            root: Frame::default(),
            events: 0,
            epoch: 0,
            renewals: 0,
            barred_gates: BTreeSet::new(),
            redriving: None,
            reruns: Vec::new(),
            checkpoints: Checkpoints::None,
            caption: None,
            visits: 0,
            has_frames: false,
            has_pool: false,
            census: Census::new(),
            has_failed_cleanup: false,
            unclean_children: BTreeSet::new(),
            parent_frame: None,
            approvals_of_parents: Vec::new(),
            slot: None,
            dedupe: None,
            debouncing: None,
            listens: false,
            all_sensitive: false,
            confines: true,
            commit: None,
            error: None,
            failed_step: None,
        }
    }
}

impl Run {
    pub fn parent(&self) -> Option<Id> {
        if let Trigger::Parent(parent) = self.state.trigger { Some(parent) } else { None }
    }

    /// The frame that waits for it, or did.
    pub fn parent_frame(&self) -> Option<FrameId> {
        self.parent().map(|run| FrameId { run, frame: self.state.parent_frame.unwrap_or(run) })
    }

    /// If its bodies wait for several things, the one that needs someone most.
    pub fn waiting_for(&self) -> Option<WaitingFor> {
        let of_bodies = self.state.census.keys().next().map(|activity| activity.waiting_for());
        of_bodies.or(self.state.root.waiting_for())
    }

    /// Whether its bodies all wait for a time, an event, a callback or a decision.
    pub(super) fn is_idle(&self) -> bool {
        let RunState { census, root, .. } = &self.state;
        !census.is_empty() && !census.contains_key(&Activity::Busy) && root.activity().is_none()
    }

    /// When a [`Tick`](super::Input::Tick) next has something to do in its root frame.
    pub fn wake_at(&self) -> Option<Time> {
        match self.status {
            RunStatus::Queued => self.debouncing().filter(|_| !self.state.root.is_held).map(|it| it.until),
            status => self.state.root.wake_at().filter(|_| !status.has_ended()),
        }
    }

    pub fn debouncing(&self) -> Option<&Debouncing> {
        self.state.debouncing.as_deref().filter(|_| self.status == RunStatus::Queued)
    }

    /// The events after this id are those that can be for it.
    pub fn beginning(&self) -> Id {
        let own = if let Trigger::Event { id, .. } = self.state.trigger { id } else { self.id };
        self.state.origin.beginning.unwrap_or(own)
    }

    /// Makes this new run a child of `parent`. `sensitive` is whether the parent's step is.
    pub fn descend_from(&mut self, parent: &Run, frame: Id, sensitive: bool) {
        self.state.all_sensitive = sensitive;
        self.state.confines = parent.state.confines;
        (self.state.epoch, self.state.renewals) = (parent.state.epoch, parent.state.renewals);
        self.state.parent_frame = Some(frame).filter(|frame| *frame != parent.id);
        self.state.origin.beginning = None;
        self.state.origin.first_trigger = Some(parent.first_trigger().clone().into());
    }

    /// The gates that a frame with this data stands behind: those of the run's parents, and then its own.
    pub fn approvals(&self, data: &Data) -> [Vec<Approval>; 2] {
        let own = data.kept.approvals.iter().map(|(step, decision)| {
            let by = decision.node().get("by").into_iter().flat_map(Node::items);
            let by = by.map(|subject| subject.as_text().into_owned()).collect();
            Approval { workflow: self.workflow.clone(), step: step.clone(), by }
        });
        [self.state.approvals_of_parents.clone(), own.collect()]
    }

    /// The revision that this child has to move to, if its parent was redriven with `--latest` since it began.
    pub fn revision_to_follow(&self, parent: &Run) -> Option<u64> {
        (self.state.epoch < parent.state.epoch || self.revision != parent.revision).then_some(parent.revision)
    }

    /// A delivery's envelope is made from what is on record.
    pub fn has_redacted_input(&self) -> bool {
        matches!(self.state.trigger, Trigger::Hook { delivery: Some(_), .. })
    }

    /// What started it, or the first of its ancestors.
    pub fn first_trigger(&self) -> &Trigger {
        self.state.origin.first_trigger.as_deref().unwrap_or(&self.state.trigger)
    }

    pub fn event(&self) -> Event<'_> {
        self.first_trigger().event(self.state.origin.event_type.as_deref(), self.state.origin.request.as_deref())
    }

    /// For what is decided before its first step, and must come out the same each time.
    pub fn event_scope<'a>(&'a self, input: &'a Json, budget: &'a Budget) -> EventScope<'a> {
        EventScope { payload: input, event: self.event(), now: self.created_at, budget }
    }

    /// How a live run's steps have ended, if they have, and it is cleaning up.
    pub fn outcome(&self) -> Option<RunStatus> {
        self.state.root.ending.as_ref().filter(|_| !self.status.has_ended()).map(|ending| ending.cause.outcome())
    }

    pub fn is_resumable(&self) -> bool {
        self.state.root.is_resumable()
    }

    /// Whether a redrive would go on with its steps.
    pub fn can_go_on(&self) -> bool {
        self.is_resumable() && !self.state.root.has_undone
    }

    /// Whether it has ended, and no redrive has a use for its data.
    pub fn is_over(&self) -> bool {
        self.status.has_ended() && !self.is_resumable() && !self.state.has_failed_cleanup
    }

    pub(super) fn next_event(&mut self) -> u32 {
        self.state.events += 1;
        self.state.events
    }

    pub(super) fn next_visit(&mut self) -> u32 {
        self.state.visits += 1;
        self.state.visits
    }

    /// Works out which runs this one shares a concurrency limit with, and returns what it does if that is reached.
    pub fn choose_slot(&mut self, workflow: &Workflow, input: &Json) -> WhenBusy {
        let Some(concurrency) = &workflow.concurrency else {
            self.state.slot = None;
            return WhenBusy::default();
        };
        // A key that is an error fails the run at its first step.
        let key = concurrency.key_of(&self.event_scope(input, &Budget::on_the_writer())).unwrap_or_default();
        self.state.slot = Some(format!("{:032x}", digest(&[&self.workflow, key.as_deref().unwrap_or_default()])));
        if key.is_some() && workflow.params().check(input, &Budget::on_the_writer()).is_ok() {
            concurrency.when_busy
        } else {
            WhenBusy::Queue
        }
    }

    /// The API token that acts as the run's principal.
    pub fn token(&self) -> Token {
        Token { kind: TokenKind::Run, id: self.id, proof: digest(&[&self.state.seed, "run"]) }
    }
}
