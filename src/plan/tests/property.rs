//! Random changes by random actors. Whatever the planner accepts, the [model](super::model) must find rightful.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::model::{Flow, HOOKS, Person, ROLES, SECRETS, SUBJECTS, Service, WORKFLOWS, Watcher, Word, World};
use super::{KEYS, PLACES};
use crate::model::{Actor, Definition, Entry, Key, Kind, State, TreeName};
use crate::plan::trees::{self, Part};
use crate::plan::{InUse, Plan, edit};

const CHANGES_PER_SEED: usize = 20;
const SELECTORS: [Word; 4] = ["execution:*", "execution:a:one:failed", "task:b:*:*:failed", "sync:*"];
/// Those that let a change begin are held more often than those that guard it, so that many changes hinge on a guard.
const BASIC: [Word; 7] = [
    "connection:api:manage",
    "workflow:*:*:register",
    "hook:*",
    "source:*:manage",
    "principal:*:manage",
    "role:*:manage",
    "workflow:*:*:run",
];
const GUARDS: [Word; 18] = [
    "connection:api:use",
    "connection:*",
    "workflow:*",
    "workflow:a:*",
    "workflow:*:one:read",
    "workflow:*:*:read",
    "workflow:*:*:*:*:*",
    "*:*:*:*:*",
    "*:*:read",
    "hook:h1:update",
    "source:app:read",
    "secret:S1:read",
    "secret:*",
    "principal:bot:impersonate",
    "principal:job:*",
    "principal:*:impersonate",
    "role:r1:*",
    "sync:*:read",
];

pub(super) struct Dice(pub StdRng);

impl Dice {
    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub(super) fn pick(&mut self, words: &[Word]) -> Word {
        words[self.0.random_range(0..words.len())]
    }

    fn maybe(&mut self, words: &[Word]) -> Option<Word> {
        self.chance(0.4).then(|| self.pick(words))
    }

    fn some(&mut self, words: &[Word], probability: f64) -> BTreeSet<Word> {
        words.iter().copied().filter(|_| self.chance(probability)).collect()
    }

    fn toggle(&mut self, set: &mut BTreeSet<Word>, words: &[Word]) {
        let word = self.pick(words);
        if !set.remove(word) {
            set.insert(word);
        }
    }

    fn flow(&mut self) -> Flow {
        Flow {
            host: 0,
            secret: self.maybe(&SECRETS),
            child: self.maybe(&WORKFLOWS),
            subscribes: self.chance(0.3),
            is_connected: self.chance(0.4),
            place: self.0.random_range(0..PLACES.len()),
        }
    }

    fn hook(&mut self, managed: bool) -> Watcher {
        let (on, workflow, principal) = (vec![self.pick(&SELECTORS)], self.pick(&WORKFLOWS), self.pick(&SUBJECTS[2..]));
        Watcher { on, workflow, principal, attempts: 5, enabled: self.chance(0.6), managed }
    }

    pub(super) fn world(&mut self) -> World {
        let mut world = World::default();
        for role in ROLES {
            world.roles.insert(role, &self.some(&BASIC, 0.6) | &self.some(&GUARDS, 0.12));
        }
        for (position, subject) in SUBJECTS.into_iter().enumerate() {
            let person = Person {
                is_user: position < 2,
                roles: &self.some(&ROLES, 0.6) | &self.some(&["admin", "operator"], 0.07),
                disabled: self.chance(0.1),
                banned: self.chance(0.1),
                vouches: self.chance(0.15),
                ..Person::default()
            };
            world.people.insert(subject, person);
        }
        world.flows = self.some(&WORKFLOWS, 0.85).into_iter().map(|name| (name, self.flow())).collect();
        world.hooks = self.some(&HOOKS, 0.7).into_iter().map(|name| (name, self.hook(name == "h1"))).collect();
        world.source_secret = self.maybe(&SECRETS);
        world.source_vouches = world.source_secret.is_some() && self.chance(0.5);
        world.connection = self.chance(0.8).then(Service::default);
        for name in self.some(&WORKFLOWS, 0.3) {
            world.runs.push((name, self.flow(), self.maybe(&SUBJECTS[2..])));
        }
        world
    }

    fn edit_hook(&mut self, hook: &mut Watcher) {
        match self.0.random_range(0..6) {
            0 => hook.on = vec![self.pick(&SELECTORS), self.pick(&SELECTORS)],
            1 => hook.workflow = self.pick(&WORKFLOWS),
            2 => hook.principal = self.pick(&SUBJECTS),
            3 => hook.attempts += 1,
            _ => hook.enabled ^= true,
        }
    }

