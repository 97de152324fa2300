//! What authors of a config tree use: `init`, `test`, `graph`, and what a plan foresees.

mod cases;
mod examples;
mod foresight;
mod graph;
mod mistakes;
mod reach;
mod recipes;
mod replay;
#[cfg(feature = "system-tests")]
mod system;

use std::path::{Path, PathBuf};

use crate::support::Site;
use crate::support::site::REPOSITORY;

fn in_repository(path: &str) -> PathBuf {
    Path::new(REPOSITORY).join(path)
}

/// Those that are one tree. The tests of Git sync cover the one that has several environments.
fn example_folders() -> Vec<String> {
    let entries = std::fs::read_dir(in_repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    let trees = entries.filter(|path| path.is_dir() && !path.join("envs").exists());
    let trees = trees.map(|path| if path.ends_with("teams") { path.join("platform") } else { path });
    let folders: Vec<String> = trees.map(|path| path.display().to_string()).collect();
    assert!(folders.len() >= 5, "{folders:?}");
    folders
}

/// A site whose `config` is a tree that uses every kind of step, with these cases.
fn shop(cases: impl AsRef<[u8]>) -> Site {
    let site = Site::on_sqlite();
    site.write("config/shop.yaml", include_str!("shop/shop.yaml"));
    site.write("config/fleet.yaml", include_str!("shop/fleet.yaml"));
    site.write("config/shop.test.yaml", cases);
    site
}
