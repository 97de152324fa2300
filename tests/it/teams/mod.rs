//! Several trees on one daemon.

mod authoring;
mod commands;
mod confinement;
mod handover;
mod histories;
mod independence;
mod signers;
#[cfg(feature = "system-tests")]
mod system;

use crate::git::repository::*;
use crate::support::*;

/// Each team may do anything in its namespace, and with the workflows of `common`. `NAME-dev` sees and steers its tree.
pub fn team(name: &str, place: &str) -> String {
    format!(
        "trees: {{ {name}: {{ principal: {name}-tree, {place} }} }}
roles:
  {name}: {{ permissions: ['workflow:{name}:*', 'workflow:common:*', 'connection:{name}:*', 'source:{name}:*'] }}
  {name}-steering: {{ permissions: ['tree:{name}:read', 'tree:{name}:sync'] }}
principals:
  {name}-tree: {{ type: service_account, roles: [{name}] }}
  {name}-dev: {{ type: user, roles: [{name}, {name}-steering] }}
"
    )
}

/// One in the folder of its name, whose commits need no signatures.
pub fn local(name: &str) -> String {
    team(name, &format!("paths: [teams/{name}], signatures: false"))
}

/// Workflows, as `NS/NAME`, that each wait for approval in a step of the given name.
pub fn flows(names: &[&str], step: &str) -> String {
    let one = |name: &&str| {
        let (namespace, name) = name.split_once('/').unwrap();
        format!(
            "namespace: {namespace}\nworkflows: {{ {name}: {{ steps: [{{ name: {step}, type: pass, requires_approval: true }}] }} }}\n"
        )
    };
    names.iter().map(one).collect::<Vec<_>>().join("---\n")
}

/// A repository whose root has the trees `north` and `south`, each with its workflow `one`.
pub fn two_teams() -> Repository {
    let repo = Repository::new();
    let (north, south) = (flows(&["north/one"], "first"), flows(&["south/one"], "first"));
    let files = [
        ("north.yaml", &local("north")),
        ("south.yaml", &local("south")),
        ("teams/north/a.yaml", &north),
        ("teams/south/a.yaml", &south),
    ];
    repo.commit("lead", &files.map(|(name, content)| (name, &**content)));
    repo
}

/// Commits to another repository of the site, which is made on first use. An empty file is removed.
pub fn commit_to(repo: &Repository, name: &str, signer: &str, files: &[(&str, &str)]) -> String {
    if !repo.path(name).exists() {
        repo.tool("git", &["init", "-b", "main", name]);
    }
    for (file, content) in files {
        match content.is_empty() {
            true => std::fs::remove_file(repo.path(format!("{name}/{file}"))).unwrap(),
            false => repo.write(&format!("{name}/{file}"), content),
        }
    }
    repo.git(&format!("-C ../{name} add --all"));
    let key = if signer == UNSIGNED { String::new() } else { format!(" --gpg-sign=../{signer}.key") };
    repo.git_as(signer, &format!("-C ../{name} commit --allow-empty -m change{key}"));
    repo.git(&format!("-C ../{name} rev-parse HEAD"))
}

#[track_caller]
pub fn of(status: &Value, tree: &str) -> Value {
    let found = items(&status["trees"]).iter().find(|it| it["name"] == tree);
    found.unwrap_or_else(|| panic!("no tree {tree} in {status:#}")).clone()
}

/// The tree's status, after a sync of it that must end in this state and say all these things.
#[track_caller]
pub fn tree_ends(daemon: &Daemon, tree: &str, state: &str, parts: &[&str]) -> Value {
    let status = of(&daemon.post(&format!("/sync?wait=true&tree={tree}"), json!({})).expect(202), tree);
    assert_eq!(status["state"], state, "{status:#}");
    parts.iter().for_each(|part| assert_has(problems(&status), part));
    status
}

/// The tree's status, once it has this state with no sync being asked for.
#[track_caller]
pub fn tree_becomes(daemon: &Daemon, tree: &str, state: &str) -> Value {
    let is_so = |status: &Value| {
        status["trees"].as_array().into_iter().flatten().any(|it| it["name"] == tree && it["state"] == state)
    };
    of(&daemon.wait_status(&format!("{tree} to be {state}"), is_so), tree)
}

/// The tree that has a workflow, or `none`.
pub fn owner(daemon: &Daemon, workflow: &str) -> String {
    let answer = daemon.call_as(daemon.token(), http::Method::GET, &format!("/workflows/{workflow}"), None);
    if answer.status == 404 { "none".into() } else { text(&answer.expect(200)["tree"]).into() }
}

pub fn exported(daemon: &Daemon, tree: &str) -> String {
    text(&daemon.get(&format!("/export?tree={tree}"))["yaml"]).into()
}

#[track_caller]
pub fn assert_nothing_was_deleted(daemon: &Daemon) {
    let revisions = daemon.get("/revisions?limit=1000");
    assert!(items(&revisions).iter().all(|revision| revision["deleted"] == 0), "{revisions:#}");
}
