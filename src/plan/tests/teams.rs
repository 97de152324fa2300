//! What it takes to declare a tree, and what passes between trees.

use super::{ann_with, applying, assert_needs, tree};
use crate::config::Loader;
use crate::model::{Key, Kind, Limits, Permission, State, TreeName};
use crate::plan::trees::{self, Joint, Part};
use crate::plan::walk::Signers;

const TEAM: &str = "
trees: { team: { paths: [team], principal: spare } }
roles: { team: { permissions: [PERMISSIONS] } }
principals: { spare: { roles: [team] } }";

fn team() -> TreeName {
    "team".parse().unwrap()
}

fn root_granting(permissions: &str, more: &str) -> State {
    tree(&[&TEAM.replace("PERMISSIONS", permissions), more])
}

fn of_team(yaml: &str) -> State {
    let files = [("team/a.yaml".into(), format!("namespace: ops\n{yaml}").as_bytes().into())].into();
    let draft = Loader::of_tree(&Limits::default(), &team(), &Default::default()).load(&files);
    assert!(draft.is_sound(), "{yaml}");
    draft.state
}

fn plan(current: &State, root: Option<&State>, wanted: &State) -> Joint {
    let name = team();
    let root = root.map(|wanted| Part { tree: &TreeName::ROOT, wanted, actor: None });
    trees::plan(current, &Vec::from_iter([Part { tree: &name, wanted, actor: None }].into_iter().chain(root)), &[])
}

fn lacks(joint: &Joint) -> Vec<String> {
    joint.reviews[0].shortfalls.iter().flat_map(|it| &it.missing).map(ToString::to_string).collect()
}

#[test]
fn declaring_a_tree_needs_manage_the_grant_and_its_secrets_and_a_path_needs_everything() {
    let (before, usual) = (tree(&[]), ["tree:t:manage", "principal:spare:impersonate"]);
    let declaring = |fields: &str| tree(&[&format!("trees: {{ t: {{ principal: spare, {fields} }} }}")]);
    for fields in
        ["paths: [a]", "git: 'https://git.example/a'", "git: 'git@git.example:a'", "git: 'ssh://git.example/a'"]
    {
        assert_needs(&usual, |actor| applying(&before, &declaring(fields), actor));
    }
    let with_secrets = declaring("git: 'https://git.example/a', token: '${T}', username: '${U}', ssh_key: '${K}'");
    let secrets = ["secret:T:read", "secret:U:read", "secret:K:read"];
    assert_needs(&[&usual[..], &secrets].concat(), |actor| applying(&before, &with_secrets, actor));
    assert_needs(&["tree:t:manage"], |actor| applying(&with_secrets, &before, actor));
    for local in ["/srv/a", "../a", "a", "./a:b", "file:///srv/a", "FILE:///srv/a", "other://a/b"] {
        let plan = applying(&before, &declaring(&format!("git: '{local}'")), &ann_with(&usual));
        assert_eq!(super::missing(&plan), ["*"], "{local}");
    }
}

#[test]
fn taking_over_needs_all_that_declaring_would_even_if_nothing_changes() {
    for (gone, taken, needs) in [
        (
            "hooks: { alert: null }",
            "hooks: { alert: { on: ['execution:ops:build:failed', 'execution:ops:build:cancelled'], workflow: notify, principal: bot } }",
            &["hook:*:create", "principal:bot:impersonate", "workflow:ops:build:read"][..],
        ),
        (
            "workflows: { pay: null }",
            "workflows: { pay: { steps: [{ name: charge, url: 'https://pay.example/${PAY_KEY}' }] } }",
            &["secret:PAY_KEY:read", "workflow:ops:pay:register"],
        ),
        ("roles: { wide: null }", "roles: { wide: { permissions: ['source:*'] } }", &["role:wide:manage", "source:*"]),
    ] {
        let wide = "roles: { wide: { permissions: ['source:*'] } }";
        let (before, after) = (root_granting("", wide), tree(&[&TEAM.replace("PERMISSIONS", ""), wide, gone]));
        let joint = plan(&before, Some(&after), &of_team(taken));
        assert!(matches!(&joint.changes[..], [only] if only.is_only_handed_over()), "{taken}");
        assert_eq!(lacks(&joint), needs, "{taken}");
    }
}

#[test]
fn a_principal_that_is_disabled_or_a_user_lets_its_tree_do_nothing() {
    let wanted = of_team("workflows: { new: { steps: [{ name: a, type: pass }] } }");
    let mut state = root_granting("'*'", "");
    assert_eq!(lacks(&plan(&state, None, &wanted)), [""; 0]);
    state.stops.insert(Key::new(Kind::Principal, "spare"));
    assert_eq!(lacks(&plan(&state, None, &wanted)), ["workflow:ops:new:register"]);
}

#[test]
fn a_key_of_one_tree_cannot_be_given_to_a_principal_of_another() {
    let state = root_granting("'*'", "principals: { ann: { keys: [KEY0] } }");
    let wanted = of_team(&format!("principals: {{ aaron: {{ type: user, keys: ['{}'] }} }}", super::KEYS[0]));
    let conflicts = &plan(&state, None, &wanted).reviews[0].conflicts;
    assert!(conflicts[0].message.contains("belongs to principal ann of the root tree"), "{conflicts:?}");
}

#[test]
fn a_hook_on_syncs_needs_to_read_as_many_trees_as_it_will_hear_of() {
    let wanted = of_team("hooks: { stuck: { on: 'sync:*', workflow: notify, principal: bot } }");
    for (granted, needed) in [("", "tree:team:read"), ("'sync:*:read'", "sync:*:read")] {
        let needs = &plan(&root_granting(granted, ""), None, &wanted).changes[0].needs;
        assert!(needs.contains(&needed.parse().unwrap()) && needs.len() == 3, "{needs:?}");
    }
}

#[test]
fn rights_on_syncing_as_a_whole_hold_for_each_tree_and_not_the_other_way() {
    let covers = |held: &str, needed: &str| held.parse::<Permission>().unwrap().covers(&needed.parse().unwrap());
    assert!(covers("sync:*:read", "tree:a:read") && covers("sync:*", "tree:*:sync"));
    for (held, needed) in [
        ("sync:*", "tree:a:manage"),
        ("sync:*", "tree:a:*"),
        ("sync:*:read", "tree:a:sync"),
        ("tree:*", "sync:*:read"),
        ("tree:a:read", "tree:b:read"),
    ] {
        assert!(!covers(held, needed), "{held} {needed}");
    }
}

#[test]
fn a_judgement_outlasts_other_trees_changes_unless_they_raise_what_it_needs() {
    let (then, wanted) =
        (root_granting("'*'", ""), of_team("workflows: { mine: { steps: [{ name: a, type: pass }] } }"));
    let holds = |now: &State| Signers::default().still_hold((&team(), &wanted), &then, now, &[]);
    assert!(holds(&root_granting("'*'", "workflows: { other: { steps: [{ name: a, type: pass }] } }")));
    assert!(!holds(&root_granting(
        "'*'",
        "hooks: { h: { on: 'sync:*', workflow: mine, principal: bot, enabled: false } }"
    )));
}
