//! What the store keeps of each tree's syncing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::outcome::SyncFailure;
use super::status::{Applied, Attempted, Pause, Status};
use crate::base::{Json, Result, Time, is_default};
use crate::config::{Diagnostic, Draft};
use crate::model::{Key, State, SyncOutcome, Tree, TreeName};
use crate::ops::RefusedChange;
use crate::ops::report::overtaken;
use crate::plan::trees;
use crate::runtime::Work;
use crate::store::Tx;
use crate::tree::git::DEFAULT_BRANCHES;
use crate::tree::{Address, DefaultBranch, SourceId};

const ROOT_KEY: &str = "sync";
/// A declared tree's name follows it.
const TREE_KEY: &str = "sync:";
/// The record is read often, and `validate` lists every error.
const MOST_PROBLEMS: usize = 100;
const MOST_UNAPPLIED_HEADS: usize = 100;

/// Part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRecord {
    pub source: Option<SourceId>,
    pub default_branch: Option<DefaultBranch>,
    /// The last revision that came from a tree.
    pub applied: Applied,
    /// The last commit that was applied, which later ones must descend from. A rollback does not move it.
    pub base_commit: Option<String>,
    /// The heads that were found since and not applied, oldest first. A forge's merge may build on any of them.
    pub unapplied_heads: Vec<String>,
    pub failure: Option<(SyncOutcome, Attempted)>,
    pub problems: Vec<Diagnostic>,
    /// Those of the last applied tree's files.
    pub warnings: Vec<Diagnostic>,
    /// The refusals that are on record since a tree was last applied, and that still hold.
    pub refusals: Vec<RefusedChange>,
    pub reading_since: Option<Time>,
    pub pause: Option<Pause>,
    /// Where each managed hook is declared, to tell someone who tries to update it.
    pub hook_files: BTreeMap<String, String>,
    /// The submodules that the last applied tree had, which are known to hold nothing of the store's.
    pub submodules: Vec<String>,
    /// How many commits the attempted head is ahead of the last applied one.
    #[serde(skip_serializing_if = "is_default")]
    pub backlog: u64,
    /// The [stakes](State::stakes) of the last head that was read, while that is not applied.
    #[serde(skip_serializing_if = "is_default")]
    pub stakes: BTreeSet<Key>,
    /// Whether it has yet to be read as it is declared now.
    #[serde(skip_serializing_if = "is_default")]
    pub is_pending: bool,
    /// Whether it has been given another place since `base_commit`, so that history may begin anew.
    #[serde(skip_serializing_if = "is_default")]
    pub has_moved: bool,
    /// For a tree in the root's repository, the commit that gave it its folders.
    #[serde(skip_serializing_if = "is_default")]
    pub declared_in: Option<String>,
}

pub(in crate::ops) fn for_the_record(findings: &[Diagnostic], work: &Work) -> Vec<Diagnostic> {
    let redact = |text: &str| work.snapshot.secrets.redactor.text(text).into_owned();
    let redacted = findings.iter().take(MOST_PROBLEMS).map(|finding| Diagnostic {
        message: redact(&finding.message),
        source_line: finding.source_line.as_deref().map(redact),
        ..finding.clone()
    });
    redacted.collect()
}

fn key(tree: &TreeName) -> String {
    if tree.is_root() { ROOT_KEY.into() } else { format!("{TREE_KEY}{tree}") }
}

impl SyncRecord {
    pub fn load(tx: &mut Tx, state: &State, tree: &TreeName) -> Result<Self> {
        // The root's comes first, so that writers take the two in one order.
        let root: Self = tx.meta(ROOT_KEY)?.unwrap_or_default();
        if tree.is_root() {
            return Ok(root);
        }
        let record: Self = tx.meta(&key(tree))?.unwrap_or_default();
        Ok(match state.tree(tree) {
            Some(declaration) => record.placed(declaration, &root),
            None => record,
        })
    }

