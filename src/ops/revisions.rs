//! Reading what was applied and what was refused.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, ChangeView, Page, Paging, Service};
use crate::base::{Error, Id, Result};
use crate::config;
use crate::model::Permission;
use crate::store::{Refusal, Revision};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevisionDetail {
    #[serde(flatten)]
    pub summary: Revision,
    pub changes: Vec<ChangeView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Export {
    pub revision: u64,
    /// The stored state as a config file.
    pub yaml: String,
}

impl Service {
    pub fn revisions(&self, caller: &Caller, paging: &Paging) -> Result<Page<Revision>> {
        self.require(caller, [Permission::sync("read")], "list revisions")?;
        let up_to = paging.cursor(u64::MAX)?.saturating_sub(1);
        Ok(paging.page(self.store.read(|tx| tx.revisions(up_to, paging.limit() + 1))?, |it| it.revision.to_string()))
    }

    pub(super) fn stored_revision(&self, number: u64) -> Result<Revision> {
        let found = self.store.read(|tx| tx.revisions(number, 1))?.pop().filter(|found| found.revision == number);
        found.ok_or_else(|| Error::not_found(format!("there is no revision {number}")))
    }

    pub fn revision(&self, caller: &Caller, number: u64) -> Result<RevisionDetail> {
        self.require(caller, [Permission::sync("read")], format_args!("read revision {number}"))?;
        let summary = self.stored_revision(number)?;
        let changes = self.store.read(|tx| tx.changes_of(number))?;
        let changes =
            changes.iter().map(|change| ChangeView::new(&change.key, change.before.as_ref(), change.after.as_ref()));
        Ok(RevisionDetail { summary, changes: changes.collect() })
    }

    pub fn refusals(&self, caller: &Caller, paging: &Paging) -> Result<Page<Refusal>> {
        self.require(caller, [Permission::sync("read")], "list refusals")?;
        let before = paging.cursor(Id::MAX)?;
        // A refusal is answered before it is written. If the store cannot be written, it may still be read.
        drop(self.writer.write(|_| Ok(())).wait());
        Ok(paging
            .page(self.store.read(|tx| tx.refusals(before, paging.limit() + 1))?, |refusal| refusal.id.to_string()))
    }

    pub fn export(&self, caller: &Caller) -> Result<Export> {
        self.require(caller, [Permission::sync("read")], "export the config")?;
        let catalog = &self.snapshot().catalog;
        Ok(Export { revision: catalog.revision, yaml: config::export(&catalog.state) })
    }
}
