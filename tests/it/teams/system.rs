//! Trees over real HTTP and SSH, and on replicas.

use super::*;
use crate::git::system::http::{Forge, TOKEN};
use crate::git::system::ssh::Sshd;
use crate::support::postgres::SHARED;

#[test]
fn one_repository_is_fetched_once_for_all_its_trees_with_their_own_token() {
    let repo = Repository::new();
    let forge = Forge::start(&repo);
    let names = ["a", "b", "c"];
    let edit = |step: &str| {
        let files = names.map(|name| (format!("{name}/a.yaml"), flows(&[&format!("{name}/one")], step)));
        commit_to(&repo, "teams", UNSIGNED, &Vec::from_iter(files.iter().map(|(name, content)| (&**name, &**content))))
    };
    edit("first");
    for name in names {
        let place =
            format!("git: 'http://{}/teams', paths: [{name}], token: '${{GIT}}', signatures: false", forge.address);
        repo.stage(&[(&format!("{name}.yaml"), &team(name, &place))]);
    }
    repo.commit("lead", &[]);
    let daemon = repo.follow();
    assert_has(problems(&tree_becomes(&daemon, "c", "unreachable")), "the secret GIT is not set");
    // Setting it is enough.
    repo.run_with_input(&["secret", "set", "GIT"], format!("{TOKEN}\n")).exits(0);
    names.into_iter().for_each(|name| drop(tree_becomes(&daemon, name, "synced")));

    let (head, before) = (edit("second"), forge.fetches());
    tree_ends(&daemon, "a", "synced", &[]);
    daemon.wait_status("all three", |status| names.iter().all(|name| of(status, name)["applied"]["commit"] == head));
    assert_eq!(forge.fetches(), before + 1);
    assert_lacks(daemon.log() + &repo.ok(&["status", "--format", "json"]) + &exported(&daemon, "root"), "t0ken");
}

#[test]
fn over_ssh_a_tree_has_its_own_key_and_never_the_roots() {
    let repo = Repository::new();
    let servers = [Sshd::start(&repo), Sshd::start(&repo)];
    let known = servers.each_ref().map(|sshd| sshd.known_as(&repo.key("host")));
    repo.write("known_hosts", known.concat());
    repo.set("ssh_key_file = 'deploy.key'\nknown_hosts_file = 'known_hosts'");
    let head = commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first"))]);
    let url = servers[1].url(&repo).replace("/repo", "/west");
    let declare = |key: &str| {
        repo.commit("lead", &[("west.yaml", &team("west", &format!("git: '{url}', signatures: false{key}")))])
    };
    declare("");
    let daemon = repo.follow_at(&servers[0].url(&repo));
    tree_ends(&daemon, "west", "unreachable", &["give the tree an ssh_key"]);

    repo.run_with_input(&["secret", "set", "KEY"], repo.read("dev.key")).exits(0);
    applies(&daemon, &declare(", ssh_key: '${KEY}'"));
    tree_ends(&daemon, "west", "unreachable", &["authentication with the tree's ssh_key failed"]);
    repo.run_with_input(&["secret", "set", "KEY"], repo.read("deploy.key").replace('\n', "\r\n")).exits(0);
    assert_eq!(tree_ends(&daemon, "west", "synced", &[])["applied"]["commit"], head);

    // The two hosts are fetched at the same time, and each is trusted by its own line.
    for _ in 0..3 {
        let status = sync(&daemon);
        assert_eq!([&status["state"], &of(&status, "west")["state"]], ["synced"; 2], "{status:#}");
    }
    repo.write("known_hosts", &known[0]);
    tree_ends(&daemon, "west", "unreachable", &["is not trusted"]);
}

#[test]
fn any_replica_steers_a_tree_and_a_handover_outlasts_the_one_that_syncs() {
    let (repo, shared) = (Repository::on(Site::on_postgres(&SHARED.url())), flows(&["common/a"], "first"));
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first"))]);
    repo.commit("lead", &[("west.yaml", &team("west", "git: west, signatures: false")), ("x.yaml", &shared)]);
    let first = repo.follow();
    // It has a cache of its own, as on another machine.
    let arguments = ["serve", "--git", "repo", "--listen", "127.0.0.1:0"];
    let mut command = repo.command(&arguments);
    command.env("XDG_CACHE_HOME", repo.path("other-cache"));
    let second = Daemon::spawn(&repo, command, &arguments);

    let head = commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "second"))]);
    assert_eq!(tree_ends(&second, "west", "synced", &[])["applied"]["commit"], head);
    assert_has(exported(&second, "west"), "second");
    let run = second.start_run("common/a", json!({}));
    commit_to(&repo, "west", UNSIGNED, &[("x.yaml", &shared)]);
    tree_ends(&second, "west", "refused", &["the root tree has it"]);

    drop(first);
    repo.commit("lead", &[("x.yaml", "")]);
    wait_until("the other replica to sync", || {
        second.post("/sync?wait=true", json!({})).status == 202 && owner(&second, "common/a") != "root"
    });
    assert_eq!(owner(&second, "common/a"), "west");
    assert_nothing_was_deleted(&second);
    second.post(&format!("/runs/{run}/approve"), json!({})).expect(200);
    second.wait_run(&run, "completed");
}

#[test]
fn migrate_keeps_the_trees_and_replicas_with_no_source_follow_them() {
    let (repo, target) = (Repository::on(Site::on_sqlite()), Site::on_postgres(&SHARED.url()));
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first"))]);
    repo.write("config/west.yaml", team("west", &format!("git: '{}', signatures: false", repo.path("west").display())));
    let daemon = repo.serve();
    let before = tree_becomes(&daemon, "west", "synced");
    daemon.stop();
    repo.ok(&["migrate", "--to", target.variable("HOOKWRIGHT_STORE")]);

    let replicas = [target.serve_with(&[]), target.serve_with(&[])];
    assert_eq!(of(&replicas[0].get("/status"), "west")["applied"], before["applied"]);
    for (replica, step) in replicas.iter().zip(["second", "third"]) {
        commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], step))]);
        tree_ends(replica, "west", "synced", &[]);
    }
    assert_has(exported(&replicas[0], "west"), "third");
    assert_eq!(items(&replicas[0].get("/revisions?tree=west")).len(), 3);
}
