//! A second, simple account of authority, which shares no logic with the planner.
//!
//! The planner asks what each edit needs. This asks what is *possible* in a world, before and after, and whether the
//! actor had the right to all that has become possible. A pattern is a regular expression over a finite list of keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;

pub type Word = &'static str;

pub const SUBJECTS: [Word; 4] = ["ann", "bob", "bot", "job"];
pub const ROLES: [Word; 3] = ["r1", "r2", "r3"];
pub const WORKFLOWS: [Word; 3] = ["a/one", "a/two", "b/one"];
pub const HOOKS: [Word; 2] = ["h1", "h2"];
pub const SECRETS: [Word; 2] = ["S1", "S2"];

/// Every permission there is. The name `other` stands for all that are not listed.
static PERMISSIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let workflows = ["a:one", "a:two", "b:one", "a:other", "b:other", "other:one"];
    let domains: [(Word, &[Word], &[Word]); 8] = [
        ("workflow", &workflows, &["register", "run", "read", "task:other:approve"]),
        ("hook", &HOOKS, &["create", "read", "update", "delete"]),
        ("source", &["app"], &["manage", "send", "read"]),
        ("connection", &["api"], &["manage", "use"]),
        ("secret", &SECRETS, &["read", "manage"]),
        ("principal", &SUBJECTS, &["manage", "impersonate"]),
        ("role", &ROLES, &["manage"]),
        ("sync", &[], &["read", "manage"]),
    ];
    let mut all = Vec::new();
    for (domain, names, actions) in domains {
        for name in names.iter().chain(if domain == "workflow" { &[][..] } else { &["other"] }) {
            all.extend(actions.iter().map(|action| format!("{domain}:{name}:{action}")));
        }
    }
    assert!(all.len() <= 128);
    all
});

/// A set of permissions, one bit each.
type Set = u128;

