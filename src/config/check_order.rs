//! Each step that an expression names must be able to have run before it, in a body that it can see.

use std::collections::{HashSet, VecDeque};
use std::iter::successors;

use super::bodies::{Bodies, Spot};
use super::check_uses::Written;
use super::diagnostic::Report;
use crate::lang::{Use, Variable};
use crate::model::{BodyKind, Site, Stage};

/// How many steps the check may pass over in one workflow. What is left after that is let through.
const MOST_WALKED: usize = 5_000_000;

struct Order<'a> {
    bodies: &'a Bodies<'a>,
    room: usize,
}

/// For a workflow in which every name is known to be that of a step.
pub(super) fn check_order(bodies: &Bodies, report: &mut Report) {
    let mut order = Order { bodies, room: MOST_WALKED };
    for (reader, step, node) in bodies.steps() {
        for site in step.sites() {
            for Use { variable, keys, .. } in site.expr.uses() {
                let (Variable::Steps | Variable::Approvals, Some((name, span))) = (variable, keys.first()) else {
                    continue;
                };
                if let Some(named) = bodies.find(name).filter(|named| !order.can_read(reader, &site, variable, *named))
                {
                    Written::at(&site, node).error(Some(span), order.complaint(reader, &site, named), report);
                }
            }
        }
    }
}

impl Order<'_> {
    /// The step, and then each one around it after which its result can be read.
    fn showing(&self, named: Spot) -> impl Iterator<Item = Spot> + use<'_> {
        successors(Some(named), |spot| self.bodies.shown_after(spot.body))
    }

    fn can_read(&mut self, reader: Spot, site: &Site, variable: Variable, named: Spot) -> bool {
        let showing: Vec<Spot> = self.showing(named).collect();
        // Going outwards: the step that the expression stands in or under, and in which of its bodies.
        let (mut at, mut within) = (reader, None);
        loop {
            if let Some(&shown) = showing.iter().find(|shown| shown.body == at.body) {
                let is_own_gate = variable == Variable::Approvals && named == at;
                let is_done = match within {
                    None => site.stage == Stage::End || (is_own_gate && site.field != "if"),
                    Some(BodyKind::Steps) => is_own_gate,
                    Some(BodyKind::Finally) => is_own_gate || named != at,
                    Some(BodyKind::Undo) => true,
                };
                if (shown == at && is_done) || self.leads(shown, at) {
                    return true;
                }
            }
            let body = &self.bodies.all[at.body];
            let Some(owner) = body.owner else {
                return body.kind == BodyKind::Finally && showing.last().is_some_and(|shown| shown.body == 0);
            };
            (at, within) = (owner, Some(body.kind));
        }
    }

    /// For two steps of one body.
    fn leads(&mut self, from: Spot, to: Spot) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), VecDeque::from([from]));
        while let Some(at) = pending.pop_front() {
            self.room = self.room.saturating_sub(1);
            for next in self.bodies.onward(at) {
                if next == to || self.room == 0 {
                    return true;
                }
                pending.extend(seen.insert(next.position).then_some(next));
            }
        }
        false
    }

    fn complaint(&self, reader: Spot, site: &Site, named: Spot) -> String {
        let (bodies, name) = (self.bodies, &self.bodies.step(named).name);
        let outermost = self.showing(named).last().unwrap_or(named).body;
        if successors(Some(reader), |at| bodies.all[at.body].owner).any(|at| at.body == outermost) {
            let hint = if named == reader && site.stage == Stage::Response { "; write response.body" } else { "" };
            return format!("the step {name} cannot have run before this{hint}");
        }
        let body = &bodies.all[outermost];
        match (body.kind, body.owner.map(|owner| &bodies.step(owner).name)) {
            (BodyKind::Steps, Some(map)) => {
                format!(
                    "the step {name} runs for each item of {map}, and cannot be read outside it; read that map's result"
                )
            }
            (kind, Some(owner)) => {
                format!("the step {name} is in the {kind} of {owner}, and cannot be read outside it")
            }
            (kind, None) => format!("the step {name} is in the workflow's {kind}, and cannot be read outside it"),
        }
    }
}
