//! Reads one tree, from a folder or a repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git::{Access, Mirror};
use super::{Address, Contents, Fence, Selection, SourceError, folder};
use crate::config::{Files, Loader};
use crate::model::{self, Limits, TreeName};

type Read<T> = Result<T, SourceError>;

/// A tree's files. Those of a root have the files of the trees in it among them.
#[derive(Default)]
pub struct Tree {
    pub files: Files,
    pub submodules: Vec<String>,
    pub commit: Option<String>,
    /// Whether the commit does not descend from the last applied one.
    pub rewrites_history: bool,
    /// The trees in it that gave no files, and why.
    pub unread: Vec<(TreeName, SourceError)>,
}

pub struct Reader {
    folder: PathBuf,
    selection: Selection,
    /// Set for a Git source.
    pub mirror: Option<Mirror>,
    /// Kept between reads, so that only changed files are parsed.
    pub loader: Loader,
}

impl Reader {
    /// For a root.
    pub fn new(address: &Address, cache: &Path, limits: &Limits) -> Self {
        let (paths, fence) = (address.id.paths.clone(), Fence::Without(BTreeSet::new()));
        Self {
            folder: address.url.clone().into(),
            selection: Selection {
                paths,
                fence,
                documents: BTreeSet::new(),
                unsaved: Files::new(),
                max_file_bytes: limits.max_file_bytes,
                max_bytes: limits.max_upload_bytes,
                is_lenient: false,
            },
            mirror: address.id.is_git().then(|| Mirror::new(cache, &address.url)),
            loader: Loader::new(limits),
        }
    }

    pub fn of_tree(address: &Address, cache: &Path, limits: &Limits, name: &TreeName, tree: &model::Tree) -> Self {
        let mut reader = Self::new(address, cache, limits);
        (reader.selection.fence, reader.loader) = (Fence::Within, Loader::of_tree(limits, name, &tree.vars));
        reader
    }

    pub fn set_unsaved(&mut self, files: Files) {
        self.selection.unsaved = files;
    }

    /// The tree's own files. For a root, `known` are the folders that its trees have had so far.
    pub fn contents(&mut self, commit: Option<&str>, known: &BTreeSet<String>) -> Read<Contents> {
        // The documents of the last read are nearly always those of this one. One that is gone may be unreadable.
        let mut contents = self.with_known_documents(commit, known);
        if contents.is_err() && !std::mem::take(&mut self.selection.documents).is_empty() {
            contents = self.with_known_documents(commit, known);
        }
        let named = self.loader.documents_named(&contents.as_ref().map_err(SourceError::clone)?.files);
        if named == self.selection.documents {
            return contents;
        }
        self.selection.documents = named;
        self.with_known_documents(commit, known)
    }

    fn with_known_documents(&mut self, commit: Option<&str>, known: &BTreeSet<String>) -> Read<Contents> {
        let Self { folder, selection, mirror, loader } = self;
        if matches!(selection.fence, Fence::Within) {
            return read(folder, mirror, commit, selection);
        }
        let mut read_without = |skipped: &BTreeSet<String>, is_lenient| {
            let fence = Fence::Without(skipped.clone());
            read(folder, mirror, commit, &Selection { fence, is_lenient, ..selection.clone() })
        };
        let as_before = read_without(known, false);
        if as_before.as_ref().is_ok_and(|contents| loader.paths_of_trees(&contents.files, known) == *known) {
            return as_before;
        }
        let skipped = loader.settle_paths(known, |skipped| read_without(skipped, true).map(|it| it.files))?;
        if skipped == *known { as_before } else { read_without(&skipped, false) }
    }

    /// Fetches first, if it is a repository. `applied` is the last applied commit.
    pub fn read(
        &mut self,
        (reference, applied): (Option<&str>, Option<&str>),
        known: &BTreeSet<String>,
        access: impl FnOnce() -> Read<Access>,
    ) -> Read<Tree> {
        let mut tree = Tree::default();
        if let Some(mirror) = &mut self.mirror {
            let commit = match reference {
                Some(_) => mirror.fetch(reference, &access()?)?,
                None => mirror.choose(applied, &access()?)?.commit,
            };
            tree.rewrites_history = applied.map(|applied| mirror.since(applied, &commit)).transpose()? == Some(None);
            tree.commit = Some(commit);
        }
        Contents { files: tree.files, submodules: tree.submodules } = self.contents(tree.commit.as_deref(), known)?;
        if !matches!(self.selection.fence, Fence::Within) && !self.loader.paths_of_trees(&tree.files, known).is_empty()
        {
            self.add_trees(&mut tree);
        }
        Ok(tree)
    }

    fn add_trees(&mut self, root: &mut Tree) {
        let declared = self.loader.load(&root.files).state;
        for (name, tree) in declared.trees().filter(|(_, tree)| tree.paths_in_root().next().is_some()) {
            let paths = tree.paths.iter().cloned().collect();
            let mut selection =
                Selection { paths, fence: Fence::Within, documents: BTreeSet::new(), ..self.selection.clone() };
            let mut read =
                |selection: &Selection| read(&self.folder, &mut self.mirror, root.commit.as_deref(), selection);
            let contents = read(&selection).and_then(|contents| {
                selection.documents = self.loader.for_tree(&name, &tree.vars).documents_named(&contents.files);
                if selection.documents.is_empty() { Ok(contents) } else { read(&selection) }
            });
            match contents {
                Ok(Contents { files, submodules }) => {
                    root.files.extend(files);
                    root.submodules.extend(submodules);
                }
                Err(error) => root.unread.push((name, error)),
            }
        }
    }
}

fn read(folder: &Path, mirror: &mut Option<Mirror>, commit: Option<&str>, selection: &Selection) -> Read<Contents> {
    match mirror.as_mut().zip(commit) {
        Some((mirror, commit)) => mirror.contents(commit, selection),
        None => folder::read(folder, selection),
    }
}
