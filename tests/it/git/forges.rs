//! A forge vouches for whoever pressed its button only on a merge into the branch that is followed.

use super::repository::*;

const FORGE: (&str, &str) =
    ("forge.yaml", "principals: { forge: { type: service_account, keys: [KEY_forge], vouches_for_authors: true } }");
const NOTES: (&str, &str) = ("NOTES", "No config.");
const UNPLACED: [&str; 3] = ["judged as forge,", GRANT, "not known to be a merge into the followed branch"];

fn with_forge() -> Repository {
    let mut repo = Repository::new();
    repo.root = repo.commit(UNSIGNED, &[FORGE]);
    repo
}

/// Makes a branch from the first applied commit, with one unsigned commit.
fn propose(repo: &Repository, branch: &str, files: &[(&str, &str)]) {
    repo.git(&format!("checkout -b {branch} {}", repo.root));
    repo.commit(UNSIGNED, files);
    repo.git("checkout main");
}

/// `lead` presses a button. With no `message`, it is the one that "Update branch" writes.
fn press(repo: &Repository, source: &str, target: &str, message: Option<&str>) -> String {
    repo.git(&format!("checkout {target}"));
    let message = message.map_or("--no-edit".into(), |message| format!("-m {message}"));
    let merge = repo.make("forge", &format!("-c author.email=lead@example.com merge --no-ff {message} {source}"));
    repo.git("checkout main");
    merge
}

#[test]
fn updating_a_proposal_does_not_approve_it_and_merging_it_does() {
    let repo = with_forge();
    let daemon = repo.follow();
    propose(&repo, "proposal", &[HOOK]);
    for notes in ["first", "second"] {
        applies(&daemon, &repo.commit(UNSIGNED, &[(NOTES.0, notes)]));
        let main = repo.git("rev-parse main");
        press(&repo, "main", "proposal", Some("merged"));
        repo.git("merge --ff-only proposal");
        refuses(&daemon, &UNPLACED);
        repo.git(&format!("reset --hard {main}"));
    }
    assert_eq!(
        applies(&daemon, &press(&repo, "proposal", "main", Some("merged")))["applied"]["by"],
        "lead (via forge)"
    );
}

#[test]
fn an_update_does_not_approve_what_it_takes_from_a_main_that_was_not_applied() {
    for is_seen in [false, true] {
        let repo = with_forge();
        let daemon = repo.follow();
        applies(&daemon, &repo.root);
        propose(&repo, "proposal", &[NOTES]);
        repo.commit(UNSIGNED, &[("MORE", "No config either.")]);
        press(&repo, "main", "proposal", Some("merged"));
        repo.commit("dev", &[HOOK]);
        if is_seen {
            refuses(&daemon, &["judged as dev"]);
        }
        press(&repo, "main", "proposal", Some("merged"));
        repo.git("merge --ff-only proposal");
        refuses(&daemon, &UNPLACED);
    }
}

#[test]
fn a_merge_that_names_another_branch_is_no_approval_even_with_the_right_parents() {
    let repo = with_forge();
    let daemon = repo.follow();
    repo.git("branch staging");
    propose(&repo, "proposal", &[HOOK]);
    press(&repo, "proposal", "staging", None);
    repo.git("merge --ff-only staging");
    let problems = refuses(&daemon, &UNPLACED);
    repo.obey(&problems, "apply", &["--yes"]).exits(0);
    applies(&daemon, &repo.git("rev-parse main"));
}

#[test]
fn several_pull_requests_between_two_syncs_are_each_judged_as_whoever_merged() {
    let repo = with_forge();
    let daemon = repo.follow();
    applies(&daemon, &repo.root);
    for (branch, file) in [("first", WORKFLOW), ("second", NOTES), ("third", HOOK)] {
        propose(&repo, branch, &[file]);
        if branch != "first" {
            press(&repo, "main", branch, None);
        }
        press(&repo, branch, "main", Some("merged"));
    }
    assert_eq!(applies(&daemon, &repo.git("rev-parse main"))["applied"]["by"], "lead (via forge)");
    assert_eq!(changes(&daemon.get("/revisions/2")).len(), 2);
}

#[test]
fn a_pull_request_can_mend_a_head_that_was_not_applied_even_after_a_restart() {
    let repo = with_forge();
    let daemon = repo.follow();
    repo.commit("lead", &[BROKEN]);
    ends(&daemon, "invalid", &[]);
    daemon.stop();
    repo.git("checkout -b mending");
    repo.commit(UNSIGNED, &[(BROKEN.0, ""), HOOK]);
    let merge = press(&repo, "mending", "main", Some("merged"));
    assert_eq!(applies(&repo.follow(), &merge)["applied"]["by"], "lead, lead (via forge)");
}
