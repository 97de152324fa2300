//! A tree's files to its draft, and a root's files to those of the trees in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::diagnostic::{Diagnostics, SourceFile};
use super::document::{self, Compiled};
use super::vars::{self, Given, Vars};
use super::{Draft, Files, Surroundings, is_proto_file, is_secret_file, is_test_file, secret_file};
use crate::model::{Kind, Limits, Tree, TreeName, is_within};

/// Finding the root's own files takes two rounds, unless a team's file claims folders too.
const MOST_ROUNDS: usize = 4;

struct Remembered {
    bytes: Arc<[u8]>,
    source: Arc<SourceFile>,
    /// `None` if the file may declare some that cannot be read.
    vars: Option<Vec<vars::Declaration>>,
    may_declare_trees: bool,
    compiled: Option<Arc<Compiled>>,
}

impl Remembered {
    fn compile(&mut self, surroundings: &Surroundings, limits: &Limits) -> Arc<Compiled> {
        let compile = || match is_secret_file(&self.source.path) {
            true => Arc::new(secret_file::compile(&self.source, limits)),
            false => Arc::new(document::compile(&self.source, surroundings, limits)),
        };
        self.compiled.get_or_insert_with(compile).clone()
    }
}

/// Loads one version of a tree after another, and parses again only the files that differ from the last.
pub struct Loader {
    limits: Limits,
    tree: TreeName,
    given: Given,
    surroundings: Surroundings,
    files: BTreeMap<String, Remembered>,
}

impl Loader {
    /// For the root.
    pub fn new(limits: &Limits) -> Self {
        let (tree, given, surroundings, files) = Default::default();
        Self { limits: limits.clone(), tree, given, surroundings, files }
    }

    pub fn of_tree(limits: &Limits, name: &TreeName, given: &Given) -> Self {
        Self { tree: name.clone(), given: given.clone(), ..Self::new(limits) }
    }

    pub fn load(&mut self, files: &Files) -> Draft {
        self.remember(files);
        let mut diagnostics = self.take_in_surroundings(files);
        let (mut compiled, mut resources) = (Vec::new(), 0);
        for file in self.files.values_mut() {
            let file = file.compile(&self.surroundings, &self.limits);
            diagnostics.extend(file.diagnostics.clone());
            if let Some(excess) = file.resources.get(self.limits.max_resources - resources) {
                let limit = self.limits.max_resources;
                let message = format!("the tree declares more than {limit} resources (limits.max_resources)");
                diagnostics.errors.push(file.source.diagnostic(excess.at, message));
                return Draft::unread(&self.tree, diagnostics);
            }
            resources += file.resources.len();
            compiled.push(file);
        }
        Draft::assemble(&self.tree, compiled, diagnostics)
    }

    /// The folders that the root leaves to trees, which only its own files can say. `read` gives the files that lie
    /// outside the folders that it is given, beginning with those that are `known` from before.
    pub fn settle_paths<E>(
        &mut self,
        known: &BTreeSet<String>,
        mut read: impl FnMut(&BTreeSet<String>) -> Result<Files, E>,
    ) -> Result<BTreeSet<String>, E> {
        let mut skipped = known.clone();
        for _ in 0..MOST_ROUNDS {
            let declared = self.paths_of_trees(&read(&skipped)?, &skipped);
            if declared == skipped {
                break;
            }
            skipped = declared;
        }
        Ok(skipped)
    }

    /// Those that the files declare. A file that lies in such a folder has no say, and one that cannot be read may
    /// still declare those that were `skipped`.
    pub fn paths_of_trees(&mut self, files: &Files, skipped: &BTreeSet<String>) -> BTreeSet<String> {
        self.remember(files);
        if self.files.values().all(|file| !file.may_declare_trees) {
            return BTreeSet::new();
        }
        self.take_in_surroundings(files);
        let (mut claims, mut kept) = (Vec::new(), BTreeSet::new());
        for file in self.files.values_mut().filter(|file| file.may_declare_trees) {
            let file = file.compile(&self.surroundings, &self.limits);
            if !file.diagnostics.errors.is_empty() {
                kept.clone_from(skipped);
            }
            let declared = file.resources.iter().filter(|declared| declared.key.kind == Kind::Tree);
            let trees = declared.filter_map(|declared| declared.definition.as_ref()?.tree());
            claims.push((file.source.clone(), Vec::from_iter(trees.flat_map(Tree::paths_in_root).cloned())));
        }
        let is_claimed = |file: &str| claims.iter().flat_map(|(_, paths)| paths).any(|path| is_within(file, path));
        let undisputed = claims.iter().filter(|(file, _)| !is_claimed(&file.path));
        undisputed.flat_map(|(_, paths)| paths).cloned().chain(kept).collect()
    }

    /// Gives what is wrong with the variables.
    fn take_in_surroundings(&mut self, files: &Files) -> Diagnostics {
        let (declared, mut found) =
            (self.files.values().map(|file| (&*file.source, file.vars.as_deref())), Diagnostics::default());
        let vars = Vars::gather(declared, &self.given, &mut found);
        let surroundings = Surroundings { vars, protos: only(files, is_proto_file) };
        if surroundings != self.surroundings {
            self.surroundings = surroundings;
            self.files.values_mut().for_each(|file| file.compiled = None);
        }
        found
    }

    fn remember(&mut self, files: &Files) {
        self.files.retain(|path, known| {
            files.get(path).is_some_and(|bytes| Arc::ptr_eq(bytes, &known.bytes) || *bytes == known.bytes)
        });
        for (path, bytes) in files {
            if !self.files.contains_key(path) && !is_test_file(path) && !is_proto_file(path) {
                let source = Arc::new(SourceFile::new(path, bytes));
                let vars =
                    if is_secret_file(path) { Some(Vec::new()) } else { vars::declared_in(&source, &self.limits) };
                let (bytes, may_declare_trees) = (bytes.clone(), source.text.contains("trees"));
                self.files.insert(path.clone(), Remembered { bytes, source, vars, may_declare_trees, compiled: None });
            }
        }
    }
}

fn only(files: &Files, is_wanted: impl Fn(&str) -> bool) -> Files {
    files.iter().filter(|(path, _)| is_wanted(path)).map(|(path, bytes)| (path.clone(), bytes.clone())).collect()
}

/// The drafts of a root, and of each tree in it that has any files. `known` are the folders that trees had before.
pub fn split(files: &Files, known: &BTreeSet<String>, limits: &Limits) -> (Draft, Vec<Draft>) {
    let lies_in = |file: &str, paths: &BTreeSet<String>| paths.iter().any(|path| is_within(file, path));
    let outside = |skipped: &BTreeSet<String>| only(files, |file| !lies_in(file, skipped));
    let mut loader = Loader::new(limits);
    let Ok(skipped) = loader.settle_paths(known, |skipped| Ok::<_, std::convert::Infallible>(outside(skipped)));
    let root = loader.load(&outside(&skipped));
    let trees = root.state.trees().filter(|(_, tree)| tree.git.is_none() && tree.paths.is_subset(&skipped));
    let trees = trees.filter_map(|(name, tree)| {
        let files = only(files, |file| lies_in(file, &tree.paths));
        (!files.is_empty()).then(|| Loader::of_tree(limits, &name, &tree.vars).load(&files))
    });
    let trees = trees.collect();
    (root, trees)
}
