//! The checks that need a whole tree, and those of its references, which may lead into other trees.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Draft;
use super::diagnostic::{Diagnostics, SourceFile};
use super::resource::Declared;
use super::yaml::{Field, Node};
use crate::base::suggestion;
use crate::lang::{Condition, Expr, Variable};
use crate::model::{BUILT_IN_ROLES, Hook, Key, Kind, OWNER, PrincipalType, Resource, State, Step, is_within};

/// Finding the nearest name reads all names, so only the first errors get one.
const MOST_HINTS: usize = 100;
/// How the error of a reference ends where there are several trees.
pub const NOWHERE: &str = " in this tree or any other";

pub(super) fn check_own(draft: &Draft, found: &mut Diagnostics) {
    check_identities(draft, found);
    check_folders(draft, found);
    warn_of_rival_replies(draft.resources(), found);
}

/// A key, an address or an account belongs to one principal, or who has signed or clicked would be a guess.
fn check_identities(draft: &Draft, found: &mut Diagnostics) {
    let mut owners = HashMap::new();
    for (source, Declared { key, definition, node, .. }) in draft.resources() {
        let Some((principal, node)) = definition.as_ref().and_then(|it| it.principal()).zip(node.as_ref()) else {
            continue;
        };
        for (what, identity) in principal.identities() {
            if let Some(other) = owners.insert(identity.clone(), key).filter(|other| *other != key) {
                let at = node.place_of(&if what == "address" { "emails".into() } else { format!("{what}s") });
                let message = format!("the {what} {identity} also belongs to {other}; each belongs to one principal");
                found.errors.push(source.diagnostic(at, message));
            }
        }
    }
}

/// Each file of the root's source is of one tree.
fn check_folders(draft: &Draft, found: &mut Diagnostics) {
    let mut taken: Vec<(&str, &Key)> = Vec::new();
    for (source, Declared { key, definition, node, .. }) in draft.resources().filter(|_| draft.tree.is_root()) {
        let Some((tree, node)) = definition.as_ref().and_then(|it| it.tree()).zip(node.as_ref()) else { continue };
        for path in tree.paths_in_root() {
            let overlaps =
                |(other, owner): &&(&str, &Key)| *owner != key && (is_within(path, other) || is_within(other, path));
            let problem = match (taken.iter().find(overlaps), draft.paths().find(|file| is_within(file, path))) {
                (Some((other, owner)), _) => Some(format!("{path:?} overlaps {other:?}, which {owner} has")),
                (_, Some(file)) => {
                    Some(format!("{path:?} holds {file}, and a tree's folder can hold nothing of the root's"))
                }
                _ => None,
            };
            found.errors.extend(problem.map(|it| source.diagnostic(node.place_of("paths"), format!("{key}: {it}"))));
            taken.push((path, key));
        }
    }
}

struct References<'a> {
    draft: &'a Draft,
    declared: BTreeSet<&'a Key>,
    /// If a file is broken, a name of these kinds that seems unknown may be in it.
    unread: HashSet<Kind>,
    stored: &'a State,
    target: &'a State,
    found: &'a mut Diagnostics,
}

pub(super) fn check_references(draft: &Draft, (stored, target): (&State, &State), found: &mut Diagnostics) {
    let (declared, unread) = (draft.resources().map(|(_, it)| &it.key).collect(), draft.unread_kinds().collect());
    let mut references = References { draft, declared, unread, stored, target, found };
    draft.resources().for_each(|(source, resource)| references.check(source, resource));
    if found.errors.is_empty() && draft.state.hooks().next().is_some() {
        warn_of_idle_selectors(target, draft.resources(), found);
    }
    warn_of_unkept_headers(target, draft.resources(), found);
}

fn warn_of_rival_replies<'a>(resources: impl Iterator<Item = (&'a SourceFile, &'a Declared)>, found: &mut Diagnostics) {
    let mut replying =
        Vec::from_iter(resources.filter_map(|(file, declared)| match &declared.definition.as_ref()?.resource {
            Resource::Workflow(it) if it.reply.is_some() => Some((it.source.as_ref()?, &it.events, file, declared)),
            _ => None,
        }));
    replying.sort_by_key(|(source, .., declared)| (*source, &declared.key));
    for rivals in replying.chunk_by(|one, other| one.0 == other.0) {
        for (position, (_, events, file, Declared { key, at, .. })) in rivals.iter().enumerate() {
            if let Some((.., first)) =
                rivals[..position].iter().take(MOST_HINTS).find(|earlier| earlier.1.overlap(events))
            {
                let message = format!("{key}: where an event starts {} too, the reply of that is sent", first.key.name);
                found.warnings.push(file.diagnostic(*at, message));
            }
        }
    }
}

fn warn_of_unkept_headers<'a>(
    state: &State,
    resources: impl Iterator<Item = (&'a SourceFile, &'a Declared)>,
    found: &mut Diagnostics,
) {
    for (file, Declared { key, at, definition, .. }) in resources {
        // Most need not be lowered to tell.
        let Some(workflow) =
            definition.as_ref().filter(|it| it.json.contains("event.headers")).and_then(|it| it.workflow())
        else {
            continue;
        };
        let Some((name, source)) =
            workflow.source.as_ref().and_then(|it| Some((it, state.named(Kind::Source, it)?.source()?)))
        else {
            continue;
        };
        let in_steps = workflow.all_steps().flat_map(Step::sites).map(|site| site.expr);
        let uses = workflow.filter.iter().flat_map(Condition::exprs).chain(in_steps).flat_map(Expr::uses);
        let headers = uses.filter(|it| it.reaches(Variable::Event, "headers")).filter_map(|it| Some(it.keys.get(1)?.0));
        for header in BTreeSet::from_iter(headers).into_iter().filter(|header| !source.headers.contains(*header)) {
            let message =
                format!("{key}: the source {name} does not keep the header {header}; list it under its headers");
            found.warnings.push(file.diagnostic(*at, message));
        }
    }
}

