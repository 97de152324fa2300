//! The one path by which config changes: plan, authorise, and commit as one revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::after_revision::clean_up;
use super::caller::forbidden;
use super::report::{overtaken, summary};
use super::{Basis, Caller, ChangeView, Obstacle, RefusedChange, Report, Service};
use crate::base::{Error, ErrorKind, Result, side_by_side};
use crate::config::{Diagnostic, Diagnostics, Draft};
use crate::model::{Actor, Key, Permission, RunStatus, State, TreeName};
use crate::plan::reach::reach;
use crate::plan::{Change, Plan, Shortfall, Verb};
use crate::runtime::{Catalog, Snapshot, Work};
use crate::store::Revision;

/// With so many, their reach is worth a thread of its own. It takes about as long as their diffs.
const MANY_CHANGES: usize = 100;

const STORE_ID: &str = "store_id";
/// How many changes a refusal names before it only counts.
const MOST_NAMED: usize = 10;

/// More to write in the transaction that applies a plan. It is given the revision that was made, if any.
pub(super) type Afterwards = Arc<dyn Fn(&mut Work, Option<u64>) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub struct Proposal {
    /// Where the change comes from, for the record.
    pub source: String,
    /// Set for a sync: who answers for it in the record, such as the signers of its commits.
    pub on_behalf_of: Option<String>,
    /// Needed beside what the changes need.
    pub needs: Vec<Permission>,
    pub allow_mass_delete: bool,
    pub only_plan: bool,
    pub expect: Option<Basis>,
}

/// A plan, and what goes with it into the report and the store.
pub struct Planned {
    pub plan: Plan,
    /// The one that it is made for.
    pub tree: TreeName,
    /// That one, and any others that it takes in.
    pub attributions: BTreeMap<TreeName, Attribution>,
    /// Those of the trees that were asked for, for the places of findings.
    pub drafts: Vec<Arc<Draft>>,
    /// What loading those has found.
    pub loaded: Diagnostics,
    pub afterwards: Option<Afterwards>,
}

/// Where one tree's part of a revision comes from. What it leaves open is as for the whole.
#[derive(Default)]
pub struct Attribution {
    pub commit: Option<String>,
    pub source: Option<String>,
    pub actor: Option<String>,
}

