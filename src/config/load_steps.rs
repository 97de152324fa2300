//! A workflow's steps, at any depth, from their nodes to their forms.
//!
//! Each step and each branch is decoded and checked by itself, without the steps inside it. So an error in one neither
//! hides those of the others nor makes them be decoded again. The nodes of those that fail are removed, so that the
//! rest keep the shape of the result.

use std::sync::LazyLock;

use serde_json::json;

use super::Surroundings;
use super::check_fields::{check_branch_fields, check_fields};
use super::check_step::check_step;
use super::check_uses::Names;
use super::decode::decode;
use super::diagnostic::Report;
use super::nesting::Nesting;
use super::yaml::{Node, Shape};
use crate::model::{BodyKind, BranchForm, MAX_BODY_DEPTH, StepForm, WorkflowForm};

/// Takes the place of a body while the step that has it is checked.
static STAND_IN: LazyLock<StepForm> =
    LazyLock::new(|| serde_json::from_value(json!({"name": "_", "type": "pass"})).expect("this is a whole step"));

struct Loading<'a, 'r> {
    names: Names,
    surroundings: &'a Surroundings,
    report: &'a mut Report<'r>,
}

/// A list that has been taken out of its node, and what its items were decoded to.
struct Taken<T> {
    key: &'static str,
    /// `None` if there is no list under the key.
    nodes: Option<Vec<Node>>,
    forms: Vec<T>,
}

impl<T> Taken<T> {
    fn from(holder: &mut Node, key: &'static str) -> Self {
        Self { key, nodes: list_of(holder, key).map(std::mem::take), forms: Vec::new() }
    }

    fn load(&mut self, mut load: impl FnMut(&mut Node) -> Option<T>) {
        if let Some(nodes) = &mut self.nodes {
            self.forms.reserve_exact(nodes.len());
            nodes.retain_mut(|node| load(node).map(|form| self.forms.push(form)).is_some());
        }
    }

    fn put_back(self, holder: &mut Node) -> Vec<T> {
        if let Some((list, nodes)) = list_of(holder, self.key).zip(self.nodes) {
            *list = nodes;
        }
        self.forms
    }
}

impl Taken<StepForm> {
    fn stand_in(&self) -> Vec<StepForm> {
        self.nodes.iter().map(|_| STAND_IN.clone()).collect()
    }
}

fn list_of<'a>(holder: &'a mut Node, key: &str) -> Option<&'a mut Vec<Node>> {
    if let Shape::List(items) = &mut holder.get_mut(key)?.shape { Some(items) } else { None }
}

pub(super) fn load_workflow(
    node: &mut Node,
    names: Names,
    surroundings: &Surroundings,
    report: &mut Report,
) -> Option<WorkflowForm> {
    let mut loading = Loading { names, surroundings, report };
    let nesting = Nesting::outermost(node.items_of("steps"));
    let mut steps = Taken::from(node, "steps");
    steps.load(|step| loading.step(step, &nesting));
    let finally = loading.body(node, BodyKind::Finally, &nesting);
    let workflow = decode(node, report)?;
    Some(WorkflowForm { steps: steps.put_back(node), finally: finally.put_back(node), ..workflow })
}

impl Loading<'_, '_> {
    fn body(&mut self, holder: &mut Node, kind: BodyKind, around: &Nesting) -> Taken<StepForm> {
        let mut body = Taken::from(holder, kind.as_str());
        let Some(nodes) = &body.nodes else { return body };
        let (nesting, at) = (around.inside(kind, nodes), holder.place_of_key(body.key));
        if nodes.is_empty() {
            self.report.error(holder.place_of(body.key), format!("{kind} cannot be empty"));
        } else if kind == BodyKind::Undo && around.is_cleanup {
            self.report.error(at, "a step inside an undo or a finally is never undone; remove this undo");
        }
        if nesting.depth > MAX_BODY_DEPTH {
            let hint = "move some into a child workflow";
            let message = format!("steps nest at most {MAX_BODY_DEPTH} bodies deep, counting undo and finally; {hint}");
            self.report.error(at, message);
        } else {
            body.load(|step| self.step(step, &nesting));
        }
        body
    }

    fn step(&mut self, node: &mut Node, nesting: &Nesting) -> Option<StepForm> {
        check_fields(node, self.report);
        let is_map = node.get("type").and_then(Node::text) == Some("map");
        let alias = node.get("as").and_then(Node::text).map(String::from);
        let for_item = is_map.then(|| nesting.for_item(alias.as_deref()));
        let inner = for_item.as_ref().unwrap_or(nesting);
        let steps = self.body(node, BodyKind::Steps, inner);
        let (finally, undo) = (self.body(node, BodyKind::Finally, nesting), self.body(node, BodyKind::Undo, nesting));
        let mut branches = Taken::from(node, "branches");
        branches.load(|branch| self.branch(branch, nesting));

        let mut form: StepForm = decode(node, self.report)?;
        let of_branches: Vec<_>;
        (form.branches, of_branches) = branches.put_back(node).into_iter().unzip();
        form.steps = steps.stand_in();
        check_step(&mut form, node, &self.names, [nesting, inner], self.surroundings, self.report);

        (form.steps, form.finally, form.undo) = (steps.put_back(node), finally.put_back(node), undo.put_back(node));
        form.branches.iter_mut().zip(of_branches).for_each(|(branch, steps)| branch.steps = steps);
        Some(form)
    }

    /// The branch with a stand-in for its steps, and those steps.
    fn branch(&mut self, node: &mut Node, nesting: &Nesting) -> Option<(BranchForm, Vec<StepForm>)> {
        check_branch_fields(node, self.report);
        let steps = self.body(node, BodyKind::Steps, nesting);
        let branch = BranchForm { steps: steps.stand_in(), ..decode(node, self.report)? };
        (branch.url.is_some() || branch.connection.is_some() || !branch.steps.is_empty())
            .then(|| (branch, steps.put_back(node)))
    }
}
