//! Without `--ref`, a store chooses its branch once.

use super::repository::*;
use crate::support::*;

/// Leaves `main` one commit ahead of the branch that is checked out.
fn branch_off_main(repo: &Repository) -> String {
    repo.git("checkout -b main");
    let commit = repo.commit("lead", &[HOOK]);
    repo.git("checkout -");
    commit
}

#[test]
fn a_main_that_appears_is_not_followed_by_the_daemon_or_by_a_command() {
    let repo = Repository::new();
    repo.git("branch -m master");
    let daemon = repo.follow();
    applies(&daemon, &repo.root);
    let head = repo.commit("dev", &[WORKFLOW]);
    let main = branch_off_main(&repo);
    let planned = || repo.json(&["plan", "--git", "repo"])["commit"].take();
    assert_eq!(planned(), head);
    assert_eq!(applies(&daemon, &head)["source"]["ref"], "master");
    daemon.stop();

    let head = repo.commit("dev", &[EDITED]);
    assert_eq!(planned(), head);
    assert_eq!(repo.json(&["apply", "--git", "repo", "--yes"])["commit"], head);
    repo.ok(&["rollback", "2", "--yes"]);
    assert_eq!(repo.json(&["sync", "resume", "--yes"])["commit"], head);
    applies(&repo.follow(), &head);
    assert_eq!(repo.json(&["plan", "--git", "repo", "--ref", "main"])["commit"], main);
}

#[test]
fn nothing_stands_in_for_a_branch_that_is_gone_until_a_ref_is_named() {
    let repo = Repository::new();
    let daemon = repo.follow();
    applies(&daemon, &repo.root);
    repo.git("branch -m master");
    let head = repo.commit("lead", &[WORKFLOW]);
    repo.git("tag main");
    ends(&daemon, "unreachable", &["no branch \"main\"", "--ref"]);
    let daemon = daemon.crash_and_restart();
    ends(&daemon, "unreachable", &["no branch \"main\""]);
    assert_has(repo.fails(1, &["plan", "--git", "repo"]), "no branch \"main\"");
    daemon.stop();
    assert_has(repo.fails(1, &["apply", "--git", "repo", "--yes"]), "no branch \"main\"");

    repo.git("tag -d main");
    applies(&repo.serve_with(&["--git", "repo", "--ref", "master"]), &head);
    branch_off_main(&repo);
    applies(&repo.follow(), &head);
}

#[test]
fn a_store_that_has_not_chosen_goes_on_with_the_branch_of_its_last_commit() {
    let repo = Repository::new();
    repo.git("branch -m master");
    repo.ok(&["apply", "--git", "repo", "--yes"]);
    branch_off_main(&repo);
    assert_eq!(repo.json(&["plan", "--git", "repo"])["commit"], repo.root);
    let daemon = repo.serve_with(&["--git", "repo"]);
    applies(&daemon, &repo.root);
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
}

#[test]
fn an_apply_remembers_a_branch_that_is_named_like_the_start_of_its_commit_but_no_commit() {
    let repo = Repository::new();
    let branch = &repo.root[..2];
    repo.git(&format!("branch {branch}"));
    for reference in [branch, &repo.root[..8], &repo.root.to_uppercase()] {
        repo.ok(&["apply", "--git", "repo", "--ref", reference, "--yes"]);
        assert_eq!(repo.json(&["status"])["source"]["ref"], branch, "after {reference}");
    }
}
