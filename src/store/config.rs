//! Resources, their definitions, and the revisions that have changed them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use super::sql::{Columns, Tx, cells, unreadable};
use crate::base::{Result, Time};
use crate::model::{Definition, Entry, Key, Kind, State, TreeName, WorkflowName};
use crate::plan::{Change, InUse, Version};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub revision: u64,
    pub created_at: Time,
    pub actor: String,
    pub source: String,
    pub commit: Option<String>,
    pub created: u64,
    pub updated: u64,
    pub deleted: u64,
    /// The tree that it was made for. It has changed others too if resources passed between them.
    #[serde(default)]
    pub tree: TreeName,
}

/// Where a resource came from, as it stood after a revision.
#[derive(Clone, Default)]
pub struct Provenance {
    pub tree: TreeName,
    /// The one that its tree stood at.
    pub commit: Option<String>,
    /// The subjects that the last change to it was judged as.
    pub changed_by: Vec<String>,
}

pub struct StoredChange {
    pub key: Key,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

fn key(row: &mut Columns) -> Result<Key> {
    Ok(Key::new(row.next()?, &row.next::<String>()?))
}

fn definition(kind: Kind, body: &str) -> Result<Arc<Definition>> {
    Definition::from_json(kind, body).map_err(unreadable)
}

fn entry(row: &mut Columns) -> Result<(Key, Entry)> {
    let key = key(row)?;
    let entry = Entry { tree: tree(row)?, definition: definition(key.kind, &row.next::<String>()?)? };
    Ok((key, entry))
}

/// From the columns `managed` and `tree`.
fn tree(row: &mut Columns) -> Result<Option<TreeName>> {
    Ok(row.next::<bool>()?.then_some(row.next()?))
}

fn revision(row: &mut Columns) -> Result<Revision> {
    Ok(Revision {
        revision: row.next()?,
        created_at: row.next()?,
        actor: row.next()?,
        source: row.next()?,
        commit: row.next()?,
        created: row.next()?,
        updated: row.next()?,
        deleted: row.next()?,
        tree: row.next()?,
    })
}

impl Tx<'_> {
    /// 0 before the first.
    pub fn last_revision(&mut self) -> Result<u64> {
        Ok(self.value("SELECT max(number) FROM revisions", &[])?.unwrap_or(0))
    }

    pub fn state(&mut self) -> Result<State> {
        let entries = self.all(
            "SELECT kind, name, managed, tree, body FROM resources JOIN definitions USING (hash)",
            &[],
            entry,
        )?;
        let stops = self.all("SELECT kind, name FROM stops", &[], key)?;
        Ok(State { entries: entries.into_iter().collect(), stops: stops.into_iter().collect() })
    }

    /// The resources as they stood after a revision, without stops.
    pub fn state_at(&mut self, revision: u64) -> Result<State> {
        let sql = "SELECT kind, name, managed, tree, body FROM changes AS c JOIN definitions USING (hash)
            WHERE revision =
                (SELECT max(revision) FROM changes WHERE kind = c.kind AND name = c.name AND revision <= ?1)";
        Ok(State { entries: self.all(sql, cells![revision], entry)?.into_iter().collect(), ..State::default() })
    }

    pub fn definition(&mut self, kind: Kind, hash: &str) -> Result<Arc<Definition>> {
        let body: Option<String> = self.value("SELECT body FROM definitions WHERE hash = ?1", cells![hash])?;
        definition(kind, &body.ok_or_else(|| unreadable(format!("the definition {hash} is missing")))?)
    }

    pub fn has_ever_had(&mut self, key: &Key) -> Result<bool> {
        let sql = "SELECT revision FROM changes WHERE kind = ?1 AND name = ?2 LIMIT 1";
        Ok(self.value::<u64>(sql, cells![key.kind, &*key.name])?.is_some())
    }

    /// A resource as it stood after a revision.
    pub fn version_at(&mut self, key: &Key, revision: u64) -> Result<Option<Version>> {
        let sql = "SELECT managed, tree, stopped, body FROM changes LEFT JOIN definitions USING (hash)
            WHERE kind = ?1 AND name = ?2 AND revision <= ?3 ORDER BY revision DESC LIMIT 1";
        let found = self.one(sql, cells![key.kind, &*key.name, revision], |row| {
            let (tree, stopped, body): (_, _, Option<String>) = (tree(row)?, row.next()?, row.next()?);
            let definition = body.map(|body| definition(key.kind, &body)).transpose()?;
            Ok(definition.map(|definition| Version { entry: Entry { definition, tree }, stopped }))
        });
        Ok(found?.flatten())
    }

