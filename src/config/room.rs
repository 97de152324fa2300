//! A bound on what aliases and variables add to all files of a tree. One for each file is not enough, since a few hundred
//! bytes can reach it.

use super::diagnostic::{Diagnostic, Position, SourceFile};
use crate::model::Limits;

pub struct Room(usize);

impl Room {
    pub fn new(limits: &Limits) -> Self {
        Self(limits.max_file_bytes.saturating_mul(4))
    }

    /// For a file's [overgrowth](super::diagnostic::Report::overgrowth).
    pub fn take(&mut self, overgrowth: usize, file: &SourceFile) -> Result<(), Diagnostic> {
        let message = "aliases and variables expand the files up to this one to more than a tree may hold \
                       (four times limits.max_file_bytes)";
        self.0 = self.0.checked_sub(overgrowth).ok_or_else(|| file.diagnostic(Position::START, message.into()))?;
        Ok(())
    }
}
