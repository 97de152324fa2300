use serde_json::{Value, json};

use super::applying;
use super::{ann_with, assert_needs, tree};
use crate::base::Result;
use crate::model::TreeName;
use crate::model::{Actor, Key, Kind, State};
use crate::plan::edit::{create_hook, delete_hook, switch_principal, update_hook};
use crate::plan::{Plan, Verb, plan};

const BOT: &str = "principal:bot:impersonate";

fn admin() -> Actor {
    ann_with(&["*"])
}

fn hook(name: &str) -> Key {
    Key::new(Kind::Hook, name)
}

fn create(state: &State, mut fields: Value, actor: &Actor) -> Result<Plan> {
    let usual = json!({"name": "adhoc", "on": "sync:*", "workflow": "ops/build", "principal": "bot"});
    for (field, value) in usual.as_object().unwrap() {
        fields.as_object_mut().unwrap().entry(field).or_insert(value.clone());
    }
    create_hook(state, &serde_json::from_value(fields).unwrap(), actor)
}

fn update(state: &State, name: &str, fields: Value, actor: &Actor) -> Result<Plan> {
    update_hook(state, &hook(name), &serde_json::from_value(fields).unwrap(), "hooks.yaml", actor)
}

fn with_unmanaged() -> State {
    create(&tree(&[]), json!({}), &admin()).unwrap().target
}

fn with_stop() -> State {
    update(&tree(&[]), "alert", json!({"enabled": false}), &admin()).unwrap().target
}

#[test]
fn the_hook_commands_need_what_a_commit_would() {
    let (base, state) = (tree(&[]), with_unmanaged());
    assert_needs(&["hook:*:create", BOT, "sync:*:read"], |actor| create(&base, json!({}), actor).unwrap());
    for (fields, more) in [
        (json!({"workflow": "ops/notify"}), &[BOT, "sync:*:read"][..]),
        (json!({"on": ["execution:ops:*"]}), &[BOT, "workflow:ops:*:read"]),
        (json!({"principal": "spare"}), &["principal:spare:impersonate"]),
        (json!({"enabled": false, "principal": "bot"}), &[]),
        (json!({"max_attempts": 2}), &[]),
    ] {
        let needs = [&["hook:adhoc:update"], more].concat();
        assert_needs(&needs, |actor| update(&state, "adhoc", fields.clone(), actor).unwrap());
    }
    assert_needs(&["hook:adhoc:delete"], |actor| delete_hook(&state, &hook("adhoc"), actor).unwrap());
}

