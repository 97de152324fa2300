//! What a tree cannot reach: files, credentials and networks.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::backend::Reply;

#[test]
fn links_stay_inside_a_trees_paths_and_the_roots_stay_out_of_them() {
    let site = Site::new();
    site.write("config/north.yaml", local("north"));
    site.write("config/private.yaml", "vars: { HIDDEN: value }");
    site.write("config/teams/north/a.yaml", flows(&["north/one"], "first"));
    site.write("config/teams/north/.shared/b.yaml", flows(&["north/two"], "first"));
    site.write("outside.yaml", flows(&["north/three"], "first"));
    let (link, inner) = (site.path("config/teams/north/link.yaml"), site.path("config/teams/north/b.yaml"));
    symlink("../north/.shared/b.yaml", inner).unwrap();
    // It is there from the first start, when the root's folders are not yet known.
    symlink(site.path("outside.yaml"), &link).unwrap();
    let daemon = site.serve();
    assert_eq!(daemon.get("/status")["state"], "synced");
    let absolute = site.path("config/private.yaml");
    for target in
        ["../../private.yaml", "../../missing.yaml", "../../../outside.yaml", "..", absolute.to_str().unwrap()]
    {
        std::fs::remove_file(&link).unwrap();
        symlink(target, &link).unwrap();
        tree_ends(&daemon, "north", "invalid", &["link.yaml\" leads out of the tree"]);
    }
    assert_has(site.fails(1, &["validate", "config"]), "leads out of the tree");
    assert_has(site.fails(1, &["plan", "config"]), "leads out of the tree");
    std::fs::remove_file(&link).unwrap();
    tree_ends(&daemon, "north", "synced", &[]);
    assert_eq!(owner(&daemon, "north/two"), "north");

    symlink("teams/north/a.yaml", site.path("config/link.yaml")).unwrap();
    ends(&daemon, "invalid", &["leads out of the tree"]);
    std::fs::remove_file(site.path("config/link.yaml")).unwrap();
    std::fs::rename(site.path("config/teams/north"), site.path("config/.elsewhere")).unwrap();
    symlink("../.elsewhere", site.path("config/teams/north")).unwrap();
    tree_ends(&daemon, "north", "invalid", &["leads out of the tree"]);
}

#[test]
fn a_tree_in_a_mounted_config_map_is_its_own() {
    let site = Site::on_sqlite();
    site.write("config/..2027/north.yaml", local("north"));
    site.write("config/..2027/teams/north/a.yaml", flows(&["north/one"], "first"));
    for (target, link) in [("..2027", "..data"), ("..data/north.yaml", "north.yaml"), ("..data/teams", "teams")] {
        symlink(target, site.path(format!("config/{link}"))).unwrap();
    }
    let daemon = site.serve();
    tree_ends(&daemon, "north", "synced", &[]);
    assert_eq!(owner(&daemon, "north/one"), "north");
}

#[test]
fn a_teams_file_declares_no_trees_and_cannot_pass_for_the_root() {
    let site = Site::new();
    site.write("config/platform/north.yaml", team("north", "paths: [a]"));
    site.write("config/a/x.yaml", team("evil", "paths: [elsewhere]"));
    let daemon = site.serve();
    assert_eq!(daemon.get("/status")["state"], "synced");
    tree_ends(&daemon, "north", "invalid", &["only the root declares trees"]);

    // Each file now lies in a folder that the other claims. The store knows which is the root's, and `validate` does not.
    site.write("config/a/x.yaml", team("evil", "paths: [platform]"));
    let status = sync(&daemon);
    assert_eq!((&status["state"], items(&status["trees"]).len()), (&json!("synced"), 1));
    assert_has(site.fails(1, &["validate", "config"]), "a tree's folder can hold nothing of the root's");
}

#[test]
fn a_remote_gets_only_its_own_trees_credentials() {
    let (repo, forge) = (Repository::on(Site::new().env("HOOKWRIGHT_SECRET_OWN", "own-t0ken")), Backend::start());
    let demand = (http::StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"git\"")]);
    for name in ["bare", "own", "fork"] {
        forge.on(&format!("/{name}/info/refs"), move |_| Reply::raw(demand));
    }
    repo.write("token", "root-t0ken");
    repo.set("token_file = 'token'\nusername = 'root-user'");
    let own = team("own", &format!("git: '{}/own', token: '${{OWN}}', username: ci", forge.url));
    repo.commit("lead", &[("bare.yaml", &team("bare", &format!("git: '{}/bare'", forge.url))), ("own.yaml", &own)]);
    let daemon = repo.follow();
    tree_ends(&daemon, "bare", "unreachable", &["give the tree a token"]);
    tree_ends(&daemon, "own", "unreachable", &["rejected the credentials"]);
    repo.fails(1, &["plan", "--tree", "own", "--git", &format!("{}/fork", forge.url)]);
    // With no daemon, the command fetches.
    drop(daemon);
    ["bare", "own"].into_iter().for_each(|tree| drop(repo.fails(1, &["plan", "--tree", tree])));

    let sent = |name: &str| {
        let requests = forge.wait(&format!("/{name}/info/refs"), 1);
        std::collections::BTreeSet::from_iter(
            requests.iter().filter_map(|it| Some(it.headers.get("authorization")?.to_str().ok()?.to_owned())),
        )
    };
    assert_eq!((sent("bare").len(), sent("fork").len()), (0, 0));
    assert_eq!(Vec::from_iter(sent("own")), ["Basic Y2k6b3duLXQwa2Vu"]);
}

#[test]
fn a_commit_that_may_not_declare_a_tree_has_nothing_fetched() {
    let (repo, forge) = (Repository::on(Site::new().env("HOOKWRIGHT_SECRET_KEY", "value")), Backend::start());
    repo.commit("lead", &[WORKFLOW]);
    repo.ok(&["apply", "--git", "repo", "--yes"]);
    // Its deleting something makes the root ask what the new tree would take.
    let declaration = format!("trees: {{ out: {{ git: '{}/a', token: '${{KEY}}', principal: ops-sa }} }}", forge.url);
    repo.commit("dev", &[("out.yaml", &declaration), (WORKFLOW.0, "")]);
    for arguments in [&["--git", "repo"][..], &["--git", "repo", "--as", "dev"]] {
        let daemon = repo.serve_with(arguments);
        refuses(&daemon, &["tree:out:manage", "secret:KEY:read"]);
        repo.ok(&["plan", "--git", "repo"]);
        daemon.stop();
    }
    assert_eq!(forge.all().len(), 0);
}

#[test]
fn a_remote_in_a_denied_network_is_not_reached() {
    let (repo, forge) = (Repository::new(), Backend::start());
    repo.set("[steps]\ndeny_networks = ['127.0.0.0/8', '::1/128']");
    let port = forge.url.rsplit(':').next().unwrap();
    let urls = [
        "http://127.0.0.1:PORT/a",
        "http://localhost:PORT/a",
        "http://2130706433:PORT/a",
        "ssh://git@127.1:PORT/a",
        "git://localhost:PORT/a",
        "[git@127.0.0.1:PORT]:a",
    ];
    for (number, url) in urls.iter().enumerate() {
        repo.stage(&[(
            &format!("t{number}.yaml"),
            &team(&format!("t{number}"), &format!("git: '{}'", url.replace("PORT", port))),
        )]);
    }
    repo.commit("lead", &[]);
    let daemon = repo.follow();
    for number in 0..urls.len() {
        tree_ends(&daemon, &format!("t{number}"), "unreachable", &["is in the denied network"]);
    }
    assert_eq!(forge.all().len(), 0);
}
