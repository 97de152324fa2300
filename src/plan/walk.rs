//! Judges a run of commits, each by who signed it.
//!
//! The walk keeps the state that has been *granted* so far. A commit's change to a resource is carried into it only
//! if it starts from the granted definition and its signer holds what it needs. So a later commit by an admin does not
//! launder an earlier one, and reverting a bad commit clears it.

mod branch;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

pub use self::branch::Branch;
use super::rights::Rights;
use super::{InUse, Shortfall, Verb};
use crate::base::Time;
use crate::model::key::{Signature, Verdict};
use crate::model::{Actor, Key, Kind, Permission, Principal, State, TreeName};

/// What a commit claims about itself. Only the signature proves anything.
pub struct Claims<'a> {
    pub id: &'a str,
    pub parents: &'a [String],
    /// The first line of its message.
    pub subject: &'a str,
    pub author_email: &'a str,
    pub signature: Option<&'a Signature>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub commit: String,
    pub signer: String,
    pub missing: Vec<Permission>,
    /// The commit is a forge's merge, but not known to be into the followed branch.
    pub is_unplaced_merge: bool,
}

/// Who a commit is judged as.
struct Signer {
    actor: Actor,
    is_unplaced_merge: bool,
}

impl From<Actor> for Signer {
    fn from(actor: Actor) -> Self {
        Self { actor, is_unplaced_merge: false }
    }
}

pub struct Walk<'a> {
    stored: &'a State,
    tree: TreeName,
    /// To be set before the first commit for which that [matters](super::depends_on_runs).
    pub in_use: Option<Vec<InUse>>,
    branch: Branch,
    granted: Cow<'a, State>,
    /// The state as of the last commit that loaded.
    previous: Cow<'a, State>,
    /// The commits since then, all of whose signers answer for the next changes.
    answerable: Vec<(String, Signer)>,
    objections: BTreeMap<Key, Vec<Objection>>,
    signers: Signers,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signers {
    /// Those of the commits that changed something.
    pub all: BTreeSet<String>,
    /// The subjects that the last change to each resource was judged as.
    pub by_resource: BTreeMap<Key, Vec<String>>,
    /// For each tree, the commit in which it was granted its place.
    pub placed_in: BTreeMap<TreeName, String>,
    /// Their subjects, and the forges that vouched for them.
    relied_on: BTreeSet<String>,
}

impl Signers {
    /// Whether what was granted to `tree` in the state `then` would be in `now`, after other trees have changed.
    pub fn still_hold(&self, (tree, wanted): (&TreeName, &State), then: &State, now: &State, in_use: &[InUse]) -> bool {
        let [target_then, target_now] = [then, now].map(|state| state.with_tree(tree, wanted));
        let (rights_then, rights_now) =
            (Rights::new(then, &target_then, in_use), Rights::new(now, &target_now, in_use));
        let is_as_before = |subject: &String| {
            let key = Key::new(Kind::Principal, subject);
            then.entries.get(&key) == now.entries.get(&key) && then.actor(subject) == now.actor(subject)
        };
        let changed = now.differences(&target_now);
        self.relied_on.iter().all(is_as_before)
            && changed.is_subset(&then.differences(&target_then))
            && changed.into_iter().all(|key| rights_now.needs(key, "").is_subset(&rights_then.needs(key, "")))
    }

    /// What they lack because `joint` has other trees' changes too, such as a role that was only a name to them.
    pub fn shortfalls(
        &self,
        (tree, wanted): (&TreeName, &State),
        now: &State,
        joint: &State,
        in_use: &[InUse],
    ) -> Vec<Shortfall> {
        let alone = now.with_tree(tree, wanted);
        let (judged, due) = (Rights::new(now, &alone, in_use), Rights::new(now, joint, in_use));
        let changed = self.by_resource.iter().filter(|(key, _)| joint.tree_of(key) == Some(tree));
        let signed = changed.flat_map(|(key, subjects)| subjects.iter().map(move |subject| (key, subject)));
        let shortfalls = signed.map(|(key, subject)| Shortfall {
            key: key.clone(),
            verb: if now.entries.contains_key(key) { Verb::Update } else { Verb::Create },
            subject: subject.clone(),
            principal_of: None,
            missing: now.actor(subject).lacks(due.needs(key, subject).difference(&judged.needs(key, subject))),
        });
        shortfalls.filter(|it| !it.missing.is_empty()).collect()
    }
}

pub enum Judgement {
    /// The head may be applied.
    Granted(Signers),
    /// Each resource in which the head differs from what was granted, and why.
    Refused { head: State, objections: Vec<(Key, Vec<Objection>)> },
}

impl<'a> Walk<'a> {
    pub fn new(stored: &'a State, tree: &TreeName, branch: Branch) -> Self {
        let (granted, previous) = (Cow::Borrowed(stored), Cow::Borrowed(stored));
        Self {
            stored,
            tree: tree.clone(),
            in_use: None,
            branch,
            granted,
            previous,
            answerable: Vec::new(),
            objections: BTreeMap::new(),
            signers: Signers::default(),
        }
    }

    /// Begins from a version of the tree that needs no signer: its trust root, or one that was applied before.
    pub fn trust(&mut self, tree: &State) {
        let is_stored = self.stored.resources_of(&self.tree).eq(&tree.entries);
        self.granted =
            if is_stored { Cow::Borrowed(self.stored) } else { Cow::Owned(self.stored.with_tree(&self.tree, tree)) };
        self.previous = self.granted.clone();
    }

