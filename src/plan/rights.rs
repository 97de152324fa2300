//! The permissions that a change to one resource needs.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::InUse;
use crate::model::{
    Call, Definition, Hook, Key, Kind, Name, Permission, Principal, PrincipalType, State, TreeName, WorkflowName,
};

type Needs = BTreeSet<Permission>;

pub(super) struct Rights<'a> {
    before: &'a State,
    after: &'a State,
    in_use: &'a [InUse],
    /// For each workflow, the principals that hooks run it as, directly or through `workflow` steps.
    runs_as: OnceCell<BTreeMap<WorkflowName, BTreeSet<&'a Name>>>,
    /// The rights to those secrets that could forge a decision at a gate.
    forging: Needs,
}

/// What a change is judged against. A tree that takes a resource over answers for all of it, as if it were new.
fn former<'a>(before: &'a State, after: &State, key: &Key) -> Option<&'a Arc<Definition>> {
    let passes_over = before.tree_of(key).zip(after.tree_of(key)).is_some_and(|(from, to)| from != to);
    before.get(key).filter(|_| !passes_over)
}

fn hook<'a>(state: &'a State, key: &Key) -> Option<&'a Hook> {
    state.get(key)?.hook()
}

fn is_reaimed(old: &Hook, new: &Hook) -> bool {
    old.workflow != new.workflow
        || old.filter != new.filter
        || BTreeSet::from_iter(&old.on) != BTreeSet::from_iter(&new.on)
}

/// Whether the hook is created, rebound, re-aimed or enabled: all that can make a run happen as its principal.
pub(super) fn arms_hook(before: &State, after: &State, key: &Key) -> bool {
    match (former(before, after, key).and_then(|old| old.hook()), hook(after, key)) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(old), Some(new)) => {
            let is_lifted = before.stops.contains(key) && !after.stops.contains(key);
            is_reaimed(old, new) || old.principal != new.principal || (new.enabled && !old.enabled) || is_lifted
        }
    }
}

impl<'a> Rights<'a> {
    pub fn new(before: &'a State, after: &'a State, in_use: &'a [InUse]) -> Self {
        let vouching = before.vouching_secrets().chain(after.vouching_secrets());
        let forging = vouching.flat_map(|name| ["read", "manage"].map(|verb| Permission::secret(name, verb))).collect();
        Self { before, after, in_use, runs_as: OnceCell::new(), forging }
    }

    /// `subject` matters only because anyone may change their own keys.
    pub fn needs(&self, key: &Key, subject: &str) -> Needs {
        let mut needs = self.for_resource(key, subject);
        needs.extend((!needs.is_disjoint(&self.forging)).then(Permission::everything));
        needs
    }

