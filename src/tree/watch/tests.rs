use std::fs;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::Watch;
use crate::tree::folder;
use crate::tree::testing::{Sandbox, select};

const PATIENCE: Duration = Duration::from_secs(20);
const QUIET: Duration = Duration::from_millis(50);

struct Watched {
    watch: Watch,
    wakes: Receiver<()>,
}

impl Watched {
    fn new(root: &Path) -> Watched {
        let (sender, wakes) = channel();
        Watched { watch: Watch::new(root, move |_| _ = sender.send(())), wakes }
    }

    /// Uses up the wake-ups afterwards, so that they cannot pass for those of the next change.
    #[track_caller]
    fn wakes_on(&mut self, change: impl FnOnce()) {
        change();
        self.wakes.recv_timeout(PATIENCE).expect("no wake-up");
        while self.wakes.recv_timeout(QUIET).is_ok() {}
        self.watch.refresh();
    }
}

#[test]
fn edits_rename_saves_and_new_folders_wake_it() {
    let tree = Sandbox::new();
    let mut watched = Watched::new(&tree.root);
    watched.wakes_on(|| tree.write("any-name", "1"));
    tree.write(".swap", "2");
    watched.wakes_on(|| tree.rename(".swap", "any-name"));
    watched.wakes_on(|| tree.write(".hookwrightignore", "x"));
    watched.wakes_on(|| tree.write("new/deep/a.yaml", "1"));
    watched.wakes_on(|| tree.write("new/deep/a.yaml", "2"));
    watched.wakes_on(|| fs::remove_file(tree.root.join("new/deep/a.yaml")).unwrap());
}

#[test]
fn reads_hidden_folders_and_neighbours_do_not_wake_it() {
    let tree = Sandbox::repository();
    tree.write("a/b.yaml", "1");
    let watched = Watched::new(&tree.root);
    folder::read(&tree.root, &select(&[])).unwrap();
    tree.commit("first");
    tree.write(".hookwright/state.db", "1");
    tree.write("../neighbour", "1");
    assert!(watched.wakes.recv_timeout(QUIET * 4).is_err());
}

#[test]
fn swapping_a_config_map_wakes_it() {
    let tree = Sandbox::new();
    tree.write("..v1/a.yaml", "1");
    tree.write("..v2/a.yaml", "2");
    tree.link("..data", "..v1");
    tree.link("..data_tmp", "..v2");
    Watched::new(&tree.root).wakes_on(|| tree.rename("..data_tmp", "..data"));
}

#[test]
fn it_follows_a_folder_that_appears_late_and_is_then_replaced() {
    let tree = Sandbox::new();
    let mut watched = Watched::new(&tree.root.join("late/config"));
    watched.wakes_on(|| tree.write("late/config/a.yaml", "1"));
    watched.wakes_on(|| tree.write("late/config/a.yaml", "2"));
    watched.wakes_on(|| {
        fs::remove_dir_all(tree.root.join("late/config")).unwrap();
        tree.write("late/config/a.yaml", "3");
    });
    watched.wakes_on(|| tree.write("late/config/a.yaml", "4"));
}

#[test]
fn it_follows_a_link_on_the_way_to_the_folder() {
    let tree = Sandbox::new();
    tree.write("v1/config/a.yaml", "1");
    tree.write("v2/config/a.yaml", "2");
    tree.link("current", "./v1");
    tree.link("next", tree.root.join("v2"));
    let mut watched = Watched::new(&tree.root.join("current/config"));
    watched.wakes_on(|| tree.write("v1/config/a.yaml", "3"));
    watched.wakes_on(|| tree.rename("next", "current"));
    watched.wakes_on(|| tree.write("v2/config/a.yaml", "4"));
}
