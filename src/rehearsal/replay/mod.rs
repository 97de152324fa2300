//! `plan --replay`: what finished runs would have done on a changed definition.
//!
//! Each is played twice, with what is on record of the world around it. The first play is on the definitions that it
//! ran on, and has to go as the run went, or the record is not enough. The second is on the new ones, and is compared
//! with the first, which has the same clock, ids and stand-ins for secrets.

mod answers;
mod cast;
mod difference;
mod player;
mod redacted;
mod rigs;
mod script;
mod waits;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Tree;
use super::recording::Archive;
use crate::base::{Error, Id, Result, Time, shortened, words};
use crate::engine::{Run, Trigger};
use crate::lang::Budget;
use crate::model::{Actor, Permission, RunStatus, State, WorkflowName};
use crate::runtime::{why_not, without_panics};
use crate::store::RunFilter;
use player::Player;
use rigs::Rigs;
use script::Script;

/// Of each workflow.
const MOST_RUNS: usize = 1000;
/// For each verdict.
const MOST_EXAMPLES: usize = 3;
const LONGEST_DIFFERENCE: usize = 400;

/// How the finished runs of one workflow would have gone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplayedRuns {
    pub workflow: WorkflowName,
    pub same: u32,
    /// They would take another path, make another request, or end otherwise.
    pub different: u32,
    /// They completed, and would fail.
    pub failing: u32,
    /// They would need an answer that is not on record, or something that is redacted there.
    pub unknown: u32,
    /// Set if the period has more runs than the newest 1,000, which are those that were played.
    pub truncated: bool,
    /// For each verdict, the newest run at each of a few steps.
    pub examples: Vec<Example>,
}

words! {
    #[schemars(rename = "ReplayVerdict")]
    Verdict {
        Failing = "failing",
        Different = "different",
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ReplayedRun")]
pub struct Example {
    pub run: Id,
    pub verdict: Verdict,
    /// With its branch or item, and after its workflow if that is a child. Null if it is about the whole run.
    pub step: Option<String>,
    pub difference: String,
}

/// Why a run does not count as the same.
#[derive(Clone)]
struct Finding {
    verdict: Verdict,
    step: Option<String>,
    text: String,
}

impl Finding {
    fn new(verdict: Verdict, step: Option<String>, text: impl Into<String>) -> Self {
        Self { verdict, step, text: text.into() }
    }

    fn unknown(text: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, None, text)
    }
}

/// One run that cannot be played is no reason to give up the plan.
impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self::unknown(format!("it cannot be played: {}", error.message))
    }
}

type Judged<T = ()> = std::result::Result<T, Finding>;

pub struct Replayer<'a> {
    archive: Archive<'a>,
    current: &'a State,
    target: &'a State,
    reader: &'a Actor,
    rigs: Rigs,
    /// For the workflow at hand, by revision. `None` is the plan's.
    casts: HashMap<Option<u64>, Rc<Tree>>,
}

