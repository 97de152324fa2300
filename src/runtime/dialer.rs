//! Makes each call and each evaluation that a commit has begun, and has the writer save how it ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, watch};

use super::{Call, End, Secrets, Writer, now};
use crate::base::{ErrorKind, Result};
use crate::calls::{self, Network};
use crate::engine::{CallEnd, CallError, Context};
use crate::lang::Budget;
use crate::model::Failure;
use crate::settings::Settings;
use crate::store::Owner;

const SAVE_RETRY_DELAY: Duration = Duration::from_millis(250);
/// A small payload can make a large request. Those in flight may come to this many of the largest there can be.
const LARGEST_REQUESTS: usize = 6;
const KIB: usize = 1024;

pub(super) struct Dialer {
    network: Network,
    pub writer: Writer,
    owner: Owner,
    settings: Arc<Settings>,
    public_url: String,
    /// In KiB.
    room_for_requests: Semaphore,
}

/// One call, with the secrets as they were when it began.
struct Session {
    dialer: Arc<Dialer>,
    call: Arc<Call>,
    secrets: Arc<Secrets>,
}

impl Dialer {
    pub fn new(network: Network, writer: Writer, owner: Owner, settings: Arc<Settings>, public_url: String) -> Self {
        let room_for_requests = Semaphore::new(LARGEST_REQUESTS * largest_request(&settings) as usize);
        Self { network, writer, owner, settings, public_url, room_for_requests }
    }

    /// The outcome is kept in memory for as long as the store fails, so that the call need not be made again.
    pub async fn make(self: Arc<Self>, call: Call, _in_flight: watch::Receiver<()>) {
        let (call, owner) = (Arc::new(call), self.owner);
        let session =
            Session { dialer: self.clone(), call: call.clone(), secrets: self.writer.snapshot().secrets.clone() };
        let end = Arc::new(session).end().await;
        let error = loop {
            let saved = match end.clone() {
                Ok(end) => self.writer.end_call(call.clone(), owner, end).done().await,
                Err(error) => break error,
            };
            match saved {
                Ok(()) => return,
                Err(error) if error.kind == ErrorKind::Unavailable => tokio::time::sleep(SAVE_RETRY_DELAY).await,
                Err(error) => break error,
            }
        };
        if error.kind != ErrorKind::Unavailable {
            drop(self.writer.write(move |work| work.give_up_call(&call, &error)).done().await);
        }
    }
}

fn largest_request(settings: &Settings) -> u32 {
    settings.limits.max_payload_bytes.div_ceil(KIB).clamp(1, 1 << 24) as u32
}

impl Session {
    fn context(&self) -> Context<'_> {
        self.secrets.context(&self.dialer.settings.limits, &self.dialer.public_url)
    }

    async fn end(self: Arc<Self>) -> Result<End> {
        let (workers, lane, this) = (&self.dialer.writer.workers, &self.call.attempt.run.workflow, self.clone());
        if self.call.is_evaluation() {
            return workers.on_a_worker(lane, move |_| this.call.evaluate(this.context(), now())).await;
        }
        let began = Instant::now();
        let prepare = move |budget: &Budget| Ok(calls::prepare(&this.call.attempt, this.context(), now(), budget));
        let (prepared, room) = match workers.try_here(&prepare) {
            Some(prepared) => (prepared?, None),
            None => {
                let mut room =
                    self.dialer.room_for_requests.acquire_many(largest_request(&self.dialer.settings)).await.ok();
                let prepared = workers.on_a_worker(lane, prepare).await?;
                let taken = prepared.as_ref().map_or(0, |request| request.body.len() / KIB);
                (prepared, room.as_mut().and_then(|room| room.split(taken.min(room.num_permits()))))
            }
        };
        let response = match prepared {
            Ok(request) => self.dialer.network.send(request).await,
            Err(failure) => calls::Response::None(calls::Unread::Failed(failure)),
        };
        drop(room);
        let this = self.clone();
        let judge =
            move |budget: &Budget| Ok(calls::judge(&this.call.attempt, &response, this.context(), now(), budget));
        let end = workers.run(lane, judge).await?;
        self.report(&end, began.elapsed());
        Ok(End::Answered(end))
    }

    /// A failure's message is left to the run's history.
    fn report(&self, end: &CallEnd, took: Duration) {
        let call = &self.call.attempt;
        let (run, workflow, step, attempt) = (call.run.id, &call.run.workflow, &call.step().name, call.number);
        let outcome = match end {
            Ok(_) => {
                tracing::debug!(%run, %workflow, %step, attempt, "call succeeded");
                "ok"
            }
            Err(CallError { failure: Failure { r#type, status, .. }, .. }) => {
                tracing::warn!(%run, %workflow, %step, attempt, error_type = r#type.as_str(), error_status = status, "call failed");
                r#type.as_str()
            }
        };
        self.dialer.writer.metrics.count_call(outcome, took);
    }
}
