//! A workflow's bodies with their nodes, for the checks that follow the ways between steps.

use std::collections::HashMap;

use super::yaml::Node;
use crate::model::{BodyKind, Name, Nested, Step, Workflow};

/// The workflow's own comes first, and each before those inside it.
pub(super) struct Bodies<'a> {
    pub all: Vec<Body<'a>>,
    spots: HashMap<&'a str, Spot>,
}

pub(super) struct Body<'a> {
    pub kind: BodyKind,
    /// The step that has it. `None` for the workflow's own and its `finally`.
    pub owner: Option<Spot>,
    /// The position of its branch.
    pub branch: Option<usize>,
    pub steps: &'a [Step],
    /// One for each step.
    pub nodes: &'a [Node],
}

/// Where a step stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Spot {
    pub body: usize,
    pub position: usize,
}

impl<'a> Body<'a> {
    fn of(Nested { kind, branch, steps }: Nested<'a>, owner: Option<Spot>, holder: &'a Node) -> Self {
        let holder = branch.and_then(|at| holder.items_of("branches").get(at)).unwrap_or(holder);
        Self { kind, owner, branch, steps, nodes: holder.items_of(kind.as_str()) }
    }
}

impl<'a> Bodies<'a> {
    /// For a workflow that was loaded from the node.
    pub fn of(workflow: &'a Workflow, node: &'a Node) -> Self {
        let mut all: Vec<Body> = workflow.nested().map(|nested| Body::of(nested, None, node)).collect();
        let (mut spots, mut body) = (HashMap::with_capacity(workflow.steps.len()), 0);
        while let Some(&Body { steps, nodes, .. }) = all.get(body) {
            for (position, (step, node)) in steps.iter().zip(nodes).enumerate() {
                let spot = Spot { body, position };
                spots.insert(&*step.name, spot);
                all.extend(step.nested().map(|nested| Body::of(nested, Some(spot), node)));
            }
            body += 1;
        }
        Self { all, spots }
    }

    /// Every step, at any depth.
    pub fn steps(&self) -> impl Iterator<Item = (Spot, &'a Step, &'a Node)> {
        self.all.iter().enumerate().flat_map(|(body, it)| {
            let pairs = it.steps.iter().zip(it.nodes).enumerate();
            pairs.map(move |(position, (step, node))| (Spot { body, position }, step, node))
        })
    }

    pub fn find(&self, name: &str) -> Option<Spot> {
        self.spots.get(name).copied()
    }

    pub fn step(&self, spot: Spot) -> &'a Step {
        &self.all[spot.body].steps[spot.position]
    }

    pub fn node(&self, spot: Spot) -> &'a Node {
        &self.all[spot.body].nodes[spot.position]
    }

    /// Where an exit of a step leads: to the step that it names, or else one down. `None` past the body's end.
    pub fn after(&self, from: Spot, exit: Option<&Name>) -> Option<Spot> {
        let below = Spot { position: from.position + 1, ..from };
        exit.map_or((below.position < self.all[from.body].steps.len()).then_some(below), |name| self.find(name))
    }

    /// Every step that a run can go to from this one.
    pub fn onward(&self, from: Spot) -> impl Iterator<Item = Spot> {
        self.step(from).exits().filter_map(move |exit| self.after(from, exit))
    }

    /// The bodies of a step, each with its first step.
    pub fn inside(&self, owner: Spot) -> impl Iterator<Item = (&Body<'a>, Spot)> {
        // They are in the order of their owners.
        let first = self.all.partition_point(|body| body.owner < Some(owner));
        let own = self.all[first..].iter().take_while(move |body| body.owner == Some(owner));
        own.zip((first..).map(|body| Spot { body, position: 0 }))
    }

    /// The step after which the results of a body can be read, if they can be read outside it at all.
    pub fn shown_after(&self, body: usize) -> Option<Spot> {
        let Body { kind, owner, .. } = &self.all[body];
        owner.filter(|owner| self.step(*owner).shows(*kind))
    }
}
