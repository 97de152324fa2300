//! Links, submodules and kinds of repository that are not read lose nothing, and are named.

use std::os::unix::fs::symlink;

use super::repository::*;
use crate::support::*;

const IN_FOLDER: (&str, &str) = ("flows/build.yaml", WORKFLOW.1);

/// Stages a submodule, with the empty folder that Git leaves until it is checked out.
fn add_submodule(repo: &Repository, path: &str) {
    repo.git(&format!("config -f .gitmodules submodule.{path}.path {path}"));
    repo.git(&format!("update-index --add --cacheinfo 160000,{},{path}", repo.root));
    std::fs::create_dir_all(repo.path("repo").join(path)).unwrap();
}

#[test]
fn a_linked_folder_that_breaks_deletes_nothing_until_it_is_ignored() {
    let repo = Repository::new();
    let daemon = repo.follow();
    symlink(".shared", repo.path("repo/flows")).unwrap();
    applies(&daemon, &repo.commit("dev", &[(".shared/build.yaml", WORKFLOW.1)]));
    repo.git("mv .shared .moved");
    repo.commit("dev", &[]);
    ends(&daemon, "invalid", &["the link \"flows\" leads to nothing", ".hookwrightignore"]);
    applies(&daemon, &repo.commit("dev", &[(".hookwrightignore", "flows/")]));
    assert_eq!(changes(&daemon.get("/revisions/3")), ["delete default/build"]);
}

#[test]
fn a_folder_that_becomes_a_submodule_deletes_nothing_until_it_is_ignored() {
    for path in ["flows", "vendor/flows"] {
        let repo = Repository::new();
        let daemon = repo.follow();
        applies(&daemon, &repo.commit("dev", &[IN_FOLDER]));
        repo.git("rm -r flows");
        add_submodule(&repo, path);
        repo.commit("dev", &[]);
        let problem = format!("{path:?} is a new submodule");
        ends(&daemon, "invalid", &[&problem, "workflow default/build would be deleted"]);
        assert_has(repo.fails(1, &["plan", "--git", "repo"]), &problem);
        daemon.stop();
        for source in [&["--git", "repo"][..], &["repo"]] {
            assert_has(repo.fails(1, &[&["apply", "--yes"], source].concat()), &problem);
        }

        let head = repo.commit("dev", &[(".hookwrightignore", path)]);
        applies(&repo.follow(), &head);
        assert_eq!(changes(&repo.json(&["revisions", "show", "3"])), ["delete default/build"]);
    }
}

#[test]
fn so_does_one_in_a_watched_work_tree() {
    let repo = Repository::new();
    repo.commit("dev", &[IN_FOLDER]);
    repo.ok(&["apply", "repo", "--yes"]);
    repo.git("rm -r flows");
    add_submodule(&repo, "flows");
    let daemon = repo.serve_with(&["repo"]);
    ends(&daemon, "invalid", &["\"flows\" is a new submodule"]);
    assert_has(repo.ok(&["export"]), "build");
}

#[test]
fn a_submodule_that_took_no_config_is_skipped_and_holds_up_no_later_deletion() {
    let repo = Repository::new();
    let daemon = repo.follow();
    add_submodule(&repo, "library");
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    applies(&daemon, &repo.commit("dev", &[(WORKFLOW.0, "")]));
}

#[test]
fn a_clone_whose_origin_head_dangles_is_followed() {
    let repo = Repository::new();
    repo.git("symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/gone");
    repo.git("symbolic-ref refs/heads/alias refs/heads/gone");
    let daemon = repo.follow();
    let head = repo.commit("dev", &[WORKFLOW]);
    applies(&daemon, &head);
    assert_eq!(repo.json(&["plan", "--git", "repo", "--ref", &head[..10]])["commit"], head);
}

#[test]
fn a_kind_of_repository_that_cannot_be_read_is_named() {
    let repo = Repository::new();
    repo.commit("dev", &[WORKFLOW]);
    repo.commit("dev", &[EDITED]);
    repo.git("config uploadpack.allowFilter true");
    let url = format!("file://{}", repo.path("repo").display());
    repo.git(&format!("clone --filter=blob:none {url} ../blobless"));
    repo.git(&format!("clone --filter=tree:0 {url} ../treeless"));
    repo.git("init --object-format=sha256 ../long-ids");
    // Marked as Git 2.45 marks it, so that the test runs with an older one.
    repo.git("init ../tables");
    repo.git("-C ../tables config core.repositoryFormatVersion 1");
    repo.git("-C ../tables config extensions.refStorage reftable");
    for (folder, kind) in
        [("blobless", "partial clone"), ("treeless", "partial clone"), ("long-ids", "SHA-256"), ("tables", "reftable")]
    {
        assert_has(repo.fails(1, &["validate", "--git", folder]), kind);
    }
}

#[test]
fn a_pointer_of_git_lfs_is_an_error_and_deletes_nothing() {
    let repo = Repository::new();
    let daemon = repo.follow();
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 64\n", "0".repeat(64));
    repo.commit("dev", &[(WORKFLOW.0, &pointer)]);
    ends(&daemon, "invalid", &[]);
}
