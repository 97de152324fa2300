//! A config as nodes and edges, for `hookwright graph` and the console to draw. No I/O.

mod flow;
mod mermaid;
mod overview;

pub use flow::{Edge, EdgeKind, Flow, Node};
pub use mermaid::Chart;
