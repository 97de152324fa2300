//! The ways that a run can take through one workflow.

use std::ops::Range;

use crate::model::{Action, BodyKind, Call, Gate, Protocol, Repeat, Step};

/// The nodes are in reading order: the start, the steps, the `finally`, and then the ends that an edge leads to. A step
/// comes after its gate, and before its bodies, its end and its `undo`.
pub struct Flow<'a> {
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge>,
    /// Each before those inside it.
    pub enclosures: Vec<Enclosure>,
}

/// A body other than the workflow's own.
pub struct Enclosure {
    pub kind: BodyKind,
    /// Not yet escaped.
    pub title: String,
    /// The node of the step that has it, or the start.
    pub owner: usize,
    /// 1 for one that no other is around.
    pub depth: usize,
    /// With those of the bodies inside it.
    pub nodes: Range<usize>,
}

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Start,
    /// The wait for approval before a step.
    Gate(&'a Step),
    Step(&'a Step),
    /// Where the bodies of a step come together.
    End(&'a Step),
    Completed,
    /// Only gates and `fail` steps lead here. That any step's failure can end the run is not drawn.
    Failed,
}

pub struct Edge {
    /// Positions in [`Flow::nodes`]. An edge can lead backwards, or to where it starts.
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
    /// Text from the config, not yet escaped. It is empty for a plain edge, and may be long.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EdgeKind {
    /// To the step below or the end, or through a gate.
    Next,
    Goto,
    /// A `when`, the `default`, or the way past a step whose `if` is false.
    Choice,
    /// Taken after a failure: a `catch`, a rejection, an expiry.
    Failure,
    /// From a step to its `undo`.
    Undo,
}

impl Edge {
    /// Whether a run takes it only when something has gone wrong.
    pub fn is_failure(&self) -> bool {
        matches!(self.kind, EdgeKind::Failure | EdgeKind::Undo)
    }
}

impl Node<'_> {
    pub fn title(&self) -> &str {
        match self {
            Self::Start => "start",
            Self::Gate(_) => "approval",
            Self::Step(step) => &step.name,
            Self::End(_) => "end",
            Self::Completed => "completed",
            Self::Failed => "failed",
        }
    }

    /// A second line, on what the node does. It is not yet escaped, and may be empty or long.
    pub fn detail(&self) -> String {
        let limit = |limit: Option<_>| limit.map(|limit| format!("within {limit}"));
        let parts = match self {
            Self::Start | Self::Completed | Self::Failed => [None, None],
            Self::End(step) => [Some(format!("of {}", step.name)), None],
            Self::Gate(step) => step.gate.as_ref().map_or([None, None], |Gate { terms, timeout }| {
                let people = (terms.count > 1).then(|| format!("by {} people", terms.count));
                let condition = terms.r#if.as_ref().map(|condition| format!("if {condition}"));
                [people.into_iter().chain(limit(*timeout)).reduce(|first, second| first + " " + &second), condition]
            }),
            Self::Step(Step {
                action: Action::Call(Call { connection, url, repeat, protocol: Protocol::Http { method, .. }, .. }),
                ..
            }) => {
                let verb = match repeat {
                    None => "",
                    Some(Repeat::Poll(_)) => "poll ",
                    Some(Repeat::Pages(_)) => "pages of ",
                };
                [
                    Some(format!("{verb}{method}")),
                    connection.as_deref().map(Into::into).or(url.host().map(without_usual_port)),
                ]
            }
            Self::Step(step) => {
                let more = match &step.action {
                    Action::Call(Call { protocol: Protocol::Grpc(Some(method)), .. }) => Some(method.name.clone()),
                    Action::Parallel(branches) => {
                        Some(branches.iter().map(|it| &*it.name).collect::<Vec<_>>().join(", "))
                    }
                    Action::Map(map) => Some(map.items.to_string()),
                    Action::WaitFor(delay) => Some(delay.to_string()),
                    Action::WaitUntil(path) => Some(format!("until {path}")),
                    Action::Callback { timeout, .. } => limit(*timeout),
                    Action::Await { rule, .. } => Some(rule.to_string()),
                    Action::Child { workflow, .. } => Some(workflow.to_string()),
                    Action::Group(group) => limit(group.timeout),
                    Action::Call(_) | Action::Choice { .. } | Action::Pass { .. } | Action::Fail { .. } => None,
                };
                [Some(step.r#type().to_string()), more]
            }
        };
        parts.into_iter().flatten().collect::<Vec<String>>().join(" ")
    }
}

fn without_usual_port(host: &str) -> String {
    host.strip_suffix(":443").or(host.strip_suffix(":80")).unwrap_or(host).into()
}
