//! `hookwright test`: plays the cases of a tree's `*.test.yaml` files through the real engine and hooks, with a
//! store in memory, a virtual clock and no network. `plan --replay` plays recorded runs in the same way.

mod backend;
mod cancels;
mod case;
mod check;
mod compare;
mod expect;
mod file;
mod forms;
mod judge;
mod names;
mod opening;
mod path;
mod record;
mod recording;
mod replay;
mod rig;
mod stage;
mod steps;
#[cfg(test)]
mod tests;
mod transcript;
mod votes;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

pub use compare::Mistake;
pub use names::find_workflow;
pub use record::Played;
pub use recording::Archive;
pub use replay::{ReplayedRuns, Replayer};
pub use transcript::{Transcript, transcribe};

use crate::base::{Error, Result};
use crate::config::{self, Diagnostics};
use crate::engine::hooks::Delivery;
use crate::model::{Definition, Durability, Kind, OWNER, State, TreeName, is_within};
use crate::plan::{self, Change};
use crate::runtime::{Catalog, Work};
use crate::settings::Settings;
use crate::tree::offline::Offline;
use crate::types::Apis;
use check::Checker;
use file::TestFile;

/// The JSON Schema of a test file.
pub fn schema() -> Value {
    let mut schema = config::editor_schema::<case::Document>();
    schema["patternProperties"] = json!({"^x-": {"description": "Free, to hold YAML anchors."}});
    schema["definitions"]["Case"]["anyOf"] = ["event", "workflow", "sync"].map(|key| json!({"required": [key]})).into();
    // Where text is wanted, the reader takes any scalar as it was typed.
    let text = json!({"type": ["string", "number", "boolean", "null"]});
    for place in [
        "/properties/secrets",
        "/definitions/Case/properties/secrets",
        "/definitions/ExpectedCall/properties/headers",
        "/definitions/Event/properties/headers",
        "/definitions/Event/properties/query",
        "/definitions/Expect/properties/labels",
        "/definitions/ExpectedRun/properties/labels",
    ] {
        if let Some(mapping) = schema.pointer_mut(place) {
            mapping["additionalProperties"] = text.clone();
        }
    }
    schema
}

/// A tree's cases, ready to be played.
pub struct Suite {
    tree: Tree,
    files: Vec<TestFile>,
    apis: Apis,
}

/// How one case went.
#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub passed: bool,
    pub failures: Vec<Mistake>,
    pub runs: Vec<Played>,
    pub dead_deliveries: Vec<Delivery>,
}

impl Suite {
    /// There is no suite if the tree or any of its test files has an error.
    pub fn load(offline: Offline, settings: Arc<Settings>) -> Result<(Option<Self>, Diagnostics)> {
        let Offline { files, tree: home, loaded, drafts, .. } = offline;
        let mut found = loaded.diagnostics;
        let files = TestFile::read_all(&files, &settings.limits, &mut found);
        let Some(state) = loaded.state else { return Ok((None, found)) };
        let mut checker = Checker::new(&state);
        files.iter().flat_map(TestFile::documents).for_each(|(document, spot)| checker.document(document, spot));
        found.errors.append(&mut checker.errors);
        found.errors.sort_by(|a, b| (&a.file, a.line, a.column).cmp(&(&b.file, b.line, b.column)));
        found.errors.dedup();
        let tree = found.errors.is_empty().then(|| Tree::new(state, home, settings)).transpose()?;
        Ok((tree.map(|tree| Self { tree, files, apis: config::apis(&drafts) }), found))
    }

    /// Plays each case as it is asked for.
    pub fn verdicts(&self) -> impl Iterator<Item = Result<Verdict>> {
        self.files.iter().flat_map(TestFile::documents).flat_map(move |(document, spot)| {
            document.tests.iter().enumerate().map(move |(index, case)| {
                let spot = spot.key("tests").index(index);
                let (record, halt) = stage::play(&self.tree, document, case, spot)?;
                let mut failures = judge::misfits(&self.apis, &record, spot);
                failures.extend(
                    halt.map_or_else(|| judge::judge(&self.tree.catalog.state, case, &record, spot), |it| vec![it]),
                );
                let place = spot.says("");
                Ok(Verdict {
                    name: case.name.clone(),
                    file: place.file.unwrap_or_default(),
                    line: place.line.unwrap_or_default(),
                    passed: failures.is_empty(),
                    failures,
                    runs: record.runs,
                    dead_deliveries: record.dead,
                })
            })
        })
    }
}

/// What all cases share.
struct Tree {
    settings: Arc<Settings>,
    /// The tree that the source is of. A root may have others in it.
    home: TreeName,
    catalog: Arc<Catalog>,
    changes: Vec<Change>,
    stand_ins: HashMap<String, String>,
}

impl Tree {
    fn new(mut state: State, home: TreeName, settings: Arc<Settings>) -> Result<Self> {
        for entry in state.entries.values_mut() {
            if entry.definition.workflow().is_some_and(|workflow| workflow.durability == Durability::Transient) {
                entry.definition =
                    made_durable(&entry.definition).map_err(|error| Error::internal(error.to_string()))?;
            }
        }
        let empty = State::default();
        let plan = plan::plan(&empty, state, &empty.actor(OWNER));
        let stand_ins = opening::stand_ins(&plan.target);
        Ok(Self { settings, home, catalog: Arc::new(Catalog::new(1, plan.target)), changes: plan.changes, stand_ins })
    }

    /// The tree that a file of tests belongs to.
    fn home_of(&self, file: &str) -> TreeName {
        let mut inside = self.catalog.state.trees().filter(|_| self.home.is_root());
        let found = inside.find(|(_, tree)| tree.paths_in_root().any(|folder| is_within(file, folder)));
        found.map_or_else(|| self.home.clone(), |(name, _)| name)
    }

    fn install(&self, work: &mut Work) -> Result<()> {
        work.install(self.catalog.clone(), &self.changes)
    }
}

/// A transient run differs only in that its record is dropped, and a case needs that record.
fn made_durable(workflow: &Definition) -> serde_json::Result<Arc<Definition>> {
    let mut fields: Value = serde_json::from_str(&workflow.json)?;
    fields["durability"] = Durability::Durable.as_str().into();
    Definition::from_json(Kind::Workflow, &fields.to_string())
}
