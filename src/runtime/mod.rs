//! Carries out what the engine and the hooks decide: transactions, calls, timers and the drain.
//!
//! [`Core`] is synchronous and is told the time, so tests can drive it on a virtual clock. [`Writer`] gives it a
//! thread, a real clock and a real network.

mod call;
mod concurrency;
mod core;
mod credentials;
mod cron;
mod damage;
mod dialer;
mod dispatch;
mod follow_up;
mod former_secrets;
mod frames;
mod identity;
mod intake;
mod listening;
mod log;
mod metrics;
mod outbox;
mod pacing;
mod pump;
mod queues;
mod redrive;
mod retention;
mod runs;
mod secret_folder;
mod secrets;
mod sharing;
#[cfg(test)]
mod simulation;
mod slots;
mod snapshot;
mod starting;
mod subscriptions;
mod turns;
mod turnstile;
mod vault;
mod work;
mod workers;
mod writer;

pub use self::core::{Core, Job, Setup};
pub use call::{Call, End};
pub use credentials::check_credentials;
pub use identity::{CLAIMS, NewSigningKey, signing_key};
pub use intake::{Accepted, Matched, NewEvent};
pub use log::Log;
pub use metrics::Metrics;
pub use pacing::Permit;
pub use runs::NewRun;
pub use secret_folder::SecretFolder;
pub use secrets::{SecretSource, Secrets};
pub use snapshot::{Catalog, Snapshot, token_hash};
pub use starting::{Replay, Taker, why_not};
pub use vault::{Vault, read_age_key};
pub use work::Work;
pub use workers::Workers;
pub use writer::Writer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::base::{Error, Result, Time};

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

pub fn without_panics<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action))
        .unwrap_or_else(|_| Err(Error::internal("hookwright has a fault; its log says where")))
}

fn shutting_down() -> Error {
    Error::unavailable("hookwright is shutting down")
}
