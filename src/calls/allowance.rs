//! Bounds the memory of the large requests, or the large answers, of several calls together.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const KIB: usize = 1024;
/// A message of up to this size never waits.
pub const FREE_BYTES: usize = 64 * KIB;

#[derive(Clone)]
pub struct Allowance {
    free: Arc<Semaphore>,
    kib: usize,
}

/// One call's part of an allowance. It is given back when dropped.
pub struct Portion {
    of: Allowance,
    held: Option<OwnedSemaphorePermit>,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        let kib = bytes.div_ceil(KIB).min(1 << 28);
        Self { free: Semaphore::new(kib).into(), kib }
    }

    /// It is empty so far.
    pub fn portion(&self) -> Portion {
        Portion { of: self.clone(), held: None }
    }
}

impl Portion {
    /// Waits for the most that the message can come to. It never grows again, since two that waited to could deadlock.
    pub async fn reserve(&mut self, bytes: usize) {
        if self.held.is_none() && bytes > FREE_BYTES {
            let kib = bytes.div_ceil(KIB).min(self.of.kib) as u32;
            self.held = self.of.free.clone().acquire_many_owned(kib).await.ok();
        }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        self.held = self.held.take().and_then(|mut held| held.split(held.num_permits().min(bytes / KIB)));
    }
}
