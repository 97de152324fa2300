//! One owner for each resource, and no moment without one.

use super::*;

#[test]
fn one_commit_declares_a_tree_and_moves_files_into_it() {
    let repo = Repository::new();
    let moved = flows(&["north/one"], "first") + "---\nsources: { north: { type: cron, schedule: '0 0 1 1 *' } }";
    repo.commit("lead", &[("a.yaml", &moved)]);
    let daemon = repo.follow();
    let run = daemon.start_run("north/one", json!({}));
    let before = sync(&daemon)["applied"]["revision"].as_u64().unwrap();

    let declaring = repo
        .commit("lead", &[("north.yaml", &team("north", "paths: [north]")), ("a.yaml", ""), ("north/a.yaml", &moved)]);
    // A later commit that the tree refuses does not undo the move.
    let head = repo.commit(UNSIGNED, &[("north/b.yaml", &flows(&["north/two"], "first"))]);
    let north = of(&applies(&daemon, &head), "north");
    assert_eq!([&north["state"], &north["applied"]["commit"]], ["refused", &declaring], "{north:#}");
    assert_eq!([owner(&daemon, "north/one"), owner(&daemon, "north/two")], ["north", "none"]);
    assert_eq!(daemon.get("/revisions")[0]["revision"], before + 1);
    let revision = daemon.get(&format!("/revisions/{}", before + 1));
    assert_has(revision["changes"].to_string(), r"- tree: root\n+ tree: north");
    assert_nothing_was_deleted(&daemon);
    daemon.post(&format!("/runs/{run}/approve"), json!({})).expect(200);
    assert_eq!(daemon.wait_run(&run, "completed")["tree"], "root");
    let later = daemon.wait_run(&daemon.start_run("north/one", json!({})), "paused");
    assert_eq!([&later["tree"], &later["commit"]], ["north", &declaring]);
}

