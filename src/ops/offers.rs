//! Trees that are up for applying, and which of them go into one revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::change::Afterwards;
use super::report::overtaken;
use super::{Attribution, Caller, Planned, Service, SyncRecord, for_the_record};
use crate::base::Result;
use crate::config::{Diagnostic, Diagnostics, Draft};
use crate::model::{Actor, Definition, Entry, Key, Kind, OWNER, State, TreeName};
use crate::plan::trees::{self, Joint, Part};
use crate::plan::walk::Signers;
use crate::plan::{Change, InUse, depends_on_runs};
use crate::runtime::{Catalog, Snapshot, Work};
use crate::tree::SourceId;

/// On whose word a tree is applied. A declared tree's principal always has to allow it too.
#[derive(Clone)]
pub enum Authority {
    /// Whoever asks must hold what the changes need.
    Caller,
    /// This subject must.
    Subject(String),
    /// Nobody but its principal.
    Principal,
    /// In this config, the signers of the commits were found to hold all that is needed.
    Signers { catalog: Arc<Catalog>, signers: Signers },
}

/// One version of one tree.
#[derive(Clone)]
pub struct Offer {
    pub draft: Arc<Draft>,
    /// `None` for one that is made from the store.
    pub source: Option<SourceId>,
    pub commit: Option<String>,
    pub submodules: Vec<String>,
    pub authority: Authority,
    /// The declaration that it was read by. The root has none.
    pub declaration: Option<Arc<Definition>>,
    /// Its record as of then.
    pub began: SyncRecord,
    /// For the root, the commits that have given trees their folders.
    pub declared_in: BTreeMap<TreeName, String>,
}

impl Offer {
    pub fn tree(&self) -> &TreeName {
        &self.draft.tree
    }

    /// For a tree that cannot be applied: what it has now, and of `released` what its draft plainly declares, as that
    /// is stored. `None` if that is nothing.
    pub fn keeping(stored: &State, draft: &Draft, released: &BTreeSet<Key>, began: &SyncRecord) -> Option<Self> {
        let (tree, mut state) = (&draft.tree, State::default());
        let kept =
            released.iter().filter(|key| draft.state.entries.contains_key(key) && stored.tree_of(key) != Some(tree));
        let kept = kept.filter_map(|key| {
            Some((key.clone(), Entry { tree: Some(tree.clone()), ..stored.entries.get(key)?.clone() }))
        });
        state.entries.extend(kept);
        (!state.entries.is_empty()).then(|| {
            state.entries.extend(stored.resources_of(tree).map(|(key, entry)| (key.clone(), entry.clone())));
            Self {
                draft: Draft::of_state(tree, state).into(),
                source: None,
                commit: began.applied.commit.clone(),
                submodules: Vec::new(),
                authority: Authority::Principal,
                declaration: stored.get(&tree.key()).cloned(),
                began: began.clone(),
                declared_in: BTreeMap::new(),
            }
        })
    }

    /// Who must hold what it needs, apart from its principal and its signers.
    fn actor(&self, state: &State, caller: &Actor) -> Option<Actor> {
        match &self.authority {
            Authority::Caller => Some(caller.clone()),
            Authority::Subject(subject) => {
                Some(Actor { via: (subject != OWNER).then(|| OWNER.into()), ..state.actor(subject) })
            }
            Authority::Principal | Authority::Signers { .. } => None,
        }
    }

    /// Who answers for it in the record.
    pub fn by(&self, state: &State, caller: &Actor) -> String {
        let principal = self.declaration.as_ref().and_then(|it| it.tree()).map(|tree| tree.principal.to_string());
        match &self.authority {
            Authority::Signers { signers, .. } if !signers.all.is_empty() => {
                Vec::from_iter(signers.all.iter().map(String::as_str)).join(", ")
            }
            _ => self.actor(state, caller).map(|actor| actor.to_string()).or(principal).unwrap_or_default(),
        }
    }

    fn attribution(&self, state: &State, caller: &Actor) -> Attribution {
        let source = self.source.as_ref().or(self.began.source.as_ref()).map(ToString::to_string);
        Attribution {
            commit: self.commit.clone(),
            source,
            actor: Some(self.by(state, caller)).filter(|by| !by.is_empty()),
        }
    }

