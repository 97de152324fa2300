//! The backend and the people. What they do depends on what they are asked, and not on ids, time or order.

use std::hash::{DefaultHasher, Hash, Hasher};

use http::header::RETRY_AFTER;
use serde_json::json;

use super::cleanup::{Witness, is_end};
use super::scenario::{ATTEMPTS, Scenario};
use crate::base::{Id, Result, Time};
use crate::calls::{self, Attempt, Exchange, HttpResponse, Prepared, Response, Unread};
use crate::engine::{
    CallEnd, Cancel, Context, Decision, FrameId, Input, Instance, Phase, RecordedEvent, Redrive, Redriving, Run, Skip,
    Trigger, heed_refusals, rewind,
};
use crate::model::{ErrorType, Failure, Key, OWNER, RunStatus, StepType};
use crate::plan::edit;
use crate::runtime::{Catalog, Work};
use crate::store::{RunFilter, Tx};

pub const SECRET: &str = "a-simulated-secret";
/// Who cancels by force.
pub const FORCE: &str = "force";

fn dice(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

pub fn history(tx: &mut Tx, run: Id) -> Result<Vec<RecordedEvent>> {
    tx.history(run, 0, usize::MAX)
}

fn times_failed(tx: &mut Tx, run: Id) -> Result<usize> {
    Ok(history(tx, run)?.iter().filter(|event| event.step.is_none() && event.r#type == "failed").count())
}

pub fn runs(tx: &mut Tx, status: Option<RunStatus>) -> Result<Vec<Run>> {
    let found = tx.runs(RunFilter { status, workflow: None }, Id::MAX, u32::MAX)?;
    found.iter().map(|run| Ok(tx.run(run.id)?.expect("it was just listed"))).collect()
}

/// The root frame, and the others that are live.
pub fn frames(tx: &mut Tx, run: &Run) -> Result<Vec<Instance>> {
    let inner = if run.state.root.bodies > 0 { tx.live_frames(run.id, u32::MAX)? } else { Vec::new() };
    let all = [None].into_iter().chain(inner.into_iter().map(|inner| Some(inner.into())));
    Ok(all.map(|inner| Instance { run: run.clone(), inner }).collect())
}

/// Tells visits apart by what does not depend on the order in which bodies get their turns.
fn place(at: &Instance) -> impl Hash {
    (at.frame().entered, at.item(), at.inner.as_ref().map(|inner| &inner.body.step))
}

pub fn answer(
    tx: &mut Tx,
    scenario: &Scenario,
    call: &Attempt,
    context: Context,
    witness: &mut Witness,
) -> Result<CallEnd> {
    let (now, budget) = (Time::default(), &context.limits.budget());
    let (prepared, access) = calls::prepare_offline(call, context, now, budget);
    let credentials = access.map(|access| access.redactor([]).into());
    let (response, derived, record) = match prepared {
        Ok(request) => {
            let response = respond(tx, scenario, call, &request)?;
            witness.see(call, &request, &response);
            (response, request.derived, request.record)
        }
        Err(refusal) => (Response::None(Unread::Failed(refusal)), None, None),
    };
    Ok(calls::judge(call, &Exchange { response, derived, credentials, record }, context, now, budget))
}

/// Any call may fail a few times. In some steps one call fails for good, in one round, until a redrive or for ever.
fn respond(tx: &mut Tx, scenario: &Scenario, call: &Attempt, request: &Prepared) -> Result<Response> {
    let (visit, item) = (dice((scenario.seed, request.url.path(), place(&call.at))), call.item);
    let http = |status: u16, body: String| {
        let (url, status) = (request.url.clone(), status.try_into().unwrap());
        let headers = [(RETRY_AFTER, 7.into())].into_iter().filter(|_| status == 503 || status == 429).collect();
        let (body, max_bytes) = (body.into(), request.max_answer_bytes);
        Ok(Response::Http(HttpResponse { url, status, headers, body, unread: None, max_bytes }.into()))
    };
    let (round, rounds) = (u64::from(call.round.number), 1 + dice((visit, item, "rounds")) % 4);
    let last_round = if call.call().repeat.is_some() { rounds - 1 } else { 0 };
    if call.call().pages().is_some() {
        assert_eq!(request.url.query(), (round > 0).then(|| format!("page={round}")).as_deref(), "a cursor is lost");
    }
    let is_cleanup = call.at.inner.as_ref().is_some_and(|inner| inner.is_cleanup);
    let odds = if call.call().repeat.is_some() || is_cleanup { 4 } else { 16 };
    // What a sensitive step hides after a failure depends on how far its other calls have got.
    let may_fail = scenario.is_racy || !(call.step().fans_out() && call.at.is_sensitive_at(call.step()));
    let is_doomed = may_fail && dice((visit, "doom")) % odds == u64::from(item) && round == last_round;
    if is_doomed && (dice((visit, "for ever")).is_multiple_of(3) || times_failed(tx, call.at.run.id)? == 0) {
        // After a crash, not even a 409 says that nothing is to be undone.
        let may_be_undone = !call.step().undo.is_empty() || call.at.frame().always_drains;
        let is_refused = visit.is_multiple_of(2) && (scenario.is_racy || !may_be_undone);
        return http(if is_refused { 409 } else { 500 }, "doomed".into());
    }
    let bad_attempts = (dice((visit, item, round)) % u64::from(2 * ATTEMPTS)).saturating_sub(ATTEMPTS.into());
    if u64::from(call.number) <= bad_attempts {
        return match dice((visit, item, call.number)) % 3 {
            0 => Ok(Response::None(Unread::Failed(Failure::new(ErrorType::Network, "reset")))),
            1 => Ok(Response::None(Unread::TooLate)),
            _ if call.connection.is_some() && call.call().retry(None).errors.len() == 1 => http(429, "too many".into()),
            _ => http(503, "busy".into()),
        };
    }
    // The answer depends on the body, so a payload that is lost or stale shows in all that follows.
    let is_callback = call.step().r#type() == StepType::Callback;
    let seen = dice((visit, item, round, request.json.as_ref().map(|json| json.node().to_string())));
    let is_empty = is_callback || (dice((visit, "empty")).is_multiple_of(8) && call.call().repeat.is_none());
    let is_empty = is_empty && !matches!(call.at.run.state.trigger, Trigger::Hook { .. });
    let next = (round < last_round).then_some(round + 1);
    let body = json!({"n": seen % 10, "seen": seen, "note": note(seen / 10), "round": round, "next": next});
    http(200, if is_empty { String::new() } else { body.to_string() })
}

/// A value that is stored apart from its rows or not, and that has to be redacted or not.
pub fn note(luck: u64) -> String {
    ["", SECRET][(luck % 5 / 4) as usize].to_owned() + &".".repeat((luck % 2 * 600) as usize)
}

/// What someone does to a run.
pub enum Errand {
    Decide {
        approved: bool,
    },
    CallBack {
        step: String,
        n: u64,
    },
    Redrive {
        redrive: Redrive,
        latest: bool,
    },
    Cancel {
        is_forced: bool,
    },
    /// A redrive from an earlier step, or with new keys. It may be refused.
    GoOn(Redriving),
    Skip,
    /// Pause the run's workflow, or resume it.
    Switch {
        is_paused: bool,
    },
}

/// What people would do now, each with the frame as they saw it. `whim` is random, and counts only in a racy scenario.
pub fn errands(tx: &mut Tx, scenario: &Scenario, whim: u64) -> Result<Vec<(Instance, Errand)>> {
    let mut errands = Vec::new();
    for run in runs(tx, None)?.into_iter().filter(|run| run.workflow.starts_with("app/") && !run.is_over()) {
        for at in frames(tx, &run)? {
            let whim = scenario.is_racy.then(|| dice((whim, at.frame_id())) % 64);
            errands.extend(errand(tx, scenario, &at, whim)?.map(|errand| (at, errand)));
        }
    }
    Ok(errands)
}

fn errand(tx: &mut Tx, scenario: &Scenario, at: &Instance, whim: Option<u64>) -> Result<Option<Errand>> {
    let run = &at.run;
    if run.status.has_ended() {
        let ends = history(tx, run.id)?.iter().filter(|event| is_end(event)).count();
        let goes_on = run.status == RunStatus::Failed && run.can_go_on() && whim.is_none_or(|whim| whim % 4 > 0);
        let redrive = if goes_on || !run.state.has_failed_cleanup { Redrive::Steps } else { Redrive::Cleanup };
        let is_worth_it = run.parent().is_none() && ends <= 1 + usize::from(scenario.is_racy);
        let latest = whim.is_some_and(|whim| whim < 16);
        if let Some(whim) = whim.filter(|_| scenario.is_operated && is_worth_it && run.status == RunStatus::Failed) {
            let steps = &scenario.state.runnable(&run.workflow).unwrap().workflow().unwrap().steps;
            let from = steps.get(whim as usize / 4 % (steps.len() + 1)).map(|step| step.name.to_string());
            let can_skip = whim % 4 == 0 && run.can_go_on();
            return Ok(Some(if can_skip {
                Errand::Skip
            } else {
                Errand::GoOn(Redriving { from, new_keys: true, by: "someone".into(), skips: None })
            }));
        }
        return Ok((is_worth_it && run.check_redrive(redrive).is_ok()).then_some(Errand::Redrive { redrive, latest }));
    }
    let frame = at.frame();
    if whim.is_none() && !frame.is_paused {
        return Ok(None);
    }
    let steps = at.steps(scenario.state.runnable(&run.workflow).unwrap().workflow().unwrap()).unwrap();
    let input = tx.data(FrameId::root(run.id))?.input;
    let luck = dice((scenario.seed, input.text(), place(at), times_failed(tx, run.id)?));
    let callback = |step: &crate::model::Step| Errand::CallBack { step: step.name.to_string(), n: luck % 10 };
    let may_cancel = scenario.is_sequential && run.parent().is_none() && run.outcome().is_none();
    Ok(match (&frame.phase, whim) {
        (_, Some(0)) if at.inner.is_none() => Some(Errand::Cancel { is_forced: run.state.has_frames && luck % 8 == 0 }),
        _ if frame.is_held => Some(Errand::Switch { is_paused: false }),
        (_, Some(60..)) if scenario.has_pauses => Some(Errand::Switch { is_paused: true }),
        _ if frame.ending.is_some() => None,
        (Phase::Approval { expires: None } | Phase::Callback { expires: None, .. }, _)
            if may_cancel && luck % 3 == 1 =>
        {
            Some(Errand::Cancel { is_forced: false })
        }
        (Phase::Approval { expires: None }, _) | (Phase::Approval { .. }, Some(..16)) => {
            Some(Errand::Decide { approved: !luck.is_multiple_of(4) })
        }
        (Phase::Callback { expires: None, is_notifying: false }, _) | (Phase::Callback { .. }, Some(..16)) => {
            Some(callback(&steps[frame.step]))
        }
        (_, Some(1..8)) => steps.iter().find(|step| step.r#type() == StepType::Callback).map(callback),
        _ => None,
    })
}

impl Errand {
    /// Like a request that comes too late, it does nothing if the frame has moved on since it was `seen`.
    pub fn run(&self, work: &mut Work, seen: &Instance) -> Result<()> {
        let place = |at: &Instance| (at.run.state.events, at.frame().waiting_for());
        let Some(at) = work.current(seen.frame_id())?.filter(|at| place(at) == place(seen)) else {
            return Ok(());
        };
        let input = match self {
            Self::Redrive { redrive, latest } => return work.redrive(at.run, *redrive, *latest, Redriving::default()),
            Self::GoOn(asked) => {
                let workflow = work.workflow_of(&at.run)?;
                let (mut run, mut data) = (at.run.clone(), work.tx.data(at.frame_id())?);
                let is_possible = match &asked.from {
                    Some(step) => {
                        let (checkpoint, gates) = (work.tx.checkpoint(run.id, step)?, work.tx.gate_events(run.id)?);
                        rewind(&mut run, &mut data, &workflow, step, checkpoint)
                            .and_then(|visit| heed_refusals(&mut run, &workflow, visit, &gates))
                            .is_ok()
                    }
                    None => run.can_go_on(),
                };
                return if is_possible { work.redrive(at.run, Redrive::Steps, false, asked.clone()) } else { Ok(()) };
            }
            Self::Skip => {
                let result = Some(json!({"n": 1, "note": note(at.run.state.events.into())}).into());
                work.leave_skip(&at, Skip { by: "someone".into(), reason: "done by hand".into(), result })?;
                return work.redrive(at.run, Redrive::Steps, false, Redriving::default());
            }
            &Self::Switch { is_paused } => {
                let (Catalog { revision, state, .. }, workflow) = (&*work.snapshot.catalog.clone(), &at.run.workflow);
                let plan = edit::pause(state, &Key::runnable(workflow), is_paused, &state.actor(OWNER))?;
                work.install(Catalog::new(revision + 1, plan.target).into(), &plan.changes)?;
                return if is_paused { Ok(()) } else { work.resume_workflow(workflow) };
            }
            Self::Decide { approved } => {
                Input::Decision(Decision { approved: *approved, by: "someone".into(), ..Default::default() })
            }
            Self::CallBack { step, n } => {
                Input::Callback { step: step.clone(), body: json!({"n": n, "note": note(*n)}).into() }
            }
            &Self::Cancel { is_forced } => {
                let cancel =
                    Cancel { by: if is_forced { FORCE } else { "someone" }.into(), is_forced, ..Cancel::default() };
                return work.feed(FrameId::root(at.run.id), Input::Cancel(cancel.into()));
            }
        };
        work.feed(at.frame_id(), input)
    }
}
