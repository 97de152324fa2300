//! Keeping the store equal to its trees: the loop, the commands that steer it, and how it stands.
//!
//! The scheduler has each origin fetched, and then gives each tree in it to its syncer. That reads an offer, finds the
//! trees that must change with it, and applies them.

mod advice;
mod agenda;
mod commits;
mod companions;
mod control;
mod credentials;
mod fetch;
mod outcome;
mod reading;
mod record;
mod scheduler;
mod status;
mod syncer;
mod syncing;

pub use control::*;
pub use credentials::*;
pub use record::*;
pub use scheduler::start_syncing;
pub use status::*;
pub use syncing::Syncing;
