//! The one path by which config changes: plan, authorise, and commit as one revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::caller::forbidden;
use super::replay::Replayed;
use super::{Caller, RefusedChange, Service};
use crate::base::{Error, ErrorKind, Id, Result};
use crate::config::{Diagnostic, Diagnostics, Loaded};
use crate::model::{Key, Kind, Permission, RunStatus, WorkflowName};
use crate::plan::{self, Change, Plan, Verb, Version};
use crate::runtime::{Catalog, Snapshot, Work};
use crate::store::Revision;

const STORE_ID: &str = "store_id";
/// How many changes a refusal names before it only counts.
const MOST_NAMED: usize = 10;

/// What a plan was made against, and what it came to. An apply that is given one does exactly that plan, or nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Basis {
    /// Null until the store has a revision.
    pub store: Option<String>,
    pub revision: u64,
    /// A hash of the changes.
    pub digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct ChangeView {
    pub action: Verb,
    pub kind: Kind,
    pub name: String,
    /// Each line starts with `+ `, `- ` or two spaces.
    pub diff: String,
    pub needs: Vec<String>,
    pub missing: Vec<String>,
    /// How many live runs will stay on the definition that this replaces.
    pub live_runs: u64,
}

impl ChangeView {
    pub(super) fn new(key: &Key, before: Option<&Version>, after: Option<&Version>) -> Self {
        let (action, diff) = (Verb::between(before, after), plan::diff(before, after));
        Self {
            action,
            kind: key.kind,
            name: key.name.to_string(),
            diff,
            needs: Vec::new(),
            missing: Vec::new(),
            live_runs: 0,
        }
    }
}

/// The answer to a plan or an apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub changes: Vec<ChangeView>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// Whose permissions it was judged by.
    pub actor: String,
    /// Every permission that the actor lacks for it.
    pub missing: Vec<String>,
    pub basis: Basis,
    pub commit: Option<String>,
    pub applied: bool,
    /// The revision that it made, if it was applied and changed anything.
    pub revision: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Vec<Replayed>>,
    /// Why it was not applied.
    #[serde(skip)]
    pub failure: Option<Error>,
    /// What a sync has to put on record, unless it has before.
    #[serde(skip)]
    pub refusals: Vec<RefusedChange>,
}

impl Report {
    pub(super) fn unloadable(Diagnostics { errors, warnings }: Diagnostics) -> Self {
        Self { failure: Some(summary(ErrorKind::Invalid, &errors)), errors, warnings, ..Self::default() }
    }

    pub(super) fn into_result(self) -> Result<Self> {
        self.failure.clone().map_or(Ok(self), Err)
    }
}

fn summary(kind: ErrorKind, errors: &[Diagnostic]) -> Error {
    let more = if errors.len() > 1 { format!(" (and {} more errors)", errors.len() - 1) } else { String::new() };
    Error::new(kind, format!("{}{more}", errors.first().map(Diagnostic::to_string).unwrap_or_default()))
}

/// More to write in the transaction that applies a plan. It is given the revision that was made, if any.
type Afterwards = Arc<dyn Fn(&mut Work, Option<u64>) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub struct Proposal<'a> {
    /// Where the change comes from, for the record.
    pub source: String,
    pub commit: Option<String>,
    /// The tree, if it is one, for its warnings and for the places of findings.
    pub loaded: Option<&'a Loaded>,
    /// Set for a sync: who answers for it in the record, such as the signers of its commits.
    pub on_behalf_of: Option<String>,
    /// Needed beside what the changes need.
    pub needs: Vec<Permission>,
    pub allow_mass_delete: bool,
    pub only_plan: bool,
    pub expect: Option<Basis>,
    pub afterwards: Option<Afterwards>,
}

fn digest(changes: &[Change]) -> String {
    let mut hasher = Sha256::new();
    for Change { key, after, .. } in changes {
        hasher.update(format!(
            "{key} {:?}\n",
            after.as_ref().map(|it| (&it.entry.definition.hash, it.entry.managed, it.stopped))
        ));
    }
    hex::encode(hasher.finalize())
}

fn strings<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> Vec<String> {
    permissions.into_iter().map(Permission::to_string).collect()
}

impl Service {
    /// `make` is given the current config and the caller's permissions in it.
    pub fn enact(
        &self,
        caller: &Caller,
        proposal: &Proposal,
        make: impl FnOnce(&Catalog, &Caller) -> Result<Plan>,
    ) -> Result<Report> {
        if !proposal.only_plan {
            self.require_in_person(caller, [], "change config")?;
        }
        let _turn = (!proposal.only_plan).then(|| self.planning.lock());
        let snapshot = self.snapshot();
        let caller = Caller { actor: caller.actor_in(snapshot.state()), ..caller.clone() };
        let mut plan = make(&snapshot.catalog, &caller)?;
        if plan::depends_on_runs(snapshot.state(), &plan.target) {
            plan.heed_runs(snapshot.state(), &self.store.read(|tx| tx.definitions_in_use())?, &caller.actor);
        }
        let mut report = self.describe(&snapshot, &plan, &caller, proposal)?;
        report.failure = self.obstacle(&mut report, &plan, &caller, proposal);
        if report.failure.is_none() && !proposal.only_plan {
            report.revision = self.commit(&snapshot, plan, &caller, proposal)?;
            report.applied = true;
        }
        Ok(report)
    }