    fn former(&self, key: &Key) -> Option<&'a Arc<Definition>> {
        former(self.before, self.after, key)
    }

    fn for_resource(&self, key: &Key, subject: &str) -> Needs {
        let new = self.after.get(key);
        match key.kind {
            Kind::Workflow | Kind::Handler => {
                key.workflow_name().map_or([Permission::everything()].into(), |name| self.for_workflow(&name))
            }
            Kind::Hook => self.for_hook(key),
            Kind::Connection => self.for_connection(key),
            Kind::Secret => [Permission::secret(&key.name, "manage")].into(),
            Kind::Source => {
                new.into_iter().flat_map(|it| secrets(it)).chain([Permission::source(&key.name, "manage")]).collect()
            }
            Kind::Role => {
                let had = self.former(key).map(|_| self.before.role_permissions(&key.name)).unwrap_or_default();
                let added = self.after.role_permissions(&key.name).into_iter();
                let added = added.filter(|permission| !had.iter().any(|old| old.covers(permission)));
                added.chain([Permission::of(&["role", &key.name, "manage"])]).collect()
            }
            Kind::Principal => self.for_principal(key, subject),
            Kind::Tree => {
                let tree = new.and_then(|it| it.tree());
                let grant = tree.map(|tree| Permission::impersonate(&tree.principal));
                // A path could lead to any repository on the daemon's machine.
                let disk = tree.filter(|tree| tree.reads_local_repository()).map(|_| Permission::everything());
                let needs = new.into_iter().flat_map(|it| secrets(it)).chain(grant).chain(disk);
                needs.chain([Permission::tree(&key.name, "manage")]).collect()
            }
        }
    }

    fn for_workflow(&self, name: &WorkflowName) -> Needs {
        let (mut needs, key) = (Needs::from([Permission::workflow(name, "register")]), Key::runnable(name));
        if self.before.is_paused(name) != self.after.is_paused(name) {
            needs.insert(Permission::workflow(name, "run"));
            if self.before.entries.get(&key) == self.after.entries.get(&key) {
                return needs;
            }
        }
        let Some(definition) = self.after.runnable(name) else { return needs };
        needs.extend(definition.sources().map(|source| Permission::source(source, "read")));
        if let Some(workflow) = definition.workflow() {
            // It speaks for the source, to whoever sends to that.
            let answered = workflow.source.iter().filter(|_| workflow.reply.is_some());
            needs.extend(answered.map(|source| Permission::source(source, "manage")));
        }
        needs.extend(definition.children().map(|child| Permission::workflow(child, "run")));
        let family = self.after.family(name);
        for member in family.iter().filter_map(|member| self.after.runnable(member)) {
            needs.extend(secrets(member).chain(member.connections().map(|it| Permission::connection(it, "use"))));
        }
        needs.extend(self.grants_for(name));
        needs
    }

    fn grants_for(&self, workflow: &WorkflowName) -> impl Iterator<Item = Permission> {
        self.runs_as().get(workflow).into_iter().flatten().map(|subject| Permission::impersonate(subject))
    }

    /// A call uses its connection as that is now, so a change reaches into other people's workflows and runs.
    fn for_connection(&self, key: &Key) -> Needs {
        let mut needs = Needs::from([Permission::connection(&key.name, "manage")]);
        let is_only_paused_or_resumed = self.before.entries.get(key) == self.after.entries.get(key);
        let Some(definition) = self.after.get(key).filter(|_| !is_only_paused_or_resumed) else { return needs };
        needs.extend(secrets(definition));
        let old = self.former(key).and_then(|old| old.connection());
        let changes_calls = |new: &&Arc<_>| old.is_none_or(|old| !old.differs_only_in_pace_from(new));
        let Some(new) = definition.connection().filter(changes_calls) else { return needs };
        let has_moved = old.is_none_or(|old| old.leads_elsewhere_than(new));
        let audience = new.identity_audience();
        let reaims_identity =
            audience.is_some() && (has_moved || old.and_then(|it| it.identity_audience()) != audience);

        // A run can still start on the old config while this is being applied.
        let declared = self.before.runnables().chain(self.after.runnables()).map(|(name, it)| (name, it, None));
        let live = self.in_use.iter().map(|it| (it.workflow.clone(), &it.definition, it.principal.as_deref()));
        for (workflow, user, principal) in declared.chain(live) {
            for call in user.calls().filter(|call| call.connection.as_deref() == Some(&*key.name)) {
                needs.extend(self.grants_for(&workflow).chain(principal.map(Permission::impersonate)));
                needs.extend(secrets_sent_by(call).filter(|_| has_moved));
                needs.extend(reaims_identity.then(|| Permission::workflow(&workflow, "register")));
            }
        }
        needs
    }

    fn runs_as(&self) -> &BTreeMap<WorkflowName, BTreeSet<&'a Name>> {
        self.runs_as.get_or_init(|| {
            let bindings: BTreeSet<_> = self.after.hooks().map(|(_, hook)| (&hook.workflow, &hook.principal)).collect();
            let mut runs_as = BTreeMap::<_, BTreeSet<_>>::new();
            for (target, principal) in bindings {
                for member in self.after.family(target) {
                    runs_as.entry(member).or_default().insert(principal);
                }
            }
            runs_as
        })
    }

    fn for_hook(&self, key: &Key) -> Needs {
        let (old, new) = (self.former(key).and_then(|old| old.hook()), hook(self.after, key));
        let Some(new) = new else { return [Permission::hook(&key.name, "delete")].into() };
        let mut needs = Needs::from([if old.is_some() {
            Permission::hook(&key.name, "update")
        } else {
            Permission::hook("*", "create")
        }]);
        if arms_hook(self.before, self.after, key) {
            needs.insert(Permission::impersonate(&new.principal));
        }
        if old.is_none_or(|old| is_reaimed(old, new)) {
            let confined = self.after.tree_of(key).filter(|tree| !self.after.hears_every_sync(tree));
            let read_syncs = Permission::read_tree(confined.unwrap_or(&TreeName::ROOT));
            needs.extend(new.on.iter().flat_map(|selector| selector.read_permissions(&read_syncs)));
        }
        needs
    }

    fn for_principal(&self, key: &Key, subject: &str) -> Needs {
        let mut needs = Needs::from([Permission::principal(&key.name, "manage")]);
        let old = self.former(key).and_then(|old| old.principal());
        let Some(new) = self.after.principal(&key.name) else { return needs };
        let is_self = subject == &*key.name && self.before.inactive(subject).is_none();
        let stop_is_unchanged = self.before.stops.contains(key) == self.after.stops.contains(key);
        // A forge signs for everybody, so "its own" keys would be anybody's to change.
        let is_personal = is_self && !new.vouches_for_authors;
        if is_personal && stop_is_unchanged && old.is_some_and(|old| differs_only_in_keys(old, new)) {
            return Needs::new();
        }
        // Each switch counts alone, since another actor may turn the others later.
        let is_revived = old.is_some_and(|old| turns_a_switch_on(old, new))
            || (self.before.stops.contains(key) && !self.after.stops.contains(key));
        let handed_out = new.roles.iter().filter(|role| is_revived || old.is_none_or(|old| !old.roles.contains(*role)));
        needs.extend(handed_out.flat_map(|role| self.after.role_permissions(role)));

        let known = old.map(identities).unwrap_or_default();
        let gains_identity = !identities(new).is_subset(&known);
        if gains_identity && !is_self {
            needs.insert(Permission::impersonate(&key.name));
        }
        // Whoever holds a vouching key can act as anyone who has an address.
        if new.vouches_for_authors && (gains_identity || is_revived || old.is_none_or(|old| !old.vouches_for_authors)) {
            needs.insert(Permission::everything());
        }
        needs
    }
}

