//! Matches stored events against today's config, and starts what they have not started yet.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::log::{ANSWER_BYTES, EventQuery, Found};
use crate::base::{Duration, Error, Id, Result, Time};
use crate::model::{Key, Kind, Permission, Workflow, WorkflowName};
use crate::ops::{Caller, Service};
use crate::plan::edit::existing;
use crate::runtime::{Matched, Replay, Snapshot, Taker, now, why_not};
use crate::store::{EventMatch, Reason, Span};

/// An answer with so many lines says where to go on.
const MOST_ENTRIES: usize = 1000;

/// Either `ids`, or some of the filters of the list of events.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReplayRequest {
    /// Ids, or unique prefixes. These are replayed even if they were dropped as `dedupe` or `busy`.
    pub ids: Vec<String>,
    pub source: Option<String>,
    pub r#type: Option<String>,
    pub unmatched: bool,
    pub since: Option<Duration>,
    pub search: Option<String>,
    /// Start only this workflow or handler.
    pub workflow: Option<WorkflowName>,
    /// Start nothing, and say what would be.
    pub dry_run: bool,
    /// The `more_after` of the answer before.
    pub after: Option<Id>,
    /// What a dry run has shown. Nothing else is started, whatever the config has become since.
    #[serde(skip)]
    pub only: Option<BTreeSet<(Id, WorkflowName)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplayEntry {
    pub event_id: Id,
    /// Null if no workflow listens to the event's source.
    pub workflow: Option<WorkflowName>,
    /// Null unless it has been started now.
    pub run: Option<Id>,
    /// Why it is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReplayReport {
    pub dry_run: bool,
    /// The ids of the runs in `started`.
    pub runs: Vec<Id>,
    /// Oldest event first. In a dry run, what would be started unless it is `busy`.
    pub started: Vec<ReplayEntry>,
    pub left_out: Vec<ReplayEntry>,
    /// If set, there are more events: ask again with this as `after`.
    pub more_after: Option<Id>,
}

/// What one request is to do.
struct Selection<'a> {
    service: &'a Service,
    request: &'a ReplayRequest,
    snapshot: Arc<Snapshot>,
    chosen: Vec<(Id, Matched, Vec<WorkflowName>)>,
    left_out: Vec<ReplayEntry>,
    /// The keys that a dry run would have used by now, and until when.
    keys: HashMap<String, Option<Time>>,
    entries: usize,
    bytes: usize,
}

impl ReplayReport {
    /// Has `send` answer part after part, until there is no more or `has_enough`. An error after runs have started comes
    /// beside the report, so that those are still shown.
    pub fn gather(
        mut request: ReplayRequest,
        mut send: impl FnMut(&ReplayRequest) -> Result<Self>,
        has_enough: impl Fn(&Self) -> bool,
    ) -> Result<(Self, Option<Error>)> {
        let mut all = Self { dry_run: request.dry_run, ..Self::default() };
        loop {
            match send(&request) {
                Ok(part) => all.extend(part),
                Err(error) if all.runs.is_empty() => return Err(error),
                Err(error) => return Ok((all, Some(error))),
            }
            request.after = all.more_after;
            if request.after.is_none() || has_enough(&all) {
                return Ok((all, None));
            }
        }
    }

    fn extend(&mut self, next: Self) {
        self.runs.extend(next.runs);
        self.started.extend(next.started);
        self.left_out.extend(next.left_out);
        self.more_after = next.more_after;
    }

    /// Oldest event first.
    pub fn entries(&self) -> Vec<&ReplayEntry> {
        let mut entries = Vec::from_iter(self.started.iter().chain(&self.left_out));
        entries.sort_by_key(|entry| entry.event_id);
        entries
    }
}

