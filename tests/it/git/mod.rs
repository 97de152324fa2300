//! Syncing from real repositories, with commits that the real `git` has signed.

mod bootstrap;
mod branches;
mod example;
mod export;
mod faults;
mod forges;
mod merges;
mod plans;
pub mod repository;
mod revisions;
mod settings;
mod signers;
#[cfg(feature = "system-tests")]
pub mod system;
mod triggers;
mod unread;