    fn edit_person(&mut self, person: &mut Person) {
        match self.0.random_range(0..9) {
            0 | 1 => self.toggle(&mut person.roles, &["r1", "r2", "r3", "admin", "operator"]),
            2 | 3 => self.toggle(&mut person.keys, &KEYS),
            4 if self.chance(0.5) => self.toggle(&mut person.accounts, &["slack", "github"]),
            4 => self.toggle(&mut person.emails, &["a@example.com", "b@example.com"]),
            5 => person.disabled ^= true,
            6 => person.banned ^= true,
            7 => person.vouches ^= true,
            _ => person.is_user ^= true,
        }
    }

    fn edit_connection(&mut self, service: &mut Service) {
        match self.0.random_range(0..7) {
            part @ 0..3 => service.place[part] ^= 1,
            3 => service.secret = self.maybe(&SECRETS),
            4 | 5 => service.audience = self.chance(0.8).then(|| self.0.random_range(0..2)),
            _ => service.rate += 1,
        }
    }

    /// One edit of the tree.
    pub(super) fn edit(&mut self, world: &mut World) {
        let (role, subject) = (self.pick(&ROLES), self.pick(&SUBJECTS));
        let (workflow, hook) = (self.pick(&WORKFLOWS), self.pick(&HOOKS));
        match self.0.random_range(0..42) {
            0..5 => self.toggle(world.roles.entry(role).or_default(), &[&BASIC[..], &GUARDS, &["*"]].concat()),
            5 => drop(world.roles.remove(role)),
            6..15 => self.edit_person(world.people.entry(subject).or_default()),
            15 => drop(world.people.remove(subject)),
            16..19 => drop(world.flows.insert(workflow, self.flow())),
            19..22 => world.flows.entry(workflow).or_default().host += 1,
            22 => drop(world.flows.remove(workflow)),
            23 => {
                world.source_secret = self.maybe(&SECRETS);
                world.source_vouches = world.source_secret.is_some() && self.chance(0.5);
            }
            24 => world.hooks.retain(|name, it| *name != hook || !it.managed),
            25..33 => self.edit_connection(world.connection.get_or_insert_default()),
            33 => world.connection = None,
            34 => *world.sealed.entry(self.pick(&SECRETS)).or_default() += 1,
            _ => {
                let declared = world.hooks.entry(hook).or_insert_with(|| self.hook(true));
                declared.managed = true;
                self.edit_hook(declared);
            }
        }
    }
}

fn hook_fields(Watcher { on, workflow, principal, attempts, enabled, .. }: &Watcher) -> Value {
    json!({"on": on, "workflow": workflow, "principal": principal, "max_attempts": attempts, "enabled": enabled})
}

fn flow_fields(it: &Flow) -> Value {
    let path = format!("/{}", it.secret.map(|secret| format!("${{{secret}}}")).unwrap_or_default());
    let mut steps = vec![match it.is_connected {
        true => json!({"name": "call", "connection": "api", "url": format!("/{}{path}", it.host)}),
        false => json!({"name": "call", "url": format!("https://h{}.example{path}", it.host)}),
    }];
    steps.extend(it.child.map(|child| json!({"name": "child", "type": "workflow", "workflow": child})));
    let mut workflow: Value = PLACES[it.place].replace("STEPS", &json!(steps).to_string()).parse().unwrap();
    workflow["source"] = it.subscribes.then_some("app").into();
    workflow
}

fn connection_fields(Service { place: [host, site, authority], secret, audience, rate }: &Service) -> Value {
    json!({
        "url": format!("https://h{host}.example"),
        "headers": {"Host": site.to_string(), "X-Key": secret.map(|secret| format!("${{{secret}}}")).unwrap_or_default()},
        "tls": {"ca": authority.to_string()},
        "auth": audience.map(|audience| json!({"type": "identity", "audience": audience.to_string()})),
        "rate_limit": format!("{}/s", rate + 1),
    })
}

pub(super) fn in_use(world: &World) -> Vec<InUse> {
    let of_run = |(name, flow, principal): &(Word, Flow, Option<Word>)| InUse {
        workflow: name.parse().unwrap(),
        definition: Definition::from_json(Kind::Workflow, &flow_fields(flow).to_string()).unwrap(),
        principal: principal.map(Into::into),
    };
    world.runs.iter().map(of_run).collect()
}

/// Turns worlds into states, and parses each definition once.
#[derive(Default)]
pub(super) struct Renderer(HashMap<String, Arc<Definition>>);

