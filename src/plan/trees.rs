//! The plan for one tree, or for several that change in one revision.
//!
//! Each tree is a [`Part`], and is reviewed apart, so that one which stands in the way can be left out.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::rights::Rights;
use super::{Change, InUse, Plan, Review, Shortfall, findings};
use crate::config::Diagnostic;
use crate::model::{Actor, Entry, Key, Kind, State, TreeName};

/// How many users of a deleted resource are named.
const MOST_NAMED: usize = 10;

pub struct Part<'a> {
    pub tree: &'a TreeName,
    /// All that the tree declares.
    pub wanted: &'a State,
    /// Who must hold what its changes need, as well as its principal.
    pub actor: Option<&'a Actor>,
}

pub struct Joint {
    pub changes: Vec<Change>,
    pub target: State,
    /// One for each part, in order.
    pub reviews: Vec<Review>,
}

impl Joint {
    /// With the reviews of the first so many parts.
    pub fn into_plan(self, reviewed: usize) -> Plan {
        let mut review = Review::default();
        self.reviews.into_iter().take(reviewed).for_each(|other| review.extend(other));
        Plan { changes: self.changes, target: self.target, review }
    }
}

struct Planner<'a> {
    current: &'a State,
    parts: &'a [Part<'a>],
    positions: HashMap<&'a TreeName, usize>,
    /// What declares the trees and their principals: the current state, after the root's part if there is one.
    ground: Cow<'a, State>,
    reviews: Vec<Review>,
}

/// The actors' permissions must be those from `current`. A principal's are those that the root's part leaves it with.
pub fn plan<'a>(current: &'a State, parts: &'a [Part<'a>], in_use: &[InUse]) -> Joint {
    let root = parts.iter().find(|part| part.tree.is_root());
    let mut planner = Planner {
        current,
        parts,
        positions: parts.iter().map(|part| part.tree).zip(0..).collect(),
        ground: root.map_or(Cow::Borrowed(current), |root| Cow::Owned(current.with_tree(root.tree, root.wanted))),
        reviews: parts.iter().map(|_| Review::default()).collect(),
    };
    let target = planner.target();
    let changes = planner.changes(&target, in_use);
    planner.check_identities(&target, &changes);
    planner.guard_against_mass_delete(&changes);
    planner.hand_out_findings(&target, &changes);
    Joint { changes, target, reviews: planner.reviews }
}

