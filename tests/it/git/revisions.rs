//! Revisions, rollback, pause and resume.

use super::repository::*;
use crate::support::*;

#[test]
fn revisions_are_listed_newest_first_and_shown_with_their_diffs() {
    let repo = Repository::new();
    let daemon = repo.follow();
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    let head = repo.commit("lead", &[EDITED]);
    applies(&daemon, &head);
    daemon.stop();

    let list = repo.json(&["revisions", "list"]);
    let actors: Vec<_> = items(&list).iter().map(|revision| text(&revision["actor"])).collect();
    assert_eq!(actors, ["lead", "dev", "owner"]);
    assert_has(repo.ok(&["revisions", "list", "--limit", "1"]), &head[..12]);
    let shown = repo.ok(&["revisions", "show", "3"]);
    for part in [&*head, "~ workflow default/build", "-   - name: one", "+   - name: two"] {
        assert_has(&shown, part);
    }
    for missing in ["0", "4", "18446744073709551615"] {
        assert_has(repo.fails(1, &["revisions", "show", missing]), "there is no revision");
    }
}

#[test]
fn a_revision_that_is_not_from_the_tree_leaves_the_commit_credited_to_its_signer() {
    let repo = Repository::new();
    let daemon = repo.follow();
    let head = repo.commit("lead", &[HOOK]);
    applies(&daemon, &head);
    let create = "hook create mine --on sync:refused --workflow ops/notify --principal ops-sa";
    for (revision, command) in (3..).zip(["hook update page --disable --as dev", create, "principal disable dev"]) {
        repo.ok(&command.split(' ').collect::<Vec<_>>());
        let applied = applies(&daemon, &head)["applied"].take();
        assert_eq!((&applied["revision"], text(&applied["by"])), (&json!(revision), "lead"), "{command}");
    }
    assert_eq!(daemon.get("/revisions/3")["actor"], "dev (via owner)");
    let status = repo.ok(&["status"]);
    assert_has(status.split_whitespace().collect::<Vec<_>>().join(" "), "Judged as lead");
    assert_lacks(status, "owner");
}

#[test]
fn a_rollback_holds_until_someone_with_the_rights_resumes() {
    let repo = Repository::new();
    let daemon = repo.follow();
    applies(&daemon, &repo.commit("lead", &[HOOK]));
    let before = repo.ok(&["export"]);
    assert_has(repo.fails(1, &["rollback", "1"]), "--yes");
    repo.fails(3, &["rollback", "1", "--yes", "--as", "ops-sa"]);
    assert_eq!(changes(&repo.json(&["rollback", "1", "--yes", "--as", "dev"])), ["delete page"]);

    let head = repo.commit("dev", &[WORKFLOW]);
    let daemon = daemon.crash_and_restart();
    ends(&daemon, "paused", &[]);
    assert_eq!(daemon.get("/status")["applied"]["commit"], repo.root);
    assert_has(repo.fails(3, &["rollback", "2", "--yes", "--as", "dev"]), GRANT);
    assert_has(repo.fails(3, &["sync", "resume", "--yes", "--as", "dev"]), GRANT);
    assert_has(repo.run(&["sync", "resume"]).exits(1).stdout, "+ hook page");
    ends(&daemon, "paused", &[]);

    repo.ok(&["sync", "resume", "--yes", "--as", "lead"]);
    applies(&daemon, &head);
    applies(&daemon, &repo.commit("dev", &[(WORKFLOW.0, "")]));
    assert_eq!(repo.ok(&["export"]), before);
}

#[test]
fn after_a_pause_in_which_nothing_was_applied_commits_are_still_judged() {
    let repo = Repository::new();
    let daemon = repo.follow();
    assert_eq!(repo.json(&["sync", "pause", "--as", "dev"])["paused"]["by"], "dev (via owner)");
    repo.commit("dev", &[HOOK]);
    ends(&daemon, "paused", &[]);
    assert_eq!(repo.json(&["sync", "resume", "--yes"])["state"], "refused");
}

#[test]
fn another_source_can_be_applied_only_during_a_pause_and_resuming_undoes_it() {
    let repo = Repository::new();
    let daemon = repo.follow();
    repo.stage(&[WORKFLOW]);
    assert_has(repo.fails(1, &["apply", "repo", "--yes"]), "hookwright sync pause");
    repo.ok(&["sync", "pause"]);
    repo.ok(&["apply", "repo", "--yes"]);
    assert_eq!(changes(&repo.json(&["sync", "resume", "--yes"])), ["delete default/build"]);
    applies(&daemon, &repo.root);
}

#[test]
fn a_rollback_leaves_unmanaged_hooks_and_stops_alone_and_works_without_a_daemon() {
    let repo = Repository::new();
    repo.stage(&[HOOK]);
    repo.ok(&["apply", "repo", "--yes"]);
    repo.stage(&[WORKFLOW]);
    repo.ok(&["apply", "repo", "--yes"]);
    repo.ok(&["hook", "create", "mine", "--on", "sync:refused", "--workflow", "ops/notify", "--principal", "ops-sa"]);
    repo.ok(&["hook", "update", "page", "--disable"]);
    assert_eq!(changes(&repo.json(&["rollback", "1", "--yes"])), ["delete default/build"]);
    let status = repo.json(&["status"]);
    assert_eq!((&status["state"], &status["unmanaged_hooks"]), (&json!("paused"), &json!(["mine"])));
    assert_eq!(status["stops"][0]["name"], "page");
    assert_eq!(changes(&repo.json(&["sync", "resume", "--yes"])), ["create default/build"]);
    assert_eq!(repo.json(&["status"])["state"], "synced");
}

#[test]
fn resuming_goes_back_to_the_branch_and_not_to_the_commit_that_was_last_applied_by_hand() {
    let repo = Repository::new();
    repo.git("checkout -b live");
    repo.ok(&["apply", "--git", "repo", "--ref", "live", "--yes"]);
    repo.ok(&["apply", "--git", "repo", "--ref", &repo.commit("dev", &[WORKFLOW]), "--yes"]);
    let head = repo.commit("dev", &[EDITED]);
    repo.ok(&["rollback", "1", "--yes"]);
    assert_eq!(repo.json(&["sync", "resume", "--yes"])["commit"], head);
}

#[test]
fn a_rollback_restores_a_hook_that_was_adopted_since() {
    let repo = Repository::new();
    repo.ok(&["apply", "repo", "--yes"]);
    repo.ok(&["hook", "create", "page", "--on", "sync:refused", "--workflow", "ops/notify", "--principal", "ops-sa"]);
    repo.stage(&[HOOK]);
    repo.ok(&["apply", "repo", "--yes"]);
    assert_eq!(changes(&repo.json(&["rollback", "2", "--yes"])), ["update page"]);
    assert_eq!(repo.json(&["hook", "get", "page"])["on"], json!(["sync:refused"]));
}
