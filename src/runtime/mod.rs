//! Carries out what the engine and the hooks decide: transactions, calls, timers and the drain.
//!
//! [`Core`] is synchronous and is told the time, so tests can drive it on a virtual clock. [`Writer`] gives it a
//! thread, a real clock and a real network.

mod answer;
mod call;
mod concurrency;
mod core;
mod cron;
mod damage;
mod dispatch;
mod follow_up;
mod grpc;
mod grpc_step;
mod http;
mod intake;
mod log;
mod metrics;
mod network;
mod outbox;
mod pump;
mod retention;
mod runs;
mod secrets;
mod sharing;
#[cfg(test)]
mod simulation;
mod slots;
mod snapshot;
mod unpack;
mod vault;
mod work;
mod writer;

pub use self::core::{Core, Job, Setup};
pub use self::http::{encode, headers};
pub use call::Call;
pub use intake::{Accepted, NewEvent};
pub use log::Log;
pub use metrics::Metrics;
pub use network::{Network, causes};
pub use runs::NewRun;
pub use secrets::Secrets;
pub use snapshot::{Catalog, Snapshot, token_hash};
pub use unpack::{UnpackError, unpack};
pub use vault::Vault;
pub use work::Work;
pub use writer::{STACK_BYTES, Writer};

use std::thread::JoinHandle;

use crate::base::{Error, Result, Time};

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(run);
    spawned.map_err(|error| Error::internal(format!("cannot start a thread: {error}")))
}
