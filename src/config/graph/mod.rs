//! A config as nodes and edges, for `hookwright graph` and the console to draw. No I/O.

mod flow;
mod mermaid;
mod overview;
mod wiring;

pub use flow::{Edge, EdgeKind, Enclosure, Flow, Node};
pub use mermaid::Chart;