    fn describe(&self, snapshot: &Snapshot, plan: &Plan, caller: &Caller, proposal: &Proposal) -> Result<Report> {
        // Someone who may not read the config could otherwise see all of it in the refusal of an empty tree, and what
        // is new in the daemon's source in the refusal of that.
        let may_read = caller.real(snapshot.state()).actor.holds(&Permission::sync("read"));
        let live_runs = self.live_runs(&plan.changes)?;
        let mut findings = plan.findings.clone();
        let changes = plan.changes.iter().map(|Change { key, before, after, needs, missing, .. }| {
            let mut view = ChangeView::new(key, before.as_ref(), after.as_ref());
            if !may_read {
                view.diff.clear();
            }
            view.live_runs = live_runs.get(key).copied().unwrap_or(0);
            if view.live_runs > 0 {
                let runs = if view.live_runs == 1 {
                    "1 live run stays".into()
                } else {
                    format!("{} live runs stay", view.live_runs)
                };
                findings.warnings.push(Diagnostic::about(key, format!("{runs} on the old definition")));
            }
            ChangeView { needs: strings(needs), missing: strings(missing), ..view }
        });
        let changes = changes.collect();
        findings.extend(self.check_secrets(snapshot, plan, proposal)?);
        if let Some(loaded) = proposal.loaded {
            let said: BTreeSet<&str> = loaded.diagnostics.warnings.iter().map(|warning| &*warning.message).collect();
            let fatal: BTreeSet<String> = findings.errors.iter().map(|error| error.message.clone()).collect();
            findings.warnings.retain(|warning| !said.contains(&*warning.message));
            loaded.locate(&mut findings);
            let first = loaded.diagnostics.warnings.iter().filter(|warning| !fatal.contains(&warning.message));
            findings.warnings.splice(..0, first.cloned());
        }
        let beside = caller.actor.lacks(&proposal.needs);
        let missing: BTreeSet<&Permission> =
            plan.changes.iter().flat_map(|change| &change.missing).chain(&beside).collect();
        let store = self.store.read(|tx| tx.meta(STORE_ID))?;
        Ok(Report {
            changes,
            errors: findings.errors,
            warnings: findings.warnings,
            actor: caller.actor.to_string(),
            missing: strings(missing),
            basis: Basis { store, revision: snapshot.catalog.revision, digest: digest(&plan.changes) },
            commit: proposal.commit.clone(),
            ..Report::default()
        })
    }

    fn live_runs(&self, changes: &[Change]) -> Result<BTreeMap<Key, u64>> {
        let mut counts = BTreeMap::new();
        if changes.iter().any(|change| change.before.is_some() && change.key.workflow_name().is_some()) {
            for status in RunStatus::all().filter(|status| !status.has_ended()) {
                for (workflow, count) in self.store.read(|tx| tx.count_runs(status))? {
                    *counts.entry(Key::runnable(&workflow)).or_default() += count;
                }
            }
        }
        Ok(counts)
    }

    /// What stands in the way, which is also put among the report's errors.
    fn obstacle(&self, report: &mut Report, plan: &Plan, caller: &Caller, proposal: &Proposal) -> Option<Error> {
        let applies = !proposal.only_plan;
        let mut refuse = |action: String, missing: &[Permission]| {
            if proposal.on_behalf_of.is_none() {
                return self.refuse(&caller.actor, action, missing);
            }
            let error = forbidden(&caller.actor, &action, missing);
            report.refusals.push(RefusedChange { signer: caller.actor.to_string(), action, missing: strings(missing) });
            error
        };
        let failure =
            if let Some(problem) = proposal.expect.as_ref().and_then(|expected| staleness(expected, &report.basis)) {
                Error::conflict(format!("the plan is stale: {problem}; make a new one"))
            } else if applies && !report.missing.is_empty() {
                let missing: Vec<Permission> =
                    report.missing.iter().map(|permission| Permission::of(&[permission])).collect();
                refuse(refused_action(plan, proposal), &missing)
            } else if !report.errors.is_empty() {
                return Some(summary(ErrorKind::Invalid, &report.errors));
            } else {
                let problem = plan.mass_delete.as_ref().filter(|_| !proposal.allow_mass_delete)?;
                if !applies {
                    report.warnings.push(Diagnostic::new(problem));
                    return None;
                }
                refuse(format!("apply {}: {problem}", proposal.source), &[]);
                Error::conflict(problem)
            };
        report.errors.push(Diagnostic::new(&failure.message));
        Some(failure)
    }

