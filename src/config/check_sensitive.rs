//! Follows each sensitive result through the payload, to a call that would take it to another host unasked.

use std::collections::HashSet;

use super::bodies::{Bodies, Spot};
use super::diagnostic::Report;
use crate::lang::{Expr, Path, Root, Template};
use crate::model::{Action, BodyKind, Call, ResultPath, Step};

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

    /// Where it is in what the step takes for each call or body: the payload, or for a map an item.
    fn handed_to(self, step: &Step) -> Option<Self> {
        let Action::Map(map) = &step.action else { return Some(self) };
        map.items.exprs().iter().any(|it| self.is_read_by(it)).then_some(Self::Anywhere)
    }

    /// Where it is in the first payload of the step's body, or of that branch's.
    fn inside(self, step: &Step, branch: Option<usize>) -> Option<Self> {
        match &step.body(branch.unwrap_or(0) as u32)?.input {
            None => self.handed_to(step),
            // There `$` is the item.
            Some(_) if matches!(step.action, Action::Map(_)) => None,
            Some(input) => self.through(Some(input)),
        }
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

/// A result is followed into the bodies of later steps, but not out of its own.
pub(super) fn warn_of_stowaways(bodies: &Bodies, report: &mut Report) {
    let after_success =
        |at: Spot| bodies.step(at).successors().into_iter().filter_map(move |exit| bodies.after(at, exit));
    let after_failure = |at: Spot| bodies.step(at).fallbacks().filter_map(move |exit| bodies.after(at, exit));
    let mut warned = HashSet::new();
    for (start, giver, _) in bodies.steps().filter(|(_, step, _)| step.sensitive.is_any()).take(MOST_FOLLOWED) {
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
            if !seen.insert(at) {
                continue;
            }
            let step = bodies.step(at);
            if place.handed_to(step).is_some() && step.calls().any(is_foreign) && warned.insert(at) {
                let (name, giver) = (&step.name, &giver.name);
                let message = format!(
                    "the step {name} would send the sensitive result of {giver} to another host, and so will fail; \
                     write input to say what it sends"
                );
                report.warning(bodies.node(at).place_of("name"), message);
            }
            let own = bodies.inside(at).filter(|(body, _)| body.kind == BodyKind::Steps);
            pending.extend(own.filter_map(|(body, first)| Some((first, place.inside(step, body.branch)?))));
            pending.extend(after_failure(at).map(|next| (next, place)));
            pending
                .extend(place.after(step).into_iter().flat_map(|place| after_success(at).map(move |it| (it, place))));
        }
    }
}
