//! Each tree syncs, fails and recovers on its own.

use std::net::TcpListener;

use super::*;

#[test]
fn a_typo_in_one_tree_stops_neither_the_root_nor_another() {
    let repo = two_teams();
    let daemon = repo.follow();
    let status = applies(&daemon, &repo.git("rev-parse HEAD"));
    assert_eq!(["north", "south"].map(|tree| of(&status, tree)["state"].clone()), ["synced"; 2]);

    let edited = flows(&["south/one"], "second");
    let head = repo.commit("lead", &[("teams/north/b.yaml", BROKEN.1), ("teams/south/a.yaml", &edited), WORKFLOW]);
    let status = applies(&daemon, &head);
    let (north, south) = (of(&status, "north"), of(&status, "south"));
    assert_eq!((&north["state"], &north["problems"][0]["file"]), (&json!("invalid"), &json!("teams/north/b.yaml")));
    assert_eq!((&north["attempted"]["commit"], &north["backlog"]), (&json!(head), &json!(1)));
    assert_eq!((&south["state"], &south["applied"]["commit"]), (&json!("synced"), &json!(head)));
    assert_has(exported(&daemon, "south"), "second");
    assert_eq!([owner(&daemon, "north/one"), owner(&daemon, "default/build")], ["north", "root"]);

    // A root that is broken keeps its trees as they were declared.
    let head = repo.commit("lead", &[("teams/north/b.yaml", ""), ("north.yaml", BROKEN.1)]);
    let status = sync(&daemon);
    assert_eq!((&status["state"], &of(&status, "north")["applied"]["commit"]), (&json!("invalid"), &json!(head)));
    assert!(items(&status["problems"]).iter().all(|problem| problem["file"] == "north.yaml"), "{status:#}");
}

#[test]
fn trees_in_a_watched_folder_follow_their_files() {
    let site = Site::new();
    site.write("config/north.yaml", local("north"));
    site.write("config/south.yaml", local("south"));
    site.write("config/teams/north/a.yaml", flows(&["north/one"], "first"));
    site.write("config/teams/south/a.yaml", BROKEN.1);
    let daemon = site.serve();
    let status = daemon.get("/status");
    assert_eq!(
        [&status["state"], &of(&status, "north")["state"], &of(&status, "south")["state"]],
        ["synced", "synced", "invalid"]
    );

    site.write("config/teams/south/a.yaml", flows(&["south/one"], "first"));
    assert_eq!(tree_becomes(&daemon, "south", "synced")["applied"]["by"], "south-tree");
    site.write("config/teams/south/b.yaml", flows(&["north/two"], "first"));
    assert_has(problems(&tree_becomes(&daemon, "south", "refused")), "south-tree, lacks workflow:north:two:register");
    // The root's giving it more is enough.
    site.write("config/south.yaml", local("south").replace("workflow:south:*", "workflow:*"));
    tree_becomes(&daemon, "south", "synced");
    assert_eq!(owner(&daemon, "north/two"), "south");

    // A fault ends too when the files come back just as they were.
    for (from, to, state) in [("config/teams/south", "away", "invalid"), ("away", "config/teams/south", "synced")] {
        std::fs::rename(site.path(from), site.path(to)).unwrap();
        tree_ends(&daemon, "south", state, &[]);
    }
}

#[test]
fn a_remote_that_hangs_holds_up_no_other() {
    let (repo, silent) = (two_teams(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, forge) = (silent.local_addr().unwrap(), Backend::start());
    repo.set("fetch_timeout = '1h'");
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first"))]);
    let trees = [
        ("hung.yaml", &*team("hung", &format!("git: 'http://{address}/a.git'"))),
        ("quiet.yaml", &team("quiet", &format!("git: 'ssh://git@{address}/a.git'"))),
        ("wrong.yaml", &team("wrong", &format!("git: '{}/a.git'", forge.url))),
        ("west.yaml", &team("west", "git: west, signatures: false")),
    ];
    repo.commit("lead", &trees);
    let daemon = repo.follow();
    let _held = [silent.accept().unwrap(), silent.accept().unwrap()];

    let head = commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "second"))]);
    assert_eq!(tree_ends(&daemon, "west", "synced", &[])["applied"]["commit"], head);
    // This one goes over the network too, while the others do.
    let before = forge.all().len();
    tree_ends(&daemon, "wrong", "unreachable", &["cannot fetch"]);
    assert!(forge.all().len() > before);
    let status = applies(&daemon, &repo.commit("lead", &[("teams/north/a.yaml", &flows(&["north/one"], "second"))]));
    assert_has(exported(&daemon, "north"), "second");
    assert_eq!(["hung", "quiet"].map(|tree| of(&status, tree)["state"].clone()), ["pending"; 2]);
}