#[test]
fn each_of_the_five_faults_of_a_principal_has_its_own_message() {
    let state = tree(&["principals:
  off: {type: service_account, roles: [runner], enabled: false}
  out: {type: service_account, roles: [runner], banned: true}
  idle: {type: service_account}"]);
    for (principal, fault) in [
        ("ghost", "does not exist"),
        ("ann", "is a user, not a service account"),
        ("owner", "is a user, not a service account"),
        ("off", "is disabled"),
        ("out", "is banned"),
        ("idle", "may not run ops/build: it lacks workflow:ops:build:run"),
    ] {
        let errors = create(&state, json!({"principal": principal}), &admin()).unwrap().review.findings.errors;
        let messages: Vec<_> = errors.into_iter().map(|error| error.message).collect();
        assert_eq!(messages, [format!("hook adhoc: the principal {principal} {fault}")]);
    }
}

#[test]
fn a_hook_that_cannot_be_is_refused_with_the_reason() {
    for (fields, reason) in [
        (json!({"name": "deliveries"}), "reserved"),
        (json!({"name": "alert"}), "exists already"),
        (json!({"on": []}), "at least one selector"),
        (json!({"max_attempts": 0}), "at least 1"),
        (json!({"workflow": null}), "needs name, on, workflow and principal"),
    ] {
        let problem = create(&tree(&[]), fields, &admin()).unwrap_err().message;
        assert!(problem.contains(reason), "{problem}");
    }
}

#[test]
fn a_stop_needs_no_grant_and_lifting_it_does() {
    let (base, stopped, switch) = (tree(&[]), with_stop(), |enabled| json!({"enabled": enabled}));
    assert_needs(&["hook:alert:update"], |actor| update(&base, "alert", switch(false), actor).unwrap());
    assert_needs(&["hook:alert:delete"], |actor| delete_hook(&base, &hook("alert"), actor).unwrap());
    assert_eq!(delete_hook(&base, &hook("alert"), &admin()).unwrap().target, stopped);
    assert_needs(&["hook:alert:update", BOT], |actor| update(&stopped, "alert", switch(true), actor).unwrap());
}

#[test]
fn no_tree_lifts_a_stop_even_by_deleting_the_hook_and_declaring_it_again() {
    let state = with_stop().with_tree(&TreeName::ROOT, &tree(&["hooks: {alert: null}"]));
    let again = applying(&state, &tree(&[]), &admin());
    assert!(!again.target.is_firing(&hook("alert")));
    assert!(again.review.findings.warnings[0].message.contains("hookwright hook update alert --enable"));
}

#[test]
fn other_updates_of_a_managed_hook_name_its_file() {
    let disabled = tree(&["hooks: {alert: {enabled: false}}"]);
    for fields in [json!({"max_attempts": 2}), json!({"principal": "spare"}), json!({"enabled": true})] {
        assert!(update(&disabled, "alert", fields, &admin()).unwrap_err().message.contains("hooks.yaml"));
    }
    let restated = json!({"principal": "bot", "enabled": true});
    assert!(update(&tree(&[]), "alert", restated, &ann_with(&[])).unwrap().changes.is_empty());
}

#[test]
fn an_unmanaged_hook_outlasts_its_target_and_guards_it() {
    let state = with_unmanaged();
    let lost = applying(&state, &tree(&["workflows: {build: null}"]), &admin());
    assert_eq!((lost.changes.len(), lost.review.findings.errors.len()), (1, 0));
    assert_eq!(lost.review.findings.warnings[0].message, "hook adhoc: its target ops/build does not exist");
    let back = lost.target.with_tree(&TreeName::ROOT, &tree(&[]));
    assert_needs(&["workflow:ops:build:register", BOT], |actor| plan(&lost.target, back.clone(), actor));
}

#[test]
fn adopting_a_hook_is_an_update_that_needs_the_grant_only_if_it_reaims() {
    let state = with_unmanaged();
    let adopt = |on: &str, actor: &Actor| {
        let declared = tree(&[&format!("hooks: {{adhoc: {{on: '{on}', workflow: build, principal: bot}}}}")]);
        applying(&state, &declared, actor)
    };
    assert_eq!(adopt("sync:*", &admin()).changes[0].verb(), Verb::Update);
    assert_needs(&["hook:adhoc:update"], |actor| adopt("sync:*", actor));
    assert_needs(&["hook:adhoc:update", BOT, "sync:*:read"], |actor| adopt("sync:applied", actor));
}

#[test]
fn a_principal_is_stopped_with_manage_and_started_again_only_by_who_holds_all_that_it_does() {
    let (base, bot) = (tree(&[]), Key::new(Kind::Principal, "bot"));
    assert_needs(&["principal:bot:manage"], |actor| switch_principal(&base, &bot, false, actor).unwrap());
    let stopped = switch_principal(&base, &bot, false, &admin()).unwrap().target;
    assert!(stopped.with_tree(&TreeName::ROOT, &base).actor("bot").permissions.is_empty());
    let needs = ["principal:bot:manage", "workflow:ops:*:run"];
    assert_needs(&needs, |actor| switch_principal(&stopped, &bot, true, actor).unwrap());
    let banned = tree(&["principals: {bot: {banned: true}}"]);
    assert!(switch_principal(&banned, &bot, true, &admin()).unwrap_err().message.contains("is banned in the config"));
}
