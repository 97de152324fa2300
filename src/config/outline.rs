//! Where the steps are in a workflow's YAML, for what has to be known before they are decoded.

use super::yaml::{Field, Node, Shape};

/// The keys of a workflow, a step or a branch under which a list of steps may stand.
pub const BODY_KEYS: [&str; 3] = ["steps", "finally", "undo"];

/// The lists of steps directly inside a workflow or a step, those of its branches included.
fn bodies_of(holder: &Node) -> impl Iterator<Item = &[Node]> {
    let own = holder.fields().iter().filter(|field| BODY_KEYS.contains(&&*field.key)).map(|field| field.value.items());
    holder.items_of("branches").iter().map(|branch| branch.items_of("steps")).chain(own)
}

/// Calls `visit` with each list of steps, at any depth.
pub(super) fn visit_bodies<'a>(holder: &'a Node, visit: &mut impl FnMut(&'a [Node])) {
    for body in bodies_of(holder) {
        visit(body);
        body.iter().for_each(|step| visit_bodies(step, visit));
    }
}

/// Every step at any depth, each before those inside it.
pub fn all_steps(workflow: &Node) -> Vec<&Node> {
    fn add<'a>(holder: &'a Node, all: &mut Vec<&'a Node>) {
        for step in bodies_of(holder).flatten() {
            all.push(step);
            add(step, all);
        }
    }
    let mut all = Vec::new();
    add(workflow, &mut all);
    all
}

/// Calls `visit` with the node, and with each step and branch inside it.
pub(super) fn visit_mut(node: &mut Node, visit: &mut impl FnMut(&mut Node)) {
    visit(node);
    let Shape::Map(fields) = &mut node.shape else { return };
    for field in fields.iter_mut().filter(|field| holds_steps(&field.key)) {
        if let Shape::List(items) = &mut field.value.shape {
            items.iter_mut().for_each(|item| visit_mut(item, visit));
        }
    }
}

/// Whether what stands under the key is a list of steps or of branches.
pub(super) fn holds_steps(key: &str) -> bool {
    key == "branches" || BODY_KEYS.contains(&key)
}

/// A branch may have the field from its step, a map spells its `items` in two ways, and a handler calls its `input` otherwise.
pub(super) fn field_of<'a>(step: &'a Node, branch: Option<usize>, key: &str) -> Option<&'a Field> {
    let holders = branch.and_then(|at| step.items_of("branches").get(at)).into_iter().chain([step]);
    holders.flat_map(Node::fields).find(|field| usual_name(&field.key) == key)
}

pub fn usual_name(key: &str) -> &str {
    match key {
        "items_path" => "items",
        "transform" => "input",
        key => key,
    }
}