#[test]
fn a_daemon_with_no_source_follows_the_trees_that_have_their_own() {
    let repo = Repository::new();
    repo.write(
        "config/west.yaml",
        team("west", "git: west, paths: [automation], signatures: false, vars: { STEP: given }"),
    );
    commit_to(
        &repo,
        "west",
        UNSIGNED,
        &[("automation/a.yaml", &flows(&["west/one"], "'${STEP}'")), ("chart.yaml", "a: b")],
    );
    repo.ok(&["apply", "config", "--yes"]);
    assert_eq!(of(&repo.json(&["status"]), "west")["state"], "pending");
    let daemon = repo.serve_with(&[]);
    assert_eq!(tree_becomes(&daemon, "west", "synced")["source"]["ref"], "main");
    assert_has(exported(&daemon, "west"), "name: given");

    let daemon = daemon.crash_and_restart();
    let head = commit_to(&repo, "west", UNSIGNED, &[("automation/a.yaml", &flows(&["west/one"], "second"))]);
    assert_eq!(tree_ends(&daemon, "west", "synced", &[])["applied"]["commit"], head);
}

#[test]
fn a_repository_stays_in_the_cache_until_its_last_tree_is_removed() {
    let repo = Repository::on(Site::on_sqlite());
    let (east, west) = (flows(&["east/one"], "first"), flows(&["west/one"], "first"));
    commit_to(&repo, "shared", UNSIGNED, &[("east/a.yaml", &east), ("west/a.yaml", &west)]);
    let east = team("east", "git: shared, ref: main, paths: [east], signatures: false");
    let west = team("west", "git: shared, paths: [west], signatures: false");
    repo.commit("lead", &[("east.yaml", &east), ("west.yaml", &west)]);
    let daemon = repo.follow();
    tree_becomes(&daemon, "east", "synced");
    tree_becomes(&daemon, "west", "synced");
    let cached = || {
        let entries = std::fs::read_dir(repo.path(".hookwright/state.db.git-cache")).unwrap().flatten();
        entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "git")).count()
    };
    assert_eq!(cached(), 2);

    let remove = |file: &str| {
        let head = repo.commit("lead", &[(file, "")]);
        repo.ok(&["apply", "--git", "repo", "--tree", "root", "--yes", "--allow-mass-delete"]);
        applies(&daemon, &head);
    };
    remove("east.yaml");
    assert_eq!(cached(), 2);
    remove("west.yaml");
    wait_until("the cache to be deleted", || cached() == 1);
}

const CALLER: &str =
    "namespace: north\nworkflows: { caller: { steps: [{ name: call, type: workflow, workflow: common/lib }] } }";
const LIBRARY: &str = "namespace: common\nworkflows: { lib: { steps: [{ name: work, type: pass }] } }";