fn digest(changes: &[Change]) -> String {
    let mut hasher = Sha256::new();
    for Change { key, after, .. } in changes {
        hasher.update(format!(
            "{key} {:?}\n",
            after.as_ref().map(|it| (&it.entry.definition.hash, &it.entry.tree, it.stopped))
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
        make: impl FnOnce(&Snapshot, &Caller) -> Result<Planned>,
    ) -> Result<Report> {
        if !proposal.only_plan {
            self.require_in_person(caller, [], "change config")?;
        }
        let _turn = (!proposal.only_plan).then(|| self.planning.lock());
        let snapshot = self.snapshot();
        let caller = Caller { actor: caller.actor_in(snapshot.state()), ..caller.clone() };
        let planned = make(&snapshot, &caller)?;
        let mut report = self.describe(&snapshot, &planned, &caller, proposal)?;
        (report.obstacle, report.failure) = self.obstacle(&mut report, &planned, &caller, proposal).unzip();
        if report.failure.is_none() && !proposal.only_plan {
            report.revision = self.commit(&snapshot, planned, &caller, proposal)?;
            report.applied = true;
        }
        Ok(report)
    }

    /// A change to one resource from a command, through the same checks as any other.
    pub(super) fn edit(
        &self,
        caller: &Caller,
        command: String,
        make: impl FnOnce(&State, &Actor) -> Result<Plan>,
    ) -> Result<Report> {
        let report = self.enact(caller, &Proposal { source: command, ..Proposal::default() }, |snapshot, caller| {
            let plan = make(snapshot.state(), &caller.actor)?;
            let tree = plan.changes.first().map(Change::tree).unwrap_or_default();
            // All else is still as that commit has it, and runs go on naming it.
            let commit = self.store.read(|tx| tx.last_revision_of(&tree))?.and_then(|last| last.commit);
            let attributions = [(tree.clone(), Attribution { commit, ..Attribution::default() })].into();
            let (drafts, loaded, afterwards) = Default::default();
            Ok(Planned { plan, tree, attributions, drafts, loaded, afterwards })
        });
        report?.into_result()
    }

    fn describe(&self, snapshot: &Snapshot, planned: &Planned, caller: &Caller, proposal: &Proposal) -> Result<Report> {
        let (Planned { plan, drafts, loaded, .. }, real) = (planned, caller.real(snapshot.state()).actor);
        // Someone who may not read the config could otherwise see all of it in the refusal of an empty tree, and what
        // is new in the daemon's source in the refusal of that. Nobody reads a sync's diffs.
        let reader = proposal.on_behalf_of.is_none().then_some(&real);
        let is_asked_for = |tree: &TreeName| *tree == planned.tree || drafts.iter().any(|draft| draft.tree == *tree);
        let is_shown = |change: &&Change| change.trees().any(|tree| is_asked_for(&tree) || real.may_read(&tree));
        let beyond: BTreeMap<&Key, &Shortfall> = plan.review.shortfalls.iter().map(|it| (&it.key, it)).collect();
        let (live_runs, mut findings) = (self.live_runs(&plan.changes)?, plan.review.findings.clone());
        let changes =
            plan.changes.iter().filter(is_shown).map(|Change { key, before, after, needs, missing, .. }| {
                let live_runs = live_runs.get(key).copied().unwrap_or(0);
                if live_runs > 0 {
                    let runs =
                        if live_runs == 1 { "1 live run stays".into() } else { format!("{live_runs} live runs stay") };
                    findings.warnings.push(Diagnostic::about(key, format!("{runs} on the old definition")));
                }
                let missing =
                    BTreeSet::from_iter(missing.iter().chain(beyond.get(key).into_iter().flat_map(|it| &it.missing)));
                let view = ChangeView::new(key, [before.as_ref(), after.as_ref()], reader);
                ChangeView { needs: strings(needs), missing: strings(missing), live_runs, ..view }
            });
        let states = [snapshot.state(), &plan.target];
        let find_reach =
            || reader.map(|it| reach(states, &plan.changes, it, &self.settings.limits)).unwrap_or_default();
        let (changes, reach) = match reader.is_some() && plan.changes.len() >= MANY_CHANGES {
            true => side_by_side(|| changes.collect(), find_reach)?,
            false => (changes.collect(), find_reach()),
        };
        let said: BTreeSet<&str> = loaded.warnings.iter().map(|warning| &*warning.message).collect();
        findings.warnings.retain(|warning| !said.contains(&*warning.message));
        // They come from the same fault, which loading has put more exactly.
        findings.errors.retain(|_| loaded.errors.is_empty());
        findings.errors.extend(plan.review.conflicts.iter().cloned());
        findings.errors.extend(plan.review.shortfalls.iter().map(Shortfall::finding));
        let fatal: BTreeSet<String> = findings.errors.iter().map(|error| error.message.clone()).collect();
        drafts.iter().for_each(|draft| draft.locate(findings.iter_mut()));
        findings.warnings.splice(..0, loaded.warnings.iter().filter(|it| !fatal.contains(&it.message)).cloned());
        findings.errors.splice(..0, loaded.errors.iter().cloned());

        let missing = lacking(plan, caller, proposal);
        let (revision, store) = self.store.read(|tx| {
            let newest =
                planned.attributions.keys().map(|tree| Ok(tx.last_revision_of(tree)?.map_or(0, |it| it.revision)));
            Ok((newest.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0), tx.meta(STORE_ID)?))
        })?;
        Ok(Report {
            reach,
            changes,
            errors: findings.errors,
            warnings: findings.warnings,
            actor: caller.actor.to_string(),
            missing: strings(BTreeSet::from_iter(missing.iter().chain(beyond.values().flat_map(|it| &it.missing)))),
            basis: Basis { store, revision: revision.min(snapshot.catalog.revision), digest: digest(&plan.changes) },
            commit: planned.attributions.get(&planned.tree).and_then(|it| it.commit.clone()),
            ..Report::default()
        })
    }

    fn live_runs(&self, changes: &[Change]) -> Result<BTreeMap<Key, u64>> {
        let mut counts = BTreeMap::new();
        let replaced = changes.iter().filter(|change| change.before.is_some() && !change.is_only_handed_over());
        let replaced = BTreeSet::from_iter(replaced.filter_map(|change| change.key.workflow_name()));
        if !replaced.is_empty() {
            for status in RunStatus::all().filter(|status| !status.has_ended()) {
                let runs = self.store.read(|tx| tx.count_runs(status))?;
                for (workflow, count) in runs.into_iter().filter(|(workflow, _)| replaced.contains(workflow)) {
                    *counts.entry(Key::runnable(&workflow)).or_default() += count;
                }
            }
        }
        Ok(counts)
    }

    /// What stands in the way, which is also put among the report's errors.
    fn obstacle(
        &self,
        report: &mut Report,
        planned: &Planned,
        caller: &Caller,
        proposal: &Proposal,
    ) -> Option<(Obstacle, Error)> {
        let (Plan { changes, review, .. }, applies) = (&planned.plan, !proposal.only_plan);
        let (actor, missing) = (caller.actor.to_string(), Vec::from_iter(lacking(&planned.plan, caller, proposal)));
        let mut refuse = |actor: &str, action: String, missing: &[Permission]| {
            if applies && proposal.on_behalf_of.is_none() {
                return self.refuse_on(Some(&planned.tree), actor, action, missing);
            }
            let error = forbidden(actor, &action, missing);
            report.refusals.push(RefusedChange { signer: actor.into(), action, missing: strings(missing) });
            error
        };
        let (obstacle, failure) =
            if let Some(problem) = proposal.expect.as_ref().and_then(|expected| staleness(expected, &report.basis)) {
                (Obstacle::Stale, Error::conflict(format!("the plan is stale: {problem}; make a new one")))
            } else if applies && !missing.is_empty() {
                let refused = changes.iter().filter(|it| !it.missing.is_empty()).map(|it| (it.verb(), &it.key));
                (Obstacle::Actor, refuse(&actor, refused_action(refused, proposal), &missing))
            } else if let Some(Shortfall { subject, .. }) = review.shortfalls.first() {
                let its = review.shortfalls.iter().filter(|other| other.subject == *subject);
                let missing = Vec::from_iter(BTreeSet::from_iter(its.clone().flat_map(|it| it.missing.clone())));
                let action = refused_action(its.map(|it| (it.verb, &it.key)), proposal);
                return Some((Obstacle::Shortfall, refuse(subject, action, &missing)));
            } else if !review.conflicts.is_empty() {
                refuse(&actor, refused_takeover(&review.conflicts), &[]);
                return Some((Obstacle::Conflict, summary(ErrorKind::Conflict, &report.errors)));
            } else if !report.errors.is_empty() {
                return Some((Obstacle::Errors, summary(ErrorKind::Invalid, &report.errors)));
            } else {
                let problem = review.mass_delete.as_ref().filter(|_| !proposal.allow_mass_delete)?;
                if !applies {
                    report.warnings.push(Diagnostic::new(problem));
                    return None;
                }
                refuse(&actor, format!("apply {}: {problem}", proposal.source), &[]);
                (Obstacle::MassDelete, Error::conflict(problem))
            };
        report.errors.push(Diagnostic::new(&failure.message));
        Some((obstacle, failure))
    }

    fn commit(&self, base: &Snapshot, planned: Planned, caller: &Caller, proposal: &Proposal) -> Result<Option<u64>> {
        let Planned { plan: Plan { changes, target, .. }, tree, mut attributions, afterwards, .. } = planned;
        let base = base.catalog.revision;
        let mut revision = Revision {
            revision: base + 1,
            created_at: Default::default(),
            actor: proposal.on_behalf_of.clone().unwrap_or_else(|| caller.actor.to_string()),
            source: proposal.source.clone(),
            commit: attributions.remove(&tree).and_then(|it| it.commit),
            created: 0,
            updated: 0,
            deleted: 0,
            tree: tree.clone(),
        };
        let mut parts = BTreeMap::from([(tree, revision.clone())]);
        let blank = revision.clone();
        for change in &changes {
            count(&mut revision, change);
            for tree in change.trees() {
                let part = parts.entry(tree.clone()).or_insert_with(|| {
                    let (Attribution { commit, source, actor }, whole) =
                        (attributions.remove(&tree).unwrap_or_default(), blank.clone());
                    Revision {
                        tree,
                        commit,
                        source: source.unwrap_or(whole.source),
                        actor: actor.unwrap_or(whole.actor),
                        ..whole
                    }
                });
                count(part, change);
            }
        }
        let mut parts = Vec::from_iter(parts.into_values());
        // Built here, so that the writer is not kept from runs.
        let catalog = (!changes.is_empty()).then(|| Arc::new(Catalog::new(base + 1, target)));
        let written = self.writer.write(move |work| {
            if work.snapshot.catalog.revision != base {
                return Err(overtaken());
            }
            if let Some(catalog) = &catalog {
                parts.iter_mut().chain([&mut revision]).for_each(|it| it.created_at = work.now);
                work.tx.add_revision(&revision, &parts, &changes)?;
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

fn count(revision: &mut Revision, change: &Change) {
    match change.verb() {
        Verb::Create => revision.created += 1,
        Verb::Update => revision.updated += 1,
        Verb::Delete => revision.deleted += 1,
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

/// What the caller lacks.
fn lacking(plan: &Plan, caller: &Caller, proposal: &Proposal) -> BTreeSet<Permission> {
    plan.changes.iter().flat_map(|change| change.missing.clone()).chain(caller.actor.lacks(&proposal.needs)).collect()
}

fn refused_takeover(conflicts: &[Diagnostic]) -> String {
    let keys = conflicts.iter().filter_map(|conflict| conflict.about.as_ref()).take(MOST_NAMED);
    format!("declare what another tree has: {}", Vec::from_iter(keys.map(Key::to_string)).join(", "))
}

fn refused_action<'a>(refused: impl Iterator<Item = (Verb, &'a Key)>, proposal: &Proposal) -> String {
    let mut actions: Vec<String> = refused.map(|(verb, key)| format!("{verb} {key}")).collect();
    if actions.len() > MOST_NAMED {
        let more = format!("and make {} more changes", actions.len() - MOST_NAMED);
        actions.splice(MOST_NAMED.., [more]);
    }
    if actions.is_empty() { format!("apply {}", proposal.source) } else { actions.join(", ") }
}
