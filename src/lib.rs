//! hookwright is a program, not a library: this crate's only public item is its entry point.
//!
//! `docs/architecture.md` has the map of the modules and the invariants that hold between them.

mod base;
mod calls;
mod cli;
mod config;
mod daemon;
mod engine;
mod lang;
mod lsp;
mod model;
mod ops;
mod plan;
mod rehearsal;
mod runtime;
mod server;
mod settings;
mod store;
mod tree;
mod types;

pub use cli::main;
