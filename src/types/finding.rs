//! What the checker has found, and where in a workflow that is written.

use std::ops::Range;

use crate::lang::Member;

/// A field of a workflow, or of one of its steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place<'a> {
    pub step: Option<&'a str>,
    /// The position of its branch, or of its rule under `cancel_on`.
    pub part: Option<usize>,
    pub field: &'a str,
}

impl<'a> Place<'a> {
    pub(super) fn field(self, field: &'a str) -> Self {
        Self { field, ..self }
    }
}

/// Which part of a field is meant.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// The last key of this way into it, or its own.
    Key(Vec<Member>),
    Value(Vec<Member>),
    /// Some bytes of an expression in it.
    Inside {
        expression: String,
        span: Range<usize>,
    },
    /// Some of its text, such as a segment of a path.
    Word(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding<'a> {
    pub place: Place<'a>,
    pub mark: Mark,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub message: String,
    pub is_error: bool,
}

impl Problem {
    pub(super) fn new(is_error: bool, message: String) -> Self {
        Self { message, is_error }
    }
}
