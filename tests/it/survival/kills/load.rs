//! The world around the daemon: senders that repeat each event until it is accepted, and the backend's answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{number, order};
use crate::support::daemon::HTTP;
use crate::support::*;

const SENDERS: usize = 3;
/// How many orders may be under way. It is more than may be in flight, so that calls queue too.
const BACKLOG: usize = 48;
const PAUSE: Duration = Duration::from_millis(5);

/// Two events with one `debounce` key, the second right after the first.
#[derive(Clone)]
pub struct Edits {
    pub first_sent: [Instant; 2],
    pub both_accepted: Instant,
}

pub struct Load<'a> {
    url: String,
    backend: &'a Backend,
    orders: AtomicUsize,
    /// The orders whose last page has been asked for. Their next step is the `await`.
    listed: Arc<Mutex<BTreeSet<usize>>>,
    edits: Mutex<BTreeMap<usize, Edits>>,
    is_over: AtomicBool,
}

/// Lets the senders go even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl<'a> Load<'a> {
    pub fn new(listen: &str, backend: &'a Backend) -> Self {
        backend.on("/d-flaky", |call| match call.header("x-hookwright-attempt") {
            "1" => Reply::text(503, ""),
            _ => Reply::echo(call),
        });
        let listed = Arc::<Mutex<BTreeSet<usize>>>::default();
        let noted = listed.clone();
        backend.on("/e-page", move |call| {
            let page: usize = call.query.strip_prefix("page=").map_or(0, |page| page.parse().unwrap());
            let link = (page < 2).then(|| [("link", format!("</e-page?page={}>; rel=next", page + 1))]);
            noted.lock().extend(link.is_none().then(|| number(call, "x-order")));
            Reply::raw((link, axum::Json(json!([number(call, "x-order") + page]))))
        });
        let (url, orders, edits, is_over) = (format!("http://{listen}"), 0.into(), Mutex::default(), false.into());
        Self { url, backend, orders, listed, edits, is_over }
    }

    /// `work` must leave a daemon serving, for the senders' last events.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let _ending = Ending(&self.is_over);
            (0..SENDERS).for_each(|_| drop(scope.spawn(|| self.send_orders())));
            work()
        })
    }

    pub fn orders(&self) -> usize {
        self.orders.load(SeqCst)
    }

    /// By order.
    pub fn edits(&self) -> Vec<Edits> {
        self.edits.lock().values().cloned().collect()
    }

    /// An even order is paid at once. An odd one is paid as it comes to its `await`, or after.
    fn send_orders(&self) {
        let mut unpaid = Vec::new();
        let pay = |n: usize| self.send("paid", json!({"n": n, "receipt": format!("r{n}")}));
        while !self.is_over.load(SeqCst) {
            if self.orders() > self.backend.count("/j-note") + BACKLOG {
                std::thread::sleep(PAUSE);
                unpaid.extract_if(.., |n| self.listed.lock().remove(n)).for_each(pay);
                continue;
            }
            let n = self.orders.fetch_add(1, SeqCst);
            self.send("placed", order(n));
            if n.is_multiple_of(2) {
                pay(n)
            } else {
                unpaid.push(n)
            }
            let first_sent = [0, 1].map(|version| {
                let began = Instant::now();
                self.send("edited", json!({"n": n, "version": version}));
                began
            });
            self.edits.lock().insert(n, Edits { first_sent, both_accepted: Instant::now() });
        }
        unpaid.into_iter().for_each(pay);
    }

    fn send(&self, r#type: &str, payload: Value) {
        let (url, key) = (format!("{}/events/app/{type}", self.url), format!("{type} {payload}"));
        wait_until("an event to be accepted", || {
            let answer = HTTP.post(&url).header("idempotency-key", &key).json(&payload).send();
            answer.is_ok_and(|answer| answer.status() == 202)
        });
    }
}