#[test]
fn a_tree_waits_for_what_it_names_and_cannot_keep_it_from_being_deleted() {
    let repo = two_teams();
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &flows(&["west/one"], "first"))]);
    repo.commit(
        "lead",
        &[("west.yaml", &team("west", "git: west, signatures: false")), ("teams/north/b.yaml", CALLER)],
    );
    let daemon = repo.follow();
    tree_ends(&daemon, "north", "invalid", &["there is no workflow \"common/lib\" in this tree or any other"]);
    commit_to(&repo, "west", UNSIGNED, &[("lib.yaml", LIBRARY)]);
    tree_ends(&daemon, "west", "synced", &[]);
    tree_becomes(&daemon, "north", "synced");
    daemon.wait_run(&daemon.start_run("north/caller", json!({})), "completed");

    commit_to(&repo, "west", UNSIGNED, &[("lib.yaml", "")]);
    let plan = repo.json(&["plan", "--tree", "west"]);
    assert_has(
        plan["warnings"].to_string(),
        "deleting it breaks what uses it: workflow north/caller of the tree north",
    );
    tree_ends(&daemon, "west", "synced", &[]);
    let run = daemon.wait_run(&daemon.start_run("north/caller", json!({})), "failed");
    assert_eq!(run["error_type"], "data", "{run:#}");

    repo.commit("lead", &[("teams/north/a.yaml", &flows(&["north/one"], "second"))]);
    tree_ends(
        &daemon,
        "north",
        "synced",
        &["workflow north/caller: it uses the workflow common/lib, which has been deleted"],
    );
    assert_has(exported(&daemon, "north"), "second");
    commit_to(&repo, "west", UNSIGNED, &[("lib.yaml", LIBRARY)]);
    tree_ends(&daemon, "west", "synced", &[]);
    assert_eq!(problems(&of(&daemon.get("/status"), "north")), "");
}

#[test]
fn a_call_through_a_connection_that_another_tree_has_deleted_fails_with_data() {
    let (site, backend) = (Site::new(), Backend::start());
    site.write("config/north.yaml", local("north").replace("connection:north:*", "connection:*:use"));
    site.write("config/api.yaml", format!("connections: {{ api: {{ url: '{}' }} }}", backend.url));
    site.write(
        "config/teams/north/a.yaml",
        "namespace: north\nworkflows: { one: { steps: [{ name: a, connection: api, url: /a }] } }",
    );
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("north/one", json!({})), "completed");
    std::fs::remove_file(site.path("config/api.yaml")).unwrap();
    let status = sync(&daemon);
    assert_eq!(status["state"], "synced");
    assert_has(problems(&of(&status, "north")), "uses the connection api");
    assert_eq!(daemon.wait_run(&daemon.start_run("north/one", json!({})), "failed")["error_type"], "data");
}

#[test]
fn trees_that_need_each_other_are_applied_together() {
    let repo = Repository::new();
    let calling = |own: &str, other: &str| {
        format!(
            "namespace: common\nworkflows:\n  {own}: {{ steps: [{{ name: a, type: pass }}] }}\n  {own}-caller: {{ steps: [{{ name: a, type: workflow, workflow: {other} }}] }}"
        )
    };
    commit_to(&repo, "west", UNSIGNED, &[("a.yaml", &calling("west", "east"))]);
    commit_to(&repo, "east", UNSIGNED, &[("a.yaml", &calling("east", "west"))]);
    let remote = |name| team(name, &format!("git: {name}, signatures: false"));
    // The root needs a tree that it has yet to declare, too.
    let (north, root) = (calling("north", "root"), calling("root", "north"));
    repo.commit(
        "lead",
        &[
            ("west.yaml", &remote("west")),
            ("east.yaml", &remote("east")),
            ("north.yaml", &local("north")),
            ("teams/north/a.yaml", &north),
            ("root.yaml", &root),
        ],
    );
    let daemon = repo.follow();
    assert_eq!(sync(&daemon)["state"], "synced");
    for tree in ["west", "east", "north"] {
        tree_becomes(&daemon, tree, "synced");
        assert_eq!(owner(&daemon, &format!("common/{tree}-caller")), tree);
    }
}

