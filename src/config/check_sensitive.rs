//! Follows each sensitive result through the payload, to a call that would take it to another host unasked.

use std::collections::HashSet;

use super::diagnostic::Report;
use super::positions::Positions;
use super::yaml::Node;
use crate::lang::{Expr, Path, Root, Template};
use crate::model::{Action, Call, ResultPath, Step, Workflow};

/// Each is followed through all steps, so their number bounds the work.
const MOST_FOLLOWED: usize = 100;

/// Where in the payload a sensitive result is.
#[derive(Clone, Copy)]
enum Place<'a> {
    At(&'a Path),
    Anywhere,
}

impl<'a> Place<'a> {
    /// What an expression computes cannot be told, so only one that selects counts.
    fn is_read_by(self, expr: &Expr) -> bool {
        expr.selection().is_some_and(|path| match self {
            Self::At(place) => path.reaches(place),
            Self::Anywhere => matches!(path.root(), Root::Current | Root::Payload) && path.is_whole_root(),
        })
    }

    /// Where it is sure to be in what a template makes of the payload.
    fn through(self, template: Option<&Template>) -> Option<Self> {
        template.map_or(Some(self), |it| it.exprs().iter().any(|expr| self.is_read_by(expr)).then_some(Self::Anywhere))
    }

    /// Where it is once the step has succeeded.
    fn after(self, step: &Step) -> Option<Self> {
        let merged = match (&step.result_path, self) {
            (ResultPath::Replace, _) => match &step.action {
                Action::Pass { input } => self.through(input.as_ref())?,
                Action::Choice { .. } | Action::WaitFor(_) | Action::WaitUntil(_) => self,
                _ => return None,
            },
            (ResultPath::At(over), Self::At(place)) if over == place => return None,
            _ => self,
        };
        merged.through(step.output.as_ref())
    }
}

pub(super) fn warn_of_stowaways(workflow: &Workflow, nodes: &[Node], report: &mut Report) {
    let steps = &workflow.steps;
    let positions = &Positions::new(steps);
    let after_success =
        |at: usize| steps[at].successors().into_iter().filter_map(move |exit| positions.after(at, exit));
    let after_failure = |at: usize| steps[at].fallbacks().filter_map(move |exit| positions.after(at, exit));
    let mut warned = HashSet::new();
    for (start, giver) in steps.iter().enumerate().filter(|(_, step)| step.sensitive.is_any()).take(MOST_FOLLOWED) {
        let hosts: Option<Vec<&str>> = giver.calls().map(|call| call.url.host()).collect();
        let place = match &giver.result_path {
            ResultPath::Replace => Some(Place::Anywhere),
            ResultPath::At(path) => Some(Place::At(path)),
            ResultPath::Drop => None,
        };
        let place = place.and_then(|place| place.through(giver.output.as_ref()));
        let Some((hosts, place)) = hosts.filter(|hosts| !hosts.is_empty()).zip(place) else { continue };
        let is_foreign =
            |call: &Call| call.sends_everything() && call.url.host().is_some_and(|it| !hosts.contains(&it));
        let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(after_success(start).map(|at| (at, place))));
        while let Some((at, place)) = pending.pop() {
            let Some(step) = steps.get(at).filter(|_| seen.insert(at)) else { continue };
            let is_sent = if let Action::Map(map) = &step.action {
                map.items.exprs().iter().any(|it| place.is_read_by(it))
            } else {
                true
            };
            if is_sent && step.calls().any(is_foreign) && warned.insert(at) {
                let (name, giver) = (&step.name, &giver.name);
                let message = format!(
                    "the step {name} would send the sensitive result of {giver} to another host, and so will fail; \
                     write input to say what it sends"
                );
                report.warning(nodes[at].place_of("name"), message);
            }
            pending.extend(after_failure(at).map(|next| (next, place)));
            pending
                .extend(place.after(step).into_iter().flat_map(|place| after_success(at).map(move |it| (it, place))));
        }
    }
}