    /// Whether what it was read and judged by still holds. `declaring` has the trees as they are about to be.
    fn is_current(&self, now: &Catalog, declaring: &State, in_use: &[InUse]) -> bool {
        let hash = |definition: Option<&Arc<Definition>>| definition.map(|it| it.hash.clone());
        hash(declaring.get(&self.tree().key())) == hash(self.declaration.as_ref())
            && match &self.authority {
                Authority::Signers { catalog, signers } if catalog.revision != now.revision => {
                    signers.still_hold((self.tree(), &self.draft.state), &catalog.state, &now.state, in_use)
                }
                _ => true,
            }
    }

    /// Its files' errors, if no other tree could mend them. Where there is none, that is all of them.
    pub fn errors_of(draft: &Draft, stored: &State) -> Option<Diagnostics> {
        if draft.is_sound() && (stored.has_trees() || draft.state.has_trees() || !draft.tree.is_root()) {
            return None;
        }
        Some(draft.check(stored, &stored.with_tree(&draft.tree, &draft.state))).filter(|found| !found.errors.is_empty())
    }
}

/// What is remembered of a tree once it is applied.
pub(super) struct Landing {
    pub offer: Offer,
    warnings: Vec<Diagnostic>,
    pub by: String,
    /// Whether any of its resources changes.
    has_changes: bool,
}

impl Landing {
    /// `made` is the revision, if there is one.
    pub fn made(&self, made: Option<u64>) -> Option<u64> {
        made.filter(|_| self.has_changes)
    }

    pub fn note(&self, record: &mut SyncRecord, made: Option<u64>, work: &mut Work) -> Result<()> {
        let Offer { draft, source, commit, submodules, declared_in, .. } = &self.offer;
        record.note_applied(self.made(made), commit.clone(), &self.by, work.now);
        let hooks = draft.origins().filter(|(key, _)| key.kind == Kind::Hook);
        record.hook_files = hooks.map(|(key, file)| (key.name.to_string(), file.into())).collect();
        record.submodules = submodules.clone();
        record.warnings = for_the_record(&self.warnings, work);
        if commit.is_some() && record.source.as_ref().zip(source.as_ref()).is_some_and(|(own, it)| own.is_same(it)) {
            (record.base_commit, record.has_moved) = (commit.clone(), false);
        }
        declared_in.iter().try_for_each(|(tree, commit)| {
            SyncRecord::update(work, tree, |record, _| {
                record.declared_in = Some(commit.clone());
                Ok(())
            })
        })
    }

    /// For a tree that is applied because its source says so.
    fn note_synced(&self, made: Option<u64>, work: &mut Work) -> Result<()> {
        SyncRecord::update(work, self.offer.tree(), |record, work| {
            record.check_still(&self.offer.began)?;
            record.unapplied_heads.clear();
            self.note(record, made, work)
        })
    }
}

/// Writes down a tree that the caller has applied.
pub(super) type NoteByHand = Arc<dyn Fn(&Landing, Option<u64>, &mut Work) -> Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Offers {
    /// All of these are applied, or none. The first is the one that the revision is made for.
    pub asked: Vec<Offer>,
    /// Those that go along if nothing is wrong with them, so that what passes between trees has no gap.
    pub companions: Vec<Offer>,
    /// For trees that cannot go along: each [keeps](Offer::keeping) what has been moved into it.
    pub keepers: Vec<Offer>,
    pub note_by_hand: Option<NoteByHand>,
}

