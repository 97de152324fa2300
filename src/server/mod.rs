//! The ways in over HTTP: the API and the console.

pub mod api;
pub mod console;
