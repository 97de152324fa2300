//! The pages for trees.

use super::*;
use crate::git::repository::{BROKEN, sync};
use crate::support::{assert_has, assert_lacks};
use crate::teams::{exported, flows, of, two_teams};

#[test]
fn the_list_has_each_trees_state_backlog_and_last_error() {
    let repo = two_teams();
    let daemon = repo.follow();
    repo.commit("lead", &[("teams/south/b.yaml", &format!("workflows: {{ '{MARKUP}': {{}} }}"))]);
    repo.commit("lead", &[]);
    sync(&daemon);
    let owner = Session::of(&daemon, "owner");
    let list = owner.reads("/ui/trees");
    assert_has(&list, "Last error south invalid");
    assert_has(&list, "2 commits teams/south/b.yaml:1:14:");
    assert_has(owner.reads("/ui"), "tree south teams/south/b.yaml");
    for page in ["/ui", "/ui/trees", "/ui/trees/south"] {
        assert_lacks(owner.page(page), "<script>alert");
    }
    assert_has(owner.reads("/ui/trees/root"), "Tree root");
    assert_eq!(owner.get("/ui/trees/missing").status, 404);
}

#[test]
fn a_team_has_the_pages_and_the_buttons_of_its_own_tree_only() {
    let repo = two_teams();
    let daemon = repo.follow();
    repo.commit("lead", &[("teams/south/b.yaml", BROKEN.1)]);
    let revision = of(&sync(&daemon), "north")["applied"]["revision"].to_string();
    let team = Session::of(&daemon, "north-dev");
    for page in
        ["/ui", "/ui/trees", "/ui/trees/north", "/ui/revisions", &format!("/ui/revisions/{revision}"), "/ui/refusals"]
    {
        assert_lacks(team.page(page), "south");
    }
    assert_has(team.reads("/ui/trees/north"), "Principal north-tree");
    assert_has(team.reads("/ui/workflows/north/one"), "name: first");
    for page in ["/ui/trees/south", "/ui/trees/root", "/ui/revisions/1", "/ui/revisions?tree=south"] {
        assert_eq!(team.get(page).status, 403, "{page}");
    }
    assert_eq!(team.post("/ui/trees/south/pause", &[]).status, 403);

    assert_has(team.acts("/ui/trees/north/pause", &[]), "Syncing is paused.");
    assert_has(team.acts("/ui/trees/north/sync", &[]), "Nothing was applied: it is paused.");
    assert_has(team.acts("/ui/trees/north/resume", &[]), "Syncing is resumed.");
    repo.commit("lead", &[("teams/north/a.yaml", &flows(&["north/one"], "second"))]);
    assert_has(team.acts("/ui/trees/north/sync", &[]), "It is synced.");
    assert_has(exported(&daemon, "north"), "second");
}
