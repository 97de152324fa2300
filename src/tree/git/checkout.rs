//! Whether a place on this machine gets its files from a repository's commits.

use std::path::Path;

use git2::{Oid, Repository};

use super::address::{Address, Transport};

/// Whether `place`, a canonical path, is in the repository at `url` or in a clone of it.
pub fn is_in_clone_of(url: &str, place: &Path) -> bool {
    let address = Address::parse(url);
    let local = (address.transport == Transport::Local).then(|| Path::new(&address.url));
    let followed = local.and_then(|path| Repository::discover(path).ok());
    let is_related = |clone: Repository| {
        has_remote_like(&clone, &address.url)
            || followed.as_ref().is_some_and(|followed| {
                followed.commondir() == clone.commondir()
                    || first_commit(&clone).is_some_and(|id| followed.find_commit(id).is_ok())
            })
    };
    // A work tree that cannot be opened may well be a clone.
    local.is_some_and(|path| place.starts_with(path))
        || work_trees(place).any(|folder| Repository::open(folder).map_or(true, is_related))
}

/// Whether `file` is committed to a work tree that also holds `folder`. Both are canonical paths.
/// `None` if such a work tree cannot be read.
pub fn is_committed_beside(folder: &Path, file: &Path) -> Option<bool> {
    let mut listed = work_trees(file).filter(|top| folder.starts_with(top)).map(|top| {
        let index = Repository::open(top).and_then(|repository| repository.index());
        let path = file.strip_prefix(top).unwrap_or(file).as_os_str().as_encoded_bytes();
        index.ok().map(|index| index.iter().any(|entry| entry.path == path))
    });
    listed.try_fold(false, |found, is_listed| Some(found || is_listed?))
}

/// All that hold it, since a submodule's commit is chosen by the repository around it.
fn work_trees(place: &Path) -> impl Iterator<Item = &Path> {
    place.ancestors().filter(|folder| folder.join(".git").exists())
}

/// Goes by the repository's name alone: a scheme, a host's alias, a mirror or a fork changes all the rest.
fn has_remote_like(clone: &Repository, url: &str) -> bool {
    let name = |url: &str| {
        let url = url.to_lowercase();
        let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(['/', ':']).next().map(String::from)
    };
    let mut is_like = false;
    let read = clone.config().and_then(|config| {
        let remotes = config.entries(Some(r"^remote\..*\.url$"))?;
        remotes
            .for_each(|it| is_like |= it.has_value() && name(&String::from_utf8_lossy(it.value_bytes())) == name(url))
    });
    is_like || read.is_err()
}

fn first_commit(repository: &Repository) -> Option<Oid> {
    let mut line = repository.revwalk().ok()?;
    line.push_head().and_then(|()| line.simplify_first_parent()).ok()?;
    line.map_while(Result::ok).last()
}
