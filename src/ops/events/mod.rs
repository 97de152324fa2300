//! Events: taking them in, and the log of what has come of them.

mod clicks;
mod intake;
mod log;
mod refused;
mod replay;
mod request;

pub use log::{EventQuery, EventView, Upshot};
pub use refused::RefusedQuery;
pub(super) use refused::UnsavedRefusals;
pub use replay::{ReplayEntry, ReplayReport, ReplayRequest};
pub use request::{Incoming, idempotency_key};
