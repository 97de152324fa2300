//! One instance of a body: a run, and one of its frames. These types are part of the store's format.
//!
//! A transition reads and writes one frame, so its cost does not depend on how many the run has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::digest;
use super::{Frame, Phase, Run, WaitingFor};
use crate::base::{Error, Id, Result, Time, is_default};
use crate::model::token::{Token, TokenKind};
use crate::model::{BodyKind, BodyName, State, Step, Workflow};

/// The root frame has its run's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId {
    pub run: Id,
    pub frame: Id,
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub run: Run,
    /// `None` for the workflow's own steps, whose frame is in the run.
    pub inner: Option<Box<InnerFrame>>,
}

/// Any frame but the root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InnerFrame {
    /// It is given one when it is stored.
    #[serde(skip)]
    pub id: Id,
    /// The frame that is told of its end.
    pub parent: Id,
    pub body: BodyName,
    /// The position of its branch or item.
    pub index: u32,
    /// The branches' names and the items' indexes that lead to it, such as `eu/3`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub item: Option<String>,
    /// The visit of the step that it belongs to. The workflow's `finally` has none.
    pub parent_visit: Option<u32>,
    /// Whether it is an undo or a `finally`, or stands in one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_cleanup: bool,
    /// Set inside a sensitive step, since any result may end up in that step's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_sensitive: bool,
    /// The earliest of the frames around it. It starts nothing after that, even if their timers are late.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outer_deadline: Option<Time>,
    /// For each callback step of the frames around it: that frame, and how many tokens it has spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outer_tokens: BTreeMap<String, (Id, u32)>,
    /// The number that is set aside for its next visit, since others enter steps while it is evaluating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_visit: Option<u32>,
    /// Once it has ended, the hash of the definition that its position refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub definition: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) counted_as: Option<Activity>,
    pub frame: Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    AtGate,
    AwaitingCallback,
    AwaitingEvent,
    AwaitingTime,
    Busy,
}

/// How many of a run's inner frames do what. One that only waits for others is not counted.
pub type Census = BTreeMap<Activity, u32>;

impl FrameId {
    pub fn root(run: Id) -> Self {
        Self { run, frame: run }
    }

    /// Another frame of the same run.
    pub fn beside(self, frame: Id) -> Self {
        Self { frame, ..self }
    }

    pub fn is_root(self) -> bool {
        self.frame == self.run
    }
}

impl Frame {
    pub(super) fn activity(&self) -> Option<Activity> {
        match self.phase {
            _ if self.has_calls() => Some(Activity::Busy),
            Phase::Approval { .. } => Some(Activity::AtGate),
            Phase::Callback { .. } => Some(Activity::AwaitingCallback),
            Phase::Await { .. } if self.is_paused => Some(Activity::AwaitingEvent),
            Phase::Wait { .. } => Some(Activity::AwaitingTime),
            Phase::Dormant | Phase::FanOut(_) | Phase::Group { .. } | Phase::Cleaning | Phase::Ended { .. } => None,
            _ => Some(Activity::Busy),
        }
    }
}

impl Activity {
    pub(super) fn waiting_for(self) -> WaitingFor {
        match self {
            Self::AtGate => WaitingFor::Approval,
            Self::AwaitingCallback => WaitingFor::Callback,
            Self::AwaitingEvent => WaitingFor::Event,
            Self::AwaitingTime => WaitingFor::Time,
            Self::Busy => WaitingFor::Call,
        }
    }
}

impl From<Run> for Instance {
    fn from(run: Run) -> Self {
        Self { run, inner: None }
    }
}

impl Instance {
    pub fn frame_id(&self) -> FrameId {
        FrameId { run: self.run.id, frame: self.inner.as_ref().map_or(self.run.id, |inner| inner.id) }
    }

    pub fn frame(&self) -> &Frame {
        self.inner.as_ref().map_or(&self.run.state.root, |inner| &inner.frame)
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        self.inner.as_mut().map_or(&mut self.run.state.root, |inner| &mut inner.frame)
    }

    pub fn is_live(&self) -> bool {
        !self.run.status.has_ended() && !matches!(self.frame().phase, Phase::Dormant | Phase::Ended { .. })
    }

    /// Whether its workflow is paused. Cleaning up goes on.
    pub fn is_held_by(&self, config: &State) -> bool {
        let is_cleanup = self.inner.as_ref().map_or(self.frame().ending.is_some(), |inner| inner.is_cleanup);
        config.is_paused(&self.run.workflow) && !is_cleanup
    }

    /// Whether a [`Tick`](super::Input::Tick) has something to do.
    pub fn is_due(&self, now: Time) -> bool {
        self.wake_at().into_iter().chain(self.outer_deadline()).any(|at| at <= now)
    }

