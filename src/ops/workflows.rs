//! Listing workflows, and pausing one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::search::Search;
use super::{Caller, Page, Paging, Service};
use crate::base::Result;
use crate::model::{Key, Name, Param, Permission, RunStatus, State, TreeName, WorkflowName};
use crate::plan::edit::{self, existing};
use crate::store::Outcome;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Workflow")]
pub struct WorkflowView {
    pub name: WorkflowName,
    #[serde(default)]
    pub tree: TreeName,
    pub description: Option<String>,
    pub source: Option<Name>,
    pub params: Vec<Param>,
    pub paused: bool,
    /// In a list, how many of its runs have each status but those of an end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_runs: Option<BTreeMap<RunStatus, u64>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct WorkflowQuery {
    /// Text in the name, in any case.
    pub search: Option<String>,
}

fn view(state: &State, name: &WorkflowName) -> Result<WorkflowView> {
    let entry = existing(state, &Key::runnable(name))?;
    let workflow = entry.definition.workflow();
    Ok(WorkflowView {
        name: name.clone(),
        tree: entry.shown_under(),
        description: workflow.and_then(|it| it.description.clone()),
        source: workflow.and_then(|it| it.source.clone()),
        params: workflow.map(|it| it.params.clone()).unwrap_or_default(),
        paused: state.is_paused(name),
        live_runs: None,
    })
}

impl Service {
    /// Those that the caller may read, with the handlers.
    pub fn workflows(&self, caller: &Caller, query: &WorkflowQuery, paging: &Paging) -> Result<Page<WorkflowView>> {
        self.require_some(caller, Permission::read_all_runs(), "list workflows")?;
        let (snapshot, mut counts) = (self.snapshot(), BTreeMap::new());
        for status in RunStatus::all().filter(|status| !status.has_ended()) {
            counts.insert(status, BTreeMap::from_iter(self.store.read(|tx| tx.count_runs(status))?));
        }
        let (names, search) =
            (snapshot.state().runnables().map(|(name, _)| name), Search::of(query.search.as_deref())?);
        let names = names.filter(|name| search.as_ref().is_none_or(|search| search.is_in(name)));
        let mut names = Vec::from_iter(names.filter(|name| caller.actor.holds(&Permission::workflow(name, "read"))));
        names.sort();
        let Page { items, next } = paging.of_sorted(names.iter(), ToString::to_string);
        let with_counts = |name: &WorkflowName| {
            let live = counts.iter().map(|(status, counts)| (*status, counts.get(name).copied().unwrap_or(0)));
            Ok(WorkflowView { live_runs: Some(live.collect()), ..view(snapshot.state(), name)? })
        };
        Ok(Page { items: items.into_iter().map(with_counts).collect::<Result<_>>()?, next })
    }

    /// Those that exist, and those that do not but still have runs, as far as the caller may read them.
    pub fn known_workflows(&self, caller: &Caller) -> Result<BTreeSet<WorkflowName>> {
        let (deleted, snapshot) = (self.store.read(|tx| tx.once_deleted_workflows())?, self.snapshot());
        let all = snapshot.state().runnables().map(|(name, _)| name).chain(deleted);
        Ok(all.filter(|name| caller.actor.holds(&Permission::workflow(name, "read"))).collect())
    }

    /// Of its newest runs that have completed or failed, newest first.
    pub fn outcomes(&self, caller: &Caller, name: &WorkflowName, limit: u32) -> Result<Vec<Outcome>> {
        self.require(caller, [Permission::workflow(name, "read")], format_args!("read {name}"))?;
        self.store.read(|tx| tx.outcomes(name, limit))
    }

    /// Whoever may start it has to know its parameters.
    pub fn workflow(&self, caller: &Caller, name: &WorkflowName) -> Result<WorkflowView> {
        if !caller.actor.holds(&Permission::workflow(name, "run")) {
            self.require(caller, [Permission::workflow(name, "read")], format_args!("read {name}"))?;
        }
        view(self.snapshot().state(), name)
    }

    pub fn switch_workflow(&self, caller: &Caller, name: &WorkflowName, paused: bool) -> Result<WorkflowView> {
        let (key, verb) = (Key::runnable(name), if paused { "pause" } else { "resume" });
        self.require(
            caller,
            ["run", "register"].map(|it| Permission::workflow(name, it)),
            format_args!("{verb} {name}"),
        )?;
        self.edit(caller, format!("workflow {verb} {name}"), |state, actor| edit::pause(state, &key, paused, actor))?;
        view(self.snapshot().state(), name)
    }
}