    /// The root's, and that of each tree that the state declares.
    pub fn load_all(tx: &mut Tx, state: &State) -> Result<BTreeMap<TreeName, Self>> {
        let root = Self::load(tx, state, &TreeName::ROOT)?;
        let mut stored = state.has_trees().then(|| tx.metas::<Self>(TREE_KEY)).transpose()?.unwrap_or_default();
        let mut all = BTreeMap::new();
        for (name, declaration) in state.trees() {
            let record = stored.remove(&*name).unwrap_or_default().placed(declaration, &root);
            all.insert(name, record);
        }
        all.insert(TreeName::ROOT, root);
        Ok(all)
    }

    /// A declared tree's source is what its declaration and the root's say now.
    fn placed(self, declaration: &Tree, root: &Self) -> Self {
        let source = Address::of_tree(declaration, root.source.clone().map(Address::from).as_ref()).map(|it| it.id);
        let default_branch =
            if declaration.git.is_some() { &self.default_branch } else { &root.default_branch }.clone();
        Self { source, default_branch, ..self }
    }

    /// Changes the record, and makes a `sync:` event if the outcome or the revision is new.
    pub fn update(
        work: &mut Work,
        tree: &TreeName,
        change: impl FnOnce(&mut Self, &mut Work) -> Result<()>,
    ) -> Result<()> {
        if !work.snapshot.state().has_tree(tree) {
            return Err(overtaken());
        }
        let before = Self::load(&mut work.tx, work.snapshot.state(), tree)?;
        let mut record = before.clone();
        change(&mut record, work)?;
        if record == before {
            return Ok(());
        }
        work.tx.set_meta(&key(tree), &record)?;
        let is_new = match (&record.failure, &before.failure) {
            (None, None) => record.applied.revision != before.applied.revision,
            (now, then) => now != then,
        };
        if is_new {
            let outcome = record.failure.as_ref().map_or(SyncOutcome::Applied, |(outcome, _)| *outcome);
            let (daemon, catalog) = (work.is_daemon(), &work.snapshot.catalog);
            // Not the catalog's, since runs would wait while all trees are searched.
            let broken = trees::broken_references(&catalog.state, |other| other == tree);
            let status = Status::of(tree, record, &mut work.tx, (catalog, &broken), daemon)?;
            work.announce_sync(tree, outcome, &Json::of(&Status { tree: Some(tree.clone()), ..status }))?;
        }
        Ok(())
    }

    /// For a revision that declares a tree, changes its declaration or removes it.
    pub(in crate::ops) fn redeclare(
        work: &mut Work,
        tree: &TreeName,
        old: Option<&Tree>,
        new: Option<&Tree>,
    ) -> Result<()> {
        let Some(new) = new else { return work.tx.delete_meta(&key(tree)) };
        Self::update(work, tree, |record, _| {
            record.is_pending = true;
            old.into_iter().for_each(|old| record.note_move(old, new));
            Ok(())
        })
    }

    pub(super) fn note_move(&mut self, old: &Tree, new: &Tree) {
        if old.lies_elsewhere_than(new) {
            (self.has_moved, self.declared_in, self.unapplied_heads) = (true, None, Vec::new());
        }
        // Nobody has judged what the last applied commit has in the other folders.
        self.base_commit.take_if(|_| new.git.is_some() && new.reaches_beyond(old));
    }

    /// A sync's finding is void if someone paused, or applied a tree by hand, after it `began`.
    pub(in crate::ops) fn check_still(&self, began: &Self) -> Result<()> {
        let is_still = self.pause.is_none() && self.applied == began.applied && self.base_commit == began.base_commit;
        if is_still { Ok(()) } else { Err(overtaken()) }
    }

    pub(in crate::ops) fn pause(&mut self, by: &str, at: Time) {
        self.pause.get_or_insert_with(|| Pause { by: by.into(), at, store_changed: false });
    }

