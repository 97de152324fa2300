//! How a case names workflows, steps, branches and items.

use crate::base::suggestion;
use crate::model::{State, Workflow, WorkflowName};

/// A name without a namespace means the workflow in `default`, or else the only one that has that name.
pub fn find_workflow<'a>(state: &'a State, written: &str) -> Result<(WorkflowName, &'a Workflow), String> {
    let with_definition = |name: WorkflowName| Some((state.runnable(&name)?.workflow()?, name));
    if let Some((workflow, name)) = written.parse().ok().and_then(with_definition) {
        return Ok((name, workflow));
    }
    let all: Vec<WorkflowName> = state.runnables().map(|(name, _)| name).collect();
    let namesakes: Vec<&str> = all.iter().filter(|name| name.parts().1 == written).map(|name| &**name).collect();
    match namesakes[..] {
        [only] => find_workflow(state, only),
        [] => {
            let spelled_alike = all.iter().map(|name| if written.contains('/') { name } else { name.parts().1 });
            Err(format!("there is no workflow {written:?}{}", suggestion(written, spelled_alike)))
        }
        _ => Err(format!("several workflows are called {written}; write one of {}", namesakes.join(", "))),
    }
}

/// What a case about `main` calls a step of that workflow, or of one of its children.
pub(super) fn key_within(main: &WorkflowName, workflow: &WorkflowName, step: &str, item: Option<&str>) -> String {
    let workflow = (workflow != main).then_some(&**workflow);
    Vec::from_iter(workflow.into_iter().chain([step]).chain(item)).join("/")
}

/// A step, in the branches and items that lead to it or to one of its calls.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub workflow: WorkflowName,
    pub step: String,
    pub item: Option<String>,
}

impl Place {
    /// The keys that stand for it, the most specific first. One for an item stands for all that is inside that.
    pub fn keys(&self) -> Vec<String> {
        let items = std::iter::successors(self.item.as_deref(), |item| Some(item.rsplit_once('/')?.0));
        let own = items.map(|item| format!("{}/{item}", self.step)).chain([self.step.clone()]);
        own.flat_map(|key| [format!("{}/{key}", self.workflow), key]).collect()
    }

    /// The most specific key that does not name the workflow.
    pub fn short_key(&self) -> String {
        self.item.iter().fold(self.step.clone(), |step, item| format!("{step}/{item}"))
    }

    pub fn is_called(&self, key: &str) -> bool {
        self.keys().iter().any(|own| own == key)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.workflow, self.short_key())
    }
}