impl Renderer {
    pub(super) fn state(&mut self, world: &World) -> State {
        let mut state = State::default();
        let mut add = |kind, name, managed: bool, identity: String, fields: &dyn Fn() -> Value| {
            let parse = || Arc::into_inner(Definition::from_json(kind, &fields().to_string()).unwrap()).unwrap();
            let definition = self.0.entry(format!("{kind} {identity}"));
            let definition = definition.or_insert_with(|| Definition::new(parse().resource)).clone();
            state.entries.insert(Key::new(kind, name), Entry { definition, tree: managed.then_some(TreeName::ROOT) });
        };
        for (name, permissions) in &world.roles {
            add(Kind::Role, *name, true, format!("{permissions:?}"), &|| json!({"permissions": permissions}));
        }
        for (name, it) in &world.people {
            add(Kind::Principal, *name, true, format!("{it:?}"), &|| {
                json!({
                    "type": if it.is_user { "user" } else { "service_account" }, "roles": it.roles, "keys": it.keys,
                    "enabled": !it.disabled, "banned": it.banned, "emails": it.emails, "vouches_for_authors": it.vouches,
                    "accounts": Value::from_iter(it.accounts.iter().map(|kind| (*kind, "someone"))),
                })
            });
        }
        for (name, it) in &world.flows {
            add(Kind::Workflow, *name, true, format!("{it:?}"), &|| flow_fields(it));
        }
        if let Some(it) = &world.connection {
            add(Kind::Connection, "api", true, format!("{it:?}"), &|| connection_fields(it));
        }
        for (name, version) in &world.sealed {
            let encrypted = format!("ENC[AES256_GCM,data:,iv:{}=,tag:{}==,type:str]", "A".repeat(43), "A".repeat(22));
            add(
                Kind::Secret,
                *name,
                true,
                version.to_string(),
                &|| json!({"encrypted": encrypted, "data_keys": [version.to_string()]}),
            );
        }
        for (name, it) in &world.hooks {
            add(Kind::Hook, *name, it.managed, format!("{it:?}"), &|| hook_fields(it));
        }
        add(Kind::Source, "app", true, format!("{:?}", (world.source_secret, world.source_vouches)), &|| match world
            .source_secret
        {
            Some(secret) => json!({
                "type": "webhook", "verify": "slack", "secret": format!("${{{secret}}}"), "vouches_for_users": world.source_vouches,
            }),
            None => json!({"type": "event"}),
        });
        let kind_of = |name: &Word| match *name {
            "api" => Kind::Connection,
            _ if HOOKS.contains(name) => Kind::Hook,
            _ if WORKFLOWS.contains(name) => Kind::Workflow,
            _ => Kind::Principal,
        };
        State { stops: world.stops.iter().map(|name| Key::new(kind_of(name), name)).collect(), ..state }
    }
}

/// Makes a change in `world`, and plans it as the command for it would. `None` if that is not a valid command.
fn propose(
    dice: &mut Dice,
    renderer: &mut Renderer,
    world: &mut World,
    (state, runs): (&State, &[InUse]),
    actor: &Actor,
) -> Option<Plan> {
    let (name, subject, enable) = (dice.pick(&HOOKS), dice.pick(&SUBJECTS), dice.chance(0.5));
    let (key, patch) = (Key::new(Kind::Hook, name), |fields| serde_json::from_value(fields).unwrap());
    let switch = |stops: &mut BTreeSet<Word>, name| if enable { stops.remove(name) } else { stops.insert(name) };
    match (dice.0.random_range(0..10), world.hooks.get_mut(name)) {
        (0, _) if dice.chance(0.2) => {
            switch(&mut world.stops, "api");
            edit::pause(state, &Key::new(Kind::Connection, "api"), !enable, actor).ok()
        }
        (0, _) if dice.chance(0.3) => {
            let workflow = dice.pick(&WORKFLOWS);
            switch(&mut world.stops, workflow);
            edit::pause(state, &Key::new(Kind::Workflow, workflow), !enable, actor).ok()
        }
        (0, _) => {
            switch(&mut world.stops, subject);
            edit::switch_principal(state, &Key::new(Kind::Principal, subject), enable, actor).ok()
        }
        (1 | 2, None) => {
            let mut fields = hook_fields(world.hooks.entry(name).or_insert(dice.hook(false)));
            fields["name"] = name.into();
            world.stops.remove(name);
            edit::create_hook(state, &patch(fields), actor).ok()
        }
        (1 | 2, Some(Watcher { managed: true, .. })) => {
            switch(&mut world.stops, name);
            edit::update_hook(state, &key, &patch(json!({"enabled": enable})), "", actor).ok()
        }
        (1 | 2, Some(_)) if dice.chance(0.2) => {
            world.hooks.remove(name);
            edit::delete_hook(state, &key, actor).ok()
        }
        (1 | 2, Some(hook)) => {
            dice.edit_hook(hook);
            edit::update_hook(state, &key, &patch(hook_fields(hook)), "", actor).ok()
        }
        (edits, _) => {
            let mut unmanaged = world.hooks.clone();
            unmanaged.retain(|_, hook| !hook.managed);
            (0..(edits - 5).max(1)).for_each(|_| dice.edit(world));
            // One edit may have declared such a hook and the next removed it again.
            world.hooks = unmanaged.into_iter().chain(world.hooks.clone()).collect();
            let mut tree = renderer.state(world);
            tree.entries.retain(|_, entry| entry.is_managed());
            Some(
                trees::plan(state, &[Part { tree: &TreeName::ROOT, wanted: &tree, actor: Some(actor) }], runs)
                    .into_plan(1),
            )
        }
    }
}