fn secrets(definition: &Definition) -> impl Iterator<Item = Permission> {
    definition.secrets().map(|secret| Permission::secret(&secret.name, "read"))
}

fn secrets_sent_by(call: &Call) -> impl Iterator<Item = Permission> {
    call.texts().flat_map(|text| text.secrets()).map(|secret| Permission::secret(&secret.name, "read"))
}

/// Keys count by their whole text: another copy of an OpenPGP key may lack its revocation or its expiry.
fn identities(principal: &Principal) -> BTreeSet<String> {
    let accounts = principal.known_accounts().map(|account| account.to_string());
    principal.keys.iter().map(ToString::to_string).chain(principal.emails.iter().cloned()).chain(accounts).collect()
}

/// Becoming a service account is one, since hooks that name a user are dead until then.
fn turns_a_switch_on(old: &Principal, new: &Principal) -> bool {
    (new.enabled && !old.enabled)
        || (old.banned && !new.banned)
        || (old.r#type == PrincipalType::User && new.r#type == PrincipalType::ServiceAccount)
}

fn differs_only_in_keys(old: &Principal, new: &Principal) -> bool {
    let without_keys = |principal: &Principal| serde_json::json!(Principal { keys: Vec::new(), ..principal.clone() });
    without_keys(old) == without_keys(new)
}
