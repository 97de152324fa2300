//! What expressions name: each variable must have a value where it stands, and each step must exist.

use std::collections::HashSet;
use std::ops::Range;

use super::diagnostic::{Position, Report};
use super::nesting::{Nesting, is_callback};
use super::yaml::Node;
use super::{locate, outline};
use crate::base::suggestion;
use crate::lang::{Condition, Expr, Flaw, Root, Use, Variable};
use crate::model::{Site, Stage, Step};

/// Among more steps, a misspelt name gets no hint.
const MOST_SUGGESTED: usize = 300;
const ONLY_IN_A_MATCH: &str = "incoming has a value only in a match";

/// The names of a workflow's steps, also of those that have some error.
#[derive(Default)]
pub(super) struct Names {
    steps: HashSet<String>,
    gates: HashSet<String>,
    callbacks: HashSet<String>,
}

impl Names {
    pub fn of(steps: &[&Node]) -> Self {
        let names = |is_wanted: fn(&Node) -> bool| {
            steps
                .iter()
                .filter(|step| is_wanted(step))
                .filter_map(|step| Some(step.get("name")?.text()?.into()))
                .collect()
        };
        Self {
            steps: names(|_| true),
            gates: names(|step| {
                let flag = step.get("requires_approval").and_then(Node::text);
                flag.is_some_and(|it| !it.eq_ignore_ascii_case("false"))
                    || step.fields().iter().any(|it| it.key == "approval")
            }),
            callbacks: names(is_callback),
        }
    }
}

/// An expression, and the node of the field in which it is written.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    expr: &'a Expr,
    node: &'a Node,
}

impl<'a> Written<'a> {
    pub fn at(site: &Site<'a>, step: &'a Node) -> Self {
        Self { expr: site.expr, node: outline::field_of(step, site.branch, site.field).map_or(step, |it| &it.value) }
    }

    fn place(self, span: Option<&Range<usize>>, report: &Report) -> Position {
        let text = self.expr.to_string();
        locate::in_expression(self.node, (&text, 0), span.unwrap_or(&(0..text.len())), report.source)
    }

    pub fn error(self, span: Option<&Range<usize>>, message: String, report: &mut Report) {
        if !report.is_full() {
            report.error(self.place(span, report), message);
        }
    }

    /// Returns whether it names only variables and these aliases. If not, its other faults may only follow from that.
    fn check_names(self, aliases: &[&str], report: &mut Report) -> bool {
        let Some(Flaw { span, message }) = self.expr.unknown_name(aliases) else { return true };
        self.error(Some(&span), message, report);
        false
    }

    /// The checks that hold wherever it stands.
    fn check_itself(self, report: &mut Report) {
        match self.expr {
            Expr::Cel(program) => {
                program.unknown_fields().for_each(|Flaw { span, message }| self.error(Some(&span), message, report));
                for Flaw { span, message } in program.doubtful_divisions().into_iter().take(report.room_for_warnings())
                {
                    report.warning(self.place(Some(&span), report), message);
                }
            }
            Expr::Comparison(it) => {
                it.foregone().into_iter().for_each(|problem| self.error(None, problem, report));
                it.doubt().into_iter().for_each(|doubt| report.warning(self.place(None, report), doubt));
            }
            Expr::Path(_) => {}
        }
    }
}

/// When something is decided that is outside a run's steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// Before the event is stored.
    Arrival,
    Creation,
    /// It can read `run` too.
    Reply,
    /// It can read `incoming` too.
    Cancel,
}

/// For the expressions of a field that is decided before a run starts.
pub(super) fn check_before_run<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    holder: &Node,
    field: &str,
    moment: Moment,
    report: &mut Report,
) {
    let (node, why) =
        (holder.get(field).unwrap_or(holder), "has no value here, since this is decided before a run starts");
    for written in exprs.into_iter().map(|expr| Written { expr, node }) {
        if !written.check_names(&[], report) {
            continue;
        }
        written.check_itself(report);
        match written.expr.path().map(|path| (path, path.root())) {
            None | Some((_, Root::Current)) => {}
            Some(_) if matches!(field, "event_type" | "split") => {
                written.error(None, "there is no run yet, so the path must start with a single $".into(), report);
            }
            Some((_, Root::Payload | Root::Input | Root::EventType)) => {}
            Some((path, _)) => written.error(None, format!("{path} {why}"), report),
        }
        for Use { variable, span, keys } in written.expr.uses() {
            let message = match (variable, keys.first().map(|(key, _)| *key), field) {
                (Variable::Event, Some("type"), "event_type") => "event.type is what this decides".into(),
                (Variable::Event, Some("id"), _) if moment == Moment::Arrival => {
                    "event.id has no value here, since this is decided before the event is stored".into()
                }
                (Variable::Input | Variable::Event | Variable::Now, ..) => continue,
                (Variable::Run, ..) if moment == Moment::Reply => continue,
                (Variable::Incoming, ..) if moment == Moment::Cancel => continue,
                (Variable::Incoming, ..) => format!("{ONLY_IN_A_MATCH}; here the event's payload is input"),
                _ if moment == Moment::Cancel => {
                    format!("{variable} has no value here, since a queued run has only its input")
                }
                (Variable::Payload, ..) => format!("payload {why}; write input"),
                _ => format!("{variable} {why}"),
            };
            written.error(Some(&span), message, report);
        }
    }
}

