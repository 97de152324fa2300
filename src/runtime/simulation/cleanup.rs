//! The promises of `undo` and `finally`, checked against what the backend has seen and against a run's history.
//!
//! Every generated body ends in a step of its own, so the history tells which have completed.

use std::collections::{BTreeMap, BTreeSet};

use super::scenario::LAST;
use crate::base::Id;
use crate::calls::{Attempt, Prepared, Response, Unread};
use crate::engine::{RecordedEvent, Run};
use crate::model::{Action, BodyKind, ErrorType, Workflow};

/// What the backend knows, by run and visit.
#[derive(Default)]
pub struct Witness {
    /// A request has or may have been carried out.
    effects: BTreeSet<(Id, u32)>,
    /// A request was made again, since nobody can know whether the first was sent.
    repeats: BTreeSet<(Id, u32)>,
    /// Whether its undo was given its result.
    undone: BTreeMap<(Id, u32), bool>,
}

/// How much the audits have had to check.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub undone: usize,
    pub undone_in_doubt: usize,
    pub spared: usize,
    pub ordered: usize,
    pub finals: usize,
}

/// The visit that a body belongs to, its item, and how often that visit had been retried.
type Body<'a> = (Option<u32>, Option<&'a str>, usize);

struct Visit<'a> {
    step: &'a str,
    body: Body<'a>,
    is_cleanup: bool,
    has_started: bool,
    has_completed: bool,
    last_event: u32,
    /// The visits of its undo's first step, and the first and last events of that undo's first try.
    undo_visits: BTreeSet<u32>,
    undo_events: Option<(u32, u32)>,
}

impl Witness {
    pub fn see(&mut self, attempt: &Attempt, request: &Prepared, response: &Response) {
        let (run, visit) = (attempt.at.run.id, attempt.at.frame().visit);
        let has_effect = match response {
            Response::Http(response) => !response.status.is_client_error(),
            Response::None(Unread::Failed(failure)) => failure.r#type == ErrorType::Network,
            _ => true,
        };
        self.effects.extend(has_effect.then_some((run, visit)));
        self.repeats.extend(attempt.is_repeat.then_some((run, visit)));
        let undone =
            attempt.at.inner.as_ref().filter(|it| it.body.kind == BodyKind::Undo).and_then(|it| it.parent_visit);
        if let Some((visit, has_result)) = undone.zip(request.json.as_ref().and_then(|it| it.node().get("has_result")))
        {
            self.undone.insert((run, visit), has_result.as_bool().unwrap());
        }
    }

    /// `is_forced` is whether it, or a run above it, was cancelled by force.
    pub fn audit(
        &self,
        (run, is_forced): (&Run, bool),
        events: &[RecordedEvent],
        workflow: &Workflow,
        coverage: &mut Coverage,
    ) {
        let (visits, completed) = read_visits(events, workflow);
        // The nearest body around a visit that has not completed.
        let unwinder = |visit: &Visit<'_>| {
            let bodies = std::iter::successors(Some(visit.body), |body| Some(visits[&body.0?].body));
            bodies
                .map(|(visit, item, attempt)| (visit, item.map(String::from), attempt))
                .find(|it| !completed.contains(it))
        };
        // An effect is for the innermost step around it that has an undo.
        let mut owing = BTreeSet::new();
        for (_, number) in self.effects.range((run.id, 0)..=(run.id, u32::MAX)).filter(|it| !visits[&it.1].is_cleanup) {
            let mut around = std::iter::successors(Some(*number), |number| visits[number].body.0);
            owing.extend(around.find(|number| !workflow.step(visits[number].step).unwrap().undo.is_empty()));
        }
        let mut by_unwinder = BTreeMap::<_, Vec<&Visit>>::new();
        for (number, visit) in &visits {
            let Some(step) = workflow.step(visit.step).filter(|step| !step.undo.is_empty()) else { continue };
            let (key, is_call) = ((run.id, *number), matches!(step.action, Action::Call(_)));
            let must = visit.has_completed || owing.contains(number);
            let may = must || self.repeats.contains(&key) || (visit.has_started && !is_call);
            let (unwinder, times) = (unwinder(visit), visit.undo_visits.len());
            let allowed = match unwinder {
                Some(_) if must && !is_forced => 1..=1,
                Some(_) if may => 0..=1,
                _ => 0..=0,
            };
            assert!(allowed.contains(&times), "visit {number} of {} is undone {times} times: {events:#?}", step.name);
            let has_result = self.undone.get(&key);
            assert!(
                has_result.is_none_or(|it| *it == visit.has_completed),
                "an undo sees the wrong result: {events:#?}"
            );
            coverage.undone += times;
            coverage.undone_in_doubt += times * usize::from(!visit.has_completed);
            coverage.spared += usize::from(*allowed.end() == 0);
            by_unwinder.entry(unwinder).or_default().extend((times > 0).then_some(visit));
        }
        for undone in by_unwinder.values_mut() {
            undone.sort_by_key(|visit| visit.last_event);
            for pair in undone.windows(2) {
                let (older, newer) = (pair[0].undo_events.unwrap(), pair[1].undo_events.unwrap());
                assert!(newer.1 < older.0, "{} is undone before {}: {events:#?}", pair[0].step, pair[1].step);
                coverage.ordered += 1;
            }
        }
        if !is_forced {
            coverage.finals += check_finals(events, workflow);
        }
    }
}

