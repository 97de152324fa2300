//! How a case names workflows, steps, branches and items.

use crate::base::suggestion;
use crate::model::{State, Step, StepType, Workflow, WorkflowName};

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

/// A step, or one of its branches or items.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub workflow: WorkflowName,
    pub step: String,
    pub item: Option<String>,
}

impl Place {
    /// The keys that stand for it, the most specific first.
    pub fn keys(&self) -> Vec<String> {
        let own = self.item.iter().map(|item| format!("{}/{item}", self.step)).chain([self.step.clone()]);
        own.flat_map(|key| [format!("{}/{key}", self.workflow), key]).collect()
    }

    pub fn is_called(&self, key: &str) -> bool {
        self.keys().iter().any(|own| own == key)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.workflow, self.step)?;
        self.item.iter().try_for_each(|item| write!(f, "/{item}"))
    }
}

/// Every step of a tree, for telling what a key stands for.
pub(super) struct Steps<'a>(Vec<(WorkflowName, &'a Step)>);

impl<'a> Steps<'a> {
    pub fn of(state: &'a State) -> Self {
        let workflows = state.runnables().filter_map(|(name, definition)| Some((name, definition.workflow()?)));
        Self(workflows.flat_map(|(name, it)| it.all_steps().map(move |step| (name.clone(), step))).collect())
    }

    /// The steps that `[namespace/workflow/]step[/branch or index]` stands for. There is at least one.
    pub fn called(&self, key: &str) -> Result<Vec<&'a Step>, String> {
        let segments: Vec<&str> = key.split('/').collect();
        let (workflow, name, item) = match segments[..] {
            [step] => (None, step, None),
            [step, item] => (None, step, Some(item)),
            [namespace, workflow, step] => (Some((namespace, workflow)), step, None),
            [namespace, workflow, step, item] => (Some((namespace, workflow)), step, Some(item)),
            _ => return Err(format!("{key:?} names no step; write step, or namespace/workflow/step")),
        };
        let named =
            self.0.iter().filter(|(owner, step)| *step.name == *name && workflow.is_none_or(|it| it == owner.parts()));
        let steps: Vec<&Step> = named.map(|(_, step)| *step).collect();
        if steps.is_empty() {
            return Err(format!("there is no step {key:?}{}", self.hint(key)));
        }
        let Some(item) = item else { return Ok(steps) };
        let is_index = item.parse::<u32>().is_ok_and(|index| index.to_string() == item);
        let has_item = |step: &&Step| {
            (step.r#type() == StepType::Map && is_index) || step.branches().iter().any(|branch| *branch.name == *item)
        };
        if steps.iter().any(has_item) {
            return Ok(steps.into_iter().filter(has_item).collect());
        }
        let branches = steps.iter().flat_map(|step| step.branches()).map(|branch| &*branch.name);
        Err(format!("the step {name} has no branch or item {item:?}{}", suggestion(item, branches)))
    }

    fn hint(&self, key: &str) -> String {
        let is_full = key.contains('/');
        let spell = |(workflow, step): &(WorkflowName, &Step)| {
            if is_full { format!("{workflow}/{}", step.name) } else { step.name.to_string() }
        };
        let known: Vec<String> = self.0.iter().map(spell).collect();
        match known.iter().find(|full| full.ends_with(&format!("/{key}"))) {
            Some(full) => format!("; write the namespace too: {full}"),
            None => suggestion(key, known.iter().map(String::as_str)),
        }
    }
}
