//! Which gate a decision is for. It is for only one, so one that is late or sent twice never passes the next.

use super::Service;
use super::too_late::too_late;
use crate::base::{Error, Id, Result};
use crate::engine::{FrameId, Instance, RecordedEvent, Run, WaitingFor};
use crate::model::{TaskEvent, Workflow};

/// How many gates a refusal spells out.
const MOST_LISTED: usize = 5;

/// Where a run waits for approval, and what a decision must say to be for that.
#[derive(Clone)]
pub(super) struct Gate {
    pub frame: FrameId,
    pub step: String,
    item: Option<String>,
    pub current_visit: u32,
    /// Whether a decision that names no step can have been meant for no other.
    is_first: bool,
    /// The same for one that names its item.
    is_first_in_item: bool,
    needs_item: bool,
    /// Set if the step's name and the item are not enough.
    pub visit: Option<u32>,
}

/// The command that decides one gate and no other.
pub fn decision_command(verb: &str, run: Id, step: &str, item: Option<&str>, visit: Option<u32>) -> String {
    let item = item.map(|item| format!(" --item {item}")).unwrap_or_default();
    let visit = visit.map(|visit| format!(" --visit {visit}")).unwrap_or_default();
    format!("hookwright runs {verb} {run} --step {step}{item}{visit}")
}

impl Gate {
    /// `asked` are the run's gate events.
    pub fn of(at: &Instance, workflow: &Workflow, asked: &[RecordedEvent]) -> Option<Self> {
        let step = at.step(workflow).filter(|_| at.frame().waiting_for() == Some(WaitingFor::Approval))?;
        let (step, visit) = (step.name.to_string(), at.frame().visit);
        let others = || asked.iter().filter(|it| it.visit != Some(visit) && it.step.as_ref() == Some(&step));
        let is_its_asking = |it: &RecordedEvent| it.visit == Some(visit) && it.r#type != TaskEvent::Approved.as_str();
        Some(Self {
            frame: at.frame_id(),
            item: at.item().map(Into::into),
            current_visit: visit,
            is_first: asked.iter().all(is_its_asking),
            is_first_in_item: asked.iter().filter(|it| it.item.as_deref() == at.item()).all(is_its_asking),
            needs_item: others().any(|it| it.item.as_deref() != at.item()),
            visit: others().any(|it| it.item.as_deref() == at.item()).then_some(visit),
            step,
        })
    }

    fn command(&self, verb: &str) -> String {
        format!("`{}`", decision_command(verb, self.frame.run, &self.step, self.item.as_deref(), self.visit))
    }
}

/// The frames that wait at a gate, and the run's gate events.
type Waiting = (Vec<Instance>, Vec<RecordedEvent>);

impl Service {
    fn at_gates(&self, run: Id) -> Result<Waiting> {
        self.store.read(|tx| {
            let Some(run) = tx.run(run)?.filter(|run| run.waiting_for() == Some(WaitingFor::Approval)) else {
                return Ok(Waiting::default());
            };
            let inner = tx.frames_waiting_for(run.id, WaitingFor::Approval, u32::MAX)?.into_iter();
            let inner: Vec<_> = inner.map(|inner| Instance { run: run.clone(), inner: Some(inner.into()) }).collect();
            let asked = tx.gate_events(run.id)?;
            Ok((if inner.is_empty() { vec![run.into()] } else { inner }, asked))
        })
    }

    /// The step of the first gate at which the run waits, or that of an item if that waits at one.
    pub fn first_gate(&self, run: &Run, item: Option<&str>) -> Result<Option<String>> {
        let most = if item.is_some() { u32::MAX } else { 1 };
        let frames = self.store.read(|tx| tx.frames_waiting_for(run.id, WaitingFor::Approval, most))?;
        let inner = frames.into_iter().min_by_key(|inner| inner.item.as_deref() != item);
        let (at, definition) = (Instance { run: run.clone(), inner: inner.map(Box::new) }, self.definition_of(run)?);
        Ok(definition.workflow().and_then(|workflow| Gate::of(&at, workflow, &[])).map(|gate| gate.step))
    }

    /// The one that a decision is for, if it says enough.
    pub(super) fn gate_meant(
        &self,
        run: &Run,
        verb: &str,
        (step, is_named): (&str, bool),
        item: Option<&str>,
        visit: Option<u32>,
    ) -> Result<Gate> {
        let (id, definition, (waiting, asked)) = (run.id, self.definition_of(run)?, self.at_gates(run.id)?);
        let not_waiting = |detail: &str| {
            self.store.read(|tx| Ok(too_late(tx, id, step, (item, visit), detail))).unwrap_or_else(|error| error)
        };
        let workflow = definition.workflow().ok_or_else(|| not_waiting(""))?;
        let step_of = |at: &Instance| at.step(workflow).map(|step| &*step.name);
        let mut fitting: Vec<&Instance> = waiting.iter().filter(|at| step_of(at) == Some(step)).collect();
        let commands = |frames: &[&Instance]| {
            let gates = frames.iter().take(MOST_LISTED).filter_map(|at| Gate::of(at, workflow, &asked));
            let more = if frames.len() > MOST_LISTED { ", and so on" } else { "" };
            Vec::from_iter(gates.map(|gate| gate.command(verb))).join(" or ") + more
        };
        if fitting.is_empty() {
            let other = waiting.first().and_then(step_of).map(|other| format!(", but at {other}"));
            return Err(not_waiting(&other.unwrap_or_default()));
        }
        if let Some(item) = item {
            if !fitting.iter().any(|at| at.item() == Some(item)) {
                return Err(not_waiting(&format!(" for the item {item:?} (for another, run {})", commands(&fitting))));
            }
            fitting.retain(|at| at.item() == Some(item));
        }
        fitting.retain(|at| visit.is_none_or(|visit| visit == at.frame().visit));
        let gate = fitting.first().and_then(|at| Gate::of(at, workflow, &asked));
        let gate = gate.ok_or_else(|| not_waiting(" in that round, but has come to it again"))?;
        let is_first = if item.is_some() { gate.is_first_in_item } else { gate.is_first };
        let is_vague = gate.visit.is_some() || (gate.needs_item && item.is_none()) || !(is_named || is_first);
        if visit.is_some() || !is_vague {
            return Ok(gate);
        }
        let (why, which) = match (waiting.len(), fitting.len()) {
            (1, _) => ("has waited for approval before", "for the one at which it waits now, "),
            _ => ("waits for approval more than once", ""),
        };
        Err(Error::conflict(format!("run {id} {why}, so say which gate is meant; {which}run {}", commands(&fitting))))
    }
}
