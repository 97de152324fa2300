//! What passes between a frame and those inside it: each starts with a copy of its variables, and reports its end.

use super::machine::Machine;
use super::scope::RunScope;
use super::{Cause, Data, Effect, Frame, InnerFrame, Instance, Kept, Phase, Shown};
use crate::base::{Id, Json};
use crate::lang::Found;
use crate::model::{Action, BodyKind, BodyName, Failure, Step, StepType, Workflow, with_shown};

/// A frame that has no id yet.
#[derive(Clone)]
pub struct NewBody {
    pub inner: InnerFrame,
    pub data: Data,
}

/// What a body or a child run leaves behind, beside its result.
#[derive(Clone, Copy, Default)]
pub struct Aftermath {
    /// Whether it has been through all its steps. It can still have failed, in its `finally`.
    pub has_completed: bool,
    /// Whether a redrive would go on in it after steps that have been undone.
    pub has_undone: bool,
    pub has_failed_undo: bool,
    has_left_effect: bool,
}

pub struct BodyEnd {
    pub id: Id,
    pub kind: BodyKind,
    pub index: u32,
    /// `None` if it was interrupted.
    pub result: Option<Result<Json, Failure>>,
    /// Whether it stays in the store, for a redrive.
    pub is_kept: bool,
    /// How many it hands to the frame around it.
    pub undos: u32,
    pub aftermath: Aftermath,
    pub(super) shown: Vec<(String, Shown)>,
    /// The layers of sensitive values that it has added.
    pub(super) learnt: Vec<Json>,
}

impl Aftermath {
    pub fn of(frame: &Frame) -> Self {
        Self {
            has_completed: frame.has_completed(),
            has_undone: frame.has_undone && frame.is_resumable(),
            has_failed_undo: frame.has_failed_undo,
            has_left_effect: frame.has_left_effect,
        }
    }
}