fn warn_of_idle_selectors<'a>(
    state: &State,
    resources: impl Iterator<Item = (&'a SourceFile, &'a Declared)>,
    found: &mut Diagnostics,
) {
    let idle = state.idle_selectors();
    for (source, Declared { definition, node, .. }) in resources {
        let Some((hook, node)) = definition.as_ref().and_then(|it| it.hook()).zip(node.as_ref()) else { continue };
        for (selector, node) in hook.on.iter().zip(node.items_of("on")) {
            if let Some(message) = idle.get(selector) {
                found.warnings.push(source.diagnostic(node.at, message.clone()));
            }
        }
    }
}

impl References<'_> {
    fn check(&mut self, source: &SourceFile, Declared { key: user, definition, uses, headers, node, .. }: &Declared) {
        for (key, at) in uses {
            let problem = self.unknown(key).filter(|_| !self.is_others_doing(user, key));
            self.found.errors.extend(problem.map(|message| source.diagnostic(*at, message)));
        }
        for (connection, Field { key: header, at, .. }) in headers {
            if let Some(why) = self.target.connection(&connection.name).and_then(|it| it.reserves(header)) {
                let message = format!("a call through the {connection} cannot set {header}, since {why}; remove it");
                let is_error = !self.is_others_doing(user, connection);
                let list = if is_error { &mut self.found.errors } else { &mut self.found.warnings };
                list.push(source.diagnostic(*at, message));
            }
        }
        let Some((definition, node)) = definition.as_ref().zip(node.as_ref()) else { return };
        if let Some(hook) = definition.hook() {
            self.check_hook(user, hook, source, node);
        }
        if let Some(principal) = definition.tree().map(|tree| Key::new(Kind::Principal, &tree.principal))
            && self.target.principal(&principal.name).is_some_and(|it| it.r#type == PrincipalType::User)
            && !self.is_others_doing(user, &principal)
        {
            let message = format!("{user}: the {principal} is a user, not a service account");
            self.found.errors.push(source.diagnostic(node.place_of("principal"), message));
        }
    }

    /// Whether the user is as it was applied, and what it uses is not of this tree. Then another tree has broken the
    /// reference, which must not keep this one from changing other things.
    fn is_others_doing(&self, user: &Key, used: &Key) -> bool {
        let Draft { tree, state, .. } = self.draft;
        state.entries.get(user).is_some_and(|entry| self.stored.entries.get(user) == Some(entry))
            && self.stored.tree_of(used) != Some(tree)
            && !self.declared.contains(used)
    }

    /// The complaint about a reference, if no tree has anything of that name.
    fn unknown(&self, key: &Key) -> Option<String> {
        let built_in = BUILT_IN_ROLES.iter().map(|(name, _)| *name).filter(|_| key.kind == Kind::Role);
        if self.unread.contains(&key.kind)
            || self.declared.contains(key)
            || self.target.entries.contains_key(key)
            || built_in.clone().any(|name| *name == *key.name)
        {
            return None;
        }
        let mut hint = String::new();
        if self.found.errors.len() + self.found.warnings.len() < MOST_HINTS {
            // Other trees' names are not this one's to see.
            let names = self.declared.iter().filter(|other| other.kind == key.kind).map(|other| &*other.name);
            hint = suggestion(&key.name, names.chain(built_in));
        }
        if hint.is_empty() && self.target.has_trees() {
            hint = NOWHERE.into();
        }
        Some(format!("there is no {} {:?}{hint}", key.kind, key.name))
    }

    fn check_hook(&mut self, key: &Key, hook: &Hook, source: &SourceFile, node: &Node) {
        let (target, subject) = (Key::runnable(&hook.workflow), Key::new(Kind::Principal, &hook.principal));
        let no_target = self.unknown(&target);
        let no_principal = self.unknown(&subject).filter(|_| *hook.principal != *OWNER);
        let principal = self.target.principal(&hook.principal);
        let is_user = principal.map_or(*hook.principal == *OWNER, |principal| principal.r#type == PrincipalType::User);
        let unfit = self.target.check_runs_as(&hook.principal, &hook.workflow).err();
        let unfit = unfit.filter(|_| is_user || (principal.is_some() && no_target.is_none()));
        let [is_own_target, is_own_principal] = [target, subject].map(|used| !self.is_others_doing(key, &used));
        // The status tells of those that other trees have broken, for as long as they are.
        let no_target = no_target.filter(|_| is_own_target || !hook.enabled);
        let no_principal = no_principal.filter(|_| is_own_principal || !hook.enabled);
        let findings = [
            ("workflow", no_target, true),
            ("principal", no_principal.map(|problem| format!("its principal does not exist: {problem}")), true),
            ("principal", unfit, is_user && is_own_principal),
        ];
        for (field, problem, is_error) in findings {
            let list = if is_error && hook.enabled { &mut self.found.errors } else { &mut self.found.warnings };
            list.extend(problem.map(|problem| source.diagnostic(node.place_of(field), format!("{key}: {problem}"))));
        }
    }
}