/// For a condition of a connection, which knows nothing of the runs that call through it.
pub(super) fn check_on_response(condition: Option<&Condition>, holder: &Node, field: &str, report: &mut Report) {
    let (node, why) = (holder.get(field).unwrap_or(holder), "a connection's conditions read only response and now");
    for written in condition.into_iter().flat_map(Condition::exprs).map(|expr| Written { expr, node }) {
        if written.expr.as_program().is_none() {
            written.error(None, format!("{why}, so a path has no value here"), report);
        } else if written.check_names(&[], report) {
            written.check_itself(report);
            let others =
                written.expr.uses().into_iter().filter(|it| !matches!(it.variable, Variable::Response | Variable::Now));
            others.for_each(|it| {
                written.error(Some(&it.span), format!("{} has no value here; {why}", it.variable), report)
            });
        }
    }
}

/// `nesting` is that of the step, and `inner` that of its calls and bodies.
pub(super) fn check_step(
    step: &Step,
    node: &Node,
    names: &Names,
    [nesting, inner]: [&Nesting; 2],
    report: &mut Report,
) {
    if report.is_full() {
        return;
    }
    for site in step.sites() {
        let written = Written::at(&site, node);
        let nesting = if matches!(site.stage, Stage::Request | Stage::Response) { inner } else { nesting };
        if !written.check_names(&nesting.aliases, report) {
            continue;
        }
        written.check_itself(report);
        match site.expr.path().map(|path| path.root()) {
            Some(Root::Index) if !nesting.has_item => {
                written.error(None, "$$.index has a value only in a map's request or steps".into(), report);
            }
            Some(Root::CallbackUrl(name) | Root::CallbackToken(name)) if !names.callbacks.contains(name) => {
                let hint = suggestion(name, names.callbacks.iter().map(String::as_str));
                written.error(None, format!("there is no callback step {name:?}{hint}"), report);
            }
            Some(Root::CallbackUrl(name) | Root::CallbackToken(name)) if !nesting.has_callback(name) => {
                let rule = if nesting.is_cleanup {
                    "an undo or a finally can name only its own, since what it cleans up takes no more callbacks"
                } else {
                    "it must stand directly in this body, or directly in one around it"
                };
                written.error(None, format!("the callback step {name} is out of reach; {rule}"), report);
            }
            _ => {}
        }
        for Use { variable, span, keys } in site.expr.uses() {
            let (span, message) = match (variable, keys.first()) {
                (Variable::Item | Variable::Index, _) if !nesting.has_item => {
                    (span, format!("{variable} has a value only in a map's call or steps"))
                }
                (Variable::Outcome, _) if !nesting.has_outcome => {
                    (span, "outcome has a value only in a finally".into())
                }
                (Variable::Incoming, _) if site.field != "match" => {
                    (span, format!("{ONLY_IN_A_MATCH}; the event that a step has awaited is steps.NAME"))
                }
                (Variable::Response, _) if site.stage != Stage::Response => {
                    let fields = "succeed_if, result, retry.if, poll and pages";
                    (span, format!("response has a value only in a call's {fields}; a step's result is steps.NAME"))
                }
                (Variable::Steps | Variable::Approvals, Some((name, span))) if !names.steps.contains(*name) => {
                    let dashed = site.expr.as_program().and_then(|program| program.dashed_key_at(span));
                    let hint = || {
                        suggestion(
                            name,
                            names.steps.iter().filter(|_| names.steps.len() <= MOST_SUGGESTED).map(String::as_str),
                        )
                    };
                    let unknown = || (span.clone(), format!("there is no step {name:?}{}", hint()));
                    dashed.map_or_else(unknown, |flaw| (flaw.span, flaw.message))
                }
                (Variable::Approvals, Some((name, span))) if !names.gates.contains(*name) => {
                    (span.clone(), format!("the step {name} requires no approval"))
                }
                _ => continue,
            };
            written.error(Some(&span), message, report);
        }
    }
}