impl ReplayRequest {
    pub fn of(EventQuery { source, r#type, unmatched, since, search }: EventQuery) -> Self {
        Self { source, r#type, unmatched, since, search, ..Self::default() }
    }

    fn query(&self) -> EventQuery {
        let Self { source, r#type, unmatched, since, search, .. } = self.clone();
        EventQuery { source, r#type, unmatched, since, search }
    }
}

impl Selection<'_> {
    /// Returns whether there is room for another.
    fn consider(&mut self, Found { stored, event, .. }: Found) -> Result<bool> {
        let (snapshot, budget) = (self.snapshot.clone(), self.service.settings.limits.budget());
        let (id, is_named, matched) =
            (stored.id, !self.request.ids.is_empty(), event.matched(&snapshot, now(), &budget));
        let is_meant = |name: &WorkflowName| self.request.workflow.as_ref().is_none_or(|only| only == name);
        let listeners = snapshot.catalog.subscribers(&stored.source).iter().filter(|(name, _)| is_meant(name));
        let is_of_interest = |it: &Workflow| self.request.workflow.is_some() || it.events.take(&stored.r#type);
        let (mut workflows, mut left_out) = (Vec::new(), Vec::new());
        for (name, definition) in listeners {
            let earlier = stored.record.matches.iter().find(|it| it.workflow == *name);
            let why = match (matched.takers.iter().find(|taker| taker.workflow == *name), earlier) {
                (_, Some(EventMatch { run: Some(run), .. })) => {
                    is_named.then(|| format!("it has started run {run} already"))
                }
                (None, _) => definition.workflow().filter(|it| is_named && is_of_interest(it)).map(|workflow| {
                    budget.refill();
                    why_not(workflow, &matched.event.scope(None, now(), &budget)).1
                }),
                _ if stored.revision.is_none() => {
                    Some("it was stored by 0.1.0, which did not record what it started".into())
                }
                _ if stored.record.is_redacted => Some("redaction has changed it; have it sent again".into()),
                (Some(Taker { keys: Err(problem), .. }), _) => Some(format!("its filter fails: {problem}")),
                (_, Some(EventMatch { reason: reason @ (Reason::Dedupe | Reason::Busy), .. })) if !is_named => {
                    Some(format!("it was dropped as {reason}; name it by its id to replay it"))
                }
                _ if self.request.only.as_ref().is_some_and(|only| !only.contains(&(id, name.clone()))) => {
                    Some("it was not among those shown; replay again to start it".into())
                }
                (Some(taker), _) => {
                    let may_repeat = earlier.is_some_and(|it| it.reason == Reason::Dedupe);
                    let is_dropped = self.request.dry_run && !may_repeat && self.would_repeat(taker, id.time())?;
                    workflows.extend((!is_dropped).then(|| name.clone()));
                    is_dropped.then(|| "it would be dropped as dedupe".into())
                }
            };
            left_out.extend(why.map(|why| (Some(name.clone()), why)));
        }
        if is_named && workflows.is_empty() && left_out.is_empty() {
            let who =
                self.request.workflow.as_ref().map_or("nothing listens".into(), |it| format!("{it} does not listen"));
            left_out.push((None, format!("{who} to {} from {}", stored.r#type, stored.source)));
        }
        self.entries += workflows.len() + left_out.len();
        self.left_out.extend(left_out.into_iter().map(|(workflow, why)| ReplayEntry {
            event_id: id,
            workflow,
            run: None,
            message: Some(snapshot.secrets.redactor.message(&why)),
        }));
        if !workflows.is_empty() {
            self.bytes += matched.event.payload.size();
            self.chosen.push((id, matched, workflows));
        }
        Ok(self.entries < MOST_ENTRIES && self.bytes < 4 * ANSWER_BYTES)
    }

    fn would_repeat(&mut self, taker: &Taker, at: Time) -> Result<bool> {
        let is_held = self.service.store.read(|tx| {
            let first = taker.delivery_key().map(|key| tx.key_holder(&key)).transpose()?.flatten();
            Ok(first.is_some() || taker.dedupe_holder(tx, at, true)?.is_some())
        })?;
        let Some(key) = taker.delivery_key().or(taker.dedupe_key()).filter(|_| !is_held) else { return Ok(is_held) };
        let is_used = self.keys.get(&key).is_some_and(|end| end.is_none_or(|end| at < end));
        self.keys.extend((!is_used).then(|| (key, taker.dedupe_window().map(|window| at + window))));
        Ok(is_used)
    }

    /// Returns the id to go on after, if there may be more.
    fn choose(&mut self, caller: &Caller) -> Result<Option<Id>> {
        let (service, request) = (self.service, self.request);
        let (query, after) = (request.query(), request.after.unwrap_or_default());
        match (request.ids.is_empty(), query == EventQuery::default()) {
            (true, true) => return Err(Error::invalid("name the events by their ids, or by a filter such as since")),
            (false, false) => return Err(Error::invalid("name the events by their ids or by filters, not both")),
            (true, false) => {
                let span = Span { after, before: Id::MAX, is_newest_first: false };
                return service.search_events(caller, &query, (span, None), |found| self.consider(found));
            }
            (false, true) => {}
        }
        let ids = request.ids.iter().map(|prefix| service.find_event(caller, prefix).map(|found| found.stored.id));
        for id in ids.collect::<Result<BTreeSet<Id>>>()?.into_iter().filter(|id| *id > after) {
            if !self.consider(service.find_event(caller, &id.to_string())?)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

impl Service {
    pub fn replay_events(&self, caller: &Caller, request: ReplayRequest) -> Result<ReplayReport> {
        self.require_in_person(caller, [], "replay events")?;
        let (snapshot, dry_run) = (self.snapshot(), request.dry_run);
        let (chosen, left_out, keys, entries, bytes) = Default::default();
        let mut selection =
            Selection { service: self, request: &request, snapshot, chosen, left_out, keys, entries, bytes };
        let more_after = selection.choose(caller)?;
        let source = request.source.as_ref().map(|name| Key::new(Kind::Source, name));
        for key in source.into_iter().chain(request.workflow.as_ref().map(Key::runnable)) {
            existing(selection.snapshot.state(), &key)?;
        }
        let workflows: BTreeSet<_> = selection.chosen.iter().flat_map(|(.., workflows)| workflows).collect();
        self.require(caller, workflows.into_iter().map(|it| Permission::workflow(it, "run")), "replay these events")?;

        let mut report = ReplayReport { dry_run, left_out: selection.left_out, more_after, ..ReplayReport::default() };
        let replay = Replay { by: caller.actor.to_string(), is_named: !request.ids.is_empty() };
        for (event_id, matched, workflows) in selection.chosen {
            let entry = |workflow, run, message| ReplayEntry { event_id, workflow: Some(workflow), run, message };
            if dry_run {
                report.started.extend(workflows.into_iter().map(|workflow| entry(workflow, None, None)));
                continue;
            }
            let (size, replay) = (matched.event.payload.size(), replay.clone());
            let saving =
                self.writer.write_value(size, move |work| work.replay_event((event_id, &matched), &workflows, &replay));
            let Some(outcomes) = saving.wait()? else {
                // The config has changed, and the next request goes by the new one.
                report.left_out.retain(|entry| entry.event_id < event_id);
                return Ok(ReplayReport { more_after: Some(Id(event_id.0 - 1)), ..report });
            };
            for EventMatch { workflow, run, message, .. } in outcomes {
                report.runs.extend(run);
                match run {
                    Some(_) => report.started.push(entry(workflow, run, None)),
                    None => report.left_out.push(entry(workflow, None, Some(message))),
                }
            }
        }
        Ok(report)
    }
}
