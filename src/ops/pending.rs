//! The gates at which a run waits, as one approver needs to see them.

use std::sync::Arc;

use super::positions::{View, asking_of};
use super::{CallView, Caller, GateView, Page, Service};
use crate::base::{Error, Id, Json, Result, Time};
use crate::calls::{self, Attempt};
use crate::engine::{Data, Derived, Instance, Round, Run, RunScope, WaitingFor, variables};
use crate::lang::Budget;
use crate::model::{BodyKind, Failure, Permission, Step, StepType, Workflow, WorkflowName};
use crate::runtime::{Snapshot, now};

/// Of the items of a map. Every branch is shown, since each is another.
const MOST_REQUESTS: usize = 3;
/// So many runs are looked at below one parent.
const MOST_DESCENDANTS: usize = 100;

/// Which of a run's gates are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Gates {
    /// All after the first so many.
    After(usize),
    /// Those that the caller can approve.
    Own,
    Visit(u32),
}

pub struct PendingGate {
    pub step: String,
    pub item: Option<String>,
    pub visit: u32,
    /// The number of the `awaiting_approval` event.
    pub asked_in: u32,
    pub asked_at: Option<Time>,
    pub expires: Option<Time>,
    pub terms: GateView,
    pub payload: Option<Json>,
    /// Why the caller may not approve although they hold the permission. They may still reject.
    pub objection: Option<String>,
    pub sequel: Sequel,
}

/// What a step does once it is approved.
#[derive(Default)]
pub struct Sequel {
    /// Those of its first branches or items, each as it would be recorded, or why it cannot be made.
    pub requests: Vec<std::result::Result<CallView, String>>,
    /// How many items it has, if it is a map.
    pub items: Option<usize>,
    /// The steps of its bodies.
    pub steps: Vec<String>,
    pub child: Option<WorkflowName>,
    /// Whether it is a callback step that sends a notice.
    pub notifies: bool,
    pub hides_bodies: bool,
    /// Whether all this is with the defaults of the gate's fields, and `‹name›` for the others.
    pub assumes_fields: bool,
}

/// The fields as far as they are known before the caller fills them in.
fn assumed_fields(step: &Step, settled: Option<String>) -> Option<Json> {
    let declared = step.gate.as_ref()?.fields();
    settled.and_then(|text| Json::from_text(text).ok()).or_else(|| {
        let mut fields = Json::object([]);
        for field in declared.all.iter().filter(|it| it.is_needed()) {
            fields.put(&[&field.name], Json::of(&format!("‹{}›", field.name)));
        }
        Some(declared.with_defaults(fields))
    })
}

impl Service {
    /// The first few, oldest first. The cursor says how many there are up to their end.
    pub fn pending_gates(&self, caller: &Caller, run: &Run, which: Gates, most: usize) -> Result<Page<PendingGate>> {
        self.require_to_read(caller, run)?;
        let mut gates = Page { items: Vec::new(), next: None };
        if run.waiting_for() != Some(WaitingFor::Approval) {
            return Ok(gates);
        }
        let (snapshot, definition) = (self.snapshot(), self.definition_of(run)?);
        let workflow = definition.workflow().ok_or_else(|| Error::internal("a run's definition is not a workflow"))?;
        let (view, voter) =
            (View { workflow, snapshot: &snapshot, public_url: None, shows_tokens: false }, caller.voter(&snapshot)?);
        let (skipped, limit) = match which {
            Gates::After(skipped) => (skipped, u32::try_from(skipped.saturating_add(most + 1)).unwrap_or(u32::MAX)),
            _ => (0, u32::MAX),
        };
        self.store.read(|tx| {
            let Some(run) = tx.run(run.id)?.filter(|now| now.definition == run.definition) else { return Ok(()) };
            let inner = tx.frames_waiting_for(run.id, WaitingFor::Approval, limit)?.into_iter().skip(skipped);
            let (frames, asked) =
                ([None].into_iter().chain(inner.map(|inner| Some(inner.into()))), tx.gate_events(run.id)?);
            for at in frames.map(|inner| Instance { run: run.clone(), inner }) {
                let step = at.step(workflow).filter(|_| at.frame().waiting_for() == Some(WaitingFor::Approval));
                let step = step.filter(|step| match which {
                    Gates::After(_) => true,
                    Gates::Own => caller.actor.holds(&Permission::approve(&run.workflow, &step.name)),
                    Gates::Visit(visit) => at.frame().visit == visit,
                });
                let Some((step, gate)) = step.and_then(|step| Some((step, step.gate.as_ref()?))) else { continue };
                let mut data = tx.data_of(&at)?;
                let ballot = data.kept.ballot.take().unwrap_or_default();
                let objection = ballot.check(gate, &voter, snapshot.state()).err();
                let asking = asking_of(&at, &asked).filter(|_| which != Gates::Own || objection.is_none());
                let Some(asking) = asking else { continue };
                if gates.items.len() == most {
                    gates.next = Some((skipped + most).to_string());
                    break;
                }
                let Some(terms) = view.gate(tx, &at, asking, &asked)? else { continue };
                let payload = tx.history_event(run.id, asking.id)?.and_then(|event| event.value);
                let by = terms.approved_by.iter().cloned().chain([caller.actor.subject.clone()]);
                let by = Vec::from_iter(by.chain(std::iter::repeat("‹approver›".into())).take(terms.count as usize));
                let approval =
                    variables::approval(&by, Some("‹reason›"), assumed_fields(step, ballot.settled_fields()));
                data.kept.approvals.insert(step.name.to_string(), approval);
                let assumes_fields = !terms.fields.is_empty() && terms.values.is_none();
                gates.items.push(PendingGate {
                    step: step.name.to_string(),
                    item: at.item().map(Into::into),
                    visit: at.frame().visit,
                    asked_in: asking.id,
                    asked_at: asking.at,
                    expires: at.frame().waiting_until(),
                    payload: payload.map(|payload| snapshot.secrets.redactor.json(&payload)),
                    objection,
                    sequel: Sequel { assumes_fields, ..self.sequel((&at, &data), (workflow, step), &snapshot) },
                    terms,
                });
                tx.forget_documents();
            }
            Ok(())
        })?;
        Ok(gates)
    }

