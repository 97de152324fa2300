//! Threads for what is too much work for the writer's and the network's, which everything else waits for.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{shutting_down, without_panics};
use crate::base::Result;
use crate::lang::Budget;
use crate::model::Limits;

/// So many lanes can be full before others wait. Together they bound the memory of evaluations.
const LANES_AT_ONCE: usize = 4;

pub struct Workers {
    limits: Limits,
    per_lane: usize,
    all: Arc<Semaphore>,
    /// One for each source and each workflow, so that none can take all the threads.
    lanes: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Workers {
    pub fn new(limits: &Limits) -> Self {
        let per_lane = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let all = Semaphore::new(per_lane * LANES_AT_ONCE).into();
        Self { limits: limits.clone(), per_lane, all, lanes: Mutex::default() }
    }

    /// Does the task here if it is small, and otherwise on a worker.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: &str,
        task: impl Fn(&Budget) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.try_here(&task) {
            Some(done) => done,
            None => self.on_a_worker(lane, task).await,
        }
    }

    /// `None` if it is too much.
    pub fn try_here<T>(&self, task: impl FnOnce(&Budget) -> Result<T>) -> Option<Result<T>> {
        let trial = self.limits.trial();
        Some(without_panics(|| task(&trial))).filter(|_| !trial.is_spent())
    }

    pub async fn on_a_worker<T: Send + 'static>(
        &self,
        lane: &str,
        task: impl FnOnce(&Budget) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let lane = self.lanes.lock().entry(lane.into()).or_insert_with(|| Semaphore::new(self.per_lane).into()).clone();
        let turn = (lane.acquire_owned().await, self.all.clone().acquire_owned().await);
        let budget = self.limits.budget();
        // The turn goes along, since the work goes on even if whoever asked for it hangs up.
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            without_panics(|| task(&budget))
        });
        done.await.map_err(|_| shutting_down())?
    }
}
