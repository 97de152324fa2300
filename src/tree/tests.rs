//! The tree rules. Wherever Git can hold a case, it is read both as a folder and as a commit.

use super::testing::{Sandbox, access, run, select};
use super::{SourceError, folder};
use crate::config::Files;

/// `a -> b` is a link, `a = text` a file, and a bare `a` a file that holds its own name.
fn tree(entries: &[&str]) -> Sandbox {
    let sandbox = Sandbox::repository();
    for entry in entries {
        match (entry.split_once(" -> "), entry.split_once(" = ")) {
            (Some((path, target)), _) => sandbox.link(path, target),
            (_, Some((path, content))) => sandbox.write(path, content),
            _ => sandbox.write(entry, entry),
        }
    }
    sandbox
}

fn read_both(entries: &[&str], paths: &[&str]) -> [Result<Files, SourceError>; 2] {
    let sandbox = tree(entries);
    sandbox.commit("tree");
    let mut mirror = sandbox.mirror();
    let head = mirror.fetch(None, &access()).unwrap();
    [folder::read(&sandbox.root, &select(paths)), mirror.contents(&head, &select(paths))].map(|read| Ok(read?.files))
}

#[track_caller]
fn loads(entries: &[&str], paths: &[&str], expected: &[&str]) -> Files {
    let [folder, commit] = read_both(entries, paths).map(Result::unwrap);
    assert_eq!(folder.keys().collect::<Vec<_>>(), expected);
    assert_eq!(folder, commit);
    folder
}

#[track_caller]
fn is_invalid(entries: &[&str], paths: &[&str], expected: &str) {
    for outcome in read_both(entries, paths) {
        assert!(
            matches!(&outcome, Err(SourceError::Invalid(message) | SourceError::Missing(message)) if message.contains(expected)),
            "{outcome:?}"
        );
    }
}

#[test]
fn config_files_load_and_hidden_or_other_files_do_not() {
    let entries = ["a.yaml", "a.test.yaml", "b/c.yml", "b/d.proto", "README.md", ".e.yaml", ".github/f.yaml"];
    let files = loads(&entries, &[], &["a.test.yaml", "a.yaml", "b/c.yml", "b/d.proto"]);
    assert_eq!(&*files["b/c.yml"], b"b/c.yml");
}

#[test]
fn ignore_files_nest_as_in_git() {
    let rules = [
        ".hookwrightignore = \u{feff}*.yml\r\n# comment\r\nvendor/\r\n/top.yaml\r\n",
        "a/.hookwrightignore = !keep.yml\n/local.yaml",
    ];
    let files = ["x.yml", "top.yaml", "vendor/v.yaml", "a/top.yaml", "a/keep.yml", "a/local.yaml", "a/b/local.yaml"];
    loads(&[&rules[..], &files].concat(), &[], &["a/b/local.yaml", "a/keep.yml", "a/top.yaml"]);
}

#[test]
fn a_bad_ignore_pattern_is_reported_with_its_line() {
    is_invalid(&[".hookwrightignore = ok\n[z-a]"], &[], "line 2");
}

#[test]
fn selected_paths_may_overlap_and_keep_the_ignore_files_above_them() {
    let entries = [".hookwrightignore = skip.yaml", "a/x.yaml", "a/b/y.yaml", "a/b/skip.yaml", "c/z.yaml"];
    loads(&entries, &["a/b", "./a/", "a"], &["a/b/y.yaml", "a/x.yaml"]);
    loads(&entries, &["a/b"], &["a/b/y.yaml"]);
}

#[test]
fn a_selected_path_must_be_a_folder_of_the_tree() {
    let entries = [".hookwrightignore = old/", "a/x.yaml", "old/y.yaml", "out -> .."];
    is_invalid(&entries, &["missing"], "nothing that exists");
    is_invalid(&entries, &["a/../a"], "no \"..\"");
    is_invalid(&entries, &["a/x.yaml"], "is a file");
    is_invalid(&entries, &["out"], "out of the tree");
    is_invalid(&entries, &["old"], "excluded");
}

#[test]
fn a_file_with_several_routes_loads_once_under_its_real_name() {
    loads(&["z/real.yaml", "a -> z", "b.yaml -> z/real.yaml", "z/up -> .."], &[], &["z/real.yaml"]);
    loads(&["z/real.yaml", "a -> z"], &["a", "z"], &["z/real.yaml"]);
}

