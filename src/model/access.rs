//! Who may do what: principals, roles, permissions, and the actor that every check is made against.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::key::PublicKey;
use super::pattern::{self, Shape, Slot};
use super::{Name, Person, TreeName, WorkflowName, is_yes, yes};
use crate::base::{is_default, string_form, words};

/// The built-in subject: whoever can open the store.
pub const OWNER: &str = "owner";

pub const BUILT_IN_ROLES: [(&str, &[&str]); 4] = [
    ("admin", &["*"]),
    ("operator", &["workflow:*", "hook:*", "source:*", "sync:*"]),
    ("viewer", &["workflow:*:*:read", "hook:*:read", "hook:deliveries:read", "sync:*:read"]),
    ("worker", &["source:*:send"]),
];

const NAME: Slot = Slot::Name("name");
const NAMESPACE: Slot = Slot::Name("namespace");

const fn verbs(words: &'static [&'static str]) -> Slot {
    Slot::Word("action", words)
}

const SHAPES: [Shape; 10] = [
    ("workflow", &[NAMESPACE, NAME, verbs(&["register", "run", "read"])]),
    ("workflow", &[NAMESPACE, NAME, verbs(&["task"]), Slot::Name("step"), verbs(&["approve"])]),
    ("hook", &[NAME, verbs(&["create", "read", "update", "delete", "retry"])]),
    ("source", &[NAME, verbs(&["manage", "send", "read"])]),
    ("connection", &[NAME, verbs(&["manage", "use"])]),
    ("secret", &[NAME, verbs(&["read", "manage"])]),
    ("principal", &[Slot::Name("subject"), verbs(&["manage", "impersonate"])]),
    ("role", &[NAME, verbs(&["manage"])]),
    ("sync", &[NAME, verbs(&["read", "manage"])]),
    ("tree", &[NAME, verbs(&["manage", "read", "sync"])]),
];

/// What may be done with syncing as a whole may be done with each tree.
const IMPLIED: [(&str, &str); 2] = [("sync:*:read", "tree:*:read"), ("sync:*:manage", "tree:*:sync")];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission(String);

impl Permission {
    pub fn of(segments: &[&str]) -> Self {
        Self(segments.join(":"))
    }

    pub fn everything() -> Self {
        Self::of(&["*"])
    }

    pub fn workflow(workflow: &WorkflowName, action: &str) -> Self {
        let (namespace, name) = workflow.parts();
        Self::of(&["workflow", namespace, name, action])
    }

    pub fn read_all_runs() -> Self {
        Self::of(&["workflow", "*", "*", "read"])
    }

    pub fn approve(workflow: &WorkflowName, step: &str) -> Self {
        Self::workflow(workflow, &format!("task:{step}:approve"))
    }

    pub fn hook(name: &str, action: &str) -> Self {
        Self::of(&["hook", name, action])
    }

    pub fn source(name: &str, action: &str) -> Self {
        Self::of(&["source", name, action])
    }

    pub fn connection(name: &str, action: &str) -> Self {
        Self::of(&["connection", name, action])
    }

    pub fn secret(name: &str, action: &str) -> Self {
        Self::of(&["secret", name, action])
    }

    pub fn principal(subject: &str, action: &str) -> Self {
        Self::of(&["principal", subject, action])
    }

    pub fn impersonate(subject: &str) -> Self {
        Self::principal(subject, "impersonate")
    }

    pub fn sync(action: &str) -> Self {
        Self::of(&["sync", "*", action])
    }

    pub fn tree(name: &str, action: &str) -> Self {
        Self::of(&["tree", name, action])
    }

    /// To see a tree's status, resources, plans, revisions and refusals.
    pub fn read_tree(tree: &TreeName) -> Self {
        if tree.is_root() { Self::sync("read") } else { Self::tree(tree, "read") }
    }

    /// To sync, pause, resume and roll back a tree, and to apply one of its commits by hand.
    pub fn steer_tree(tree: &TreeName) -> Self {
        if tree.is_root() { Self::sync("manage") } else { Self::tree(tree, "sync") }
    }

    /// Whether this allows any part of `needed`, in which each `*` stands for one segment.
    pub fn overlaps(&self, needed: &Self) -> bool {
        let mut own = self.0.split(':');
        let narrowed = needed.0.split(':').map(|segment| own.next().filter(|_| segment == "*").unwrap_or(segment));
        self.covers(needed) || self.covers(&Self::of(&narrowed.collect::<Vec<_>>()))
    }

    pub fn covers(&self, other: &Self) -> bool {
        let covers = |pattern: &str, other: &str| pattern::covers(pattern, other, &SHAPES);
        covers(&self.0, &other.0)
            || other.0.starts_with("tree:")
                && IMPLIED.iter().any(|(held, implied)| covers(&self.0, held) && covers(implied, &other.0))
    }
}

