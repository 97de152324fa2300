//! Fetching a repository, once for all the trees that are in it.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use parking_lot::Mutex;

use super::outcome::{Halt, MOMENT, Synced};
use super::reading::Candidate;
use super::{SyncRecord, Syncing, git_access};
use crate::base::Time;
use crate::model::TreeName;
use crate::ops::Service;
use crate::tree::git::Access;
use crate::tree::{DefaultBranch, Place, Reader};

/// Trees that have this in common share their fetches.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Root,
    Remote { url: String, reference: Option<String>, credentials: Vec<String> },
}

impl Origin {
    pub fn of(place: &Place) -> Self {
        place.remote().map_or(Self::Root, |tree| Self::Remote {
            url: place.address.id.location.clone(),
            reference: tree.reference.clone(),
            credentials: tree.texts().map(|(field, text)| format!("{field} {text}")).collect(),
        })
    }
}

/// A tree, and the hash of its declaration.
type Declared = (TreeName, Option<String>);

/// What a look at an origin has found.
pub(super) struct Look {
    pub began: Instant,
    /// `None` for a folder, which each tree reads for itself.
    pub head: Option<Head>,
    /// The trees that others have looked into, each by its declaration. Otherwise a commit that deletes something in
    /// each of them would have each load all the rest.
    loaded: Mutex<HashMap<Declared, Synced<Candidate>>>,
}

/// A look, and where its files differ from those of the one before, if that is known.
pub(super) type Fetched = (Look, Option<Vec<String>>);

pub(super) struct Head {
    pub commit: String,
    reference: Option<String>,
    access: Access,
}

impl Look {
    fn new(began: Instant, head: Option<Head>) -> Self {
        Self { began, head, loaded: Mutex::default() }
    }

    pub fn at_folder() -> Self {
        Self::new(Instant::now(), None)
    }

    /// What `load` gives, the first time that it is asked for.
    pub fn candidate(&self, place: &Place, load: impl FnOnce() -> Synced<Candidate>) -> Synced<Candidate> {
        let key = (place.tree.clone(), place.definition.as_ref().map(|it| it.hash.clone()));
        let known = self.loaded.lock().get(&key).cloned();
        known.unwrap_or_else(|| {
            let loaded = load();
            self.loaded.lock().entry(key).or_insert(loaded).clone()
        })
    }

    pub fn commit(&self) -> Option<&str> {
        self.head.as_ref().map(|head| &*head.commit)
    }

    /// Lets a reader of the same origin fetch again what it finds lost.
    pub fn share_with(&self, reader: &mut Reader) {
        if let Some((mirror, head)) = reader.mirror.as_mut().zip(self.head.as_ref()) {
            mirror.share_fetch(head.reference.as_deref(), &head.access);
        }
    }
}

impl Service {
    /// The look at a commit that was fetched before.
    pub(super) fn look_back(&self, place: &Place, record: &SyncRecord, commit: &str) -> Synced<Look> {
        let access = git_access(&self.settings, place.remote(), &self.snapshot().secrets)?;
        let head = Head { commit: commit.into(), reference: record.reference_for(&place.address.id), access };
        Ok(Look::new(Instant::now(), Some(head)))
    }

    /// `places` are of one origin. If they name no ref, the first fetch chooses the branch for good.
    pub(super) fn fetch(&self, syncing: &Syncing, places: &[Place], previous: Option<&str>) -> Synced<Fetched> {
        let (began, first, snapshot) = (Instant::now(), &places[0], self.snapshot());
        let Some(mut mirror) = syncing.reader(first, &self.settings.limits)?.mirror else {
            return Ok((Look::at_folder(), None));
        };
        let access = git_access(&self.settings, first.remote(), &snapshot.secrets)?;
        let (source, mut record) = (&first.address.id, self.sync_record(&first.tree)?);
        if first.remote().is_some() && places.len() > 1 && source.reference.is_none() {
            // A tree that joins others in a repository follows the branch that they do.
            let records = self.store.read(|tx| SyncRecord::load_all(tx, snapshot.state()))?;
            let chosen =
                places.iter().map(|it| records.get(&it.tree)?.default_branch.clone().filter(|it| it.is_of(source)));
            record.default_branch = chosen.clone().flatten().next();
            if let Some(branch) = record.default_branch.clone().filter(|_| chosen.clone().any(|it| it.is_none())) {
                self.follow_branch(places, branch)?;
            }
        }
        mirror.compact()?;
        let mut reference = record.reference_for(source);
        let commit = match &reference {
            Some(reference) => mirror.fetch(Some(reference), &access)?,
            None => {
                let choice = mirror.choose(record.base_commit.as_deref().filter(|_| !record.has_moved), &access)?;
                if let Some(name) = choice.branch {
                    let branch = DefaultBranch { location: source.location.clone(), name: name.into() };
                    reference = source.reference_or(Some(&branch));
                    self.follow_branch(places, branch)?;
                }
                choice.commit
            }
        };
        let folders = BTreeSet::from_iter(places.iter().filter_map(Place::declaration).flat_map(|it| it.paths.clone()));
        let changed = previous.map(|previous| mirror.differences(previous, &commit, &folders)).transpose()?;
        Ok((Look::new(began, Some(Head { commit, reference, access })), changed))
    }

    fn follow_branch(&self, places: &[Place], branch: DefaultBranch) -> Synced {
        self.check_sync_turn()?;
        let tree = (!places[0].tree.is_root()).then_some(&*places[0].tree);
        tracing::info!(
            tree,
            branch = branch.name,
            "following this branch until {} names another",
            if tree.is_some() { "its ref" } else { "--ref" }
        );
        // Trees in the root's repository go by the root's record.
        let keeps_own = |place: &&Place| place.tree.is_root() || place.remote().is_some();
        let trees = places.iter().filter(keeps_own).map(|place| place.tree.clone()).collect();
        self.update_each(trees, move |record, _| record.default_branch = Some(branch.clone()))
    }

    /// A replica that was frozen since it read the source may hold an old one.
    pub(super) fn check_sync_turn(&self) -> Synced {
        if self.has_sync_turn()? { Ok(()) } else { Err(Halt::Later(MOMENT)) }
    }

    /// In one transaction, and only those that are still declared.
    pub(super) fn update_each(
        &self,
        trees: Vec<TreeName>,
        change: impl Fn(&mut SyncRecord, Time) + Send + 'static,
    ) -> Synced {
        let written = self.writer.write(move |work| {
            let snapshot = work.snapshot.clone();
            trees.iter().filter(|tree| snapshot.state().has_tree(tree)).try_for_each(|tree| {
                SyncRecord::update(work, tree, |record, work| {
                    change(record, work.now);
                    Ok(())
                })
            })
        });
        written.wait().map_err(Halt::from)
    }
}
