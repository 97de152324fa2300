//! The other trees that have to change in one revision with a tree: one that takes over what it lets go of, lets go of
//! what it wants, or brings what it names.
//!
//! They are read and judged here, each as its own sync would, so nothing depends on which of them is synced first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::fetch::{Look, Origin};
use super::outcome::{Halt, MOMENT, SyncFailure, Synced};
use super::reading::{Candidate, Reading};
use super::{SyncRecord, Syncing};
use crate::base::Result;
use crate::config::Diagnostic;
use crate::model::{Key, Kind, State, SyncOutcome, TreeName};
use crate::ops::offers::{Offer, Offers};
use crate::ops::{Caller, Service};
use crate::tree::Place;

/// How long a tree waits for the root to apply the same head, if that moves trees.
const ROOT_PATIENCE: Duration = Duration::from_secs(3);

/// What came of reading another tree.
enum Found {
    /// It has nothing to do with the group.
    Unconcerned,
    Offer(Box<Offer>),
    /// It may have, but cannot be applied.
    Failure(Box<SyncFailure>),
}

struct Search<'a> {
    service: &'a Service,
    syncing: &'a Syncing,
    stored: &'a State,
    /// What the group so far lets go of, wants of others, or misses.
    dependencies: BTreeSet<Key>,
    /// By commit, where the look's head differs from it.
    differences: HashMap<String, Vec<String>>,
}

impl Service {
    /// For a tree that is being synced, at what `look` has found.
    pub(super) fn with_companions(&self, first: Offer, place: &Place, look: &Look, caller: &Caller) -> Synced<Offers> {
        let mut offers = Offers { asked: vec![first], ..Offers::default() };
        self.search(&mut offers, Some((Origin::of(place), look, caller))).map(|()| offers)
    }

    /// For trees that are applied by hand. Nothing is fetched, so only those count that the daemon has found waiting.
    pub(in crate::ops) fn add_waiting_companions(&self, offers: &mut Offers) -> Result<()> {
        if let Err(Halt::Store(error)) = self.search(offers, None) { Err(error) } else { Ok(()) }
    }

    fn search(&self, offers: &mut Offers, synced: Option<(Origin, &Look, &Caller)>) -> Synced {
        let (snapshot, first) = (self.snapshot(), offers.asked[0].clone());
        let stored = snapshot.state();
        let declaring = if first.tree().is_root() { &first.draft.state } else { stored };
        let Some(syncing) = self.syncing.as_ref().filter(|_| stored.has_trees() || declaring.has_trees()) else {
            return Ok(());
        };
        let dependencies = offers.asked.iter().flat_map(|it| stored.dependencies(it.tree(), &it.draft.state)).collect();
        let mut search = Search { service: self, syncing, stored, dependencies, differences: HashMap::new() };
        // A tree's declaration passes to no other.
        search.dependencies.retain(|key| key.kind != Kind::Tree);
        if search.dependencies.is_empty() {
            return Ok(());
        }
        let released = BTreeSet::from_iter(
            search
                .dependencies
                .iter()
                .filter(|key| stored.tree_of(key).is_some_and(|tree| tree == first.tree() || !declaring.has_tree(tree)))
                .cloned(),
        );
        let mut records = self.store.read(|tx| SyncRecord::load_all(tx, stored))?;
        let mut others = BTreeMap::new();
        for name in declaring.trees().map(|(name, _)| name).chain([TreeName::ROOT]) {
            let mut record = records.remove(&name).unwrap_or_default();
            let is_taken = offers.asked.iter().chain(&offers.companions).any(|offer| *offer.tree() == name);
            let Some(place) = self.place_of(&name, declaring).filter(|_| !is_taken) else {
                continue;
            };
            let is_moved = place.declaration().is_some_and(|tree| stored.moves(&name, tree));
            if is_moved {
                stored
                    .tree(&name)
                    .zip(place.declaration())
                    .into_iter()
                    .for_each(|(old, new)| record.note_move(old, new));
                record.declared_in = first.declared_in.get(&name).cloned();
            }
            others.insert(name, (place, record, is_moved));
        }
        // A new tree's repository gets its credentials only once whoever declared it is known to have the right.
        let may_fetch = match &synced {
            Some((.., caller)) if others.values().any(|(place, _, is_moved)| *is_moved && place.remote().is_some()) => {
                !self.plan_offers(offers, &snapshot, caller, true)?.plan.review.is_refused
            }
            _ => false,
        };
        loop {
            let known = search.dependencies.len();
            for (name, (place, record, is_moved)) in std::mem::take(&mut others) {
                let shared =
                    synced.as_ref().filter(|(origin, ..)| *origin == Origin::of(&place)).map(|(_, look, _)| *look);
                let found = match (shared, is_moved) {
                    _ if record.pause.is_some() => Found::Unconcerned,
                    (Some(look), _) => search.read_sibling(&place, &record, look)?,
                    (None, true) if may_fetch => search.read_new(&place, &record)?,
                    (None, true) => continue,
                    (None, false) => search.read_waiting(&place, &record)?,
                };
                // Whoever may not sign for the tree has no say in what it keeps.
                let is_refused = matches!(&found, Found::Failure(failure) if failure.outcome == SyncOutcome::Refused);
                let may_keep =
                    !is_moved && !is_refused && (record.pause.is_some() || !matches!(found, Found::Unconcerned));
                if let Some(look) = shared.filter(|_| may_keep && !released.is_empty()) {
                    offers.keepers.retain(|keeper| *keeper.tree() != name);
                    offers.keepers.extend(search.keeper(&place, &record, look, &first, &released)?);
                }
                let claims = || search.dependencies.iter().find(|key| stored.tree_of(key) == Some(&name));
                match found {
                    Found::Unconcerned => drop(others.insert(name, (place, record, is_moved))),
                    Found::Offer(offer) => {
                        search.dependencies.extend(stored.dependencies(offer.tree(), &offer.draft.state));
                        let is_heir = is_moved && released.iter().any(|key| offer.draft.may_declare(key));
                        if is_heir { &mut offers.asked } else { &mut offers.companions }.push(*offer);
                    }
                    Found::Failure(failure) if is_moved && let Some(key) = released.first().or_else(claims) => {
                        return Err(held_for(&name, key, &first, *failure).into());
                    }
                    Found::Failure(_) => {}
                }
            }
            if search.dependencies.len() == known {
                return Ok(());
            }
        }
    }
}