impl Service {
    pub(super) fn plan_offers(
        &self,
        offers: &Offers,
        snapshot: &Snapshot,
        caller: &Caller,
        only_plan: bool,
    ) -> Result<Planned> {
        let (state, asked) = (snapshot.state(), offers.asked.len());
        let mut group = Vec::from_iter(offers.asked.iter().chain(&offers.companions));
        let heeds_runs =
            group.iter().copied().chain(&offers.keepers).any(|offer| depends_on_runs(state, &offer.draft.state));
        let in_use = if heeds_runs { self.store.read(|tx| tx.definitions_in_use())? } else { Vec::new() };
        let declaring =
            offers.asked.iter().find(|offer| offer.tree().is_root()).map_or(state, |root| &root.draft.state);
        if group.iter().any(|offer| !offer.is_current(&snapshot.catalog, declaring, &in_use)) {
            return Err(overtaken());
        }
        let mut keepers =
            Vec::from_iter(offers.keepers.iter().filter(|it| it.is_current(&snapshot.catalog, declaring, &[])));
        let (mut joint, loaded) = loop {
            let due =
                Vec::from_iter(keepers.extract_if(.., |keeper| group.iter().all(|it| it.tree() != keeper.tree())));
            group.extend(due);
            let actors = Vec::from_iter(group.iter().map(|offer| offer.actor(state, &caller.actor)));
            let parts = group.iter().zip(&actors);
            let parts =
                parts.map(|(it, actor)| Part { tree: it.tree(), wanted: &it.draft.state, actor: actor.as_ref() });
            let mut joint = trees::plan(state, &Vec::from_iter(parts), &in_use);
            let loaded = Vec::from_iter(group.iter().map(|offer| offer.draft.check(state, &joint.target)));
            for (offer, review) in group.iter().zip(&mut joint.reviews) {
                let planned = (&joint.target, &joint.changes[..]);
                review.findings.extend(self.check_secrets(snapshot, &offer.draft, planned, only_plan)?);
                if let (Authority::Signers { signers, .. }, 2..) = (&offer.authority, group.len()) {
                    let own = (offer.tree(), &offer.draft.state);
                    review.shortfalls.extend(signers.shortfalls(own, state, &joint.target, &in_use));
                }
            }
            let mut fits = (0..group.len())
                .map(|at| at < asked || loaded[at].errors.is_empty() && !joint.reviews[at].has_objections());
            if fits.clone().all(|fits| fits) {
                break (joint, loaded);
            }
            group.retain(|_| fits.next() == Some(true));
        };
        credit_signers(&mut joint, &group);

        let changed = BTreeSet::from_iter(joint.changes.iter().flat_map(Change::trees));
        let landings = group.iter().zip(&loaded).map(|(&offer, found)| Landing {
            // They go out with each `sync:` event, and the line that one is about may hold a credential.
            warnings: found.warnings.iter().map(|it| Diagnostic { source_line: None, ..it.clone() }).collect(),
            by: offer.by(state, &caller.actor),
            has_changes: changed.contains(offer.tree()),
            offer: offer.clone(),
        });
        let afterwards = afterwards(landings.collect(), offers.note_by_hand.clone());
        let mut found = Diagnostics::default();
        loaded.into_iter().take(asked).for_each(|other| found.extend(other));
        Ok(Planned {
            plan: joint.into_plan(asked),
            tree: group[0].tree().clone(),
            attributions: group
                .iter()
                .map(|offer| (offer.tree().clone(), offer.attribution(state, &caller.actor)))
                .collect(),
            drafts: offers.asked.iter().map(|offer| offer.draft.clone()).collect(),
            loaded: found,
            afterwards: Some(afterwards),
        })
    }
}

fn credit_signers(joint: &mut Joint, group: &[&Offer]) {
    for offer in group {
        let Authority::Signers { signers, .. } = &offer.authority else { continue };
        for change in &mut joint.changes {
            let is_its_own = change.tree() == *offer.tree() || change.judged_as.is_empty();
            if let Some(subjects) = signers.by_resource.get(&change.key).filter(|_| is_its_own) {
                change.judged_as.clone_from(subjects);
            }
        }
    }
}

fn afterwards(landings: Vec<Landing>, note_by_hand: Option<NoteByHand>) -> Afterwards {
    Arc::new(move |work, made| {
        landings.iter().try_for_each(|landing| match (&landing.offer.authority, &note_by_hand) {
            (Authority::Caller, Some(note)) => note(landing, made, work),
            // A keeper stands as it did.
            _ if landing.offer.source.is_none() => Ok(()),
            _ => landing.note_synced(made, work),
        })
    })
}
