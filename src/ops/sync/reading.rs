//! From what a tree's source has to an offer: its files, loaded, and on whose word they are to be applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::advice::Adviser;
use super::outcome::{Halt, SyncFailure, Synced};
use super::{SyncRecord, Syncing};
use crate::config::Draft;
use crate::model::{OWNER, State, SyncOutcome};
use crate::ops::Service;
use crate::ops::offers::{Authority, Offer};
use crate::runtime::Catalog;
use crate::tree::{Contents, Place, Reader, SourceError};

/// One tree, against the config and its own record as they were when the reading began.
pub(super) struct Reading<'a> {
    pub service: &'a Service,
    pub syncing: &'a Syncing,
    pub place: &'a Place,
    pub reader: &'a mut Reader,
    pub catalog: Arc<Catalog>,
    pub began: &'a SyncRecord,
}

/// A version of the tree that has yet to be judged.
#[derive(Clone)]
pub(super) struct Candidate {
    pub draft: Arc<Draft>,
    commit: Option<String>,
    submodules: Vec<String>,
}

impl Reading<'_> {
    pub fn stored(&self) -> &State {
        &self.catalog.state
    }

    pub fn adviser(&self) -> Adviser<'_> {
        Adviser { place: self.place, stored: self.stored() }
    }

    pub fn contents(&mut self, commit: Option<&str>) -> Result<Contents, SourceError> {
        let known = if self.place.tree.is_root() { self.stored().paths_of_trees() } else { Default::default() };
        self.reader.contents(commit, &known)
    }

    pub fn candidate(&mut self, commit: Option<&str>) -> Synced<Candidate> {
        let contents = self.contents(commit).map_err(|error| Halt::at(commit, &error))?;
        Ok(self.load(commit, &contents))
    }

    pub fn load(&mut self, commit: Option<&str>, contents: &Contents) -> Candidate {
        let (commit, submodules) = (commit.map(Into::into), contents.submodules.clone());
        Candidate { draft: self.reader.loader.load(&contents.files).into(), commit, submodules }
    }

    /// `candidate` is the head's, or why there is none.
    pub fn offer(&mut self, head: Option<&str>, candidate: Synced<Candidate>) -> Synced<Offer> {
        match (head, self.place.tree.is_root()) {
            (Some(head), _) => self.offer_commit(head, candidate),
            (None, true) => {
                let subject = self.syncing.subject.as_deref().unwrap_or(OWNER);
                self.offer_as(candidate?, Authority::Subject(subject.into()))
            }
            (None, false) => self.offer_as(candidate?, Authority::Principal),
        }
    }

    pub fn check(&self, Candidate { draft, commit, submodules }: &Candidate) -> Synced {
        let (stored, commit) = (self.stored(), commit.as_deref());
        let errors = Offer::errors_of(draft, stored).map(|found| found.errors);
        if let Some(errors) = errors.or_else(|| Some(vec![self.began.check_submodules(submodules, stored, draft)?])) {
            return Err(SyncFailure::new(SyncOutcome::Invalid, commit, errors).into());
        }
        // What a team could not get applied must not be applied as the root's, when that takes its folder back.
        let folders = if draft.tree.is_root() { stored.paths_of_trees() } else { Default::default() };
        draft.news_in(folders.iter(), stored).map_or(Ok(()), |file| Err(self.adviser().stray_file(file, commit).into()))
    }

    pub fn offer_as(&self, candidate: Candidate, authority: Authority) -> Synced<Offer> {
        self.check(&candidate)?;
        Ok(self.checked_offer(candidate, authority))
    }

    pub fn checked_offer(&self, Candidate { draft, commit, submodules }: Candidate, authority: Authority) -> Offer {
        let (source, declaration) = (Some(self.place.address.id.clone()), self.place.definition.clone());
        let (began, declared_in) = (self.began.clone(), BTreeMap::new());
        Offer { draft, source, commit, submodules, authority, declaration, began, declared_in }
    }
}
