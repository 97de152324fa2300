//! Makes each call and each evaluation that a commit has begun, and has the writer save how it ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::credentials::{Bearer, Link, Links};
use super::identity::Claims;
use super::turnstile::{SAVE_RETRY_DELAY, Turnstile};
use super::{Call, End, Snapshot, Writer, now};
use crate::base::{ErrorKind, Result};
use crate::calls::{self, Allowance, Exchange, Grant, Network, Portion, Prepared, Response, Unread};
use crate::engine::{CallEnd, CallError, Context};
use crate::lang::Budget;
use crate::model::{Failure, TIMEOUT};
use crate::settings::Settings;
use crate::store::{FailedCall, Lane, Owner, Target};

/// A small payload can make a large request. Those in flight to a host may come to this many of the largest payloads.
const LARGEST_REQUESTS: usize = 3;
/// The same for its answers that are not saved yet, each of which is in memory twice for a moment.
const LARGEST_ANSWERS: usize = 2;
/// All replicas write one row for a connection, so an outage must not have them do so for each call.
const BETWEEN_NOTED_FAILURES: Duration = Duration::from_secs(1);

pub(super) struct Dialer {
    network: Network,
    pub writer: Writer,
    owner: Owner,
    settings: Arc<Settings>,
    public_url: String,
    /// For requests and for answers. Each host has its own, so that a slow one holds up no other.
    allowances: Mutex<HashMap<(Target, bool), [Allowance; 2]>>,
    links: Links,
    /// By connection, when a failure was last written down.
    noted_failures: Mutex<HashMap<String, Instant>>,
}

/// One call, with the secrets as they were when it began.
struct Session {
    dialer: Arc<Dialer>,
    call: Arc<Call>,
    snapshot: Arc<Snapshot>,
}

impl Dialer {
    pub fn new(network: Network, writer: Writer, owner: Owner, settings: Arc<Settings>, public_url: String) -> Self {
        let (allowances, links, noted_failures) = Default::default();
        Self { network, writer, owner, settings, public_url, allowances, links, noted_failures }
    }

    fn note_failure(&self, connection: &str, call: FailedCall) {
        let (mut noted, connection) = (self.noted_failures.lock(), connection.to_owned());
        if noted.get(&connection).is_none_or(|last| last.elapsed() > BETWEEN_NOTED_FAILURES) {
            noted.insert(connection.clone(), Instant::now());
            drop(self.writer.write(move |work| {
                let exists = work.snapshot.state().connection(&connection).is_some();
                work.tx.set_last_failed_call(&connection, Some(&call).filter(|_| exists))
            }));
        }
    }

    fn portions(&self, lane: &Lane) -> [Portion; 2] {
        let allowance = |count: usize| Allowance::new(count.saturating_mul(self.settings.limits.max_payload_bytes));
        let mut all = self.allowances.lock();
        let own = all
            .entry((lane.target(), lane.is_large()))
            .or_insert_with(|| [LARGEST_REQUESTS, LARGEST_ANSWERS].map(allowance));
        own.each_ref().map(Allowance::portion)
    }

    /// The outcome is kept in memory for as long as the store fails, so that the call need not be made again.
    pub async fn make(self: Arc<Self>, call: Call, _in_flight: watch::Receiver<()>) {
        let (call, owner) = (Arc::new(call), self.owner);
        let session = Session { dialer: self.clone(), call: call.clone(), snapshot: self.writer.snapshot() };
        let [for_request, mut for_answer] = self.portions(&call.stored.lane);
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
        self.snapshot.context(&self.dialer.settings.limits, &self.dialer.public_url)
    }