    /// Takes the next commit, oldest first. `tree` is `None` if it does not load.
    pub fn step(&mut self, commit: &Claims, tree: Option<&State>, now: Time) {
        let signer = self.signer(commit, now);
        self.step_as(commit.id, signer, tree);
    }

    /// Takes a commit that changes no config. It needs no judging, but the next merge may build on it.
    pub fn pass(&mut self, commit: &Claims, now: Time) {
        if self.branch.received(commit) {
            self.signer(commit, now);
        }
    }

    /// Goes by the keys and roles that have been granted. A merge that a forge vouches for is the branch's next head.
    fn signer(&mut self, commit: &Claims, now: Time) -> Signer {
        let state = &self.granted;
        let (name, vouches) = match key_owner(commit, state, now) {
            Ok((name, principal)) => (name, principal.vouches_for_authors && state.inactive(name).is_none()),
            Err(why) => return Actor::nobody(format!("nobody ({why})")).into(),
        };
        if vouches && self.branch.received(commit) {
            self.branch.moved_to(commit.id);
            return author(commit, name, state).into();
        }
        Signer { actor: acting(name, state), is_unplaced_merge: vouches && commit.parents.len() == 2 }
    }

    fn step_as(&mut self, commit: &str, signer: Signer, tree: Option<&State>) {
        self.answerable.push((commit.into(), signer));
        let Some(tree) = tree else { return };
        let next = self.stored.with_tree(&self.tree, tree);
        let changed = self.previous.differences(&next).into_iter();
        let mut carried: Vec<Key> =
            changed.filter(|key| self.granted.entries.get(key) == self.previous.entries.get(key)).cloned().collect();
        // What one change needs can depend on another, such as the deletion of the hook that runs a workflow. So
        // after each refusal the rest are judged again without it.
        while !carried.is_empty() {
            let mut candidate = State::clone(&self.granted);
            for key in &carried {
                match next.entries.get(key) {
                    Some(entry) => candidate.entries.insert(key.clone(), entry.clone()),
                    None => candidate.entries.remove(key),
                };
            }
            let count = carried.len();
            let rights = Rights::new(&self.granted, &candidate, self.in_use.as_deref().unwrap_or_default());
            carried.retain(|key| {
                let objections = objections(&self.answerable, &rights, key);
                let is_allowed = objections.is_empty();
                self.objections.insert(key.clone(), objections);
                is_allowed
            });
            if carried.len() == count {
                let placed = candidate.trees().filter(|(name, tree)| self.granted.moves(name, tree));
                self.signers.placed_in.extend(placed.map(|(name, _)| (name, commit.into())));
                self.granted = Cow::Owned(candidate);
                let actors = self.answerable.iter().map(|(_, signer)| &signer.actor);
                let subjects = Vec::from_iter(BTreeSet::from_iter(actors.clone().map(|actor| actor.subject.clone())));
                let forges = actors.clone().filter_map(|actor| actor.via.clone());
                self.signers.relied_on.extend(forges.chain(subjects.clone()));
                self.signers.all.extend(actors.map(Actor::to_string));
                self.signers.by_resource.extend(carried.into_iter().map(|key| (key, subjects.clone())));
                break;
            }
        }
        self.answerable.clear();
        self.previous = Cow::Owned(next);
    }

    pub fn finish(mut self, head_tree: &State) -> Judgement {
        let head = self.stored.with_tree(&self.tree, head_tree);
        let differences = self.granted.differences(&head).into_iter();
        let objections: Vec<_> =
            differences.map(|key| (key.clone(), self.objections.remove(key).unwrap_or_default())).collect();
        if !objections.is_empty() {
            return Judgement::Refused { head, objections };
        }
        Judgement::Granted(self.signers)
    }
}

fn objections(answerable: &[(String, Signer)], rights: &Rights, key: &Key) -> Vec<Objection> {
    let objections = answerable.iter().map(|(commit, Signer { actor, is_unplaced_merge })| Objection {
        commit: commit.clone(),
        signer: actor.to_string(),
        missing: actor.lacks(&rights.needs(key, &actor.subject)),
        is_unplaced_merge: *is_unplaced_merge,
    });
    objections.filter(|objection| !objection.missing.is_empty()).collect()
}

/// The principal whose key signed the commit, or why there is none.
fn key_owner<'a>(commit: &Claims, state: &'a State, now: Time) -> Result<(&'a str, &'a Principal), String> {
    let signature = commit.signature.ok_or("the commit is unsigned")?;
    let mut rejection = None;
    for (key, principal) in state.principals() {
        for verdict in principal.keys.iter().map(|public_key| signature.check(public_key, now.seconds())) {
            match verdict {
                Verdict::OtherKey => {}
                Verdict::Rejected(reason) => rejection = Some(format!("a key of {}: {reason}", key.name)),
                Verdict::Valid => return Ok((&key.name, principal)),
            }
        }
    }
    Err(rejection.unwrap_or_else(|| format!("no principal has the signer's key: {}", signature.key_hint())))
}

fn acting(subject: &str, state: &State) -> Actor {
    match state.inactive(subject) {
        Some(fault) => Actor::nobody(format!("{subject} (who {fault})")),
        None => state.actor(subject),
    }
}

/// Whoever merged, on the word of the forge that signed.
fn author(commit: &Claims, forge: &str, state: &State) -> Actor {
    let address = commit.author_email.to_lowercase();
    let author = match state.principals().find(|(_, principal)| principal.emails.contains(&address)) {
        Some((key, _)) => acting(&key.name, state),
        None => Actor::nobody(format!("nobody (no principal has the address {address:?})")),
    };
    Actor { via: Some(forge.into()), ..author }
}
