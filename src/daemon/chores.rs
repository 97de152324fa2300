//! What the daemon does by the clock: cron sources, retention, and following `secrets.dir`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::{Instant, sleep};

use crate::base::{Duration, Result, Time};
use crate::model::Kind;
use crate::ops::Service;
use crate::runtime::{SecretFolder, now};
use crate::store::Duty;

/// Ticks are kept by the wall clock, which can jump, so it is read at least this often.
const LOOK_EVERY: Duration = Duration::seconds(1);
const SECRETS_EVERY: Duration = Duration::millis(500);

pub fn start(service: &Arc<Service>) {
    tokio::spawn(cron(service.clone()));
    tokio::spawn(retention(service.clone()));
    if let Some(folder) = service.settings.secrets.dir.clone() {
        tokio::spawn(follow_secrets(service.clone(), folder));
    }
}

/// Each replica has its own folder. While that cannot be read, the last values stay.
async fn follow_secrets(service: Arc<Service>, folder: PathBuf) {
    let mut was_readable = true;
    loop {
        sleep(SECRETS_EVERY.into()).await;
        let secrets = service.snapshot().secrets.clone();
        let read = tokio::task::block_in_place(|| SecretFolder::read(&folder, secrets.folder()));
        match (std::mem::replace(&mut was_readable, read.is_ok()), read) {
            (_, Ok(files)) if files != *secrets.folder() => {
                // If the store is failing, the next look finds the same change.
                drop(service.writer.write(move |work| work.take_in_folder(&files)).done().await);
            }
            (true, Err(error)) => tracing::warn!("{error}"),
            _ => {}
        }
    }
}

async fn our_turn(service: &Service) {
    while !service.leads(Duty::Chores) {
        sleep(LOOK_EVERY.into()).await;
    }
}

async fn cron(service: Arc<Service>) {
    let mut snapshots = service.writer.watch_snapshot();
    loop {
        let catalog = snapshots.borrow_and_update().catalog.clone();
        let sources = catalog.state.of_kind(Kind::Source);
        let sources =
            sources.filter(|(_, entry)| entry.definition.source().is_some_and(|source| source.schedule.is_some()));
        let due = sources.map(|(key, _)| (key.name.clone(), Time::default())).collect();
        tokio::select! {
            changed = snapshots.changed() => if changed.is_err() { return },
            () = tick(&service, due) => {}
        }
    }
}

/// Fires each source when it is due. It never returns.
async fn tick(service: &Service, mut due: BTreeMap<Arc<str>, Time>) {
    let mut last_look = now();
    while let Some(first) = due.values().min() {
        sleep((*first - now()).min(LOOK_EVERY).into()).await;
        our_turn(service).await;
        let was_set_back = now() < std::mem::replace(&mut last_look, now());
        let ticks = due.iter().filter(|(_, at)| was_set_back || **at <= last_look).map(|(source, _)| {
            let name = source.clone();
            (source.clone(), service.writer.write(move |work| work.tick_cron(&name)))
        });
        for (source, next) in ticks.collect::<Vec<_>>() {
            match next.done().await.unwrap_or(Some(now() + LOOK_EVERY)) {
                Some(next) => due.insert(source, next),
                None => due.remove(&source),
            };
        }
    }
    std::future::pending().await
}

async fn retention(service: Arc<Service>) {
    let period = service.settings.retention.period();
    let interval = Duration::millis(period.as_millis() / 10).clamp(Duration::seconds(1), Duration::seconds(600));
    let mut elapsed = Duration::ZERO;
    loop {
        our_turn(&service).await;
        let began = Instant::now();
        if let Err(error) = sweep(&service, elapsed).await {
            tracing::warn!("cannot remove old records: {error}");
        }
        sleep(interval.into()).await;
        elapsed = Duration::millis(began.elapsed().as_millis().try_into().unwrap_or_default());
    }
}

async fn sweep(service: &Service, elapsed: Duration) -> Result<()> {
    let mut next = Some(service.writer.write(move |work| work.begin_sweep(elapsed)).done().await?);
    while let Some(sweep) = next {
        next = service.writer.write(move |work| work.sweep(sweep)).done().await?;
    }
    Ok(())
}
