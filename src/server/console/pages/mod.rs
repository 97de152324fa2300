//! One function for each page.

mod hooks;
mod overview;
mod revisions;
mod run;
mod runs;

pub use hooks::{hook, hooks};
pub use overview::overview;
pub use revisions::{refusals, revision, revisions};
pub use run::{run, run_data};
pub use runs::runs;