impl Planner<'_> {
    /// The part that answers for a tree's resources. For a tree that is being removed, that is the root's.
    fn part_for(&self, tree: &TreeName) -> Option<usize> {
        let of_root = || self.positions.get(&TreeName::ROOT).filter(|_| !self.ground.has_tree(tree));
        self.positions.get(tree).or_else(of_root).copied()
    }

    fn target(&mut self) -> State {
        let mut target = self.current.clone();
        target.entries.retain(|_, entry| entry.tree.as_ref().is_none_or(|tree| self.part_for(tree).is_none()));
        // What a tree has and still declares comes first, so that no other can take it.
        for is_kept in [true, false] {
            for (Part { tree, wanted, .. }, review) in self.parts.iter().zip(&mut self.reviews) {
                let entries = wanted.entries.iter();
                for (key, entry) in entries.filter(|(key, _)| (self.current.tree_of(key) == Some(tree)) == is_kept) {
                    match target.tree_of(key) {
                        Some(other) => review.conflicts.push(Diagnostic::about(
                            key,
                            format!("{} has it; it passes over when that no longer declares it", other.title()),
                        )),
                        None => drop(target.entries.insert(key.clone(), entry.clone())),
                    }
                }
            }
        }
        target
    }

    fn changes(&mut self, target: &State, in_use: &[InUse]) -> Vec<Change> {
        let (current, nothing) = (self.current, State { stops: target.stops.clone(), ..State::default() });
        let (to_declare, to_let_go) = (Rights::new(current, target, in_use), Rights::new(current, &nothing, &[]));
        let ceilings = Vec::from_iter(self.parts.iter().map(|part| self.ground.ceiling(part.tree)));
        let changes = current.differences(target).into_iter().map(|key| {
            let mut change = Change::between(current, target, key);
            let sides = [(Some(change.tree()), &to_declare), (change.giver().cloned(), &to_let_go)];
            for (tree, rights) in sides {
                let Some(position) = tree.and_then(|tree| self.part_for(&tree)) else { continue };
                let (Part { tree, actor, .. }, ceiling) = (&self.parts[position], ceilings[position].as_ref());
                if change.judged_as.is_empty() {
                    change.judged_as.extend(actor.or(ceiling).map(|it| Actor::subject_in(&it.subject).into()));
                }
                if let Some(actor) = actor {
                    let needs = rights.needs(key, &actor.subject);
                    let missing = actor.lacks(&needs);
                    self.reviews[position].is_refused |= !missing.is_empty();
                    change.missing = Vec::from_iter(BTreeSet::from_iter(change.missing.into_iter().chain(missing)));
                    change.needs.extend(needs);
                }
                if let Some(ceiling) = ceiling {
                    // Not as its subject, which may change its own keys with no permission.
                    let needs = rights.needs(key, "");
                    let (missing, principal_of, subject) =
                        (ceiling.lacks(&needs), Some((*tree).clone()), ceiling.to_string());
                    let shortfall = Shortfall { key: key.clone(), verb: change.verb(), subject, principal_of, missing };
                    self.reviews[position].shortfalls.extend(Some(shortfall).filter(|it| !it.missing.is_empty()));
                    change.needs.extend(needs);
                }
            }
            change
        });
        changes.collect()
    }

    /// Within a tree, loading it has checked this.
    fn check_identities(&mut self, target: &State, changes: &[Change]) {
        let identities = |key: &Key| target.principal(&key.name).into_iter().flat_map(|it| it.identities());
        let changed = Vec::from_iter(changes.iter().filter(|change| change.key.kind == Kind::Principal));
        let mut owners = HashMap::<_, Vec<_>>::new();
        for (key, entry) in target.of_kind(Kind::Principal).filter(|_| !changed.is_empty() && target.has_trees()) {
            identities(key).for_each(|identity| owners.entry(identity).or_default().push((key, entry.shown_under())));
        }
        for (change, identity) in changed.iter().flat_map(|it| identities(&it.key).map(move |identity| (it, identity)))
        {
            let tree = change.tree();
            let Some(((other, its_tree), position)) =
                owners.get(&identity).and_then(|all| all.iter().find(|(_, it)| *it != tree)).zip(self.part_for(&tree))
            else {
                continue;
            };
            let ((what, identity), its_tree) = (identity, its_tree.title());
            let problem =
                format!("the {what} {identity} belongs to {other} of {its_tree}; each belongs to one principal");
            self.reviews[position].conflicts.push(Diagnostic::about(&change.key, problem));
        }
    }

    /// Each tree has a guard of its own. What passes to another tree is not deleted.
    fn guard_against_mass_delete(&mut self, changes: &[Change]) {
        let mut deletions = BTreeMap::<_, usize>::new();
        changes.iter().filter(|it| it.after.is_none()).for_each(|it| *deletions.entry(it.tree()).or_default() += 1);
        for (tree, deleted) in deletions {
            let managed = self.current.resources_of(&tree).count();
            let Some(position) = self.part_for(&tree) else { continue };
            if deleted == managed || (managed >= 10 && deleted * 2 > managed) {
                let (whose, how) = match self.current.has_trees() {
                    true => (format!(" of {}", tree.title()), "it takes"),
                    false => (String::new(), "run `hookwright apply` with"),
                };
                self.reviews[position].mass_delete.get_or_insert(format!(
                    "this deletes {deleted} of the {managed} managed resources{whose}; if that is meant, {how} \
                     --allow-mass-delete"
                ));
            }
        }
    }

    /// A part is told of its own resources, and of those in other trees that it breaks.
    fn hand_out_findings(&mut self, target: &State, changes: &[Change]) {
        let found = findings(self.current, target);
        let part_about = |this: &Self, key: &Key| this.part_for(&target.entries.get(key).map(Entry::shown_under)?);
        for (is_error, list) in [(true, found.errors), (false, found.warnings)] {
            for finding in list {
                let Some(position) = finding.about.as_ref().and_then(|key| part_about(self, key)) else { continue };
                let findings = &mut self.reviews[position].findings;
                if is_error { &mut findings.errors } else { &mut findings.warnings }.push(finding);
            }
        }
        if !self.current.has_trees() {
            return;
        }
        let deleted: HashMap<_, _> =
            changes.iter().filter(|it| it.after.is_none()).map(|it| (&it.key, it.tree())).collect();
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (user, used) in target.broken_references(|tree| !deleted.is_empty() || self.positions.contains_key(tree)) {
            let tree = target.entries[&user].shown_under();
            match (deleted.get(&used), self.part_for(&tree)) {
                (Some(from), _) if *from != tree => {
                    users.entry(used).or_default().push(format!("{user} of {}", tree.title()))
                }
                (None, Some(position)) if self.current.entries.get(&user) == target.entries.get(&user) => {
                    self.reviews[position].findings.warnings.push(broken_reference(&user, &used));
                }
                _ => {}
            }
        }
        for (used, mut users) in users {
            let more = (users.len() > MOST_NAMED).then(|| format!("{} more", users.len() - MOST_NAMED));
            users.truncate(MOST_NAMED);
            let users = Vec::from_iter(users.into_iter().chain(more)).join(", ");
            let warning = Diagnostic::about(&used, format!("deleting it breaks what uses it: {users}"));
            if let Some(position) = self.part_for(&deleted[&used]) {
                self.reviews[position].findings.warnings.push(warning);
            }
        }
    }
}

/// By tree, what has lost a resource that another had.
pub type Broken = BTreeMap<TreeName, Vec<Diagnostic>>;

pub fn broken_references(state: &State, is_chosen: impl Fn(&TreeName) -> bool) -> Broken {
    let mut broken = Broken::new();
    for (user, used) in state.has_trees().then(|| state.broken_references(is_chosen)).into_iter().flatten() {
        broken.entry(state.entries[&user].shown_under()).or_default().push(broken_reference(&user, &used));
    }
    broken
}

fn broken_reference(user: &Key, used: &Key) -> Diagnostic {
    Diagnostic::about(
        user,
        format!("it uses the {used}, which has been deleted, and fails at that until a tree declares it"),
    )
}
