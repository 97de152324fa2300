//! Starting threads.

use std::thread::JoinHandle;

use super::{Error, Result};

/// Room for walking JSON that is nested as deep as the settings allow.
pub const STACK_BYTES: usize = 16 << 20;

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(run);
    spawned.map_err(|error| Error::internal(format!("cannot start a thread: {error}")))
}

/// Does the second on another thread meanwhile. If there can be none, neither is done.
pub fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, second);
        let thread = thread.map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        Ok((first(), thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })
}
