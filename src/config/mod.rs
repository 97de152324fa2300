//! Turns a set of files into a [`State`], or into every reason why it cannot.

mod bodies;
mod check_call;
mod check_connection;
mod check_declared_tree;
mod check_events;
mod check_expr;
mod check_fields;
mod check_grpc;
mod check_order;
mod check_people;
mod check_sensitive;
mod check_source;
mod check_step;
mod check_template;
mod check_tree;
mod check_types;
mod check_uses;
mod check_workflow;
mod compiled;
pub mod decode;
pub mod diagnostic;
mod documents;
mod draft;
pub mod editing;
mod export;
pub mod graph;
mod load_steps;
mod loader;
mod locate;
mod nesting;
pub mod outline;
mod plain_file;
mod resource;
mod room;
mod schema;
mod secret_file;
mod syntax;
#[cfg(test)]
mod tests;
mod vars;
pub mod yaml;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use check_tree::NOWHERE;
pub use check_types::{apis, check_together, world};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use draft::Draft;
pub use export::export;
pub use loader::Loader;
pub use resource::reserved;
pub use room::Room;
pub use schema::{editor_schema, schema};

#[cfg(test)]
use crate::model::Limits;
use crate::model::State;
use crate::types::Documents;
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

pub fn is_secret_file(path: &str) -> bool {
    ends_with_one_of(path, &[".sops.yaml", ".sops.yml"])
}

fn is_proto_file(path: &str) -> bool {
    ends_with_one_of(path, &[".proto"])
}

/// An OpenAPI document or a JSON Schema. One in JSON is of the tree only if its config names it.
pub fn is_document_file(path: &str) -> bool {
    ends_with_one_of(path, &[".json", ".openapi.yaml", ".openapi.yml"])
}

/// What a file's meaning depends on, beside its own text.
#[derive(Default)]
struct Surroundings {
    vars: Vars,
    protos: Files,
    documents: Arc<Documents>,
}

pub struct Loaded {
    /// `None` if there is any error, since leaving out a bad file would delete what it declares.
    pub state: Option<State>,
    pub diagnostics: Diagnostics,
}

/// For a tree that stands alone.
#[cfg(test)]
pub fn load(files: &Files, limits: &Limits) -> Loaded {
    Loader::new(limits).load(files).alone()
}