#[test]
fn trees_that_come_to_need_each_other_at_the_same_moment_are_applied_together() {
    let (repo, pair) = (Repository::new(), [("west", "east"), ("east", "west")]);
    for (name, _) in pair {
        commit_to(&repo, name, UNSIGNED, &[("a.yaml", &flows(&[&format!("{name}/one")], "first"))]);
        repo.commit("lead", &[(&format!("{name}.yaml"), &team(name, &format!("git: {name}, signatures: false")))]);
    }
    let daemon = repo.follow();
    pair.iter().for_each(|(name, _)| _ = tree_becomes(&daemon, name, "synced"));
    for round in 0..8 {
        for (own, other) in pair {
            let file = format!(
                "namespace: common
workflows:
  {own}-{round}: {{ steps: [{{ name: a, type: pass }}] }}
  {own}-caller-{round}: {{ steps: [{{ name: a, type: workflow, workflow: {other}-{round} }}] }}"
            );
            commit_to(&repo, own, UNSIGNED, &[(&format!("{round}.yaml"), &file)]);
        }
        pair.iter().for_each(|(name, _)| _ = daemon.post(&format!("/sync?tree={name}"), json!({})).expect(202));
        for (name, _) in pair {
            wait_until("both to be applied", || owner(&daemon, &format!("common/{name}-caller-{round}")) == name);
        }
    }
}

#[test]
fn each_trees_syncs_are_events_for_the_root_and_for_itself_and_are_in_the_metrics() {
    let repo = two_teams();
    let hook = |name: &str| {
        format!(
            "namespace: common\nworkflows: {{ {name}: {{ steps: [{{ name: a, type: pass }}] }} }}
hooks: {{ {name}: {{ on: 'sync:invalid', workflow: {name}, principal: south-tree }} }}"
        )
    };
    let more = "'hook:*', 'tree:south:read', 'principal:south-tree:impersonate', 'workflow:south:*'";
    let south = local("south").replace("'workflow:south:*'", more);
    let head = repo
        .commit("lead", &[("south.yaml", &south), ("all.yaml", &hook("all")), ("teams/south/own.yaml", &hook("own"))]);
    let daemon = repo.follow();
    assert_eq!(of(&applies(&daemon, &head), "south")["state"], "synced");
    for tree in ["north", "south"] {
        repo.commit("lead", &[(&format!("teams/{tree}/b.yaml"), BROKEN.1)]);
        tree_ends(&daemon, tree, "invalid", &[]);
    }
    sync(&daemon);
    let heard = |workflow: &str, count| {
        let runs = daemon.wait_runs(workflow, "completed", count);
        let mut trees = Vec::from_iter(runs.iter().map(|run| {
            daemon.get(&format!("/runs/{}", text(&run["id"])))["input"]["event"]["value"]["tree"].to_string()
        }));
        trees.sort();
        trees.join(" ")
    };
    assert_eq!(heard("common/all", 3), r#""north" "north" "south""#);
    assert_eq!(heard("common/own", 1), r#""south""#);

    let metrics = daemon.call_as(daemon.token(), http::Method::GET, "/metrics", None).text;
    for line in [
        r#"sync_state{tree="north",state="invalid"} 1"#,
        r#"sync_state{tree="root",state="synced"} 1"#,
        r#"sync_age_seconds{tree="south"}"#,
    ] {
        assert_has(&metrics, line);
    }
}

#[test]
fn a_tree_that_is_too_large_from_the_start_does_not_stop_the_root() {
    let doubling = (1..11).fold("x-0: &a0 x".into(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    for (each, setting) in [(format!("{doubling}\ntrees:"), "max_file_bytes"), ("#".repeat(500), "max_upload_bytes")] {
        let site = Site::new();
        site.write("hookwright.toml", "[limits]\nmax_file_bytes = 100000\nmax_upload_bytes = 20000");
        site.write("config/trees.yaml", [local("north"), local("south")].join("---\n"));
        (0..50).for_each(|number| site.write(&format!("config/teams/north/{number}.yaml"), &each));
        site.write("config/teams/south/a.yaml", flows(&["south/one"], "first"));
        let status = site.serve().get("/status");
        let (north, south) = (of(&status, "north"), of(&status, "south"));
        assert_eq!([&status["state"], &north["state"], &south["state"]], ["synced", "invalid", "synced"], "{status:#}");
        assert_has(problems(&north), setting);
    }
}