impl FromStr for Permission {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        pattern::check(text, &SHAPES).map(|()| Self(text.into()))
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

string_form!(Permission, {"type": "string"});
string_form!(PublicKey, {"type": "string"});

words! {
    PrincipalType {
        /// A person.
        User = "user",
        /// An identity that hooks can run as.
        ServiceAccount = "service_account",
    }
}

/// A person or a service account.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    /// Only a service account can be a hook's principal.
    pub r#type: PrincipalType,
    /// The roles whose permissions it holds: declared ones, or `admin`, `operator`, `viewer` and `worker`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub roles: BTreeSet<Name>,
    /// A disabled principal has no permissions, and its tokens stop working. Default: true.
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub enabled: bool,
    /// Like being disabled, but meant to last. Default: false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub banned: bool,
    /// SSH public keys or armored OpenPGP keys. A commit signed by one is judged as this principal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<PublicKey>,
    /// The author addresses by which a forge that vouches for authors knows this principal.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub emails: BTreeSet<String>,
    /// Who it is elsewhere, as in `{ slack: U024BE7LH, github: octocat }`, for a gate's `exclude` and for Slack's buttons.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub accounts: BTreeMap<Name, String>,
    /// For a forge's key: a merge that it signs is judged as the principal who has the author's address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vouches_for_authors: bool,
}

impl Principal {
    /// All that it is recognised by, each with its kind. No two principals may share one.
    pub fn identities(&self) -> impl Iterator<Item = (&'static str, String)> {
        let keys = self.keys.iter().flat_map(PublicKey::fingerprints).map(|id| ("key", id.clone()));
        let emails = self.emails.iter().map(|email| ("address", email.clone()));
        keys.chain(emails).chain(self.known_accounts().map(|account| ("account", account.to_string())))
    }

    pub fn known_accounts(&self) -> impl Iterator<Item = Person> {
        self.accounts.iter().map(|(kind, id)| Person::account(kind, id))
    }
}

/// A named set of permissions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Role {
    /// Patterns such as `workflow:ops:*:run`. A last `*` stands for all remaining segments, any other for one.
    #[serde(default)]
    pub permissions: BTreeSet<Permission>,
}

/// Whoever is asking, with the permissions that they held before the request.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub subject: String,
    /// Who is really asking, if they act `--as` the subject.
    pub via: Option<String>,
    pub permissions: Vec<Permission>,
}

impl Actor {
    /// Someone with no permissions.
    pub fn nobody(description: impl Into<String>) -> Self {
        Self { subject: description.into(), via: None, permissions: Vec::new() }
    }

    /// The subject in an actor as it is shown and recorded. A subject has no spaces.
    pub fn subject_in(shown: &str) -> &str {
        shown.split_once(' ').map_or(shown, |(subject, _)| subject)
    }

    /// The one check behind every command, route, plan and delivery.
    pub fn holds(&self, needed: &Permission) -> bool {
        self.permissions.iter().any(|held| held.covers(needed))
    }

    /// Whether it holds any of what the pattern matches.
    pub fn holds_some(&self, pattern: &Permission) -> bool {
        self.permissions.iter().any(|held| held.overlaps(pattern))
    }

    /// Whether it holds any permission at all on a workflow, or on one that a `*` can stand for.
    pub fn has_say_in_workflow(&self, (namespace, name): (&str, &str)) -> bool {
        let rights = ["read", "run", "register", "task:*:approve"];
        rights.into_iter().any(|right| self.holds_some(&Permission::of(&["workflow", namespace, name, right])))
    }

    /// Whether it may read the config, or change any part of it. Nobody else has a reason to send a tree.
    pub fn has_say_in_config(&self) -> bool {
        let rights = ["workflow:*:*:register", "hook:*:create", "hook:*:update", "hook:*:delete", "sync:*:read"];
        let managing = ["source", "connection", "secret", "principal", "role", "sync", "tree"];
        let managing = managing.map(|domain| Permission::of(&[domain, "*", "manage"]));
        let mut rights = rights.map(|right| Permission::of(&[right])).into_iter().chain(managing);
        rights.any(|right| self.holds_some(&right))
    }

    pub fn may_read(&self, tree: &TreeName) -> bool {
        self.holds(&Permission::read_tree(tree))
    }

    pub fn may_read_some_tree(&self) -> bool {
        self.holds_some(&Permission::tree("*", "read"))
    }

    pub fn lacks<'a>(&self, needs: impl IntoIterator<Item = &'a Permission>) -> Vec<Permission> {
        needs.into_iter().filter(|needed| !self.holds(needed)).cloned().collect()
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.via {
            Some(via) => write!(f, "{} (via {via})", self.subject),
            None => f.write_str(&self.subject),
        }
    }
}
