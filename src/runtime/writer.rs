//! The one thread that writes. It takes all that is queued into one transaction, and answers after the commit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::dialer::Dialer;
use super::metrics::Note;
use super::{Call, Core, End, Job, Metrics, Snapshot, Work, Workers, log, now, shutting_down};
use crate::base::{ErrorKind, Result, spawn};
use crate::calls::Network;
use crate::store::Owner;

const MOST_JOBS_PER_TRANSACTION: usize = 1024;
/// Timers are kept by the wall clock, which can jump, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A write of more bytes is heavy. Heavy ones have transactions of their own, which take only so many bytes of them.
const LIGHT_BYTES: usize = 64 << 10;
const HEAVY_BYTES_PER_TRANSACTION: usize = 4 << 20;

struct Request {
    job: Box<Job<'static>>,
    answer: Box<dyn FnOnce(Result<()>) + Send>,
    ends: Option<Arc<Call>>,
    bytes: usize,
}

enum Message {
    Write(Request),
    LookAgain,
    WindDown(oneshot::Sender<()>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Writer {
    queue: mpsc::Sender<Message>,
    snapshot: watch::Receiver<Arc<Snapshot>>,
    /// Each call in flight holds a receiver, so this is closed when there is none.
    in_flight: Arc<watch::Sender<()>>,
    pub metrics: Arc<Metrics>,
    pub workers: Arc<Workers>,
}

/// The answer to a write. It comes once the write is on disk.
#[must_use]
pub struct Pending<T>(oneshot::Receiver<Result<T>>);

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(shutting_down()))
    }

    pub async fn done(self) -> Result<T> {
        self.0.await.unwrap_or_else(|_| Err(shutting_down()))
    }
}

impl Writer {
    /// `network` is needed only if the core is active.
    pub fn spawn(core: Core, network: Option<Network>, runtime: Handle) -> Result<Self> {
        let (queue, messages) = mpsc::channel();
        let (publish, snapshot) = watch::channel(core.snapshot().clone());
        let (settings, public_url) = (core.settings().clone(), core.public_url().into());
        let workers = Workers::new(&settings.limits).into();
        let writer = Self { queue, snapshot, in_flight: Arc::default(), metrics: Arc::default(), workers };
        let dialer = network.map(|it| Arc::new(Dialer::new(it, writer.clone(), core.owner(), settings, public_url)));
        let metrics = writer.metrics.clone();
        let thread = Thread {
            core,
            heavy: VecDeque::new(),
            is_untidy: false,
            has_tidied: false,
            purge: None,
            publish,
            dialer,
            runtime,
            metrics,
        };
        spawn("writer", || thread.run(messages)).map(|_| writer)
    }

    /// Runs `operation` in the next transaction. It may be run more than once, and only the last time counts.
    pub fn write<T: Send + 'static>(
        &self,
        operation: impl FnMut(&mut Work) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        self.submit(None, 0, operation)
    }

    /// For an operation that stores a value of this many bytes. Smaller ones may go first.
    pub fn write_value<T: Send + 'static>(
        &self,
        bytes: usize,
        operation: impl FnMut(&mut Work) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        self.submit(None, bytes, operation)
    }

    pub(super) fn end_call(&self, call: Arc<Call>, owner: Owner, end: End) -> Pending<()> {
        self.submit(Some(call.clone()), end.size(), move |work| work.end_call(&call, owner, end.clone()))
    }

    /// Another process may have made work due, or changed the config.
    pub fn look_again(&self) {
        drop(self.queue.send(Message::LookAgain));
    }

    fn submit<T: Send + 'static>(
        &self,
        ends: Option<Arc<Call>>,
        bytes: usize,
        mut operation: impl FnMut(&mut Work) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (reply, pending) = oneshot::channel();
        let value = Arc::new(Mutex::new(None));
        let slot = value.clone();
        let job = Box::new(move |work: &mut Work| operation(work).map(|made| *slot.lock() = Some(made)));
        // Nobody need be listening: a caller that has hung up does not undo its write.
        let answer = Box::new(move |result: Result<()>| {
            drop(reply.send(result.and_then(|()| value.lock().take().ok_or_else(shutting_down))))
        });
        drop(self.queue.send(Message::Write(Request { job, answer, ends, bytes })));
        Pending(pending)
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn watch_snapshot(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshot.clone()
    }

    pub fn calls_in_flight(&self) -> usize {
        self.in_flight.receiver_count()
    }

    /// Starts no more calls, and returns once those in flight are saved.
    pub async fn wind_down(&self) {
        self.ask(Message::WindDown).await;
        self.in_flight.closed().await;
    }

    /// Returns once the writing connection is closed.
    pub async fn close(&self) {
        self.ask(Message::Close).await;
    }

    async fn ask(&self, message: fn(oneshot::Sender<()>) -> Message) {
        // The thread answers by dropping the sender.
        let (done, wait) = oneshot::channel();
        drop(self.queue.send(message(done)));
        drop(wait.await);
    }
}

