//! The ways that a run can take through one workflow.

use crate::model::{Action, Call, Catch, ErrorType, Failure, Name, Next, OnFailure, Protocol, Repeat, Step, Workflow};

/// The nodes are in reading order: the start, each step after its gate, and then the ends that an edge leads to.
pub struct Flow<'a> {
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Start,
    /// The wait for approval before a step.
    Gate(&'a Step),
    Step(&'a Step),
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
}

impl<'a> Flow<'a> {
    pub fn of(workflow: &'a Workflow) -> Self {
        let mut nodes = vec![Node::Start];
        let mut entries = Vec::new();
        for step in &workflow.steps {
            entries.push(nodes.len());
            nodes.extend(step.gate.is_some().then_some(Node::Gate(step)).into_iter().chain([Node::Step(step)]));
        }
        entries.push(nodes.len());
        let mut wiring = Wiring { workflow, entries, edges: Vec::new() };
        wiring.add(0, wiring.entries[0], EdgeKind::Next, "");
        (0..workflow.steps.len()).for_each(|position| wiring.connect(position));

        let ends = [(wiring.completed(), Node::Completed), (wiring.failed(), Node::Failed)];
        let mut edges = wiring.edges;
        for (place, end) in ends {
            let arrivals = edges.iter_mut().filter(|edge| edge.to == place).map(|edge| edge.to = nodes.len()).count();
            nodes.extend((arrivals > 0).then_some(end));
        }
        Self { nodes, edges }
    }
}

impl Node<'_> {
    pub fn title(&self) -> &str {
        match self {
            Self::Start => "start",
            Self::Gate(_) => "approval",
            Self::Step(step) => &step.name,
            Self::Completed => "completed",
            Self::Failed => "failed",
        }
    }

    /// A second line, on what the node does. It is not yet escaped, and may be empty or long.
    pub fn detail(&self) -> String {
        let limit = |limit: Option<_>| limit.map(|limit| format!("within {limit}"));
        let parts = match self {
            Self::Start | Self::Completed | Self::Failed => [None, None],
            Self::Gate(step) => [limit(step.gate.as_ref().and_then(|gate| gate.timeout)), None],
            Self::Step(Step {
                action: Action::Call(Call { url, repeat, protocol: Protocol::Http { method, .. }, .. }),
                ..
            }) => {
                let verb = match repeat {
                    None => "",
                    Some(Repeat::Poll(_)) => "poll ",
                    Some(Repeat::Pages(_)) => "pages of ",
                };
                [Some(format!("{verb}{method}")), url.host().map(without_usual_port)]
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
                    Action::Child { workflow, .. } => Some(workflow.to_string()),
                    Action::Call(_)
                    | Action::Group(_)
                    | Action::Choice { .. }
                    | Action::Pass { .. }
                    | Action::Fail { .. } => None,
                };
                [Some(step.r#type().to_string()), more]
            }
        };
        parts.into_iter().flatten().collect::<Vec<String>>().join(" ")
    }
}

struct Wiring<'a> {
    workflow: &'a Workflow,
    /// For each step the node that a run arrives at, which is its gate if it has one. The last is for the end.
    entries: Vec<usize>,
    edges: Vec<Edge>,
}

impl Wiring<'_> {
    fn completed(&self) -> usize {
        self.entries[self.workflow.steps.len()]
    }

    fn failed(&self) -> usize {
        self.completed() + 1
    }

    fn entry(&self, step: &Name) -> usize {
        self.workflow.position(step).map_or(self.completed(), |position| self.entries[position])
    }

    fn add(&mut self, from: usize, to: usize, kind: EdgeKind, label: impl Into<String>) {
        self.edges.push(Edge { from, to, kind, label: label.into() });
    }

    fn connect(&mut self, position: usize) {
        let step = &self.workflow.steps[position];
        let (gate, node) = (self.entries[position], self.entries[position + 1] - 1);
        let (onward, kind) = match &step.next {
            Next::End => (self.completed(), EdgeKind::Next),
            Next::Goto(target) => (self.entry(target), EdgeKind::Goto),
            Next::Below => (self.entries[position + 1], EdgeKind::Next),
        };
        let goes_on = step.on_failure == OnFailure::Continue;
        if let Some(condition) = &step.condition {
            self.add(gate, self.entries[position + 1], EdgeKind::Choice, format!("skip unless {condition}"));
        }
        if let Some(approval) = &step.gate {
            self.add(gate, node, EdgeKind::Next, "approved");
            let expiry = approval.timeout.map(|_| (ErrorType::Timeout, "expired"));
            for (r#type, label) in [(ErrorType::Rejected, "rejected")].into_iter().chain(expiry) {
                let catch = step.catch.iter().find(|catch| catch.takes(&Failure::new(r#type, "")));
                let uncaught = if goes_on { onward } else { self.failed() };
                self.add(gate, catch.map_or(uncaught, |catch| self.entry(&catch.goto)), EdgeKind::Failure, label);
            }
        }
        match &step.action {
            Action::Choice { choices, default } => {
                for choice in choices {
                    self.add(node, self.entry(&choice.goto), EdgeKind::Choice, choice.when.to_string());
                }
                if let Some(default) = default {
                    self.add(node, self.entry(default), EdgeKind::Choice, "otherwise");
                } else if goes_on {
                    self.add(node, onward, EdgeKind::Failure, "otherwise");
                }
            }
            Action::Fail { .. } if step.catch.iter().any(|catch| errors(catch).contains(&"all".into())) => {}
            Action::Fail { .. } => self.add(node, if goes_on { onward } else { self.failed() }, EdgeKind::Failure, ""),
            _ => self.add(node, onward, kind, if goes_on { "even if it fails" } else { "" }),
        }
        // Past its gate, a step meets a rejection only if a child hands one up or a `fail` step raises one again.
        let can_be_rejected = matches!(step.action, Action::Child { .. } | Action::Fail { .. });
        for catch in &step.catch {
            let mut errors = errors(catch);
            errors.retain(|error| can_be_rejected || error != ErrorType::Rejected.as_str());
            if !errors.is_empty() {
                self.add(node, self.entry(&catch.goto), EdgeKind::Failure, format!("catch {}", errors.join(", ")));
            }
        }
    }
}

fn without_usual_port(host: &str) -> String {
    host.strip_suffix(":443").or(host.strip_suffix(":80")).unwrap_or(host).into()
}

fn errors(catch: &Catch) -> Vec<String> {
    catch.errors.iter().map(ToString::to_string).collect()
}
