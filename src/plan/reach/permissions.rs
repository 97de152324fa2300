//! What principals and trees gain, and who can newly act as them.

use std::collections::BTreeSet;

use super::side::Side;
use super::{Comparison, ReachKind, title};
use crate::model::{Actor, Key, Kind};

/// What a principal holds, and its roles that the reader may not read.
fn holdings(side: &Side, key: &Key) -> (Actor, BTreeSet<Key>) {
    let principal = side.get(key).and_then(|it| it.principal()).filter(|_| side.is_active(&key.name));
    let (mut actor, mut hidden) = (Actor::nobody(&*key.name), BTreeSet::new());
    for role in principal.into_iter().flat_map(|it| &it.roles).map(|name| Key::new(Kind::Role, name)) {
        match side.role_permissions(&role) {
            Some(permissions) => actor.permissions.extend(permissions),
            None => drop(hidden.insert(role)),
        }
    }
    (actor, hidden)
}

impl Comparison<'_> {
    pub(super) fn compare_principal(&mut self, key: &Key) {
        let [(had, old_roles), (has, new_roles)] = [self.before, self.after].map(|side| holdings(side, key));
        let gained = had.lacks(&has.permissions).into_iter().map(|permission| format!("gains {permission}"));
        let mut changes =
            Vec::from_iter(gained.chain(new_roles.difference(&old_roles).map(|role| format!("gains the {role}"))));
        let [old, new] = [self.before, self.after].map(|side| side.get(key).and_then(|it| it.principal()));
        if let Some(new) = new.filter(|_| self.after.is_active(&key.name)) {
            if let Some(old) = old {
                let known = BTreeSet::from_iter(old.identities());
                let added = new.identities().filter(|identity| !known.contains(identity));
                changes.extend(added.map(|(what, identity)| format!("is now also whoever has the {what} {identity}")));
            }
            let vouches = new.vouches_for_authors && old.is_none_or(|old| !old.vouches_for_authors);
            changes.extend(vouches.then(|| "can now sign for any principal that has an address".into()));
        }
        changes.into_iter().for_each(|change| self.note(ReachKind::Permission, key, format!("{} {change}", key.name)));
    }

    pub(super) fn compare_tree(&mut self, key: &Key) {
        let [old, Some(new)] = [self.before, self.after].map(|side| side.get(key).and_then(|it| it.tree())) else {
            return;
        };
        let is_rebound = old.is_none_or(|old| old.principal != new.principal);
        let has_moved =
            old.is_some_and(|old| (&old.git, &old.reference) != (&new.git, &new.reference) || new.reaches_beyond(old));
        let changes = [
            is_rebound.then(|| format!("may now do all that {} may", new.principal)),
            has_moved.then(|| format!("now takes what it does as {} from another place", new.principal)),
            old.is_some_and(|old| old.signatures && !new.signatures).then(|| "no longer needs signed commits".into()),
        ];
        changes
            .into_iter()
            .flatten()
            .for_each(|it| self.note(ReachKind::Permission, key, format!("{} {it}", title(key))));
    }
}
