//! Lists of runs, and their filters.

use std::fmt;
use std::str::FromStr;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;

use super::search::{Search, giving_way, in_the_background};
use super::{Caller, Page, Paging, Service};
use crate::base::{Duration, Error, Id, Result, Time, string_form};
use crate::engine::{Caption, Redactor, WaitingFor};
use crate::model::{Key, Permission, RunStatus, WorkflowName};
use crate::plan::edit::existing;
use crate::runtime::now;
use crate::store::{RunFilter, RunSummary, Tx};

/// After so many runs, or so long, a request answers with what it has, and a cursor.
const MOST_SKIPPED: usize = 20_000;
const LONGEST_LOOK: std::time::Duration = std::time::Duration::from_secs(2);
/// A search reads fewer at a time, since it holds their inputs, and the store's log, until it has finished with them.
const SEARCHED_AT_ONCE: u32 = 100;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunQuery {
    pub status: Option<RunStatus>,
    pub workflow: Option<WorkflowName>,
    /// A label that they must have, as `NAME=VALUE`. It may be repeated.
    pub label: Vec<Label>,
    /// Text in the id, the title, the labels, the error or the input, in any case.
    pub search: Option<String>,
    /// Only those created since then: a time, a day in UTC, or how long ago, such as `2h`.
    pub since: Option<Moment>,
    /// Only those created before then.
    pub until: Option<Moment>,
    /// Only those that wait at a gate, in any of their bodies.
    pub needs_approval: bool,
    /// Only those in which an undo or a `finally` has failed.
    pub failed_cleanup: bool,
    /// Leave out children.
    pub top_level: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    name: String,
    value: String,
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("a label is written NAME=VALUE")?;
        Ok(Self { name: name.trim().into(), value: Caption::fitted(value) })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

string_form!(Label, {"type": "string"});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Ago(Duration),
    At(Time),
}

impl Moment {
    fn first_id(self) -> Id {
        Id::floor(match self {
            Self::Ago(period) => now() - period,
            Self::At(time) => time,
        })
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let time = || text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).map(Self::At);
        text.parse().map(Self::Ago).or_else(|_| time()).map_err(|_| {
            format!(
                "{text:?} is not a time; write 2h for two hours ago, a day such as 2030-01-31, or 2030-01-31T12:00:00Z"
            )
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ago(period) => period.fmt(f),
            Self::At(time) => time.fmt(f),
        }
    }
}

string_form!(Moment, {"type": "string"});

impl RunQuery {
    /// Whoever asks must hold some of what this matches.
    pub fn permission(&self) -> Permission {
        self.workflow.as_ref().map_or_else(Permission::read_all_runs, |it| Permission::workflow(it, "read"))
    }

    /// The next runs that may fit, from the index that leaves the fewest, and the id to go on before, if there are more.
    fn candidates(&self, tx: &mut Tx, before: Id, limit: u32) -> Result<(Vec<RunSummary>, Option<Id>)> {
        let by_label = self.label.iter().map(|Label { name, value }| tx.runs_labelled((name, value), before, limit));
        let by_label = by_label.collect::<Result<Vec<_>>>()?.into_iter();
        if let Some(ids) = by_label.min_by_key(|ids| (ids.len(), ids.last().copied())) {
            let runs = ids.iter().filter_map(|id| tx.summary_of(*id).transpose()).collect::<Result<_>>()?;
            return Ok((runs, ids.get(limit as usize - 1).copied()));
        }
        let runs = match self.needs_approval {
            true => tx.runs_waiting_for(WaitingFor::Approval, before, limit)?,
            false => tx.runs(RunFilter { status: self.status, workflow: self.workflow.as_ref() }, before, limit)?,
        };
        let rest = runs.get(limit as usize - 1).map(|last| last.id);
        Ok((runs, rest))
    }

    fn takes(&self, tx: &mut Tx, run: &RunSummary) -> Result<bool> {
        let fits = self.status.is_none_or(|status| status == run.status)
            && self.workflow.as_ref().is_none_or(|workflow| *workflow == run.workflow)
            && (run.has_failed_cleanup || !self.failed_cleanup)
            && !(self.top_level && run.parent.is_some())
            && self.label.iter().all(|Label { name, value }| run.caption.labels.get(name) == Some(value));
        let is_unchecked = fits && self.needs_approval && !self.label.is_empty();
        Ok(if is_unchecked {
            tx.run(run.id)?.is_some_and(|it| it.waiting_for() == Some(WaitingFor::Approval))
        } else {
            fits
        })
    }
}

