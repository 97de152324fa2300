//! One function for each page.

mod approvals;
mod calls;
mod connections;
mod deliveries;
mod event;
mod events;
mod gate;
mod hooks;
mod overview;
mod replay;
mod revisions;
mod run;
mod runs;
mod search;
mod selection;
mod sync;
mod trees;
mod workflow;
mod workflows;

pub use approvals::{APPROVALS, approvals};
pub use calls::{call_body, calls};
pub use connections::connections;
pub use deliveries::{DEAD, dead_deliveries};
pub use event::{event, event_data};
pub use events::{event_query, events, refused_events, send_event};
pub use gate::gate_request;
pub use hooks::{hook, hooks, stops_by_deleting};
pub use overview::overview;
pub use replay::replay_report;
pub use revisions::{refusals, revision, revisions};
pub use run::{run, run_data, run_test};
pub use runs::runs;
pub use selection::{LARGEST_SELECTION, selection};
pub use trees::{tree, trees};
pub use workflow::{workflow, workflow_named};
pub use workflows::workflows;
