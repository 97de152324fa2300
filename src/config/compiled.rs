//! What one file comes to. A loader keeps that for as long as the file and its surroundings stay the same.

use std::sync::Arc;

use parking_lot::Mutex;

use super::diagnostic::{Diagnostics, Position, SourceFile};
use super::resource::Declared;
use crate::model::Kind;
use crate::model::sops::Mac;

pub(super) struct Compiled {
    pub source: Arc<SourceFile>,
    pub resources: Vec<Declared>,
    pub diagnostics: Diagnostics,
    /// The kinds of which a part that could not be read may declare more.
    pub unread: Vec<Kind>,
    pub has_vars: bool,
    /// See [`Report::overgrowth`](super::diagnostic::Report::overgrowth).
    pub overgrowth: usize,
    /// Set for a SOPS file.
    pub seal: Option<Seal>,
    /// What the type checker has found, and the fingerprint of the world in which it did.
    pub typed: Mutex<Option<(u64, Diagnostics)>>,
}

/// What SOPS has added to a file.
pub(super) struct Seal {
    pub at: Position,
    pub data_keys: Vec<String>,
    pub mac: Mac,
}
