//! A committer does not configure the daemon.

use std::os::unix::fs::symlink;

use super::repository::*;
use crate::support::site::finish;
use crate::support::*;

/// A daemon that obeys it ends at once, and says so.
const SETTINGS: (&str, &str) = ("hookwright.toml", "[server]\nlisten = 'obeyed'\n");

fn serve_in(repo: &Repository, folder: &str, arguments: &[&str]) -> String {
    let mut command = repo.command(&[&["serve"], arguments].concat());
    finish(command.current_dir(repo.path(folder)), b"").exits(1).stderr
}

#[test]
fn a_committed_settings_file_is_refused_however_the_repository_is_named() {
    let repo = Repository::new();
    repo.commit(UNSIGNED, &[SETTINGS, ("sub/hookwright.toml", SETTINGS.1), ("config/build.yaml", WORKFLOW.1)]);
    for command in ["clone --bare . ../bare.git", "clone . ../clone", "clone . ../copy", "clone . ../remote"] {
        repo.git(command);
    }
    repo.git("worktree add ../second");
    repo.git("-C ../copy remote remove origin");
    repo.git("-C ../remote remote set-url origin git@alias:Team/ops.git");
    symlink("repo", repo.path("link")).unwrap();
    let file_url = format!("file://{}/", repo.path("repo").display());
    let http_url = format!("http://127.0.0.1:{}/team/ops", free_port());
    for (folder, url) in [
        ("repo", "."),
        ("repo", ".git"),
        ("repo", "sub"),
        ("repo", &file_url),
        ("repo", "../link"),
        ("repo", "../bare.git"),
        ("repo/sub", ".."),
        ("repo/sub", "../.git"),
        ("link", "../repo"),
        ("second", "../repo"),
        ("clone", "../repo"),
        ("copy/sub", "../../repo"),
        ("remote", &http_url),
    ] {
        assert_has(serve_in(&repo, folder, &["--git", url]), "name it with --settings");
    }
    assert_has(serve_in(&repo, "repo", &["config"]), "name it with --settings");
    assert_has(serve_in(&repo, "repo", &["--git", ".", "--settings", SETTINGS.0]), "cannot listen on obeyed");
}

#[test]
fn so_is_one_that_is_reached_through_a_link_in_the_repository() {
    let repo = Repository::new();
    repo.write("elsewhere/hookwright.toml", SETTINGS.1);
    symlink("../elsewhere/hookwright.toml", repo.path("repo/file")).unwrap();
    symlink("../elsewhere", repo.path("repo/folder")).unwrap();
    repo.commit(UNSIGNED, &[SETTINGS]);
    for target in ["repo/hookwright.toml", "repo/file", "repo/folder/hookwright.toml"] {
        std::fs::remove_file(repo.path(SETTINGS.0)).unwrap();
        symlink(target, repo.path(SETTINGS.0)).unwrap();
        assert_has(serve_in(&repo, "", &["--git", "repo"]), "name it with --settings");
    }
}

#[test]
fn one_that_no_committer_of_the_source_controls_is_obeyed_and_one_that_is_not_read_stops_nothing() {
    let repo = Repository::new();
    let head = repo.commit(UNSIGNED, &[SETTINGS]);
    applies(&repo.follow(), &head);

    repo.git("init ../machine");
    repo.write("machine/hookwright.toml", SETTINGS.1);
    repo.git("-C ../machine add .");
    repo.git("-C ../machine commit -m settings");
    repo.git("-C ../machine remote add origin git@alias:team/machines.git");
    assert_has(serve_in(&repo, "machine", &["--git", "../repo"]), "cannot listen on obeyed");
}

#[test]
fn a_committed_store_is_refused() {
    let repo = Repository::on(Site::on_sqlite());
    let arguments = ["--git", "repo", "--store", "repo/.hookwright/state.db"];
    repo.ok(&[&["apply", "--yes"], &arguments[..]].concat());
    repo.git("add --force .hookwright/state.db");
    repo.git("commit -m store");
    repo.git("clone . ../clone");
    for source in [&["--git", "../repo"][..], &["."]] {
        let said = serve_in(&repo, "clone", &[source, &["--listen", "nowhere"]].concat());
        assert_has(said, "state.db is committed");
    }
    repo.git("-C ../clone rm --cached .hookwright/state.db");
    assert_has(serve_in(&repo, "clone", &["--git", "../repo", "--listen", "nowhere"]), "cannot listen on nowhere");
}