#[test]
fn links_reach_beyond_the_selection_but_not_back_up_into_all_of_it() {
    let entries = ["common/s.yaml", "envs/test/t.yaml", "envs/prod/common -> ../../common", "envs/prod/up -> .."];
    loads(&entries, &["envs/prod"], &["envs/prod/common/s.yaml"]);
}

#[test]
fn a_broken_link_that_may_stand_for_a_folder_is_an_error() {
    is_invalid(&["../outside/o.yaml", "out -> ../outside"], &[], "\"out\" leads out of the tree");
    is_invalid(&["out -> /"], &[], "out of the tree");
    is_invalid(&["a/conf.d -> nowhere"], &["a"], "\"a/conf.d\" leads to nothing that exists");
    is_invalid(&[".real/gone -> nowhere", "a -> .real"], &[], "\"a/gone\" leads to nothing");
    is_invalid(&["self -> self"], &[], "loop");
    loads(&[".hookwrightignore = out/\ngone", "out -> ..", "gone -> nowhere", "a.yaml"], &[], &["a.yaml"]);
    loads(&["README.md -> nowhere", ".hidden -> nowhere", "a/x.yaml"], &[], &["a/x.yaml"]);
    loads(&["b/gone -> nowhere", "a/x.yaml"], &["a"], &["a/x.yaml"]);
    let to_a_file = tree(&["../LICENSE", "LICENSE -> ../LICENSE"]);
    assert!(folder::read(&to_a_file.root, &select(&[])).is_ok());
}

#[test]
fn a_broken_link_to_a_config_file_is_an_error() {
    loads(&[".hookwrightignore = a.yaml", "a.yaml -> nowhere"], &[], &[]);
    is_invalid(&["../o.yaml", "a.yaml -> ../o.yaml"], &[], "out of the tree");
    is_invalid(&["a.yaml -> /nowhere/o.yaml"], &[], "out of the tree");
    is_invalid(&["a.yaml -> .git/config"], &[], "out of the tree");
    is_invalid(&["a.yaml -> nowhere"], &[], "nothing that exists");
    is_invalid(&["a.yaml -> b.yaml", "b.yaml -> a.yaml"], &[], "loop");
}

#[test]
fn a_config_map_loads_each_file_once_under_its_visible_name() {
    let version = ["..v1/a.yaml", "..v1/b.yaml", "..v1/sub/c.yaml", "..v1/.hookwrightignore = b.yaml"];
    let links = ["a.yaml", "b.yaml", "sub", ".hookwrightignore"].map(|name| format!("{name} -> ..data/{name}"));
    let entries = [&version[..], &["..data -> ..v1"], &links.each_ref().map(String::as_str)].concat();
    loads(&entries, &[], &["a.yaml", "sub/c.yaml"]);
    loads(&entries, &["sub"], &["sub/c.yaml"]);
}

#[test]
fn the_size_limit_is_exact_and_only_for_files_that_load() {
    let [fits, too_long] = [100, 101].map(|length| "x".repeat(length));
    loads(&[&format!("a.yaml = {fits}"), &format!("b.txt = {too_long}")], &[], &["a.yaml"]);
    is_invalid(&[&format!("a.yaml = {too_long}")], &[], "limit of 100 bytes");
}

#[test]
fn a_tree_that_is_too_deep_is_refused() {
    is_invalid(&[&format!("{}a.yaml = x", "d/".repeat(101))], &[], "100 levels");
}

#[test]
fn an_absolute_link_that_stays_in_the_folder_is_followed() {
    let sandbox = tree(&[".real/a.yaml"]);
    sandbox.link("a.yaml", sandbox.root.join(".real/a.yaml"));
    assert_eq!(&*folder::read(&sandbox.root, &select(&[])).unwrap().files["a.yaml"], b".real/a.yaml");
}

#[test]
fn a_pipe_is_never_opened() {
    let sandbox = tree(&["a.yaml"]);
    run(&sandbox.root, "mkfifo", &["pipe"]);
    assert_eq!(folder::read(&sandbox.root, &select(&[])).unwrap().files.len(), 1);
    for name in ["pipe.yaml", ".hookwrightignore"] {
        run(&sandbox.root, "mkfifo", &[name]);
        let outcome = folder::read(&sandbox.root, &select(&[]));
        assert!(
            matches!(&outcome, Err(SourceError::Invalid(message) | SourceError::Missing(message)) if message.contains(name)),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_missing_folder_or_a_file_in_its_place_is_unreachable() {
    let sandbox = tree(&["a.yaml"]);
    for name in ["missing", "a.yaml"] {
        assert!(matches!(folder::read(&sandbox.root.join(name), &select(&[])), Err(SourceError::Unreachable(_))));
    }
}
