//! Reading what was applied and what was refused.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, ChangeView, Page, Paging, Service};
use crate::base::{Error, Id, Result};
use crate::config;
use crate::model::{Permission, State, TreeName};
use crate::store::{Refusal, Revision, StoredChange};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct TreeQuery {
    /// The name of a declared tree, or `root`.
    pub tree: Option<TreeName>,
}

impl TreeQuery {
    pub fn or_root(self) -> TreeName {
        self.tree.unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevisionDetail {
    #[serde(flatten)]
    pub summary: Revision,
    pub changes: Vec<ChangeView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Export {
    pub revision: u64,
    /// The tree's stored resources as a config file.
    pub yaml: String,
}

impl Service {
    /// The trees that a list is of: the one that is named, or else those that the caller may read. `None` is all.
    pub(super) fn listed_trees(
        &self,
        caller: &Caller,
        query: &TreeQuery,
        action: &str,
    ) -> Result<Option<Vec<TreeName>>> {
        if let Some(tree) = &query.tree {
            return self
                .require_on(tree, caller, Permission::read_tree(tree), action)
                .map(|()| Some(vec![tree.clone()]));
        }
        let snapshot = self.snapshot();
        let readable =
            Vec::from_iter(snapshot.state().trees().map(|(name, _)| name).filter(|it| caller.actor.may_read(it)));
        if readable.is_empty() || caller.actor.may_read(&TreeName::ROOT) {
            return self.require(caller, [Permission::sync("read")], action).map(|()| None);
        }
        Ok(Some(readable))
    }

    pub fn revisions(&self, caller: &Caller, query: &TreeQuery, paging: &Paging) -> Result<Page<Revision>> {
        let trees = self.listed_trees(caller, query, "list revisions")?;
        let (up_to, limit) = (paging.cursor(u64::MAX)?.saturating_sub(1), paging.limit() + 1);
        let mut found = self.store.read(|tx| match &trees {
            None => tx.revisions(up_to, limit),
            Some(trees) => {
                Ok(trees.iter().map(|it| tx.revisions_of(it, up_to, limit)).collect::<Result<Vec<_>>>()?.concat())
            }
        })?;
        found.sort_by_key(|it| Reverse(it.revision));
        found.dedup_by_key(|it| it.revision);
        Ok(paging.page(found, |it| it.revision.to_string()))
    }

    pub(super) fn stored_revision(&self, number: u64) -> Result<Revision> {
        let found = self.store.read(|tx| tx.revisions(number, 1))?.pop().filter(|found| found.revision == number);
        found.ok_or_else(|| Error::not_found(format!("there is no revision {number}")))
    }

    /// With only those changes that concern a tree that the caller may read.
    pub fn revision(&self, caller: &Caller, number: u64) -> Result<RevisionDetail> {
        let action = format!("read revision {number}");
        let trees = self.listed_trees(caller, &TreeQuery::default(), &action)?;
        let mut summary = self.stored_revision(number)?;
        if let Some(trees) = trees {
            let own = self
                .store
                .read(|tx| trees.iter().map(|it| tx.revisions_of(it, number, 1)).collect::<Result<Vec<_>>>())?;
            let own = own.concat().into_iter().find(|it| it.revision == number);
            summary = own.ok_or_else(|| self.refuse(&caller.actor, action, &[Permission::sync("read")]))?;
        }
        let changes = self.store.read(|tx| tx.changes_of(number))?;
        let changes = changes.iter().filter_map(|StoredChange { key, before, after }| {
            let sides = [before.as_ref(), after.as_ref()];
            let is_shown = sides.iter().flatten().any(|side| caller.actor.may_read(&side.entry.shown_under()));
            is_shown.then(|| ChangeView::new(key, sides, Some(&caller.actor)))
        });
        Ok(RevisionDetail { summary, changes: changes.collect() })
    }

    pub fn refusals(&self, caller: &Caller, query: &TreeQuery, paging: &Paging) -> Result<Page<Refusal>> {
        let trees = self.listed_trees(caller, query, "list refusals")?;
        let trees = trees.map_or(vec![None], |trees| trees.into_iter().map(Some).collect());
        let (before, limit) = (paging.cursor(Id::MAX)?, paging.limit() + 1);
        // A refusal is answered before it is written. If the store cannot be written, it may still be read.
        drop(self.writer.write(|_| Ok(())).wait());
        let found = self
            .store
            .read(|tx| trees.iter().map(|it| tx.refusals(it.as_ref(), before, limit)).collect::<Result<Vec<_>>>());
        let mut found = found?.concat();
        found.sort_by_key(|refusal| Reverse(refusal.id));
        Ok(paging.page(found, |refusal| refusal.id.to_string()))
    }

    pub fn export(&self, caller: &Caller, tree: &TreeName) -> Result<Export> {
        self.require_on(tree, caller, Permission::read_tree(tree), "export the config")?;
        self.declared_record(tree)?;
        let catalog = &self.snapshot().catalog;
        let own = catalog.state.entries.iter().filter(|(_, entry)| entry.shown_under() == *tree);
        let own = State { entries: own.map(|(key, entry)| (key.clone(), entry.clone())).collect(), ..State::default() };
        Ok(Export { revision: catalog.revision, yaml: config::export(&own) })
    }
}
