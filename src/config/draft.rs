//! What one tree's files declare, before it is known what the other trees have.

use std::collections::{BTreeMap, HashMap, btree_map};
use std::sync::{Arc, OnceLock};

use super::compiled::Compiled;
use super::diagnostic::{Diagnostic, Diagnostics, Position, SourceFile};
use super::resource::Declared;
use super::{check_tree, check_types, secret_file};
use crate::model::sops::AgeKey;
use crate::model::{Entry, Key, Kind, State, TreeName, is_within};
use crate::types::Documents;

#[derive(Clone)]
pub struct Draft {
    pub tree: TreeName,
    /// All of it that could be read. Only that of a [sound](Self::is_sound) draft may be applied.
    pub state: State,
    diagnostics: Diagnostics,
    pub(super) files: Vec<Arc<Compiled>>,
    pub(super) documents: Arc<Documents>,
    /// What the type checker finds: in this tree alone, unless it has been checked together with others.
    pub(super) types: OnceLock<Diagnostics>,
}

impl Draft {
    /// One that stands in no files, such as that of an earlier revision.
    pub fn of_state(tree: &TreeName, state: State) -> Self {
        let (diagnostics, files, documents, types) = Default::default();
        Self { tree: tree.clone(), state, diagnostics, files, documents, types }
    }

    pub(super) fn unread(tree: &TreeName, diagnostics: Diagnostics) -> Self {
        Self { diagnostics, ..Self::of_state(tree, State::default()) }
    }

    pub(super) fn assemble(
        tree: &TreeName,
        files: Vec<Arc<Compiled>>,
        documents: Arc<Documents>,
        diagnostics: Diagnostics,
    ) -> Self {
        let draft = Self { files, documents, ..Self::unread(tree, Diagnostics::default()) };
        let (mut declared, mut diagnostics) = (BTreeMap::new(), diagnostics);
        for (source, resource) in draft.resources() {
            let problem = match declared.entry(&resource.key) {
                _ if resource.key.kind == Kind::Tree && !tree.is_root() => {
                    format!("only the root declares trees, and this file is of {}", tree.title())
                }
                btree_map::Entry::Occupied(first) => {
                    let (file, first): &(&SourceFile, &Declared) = first.get();
                    format!("{} is declared twice; it is also at {}", resource.key, file.place(first.at))
                }
                btree_map::Entry::Vacant(vacant) => {
                    vacant.insert((source, resource));
                    continue;
                }
            };
            diagnostics.errors.push(source.diagnostic(resource.at, problem));
        }
        let entries = declared.values().filter_map(|(_, resource)| {
            Some((resource.key.clone(), Entry { definition: resource.definition.clone()?, tree: Some(tree.clone()) }))
        });
        let state = State { entries: entries.collect(), ..State::default() };
        check_tree::check_own(&draft, &mut diagnostics);
        Self { state, diagnostics, ..draft }
    }

    pub(super) fn resources(&self) -> impl Iterator<Item = (&SourceFile, &Declared)> + Clone {
        self.files.iter().flat_map(|file| file.resources.iter().map(|declared| (&*file.source, declared)))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.source.path)
    }

    /// The kinds of which a part that could not be read may declare more.
    pub(super) fn unread_kinds(&self) -> impl Iterator<Item = Kind> {
        self.files.iter().flat_map(|file| file.unread.iter().copied())
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether nothing is wrong with it that other trees could not mend.
    pub fn is_sound(&self) -> bool {
        self.diagnostics.errors.is_empty() && self.types().errors.is_empty()
    }

    fn types(&self) -> &Diagnostics {
        self.types.get_or_init(|| check_types::check(&[self]).pop().unwrap_or_default())
    }

    /// Whether it declares the resource, or may in a part that could not be read.
    pub fn may_declare(&self, key: &Key) -> bool {
        self.state.entries.contains_key(key)
            || !self.is_sound()
                && (!self.has_files()
                    || self.unread_kinds().any(|kind| kind == key.kind)
                    || self.resources().any(|(_, declared)| declared.key == *key))
    }

    /// All its findings, if it took `stored` to `target`, in which its references are looked up.
    pub fn check(&self, stored: &State, target: &State) -> Diagnostics {
        let mut found = self.diagnostics.clone();
        check_tree::check_references(self, (stored, target), &mut found);
        found.extend(self.types().clone());
        found.sort();
        found
    }

    /// As it loads where there is no other tree.
    #[cfg(test)]
    pub fn alone(self) -> super::Loaded {
        let diagnostics = self.check(&State::default(), &self.state);
        super::Loaded { state: diagnostics.errors.is_empty().then_some(self.state), diagnostics }
    }

    /// The file that declares each resource.
    pub fn origins(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.resources().map(|(file, declared)| (&declared.key, &*file.path))
    }

    /// Where a resource is declared.
    pub fn place_of(&self, key: &Key) -> Option<(&SourceFile, Position)> {
        self.resources().find(|(_, declared)| declared.key == *key).map(|(file, declared)| (file, declared.at))
    }

    pub fn documents(&self) -> &Documents {
        &self.documents
    }

    /// One of its files in these folders that has a variable, or a resource that is not the same in `stored`.
    pub fn news_in<'a>(&'a self, folders: impl Iterator<Item = &'a String> + Clone, stored: &State) -> Option<&'a str> {
        let hash = |state: &State, key| state.get(key).map(|definition| definition.hash.clone());
        let mut files = self.files.iter().filter(|file| folders.clone().any(|it| is_within(&file.source.path, it)));
        let found = files.find(|file| {
            file.has_vars
                || file.resources.iter().any(|Declared { key, .. }| hash(&self.state, key) != hash(stored, key))
        });
        found.map(|file| &*file.source.path)
    }

    /// What is wrong with its SOPS files that only a key can tell.
    pub fn verify_secrets(&self, key: &mut AgeKey) -> Vec<Diagnostic> {
        self.files.iter().filter_map(|file| secret_file::verify(file, key)).collect()
    }

    /// Points findings that name only a resource at the place where it is declared.
    pub fn locate<'a>(&self, findings: impl IntoIterator<Item = &'a mut Diagnostic>) {
        let places: HashMap<&Key, (&SourceFile, Position)> =
            self.resources().map(|(file, declared)| (&declared.key, (file, declared.at))).collect();
        for finding in findings {
            if let Some((source, at)) = finding.about.as_ref().and_then(|key| places.get(key)) {
                *finding = source.diagnostic(*at, std::mem::take(&mut finding.message));
            }
        }
    }
}