    fn commit(&self, base: &Snapshot, plan: Plan, caller: &Caller, proposal: &Proposal) -> Result<Option<u64>> {
        let (Plan { changes, target, .. }, base) = (plan, base.catalog.revision);
        let count = |verb| changes.iter().filter(|change| change.verb() == verb).count() as u64;
        let mut revision = Revision {
            revision: base + 1,
            created_at: Default::default(),
            actor: proposal.on_behalf_of.clone().unwrap_or_else(|| caller.actor.to_string()),
            source: proposal.source.clone(),
            commit: proposal.commit.clone(),
            created: count(Verb::Create),
            updated: count(Verb::Update),
            deleted: count(Verb::Delete),
        };
        // Built here, so that the writer is not kept from runs.
        let catalog = (!changes.is_empty()).then(|| Arc::new(Catalog::new(base + 1, target)));
        let afterwards = proposal.afterwards.clone();
        let written = self.writer.write(move |work| {
            if work.snapshot.catalog.revision != base {
                return Err(Error::conflict("the config changed while this was planned; try again"));
            }
            if let Some(catalog) = &catalog {
                revision.created_at = work.now;
                work.tx.add_revision(&revision, &changes)?;
                work.set_catalog(catalog.clone());
                work.take_in_secrets_of(&changes)?;
                clean_up(work, &changes)?;
                if base == 0 {
                    work.tx.set_meta(STORE_ID, &format!("{:032x}", rand::random::<u128>()))?;
                }
            }
            let made = catalog.as_ref().map(|catalog| catalog.revision);
            afterwards.as_ref().map_or(Ok(()), |afterwards| afterwards(work, made)).map(|()| made)
        });
        written.wait()
    }
}

/// What must not outlast a resource as it was, or enabling or declaring it again would bring it back.
fn clean_up(work: &mut Work, changes: &[Change]) -> Result<()> {
    let queued = work.tx.count_runs(RunStatus::Queued)?.into_iter().map(|(workflow, _)| workflow).collect();
    changes.iter().try_for_each(|change| clean_up_after(work, change, &queued))?;
    let changes_authority = changes.iter().any(|change| matches!(change.key.kind, Kind::Principal | Kind::Role));
    if changes_authority { super::access::close_ended_sessions(work) } else { Ok(()) }
}

/// `queued` are the workflows that have runs in a queue.
fn clean_up_after(work: &mut Work, change: &Change, queued: &BTreeSet<WorkflowName>) -> Result<()> {
    let Change { key, before, after, .. } = change;
    if let Some(workflow) = key.workflow_name().filter(|_| before.as_ref().is_some_and(|it| it.stopped))
        && !work.snapshot.state().is_paused(&workflow)
    {
        work.resume_workflow(&workflow)?;
    }
    match key.kind {
        Kind::Hook if before.is_some() && !work.snapshot.state().is_firing(key) => {
            let reason = crate::engine::hooks::why_silent(work.snapshot.state(), key);
            work.tx.kill_backlog(&key.name, reason)
        }
        Kind::Principal if after.is_none() => {
            let tokens = work.snapshot.tokens.values().filter(|token| *token.subject == *key.name);
            let tokens: Vec<Id> = tokens.map(|token| token.id).collect();
            work.delete_tokens(&tokens)
        }
        Kind::Connection => {
            let connection = after.as_ref().and_then(|it| it.entry.definition.connection());
            connection.is_none_or(|it| it.rate_limit.is_none()).then(|| work.tx.delete_pace(&key.name)).transpose()?;
            after.is_none().then(|| work.tx.set_last_failed_call(&key.name, None)).transpose()?;
            if after.is_none() { work.end_hold(&key.name) } else { Ok(()) }
        }
        Kind::Source => work.reset_cron(&key.name),
        Kind::Workflow => {
            let Some(name) = key.workflow_name() else { return Ok(()) };
            let sides = [before, after].map(|it| it.as_ref()?.entry.definition.workflow());
            let [old, new] = sides.map(|it| it?.concurrency.as_ref());
            // While a workflow does not exist, each of its runs goes by the limit of its own definition.
            let is_updated = before.is_some() && after.is_some();
            if old != new || (!is_updated && queued.contains(&name)) {
                work.regroup(&name)?;
            }
            let [old, new] = sides.map(|it| it?.debounce.as_ref());
            let has_changed = after.is_some() && queued.contains(&name) && (old != new || !is_updated);
            if has_changed { work.end_debounces(&name) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

fn staleness(expected: &Basis, actual: &Basis) -> Option<String> {
    if expected.store.is_some() && expected.store != actual.store {
        Some("it was made for another store".into())
    } else if expected.revision != actual.revision {
        Some(format!("it was made at revision {}, and the store is at {}", expected.revision, actual.revision))
    } else {
        (expected.digest != actual.digest).then(|| "its source has changed".into())
    }
}

fn refused_action(plan: &Plan, proposal: &Proposal) -> String {
    let refused = plan.changes.iter().filter(|change| !change.missing.is_empty());
    let mut actions: Vec<String> = refused.map(|change| format!("{} {}", change.verb(), change.key)).collect();
    if actions.len() > MOST_NAMED {
        let more = format!("and make {} more changes", actions.len() - MOST_NAMED);
        actions.splice(MOST_NAMED.., [more]);
    }
    if actions.is_empty() { format!("apply {}", proposal.source) } else { actions.join(", ") }
}
