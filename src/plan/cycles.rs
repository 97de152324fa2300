//! Finds hooks that can trigger themselves or each other.

use std::collections::BTreeSet;

use crate::config::Diagnostic;
use crate::engine::hooks::{Index, possible_keys};
use crate::model::{Key, State, WorkflowName};

/// More than anyone reads. Stopping there also keeps many wildcard hooks from costing their number squared.
const MOST_WARNINGS: usize = 20;
const MOST_LINKS: usize = 10;

/// A hook, and the workflow that it starts.
type Link<'a> = (&'a Key, &'a WorkflowName);

/// The hooks that a run of the workflow can trigger, itself or through its children.
fn links<'a>(state: &State, index: &'a Index, workflow: &WorkflowName) -> BTreeSet<Link<'a>> {
    let family = state.family(workflow);
    let members = family.iter().filter_map(|name| Some((name, state.runnable(name)?.workflow()?)));
    let keys = members.flat_map(|(name, workflow)| possible_keys(name, workflow));
    keys.flat_map(|key| index.matches(&key)).map(|found| (found.key, &found.hook.workflow)).collect()
}

/// One warning for each way back that a depth-first search meets.
pub fn warnings(state: &State) -> Vec<Diagnostic> {
    let index = Index::new(state);
    let (mut explored, mut warnings) = (BTreeSet::new(), Vec::new());
    for (key, hook) in state.hooks().filter(|(key, _)| state.is_firing(key)) {
        // Each link of the trail has the links that lead on from it and have not been followed yet.
        let mut trail: Vec<Link> = Vec::new();
        let mut onward = vec![BTreeSet::from([(key, &hook.workflow)])];
        while let Some(rest) = onward.last_mut().filter(|_| warnings.len() < MOST_WARNINGS) {
            let Some(link @ (_, target)) = rest.pop_first() else {
                onward.pop();
                trail.pop();
                continue;
            };
            if explored.insert(target) {
                trail.push(link);
                onward.push(links(state, &index, target));
            } else if let Some(from) = trail.iter().position(|(_, workflow)| *workflow == target) {
                warnings.push(warning(link, &trail[from + 1..]));
            }
        }
    }
    warnings
}

fn warning(first: Link, rest: &[Link]) -> Diagnostic {
    let shown = std::iter::once(&first).chain(rest).take(MOST_LINKS);
    let cycle: String = shown.map(|(hook, workflow)| format!("{} → {workflow} → ", hook.name)).collect();
    let (gap, hook) = (if rest.len() >= MOST_LINKS { "… → " } else { "" }, first.0);
    let advice = "narrow a selector, or only the hop limit will end that";
    Diagnostic::about(hook, format!("it can trigger itself, in the cycle {cycle}{gap}{}; {advice}", hook.name))
}
