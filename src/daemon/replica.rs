//! What a daemon does because it shares its store: it keeps its lease, heeds the others, and keeps up with them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use tokio::sync::oneshot;

use crate::base::{Error, Result, spawn};
use crate::model::TreeName;
use crate::ops::Service;
use crate::store::{Cluster, Membership, Signal};

/// How soon the end of the daemon is noticed, and how soon a lost connection is tried again.
const STEP: Duration = Duration::from_millis(200);

pub struct Replica {
    is_ending: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Replica {
    pub fn start(service: &Arc<Service>, membership: Membership) -> Result<Self> {
        let is_ending = Arc::<AtomicBool>::default();
        let (service, ends) = (service.clone(), is_ending.clone());
        let thread = spawn("lease", move || take_part(&service, membership, &ends))?;
        Ok(Self { is_ending, thread })
    }

    pub fn leave(self) {
        self.is_ending.store(true, Ordering::Relaxed);
        drop(self.thread.join());
    }
}

fn take_part(service: &Arc<Service>, mut membership: Membership, is_ending: &AtomicBool) {
    // A notification can be lost, so there is a poll behind it.
    let poll = Duration::try_from_secs_f64(service.settings.hooks.snapshot_ttl_seconds).unwrap_or(Duration::MAX);
    let (mut last_look, mut was_cut_off) = (Instant::now(), false);
    while !is_ending.load(Ordering::Relaxed) {
        let mut signals = match membership.step(STEP) {
            Ok(signals) => signals,
            Err(error) => {
                if !std::mem::replace(&mut was_cut_off, true) {
                    tracing::error!("cannot renew the lease: {error}");
                }
                std::thread::sleep(STEP);
                continue;
            }
        };
        if std::mem::take(&mut was_cut_off) {
            tracing::info!("the lease is renewed again");
        }
        signals.extend((last_look.elapsed() >= poll).then_some(Signal::Look));
        for signal in signals {
            match signal {
                Signal::Look => {
                    last_look = Instant::now();
                    service.writer.look_again();
                }
                Signal::Sync(tree, ticket) => sync_for(service, tree, ticket),
            }
        }
    }
    if let Err(error) = membership.leave() {
        tracing::warn!("the other replicas will take over once the lease ends: {error}");
    }
}

fn sync_for(service: &Service, tree: Option<TreeName>, ticket: Option<u64>) {
    let (Some(syncing), Some(cluster)) = (&service.syncing, service.store.cluster().cloned()) else { return };
    if let (Ok(requested), Some(ticket)) = (syncing.request(tree), ticket) {
        // Whoever asked gives up by itself if no answer comes.
        drop(spawn("answer", move || {
            drop(requested.wait());
            drop(cluster.answer_sync(ticket));
        }));
    }
}

/// Holds each request until this replica knows of every change that was committed before the request came. So a stop
/// or a revocation binds everywhere at once. The requests that wait together share one query.
pub fn keeping_up(router: Router, service: Arc<Service>, cluster: Arc<Cluster>) -> Result<Router> {
    let (ask, asked) = mpsc::channel::<oneshot::Sender<Result<()>>>();
    spawn("probe", move || {
        while let Ok(first) = asked.recv() {
            let waiting: Vec<_> = [first].into_iter().chain(asked.try_iter()).collect();
            let caught_up = catch_up(&service, &cluster);
            waiting.into_iter().for_each(|answer| drop(answer.send(caught_up.clone())));
        }
    })?;
    Ok(router.layer(from_fn(move |request: Request, next: Next| {
        let (answer, caught_up) = oneshot::channel();
        drop(ask.send(answer));
        async move {
            caught_up.await.unwrap_or_else(|_| Err(Error::unavailable("hookwright is shutting down")))?;
            Ok::<_, Error>(next.run(request).await)
        }
    })))
}

fn catch_up(service: &Service, cluster: &Cluster) -> Result<()> {
    // The cause is in the log. Whoever asks may be anyone, and is not told where the database is.
    let generation = cluster.generation().map_err(|_| Error::unavailable("the store cannot be reached"))?;
    if generation == service.snapshot().generation {
        return Ok(());
    }
    // Every transaction begins by catching up.
    service.writer.write(|_| Ok(())).wait()
}