    /// Notes the source that a daemon starts with. Naming a ref is how another default branch is chosen.
    pub fn follow(&mut self, source: &SourceId) {
        let followed = |record: &Self| record.source.as_ref().map(|it| (it.location.clone(), record.reference_for(it)));
        let before = followed(self);
        if let Some(reference) = &source.reference {
            let name = reference.strip_prefix("refs/heads/").unwrap_or(reference);
            let branch = DefaultBranch { location: source.location.clone(), name: name.into() };
            self.default_branch = DEFAULT_BRANCHES.contains(&name).then_some(branch);
        }
        self.source = Some(source.clone());
        if followed(self) != before {
            self.unapplied_heads.clear();
        }
    }

    /// The ref to fetch for a source. `None` if it names none, and no branch has been chosen for it.
    pub fn reference_for(&self, source: &SourceId) -> Option<String> {
        source.reference_or(self.default_branch.as_ref())
    }

    /// A submodule is not read, so a folder that turns into one looks as if it had been deleted.
    pub fn check_submodules(&self, submodules: &[String], stored: &State, draft: &Draft) -> Option<Diagnostic> {
        let known: BTreeSet<&String> = self.submodules.iter().collect();
        let new = submodules.iter().find(|path| !known.contains(path))?;
        let (lost, _) = stored.resources_of(&draft.tree).find(|(key, _)| !draft.state.entries.contains_key(key))?;
        Some(Diagnostic::new(format!(
            "{new:?} is a new submodule, and those are not read, so {lost} would be deleted; keep config in ordinary \
             folders, or if the deletion is meant, list the submodule in .hookwrightignore"
        )))
    }

    /// Returns the refusals that are news. A change is refused again with each commit that follows it.
    pub(super) fn note_failure(&mut self, attempt: &SyncFailure, work: &Work) -> Vec<RefusedChange> {
        let problems = for_the_record(&attempt.problems, work);
        // A folder has no commit, so other problems are the sign of another revision.
        let is_same = self.failure.as_ref().is_some_and(|(outcome, attempted)| {
            let is_edited =
                attempt.commit.is_none() && *outcome != SyncOutcome::Unreachable && self.problems != problems;
            *outcome == attempt.outcome && attempted.commit == attempt.commit && !is_edited
        });
        if !is_same {
            let revision = work.snapshot.catalog.revision + 1;
            self.failure =
                Some((attempt.outcome, Attempted { revision, commit: attempt.commit.clone(), at: work.now }));
        }
        (self.problems, self.reading_since, self.is_pending) = (problems, None, false);
        // What it waits for is still wanted while its remote is down.
        if attempt.outcome != SyncOutcome::Unreachable {
            (self.stakes, self.backlog) = (attempt.stakes.clone(), attempt.backlog);
        }
        if let Some(head) = attempt.commit.as_ref().filter(|head| !self.unapplied_heads.contains(head)) {
            self.unapplied_heads.push(head.clone());
            self.unapplied_heads.drain(..self.unapplied_heads.len().saturating_sub(MOST_UNAPPLIED_HEADS));
        }
        let news = attempt.refusals.iter().filter(|it| !self.refusals.contains(it)).cloned().collect();
        if !attempt.refusals.is_empty() {
            self.refusals = attempt.refusals.clone();
        }
        news
    }

    /// `made` is the revision, if the tree changed anything.
    pub(in crate::ops) fn note_applied(&mut self, made: Option<u64>, commit: Option<String>, by: &str, now: Time) {
        if let Some(revision) = made {
            self.applied = Applied { revision, commit: None, by: Some(by.into()), at: Some(now) };
            self.pause.iter_mut().for_each(|pause| pause.store_changed = true);
        }
        self.applied.commit = commit;
        (self.failure, self.problems, self.warnings, self.refusals, self.reading_since) = Default::default();
        (self.backlog, self.stakes, self.is_pending) = Default::default();
    }
}