impl BodyEnd {
    /// `None` for the root frame, and for one that has not ended.
    pub fn of(at: &Instance, data: &Data, workflow: &Workflow) -> Option<Self> {
        let InnerFrame { id, body, index, frame, .. } = at.inner.as_deref()?;
        let ending = frame.ending.as_ref()?;
        let result = match (&ending.cause, ending.failure()) {
            (_, Some(failure)) => Some(Err(failure.clone())),
            (Cause::Completed, None) => Some(Ok(data.payload.clone())),
            _ => None,
        };
        let is_shown = at.owner(workflow).is_some_and(|owner| owner.r#type() != StepType::Map);
        let steps = with_shown(at.steps(workflow).filter(|_| is_shown).unwrap_or_default());
        let failed = at.step(workflow).filter(|_| ending.entered).map(|step| &step.name);
        let shown = steps.filter(|step| step.is_named || step.gate.is_some()).map(|step| {
            let result = data.kept.steps.get(&*step.name).filter(|_| Some(&step.name) != failed).cloned();
            (step.name.to_string(), Shown { result, approval: data.kept.approvals.get(&*step.name).cloned() })
        });
        let learnt = data.sensitive.own_layers().iter().cloned().map(Json::from);
        Some(Self {
            id: *id,
            kind: body.kind,
            index: *index,
            result,
            is_kept: frame.is_resumable(),
            undos: if frame.has_completed() { frame.undos } else { 0 },
            aftermath: Aftermath::of(frame),
            shown: shown.collect(),
            learnt: learnt.chain(data.kept.inherited.iter().cloned()).collect(),
        })
    }
}

impl Machine<'_, '_> {
    /// A frame inside this one, which sees what this one sees. `step` is the one whose body it is.
    pub fn new_body(&mut self, step: Option<&Step>, kind: BodyKind, phase: Phase) -> NewBody {
        self.at.run.state.has_frames = true;
        let (at, Data { input, payload, sensitive, kept, .. }) = (&*self.at, &*self.data);
        let mut outer_tokens = at.inner.as_ref().map(|inner| inner.outer_tokens.clone()).unwrap_or_default();
        let callbacks = at.steps(self.workflow).into_iter().flatten().filter(|it| it.r#type() == StepType::Callback);
        outer_tokens.extend(callbacks.map(|step| (step.name.to_string(), at.token_place(&step.name))));
        let inner = InnerFrame {
            id: Id::default(),
            parent: at.frame_id().frame,
            body: BodyName { step: step.map(|step| step.name.to_string()), kind, branch: None },
            index: 0,
            item: at.item().map(Into::into),
            parent_visit: Some(at.frame().visit),
            is_cleanup: kind != BodyKind::Steps || at.inner.as_ref().is_some_and(|inner| inner.is_cleanup),
            all_sensitive: at.inner.as_ref().is_some_and(|inner| inner.all_sensitive),
            outer_deadline: None,
            outer_tokens,
            next_visit: None,
            definition: None,
            counted_as: None,
            frame: Frame { phase, always_drains: self.must_drain(), ..Frame::default() },
        };
        let (arrived, answer, callbacks, items, shown, ballot, skip) = Default::default();
        let kept = Kept { arrived, answer, callbacks, items, shown, ballot, skip, ..kept.clone() };
        let data = Data { payload: payload.clone(), kept, ..Data::new(input.clone(), sensitive.shared()) };
        NewBody { inner, data }
    }

    /// Starts the body of a group, a branch or an item, or takes it up again after a redrive.
    pub fn start_body(&mut self, step: &Step, index: u32) {
        let mut body = self.new_body(Some(step), BodyKind::Steps, Phase::Opening);
        let inner = &mut body.inner;
        inner.body.branch = step.branches().get(index as usize).map(|branch| branch.name.to_string());
        (inner.index, inner.item) = (index, self.at.item_within(step, index));
        inner.all_sensitive |= step.sensitive.is_any() || self.at.is_marked_sensitive();
        inner.outer_deadline = self.at.outer_deadline().into_iter().chain(self.at.frame().deadline).min();
        body.data.kept.items = self.data.kept.items.clone();
        let may_be_kept = self.at.frame().has_kept_bodies;
        self.frame().bodies += 1;
        self.outcome.effects.push(Effect::StartBody { body: body.into(), may_be_kept });
    }

    /// The first move of such a body.
    pub fn open(&mut self) -> Result<(), Failure> {
        let index = self.at.inner.as_ref().map_or(0, |inner| inner.index);
        let owner = self.at.owner(self.workflow).and_then(|step| Some((step, step.body(index)?)));
        let (step, body) = owner.ok_or_else(|| Failure::data("the body is not in the run's definition"))?;
        let first = |scope: &RunScope| {
            let item = scope.item.map(|(_, item)| Found::Borrowed(item).into_json(scope.budget)).transpose()?;
            let input = body.input.as_ref().map(|input| input.render(scope)).transpose()?;
            Ok((input.or(item.clone()), item))
        };
        let (payload, item) = self.scope().for_item(step, index, first).flatten().map_err(Failure::data)?;
        if let Some(payload) = payload {
            self.data.payload = self.checked(payload)?;
        }
        if let (Action::Map(map), Some(item)) = (&step.action, item) {
            let kept = &mut self.data.kept;
            kept.aliases.extend(map.alias.iter().map(|alias| (alias.to_string(), item.clone())));
            (kept.items, kept.item) = (None, Some((index, item)));
        }
        self.frame().phase = Phase::default();
        self.learn_derived()
    }

    /// What a body or the child of its current step leaves to it, however that has ended.
    pub fn take_aftermath(&mut self, step: &Step, aftermath: Aftermath, failure: Option<&Failure>) {
        let Aftermath { has_completed, has_left_effect, has_failed_undo, .. } = aftermath;
        let frame = self.frame();
        frame.note_effect(step, has_completed || has_left_effect || failure.is_some_and(Failure::leaves_doubt));
        frame.has_left_effect |= has_left_effect && step.undo.is_empty();
        frame.has_failed_undo |= has_failed_undo;
    }

    /// For every body of its current step.
    pub fn take_over_from(&mut self, step: &Step, end: &mut BodyEnd) {
        self.take_aftermath(step, end.aftermath, end.result.as_ref().and_then(|result| result.as_ref().err()));
        let frame = self.frame();
        (frame.bodies, frame.undos) = (frame.bodies - 1, frame.undos + end.undos);
        self.data.kept.shown.extend(std::mem::take(&mut end.shown));
    }

    /// For a body that a redrive would go on in.
    pub fn keep_body(&mut self, end: &BodyEnd) {
        let frame = self.frame();
        frame.has_kept_bodies |= end.is_kept;
        frame.has_undone |= end.aftermath.has_undone;
    }

    /// For one that has failed, and that none will.
    pub fn drop_body(&mut self, end: &BodyEnd) {
        self.outcome.effects.extend(end.is_kept.then_some(Effect::DropBody(end.id)));
    }

    /// Only once its step's bodies and calls have all ended, so that every attempt at a call sees the same.
    pub fn show_inner_results(&mut self) {
        let Kept { shown, steps, approvals, .. } = &mut self.data.kept;
        for (name, Shown { result, approval }) in std::mem::take(shown) {
            for (by_step, value) in [(&mut *steps, result), (&mut *approvals, approval)] {
                match value {
                    Some(value) => by_step.insert(name.clone(), value),
                    None => by_step.remove(&name),
                };
            }
        }
    }
}
