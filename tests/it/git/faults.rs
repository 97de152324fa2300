//! Whatever goes wrong with the source, the last good state keeps running and `status` says what to do.

use super::repository::*;
use crate::support::*;

#[test]
fn a_lost_remote_leaves_the_last_good_state_running_after_a_restart_too() {
    let repo = Repository::new();
    let daemon = repo.follow();
    let head = repo.commit("dev", &[WORKFLOW]);
    applies(&daemon, &head);
    std::fs::rename(repo.path("repo"), repo.path("away")).unwrap();
    ends(&daemon, "unreachable", &["no such folder; check the path"]);

    let daemon = daemon.crash_and_restart();
    assert_has(daemon.log(), "no such folder");
    daemon.wait_run(&daemon.start_run("default/build", json!({})), "completed");
    std::fs::rename(repo.path("away"), repo.path("repo")).unwrap();
    assert_eq!(applies(&daemon, &head)["applied"]["revision"], 2);
}

#[test]
fn a_server_that_is_down_or_silent_is_named_without_its_credentials() {
    let backend = Backend::start();
    let _held = backend.hold("/a.git/info/refs");
    let down = format!("http://127.0.0.1:{}", free_port());
    for (server, timeout, expected) in [(&down, "30s", "check the address"), (&backend.url, "300ms", "timed out")] {
        let repo = Repository::new();
        repo.set(&format!("fetch_timeout = '{timeout}'"));
        let daemon = repo.follow_at(&format!("{}/a.git", server.replace("://", "://ci:hunter22@")));
        ends(&daemon, "unreachable", &[&format!("{server}/a.git"), expected]);
        assert_lacks(daemon.log() + &repo.ok(&["status"]), "hunter22");
    }
}

#[test]
fn a_redirect_to_another_host_is_not_followed() {
    let (site, remote, elsewhere) = (Site::new(), Backend::start(), Backend::start());
    let location = format!("{}/a.git/info/refs", elsewhere.url.replace("127.0.0.1", "localhost"));
    remote.on("/a.git/info/refs", move |_| Reply::raw(axum::response::Redirect::temporary(&location)));
    assert_has(site.fails(1, &["validate", "--git", &format!("{}/a.git", remote.url)]), "cannot redirect");
    assert!(elsewhere.all().is_empty());
}

#[test]
fn a_missing_ref_or_path_changes_nothing() {
    let repo = Repository::new();
    let root = repo.commit(UNSIGNED, &[("prod/build.yaml", WORKFLOW.1)]);
    let daemon = repo.serve_with(&["--git", "repo", "--ref", "main", "--path", "prod", "--trust-root", &root]);
    applies(&daemon, &root);
    repo.git("branch -m other");
    ends(&daemon, "unreachable", &["no branch \"main\"", "--ref"]);
    assert_has(repo.fails(1, &["plan", "--git", "repo", "--ref", "main"]), "no branch");

    repo.git("branch -m main");
    let removed = repo.commit(UNSIGNED, &[("prod/build.yaml", "")]);
    ends(&daemon, "invalid", &["--path \"prod\"", "name a subfolder"]);
    assert_eq!(daemon.get("/status")["attempted"]["commit"], removed);
    applies(&daemon, &repo.make(UNSIGNED, "revert --no-edit HEAD"));
}

#[test]
fn a_corrupt_cache_is_rebuilt() {
    let repo = Repository::on(Site::on_sqlite());
    let daemon = repo.follow();
    for (number, damage) in [
        "find . -type f | while read -r file; do rm -f $file; echo junk > $file; done",
        "find . -name '*.pack' | while read -r file; do chmod u+w $file; truncate -s 100 $file; done",
        "rm -rf ./*.git/objects",
        "rm -rf \"$PWD\"",
    ]
    .iter()
    .enumerate()
    {
        repo.tool("sh", &["-ec", &format!("cd .hookwright/*.git-cache; {damage}")]);
        let source = format!("sources: {{ s{number}: {{ type: event }} }}");
        applies(&daemon, &repo.commit("dev", &[("source.yaml", &source)]));
    }
    assert_has(daemon.log(), "rebuilding");
}

#[test]
fn not_even_an_admins_commit_deletes_most_of_the_tree() {
    let repo = Repository::new();
    let daemon = repo.follow();
    let head = repo.commit("lead", &[("access.yaml", ""), ("dev.yaml", ""), ("notify.yaml", "")]);
    let problems = refuses(&daemon, &["deletes 5 of the 5"]);
    assert_has(repo.fails(1, &["apply", "--git", "repo", "--yes"]), "--allow-mass-delete");
    repo.obey(&problems, "apply --git", &["--yes"]).exits(0);
    applies(&daemon, &head);
    assert_eq!(daemon.get("/export")["yaml"], "");
}

#[test]
fn a_shallow_clone_can_be_validated() {
    let repo = Repository::new();
    repo.commit("dev", &[WORKFLOW]);
    repo.tool("git", &["clone", "--depth", "1", &format!("file://{}", repo.path("repo").display()), "shallow"]);
    assert_has(repo.ok(&["validate", "--git", "shallow"]), "6 resources");
}
