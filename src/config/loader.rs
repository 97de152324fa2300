//! A tree's files to its draft, and a root's files to those of the trees in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::compiled::Compiled;
use super::diagnostic::{Diagnostics, Report, SourceFile};
use super::vars::{self, Given, Vars};
use super::{
    Draft, Files, Room, Surroundings, documents, is_document_file, is_proto_file, is_secret_file, is_test_file,
    plain_file, secret_file, yaml,
};
use crate::base::side_by_side;
use crate::model::{Kind, Limits, Tree, TreeName, is_within};
use crate::types::split_pointer;

/// Finding the root's own files takes two rounds, unless a team's file claims folders too.
const MOST_ROUNDS: usize = 4;
/// So many files, with so many bytes at most, are shared between two threads. A tree that is too large is still refused
/// before much more of it is read.
const FILES_AT_ONCE: usize = 32;
const BYTES_AT_ONCE: usize = 1 << 20;

struct Remembered {
    bytes: Arc<[u8]>,
    source: Arc<SourceFile>,
    /// `None` if the file may declare some that cannot be read.
    vars: Option<Vec<vars::Declaration>>,
    may_declare_trees: bool,
    /// The references to documents that it has.
    documents: Vec<String>,
    /// That of its aliases, if it had to be parsed for the above. Compiling it finds at least as much.
    overgrowth: usize,
    compiled: Option<Arc<Compiled>>,
}

impl Remembered {
    /// Its variables and documents must be known before any file is compiled. Most files need no parsing to tell.
    fn new(source: SourceFile, bytes: &Arc<[u8]>, limits: &Limits) -> Self {
        let (is_plain, source) = (!is_secret_file(&source.path), Arc::new(source));
        let has_vars = is_plain && source.text.contains("vars");
        let has_documents = is_plain && documents::may_be_named_in(&source.text);
        let mut report = Report::new(&source);
        let parsed = (has_vars || has_documents).then(|| yaml::parse(&mut report, limits)).flatten();
        let parsed = parsed.as_deref();
        Self {
            bytes: bytes.clone(),
            vars: if has_vars { parsed.map(|it| vars::declared_in(it, &source)) } else { Some(Vec::new()) },
            may_declare_trees: may_declare_trees(&source),
            documents: parsed.filter(|_| has_documents).map(documents::named_in).unwrap_or_default(),
            overgrowth: report.overgrowth(),
            source,
            compiled: None,
        }
    }

    fn compile(&mut self, surroundings: &Surroundings, limits: &Limits) -> Arc<Compiled> {
        let compile = || match is_secret_file(&self.source.path) {
            true => Arc::new(secret_file::compile(&self.source, limits)),
            false => Arc::new(plain_file::compile(&self.source, surroundings, limits)),
        };
        self.compiled.get_or_insert_with(compile).clone()
    }
}

/// Compiles the first of them now, if that is worth a second thread and there can be one.
fn compile_ahead(files: &mut [&mut Remembered], surroundings: &Surroundings, limits: &Limits) {
    let Some(files) = files.chunks_mut(FILES_AT_ONCE).next() else { return };
    let sizes = Vec::from_iter(files.iter().filter(|file| file.compiled.is_none()).map(|file| file.bytes.len()));
    if sizes.len() > FILES_AT_ONCE / 2 && sizes.iter().sum::<usize>() <= BYTES_AT_ONCE {
        let compile =
            |some: &mut [&mut Remembered]| some.iter_mut().all(|it| it.compile(surroundings, limits).overgrowth == 0);
        let (first, second) = files.split_at_mut(files.len() / 2);
        drop(side_by_side(|| compile(first), || compile(second)));
    }
}

/// Loads one version of a tree after another, and parses again only the files that differ from the last.
pub struct Loader {
    pub(super) limits: Limits,
    tree: TreeName,
    given: Given,
    pub(super) surroundings: Surroundings,
    /// The files that its documents were read from.
    documents: Files,
    files: BTreeMap<String, Remembered>,
    /// For a root, those of the trees that lie in it.
    inside: BTreeMap<TreeName, Loader>,
}

impl Loader {
    /// For the root.
    pub fn new(limits: &Limits) -> Self {
        let (tree, given, surroundings, documents, files, inside) = Default::default();
        Self { limits: limits.clone(), tree, given, surroundings, documents, files, inside }
    }

    pub fn of_tree(limits: &Limits, name: &TreeName, given: &Given) -> Self {
        Self { tree: name.clone(), given: given.clone(), ..Self::new(limits) }
    }

    /// That of a tree in this root. It is kept for as long as the tree is given the same variables.
    pub fn for_tree(&mut self, name: &TreeName, given: &Given) -> &mut Self {
        let kept = self.inside.remove(name).filter(|own| own.given == *given);
        self.inside.entry(name.clone()).or_insert(kept.unwrap_or_else(|| Self::of_tree(&self.limits, name, given)))
    }

    /// The one that has loaded a tree in this root.
    pub fn inside(&self, name: &TreeName) -> Option<&Self> {
        self.inside.get(name)
    }

