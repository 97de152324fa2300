//! Keeping the store equal to its config tree: the loop, the commands that steer it, and how it stands.

mod advice;
mod commits;
mod control;
mod credentials;
mod outcome;
mod status;
mod syncer;

pub use control::*;
pub use credentials::*;
pub use outcome::*;
pub use status::*;
pub use syncer::start_syncing;
