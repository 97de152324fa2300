//! The source that a command names, and reading it in this process.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Context;
use super::args::SourceArgs;
use crate::base::{Error, Result};
use crate::config::Loader;
use crate::model::{self, TreeName};
use crate::ops::{SyncInfo, git_access};
use crate::tree::git::Access;
use crate::tree::{Address, Reader, Tree};

/// A tree other than the root, as that declares it.
pub type Declared<'a> = (&'a TreeName, &'a model::Tree);

pub fn address(context: &mut Context, source: &SourceArgs) -> Result<Address> {
    context.folder = source.folder.clone().filter(|folder| folder != ".");
    source.address().ok_or_else(|| Error::invalid("name a source: a folder, such as . for this one, or --git URL"))
}

/// Where a tree's files are in a source that was named without paths. That may be the top of the tree's folder or
/// repository, the tree's one folder in that, or a copy of what that folder holds. Gives the top too, if it is higher.
pub fn locate(named: &Address, tree: &model::Tree) -> (Address, Option<PathBuf>) {
    let (folder, paths) = (Path::new(&named.id.location), Vec::from_iter(tree.paths.iter().cloned()));
    match &paths[..] {
        _ if !named.id.paths.is_empty() => (named.clone(), None),
        [only] if !named.id.is_git() && !folder.join(only).exists() => {
            let levels = Path::new(only).components().count();
            match folder.ancestors().nth(levels).filter(|_| folder.ends_with(only)) {
                Some(top) => (Address::folder(top, &paths), Some(top.into())),
                None => (named.clone(), None),
            }
        }
        _ => (named.with_paths(paths), None),
    }
}

/// For the store that `store` describes, if any. A fetch leaves nothing on disk. The loader has seen the files.
pub fn read(
    context: &mut Context,
    address: &Address,
    declared: Option<Declared>,
    store: Option<&SyncInfo>,
) -> Result<(Tree, Loader)> {
    let (settings, is_git) = (context.settings.clone(), address.id.is_git());
    let remote = declared.map(|(_, tree)| tree).filter(|tree| tree.git.is_some() && store.is_some());
    let is_at_home =
        |tree: &&model::Tree| Address::of_tree(tree, None).is_some_and(|it| it.id.location == address.id.location);
    let own_repository = remote.filter(is_at_home);
    let names_a_secret = settings.sync.token_secret.is_some() || settings.sync.ssh_passphrase_secret.is_some();
    let secrets = context.client.secrets(is_git && (names_a_secret || own_repository.is_some()))?;
    // Beside the store, the settings are the daemon's, and their credentials are for the root's repository alone.
    let withholds = remote.is_some() && own_repository.is_none() && context.global.server_url.is_none();
    let access = || {
        let access = git_access(&settings, own_repository, &secrets)?;
        Ok(if withholds { Access { username: None, token: None, ssh_key_file: None, ..access } } else { access })
    };

    let cache = is_git.then(tempfile::tempdir).transpose().map_err(Error::io("write in", &std::env::temp_dir()))?;
    let cache = cache.as_ref().map_or(Path::new(""), |cache| cache.path());
    let mut reader = match declared {
        Some((name, tree)) => Reader::of_tree(address, cache, &settings.limits, name, tree),
        None => Reader::new(address, cache, &settings.limits),
    };
    let reference = address.id.reference_or(store.and_then(|store| store.default_branch.as_ref()));
    let applied = store.and_then(|store| store.base_commit.as_deref());
    let known = store.map_or_else(BTreeSet::new, |store| store.paths_of_trees.clone());
    Ok((reader.read((reference.as_deref(), applied), &known, access)?, reader.loader))
}