#[test]
fn a_root_waits_rather_than_lose_what_a_new_tree_cannot_take() {
    let (repo, moved) = (Repository::new(), flows(&["other/one"], "first"));
    repo.commit("lead", &[("a.yaml", &moved)]);
    let daemon = repo.follow();
    repo.commit("lead", &[("north.yaml", &local("north")), ("a.yaml", ""), ("teams/north/a.yaml", &moved)]);
    refuses(&daemon, &["the principal of the tree north, north-tree, lacks workflow:other:one:register"]);
    repo.commit(
        "lead",
        &[("north.yaml", &local("north").replace("common", "other")), ("teams/north/a.yaml", BROKEN.1)],
    );
    ends(&daemon, "invalid", &["this declares the tree north, which cannot be applied", "workflow other/one"]);
    applies(&daemon, &repo.commit("lead", &[("teams/north/a.yaml", &moved)]));
    assert_eq!(owner(&daemon, "other/one"), "north");
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn resources_move_and_are_swapped_within_a_repository_with_no_alarm() {
    let repo = two_teams();
    let [a, b] = ["common/a", "common/b"].map(|name| flows(&[name], "first"));
    let head = repo.commit("lead", &[("teams/north/x.yaml", &a), ("teams/south/x.yaml", &b)]);
    let daemon = repo.follow();
    applies(&daemon, &head);
    for (files, owners) in [
        (&[("teams/north/x.yaml", &*b), ("teams/south/x.yaml", &*a)], ["south", "north"]),
        (&[("teams/north/x.yaml", ""), ("x.yaml", &*b)], ["south", "root"]),
        (&[("x.yaml", ""), ("teams/south/y.yaml", &*b)], ["south", "south"]),
    ] {
        let before = daemon.get("/revisions")[0]["revision"].as_u64().unwrap();
        applies(&daemon, &repo.commit("lead", files));
        assert_eq!(["common/a", "common/b"].map(|name| owner(&daemon, name)), owners);
        assert_eq!(daemon.get("/revisions")[0]["revision"], before + 1);
    }
    assert_nothing_was_deleted(&daemon);
    // A tree is split, and another is renamed.
    let renamed = local("north").replace("trees: { north:", "trees: { polar:");
    let files = [
        ("north.yaml", &*renamed),
        ("west.yaml", &local("west")),
        ("teams/south/y.yaml", ""),
        ("teams/west/y.yaml", &b),
    ];
    applies(&daemon, &repo.commit("lead", &files));
    assert_eq!(["north/one", "common/b"].map(|name| owner(&daemon, name)), ["polar", "west"]);
    let deleted = items(&daemon.get("/revisions")).iter().map(|it| it["deleted"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(deleted, 1, "only the old declaration goes");
    assert_eq!(daemon.get("/refusals"), json!([]));
    assert_lacks(daemon.log(), "is not applied");
}

#[test]
fn between_repositories_a_claim_waits_for_the_owner_even_across_a_restart() {
    let (repo, shared) = (two_teams(), flows(&["common/a"], "first"));
    commit_to(&repo, "west", UNSIGNED, &[("own.yaml", &flows(&["west/one"], "first"))]);
    repo.commit(
        "lead",
        &[("west.yaml", &team("west", "git: west, signatures: false")), ("teams/north/x.yaml", &shared)],
    );
    let daemon = repo.follow();
    tree_becomes(&daemon, "west", "synced");
    commit_to(&repo, "west", UNSIGNED, &[("x.yaml", &flows(&["common/a", "west/two"], "second"))]);
    tree_ends(&daemon, "west", "refused", &["workflow common/a: the tree north has it"]);
    assert_eq!([owner(&daemon, "common/a"), owner(&daemon, "west/two")], ["north", "none"]);
    assert_eq!(daemon.get("/refusals")[0]["tree"], "west");

    // Its remote is gone by the time that the owner lets go.
    std::fs::rename(repo.path("west"), repo.path("away")).unwrap();
    let daemon = daemon.crash_and_restart();
    repo.commit("lead", &[("teams/north/x.yaml", "")]);
    tree_ends(&daemon, "north", "synced", &[]);
    assert_eq!([owner(&daemon, "common/a"), owner(&daemon, "west/two")], ["west"; 2]);

    // Both changes are made while no daemon runs.
    std::fs::rename(repo.path("away"), repo.path("west")).unwrap();
    daemon.stop();
    commit_to(&repo, "west", UNSIGNED, &[("x.yaml", &flows(&["common/a", "west/two", "common/b"], "second"))]);
    repo.commit("lead", &[("teams/south/x.yaml", &shared)]);
    commit_to(&repo, "west", UNSIGNED, &[("x.yaml", &flows(&["west/two"], "second"))]);
    let daemon = repo.follow();
    wait_until("the workflow to pass over", || owner(&daemon, "common/a") == "south");
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn a_claim_that_cannot_be_applied_keeps_nothing_alive() {
    let (repo, own) = (two_teams(), flows(&["north/two"], "first"));
    repo.commit("lead", &[("teams/north/b.yaml", &own)]);
    let daemon = repo.follow();
    sync(&daemon);
    repo.commit("lead", &[("teams/south/b.yaml", &own)]);
    tree_ends(&daemon, "south", "refused", &["the tree north has it"]);
    repo.commit("lead", &[("teams/north/b.yaml", "")]);
    tree_ends(&daemon, "north", "synced", &[]);
    assert_eq!(owner(&daemon, "north/two"), "none");
    tree_ends(&daemon, "south", "refused", &["lacks workflow:north:two:register"]);
}

#[test]
fn a_move_in_a_watched_folder_may_take_two_saves() {
    let (site, shared) = (Site::new(), flows(&["common/a"], "first"));
    site.write("config/north.yaml", local("north"));
    site.write("config/teams/north/a.yaml", flows(&["north/one"], "first"));
    site.write("config/x.yaml", &shared);
    let daemon = site.serve();
    for (from, to, tree) in [("x.yaml", "teams/north/x.yaml", "north"), ("teams/north/x.yaml", "x.yaml", "root")] {
        std::fs::remove_file(site.path(format!("config/{from}"))).unwrap();
        site.write(&format!("config/{to}"), &shared);
        wait_until("the workflow to pass over", || owner(&daemon, "common/a") == tree);
    }
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn removing_a_tree_is_guarded_and_the_root_takes_back_only_what_was_applied() {
    let repo = two_teams();
    let daemon = repo.follow();
    sync(&daemon);
    repo.commit("lead", &[("south.yaml", ""), ("teams/south/a.yaml", "")]);
    let problems = refuses(&daemon, &["this deletes 1 of the 1 managed resources of the tree south"]);
    repo.obey(&problems, "apply --git", &["--yes"]).exits(0);
    assert_eq!((owner(&daemon, "south/one"), items(&sync(&daemon)["trees"]).len()), ("none".into(), 1));

    repo.commit(UNSIGNED, &[("teams/north/boss.yaml", "principals: { boss: { type: user, roles: [admin] } }")]);
    tree_ends(&daemon, "north", "refused", &["principal boss"]);
    repo.commit("lead", &[("north.yaml", "")]);
    refuses(&daemon, &["teams/north/boss.yaml lies in a folder that this takes from a tree"]);
    let status = applies(&daemon, &repo.commit("lead", &[("teams/north/boss.yaml", "")]));
    assert_eq!((owner(&daemon, "north/one"), status.get("trees")), ("root".into(), None));
    assert_lacks(exported(&daemon, "root"), "boss");
}

#[test]
fn a_root_that_waits_for_a_new_tree_goes_on_once_that_is_mended() {
    let (repo, moved) = (Repository::new(), flows(&["west/one"], "first"));
    repo.commit("lead", &[("a.yaml", &moved)]);
    let daemon = repo.follow();
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", BROKEN.1)]);
    let head = repo.commit("lead", &[("west.yaml", &team("west", "git: west, signatures: false")), ("a.yaml", "")]);
    ends(&daemon, "invalid", &["this declares the tree west"]);
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &moved)]);
    applies(&daemon, &head);
    assert_eq!(owner(&daemon, "west/one"), "west");
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn a_resource_passes_to_a_repository_that_the_same_commit_declares_and_back_to_a_root_that_changes_more() {
    let (repo, shared) = (two_teams(), flows(&["common/a"], "first"));
    repo.commit("lead", &[("teams/north/x.yaml", &shared)]);
    let daemon = repo.follow();
    sync(&daemon);
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first")), ("x.yaml", &shared)]);
    applies(
        &daemon,
        &repo.commit(
            "lead",
            &[("west.yaml", &team("west", "git: west, signatures: false")), ("teams/north/x.yaml", "")],
        ),
    );
    wait_until("the workflow to pass over", || owner(&daemon, "common/a") == "west");

    let south = team("south", "paths: [teams/south], signatures: false, vars: { A: b }");
    repo.commit("lead", &[("x.yaml", &shared), ("south.yaml", &south)]);
    refuses(&daemon, &["the tree west has it"]);
    // The root's claim stands while its repository is away.
    std::fs::rename(repo.path("repo"), repo.path("away")).unwrap();
    ends(&daemon, "unreachable", &[]);
    std::fs::rename(repo.path("away"), repo.path("repo")).unwrap();
    commit_to(&repo, "west", UNSIGNED, &[("x.yaml", "")]);
    tree_ends(&daemon, "west", "synced", &[]);
    assert_eq!(owner(&daemon, "common/a"), "root");
    assert_nothing_was_deleted(&daemon);
}

#[test]
fn a_kill_in_the_middle_of_a_handover_loses_nothing() {
    let (repo, shared) = (two_teams(), flows(&["common/a"], "first"));
    let mut places = [("north", "teams/north/x.yaml"), ("root", "x.yaml"), ("south", "teams/south/x.yaml")];
    repo.commit("lead", &[(places[0].1, &shared)]);
    let mut daemon = repo.follow();
    sync(&daemon);
    let run = daemon.start_run("common/a", json!({}));
    for round in 0..6 {
        repo.commit("lead", &[(places[0].1, ""), (places[1].1, &shared)]);
        places.rotate_left(1);
        daemon.post("/sync", json!({})).expect(202);
        // Each round's kill comes later in the sync.
        (0..round * 2).for_each(|_| assert_ne!(owner(&daemon, "common/a"), "none"));
        daemon = daemon.crash_and_restart();
        wait_until("the workflow to pass over", || owner(&daemon, "common/a") == places[0].0);
    }
    assert_nothing_was_deleted(&daemon);
    daemon.post(&format!("/runs/{run}/approve"), json!({})).expect(200);
    daemon.wait_run(&run, "completed");
}

#[test]
fn a_typo_or_a_pause_in_the_tree_that_something_is_moved_to_loses_nothing() {
    let (repo, shared) = (two_teams(), flows(&["common/a"], "first"));
    repo.commit("lead", &[("teams/north/x.yaml", &shared)]);
    let daemon = repo.follow();
    sync(&daemon);
    let edited = flows(&["common/a"], "second");
    let status = applies(
        &daemon,
        &repo.commit(
            "lead",
            &[("teams/north/x.yaml", ""), ("teams/south/x.yaml", &edited), ("teams/south/y.yaml", BROKEN.1)],
        ),
    );
    assert_eq!([&of(&status, "north")["state"], &of(&status, "south")["state"]], ["synced", "invalid"]);
    assert_eq!(owner(&daemon, "common/a"), "south");
    assert_lacks(exported(&daemon, "south"), "second");
    applies(&daemon, &repo.commit("lead", &[("teams/south/y.yaml", "")]));
    assert_has(exported(&daemon, "south"), "second");

    repo.ok(&["sync", "pause", "--tree", "north"]);
    repo.commit("lead", &[("teams/south/x.yaml", ""), ("teams/north/x.yaml", &shared)]);
    assert_eq!(changes(&repo.json(&["plan", "--git", "repo"])), ["update common/a"]);
    sync(&daemon);
    assert_eq!(owner(&daemon, "common/a"), "north");
    // Each side sees the revision as its own.
    let seen = ["north", "south"].map(|tree| daemon.get(&format!("/revisions?tree={tree}"))[0].clone());
    assert_eq!((&seen[0]["revision"], &seen[0]["updated"]), (&seen[1]["revision"], &json!(1)));
    assert_has(text(&seen[0]["source"]), "(teams/north)");
    assert_nothing_was_deleted(&daemon);

    // A claim that was there before, in a tree that is broken, does not stop a deletion.
    repo.ok(&["sync", "resume", "--tree", "north"]);
    applies(&daemon, &repo.commit("lead", &[("teams/south/x.yaml", &shared), ("teams/south/y.yaml", BROKEN.1)]));
    applies(&daemon, &repo.commit("lead", &[("teams/north/x.yaml", "")]));
    assert_eq!(owner(&daemon, "common/a"), "none");
}

#[test]
fn a_rollback_deletes_nothing_that_another_tree_had_then() {
    let repo = two_teams();
    let daemon = repo.follow();
    sync(&daemon);
    let then = daemon.get("/revisions")[0]["revision"].to_string();
    let renamed = local("south").replace("trees: { south:", "trees: { polar:");
    applies(&daemon, &repo.commit("lead", &[("north.yaml", ""), ("south.yaml", &renamed)]));
    assert_eq!(["north/one", "south/one"].map(|name| owner(&daemon, name)), ["root", "polar"]);
    let report = repo.json(&["rollback", &then, "--yes"]);
    assert!(
        changes(&report).iter().all(|change| !change.starts_with("delete") || change == "delete polar"),
        "{report:#}"
    );
    assert_has(report["warnings"].to_string(), "it was of the tree north then");
    repo.ok(&["sync", "resume", "--yes"]);
    assert_eq!(["north/one", "south/one"].map(|name| owner(&daemon, name)), ["root", "polar"]);
}

#[test]
fn a_typo_in_a_trees_paths_is_named() {
    let repo = two_teams();
    let daemon = repo.follow();
    sync(&daemon);
    repo.commit("lead", &[("north.yaml", &local("north").replace("teams/north", "teams/nort"))]);
    ends(&daemon, "invalid", &["the path \"teams/nort\" leads to nothing"]);
}