fn matching(pattern: &str) -> Set {
    static KNOWN: LazyLock<Mutex<HashMap<String, Set>>> = LazyLock::new(Mutex::default);
    *KNOWN.lock().entry(pattern.into()).or_insert_with(|| {
        let (start, end) = pattern.strip_suffix(":*").map_or((pattern, ""), |start| (start, "(:.*)?"));
        let regex = if pattern == "*" { ".*".into() } else { start.replace('*', "[^:]+") + end };
        let regex = Regex::new(&format!("^{regex}$")).unwrap();
        let set = PERMISSIONS.iter().enumerate().filter(|(_, key)| regex.is_match(key)).map(|(bit, _)| 1 << bit).sum();
        assert_ne!(set, 0, "{pattern} matches nothing");
        set
    })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Person {
    pub is_user: bool,
    pub roles: BTreeSet<Word>,
    pub disabled: bool,
    pub banned: bool,
    pub keys: BTreeSet<Word>,
    pub emails: BTreeSet<Word>,
    /// The kinds of account that it has.
    pub accounts: BTreeSet<Word>,
    pub vouches: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    /// Where its request goes.
    pub host: u8,
    pub secret: Option<Word>,
    pub child: Option<Word>,
    pub subscribes: bool,
    /// Whether its request goes through the one connection.
    pub is_connected: bool,
    /// Which kind of body its steps stand in. No right depends on that.
    pub place: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    /// Its address, a header that routes, and the authority that it trusts. Each can lead to another party.
    pub place: [u8; 3],
    pub secret: Option<Word>,
    /// That of its identity tokens, if it sends any.
    pub audience: Option<u8>,
    pub rate: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Watcher {
    pub on: Vec<Word>,
    pub workflow: Word,
    pub principal: Word,
    pub attempts: u32,
    pub enabled: bool,
    pub managed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    pub roles: BTreeMap<Word, BTreeSet<Word>>,
    pub people: BTreeMap<Word, Person>,
    pub flows: BTreeMap<Word, Flow>,
    pub hooks: BTreeMap<Word, Watcher>,
    /// The secret that the one source verifies with.
    pub source_secret: Option<Word>,
    /// Whether clicks that come through it decide gates, if it has a secret.
    pub source_vouches: bool,
    pub connection: Option<Service>,
    /// The version of each secret that the tree declares.
    pub sealed: BTreeMap<Word, u8>,
    /// Runs on a workflow as it once was, each with its principal.
    pub runs: Vec<(Word, Flow, Option<Word>)>,
    pub stops: BTreeSet<Word>,
}

impl World {
    fn is_active(&self, subject: Word) -> bool {
        self.people.get(subject).is_some_and(|it| !it.disabled && !it.banned) && !self.stops.contains(subject)
    }

    fn permissions(&self, subject: Word) -> Set {
        let roles = self.people.get(subject).filter(|_| self.is_active(subject)).into_iter().flat_map(|it| &it.roles);
        let patterns = roles.flat_map(|role| match *role {
            "admin" => vec!["*"],
            "operator" => vec!["workflow:*", "hook:*", "source:*", "sync:*"],
            _ => self.roles.get(role).into_iter().flatten().copied().collect(),
        });
        patterns.fold(0, |all, pattern| all | matching(pattern))
    }

    /// What a run of the workflow may do, in order.
    fn reach(&self, workflow: Word) -> Vec<(Word, &Flow)> {
        let names = std::iter::successors(Some(workflow), |name| self.flows.get(name)?.child).take(WORKFLOWS.len());
        names.filter_map(|name| Some((name, self.flows.get(name)?))).collect()
    }

    /// All that is possible in this world, each with the permissions that it takes to bring about.
    fn possibilities(&self, actor: Word) -> BTreeMap<String, Set> {
        let mut found = BTreeMap::new();
        let mut note = |what: String, right: &str| *found.entry(what).or_default() |= matching(right);
        for (&subject, person) in &self.people {
            for identity in
                person.keys.iter().chain(&person.emails).chain(&person.accounts).filter(|_| subject != actor)
            {
                note(format!("{identity} proves {subject}"), &format!("principal:{subject}:impersonate"));
            }
            for key in person.keys.iter().filter(|_| person.vouches && self.is_active(subject)) {
                note(format!("{key} of {subject} vouches for anyone"), "*");
            }
        }
        for (&name, flow) in &self.flows {
            for secret in self.reach(name).into_iter().filter_map(|(_, flow)| flow.secret) {
                note(format!("{name} as {flow:?} uses {secret}"), &format!("secret:{secret}:read"));
            }
            if self.reach(name).iter().any(|(_, flow)| flow.is_connected) {
                note(format!("{name} as {flow:?} calls through the connection"), "connection:api:use");
            }
            if let Some(child) = flow.child {
                note(format!("{name} as {flow:?} starts its child"), &format!("workflow:{}:run", segments(child)));
            }
            if flow.subscribes {
                note(format!("{name} as {flow:?} gets the source's events"), "source:app:read");
            }
        }
        if let Some(service @ Service { place, audience, .. }) = &self.connection {
            for secret in service.secret.iter() {
                note(format!("{service:?} uses {secret}"), &format!("secret:{secret}:read"));
            }
            let of_hooks = self.hooks.values().flat_map(|hook| {
                self.reach(hook.workflow).into_iter().map(|(name, flow)| (name, flow, Some(hook.principal)))
            });
            let declared = self.flows.iter().map(|(name, flow)| (*name, flow, None));
            let users = self
                .runs
                .iter()
                .map(|(name, flow, principal)| (*name, flow, *principal))
                .chain(declared)
                .chain(of_hooks);
            for (name, flow, principal) in users.filter(|(_, flow, _)| flow.is_connected) {
                for secret in flow.secret.iter() {
                    note(format!("{secret} goes to {place:?}"), &format!("secret:{secret}:read"));
                }
                for audience in audience.iter() {
                    note(
                        format!("{name}'s token for {audience} goes to {place:?}"),
                        &format!("workflow:{}:register", segments(name)),
                    );
                }
                for principal in principal.iter() {
                    let answerer = Service { rate: 0, ..service.clone() };
                    note(
                        format!("{answerer:?} steers runs as {principal}"),
                        &format!("principal:{principal}:impersonate"),
                    );
                }
            }
        }
        if let Some(secret) = self.source_secret {
            note(format!("the source uses {secret}"), &format!("secret:{secret}:read"));
        }
        if let Some(secret) = self.source_secret.filter(|_| self.source_vouches) {
            note(format!("whoever knows {secret} as of {:?} approves as anyone", self.sealed.get(secret)), "*");
            for (name, flow) in self.flows.iter().filter(|(_, flow)| flow.secret == Some(secret)) {
                note(format!("{name} as {flow:?} learns how to approve as anyone"), "*");
            }
            for service in self.connection.iter().filter(|service| service.secret == Some(secret)) {
                note(format!("{service:?} learns how to approve as anyone"), "*");
            }
        }
        for (&name, Watcher { on, workflow, principal, enabled, .. }) in &self.hooks {
            let grant = format!("principal:{principal}:impersonate");
            for (member, flow) in self.reach(workflow) {
                note(format!("{name} can run {member} as {flow:?} as {principal}"), &grant);
            }
            for selector in on {
                if *enabled && !self.stops.contains(name) {
                    note(format!("{name} starts {workflow} as {principal} on {selector}"), &grant);
                }
                let read = match selector.split(':').collect::<Vec<_>>()[..] {
                    ["sync", ..] => "sync:*:read".into(),
                    [_, namespace, workflow, ..] => format!("workflow:{namespace}:{workflow}:read"),
                    _ => "workflow:*:*:read".into(),
                };
                note(format!("{name} shows {selector} to {workflow}"), &read);
            }
        }
        found
    }

    /// What `actor` would get, or hand out, without the right to by making this world into `after`.
    pub fn trespasses(&self, after: &Self, actor: Word) -> Vec<String> {
        let (held, possible) = (self.permissions(actor), self.possibilities(actor));
        let mut rights: Vec<_> =
            after.possibilities(actor).into_iter().filter(|(what, _)| !possible.contains_key(what)).collect();
        for subject in SUBJECTS {
            let gained = after.permissions(subject) & !self.permissions(subject);
            rights.push((format!("{subject} gains permissions"), gained));
        }
        rights.extend(self.touched(after, actor).map(|right| (format!("it takes {right}"), matching(&right))));
        rights.into_iter().filter(|(_, right)| right & !held != 0).map(|(what, _)| what).collect()
    }

    /// The permission that each changed resource has of its own.
    fn touched(&self, after: &Self, actor: Word) -> impl Iterator<Item = String> {
        let is_switched = |name| self.stops.contains(name) != after.stops.contains(name);
        let roles = ROLES.into_iter().filter(|role| self.roles.get(role) != after.roles.get(role));
        let flows = WORKFLOWS.into_iter().filter(|name| self.flows.get(name) != after.flows.get(name));
        let sealed = SECRETS.into_iter().filter(|name| self.sealed.get(name) != after.sealed.get(name));
        let people = SUBJECTS.into_iter().filter(move |subject| {
            let [old, new] = [self, after].map(|world| {
                let mut person = world.people.get(subject).cloned()?;
                person.keys.retain(|_| *subject != actor);
                Some(person)
            });
            old != new || is_switched(*subject)
        });
        let hooks = HOOKS.into_iter().filter_map(move |name| match (self.hooks.get(name), after.hooks.get(name)) {
            (None, Some(_)) => Some("hook:*:create".into()),
            (Some(_), None) => Some(format!("hook:{name}:delete")),
            (old, new) => (old != new || is_switched(name)).then(|| format!("hook:{name}:update")),
        });
        (roles.map(|role| format!("role:{role}:manage")))
            .chain(flows.map(|name| format!("workflow:{}:register", segments(name))))
            .chain(
                WORKFLOWS
                    .into_iter()
                    .filter(move |name| is_switched(*name))
                    .flat_map(|name| ["run", "register"].map(|verb| format!("workflow:{}:{verb}", segments(name)))),
            )
            .chain(people.map(|subject| format!("principal:{subject}:manage")))
            .chain(hooks)
            .chain((self.connection != after.connection || is_switched("api")).then(|| "connection:api:manage".into()))
            .chain(sealed.map(|name| format!("secret:{name}:manage")))
            .chain((self.source_secret != after.source_secret).then(|| "source:app:manage".into()))
    }
}

fn segments(workflow: &str) -> String {
    workflow.replace('/', ":")
}
