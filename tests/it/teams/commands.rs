//! `--tree`, and what a team may see and steer.

use http::Method;

use super::*;
use crate::support::site::{Output, finish};

fn run_as(site: &Site, daemon: &Daemon, token: &str, line: &str) -> Output {
    finish(site.command(&words(line)).env("HOOKWRIGHT_SERVER_URL", &daemon.url).env("HOOKWRIGHT_TOKEN", token), b"")
}

#[test]
fn a_team_sees_and_steers_its_own_tree_only() {
    let repo = two_teams();
    let daemon = repo.follow();
    repo.commit("lead", &[("teams/south/b.yaml", &flows(&["north/stolen"], "first"))]);
    sync(&daemon);
    let token = repo.token("north-dev");
    let run = |line: &str| run_as(&repo, &daemon, &token, line);

    let status = run("status --format json").exits(0).json();
    assert_eq!(
        (items(&status["trees"]).len(), &status["source"], &status["root_is_hidden"]),
        (1, &Value::Null, &json!(true))
    );
    assert_has(run("status").exits(0).stdout, "Tree          north\nState         synced");
    let own = [
        "status",
        "revisions list",
        "revisions refusals",
        "export --tree north",
        "plan --tree north",
        "sync now --tree north",
    ];
    for line in own {
        let shown = run(&format!("{line} --format json")).exits(0).all();
        assert!(!shown.contains("south") && !shown.contains("ops-sa"), "{line}: {shown}");
    }
    for line in [
        "status",
        "export",
        "plan",
        "apply --yes",
        "sync now",
        "sync pause",
        "sync resume",
        "rollback 1 --yes",
        "revisions list",
    ] {
        for tree in ["south", "root", "missing"] {
            let shown = run(&format!("{line} --tree {tree}"));
            assert!(shown.code == 3 || tree == "root" && shown.code == 1, "{line} {tree}: {shown:?}");
        }
    }
    for line in ["export", "sync now", "sync pause", "plan repo", "revisions show 1", "apply repo --tree south --yes"] {
        assert_lacks(run(line).exits(3).all(), "south/one");
    }
    daemon.call_as(&token, Method::GET, "/metrics", None).expect(403);
    assert_has(repo.fails(1, &["export", "--tree", "nort"]), "there is no tree \"nort\"; did you mean \"north\"?");

    repo.git("switch -c topic");
    repo.commit(UNSIGNED, &[("teams/north/a.yaml", &flows(&["north/one"], "second"))]);
    for source in ["--ref topic", "repo", "repo/teams/north", "--git repo --ref topic", "repo --as lead"] {
        let plan = run(&format!("plan {source} --tree north --format json")).exits(0).json();
        assert_eq!(
            (changes(&plan), &plan["changes"][0]["tree"]),
            (vec!["update north/one".into()], &json!("north")),
            "{source}"
        );
    }
    assert_has(run("apply repo --tree north --yes").exits(1).stderr, "run `hookwright sync pause --tree north` first");
}

#[test]
fn a_rollback_pauses_one_tree_and_leaves_the_others_alone() {
    let repo = two_teams();
    let daemon = repo.follow();
    sync(&daemon);
    let first = daemon.get("/revisions")[0]["revision"].to_string();
    let edit = |step| {
        repo.commit(
            "lead",
            &[
                ("teams/north/a.yaml", &flows(&["north/one"], step)),
                ("teams/south/a.yaml", &flows(&["south/one"], step)),
            ],
        )
    };
    applies(&daemon, &edit("second"));
    let token = repo.token("north-dev");
    let shown = run_as(&repo, &daemon, &token, &format!("rollback {first} --tree north --yes")).exits(0);
    assert_has(shown.stderr, "`hookwright sync resume --tree north`");

    let status = applies(&daemon, &edit("third"));
    assert_eq!([&of(&status, "north")["state"], &of(&status, "south")["state"]], ["paused", "synced"]);
    assert_has(exported(&daemon, "north"), "first");
    assert_has(exported(&daemon, "south"), "third");
    assert_has(
        repo.json(&["plan", "--git", "repo"])["warnings"].to_string(),
        "tree north: it is left as it is, since its syncing is paused",
    );
    run_as(&repo, &daemon, &token, "sync resume --tree north --yes").exits(0);
    tree_ends(&daemon, "north", "synced", &[]);
    assert_has(exported(&daemon, "north"), "third");

    // A paused root holds up none of the trees in it.
    repo.ok(&["sync", "pause"]);
    edit("fourth");
    assert_eq!(sync(&daemon)["state"], "paused");
    assert_has(exported(&daemon, "north"), "fourth");
    assert_has(repo.ok(&["revisions", "list"]), "TREE");
}

#[test]
fn with_no_daemon_a_plan_and_an_apply_cover_the_trees_in_the_root() {
    let site = Site::new();
    site.write("config/a.yaml", flows(&["north/one", "south/one"], "first"));
    site.ok(&["apply", "config", "--yes"]);
    std::fs::remove_file(site.path("config/a.yaml")).unwrap();
    for tree in ["north", "south"] {
        site.write(&format!("config/{tree}.yaml"), local(tree));
        site.write(&format!("config/teams/{tree}/a.yaml"), flows(&[&format!("{tree}/one")], "first"));
    }
    assert_has(site.ok(&["plan", "config", "--out", "saved"]), "~ workflow north/one  (update in the tree north)");
    assert_has(site.ok(&["plan", "config", "--format", "markdown"]), "`south/one` in the tree `south`");
    site.ok(&["apply", "saved", "--yes"]);
    site.ok(&["plan", "config", "--detailed-exitcode"]);

    // Each export plans to nothing, and a change to one tree does not make another's plan stale.
    for tree in ["root", "north"] {
        site.write(&format!("{tree}-export/all.yaml"), site.ok(&["export", "--tree", tree]));
        site.ok(&["plan", &format!("{tree}-export"), "--tree", tree, "--detailed-exitcode"]);
    }
    assert_has(
        site.run(&["plan", "root-export", "--detailed-exitcode"]).exits(0).stderr,
        "this source has no files of it",
    );
    for tree in ["north", "south"] {
        site.write(&format!("config/teams/{tree}/a.yaml"), flows(&[&format!("{tree}/one")], "second"));
    }
    site.ok(&["plan", "config", "--tree", "north", "--out", "saved"]);
    site.ok(&["apply", "--tree", "south", "--yes"]);
    site.ok(&["apply", "saved", "--yes"]);
    site.ok(&["plan", "config", "--detailed-exitcode"]);

    site.write("config/teams/south/b.yaml", BROKEN.1);
    site.write("config/more.yaml", WORKFLOW.1);
    assert_has(site.fails(1, &["apply", "config", "--yes"]), "config/teams/south/b.yaml");
    site.ok(&["apply", "config", "--tree", "root", "--yes"]);

    // Going back to before the trees hands their workflows to the root again.
    let report = site.json(&["rollback", "1", "--yes", "--allow-mass-delete"]);
    assert!(changes(&report).contains(&"update north/one".into()), "{report:#}");
    assert_eq!(site.json(&["status"]).get("trees"), None);
    assert_has(site.ok(&["export"]), "namespace: south");
}
