//! A change needs both its tree's principal and its signer.

use super::*;

fn signing(place: &str) -> String {
    team("north", place).replace("type: user,", "type: user, keys: [KEY_northerner],")
}

#[test]
fn neither_an_admins_signature_nor_the_principal_is_enough_alone() {
    let repo = Repository::new();
    // What is there when the tree is declared needs no signer, and what comes after it does.
    repo.commit(
        "lead",
        &[("north.yaml", &signing("paths: [north]")), ("north/a.yaml", &flows(&["north/one"], "first"))],
    );
    let unsigned = repo.commit(UNSIGNED, &[("north/a.yaml", &flows(&["north/one"], "second"))]);
    let daemon = repo.follow();
    let status = tree_ends(&daemon, "north", "refused", &[&unsigned, "the commit is unsigned"]);
    assert_has(exported(&daemon, "north"), "first");
    repo.obey(&problems(&status), "apply --tree north", &["--yes"]).exits(0);
    assert_has(exported(&daemon, "north"), "second");

    repo.commit("northerner", &[("north/a.yaml", &flows(&["north/one"], "third"))]);
    assert_eq!(tree_ends(&daemon, "north", "synced", &[])["applied"]["by"], "north-dev");
    repo.commit("lead", &[("north/b.yaml", &flows(&["other/one"], "first"))]);
    tree_ends(&daemon, "north", "refused", &["north-tree, lacks workflow:other:one:register"]);
    assert_has(repo.fails(3, &["apply", "--tree", "north", "--yes"]), "north-tree, lacks");
    assert_has(repo.fails(3, &["plan", "repo"]), "north-tree, lacks");
    let refusal = &daemon.get("/refusals?tree=north")[0];
    assert_eq!(
        (&refusal["actor"], &refusal["missing"]),
        (&json!("north-tree"), &json!(["workflow:other:one:register"]))
    );

    // An unsigned commit cannot undo one that the daemon has yet to see, even though the files end as they were.
    repo.commit("lead", &[("north/b.yaml", "")]);
    tree_ends(&daemon, "north", "synced", &[]);
    repo.commit("northerner", &[("north/a.yaml", &flows(&["north/one"], "fourth"))]);
    repo.make(UNSIGNED, "revert --no-edit HEAD");
    tree_ends(&daemon, "north", "refused", &["the commit is unsigned"]);
    assert_eq!(sync(&daemon)["state"], "synced");
}

#[test]
fn a_variable_that_the_root_changes_needs_no_signer_of_the_tree_and_launders_nothing() {
    let repo = Repository::new();
    let declared = |step: &str| signing(&format!("git: north, vars: {{ STEP: {step} }}"));
    commit_to(&repo, "north", "northerner", &[("a.yaml", &flows(&["north/one"], "'${STEP}'"))]);
    repo.commit("lead", &[("north.yaml", &declared("first"))]);
    let daemon = repo.follow();
    tree_ends(&daemon, "north", "synced", &[]);
    applies(&daemon, &repo.commit("lead", &[("north.yaml", &declared("second"))]));
    tree_becomes(&daemon, "north", "synced");
    assert_has(exported(&daemon, "north"), "name: second");

    commit_to(&repo, "north", UNSIGNED, &[("b.yaml", &flows(&["north/two"], "first"))]);
    applies(&daemon, &repo.commit("lead", &[("north.yaml", &declared("third"))]));
    tree_ends(&daemon, "north", "refused", &["workflow north/two", "unsigned"]);
}

#[test]
fn a_separate_repository_is_judged_from_its_first_commit_or_its_trust_root() {
    let repo = Repository::new();
    let first = commit_to(&repo, "north", UNSIGNED, &[("a.yaml", &flows(&["north/one"], "first"))]);
    let head = commit_to(&repo, "north", "northerner", &[("b.yaml", &flows(&["north/two"], "first"))]);
    repo.commit("lead", &[("north.yaml", &signing("git: north"))]);
    let daemon = repo.follow();
    tree_ends(&daemon, "north", "refused", &[&first, "give the tree a trust_root"]);
    let trusting = |commit: &str| {
        applies(
            &daemon,
            &repo.commit("lead", &[("north.yaml", &signing(&format!("git: north, trust_root: '{commit}'")))]),
        );
    };
    trusting(&first);
    assert_eq!(tree_ends(&daemon, "north", "synced", &[])["applied"]["commit"], head);

    // Going back to the trust root is a rewrite like any other, until the root names a new one.
    repo.git(&format!("-C ../north reset --hard {first}"));
    tree_ends(&daemon, "north", "refused", &["does not descend"]);
    let rewritten = commit_to(&repo, "north", UNSIGNED, &[("b.yaml", &flows(&["north/two"], "second"))]);
    trusting(&rewritten);
    assert_eq!(tree_ends(&daemon, "north", "synced", &[])["applied"]["commit"], rewritten);
    trusting("0123456");
    tree_ends(&daemon, "north", "unreachable", &["trust_root: \"0123456\" is not a commit"]);
}

const BOSS: &str = "principals: { boss: { type: user, roles: [admin] } }";

/// The root's repository, with the signed tree `north` in it and applied.
fn with_north() -> Repository {
    let repo = Repository::new();
    repo.commit(
        "lead",
        &[("north.yaml", &signing("paths: [north]")), ("north/a.yaml", &flows(&["north/one"], "first"))],
    );
    repo
}

#[test]
fn a_file_that_a_tree_has_refused_does_not_become_the_roots_on_an_admins_signature() {
    let repo = with_north();
    let daemon = repo.follow();
    repo.commit(UNSIGNED, &[("north/boss.yaml", BOSS)]);
    repo.commit("lead", &[("north.yaml", "")]);
    repo.commit(UNSIGNED, &[("north/boss.yaml", ""), ("boss.yaml", BOSS)]);
    refuses(&daemon, &["principal boss", "unsigned"]);
}

