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