/// A search must not tell what a secret is that has been set since.
fn has_text(tx: &mut Tx, run: &RunSummary, search: &Search, redactor: &Redactor) -> Result<bool> {
    let Caption { title, labels } = &run.caption;
    let labels = labels.iter().map(|(name, value)| format!("{name}={value}"));
    let mut texts = [run.id.to_string()].into_iter().chain(title.clone()).chain(labels).chain(run.error.clone());
    if texts.any(|text| search.is_in(&text)) {
        return Ok(true);
    }
    let input = tx.recorded_input(run.id)?;
    tx.forget_documents();
    Ok(input.is_some_and(|input| search.is_in_json(&input) && search.is_in_json(&redactor.json(&input))))
}

impl Service {
    /// Newest first, and only those that the caller may read.
    pub fn runs(&self, caller: &Caller, query: &RunQuery, paging: &Paging) -> Result<Page<RunSummary>> {
        self.require_some(caller, query.permission(), "list runs")?;
        // A misspelt name must not pass for a workflow that has had no runs.
        if let Some(key) = query.workflow.as_ref().map(Key::runnable)
            && let Err(unknown) = existing(self.snapshot().state(), &key)
            && !self.store.read(|tx| tx.has_ever_had(&key))?
        {
            let is_told = caller.actor.holds(&Permission::read_all_runs());
            return Err(if is_told { unknown } else { Error::not_found(format!("there is no {key}")) });
        }
        let find = || self.readable_runs(caller, query, paging);
        if query.search.is_some() { in_the_background(find) } else { find() }
    }

    /// It refuses nobody.
    pub fn readable_runs(&self, caller: &Caller, query: &RunQuery, paging: &Paging) -> Result<Page<RunSummary>> {
        let (search, snapshot) = (Search::of(query.search.as_deref())?, self.snapshot());
        let deadline = paging.deadline.unwrap_or_else(|| Instant::now() + LONGEST_LOOK);
        let (first, redactor) = (query.since.map(Moment::first_id).unwrap_or_default(), &snapshot.secrets.redactor);
        let mut before = Some(paging.cursor(Id::MAX)?.min(query.until.map_or(Id::MAX, Moment::first_id)));
        let (mut found, mut seen, wanted) = (Vec::new(), 0, paging.limit() + 1);
        while let Some(last) = before.filter(|last| *last > first && found.len() < wanted as usize) {
            if seen >= MOST_SKIPPED || (seen > 0 && Instant::now() > deadline) {
                return Ok(Page { items: found, next: Some(last.to_string()) });
            }
            let limit = if search.is_some() {
                SEARCHED_AT_ONCE
            } else if seen == 0 {
                wanted
            } else {
                Paging::MOST
            };
            let mut look = || {
                self.store.read(|tx| {
                    let (runs, rest) = query.candidates(tx, last, limit)?;
                    for mut run in runs.into_iter().filter(|run| run.id >= first) {
                        run.redact(redactor);
                        if query.takes(tx, &run)?
                            && caller.actor.holds(&Permission::workflow(&run.workflow, "read"))
                            && search.as_ref().map_or(Ok(true), |search| has_text(tx, &run, search, redactor))?
                        {
                            found.push(run);
                        }
                    }
                    Ok(rest)
                })
            };
            before = if search.is_some() { giving_way(&self.writer.metrics, look) } else { look() }?;
            seen += limit as usize;
        }
        Ok(paging.page(found, |run| run.id.to_string()))
    }

    /// Those of these that are still kept, and that the caller may read.
    pub fn summaries(&self, caller: &Caller, ids: &[Id]) -> Result<Vec<RunSummary>> {
        let found = self.store.read(|tx| ids.iter().filter_map(|id| tx.summary_of(*id).transpose()).collect());
        let (mut runs, snapshot): (Vec<RunSummary>, _) = (found?, self.snapshot());
        runs.retain(|run| caller.actor.holds(&Permission::workflow(&run.workflow, "read")));
        runs.iter_mut().for_each(|run| run.redact(&snapshot.secrets.redactor));
        Ok(runs)
    }

    /// It reads every run that has the status, so it is not for those of ended runs.
    pub fn count_live_runs(&self, caller: &Caller, status: RunStatus) -> Result<u64> {
        let counts = self.store.read(|tx| tx.count_runs(status))?.into_iter();
        let readable = counts.filter(|(workflow, _)| caller.actor.holds(&Permission::workflow(workflow, "read")));
        Ok(readable.map(|(_, count)| count).sum())
    }
}
