//! Flowcharts in Mermaid's syntax. Nodes go by number, and all that comes from a config stays text.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Flow, Node};
use crate::model::StepType;

/// Mermaid's default `maxEdges` and `maxTextSize`, past which it draws nothing.
const MOST_EDGES: usize = 500;
const MOST_TEXT: usize = 50_000;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Box,
    Terminal,
    Decision,
    Gate,
    Subroutine,
    Flag,
}

/// Only outlines are coloured, so that a chart suits both a light and a dark page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Good,
    Bad,
    Attention,
    Faint,
}

impl Tone {
    fn class(self) -> (&'static str, &'static str) {
        match self {
            Self::Good => ("good", "stroke:#2da44e,stroke-width:2px"),
            Self::Bad => ("bad", "stroke:#e5534b,stroke-width:2px"),
            Self::Attention => ("attention", "stroke:#d4a72c,stroke-width:2px"),
            Self::Faint => ("faint", "stroke-dasharray:4 4"),
        }
    }
}

pub struct Chart {
    direction: &'static str,
    /// The nodes, and the subgraphs around them.
    lines: Vec<String>,
    nodes: usize,
    /// How many subgraphs are open.
    depth: usize,
    edges: Vec<String>,
    tones: BTreeMap<Tone, Vec<String>>,
}

impl Chart {
    pub(super) fn new(direction: &'static str) -> Self {
        Self { direction, lines: Vec::new(), nodes: 0, depth: 0, edges: Vec::new(), tones: BTreeMap::new() }
    }

    pub fn of_flow(flow: &Flow) -> Self {
        let mut chart = Self::new("TD");
        let (mut enclosures, mut ends) = (flow.enclosures.iter().enumerate().peekable(), Vec::new());
        for (position, node) in flow.nodes.iter().enumerate() {
            while let Some((number, it)) = enclosures.next_if(|(_, it)| it.nodes.start == position) {
                chart.line(format!("subgraph b{number}[\"{}\"]", label(&[&it.title])));
                chart.depth += 1;
                ends.push(it.nodes.end);
            }
            let (shape, tone) = match node {
                Node::Start | Node::End(_) => (Shape::Terminal, None),
                Node::Completed => (Shape::Terminal, Some(Tone::Good)),
                Node::Failed => (Shape::Terminal, Some(Tone::Bad)),
                Node::Gate(_) => (Shape::Gate, Some(Tone::Attention)),
                Node::Step(step) if step.r#type() == StepType::Choice => (Shape::Decision, None),
                Node::Step(step) if step.r#type() == StepType::Workflow => (Shape::Subroutine, None),
                Node::Step(_) => (Shape::Box, None),
            };
            chart.node(shape, tone, &[node.title(), &node.detail()]);
            while ends.pop_if(|end| *end == position + 1).is_some() {
                chart.depth -= 1;
                chart.line("end".into());
            }
        }
        for edge in &flow.edges {
            chart.edge(edge.from, edge.to, edge.is_failure(), &[&edge.label]);
        }
        chart
    }

    fn line(&mut self, text: String) {
        self.lines.push("    ".repeat(self.depth) + &text);
    }

    /// Returns the node's number.
    pub(super) fn node(&mut self, shape: Shape, tone: Option<Tone>, lines: &[&str]) -> usize {
        let (open, close) = match shape {
            Shape::Box => ("[", "]"),
            Shape::Terminal => ("([", "])"),
            Shape::Decision => ("{", "}"),
            Shape::Gate => ("{{", "}}"),
            Shape::Subroutine => ("[[", "]]"),
            Shape::Flag => (">", "]"),
        };
        let number = self.nodes;
        self.nodes += 1;
        self.line(format!("n{number}{open}\"{}\"{close}", label(lines)));
        if let Some(tone) = tone {
            self.tones.entry(tone).or_default().push(format!("n{number}"));
        }
        number
    }

    pub(super) fn edge(&mut self, from: usize, to: usize, dotted: bool, lines: &[&str]) {
        let (arrow, label) = (if dotted { "-.->" } else { "-->" }, label(lines));
        let label = if label.is_empty() { label } else { format!("|\"{label}\"|") };
        self.edges.push(format!("n{from} {arrow}{label} n{to}"));
    }

    pub fn mermaid(&self) -> String {
        let classes = self.tones.iter().flat_map(|(tone, nodes)| {
            let (name, style) = tone.class();
            [format!("classDef {name} {style}"), format!("class {} {name}", nodes.join(","))]
        });
        let lines = self.lines.iter().chain(&self.edges).cloned().chain(classes);
        lines.fold(format!("flowchart {}\n", self.direction), |text, line| text + "    " + &line + "\n")
    }

    /// Which of Mermaid's limits the chart is past, if any.
    pub fn excess(&self) -> Option<String> {
        if self.edges.len() > MOST_EDGES {
            return Some(format!("{MOST_EDGES} edges (maxEdges)"));
        }
        (self.mermaid().encode_utf16().count() > MOST_TEXT).then(|| format!("{MOST_TEXT} characters (maxTextSize)"))
    }
}

fn label(lines: &[&str]) -> String {
    lines.iter().filter(|line| !line.is_empty()).map(|line| escape(line)).collect::<Vec<_>>().join("<br>")
}

/// Inside its quotes a label is still read as HTML, Markdown, formulas and icon names. So only what is inert in all
/// of them stays as it is, and the rest becomes character codes.
fn escape(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let mut escaped = String::new();
    for (position, &c) in characters.iter().enumerate() {
        let (before, after) = (characters[..position].last(), characters.get(position + 1));
        let is_in_word = [before, after].iter().all(|side| side.is_some_and(|c| c.is_alphanumeric()));
        let is_inert = match c {
            // Mermaid takes `direction LR` for a statement wherever it stands.
            ' ' => !escaped.ends_with("direction"),
            '$' => before != Some(&'$') && after != Some(&'$'),
            '.' => after.is_some_and(|c| *c != ' ') && !escaped.ends_with("www"),
            '_' | '-' => is_in_word,
            ',' | '/' | '=' | '!' | '?' | '\'' | '(' => true,
            ')' => !before.is_some_and(char::is_ascii_digit),
            _ => c.is_alphanumeric(),
        };
        if is_inert {
            escaped.push(c);
        } else if c.is_control() {
            escaped += &escape(&c.escape_default().to_string());
        } else {
            let _ = write!(escaped, "#{};", u32::from(c));
        }
    }
    escaped
}
