//! Puts the files' resources together, with the checks that need the whole tree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, btree_map};
use std::sync::Arc;

use super::diagnostic::{Diagnostics, SourceFile};
use super::document::Compiled;
use super::resource::Declared;
use super::yaml::{Field, Node};
use crate::base::suggestion;
use crate::lang::{Condition, Expr, Variable};
use crate::model::{BUILT_IN_ROLES, Entry, Hook, Key, Kind, OWNER, PrincipalType, Resource, State, Step};

/// Finding the nearest name reads all names, so only the first errors get one.
const MOST_HINTS: usize = 100;

struct Tree<'a> {
    declared: BTreeMap<&'a Key, (&'a SourceFile, &'a Declared)>,
    /// If a file is broken, a name of these kinds that seems unknown may be in it.
    unread: HashSet<Kind>,
    state: State,
    found: &'a mut Diagnostics,
}

pub(super) fn assemble(files: &[Arc<Compiled>], found: &mut Diagnostics) -> State {
    let resources = || files.iter().flat_map(|file| file.resources.iter().map(|declared| (&*file.source, declared)));
    let mut declared = BTreeMap::new();
    for (source, resource) in resources() {
        match declared.entry(&resource.key) {
            btree_map::Entry::Vacant(vacant) => drop(vacant.insert((source, resource))),
            btree_map::Entry::Occupied(first) => {
                let first = first.get().0.place(first.get().1.at);
                let message = format!("{} is declared twice; it is also at {first}", resource.key);
                found.errors.push(source.diagnostic(resource.at, message));
            }
        }
    }
    let entries = declared.values().filter_map(|(_, resource)| {
        Some((resource.key.clone(), Entry { definition: resource.definition.clone()?, managed: true }))
    });
    let state = State { entries: entries.collect(), ..State::default() };
    let unread = files.iter().flat_map(|file| file.unread.iter().copied()).collect();
    let mut tree = Tree { declared, unread, state, found };
    let mut owners = HashMap::new();
    for (source, resource) in resources() {
        for (key, at) in &resource.uses {
            let problem = tree.unknown(key);
            tree.found.errors.extend(problem.map(|message| source.diagnostic(*at, message)));
        }
        for (connection, Field { key: header, at, .. }) in &resource.headers {
            if let Some(why) = tree.state.connection(&connection.name).and_then(|it| it.reserves(header)) {
                let message = format!("a call through the {connection} cannot set {header}, since {why}; remove it");
                tree.found.errors.push(source.diagnostic(*at, message));
            }
        }
        if let (Some(definition), Some(node)) = (&resource.definition, &resource.node) {
            match definition.hook() {
                Some(hook) => tree.check_hook(&resource.key, hook, source, node),
                None => tree.check_identities(resource, source, node, &mut owners),
            }
        }
    }
    if tree.found.errors.is_empty() && tree.state.hooks().next().is_some() {
        warn_of_idle_selectors(&tree.state, resources(), tree.found);
    }
    warn_of_rival_replies(resources(), tree.found);
    warn_of_unkept_headers(&tree.state, resources(), tree.found);
    tree.state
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

impl<'a> Tree<'a> {
    /// The complaint about a reference, if nothing of that name is declared.
    fn unknown(&self, key: &Key) -> Option<String> {
        let built_in = BUILT_IN_ROLES.iter().map(|(name, _)| *name).filter(|_| key.kind == Kind::Role);
        if self.unread.contains(&key.kind)
            || self.declared.contains_key(key)
            || built_in.clone().any(|name| *name == *key.name)
        {
            return None;
        }
        let mut hint = String::new();
        if self.found.errors.len() + self.found.warnings.len() < MOST_HINTS {
            let names = self.declared.keys().filter(|other| other.kind == key.kind).map(|other| &*other.name);
            hint = suggestion(&key.name, names.chain(built_in));
        }
        Some(format!("there is no {} {:?}{hint}", key.kind, key.name))
    }

    fn check_hook(&mut self, key: &Key, hook: &Hook, source: &SourceFile, node: &Node) {
        let no_target = self.unknown(&Key::runnable(&hook.workflow));
        let no_principal =
            self.unknown(&Key::new(Kind::Principal, &hook.principal)).filter(|_| *hook.principal != *OWNER);
        let principal = self.state.principal(&hook.principal);
        let is_user = principal.map_or(*hook.principal == *OWNER, |principal| principal.r#type == PrincipalType::User);
        let unfit = self.state.check_runs_as(&hook.principal, &hook.workflow).err();
        let unfit = unfit.filter(|_| is_user || (principal.is_some() && no_target.is_none()));
        let findings = [
            ("workflow", no_target, true),
            ("principal", no_principal.map(|problem| format!("its principal does not exist: {problem}")), true),
            ("principal", unfit, is_user),
        ];
        for (field, problem, is_error) in findings {
            let list = if is_error && hook.enabled { &mut self.found.errors } else { &mut self.found.warnings };
            list.extend(problem.map(|problem| source.diagnostic(node.place_of(field), format!("{key}: {problem}"))));
        }
    }

    /// A key, an address or an account belongs to one principal, or who has signed or clicked would be a guess.
    fn check_identities(
        &mut self,
        resource: &'a Declared,
        source: &SourceFile,
        node: &Node,
        owners: &mut HashMap<String, &'a Key>,
    ) {
        let Some(principal) = resource.definition.as_ref().and_then(|definition| definition.principal()) else {
            return;
        };
        let keys =
            principal.keys.iter().flat_map(|key| key.fingerprints()).map(|id| ("key", id, node.place_of("keys")));
        let emails = principal.emails.iter().map(|email| ("address", email, node.place_of("emails")));
        let accounts = principal.known_accounts().map(|it| ("account", it.to_string(), node.place_of("accounts")));
        for (what, identity, at) in keys.chain(emails).map(|(what, id, at)| (what, id.clone(), at)).chain(accounts) {
            if let Some(other) = owners.insert(identity.clone(), &resource.key).filter(|other| **other != resource.key)
            {
                let message = format!("the {what} {identity} also belongs to {other}; each belongs to one principal");
                self.found.errors.push(source.diagnostic(at, message));
            }
        }
    }
}