    async fn end(self: Arc<Self>, mut for_request: Portion, for_answer: &mut Portion) -> Result<End> {
        let (workers, lane, this) = (&self.dialer.writer.workers, &self.call.attempt.at.run.workflow, self.clone());
        if self.call.is_evaluation() {
            return workers.on_a_worker(lane, move |_| this.call.evaluate(this.context(), now())).await;
        }
        let (began, limits) = (Instant::now(), &self.dialer.settings.limits);
        let (exchange, sent) = self.exchange(&mut for_request, for_answer).await?;
        drop(for_request);
        let judge =
            move |budget: &Budget| Ok(calls::judge(&this.call.attempt, &exchange, this.context(), now(), budget));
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

    /// Also returns the length of the request's body.
    async fn exchange(
        self: &Arc<Self>,
        for_request: &mut Portion,
        for_answer: &mut Portion,
    ) -> Result<(Exchange, usize)> {
        let (mut turnstile, mut refused) = (Turnstile::new(&self.dialer.writer, &self.call), None);
        let unsent = |failure| Ok((Exchange::of(Response::None(Unread::Unsent(failure))), 0));
        let link = match self.link() {
            Ok(link) => link,
            Err(failure) => return unsent(failure),
        };
        loop {
            let (network, bearer) = match self.credentials(link.as_deref(), refused.as_ref()).await {
                Ok(credentials) => credentials,
                Err(failure) => return unsent(failure),
            };
            let mut request = match self.prepare(link.clone(), for_request).await? {
                Ok(request) => request,
                Err(failure) => return Ok((Exchange::of(Response::None(Unread::Failed(failure))), 0)),
            };
            if let Some(bearer) = &bearer {
                request.headers.insert(AUTHORIZATION, bearer.header.clone());
            }
            let (sent, derived, record) = (request.body.len(), request.derived.clone(), request.record.take());
            for_request.shrink_to(sent);
            let response = network.send(request, for_answer, &mut turnstile).await;
            let was_fetched = link.as_ref().is_some_and(|link| matches!(link.access.grant, Some(Grant::Fetched(_))));
            if !was_fetched || response.status() != Some(401) || refused.is_some() {
                let credentials = link.map(|link| link.redactor(bearer.as_deref()));
                return Ok((Exchange { response, derived, credentials, record }, sent));
            }
            refused = bearer;
        }
    }

    fn link(&self) -> std::result::Result<Option<Arc<Link>>, Failure> {
        let connection = self.call.stored.lane.connection().zip(self.call.attempt.connection.as_ref());
        connection.map(|(name, connection)| self.dialer.links.get(name, connection, &self.snapshot.secrets)).transpose()
    }

    /// The client to send with, and the token to add.
    async fn credentials<'a>(
        &'a self,
        link: Option<&'a Link>,
        refused: Option<&Arc<Bearer>>,
    ) -> std::result::Result<(&'a Network, Option<Arc<Bearer>>), Failure> {
        let (Dialer { network, writer, public_url, .. }, Call { attempt, provenance, .. }) =
            (&*self.dialer, &*self.call);
        let Some(link) = link else { return Ok((network, None)) };
        let network = link.network(network).await?;
        let bearer = match &link.access.grant {
            None => return Ok((network, None)),
            Some(Grant::Fetched(source)) => {
                let timeout = attempt.connection.as_ref().and_then(|it| it.timeout).unwrap_or(TIMEOUT);
                link.fetched_token(source, refused, (network, timeout), writer).await?
            }
            Some(Grant::Identity { audience }) => {
                let claims = Claims::of(attempt, &provenance.clone().unwrap_or_default(), public_url, audience);
                link.identity_token(claims, writer).await?
            }
        };
        Ok((network, Some(bearer)))
    }

    async fn prepare(
        self: &Arc<Self>,
        link: Option<Arc<Link>>,
        for_request: &mut Portion,
    ) -> Result<std::result::Result<Prepared, Failure>> {
        let (workers, this) = (&self.dialer.writer.workers, self.clone());
        let prepare = move |budget: &Budget| {
            let access = link.as_ref().map(|link| &link.access);
            Ok(calls::prepare(&this.call.attempt, access, this.context(), now(), budget))
        };
        if let Some(prepared) = workers.try_here(&prepare) {
            return prepared;
        }
        for_request.reserve(self.dialer.settings.limits.max_payload_bytes).await;
        workers.on_a_worker(&self.call.attempt.at.run.workflow, prepare).await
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
                if let Some(connection) = self.call.stored.lane.connection() {
                    self.dialer
                        .note_failure(connection, FailedCall { at: now(), run, error_type: *r#type, status: *status });
                }
                r#type.as_str()
            }
        };
        self.dialer.writer.metrics.count_call(outcome, took);
    }
}
