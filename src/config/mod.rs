//! Turns a set of files into a [`State`], or into every reason why it cannot.

mod bodies;
mod check_call;
mod check_connection;
mod check_events;
mod check_expr;
mod check_fields;
mod check_grpc;
mod check_order;
mod check_people;
mod check_sensitive;
mod check_source;
mod check_step;
mod check_tree;
mod check_uses;
mod check_workflow;
pub mod decode;
pub mod diagnostic;
mod document;
mod export;
pub mod graph;
mod load_steps;
mod locate;
mod outline;
mod reach;
mod resource;
mod schema;
mod secret_file;
mod syntax;
#[cfg(test)]
mod tests;
mod vars;
pub mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use export::export;
pub use resource::reserved;
pub use schema::{editor_schema, schema};

use crate::model::sops::AgeKey;
use crate::model::{Key, Limits, State};
use diagnostic::{Position, SourceFile};
use document::Compiled;
use vars::Vars;

/// A tree's files, by `/`-separated path from its root.
pub type Files = BTreeMap<String, Arc<[u8]>>;

/// In any case, since a file that is passed over loses what it declares.
fn ends_with_one_of(path: &str, endings: &[&str]) -> bool {
    let end = |length| path.as_bytes().get(path.len().wrapping_sub(length)..);
    endings.iter().any(|ending| end(ending.len()).is_some_and(|end| end.eq_ignore_ascii_case(ending.as_bytes())))
}

pub fn is_tree_file(path: &str) -> bool {
    ends_with_one_of(path, &[".yaml", ".yml", ".proto"])
}

pub fn is_test_file(path: &str) -> bool {
    ends_with_one_of(path, &[".test.yaml", ".test.yml"])
}

fn is_secret_file(path: &str) -> bool {
    ends_with_one_of(path, &[".sops.yaml", ".sops.yml"])
}

fn is_proto_file(path: &str) -> bool {
    ends_with_one_of(path, &[".proto"])
}

pub struct Loaded {
    /// `None` if there is any error, since leaving out a bad file would delete what it declares.
    pub state: Option<State>,
    pub diagnostics: Diagnostics,
    files: Vec<Arc<Compiled>>,
}

impl Loaded {
    /// The file that declares each resource.
    pub fn origins(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.files.iter().flat_map(|file| file.resources.iter().map(|declared| (&declared.key, &*file.source.path)))
    }

    /// What is wrong with its SOPS files that only a key can tell.
    pub fn verify_secrets(&self, key: &mut AgeKey) -> Vec<Diagnostic> {
        self.files.iter().filter_map(|file| secret_file::verify(file, key)).collect()
    }

    /// Points findings that name only a resource at the place where it is declared.
    pub fn locate(&self, findings: &mut Diagnostics) {
        let declarations =
            self.files.iter().flat_map(|file| file.resources.iter().map(move |declared| (file, declared)));
        let places: HashMap<&Key, (&SourceFile, Position)> =
            declarations.map(|(file, declared)| (&declared.key, (&*file.source, declared.at))).collect();
        for finding in findings.errors.iter_mut().chain(&mut findings.warnings) {
            if let Some((source, at)) = finding.about.as_ref().and_then(|key| places.get(key)) {
                *finding = source.diagnostic(*at, std::mem::take(&mut finding.message));
            }
        }
    }
}

/// What a file's meaning depends on, beside its own text.
#[derive(Default, PartialEq)]
struct Surroundings {
    vars: Vars,
    protos: Files,
}

struct Remembered {
    bytes: Arc<[u8]>,
    source: Arc<SourceFile>,
    /// `None` if the file may declare some that cannot be read.
    vars: Option<Vec<vars::Declaration>>,
    compiled: Option<Arc<Compiled>>,
}

/// Loads one tree after another, and parses again only the files that differ from the last.
pub struct Loader {
    limits: Limits,
    surroundings: Surroundings,
    files: BTreeMap<String, Remembered>,
}

pub fn load(files: &Files, limits: &Limits) -> Loaded {
    Loader::new(limits).load(files)
}

impl Loader {
    pub fn new(limits: &Limits) -> Self {
        Self { limits: limits.clone(), surroundings: Surroundings::default(), files: BTreeMap::new() }
    }

    pub fn load(&mut self, files: &Files) -> Loaded {
        self.remember(files);
        let mut diagnostics = Diagnostics::default();
        let surroundings = Surroundings {
            vars: Vars::gather(self.files.values().map(|file| (&*file.source, file.vars.as_deref())), &mut diagnostics),
            protos: files.iter().filter(|(path, _)| is_proto_file(path)).map(|(k, v)| (k.clone(), v.clone())).collect(),
        };
        if surroundings != self.surroundings {
            self.surroundings = surroundings;
            self.files.values_mut().for_each(|file| file.compiled = None);
        }
        let (mut compiled, mut resources) = (Vec::new(), 0);
        for file in self.files.values_mut() {
            let compile = || match is_secret_file(&file.source.path) {
                true => Arc::new(secret_file::compile(&file.source, &self.limits)),
                false => Arc::new(document::compile(&file.source, &self.surroundings, &self.limits)),
            };
            let file = file.compiled.get_or_insert_with(compile);
            diagnostics.extend(file.diagnostics.clone());
            if let Some(excess) = file.resources.get(self.limits.max_resources - resources) {
                let limit = self.limits.max_resources;
                let message = format!("the tree declares more than {limit} resources (limits.max_resources)");
                diagnostics.errors.push(file.source.diagnostic(excess.at, message));
                return Loaded { state: None, diagnostics, files: Vec::new() };
            }
            resources += file.resources.len();
            compiled.push(file.clone());
        }
        let state = check_tree::assemble(&compiled, &mut diagnostics);
        diagnostics.sort();
        Loaded { state: diagnostics.errors.is_empty().then_some(state), diagnostics, files: compiled }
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
                self.files.insert(path.clone(), Remembered { bytes: bytes.clone(), source, vars, compiled: None });
            }
        }
    }
}
