//! The queues in which calls wait. Each workflow has its own at each target, so that they can take turns.

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

use crate::model::WorkflowName;

/// A run with more data is large. Its calls have lanes of their own, so that they hold up no others.
const LARGE_RUN: usize = 512 << 10;
const LARGE: &str = " large";

/// What calls are limited by: a host, a connection, or the workers of a workflow. It has no spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(String);

/// The target, the workflow, and whether it is for large runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane(pub(super) String);

impl Target {
    pub fn host(host: impl Into<String>) -> Self {
        Self(host.into())
    }

    pub fn of_connection(name: &str) -> Self {
        Self(format!("@{name}"))
    }

    pub fn workers_of(workflow: &WorkflowName) -> Self {
        Self(format!("#{workflow}"))
    }

    pub fn connection(&self) -> Option<&str> {
        self.0.strip_prefix('@')
    }

    /// Its lanes sort between these two.
    pub(super) fn bounds(&self) -> [String; 2] {
        [' ', '!'].map(|next| format!("{}{next}", self.0))
    }
}

impl Borrow<str> for Target {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Lane {
    /// For a run with this many bytes of data.
    pub fn new(target: &Target, workflow: &WorkflowName, bytes: usize) -> Self {
        Self([&*target.0, " ", workflow, if bytes > LARGE_RUN { LARGE } else { "" }].concat())
    }

    pub fn target(&self) -> Target {
        Target(self.target_key().into())
    }

    /// Finds its target in a map.
    pub fn target_key(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    pub fn connection(&self) -> Option<&str> {
        self.target_key().strip_prefix('@')
    }

    pub fn is_large(&self) -> bool {
        self.0.ends_with(LARGE)
    }
}
