//! Keeps `serve` from taking its own files from those who commit to its source.

use std::path::{Path, PathBuf};

use super::args::SourceArgs;
use crate::base::{Error, Result};
use crate::settings;
use crate::tree::git::checkout;

pub fn forbid_settings(source: &SourceArgs) -> Result<()> {
    let file = Path::new(settings::DEFAULT_FILE);
    let refuse = |file: &Path, place: &str| {
        Err(Error::invalid(format!(
            "{} is inside {place}, where anyone who commits could configure the daemon; move it, or name it with --settings",
            file.display()
        )))
    };
    let places = places_of(file);
    if source.git.as_ref().is_some_and(|url| places.iter().any(|place| checkout::is_in_clone_of(url, place))) {
        return refuse(file, "the followed repository or a clone of it");
    }
    let Some((folder, Ok(real))) = source.folder.as_ref().map(|folder| (folder, folder.canonicalize())) else {
        return Ok(());
    };
    if places.iter().any(|place| place.starts_with(&real)) {
        refuse(file, "the watched folder")
    } else if places.iter().any(|place| checkout::is_committed_beside(&real, place) != Some(false)) {
        refuse(file, "the watched folder's repository")
    } else if folder.join(file).exists() {
        refuse(&folder.join(file), "the watched folder")
    } else {
        Ok(())
    }
}

/// A store holds tokens and principals, so one that came with a checkout would be its committer's.
pub fn forbid_store(source: &SourceArgs, store: &Path) -> Result<()> {
    let folder = source.folder.as_ref().and_then(|folder| folder.canonicalize().ok());
    let is_committed = |place: &PathBuf| match (&source.git, &folder) {
        (Some(url), _) => {
            checkout::is_committed_beside(place, place) == Some(true) && checkout::is_in_clone_of(url, place)
        }
        (None, folder) => folder.as_ref().and_then(|folder| checkout::is_committed_beside(folder, place)) == Some(true),
    };
    let files = ["", "-wal", ".key"].map(|ending| {
        let mut name = store.as_os_str().to_owned();
        name.push(ending);
        PathBuf::from(name)
    });
    match files.iter().flat_map(|file| places_of(file)).find(is_committed) {
        Some(file) => Err(Error::invalid(format!(
            "{} is committed to the source's repository, so anyone who commits could replace the store; \
             keep the store elsewhere with --store, or run `git rm --cached` on the file",
            file.display()
        ))),
        None => Ok(()),
    }
}

/// Where a file really is, and each link on the way to it, since any of those decides what is read.
fn places_of(file: &Path) -> Vec<PathBuf> {
    let (mut places, mut paths) = (Vec::new(), Vec::from_iter(std::path::absolute(file).ok().filter(|it| it.exists())));
    while let Some(path) = paths.pop() {
        for part in path.ancestors().filter(|part| *part == path || part.is_symlink()) {
            let folder = part.parent().and_then(|folder| folder.canonicalize().ok());
            let Some((folder, name)) = folder.zip(part.file_name()) else { continue };
            let place = folder.join(name);
            if !places.contains(&place) {
                paths.extend(place.read_link().map(|target| folder.join(target)));
                places.push(place);
            }
        }
    }
    places
}
