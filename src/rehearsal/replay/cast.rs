//! The part of a config that one workflow's runs need: itself, its children, their connections, and who may do what.

use crate::base::Result;
use crate::model::{Entry, Key, Kind, State, TreeName, Workflow, WorkflowName};
use crate::rehearsal::Tree;
use crate::rehearsal::recording::Archive;

/// Principals and roles are taken from `current`, since a run goes by those of the moment too.
pub fn as_of(archive: Archive, workflow: &WorkflowName, revision: u64, current: &State) -> Result<Tree> {
    gather(archive, workflow, current, |key| {
        Ok(archive.store.read(|tx| tx.version_at(key, revision))?.map(|it| it.entry))
    })
}

pub fn planned(archive: Archive, workflow: &WorkflowName, target: &State) -> Result<Tree> {
    gather(archive, workflow, target, |key| Ok(target.entries.get(key).cloned()))
}

fn gather(
    archive: Archive,
    workflow: &WorkflowName,
    people: &State,
    find: impl Fn(&Key) -> Result<Option<Entry>>,
) -> Result<Tree> {
    let people = people.of_kind(Kind::Principal).chain(people.of_kind(Kind::Role));
    let mut state = State { entries: people.map(|(key, it)| (key.clone(), it.clone())).collect(), ..State::default() };
    let mut pending = vec![Key::runnable(workflow)];
    while let Some(key) = pending.pop() {
        if key.kind != Kind::Source
            && !state.entries.contains_key(&key)
            && let Some(entry) = find(&key)?
        {
            pending.extend(entry.definition.references());
            state.entries.insert(key, entry);
        }
    }
    let mut tree = Tree::new(state, TreeName::ROOT, archive.settings.clone())?;
    // Only definitions that runs point to have to be in the store of each play.
    tree.changes.retain(|change| change.key.workflow_name().is_some());
    Ok(tree)
}

pub fn workflow<'a>(cast: &'a Tree, name: &WorkflowName) -> Option<&'a Workflow> {
    cast.catalog.state.runnable(name)?.workflow().map(|workflow| &**workflow)
}

pub fn tree_of(cast: &Tree, connection: &str) -> Option<TreeName> {
    cast.catalog.state.entries.get(&Key::new(Kind::Connection, connection)).map(Entry::shown_under)
}
