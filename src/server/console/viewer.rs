//! Someone who is signed in.

use std::sync::Arc;

use crate::base::{Error, ErrorKind, Id, Result};
use crate::engine::Run;
use crate::model::{Permission, WorkflowName};
use crate::ops::{Caller, Service};

pub struct Viewer {
    pub service: Arc<Service>,
    pub caller: Caller,
    /// Goes into every form, and shows that the form came from one of this session's pages.
    pub form_key: String,
    /// Goes into every form too, and is another for each page that is opened.
    pub once: String,
}

impl Viewer {
    pub fn subject(&self) -> &str {
        &self.caller.actor.subject
    }

    pub fn may(&self, permission: &Permission) -> bool {
        self.caller.actor.holds(permission)
    }

    /// Whether it holds any of what the pattern matches.
    pub fn may_some(&self, pattern: &str) -> bool {
        self.caller.actor.holds_some(&Permission::of(&[pattern]))
    }

    pub fn may_read(&self, workflow: &WorkflowName) -> bool {
        self.may(&Permission::workflow(workflow, "read"))
    }

    pub fn may_read_some_runs(&self) -> bool {
        self.caller.actor.holds_some(&Permission::read_all_runs())
    }

    pub fn may_read_config(&self) -> bool {
        self.may(&Permission::sync("read"))
    }

    pub fn may_read_some_tree(&self) -> bool {
        self.may_read_config()
            || self.service.snapshot().state().trees().any(|(name, _)| self.caller.actor.may_read(&name))
    }

    pub fn may_read_deliveries(&self) -> bool {
        self.may(&Permission::hook("deliveries", "read"))
    }

    /// Refuses a page without making a record, which would be one for every link followed and every update.
    pub fn needs(&self, permission: &Permission) -> Result<()> {
        let lacks = || format!("this page needs {permission}, which {} does not hold", self.subject());
        if self.may(permission) { Ok(()) } else { Err(Error::new(ErrorKind::Forbidden, lacks())) }
    }

    /// Likewise, for a list of whatever it may read of these.
    pub fn needs_some(&self, pattern: &Permission) -> Result<()> {
        if self.caller.actor.holds_some(pattern) { Ok(()) } else { self.needs(pattern) }
    }

    /// Likewise, for a page about whichever trees it may read.
    pub fn needs_some_tree(&self) -> Result<()> {
        if self.may_read_some_tree() { Ok(()) } else { self.needs(&Permission::sync("read")) }
    }

    /// The run that a page is about.
    pub fn run(&self, prefix: &str) -> Result<Run> {
        let run = self.service.visible_run(&self.caller, prefix).map_err(|error| match error.kind {
            ErrorKind::NotFound => Error::not_found(format!(
                "{error}; a transient run is dropped when it completes, and any other after the retention period"
            )),
            _ => error,
        })?;
        self.needs(&Permission::workflow(&run.workflow, "read")).map(|()| run)
    }

    pub fn readable_run(&self, id: Id) -> Option<Run> {
        self.service.find_run(id).ok()?.filter(|run| self.may_read(&run.workflow))
    }
}