/// Whoever declares a tree and moves resources into it must not lose them to a mistake in that tree.
fn held_for(tree: &TreeName, at_stake: &Key, root: &Offer, mut failure: SyncFailure) -> SyncFailure {
    let problem = format!(
        "this declares {}, which cannot be applied, so what may be meant for it would be lost, such as {at_stake}; \
         mend the tree, or declare it in one commit and delete in another",
        tree.title()
    );
    failure.problems.retain(|it| !it.message.contains("`hookwright "));
    failure.problems.insert(0, Diagnostic::new(problem));
    SyncFailure { commit: root.commit.clone(), ..failure }
}

impl Search<'_> {
    fn read_sibling(&mut self, place: &Place, record: &SyncRecord, look: &Look) -> Synced<Found> {
        let is_as_declared = place.is_current_in(self.stored) && !record.is_pending;
        if let Some(head) = look.commit().filter(|_| is_as_declared) {
            match (&record.failure, &record.applied.commit) {
                (Some((_, attempted)), _) if attempted.commit.as_deref() == Some(head) => {
                    return self.read_waiting(place, record);
                }
                (None, Some(applied)) if !self.differs(place, applied, look)? => return Ok(Found::Unconcerned),
                _ => {}
            }
        }
        // A root that declares other trees may give what is let go of to one that is not known yet.
        let has_failed =
            record.failure.as_ref().is_some_and(|(_, attempted)| attempted.commit.as_deref() == look.commit());
        if place.tree.is_root() && !has_failed && look.began.elapsed() < ROOT_PATIENCE {
            let draft = self.candidate(place, record, look)?.map(|candidate| candidate.draft);
            if draft.is_ok_and(|draft| draft.is_sound() && self.moved_by(&draft.state).next().is_some()) {
                return Err(Halt::Later(MOMENT));
            }
        }
        self.read(place, record, look)
    }

    /// For a tree beside `giver` that may not be applied, so that a typo or a pause in it loses nothing that has been
    /// moved there. A claim from before the giver's change keeps nothing, or it could stop a deletion.
    fn keeper(
        &self,
        place: &Place,
        record: &SyncRecord,
        look: &Look,
        giver: &Offer,
        released: &BTreeSet<Key>,
    ) -> Synced<Option<Offer>> {
        let Ok(Candidate { draft, .. }) = self.candidate(place, record, look)? else { return Ok(None) };
        let mut moved =
            BTreeSet::from_iter(released.iter().filter(|key| draft.state.entries.contains_key(key)).cloned());
        if let Some(base) = giver.began.base_commit.as_ref().filter(|_| look.commit().is_some() && !moved.is_empty())
            && let Ok(before) = self.reading(place, record, look, |reading| reading.candidate(Some(base)))?
        {
            moved.retain(|key| !before.draft.state.entries.contains_key(key));
        }
        Ok(Offer::keeping(self.stored, &draft, &moved, record))
    }

    /// The trees that a root which is declared so gives a place, or takes theirs from.
    fn moved_by<'a>(&'a self, root: &'a State) -> impl Iterator<Item = TreeName> {
        let [placed, removed] = [(root, self.stored), (self.stored, root)]
            .map(|(one, other)| one.trees().filter(|(name, tree)| other.moves(name, tree)).map(|(name, _)| name));
        placed.chain(removed)
    }

    /// Whether the look's head may have other files for the tree than the commit has.
    fn differs(&mut self, place: &Place, commit: &str, look: &Look) -> Synced<bool> {
        if !self.differences.contains_key(commit) {
            let folders = BTreeSet::from_iter(self.stored.trees().flat_map(|(_, tree)| tree.paths.clone()));
            let mut reader = self.syncing.reader(place, &self.service.settings.limits)?;
            look.share_with(&mut reader);
            let mirror = reader.mirror.as_mut().zip(look.commit());
            let found = mirror.map(|(mirror, head)| mirror.differences(commit, head, &folders)).transpose()?;
            self.differences.insert(commit.into(), found.unwrap_or_default());
        }
        Ok(place.is_touched_by(&self.differences[commit], self.stored))
    }

    /// One whose last head could not be applied.
    fn read_waiting(&self, place: &Place, record: &SyncRecord) -> Synced<Found> {
        let look = match record.unapplied_heads.last() {
            _ if record.stakes.is_disjoint(&self.dependencies) => return Ok(Found::Unconcerned),
            _ if !place.address.id.is_git() => Ok(Look::at_folder()),
            Some(head) => self.service.look_back(place, record, head),
            None => return Ok(Found::Unconcerned),
        };
        look.map_or_else(failed, |look| self.read(place, record, &look))
    }

    fn read_new(&self, place: &Place, record: &SyncRecord) -> Synced<Found> {
        let fetched = self.service.fetch(self.syncing, std::slice::from_ref(place), None);
        fetched.map_or_else(failed, |(look, _)| self.read(place, record, &look))
    }

    fn reading<T>(
        &self,
        place: &Place,
        began: &SyncRecord,
        look: &Look,
        read: impl FnOnce(&mut Reading) -> T,
    ) -> Synced<T> {
        let Self { service, syncing, .. } = *self;
        let (reader, catalog) =
            (&mut syncing.reader(place, &service.settings.limits)?, service.snapshot().catalog.clone());
        look.share_with(reader);
        Ok(read(&mut Reading { service, syncing, place, reader, catalog, began }))
    }

    fn candidate(&self, place: &Place, began: &SyncRecord, look: &Look) -> Synced<Synced<Candidate>> {
        self.reading(place, began, look, |reading| look.candidate(place, || reading.candidate(look.commit())))
    }

    fn read(&self, place: &Place, began: &SyncRecord, look: &Look) -> Synced<Found> {
        let (stored, head, candidate) = (self.stored, look.commit(), self.candidate(place, began, look)?);
        if let Ok(draft) = candidate.as_ref().map(|candidate| &candidate.draft) {
            let is_own = |key: &Key| stored.tree_of(key) == Some(&place.tree);
            let is_concerned = self.dependencies.iter().any(|key| draft.may_declare(key) != is_own(key));
            // Other trees would then have a say in what becomes of the root's own, so it has to lead.
            let must_lead = || {
                let lets_go = stored.resources_of(&place.tree).any(|(key, _)| !draft.state.entries.contains_key(key));
                self.moved_by(&draft.state).any(|tree| lets_go || stored.has_tree(&tree))
            };
            if !is_concerned || place.tree.is_root() && must_lead() {
                return Ok(Found::Unconcerned);
            }
        }
        let offer = self.reading(place, began, look, |reading| {
            let offer = reading.offer(head, candidate);
            offer.or_else(|halt| head.and_then(|head| reading.offer_first_commit(head).ok()?).ok_or(halt))
        });
        offer?.map_or_else(failed, |offer| Ok(Found::Offer(offer.into())))
    }
}

fn failed(halt: Halt) -> Synced<Found> {
    if let Halt::Failure(failure) = halt { Ok(Found::Failure(failure)) } else { Err(halt) }
}