/// When erased values were first and last left in the store's log.
#[derive(Clone, Copy)]
struct Purge(Instant, Instant);

impl Purge {
    /// A purge holds up writes, so a busy daemon makes one for many runs.
    const QUIET: Duration = Duration::from_millis(250);
    const LATEST: Duration = Duration::from_secs(5);

    fn after(earlier: Option<Self>, erased_at: Instant) -> Self {
        Self(earlier.map_or(erased_at, |earlier| earlier.0), erased_at)
    }

    fn due(self) -> Instant {
        (self.0 + Self::LATEST).min(self.1 + Self::QUIET)
    }
}

struct Thread {
    core: Core,
    heavy: VecDeque<Request>,
    /// Whether there was a commit since the store's last upkeep.
    is_untidy: bool,
    /// Whether that upkeep was the last long task. A long read can keep it due, and it must not starve the others.
    has_tidied: bool,
    purge: Option<Purge>,
    publish: watch::Sender<Arc<Snapshot>>,
    dialer: Option<Arc<Dialer>>,
    runtime: Handle,
    metrics: Arc<Metrics>,
}

impl Thread {
    fn run(mut self, messages: Receiver<Message>) {
        loop {
            let until_work = self.core.next_due(now()).map(|due| LONGEST_SLEEP.min((due - now()).into()));
            let until_purge = self.purge.map(|purge| purge.due().saturating_duration_since(Instant::now()));
            let at_once = (self.is_untidy || !self.heavy.is_empty()).then_some(Duration::ZERO);
            let first = match [until_work, until_purge, at_once].into_iter().flatten().min() {
                Some(timeout) => messages.recv_timeout(timeout),
                None => messages.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let (mut requests, mut closing) = (Vec::new(), None);
            for message in first.into_iter().chain(messages.try_iter()).take(MOST_JOBS_PER_TRANSACTION) {
                match message {
                    Message::Write(request) if request.bytes > LIGHT_BYTES => self.heavy.push_back(request),
                    Message::Write(request) => requests.push(request),
                    Message::LookAgain => self.core.look_again(),
                    Message::WindDown(_done) => self.core.wind_down(),
                    Message::Close(done) => closing = Some(done),
                }
            }
            if closing.is_some() {
                requests.extend(self.heavy.drain(..));
            }
            if !requests.is_empty() || self.core.next_due(now()).is_some_and(|due| due <= now()) {
                self.commit(requests);
            }
            if closing.is_some() {
                return drop(self);
            }
            self.do_one_long_task();
        }
    }

    /// Light writes get a turn after each, so none waits for more than one.
    fn do_one_long_task(&mut self) {
        if std::mem::take(&mut self.is_untidy) && self.core.tidy() && !std::mem::replace(&mut self.has_tidied, true) {
            return;
        }
        self.has_tidied = false;
        if self.purge.is_some_and(|purge| purge.due() <= Instant::now()) {
            self.purge = (!self.core.purge()).then(|| Purge::after(None, Instant::now() + Purge::LATEST));
            return;
        }
        let (mut requests, mut room) = (Vec::new(), HEAVY_BYTES_PER_TRANSACTION);
        while let Some(request) = self.heavy.pop_front_if(|_| room > 0) {
            room = room.saturating_sub(request.bytes);
            requests.push(request);
        }
        if !requests.is_empty() {
            self.commit(requests);
        }
    }

    fn commit(&mut self, mut requests: Vec<Request>) {
        let began = Instant::now();
        requests.iter().filter_map(|request| request.ends.as_ref()).for_each(|call| self.core.expect_end(call));
        let mut jobs: Vec<&mut Job> = requests.iter_mut().map(|request| &mut *request.job as &mut Job).collect();
        let committed = self.core.commit(&mut jobs, now());
        self.is_untidy = true;
        self.metrics.count_commit(began.elapsed());
        if !Arc::ptr_eq(&self.publish.borrow(), self.core.snapshot()) {
            self.publish.send_replace(self.core.snapshot().clone());
        }
        if let Some(dialer) = &self.dialer {
            for call in committed.calls {
                self.runtime.spawn(dialer.clone().make(call, dialer.writer.in_flight.subscribe()));
            }
        }
        for (request, result) in requests.into_iter().zip(committed.results) {
            match result {
                Err(error) if error.kind == ErrorKind::Postponed => {
                    self.heavy.push_back(Request { bytes: request.bytes.max(LIGHT_BYTES), ..request });
                }
                result => (request.answer)(result),
            }
        }
        if committed.notes.iter().any(|note| matches!(note, Note::Erased)) {
            self.purge = Some(Purge::after(self.purge, Instant::now()));
        }
        log::in_one_write(|| committed.notes.into_iter().for_each(|note| self.metrics.take(note)));
    }
}