    fn sequel(
        &self,
        (at, data): (&Instance, &Data),
        (workflow, step): (&Arc<Workflow>, &Step),
        snapshot: &Snapshot,
    ) -> Sequel {
        let context = snapshot.context(&self.settings.limits, self.public_url.as_deref().unwrap_or_default());
        let (now, budget, derived) = (now(), self.settings.limits.budget(), Derived::default());
        let items = RunScope::new((at, data), now, &derived, context, &budget).count_items(step).ok();
        let why_not = |failure: Failure| {
            // What a request computes from a sensitive value is known as such only to a run that has made it.
            if at.is_sensitive_at(step) || !data.sensitive.with(&data.pool).is_empty() {
                return "the reason is left out, since it may quote a sensitive value".into();
            }
            context.redactor.failure(failure, &data.sensitive, &Budget::unlimited()).message
        };
        let request = |item: u32| {
            let connection = step.call(item)?.connection.as_ref().and_then(|name| snapshot.state().connection(name));
            let attempt = Attempt {
                at: at.clone(),
                data: data.clone(),
                workflow: workflow.clone(),
                connection: connection.cloned(),
                item,
                round: Round::default(),
                number: 1,
                began: now,
                is_repeat: false,
            };
            let prepared = calls::prepare_offline(&attempt, context, now, &self.settings.limits.budget()).0;
            let record = prepared.map(|it| it.record).map_err(why_not).transpose()?;
            Some(record.map(|record| CallView::of_request(at.run.id, &record, context.redactor)))
        };
        // A callback's notice has the token that answers it.
        let shown = if step.r#type() == StepType::Callback { 0 } else { items.unwrap_or(1) };
        let with_calls = (0..shown as u32).take(step.branches().len().max(MOST_REQUESTS)).filter_map(request);
        let bodies = step.nested().filter(|body| body.kind == BodyKind::Steps);
        Sequel {
            requests: with_calls.collect(),
            items: items.filter(|_| step.r#type() == StepType::Map),
            steps: bodies.flat_map(|body| body.steps).map(|step| step.name.to_string()).collect(),
            child: step.child().cloned(),
            notifies: step.r#type() == StepType::Callback && step.call(0).is_some(),
            hides_bodies: at.is_sensitive_at(step),
            assumes_fields: false,
        }
    }

    /// Among these runs, their children and so on, the first that wait at a gate, each with its step.
    pub fn gates_below(&self, mut children: Vec<Id>) -> Result<Vec<(Run, String)>> {
        let (mut found, mut next) = (Vec::new(), 0);
        while let Some(id) = children.get(next).copied().filter(|_| next < MOST_DESCENDANTS) {
            next += 1;
            let Some(run) = self.find_run(id)? else { continue };
            if run.waiting_for() == Some(WaitingFor::Approval) {
                found.extend(self.first_gate(&run, None)?.map(|step| (run, step)));
                continue;
            }
            children.extend(run.state.root.live_child());
            if run.state.root.bodies > 0 {
                let frames =
                    self.store.read(|tx| tx.frames_waiting_for(id, WaitingFor::Child, MOST_DESCENDANTS as u32))?;
                children.extend(frames.iter().filter_map(|inner| inner.frame.live_child()));
            }
        }
        Ok(found)
    }
}