impl<'a> Replayer<'a> {
    pub fn new(archive: Archive<'a>, [current, target]: [&'a State; 2], reader: &'a Actor) -> Self {
        Self { archive, current, target, reader, rigs: Rigs::default(), casts: HashMap::new() }
    }

    /// The runs that have begun since then, and have ended.
    pub fn replay(&mut self, workflow: &WorkflowName, since: Time) -> Result<ReplayedRuns> {
        let mut ids = Vec::new();
        for status in RunStatus::all().filter(|status| status.has_ended()) {
            let filter = RunFilter { status: Some(status), workflow: Some(workflow) };
            let runs = self.archive.store.read(|tx| tx.runs(filter, Id::MAX, MOST_RUNS as u32 + 1))?;
            ids.extend(runs.iter().filter(|run| run.created_at >= since).map(|run| run.id));
        }
        ids.sort_by_key(|id| Reverse(*id));
        self.casts.clear();
        let (workflow, truncated, examples) = (workflow.clone(), ids.len() > MOST_RUNS, Vec::new());
        let mut all = ReplayedRuns { workflow, same: 0, different: 0, failing: 0, unknown: 0, truncated, examples };
        for id in ids.into_iter().take(MOST_RUNS) {
            let judged = without_panics(|| Ok(self.archive.store.read(|tx| tx.run(id))?.map(|run| self.judge(&run))));
            match judged.unwrap_or_else(|error| Some(Err(error.into()))) {
                // Retention has just removed it.
                None => {}
                Some(Ok(())) => all.same += 1,
                Some(Err(finding)) => {
                    all.add(id, Finding { text: self.archive.redactor.text(&finding.text).into(), ..finding })
                }
            }
        }
        all.examples.sort_by_key(|example| example.verdict);
        Ok(all)
    }

    fn cast(&mut self, workflow: &WorkflowName, revision: Option<u64>) -> Judged<Rc<Tree>> {
        if !self.casts.contains_key(&revision) {
            let cast = match revision {
                Some(revision) => cast::as_of(self.archive, workflow, revision, self.current),
                None => cast::planned(self.archive, workflow, self.target),
            };
            self.casts.insert(revision, cast?.into());
        }
        let cast = &self.casts[&revision];
        let hidden =
            cast.catalog.state.runnables().find(|(name, _)| !self.reader.holds(&Permission::workflow(name, "read")));
        hidden.map_or(Ok(cast.clone()), |_| Err(Finding::unknown("it has a child that you may not read")))
    }

    fn judge(&mut self, run: &Run) -> Judged {
        let (old, new) = (self.cast(&run.workflow, Some(run.revision))?, self.cast(&run.workflow, None)?);
        let script = Script::read(self.archive, run, &old.catalog.state)?;
        let marks = redacted::Marks::of(&script);
        check_start(&script, &new, &marks)?;
        // One that was cancelled in the queue has ended before its definition had any say.
        let Some(start) = script.start() else { return Ok(()) };
        let then = Player::play(&script, [&old, &old], None, self.rigs.fresh([&old, &new], start)?);
        let then = then.and_then(|then| difference::check_faithful(&script, &then).map(|()| then));
        let then = then.map_err(|finding| marks.explain(finding))?;
        let now = Player::play(&script, [&old, &new], Some(&then), self.rigs.fresh([&old, &new], start)?)?;
        marks.check_unread([&old, &new], [&then, &now])?;
        let is_shown = |connection: &str| {
            [&old, &new]
                .iter()
                .all(|cast| cast::tree_of(cast, connection).is_none_or(|tree| self.reader.may_read(&tree)))
        };
        difference::compare(&script, [&then, &now], &is_shown)
    }
}

/// Whether the event that has started the run would still.
fn check_start(script: &Script, new: &Tree, marks: &redacted::Marks) -> Judged {
    let (take, budget) = (&script.takes[0], Budget::on_the_writer());
    let (Trigger::Event { source, .. }, Some(workflow)) =
        (&take.run.state.trigger, cast::workflow(new, &take.run.workflow))
    else {
        return Ok(());
    };
    let different =
        |why: String| Err(Finding::new(Verdict::Different, None, format!("its event would not start it: {why}")));
    if workflow.source.as_deref() != Some(source) {
        return different(format!("it no longer listens to {source}"));
    }
    if workflow.filter != take.workflow.filter {
        marks.check_filter(workflow)?;
    }
    let event = take.run.event_scope(&script.input, &budget);
    match workflow.accepts(&event) {
        Ok(true) => Ok(()),
        // The record does not show why it started then either.
        _ if take.workflow.accepts(&event) != Ok(true)
            && workflow.events.take(event.event.r#type.unwrap_or_default()) =>
        {
            let is_unchanged = workflow.filter == take.workflow.filter;
            is_unchanged
                .then_some(())
                .ok_or_else(|| Finding::unknown("its event, as it is on record, passes neither filter"))
        }
        Ok(false) => different(why_not(workflow, &event).1),
        Err(problem) => different(format!("its filter fails: {problem}")),
    }
}

impl ReplayedRuns {
    pub fn played(&self) -> u32 {
        self.same + self.different + self.failing + self.unknown
    }

    fn add(&mut self, run: Id, Finding { verdict, step, text }: Finding) {
        *match verdict {
            Verdict::Failing => &mut self.failing,
            Verdict::Different => &mut self.different,
            Verdict::Unknown => &mut self.unknown,
        } += 1;
        let mut alike = self.examples.iter().filter(|example| example.verdict == verdict);
        if alike.clone().count() < MOST_EXAMPLES && alike.all(|example| example.step != step) {
            self.examples.push(Example { run, verdict, step, difference: shortened(&text, LONGEST_DIFFERENCE) });
        }
    }
}
