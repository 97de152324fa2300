//! Where a workflow's steps stand, for the checks that follow the ways between them.

use std::collections::HashMap;

use crate::model::{Name, Step};

pub(super) struct Positions<'a>(HashMap<&'a str, usize>);

impl<'a> Positions<'a> {
    pub fn new(steps: &'a [Step]) -> Self {
        Self(steps.iter().enumerate().map(|(at, step)| (&*step.name, at)).collect())
    }

    pub fn of(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }

    /// Where an exit of the step at `from` leads: to the step it names, or else one down, which may be past the last.
    pub fn after(&self, from: usize, exit: Option<&Name>) -> Option<usize> {
        exit.map_or(Some(from + 1), |name| self.of(name))
    }
}