#[test]
fn no_unsigned_commit_becomes_a_trust_root() {
    let (repo, foul) = (Repository::new(), flows(&["north/foul"], "first"));
    let daemon = repo.follow();
    let (declared, own) = (signing("paths: [north]"), flows(&["north/one"], "first"));
    // It takes the folder away and gives it back, before the daemon has seen the declaration.
    repo.commit("lead", &[("north.yaml", &declared), ("north/a.yaml", &own), ("more/a.yaml", "# none yet")]);
    repo.commit(UNSIGNED, &[("north.yaml", &signing("paths: [north, more]")), ("north/b.yaml", &foul)]);
    applies(&daemon, &repo.commit(UNSIGNED, &[("north.yaml", &declared)]));
    tree_ends(&daemon, "north", "refused", &["workflow north/foul"]);
    // Nor does an admin's giving the tree one more folder vouch for it.
    applies(&daemon, &repo.commit("lead", &[("north.yaml", &signing("paths: [north, more]"))]));
    tree_ends(&daemon, "north", "refused", &["workflow north/foul"]);
    assert_eq!([owner(&daemon, "north/one"), owner(&daemon, "north/foul")], ["north", "none"]);

    // By hand, a new tree's files are in the plan.
    repo.commit(
        UNSIGNED,
        &[("south.yaml", &team("south", "paths: [south]")), ("south/a.yaml", &flows(&["south/one"], "first"))],
    );
    let report = repo.json(&["apply", "--tree", "root", "--yes"]);
    assert!(changes(&report).contains(&"create south/one".into()), "{report:#}");
    assert_eq!(owner(&daemon, "north/foul"), "none");
}

#[test]
fn a_folder_that_a_separate_repository_gains_is_judged_and_a_move_rolls_nothing_back() {
    let repo = Repository::new();
    let first = commit_to(&repo, "north", UNSIGNED, &[("a/a.yaml", &flows(&["north/one"], "first"))]);
    commit_to(&repo, "north", "northerner", &[("a/b.yaml", &flows(&["north/two"], "first"))]);
    repo.git("-C ../north branch other");
    commit_to(&repo, "north", UNSIGNED, &[("b/a.yaml", &flows(&["north/foul"], "first"))]);
    let declare = |more: &str| {
        repo.commit("lead", &[("north.yaml", &signing(&format!("git: north, trust_root: '{first}', {more}")))])
    };
    declare("paths: [a]");
    let daemon = repo.follow();
    tree_ends(&daemon, "north", "synced", &[]);
    applies(&daemon, &declare("paths: [a, b]"));
    tree_ends(&daemon, "north", "refused", &["workflow north/foul"]);

    repo.git("-C ../north switch other");
    commit_to(&repo, "north", "northerner", &[("a/c.yaml", BROKEN.1)]);
    applies(&daemon, &declare("paths: [a], ref: other"));
    tree_ends(&daemon, "north", "invalid", &[]);
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn other_teams_signers_do_not_answer_for_a_tree_while_it_does_not_load() {
    let repo = with_north();
    let daemon = repo.follow();
    sync(&daemon);
    let link = repo.path("repo/north/link.yaml");
    std::os::unix::fs::symlink("missing.yaml", &link).unwrap();
    repo.commit("northerner", &[]);
    repo.commit(UNSIGNED, &[("README.md", "first")]);
    std::fs::remove_file(link).unwrap();
    repo.commit("northerner", &[("north/a.yaml", BROKEN.1)]);
    repo.commit("lead", &[BROKEN]);
    repo.commit("northerner", &[("north/b.yaml", &flows(&["north/two"], "first"))]);
    repo.commit(UNSIGNED, &[("README.md", "second")]);
    repo.commit("lead", &[(BROKEN.0, WORKFLOW.1)]);
    let status = applies(&daemon, &repo.commit("northerner", &[("north/a.yaml", &flows(&["north/one"], "second"))]));
    assert_eq!([&status["applied"]["by"], &of(&status, "north")["applied"]["by"]], ["lead", "north-dev"], "{status:#}");
}

#[test]
fn a_signer_answers_for_what_another_tree_brings_in_the_same_revision() {
    let (repo, shared) = (Repository::new(), flows(&["common/a"], "first"));
    let wide = |name: &str| {
        team(name, &format!("paths: [{name}]"))
            .replace(&format!("service_account, roles: [{name}]"), "service_account, roles: [admin]")
    };
    let north = wide("north")
        .replace("type: user,", "type: user, keys: [KEY_northerner],")
        .replace("'source:north:*'", "'principal:bot:manage'");
    let files = [
        ("north.yaml", &*north),
        ("south.yaml", &wide("south")),
        ("north/a.yaml", &flows(&["north/one"], "first")),
        ("south/a.yaml", &shared),
    ];
    repo.commit("lead", &files);
    let daemon = repo.follow();
    sync(&daemon);
    repo.commit(
        "northerner",
        &[
            ("north/b.yaml", &shared),
            ("north/bot.yaml", "principals: { bot: { type: service_account, roles: [later] } }"),
        ],
    );
    repo.commit(
        "lead",
        &[
            ("south/a.yaml", "roles: { later: { permissions: ['secret:S:read'] } }"),
            ("south/b.yaml", &flows(&["south/one"], "first")),
        ],
    );
    sync(&daemon);
    tree_ends(&daemon, "north", "refused", &["principal bot", "secret:S:read"]);
}
