//! Makes each call and each evaluation that a commit has begun, and has the writer save how it ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Call, End, Secrets, Writer, now};
use crate::base::{ErrorKind, Result};
use crate::calls::{self, Allowance, Network, Portion};
use crate::engine::{CallEnd, CallError, Context};
use crate::lang::Budget;
use crate::model::Failure;
use crate::settings::Settings;
use crate::store::Owner;

const SAVE_RETRY_DELAY: Duration = Duration::from_millis(250);
/// A small payload can make a large request. Those in flight to a host may come to this many of the largest payloads.
const LARGEST_REQUESTS: usize = 3;
/// The same for its answers that are not saved yet, each of which is in memory twice for a moment.
const LARGEST_ANSWERS: usize = 2;

pub(super) struct Dialer {
    network: Network,
    pub writer: Writer,
    owner: Owner,
    settings: Arc<Settings>,
    public_url: String,
    /// For requests and for answers. Each host has its own, so that a slow one holds up no other.
    allowances: Mutex<HashMap<String, [Allowance; 2]>>,
}

/// One call, with the secrets as they were when it began.
struct Session {
    dialer: Arc<Dialer>,
    call: Arc<Call>,
    secrets: Arc<Secrets>,
}

impl Dialer {
    pub fn new(network: Network, writer: Writer, owner: Owner, settings: Arc<Settings>, public_url: String) -> Self {
        Self { network, writer, owner, settings, public_url, allowances: Mutex::default() }
    }

    fn portions(&self, host: &str) -> [Portion; 2] {
        let allowance = |count: usize| Allowance::new(count.saturating_mul(self.settings.limits.max_payload_bytes));
        let mut all = self.allowances.lock();
        let own = all.entry(host.into()).or_insert_with(|| [LARGEST_REQUESTS, LARGEST_ANSWERS].map(allowance));
        own.each_ref().map(Allowance::portion)
    }

    /// The outcome is kept in memory for as long as the store fails, so that the call need not be made again.
    pub async fn make(self: Arc<Self>, call: Call, _in_flight: watch::Receiver<()>) {
        let (call, owner) = (Arc::new(call), self.owner);
        let session =
            Session { dialer: self.clone(), call: call.clone(), secrets: self.writer.snapshot().secrets.clone() };
        let [for_request, mut for_answer] = self.portions(&call.stored.host);
        let end = Arc::new(session).end(for_request, &mut for_answer).await;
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

impl Session {
    fn context(&self) -> Context<'_> {
        self.secrets.context(&self.dialer.settings.limits, &self.dialer.public_url)
    }

    async fn end(self: Arc<Self>, mut for_request: Portion, for_answer: &mut Portion) -> Result<End> {
        let (workers, lane, this) = (&self.dialer.writer.workers, &self.call.attempt.at.run.workflow, self.clone());
        if self.call.is_evaluation() {
            return workers.on_a_worker(lane, move |_| this.call.evaluate(this.context(), now())).await;
        }
        let began = Instant::now();
        let prepare = move |budget: &Budget| Ok(calls::prepare(&this.call.attempt, this.context(), now(), budget));
        let limits = &self.dialer.settings.limits;
        let prepared = match workers.try_here(&prepare) {
            Some(prepared) => prepared?,
            None => {
                for_request.reserve(limits.max_payload_bytes).await;
                workers.on_a_worker(lane, prepare).await?
            }
        };
        let sent = prepared.as_ref().map_or(0, |request| request.body.len());
        let derived = prepared.as_ref().ok().and_then(|request| request.derived.clone());
        for_request.shrink_to(sent);
        let response = match prepared {
            Ok(request) => self.dialer.network.send(request, for_answer).await,
            Err(failure) => calls::Response::None(calls::Unread::Failed(failure)),
        };
        drop(for_request);
        let this = self.clone();
        let judge = move |budget: &Budget| {
            Ok(calls::judge(&this.call.attempt, (&response, derived.as_ref()), this.context(), now(), budget))
        };
        let end = match workers.try_here(&judge) {
            Some(end) => end?,
            None => {
                // A packed answer can swell to the limit.
                for_answer.reserve(limits.answer_bytes(sent)).await;
                workers.on_a_worker(lane, judge).await?
            }
        };
        for_answer.shrink_to(end.size());
        self.report(&end, began.elapsed());
        Ok(End::Answered(end))
    }

    /// A failure's message is left to the run's history.
    fn report(&self, end: &CallEnd, took: Duration) {
        let call = &self.call.attempt;
        let (run, workflow, step, attempt) = (call.at.run.id, &call.at.run.workflow, &call.step().name, call.number);
        let outcome = match &end.outcome {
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