    /// That of its own timer.
    pub fn wake_at(&self) -> Option<Time> {
        self.inner.as_ref().map_or_else(|| self.run.wake_at(), |inner| inner.frame.wake_at())
    }

    pub(super) fn outer_deadline(&self) -> Option<Time> {
        self.inner.as_ref().filter(|inner| inner.frame.ending.is_none())?.outer_deadline
    }

    /// `workflow` is the definition that the run is on.
    pub fn steps<'a>(&self, workflow: &'a Workflow) -> Option<&'a [Step]> {
        self.inner.as_ref().map_or(Some(&workflow.steps), |inner| workflow.body(&inner.body))
    }

    pub fn step<'a>(&self, workflow: &'a Workflow) -> Option<&'a Step> {
        self.steps(workflow)?.get(self.frame().step)
    }

    /// For a frame that must be at a step.
    pub fn try_step<'a>(&self, workflow: &'a Workflow) -> Result<&'a Step> {
        self.step(workflow).ok_or_else(|| Error::internal("the run's step is not in its definition"))
    }

    /// The step whose group, branch or item it is.
    pub(super) fn owner<'a>(&self, workflow: &'a Workflow) -> Option<&'a Step> {
        let body = &self.inner.as_ref()?.body;
        workflow.step(body.step.as_ref().filter(|_| body.kind == BodyKind::Steps)?)
    }

    pub fn item(&self) -> Option<&str> {
        self.inner.as_ref()?.item.as_deref()
    }

    /// What history calls a branch or an item of its current step.
    pub fn item_within(&self, step: &Step, item: u32) -> Option<String> {
        match (self.item(), step.fans_out().then(|| step.item_name(item))) {
            (Some(outer), Some(own)) => Some(format!("{outer}/{own}")),
            (outer, own) => own.or(outer.map(Into::into)),
        }
    }

    /// Brings the run's census up to date with this frame. To be called before the two are saved.
    pub fn recount(&mut self) {
        let Some(inner) = &mut self.inner else { return };
        let (census, now) = (&mut self.run.state.census, inner.frame.activity());
        if let Some(before) = std::mem::replace(&mut inner.counted_as, now) {
            census.entry(before).and_modify(|count| *count -= 1);
        }
        now.into_iter().for_each(|now| *census.entry(now).or_default() += 1);
        census.retain(|_, count| *count > 0);
    }

    pub fn is_sensitive_at(&self, step: &Step) -> bool {
        step.sensitive.is_any() || self.hides_every_result()
    }

    /// Whether all of its current step's result is sensitive, whatever that step says.
    pub fn hides_every_result(&self) -> bool {
        self.run.state.all_sensitive || self.is_marked_sensitive()
    }

    /// Whether that is because of a step of this run.
    pub(super) fn is_marked_sensitive(&self) -> bool {
        self.frame().stays_sensitive || self.inner.as_ref().is_some_and(|inner| inner.all_sensitive)
    }

    /// Whether a redrive would take that child up again, or has and is about to.
    pub fn will_resume(&self, child: Id) -> bool {
        self.frame().child == Some(child) && (self.run.can_go_on() || !self.run.status.has_ended())
    }

    /// Whether it has failed in the visit that `earlier` was in, and keeps that step's results for a redrive.
    pub fn keeps_results_of(&self, earlier: &Self) -> bool {
        let visit = |it: &Self| (it.run.state.epoch, it.frame().visit);
        self.frame().is_resumable() && self.frame().has_results && visit(self) == visit(earlier)
    }

    /// The token for the current or next visit of a callback step of this body, or of one around it.
    pub fn callback_token(&self, step: &str) -> Token {
        let outer = self.inner.as_ref().and_then(|inner| inner.outer_tokens.get(step).copied());
        let (id, spent) = outer.unwrap_or_else(|| self.token_place(step));
        let spent = if id == self.run.id { spent.to_string() } else { format!("{id}.{spent}") };
        Token { kind: TokenKind::Callback, id, proof: digest(&[&self.run.state.seed, "callback", step, &spent]) }
    }

    pub(super) fn token_place(&self, step: &str) -> (Id, u32) {
        (self.frame_id().frame, self.frame().spent_tokens.get(step).copied().unwrap_or(0))
    }

    /// The same across retries, crashes and redrives. `item` is a branch's name or an item's index.
    pub fn idempotency_key(&self, item: &str, round: u32) -> String {
        let mut visit = format!("{}.{}", self.run.state.epoch, self.frame().visit);
        visit.extend((round > 0).then(|| format!(".{round}")));
        visit.extend((self.run.state.renewals > 0).then(|| format!("/{}", self.run.state.renewals)));
        format!("{:032x}", digest(&[&self.run.state.seed, "call", &visit, item]))
    }
}