    /// The drafts of a root, and of each tree in it that has any files. `known` are the folders that trees had before.
    /// Each goes by its own documents until they are [checked together](super::check_together).
    pub fn split(&mut self, files: &Files, known: &BTreeSet<String>) -> (Draft, Vec<Draft>) {
        let lies_in = |file: &str, paths: &BTreeSet<String>| paths.iter().any(|path| is_within(file, path));
        let outside = |skipped: &BTreeSet<String>| only(files, |file| !lies_in(file, skipped));
        let Ok(skipped) = self.settle_paths(known, |skipped| Ok::<_, std::convert::Infallible>(outside(skipped)));
        let (root, mut drafts) = (self.load(&outside(&skipped)), Vec::new());
        let trees = root.state.trees().filter(|(_, tree)| tree.git.is_none() && tree.paths.is_subset(&skipped));
        let trees = BTreeMap::from_iter(trees);
        self.inside.retain(|name, _| trees.contains_key(name));
        for (name, tree) in trees {
            let (own, files) = (self.for_tree(&name, &tree.vars), only(files, |file| lies_in(file, &tree.paths)));
            drafts.extend((!files.is_empty()).then(|| own.load(&files)));
        }
        (root, drafts)
    }

    pub fn load(&mut self, files: &Files) -> Draft {
        self.remember(files);
        let mut diagnostics = self.take_in_surroundings(files);
        self.read_documents(files);
        let (mut compiled, mut resources, mut room) = (Vec::new(), 0, Room::new(&self.limits));
        let mut files = Vec::from_iter(self.files.values_mut());
        for at in 0..files.len() {
            if at % FILES_AT_ONCE == 0 {
                compile_ahead(&mut files[at..], &self.surroundings, &self.limits);
            }
            let file = files[at].compile(&self.surroundings, &self.limits);
            diagnostics.extend(file.diagnostics.clone());
            if let Err(refusal) = room.take(file.overgrowth, &file.source) {
                diagnostics.errors.push(refusal);
                return Draft::unread(&self.tree, diagnostics);
            }
            if let Some(excess) = file.resources.get(self.limits.max_resources - resources) {
                let limit = self.limits.max_resources;
                let message = format!("the tree declares more than {limit} resources (limits.max_resources)");
                diagnostics.errors.push(file.source.diagnostic(excess.at, message));
                return Draft::unread(&self.tree, diagnostics);
            }
            resources += file.resources.len();
            compiled.push(file);
        }
        Draft::assemble(&self.tree, compiled, self.surroundings.documents.clone(), diagnostics)
    }

    /// The paths of those that the files name, whether or not they are among them.
    pub fn documents_named(&mut self, files: &Files) -> BTreeSet<String> {
        self.remember(files);
        if self.files.values().any(|file| !file.documents.is_empty()) {
            self.take_in_surroundings(files);
        }
        self.paths_of_documents()
    }

    fn paths_of_documents(&self) -> BTreeSet<String> {
        let written = self.files.values().flat_map(|file| &file.documents);
        let filled = written.map(|it| self.surroundings.vars.filled(it, self.limits.max_file_bytes));
        filled.map(|it| split_pointer(&it).0).filter(|path| is_document_file(path)).collect()
    }

    fn read_documents(&mut self, files: &Files) {
        let named = self.paths_of_documents();
        let found = Files::from_iter(named.iter().filter_map(|path| Some((path.clone(), files.get(path)?.clone()))));
        if found != self.documents {
            let each = found.iter().map(|(path, bytes)| match self.surroundings.documents.get(path) {
                Some(known) if self.documents.get(path) == Some(bytes) => (path.clone(), known.clone()),
                _ => (path.clone(), documents::read(path, bytes, &self.limits)),
            });
            self.surroundings.documents = Arc::new(each.collect());
            self.files.values_mut().filter(|file| !file.documents.is_empty()).for_each(|file| file.compiled = None);
        }
        self.documents = found;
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
        self.read_documents(files);
        let (mut claims, mut kept, mut room) = (Vec::new(), BTreeSet::new(), Room::new(&self.limits));
        let mut declaring = Vec::from_iter(self.files.values_mut().filter(|file| file.may_declare_trees));
        declaring.sort_by_key(|file| depth(&file.source.path));
        for file in declaring {
            let file = file.compile(&self.surroundings, &self.limits);
            if room.take(file.overgrowth, &file.source).is_err() {
                kept.clone_from(skipped);
                break;
            }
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
        let protos = only(files, is_proto_file);
        if (&vars, &protos) != (&self.surroundings.vars, &self.surroundings.protos) {
            (self.surroundings.vars, self.surroundings.protos) = (vars, protos);
            self.files.values_mut().for_each(|file| file.compiled = None);
        }
        found
    }

    /// It stops after the file at which there is no more room, where loading is sure to fail. Those that may declare
    /// trees go first, the outermost ahead, so that a team's files cannot crowd out the one that says whose they are.
    fn remember(&mut self, files: &Files) {
        self.files.retain(|path, known| {
            files.get(path).is_some_and(|bytes| Arc::ptr_eq(bytes, &known.bytes) || *bytes == known.bytes)
        });
        let is_config = |path: &str| !is_test_file(path) && !is_proto_file(path) && !is_document_file(path);
        let new = files.iter().filter(|(path, _)| !self.files.contains_key(*path) && is_config(path));
        let mut new = Vec::from_iter(new.map(|(path, bytes)| (SourceFile::new(path, bytes), bytes)));
        new.sort_by_cached_key(|(source, _)| (!may_declare_trees(source), depth(&source.path)));
        let mut room = Room::new(&self.limits);
        for (source, bytes) in new {
            let file = self.files.entry(source.path.clone()).or_insert(Remembered::new(source, bytes, &self.limits));
            if room.take(file.overgrowth, &file.source).is_err() {
                break;
            }
        }
    }
}

fn may_declare_trees(source: &SourceFile) -> bool {
    source.text.contains("trees")
}

fn depth(path: &str) -> usize {
    path.matches('/').count()
}

fn only(files: &Files, is_wanted: impl Fn(&str) -> bool) -> Files {
    files.iter().filter(|(path, _)| is_wanted(path)).map(|(path, bytes)| (path.clone(), bytes.clone())).collect()
}