    /// `parts` are the revision as each tree that it changes sees it.
    pub fn add_revision(&mut self, revision: &Revision, parts: &[Revision], changes: &[Change]) -> Result<()> {
        let whole = (revision, Table::Revisions, "INSERT INTO revisions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)");
        let sql = "INSERT INTO tree_revisions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
        for (row, table, sql) in parts.iter().map(|part| (part, Table::TreeRevisions, sql)).chain([whole]) {
            let Revision { revision, created_at, actor, source, commit, created, updated, deleted, tree } = row;
            self.write(
                table,
                sql,
                cells![revision, created_at, actor, source, commit, created, updated, deleted, tree],
            )?;
        }
        let number = revision.revision;
        for change @ Change { key, before, after, judged_as, .. } in changes {
            let judged_as = (!change.is_switch()).then(|| judged_as.join(" "));
            let (kind, name, tree) = (key.kind, &*key.name, change.tree());
            let hash = after.as_ref().map(|after| &after.entry.definition.hash);
            let (managed, stopped) =
                after.as_ref().map_or((false, false), |after| (after.entry.is_managed(), after.stopped));
            let sql = "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";
            self.write(Table::Changes, sql, cells![kind, name, number, hash, managed, stopped, judged_as, tree])?;
            let Some(after) = after else {
                self.write(
                    Table::Resources,
                    "DELETE FROM resources WHERE kind = ?1 AND name = ?2",
                    cells![kind, name],
                )?;
                continue;
            };
            let sql = "INSERT INTO definitions VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            self.write(Table::Definitions, sql, cells![hash, after.entry.definition.json])?;
            let sql = "INSERT INTO resources VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (kind, name)
                DO UPDATE SET hash = excluded.hash, managed = excluded.managed, tree = excluded.tree";
            self.write(Table::Resources, sql, cells![kind, name, hash, managed, tree])?;
            if stopped {
                self.write(
                    Table::Stops,
                    "INSERT INTO stops VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                    cells![kind, name],
                )?;
            } else if before.as_ref().map_or(!managed, |before| before.stopped) {
                self.write(Table::Stops, "DELETE FROM stops WHERE kind = ?1 AND name = ?2", cells![kind, name])?;
            }
        }
        Ok(())
    }

    pub fn provenance(&mut self, key: &Key, revision: u64) -> Result<Provenance> {
        let sql = "SELECT tree, judged_as, (
                SELECT commit_id FROM tree_revisions AS t WHERE t.tree = c.tree AND number <= ?3
                ORDER BY number DESC LIMIT 1
            ) FROM changes AS c WHERE kind = ?1 AND name = ?2 AND revision <= ?3 AND judged_as IS NOT NULL
            ORDER BY revision DESC LIMIT 1";
        let found = self.one(sql, cells![key.kind, &*key.name, revision], |row| {
            let (tree, subjects, commit): (_, String, _) = (row.next()?, row.next()?, row.next()?);
            Ok(Provenance { tree, commit, changed_by: subjects.split_whitespace().map(Into::into).collect() })
        });
        found.map(Option::unwrap_or_default)
    }

    /// The definitions of the runs that are live or can be redriven or cleaned up, and of their children.
    pub fn definitions_in_use(&mut self) -> Result<Vec<InUse>> {
        let sql = "SELECT DISTINCT workflow, revision, principal FROM run_data JOIN runs ON runs.id = frame";
        let mut pending: Vec<(WorkflowName, u64, Option<String>)> =
            self.all(sql, &[], |row| Ok((row.next()?, row.next()?, row.next()?)))?;
        let (mut seen, mut in_use) = (HashSet::new(), HashMap::new());
        while let Some(next) = pending.pop() {
            let (workflow, revision, principal) = next.clone();
            if seen.insert(next)
                && let Some(version) = self.version_at(&Key::runnable(&workflow), revision)?
            {
                let definition = version.entry.definition;
                pending.extend(definition.children().map(|child| (child.clone(), revision, principal.clone())));
                let identity = (workflow.clone(), definition.hash.clone(), principal.clone());
                in_use.insert(identity, InUse { workflow, definition, principal });
            }
        }
        Ok(in_use.into_values().collect())
    }

    /// The commit that a workflow's tree stood at after a revision.
    pub fn commit_of(&mut self, workflow: &WorkflowName, revision: u64) -> Result<Option<String>> {
        Ok(self.provenance(&Key::runnable(workflow), revision)?.commit)
    }

    /// Newest first, from `up_to` down.
    pub fn revisions(&mut self, up_to: u64, limit: u32) -> Result<Vec<Revision>> {
        let sql = "SELECT number, created_at, actor, source, commit_id, created, updated, deleted, tree FROM revisions
            WHERE number <= ?1 ORDER BY number DESC LIMIT ?2";
        self.all(sql, cells![up_to, limit], revision)
    }

    /// Those that have changed a tree, each as that tree sees it.
    pub fn revisions_of(&mut self, tree: &TreeName, up_to: u64, limit: u32) -> Result<Vec<Revision>> {
        let sql = "SELECT number, created_at, actor, source, commit_id, created, updated, deleted, tree
            FROM tree_revisions WHERE tree = ?3 AND number <= ?1 ORDER BY number DESC LIMIT ?2";
        self.all(sql, cells![up_to, limit, tree], revision)
    }

    pub fn last_revision_of(&mut self, tree: &TreeName) -> Result<Option<Revision>> {
        Ok(self.revisions_of(tree, u64::MAX, 1)?.pop())
    }

    pub fn changes_of(&mut self, revision: u64) -> Result<Vec<StoredChange>> {
        let mut keys = self.all("SELECT kind, name FROM changes WHERE revision = ?1", cells![revision], key)?;
        keys.sort();
        let changes = keys.into_iter().map(|key| {
            Ok(StoredChange {
                before: self.version_at(&key, revision - 1)?,
                after: self.version_at(&key, revision)?,
                key,
            })
        });
        changes.collect()
    }
}