type Completed = BTreeSet<(Option<u32>, Option<String>, usize)>;

fn read_visits<'a>(events: &'a [RecordedEvent], workflow: &Workflow) -> (BTreeMap<u32, Visit<'a>>, Completed) {
    let (mut visits, mut completed) = (BTreeMap::<u32, Visit>::new(), Completed::new());
    let (mut retries, mut last_end) = (BTreeMap::<Option<u32>, usize>::new(), 0);
    for event in events {
        let (Some(step), Some(number)) = (event.step.as_deref(), event.visit) else {
            last_end = if is_end(event) { event.id } else { last_end };
            continue;
        };
        if let Some(undone) = event.parent_visit.filter(|_| event.body == Some(BodyKind::Undo)) {
            let undone = visits.get_mut(&undone).unwrap();
            let is_first = *workflow.step(undone.step).unwrap().undo[0].name == *step;
            undone.undo_visits.extend(is_first.then_some(number));
            let (first, last) = undone.undo_events.get_or_insert((event.id, event.id));
            *last = if *first > last_end { event.id } else { *last };
        }
        let body = (event.parent_visit, event.item.as_deref(), retries.get(&event.parent_visit).copied().unwrap_or(0));
        let (has_started, has_completed, last_event, undo_visits, undo_events) = Default::default();
        let is_cleanup = event.body.is_some_and(|kind| kind != BodyKind::Steps);
        let new = Visit { step, body, is_cleanup, has_started, has_completed, last_event, undo_visits, undo_events };
        let visit = visits.entry(number).or_insert(new);
        visit.last_event = event.id;
        match &*event.r#type {
            "started" => visit.has_started = true,
            "completed" => {
                visit.has_completed = true;
                completed.extend(step.ends_with(LAST).then(|| (body.0, body.1.map(String::from), body.2)));
            }
            "retry_started" if workflow.step(step).unwrap().group().is_some() => {
                *retries.entry(Some(number)).or_default() += 1;
            }
            _ => {}
        }
    }
    (visits, completed)
}

pub fn is_end(event: &RecordedEvent) -> bool {
    event.step.is_none() && ["completed", "failed", "cancelled"].contains(&&*event.r#type)
}

/// What a body has done since it began or was redriven.
#[derive(Default)]
struct Stretch {
    has_steps: bool,
    finals: usize,
}

/// A generated `finally` is one call. Returns how many ends have had theirs.
fn check_finals(events: &[RecordedEvent], workflow: &Workflow) -> usize {
    let (mut stretches, mut checked, mut has_left_queue) = (BTreeMap::<Option<u32>, Stretch>::new(), 0, false);
    let mut is_first_end = true;
    for event in events {
        let step = event.step.as_deref().and_then(|step| workflow.step(step));
        has_left_queue |= step.is_none() && event.r#type == "running";
        assert!(step.is_none() || has_left_queue, "a step goes on in a run that is not live: {events:#?}");
        let stretch = stretches.entry(event.parent_visit).or_default();
        match event.body {
            Some(BodyKind::Finally) => stretch.finals += usize::from(event.r#type == "started"),
            Some(BodyKind::Steps) | None if step.is_some() => {
                stretch.has_steps = true;
                assert_eq!(stretch.finals, 0, "a step comes after its body's finally: {events:#?}");
            }
            _ => {}
        }
        let (body, finally) = match step.and_then(|step| step.group()) {
            Some(group) if ["completed", "failed", "cancelled", "retry_started"].contains(&&*event.r#type) => {
                (event.visit, &group.finally)
            }
            None if is_end(event) => (None, &workflow.finally),
            _ => continue,
        };
        let Stretch { has_steps, finals } = stretches.remove(&body).unwrap_or_default();
        let is_due = !finally.is_empty() && (has_steps || (body.is_none() && has_left_queue && is_first_end));
        assert!(finals <= 1 && (finals == 1 || !is_due), "finally has run {finals} times at {}: {events:#?}", event.id);
        checked += usize::from(is_due);
        if body.is_none() {
            (stretches, has_left_queue, is_first_end) = (BTreeMap::new(), false, false);
        }
    }
    checked
}

/// For a call that is about to be sent, and the others that are in flight.
pub fn check_nothing_overtakes<'a>(attempt: &Attempt, in_flight: impl Iterator<Item = &'a Attempt>) {
    let Some(inner) = attempt.at.inner.as_ref().filter(|inner| inner.body.kind != BodyKind::Steps) else { return };
    for other in in_flight.filter(|other| other.at.run.id == attempt.at.run.id && !other.at.frame().is_evaluating) {
        let around = other.at.inner.as_ref().and_then(|other| other.parent_visit);
        let is_overtaken =
            [Some(other.at.frame().visit), around].contains(&inner.parent_visit) || inner.parent_visit.is_none();
        assert!(!is_overtaken, "{} is sent while {} is in flight", attempt.step().name, other.step().name);
    }
}
