//! Going back to what a tree had at an earlier revision.

use std::sync::Arc;

use super::offers::{Authority, NoteByHand, Offer, Offers};
use super::{ApplyOptions, Caller, Proposal, Report, Service, SyncRecord};
use crate::base::Result;
use crate::config::{Diagnostic, Draft};
use crate::model::{Entry, Kind, Permission, State, TreeName};

impl Service {
    /// Applies the resources that the tree had after revision `number`, and pauses its syncing so that the source does
    /// not undo that.
    pub fn rollback(&self, caller: &Caller, tree: &TreeName, number: u64, options: ApplyOptions) -> Result<Report> {
        self.require_on(tree, caller, Permission::steer_tree(tree), &format!("roll back to revision {number}"))?;
        let began = self.declared_record(tree)?;
        self.stored_revision(number)?;
        let (then, last) = self.store.read(|tx| Ok((tx.state_at(number)?, tx.revisions_of(tree, number, 1)?.pop())))?;
        let note: NoteByHand = Arc::new(|landing, made, work| {
            SyncRecord::update(work, landing.offer.tree(), |record, work| {
                record.pause(&landing.by, work.now);
                let commit = if made.is_some() { &landing.offer.commit } else { &record.applied.commit }.clone();
                record.note_applied(made, commit, &landing.by, work.now);
                Ok(())
            })
        });
        let proposal = Proposal { source: format!("rollback to revision {number}"), ..options.proposal() };
        self.enact(caller, &proposal, |snapshot, caller| {
            let (wanted, kept) = restored(tree, then, snapshot.state());
            let offer = Offer {
                draft: Draft::of_state(tree, wanted).into(),
                source: None,
                commit: last.and_then(|last| last.commit),
                submodules: Vec::new(),
                authority: Authority::Caller,
                declaration: snapshot.state().get(&tree.key()).cloned(),
                began,
                declared_in: Default::default(),
            };
            let offers = Offers { asked: vec![offer], note_by_hand: Some(note), ..Offers::default() };
            let mut planned = self.plan_offers(&offers, snapshot, caller, options.dry_run)?;
            planned.plan.review.findings.warnings.extend(kept);
            Ok(planned)
        })
    }
}

/// What the tree is to have, and a warning for each resource that has changed hands since and stays as it is.
fn restored(tree: &TreeName, then: State, now: &State) -> (State, Vec<Diagnostic>) {
    let declaring = if tree.is_root() { &then } else { now };
    let (mut wanted, mut kept) = (State::default(), Vec::new());
    // An old secret may have been replaced because it had leaked.
    for (key, entry) in then.entries.iter().filter(|(key, _)| key.kind != Kind::Secret) {
        let is_restored = match now.entries.get(key).map(|now| now.tree.as_ref()) {
            None => entry.belongs_to(tree),
            // A hook that is unmanaged now is left alone. One that was then, and has since been adopted, goes back.
            Some(None) => false,
            Some(Some(own)) if own == tree && !entry.is_managed() => true,
            Some(Some(holder)) if !entry.belongs_to(tree) && (holder == tree || !declaring.has_tree(holder)) => {
                // It was there then, so going back must not delete it.
                let (from, to) = (entry.shown_under().title(), tree.title());
                kept.push(Diagnostic::about(key, format!("it was of {from} then, and stays as it is in {to}")));
                wanted.entries.insert(key.clone(), Entry { tree: Some(tree.clone()), ..now.entries[key].clone() });
                false
            }
            Some(Some(other)) if other != tree && entry.belongs_to(tree) && declaring.has_tree(other) => {
                kept.push(Diagnostic::about(key, format!("it has passed to {}, and stays as it is", other.title())));
                false
            }
            Some(Some(_)) => entry.belongs_to(tree),
        };
        wanted.entries.extend(is_restored.then(|| (key.clone(), Entry { tree: Some(tree.clone()), ..entry.clone() })));
    }
    for (key, entry) in now.of_kind(Kind::Secret) {
        let comes_back = then.entries.contains_key(key) && !declaring.has_tree(&entry.shown_under());
        let entry = (entry.belongs_to(tree) || comes_back).then(|| Entry { tree: Some(tree.clone()), ..entry.clone() });
        wanted.entries.extend(entry.map(|entry| (key.clone(), entry)));
    }
    (wanted, kept)
}
