//! The type checker. It follows types from a workflow's event, through each call's answer, into later requests and
//! conditions. It is gradual: what it does not know, it lets through.

mod address;
mod api;
mod calls;
mod checker;
mod describe;
mod document;
mod expr;
mod finding;
mod fit;
mod flow;
mod functions;
mod inquiry;
mod lookup;
mod matching;
mod memo;
mod operation;
mod payload;
mod proto;
mod request;
mod schema;
mod select;
mod shape;
mod steps;
mod variables;
mod world;

pub use api::{Apis, Sent};
pub use checker::Checker;
pub use document::{Document, Documents, split_pointer};
pub use finding::{Finding, Mark, Place};
pub use inquiry::{CURSOR, Choice, ChoiceKind, Question};
#[cfg(test)]
pub use variables::envelope_fields;
pub use world::World;