/// How many changes were accepted from actors who are not admins, and how many refused, or the first trespass.
/// `overlooked` says which missing permissions to let pass, as a faulty planner would.
fn explore(seeds: u64, overlooked: impl Fn(&str) -> bool) -> Result<(u64, u64), String> {
    let (mut renderer, mut accepted, mut refused) = (Renderer::default(), 0, 0);
    for seed in 0..seeds {
        let mut dice = Dice(StdRng::seed_from_u64(seed));
        let mut world = dice.world();
        let (mut state, runs) = (renderer.state(&world), in_use(&world));
        for _ in 0..CHANGES_PER_SEED {
            let (subject, mut after) = (dice.pick(&SUBJECTS), world.clone());
            let actor = state.actor(subject);
            let is_admin = actor.permissions.iter().any(|held| held.to_string() == "*");
            let runs = if overlooked("live runs") { &[][..] } else { &runs };
            let Some(plan) = propose(&mut dice, &mut renderer, &mut after, (&state, runs), &actor) else { continue };
            let mut missing = plan.changes.iter().flat_map(|change| &change.missing);
            if missing.any(|permission| !overlooked(&permission.to_string())) {
                assert!(!is_admin, "seed {seed}: an admin was refused");
                refused += 1;
            } else if plan.review.findings.errors.is_empty() && !plan.changes.is_empty() {
                assert!(plan.target == renderer.state(&after), "seed {seed}: the command did something else");
                let trespasses = world.trespasses(&after, subject);
                if !trespasses.is_empty() {
                    return Err(format!("seed {seed}: {subject} got {trespasses:#?}\nfrom {world:?}\nto {after:?}"));
                }
                accepted += u64::from(!is_admin);
                (world, state) = (after, plan.target);
            }
        }
    }
    Ok((accepted, refused))
}

#[test]
fn no_accepted_change_gets_an_actor_what_they_have_no_right_to() {
    let seeds = std::env::var("HOOKWRIGHT_TEST_HISTORIES").map_or(400, |seeds| seeds.parse().unwrap());
    let (accepted, refused) = explore(seeds, |_| false).unwrap_or_else(|trespass| panic!("{trespass}"));
    println!("{accepted} changes accepted from actors who are not admins, {refused} refused");
    assert!(accepted > seeds * 2 && refused > seeds * 2, "the dice reach only one side: {accepted}, {refused}");
}

#[test]
fn the_model_catches_a_planner_that_overlooks_any_one_kind_of_permission() {
    for (start, end) in [
        ("principal:", ":impersonate"),
        ("principal:", ":manage"),
        ("role:", ":manage"),
        ("secret:", ":read"),
        ("secret:", ":manage"),
        ("connection:", ":use"),
        ("connection:", ":manage"),
        ("live", "runs"),
        ("source:", ":read"),
        ("source:", ":manage"),
        ("workflow:", ":register"),
        ("workflow:", ":run"),
        ("workflow:", ":read"),
        ("hook:", ":create"),
        ("hook:", ":update"),
        ("hook:", ":delete"),
        ("sync:", ":read"),
        ("*", "*"),
    ] {
        let found = explore(400, |missing| missing.starts_with(start) && missing.ends_with(end));
        assert!(found.is_err(), "nothing came of overlooking {start}…{end}");
    }
}
