//! Decides when each origin is fetched and each tree is synced. Each of those is a job on a thread of its own, so one
//! that hangs holds up no other, and an idle tree has no thread.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::agenda::Agenda;
use super::fetch::{Fetched, Look, Origin};
use super::outcome::{Halt, Synced};
use super::syncer::{Syncer, Turn};
use super::syncing::{Syncing, Waiter};
use crate::base::{Error, Result, spawn};
use crate::model::{SyncOutcome, TreeName};
use crate::ops::Service;
use crate::runtime::without_panics;
use crate::tree::Place;
use crate::tree::watch::Watch;

/// An editor's save is several events. Reading waits for a gap this long, but no longer than `LONGEST_BURST`.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_BURST: Duration = Duration::from_millis(400);
/// How long serving waits for the first sync. A remote that hangs must not keep the last good state from running.
const FIRST_SYNC: Duration = Duration::from_secs(5);
/// How soon a store that has failed is tried again.
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Jobs that are not urgent take turns, but none waits longer than this for the one before.
const HEAD_START: Duration = Duration::from_millis(25);
/// A change to more trees than this makes none of them urgent.
const MOST_URGENT: usize = 8;
/// How long trees wait for a root that has changed with them, and may declare them otherwise.
const ROOT_FIRST: Duration = Duration::from_millis(1500);
/// How long a deletion waits for a tree elsewhere that this process has yet to read.
const FIRST_FETCHES: Duration = Duration::from_secs(3);

pub enum Wake {
    /// Files of the root's folder have changed, and more may be about to.
    Files(Vec<String>),
    /// The config or the set of secrets has changed.
    Config {
        has_other_secrets: bool,
    },
    /// For one tree, or for all. Of all, `done` waits for those of the root's origin, and `others_done` for the rest.
    Now {
        tree: Option<TreeName>,
        done: Waiter,
        others_done: Waiter,
    },
    Ended(Ended),
}

pub struct Ended(Job);

enum Job {
    /// `None` if there was no call for it.
    Fetch(Origin, Box<Option<Synced<Fetched>>>),
    Sync((TreeName, Instant), Box<Syncer>, Synced<Option<SyncOutcome>>),
}

struct Source {
    /// Each waiter is for one of its trees, or for all.
    agenda: Agenda<(Option<TreeName>, Waiter)>,
    look: Option<Arc<Synced<Look>>>,
}

struct Followed {
    place: Place,
    origin: Origin,
    agenda: Agenda<Waiter>,
    /// `None` while a job has it, and before the first.
    syncer: Option<Box<Syncer>>,
    /// When it was taken up as it is declared now. That tells its job from one for an earlier declaration.
    since: Instant,
    outcome: Option<SyncOutcome>,
}

struct Scheduler {
    service: Arc<Service>,
    sources: BTreeMap<Origin, Source>,
    trees: BTreeMap<TreeName, Followed>,
    watch: Option<Watch>,
    /// When the folder's files began to change, and which have.
    burst: Option<(Instant, Vec<String>)>,
    root_first_until: Option<Instant>,
    /// When this process last began to sync.
    began: Option<Instant>,
}

pub fn start_syncing(service: &Arc<Service>, wakes: Receiver<Wake>) -> Result<()> {
    let Some(syncing) = &service.syncing else { return Ok(()) };
    if let Some(source) = syncing.root.as_ref().map(|root| root.id.clone()) {
        service.update_sync(&TreeName::ROOT, move |record, _| {
            record.follow(&source);
            Ok(())
        })?;
        if let Some(pause) = service.sync_record(&TreeName::ROOT)?.pause {
            tracing::warn!(by = pause.by, "syncing is paused until `hookwright sync resume`");
        }
    }
    tokio::spawn(tell_of_changes(service.clone()));
    let (service, first_sync) = (service.clone(), syncing.request(None)?);
    spawn("sync", move || Scheduler::new(service).run(&wakes))?;
    first_sync.wait_at_most(FIRST_SYNC);
    Ok(())
}

async fn tell_of_changes(service: Arc<Service>) {
    let (mut snapshots, mut known) = (service.writer.watch_snapshot(), None);
    while let Some(syncing) = &service.syncing {
        let snapshot = snapshots.borrow_and_update().clone();
        let secrets = BTreeSet::from_iter(snapshot.secrets.sources().map(|(name, _)| name.to_owned()));
        let has_other_secrets = known.as_ref().is_some_and(|(_, known)| *known != secrets);
        let before = known.replace((snapshot.catalog.revision, secrets)).map(|(revision, _)| revision);
        if has_other_secrets || before != Some(snapshot.catalog.revision) {
            drop(syncing.wake.send(Wake::Config { has_other_secrets }));
        }
        drop(snapshot);
        if snapshots.changed().await.is_err() {
            return;
        }
    }
}

impl Scheduler {
    fn new(service: Arc<Service>) -> Self {
        let watch = service.syncing.as_ref().and_then(|syncing| {
            let (folder, wake) = (syncing.root.as_ref().filter(|root| !root.id.is_git())?, syncing.wake.clone());
            Some(Watch::new(Path::new(&folder.id.location), move |paths| drop(wake.send(Wake::Files(paths)))))
        });
        let (sources, trees, burst, root_first_until, began) = Default::default();
        Self { service, sources, trees, watch, burst, root_first_until, began }
    }

    fn run(mut self, wakes: &Receiver<Wake>) {
        self.follow_declarations();
        let mut delay = Duration::ZERO;
        loop {
            for wake in wakes.recv_timeout(delay).into_iter().chain(wakes.try_iter()) {
                self.take(wake);
            }
            delay = self.start_jobs();
            if self.newest_job().is_none() {
                // The jobs' threads have ended, and an idle daemon has no other that would give their memory back.
                mimalloc::collect(true);
            }
        }
    }

    fn take(&mut self, wake: Wake) {
        let now = Instant::now();
        match wake {
            Wake::Files(paths) => {
                let (began, changed) = self.burst.get_or_insert((now, Vec::new()));
                changed.extend(paths.into_iter().take(1000_usize.saturating_sub(changed.len())));
                if let Some(Source { agenda, .. }) = self.sources.get_mut(&Origin::Root) {
                    (agenda.due, agenda.is_urgent) = (Some((now + QUIET).min(*began + LONGEST_BURST)), true);
                }
            }
            Wake::Config { has_other_secrets } => {
                self.follow_declarations();
                self.retry(has_other_secrets);
            }
            Wake::Now { tree, done, others_done } => {
                self.follow_declarations();
                let named = tree.as_ref().and_then(|tree| self.trees.get(tree)).map(|followed| &followed.origin);
                for (origin, source) in self.sources.iter_mut().filter(|(it, _)| tree.is_none() || Some(*it) == named) {
                    let is_named = tree.is_some() || *origin == Origin::Root;
                    let is_stuck = source.look.as_ref().is_some_and(|look| look.is_err())
                        || source.agenda.running_since().is_some_and(|since| since.elapsed() > LONGEST_BURST);
                    let waiter = if is_named { Some(&done) } else { (!is_stuck).then_some(&others_done) };
                    source.agenda.ask(now, is_named, waiter.map(|waiter| (tree.clone(), waiter.clone())));
                }
            }
            Wake::Ended(Ended(job)) => match job {
                Job::Fetch(origin, fetched) => self.end_fetch(&origin, *fetched),
                Job::Sync(tree, syncer, synced) => self.end_sync(tree, syncer, synced),
            },
        }
    }

    /// Takes up the trees that the config declares now, and drops the others.
    fn follow_declarations(&mut self) {
        let (snapshot, now) = (self.service.snapshot(), Instant::now());
        let state = snapshot.state();
        let is_root_syncing = self.trees.get(&TreeName::ROOT).is_some_and(|root| root.agenda.running_since().is_some());
        for name in state.trees().map(|(name, _)| name).chain([TreeName::ROOT]) {
            if self.trees.get(&name).is_some_and(|followed| followed.place.is_current_in(state)) {
                continue;
            }
            let Some(place) = self.service.place_of(&name, state) else { continue };
            let (origin, before) = (Origin::of(&place), self.trees.remove(&name));
            let mut agenda = before.map_or_else(Agenda::idle, |before| before.agenda);
            let source = self.sources.entry(origin.clone()).or_insert(Source { agenda: Agenda::idle(), look: None });
            // If the root's sync has declared it, that has the head. Any other look may be from long before.
            match origin {
                Origin::Root if is_root_syncing => agenda.ask(now, false, []),
                _ => source.agenda.ask(now, false, []),
            }
            let waiting = agenda.end();
            agenda.waiting.extend(waiting);
            self.syncing().last_synced(&name);
            self.trees.insert(name, Followed { place, origin, agenda, syncer: None, since: now, outcome: None });
        }
        self.trees.retain(|_, followed| followed.place.is_current_in(state));
        self.syncing().last_synced.lock().retain(|name, _| self.trees.contains_key(name));
        self.drop_unused_sources();
    }

    /// A repository's cache goes with the last tree in it, whatever their refs and credentials.
    fn drop_unused_sources(&mut self) {
        let origins = BTreeSet::from_iter(self.trees.values().map(|followed| &followed.origin));
        let unused = self
            .sources
            .extract_if(.., |origin, source| !origins.contains(origin) && source.agenda.running_since().is_none());
        for (origin, _) in Vec::from_iter(unused) {
            if let Origin::Remote { url, .. } = origin
                && self.trees.values().all(|followed| followed.place.address.id.location != url)
            {
                self.syncing().delete_cache_of(&url);
            }
        }
    }

    /// What a tree waits for may have arrived: a permission, another tree's resource, or a secret to fetch with.
    fn retry(&mut self, has_other_secrets: bool) {
        for Followed { agenda, outcome, origin, .. } in self.trees.values_mut() {
            match (outcome, self.sources.get_mut(origin)) {
                (Some(SyncOutcome::Unreachable), Some(source)) if has_other_secrets && *origin != Origin::Root => {
                    source.agenda.ask(Instant::now(), false, []);
                }
                (Some(SyncOutcome::Refused | SyncOutcome::Invalid), _) => agenda.ask(Instant::now(), false, []),
                // It may be failing for lack of just this.
                _ if agenda.running_since().is_some() => agenda.ask(Instant::now(), false, []),
                _ => {}
            }
        }
    }

    /// When the last of those that are running began.
    fn newest_job(&self) -> Option<Instant> {
        let fetching = self.sources.values().filter_map(|source| source.agenda.running_since());
        fetching.chain(self.trees.values().filter_map(|followed| followed.agenda.running_since())).max()
    }

    /// Gives the time until the next is due.
    fn start_jobs(&mut self) -> Duration {
        loop {
            let now = Instant::now();
            let turn = self.newest_job().map_or(now, |newest| newest + HEAD_START);
            let syncs = self.trees.iter().filter_map(|(name, Followed { agenda, origin, .. })| {
                self.sources.get(origin)?.look.as_ref()?;
                let held = self.root_first_until.filter(|_| *origin == Origin::Root && !name.is_root());
                Some((agenda.start(turn)?.max(held.unwrap_or(now)), !agenda.is_urgent, Ok(name)))
            });
            let fetches = self.sources.iter().filter_map(|(origin, Source { agenda, .. })| {
                Some((agenda.start(turn)?.max(now), !agenda.is_urgent, Err(origin)))
            });
            match syncs.chain(fetches).map(|(at, is_calm, job)| (at.max(now), is_calm, job)).min() {
                Some((at, ..)) if at > now => return at - now,
                Some((.., Ok(tree))) => self.begin_sync(tree.clone()),
                Some((.., Err(origin))) => self.begin_fetch(origin.clone()),
                None => return self.service.settings.sync.poll_interval.into(),
            }
        }
    }

    fn begin_fetch(&mut self, origin: Origin) {
        let places = Vec::from_iter(self.trees.values().filter(|it| it.origin == origin).map(|it| it.place.clone()));
        let Some(source) = self.sources.get_mut(&origin) else { return };
        source.agenda.begin();
        let previous = source.look.clone();
        let changed = self.burst.take_if(|_| origin == Origin::Root).map(|(_, paths)| paths);
        self.watch.iter_mut().filter(|_| origin == Origin::Root).for_each(Watch::refresh);
        let failed = Job::Fetch(origin.clone(), Some(Err(Halt::Later(AFTER_FAILURE))).into());
        self.spawn(failed, move |service, syncing| {
            let fetch = || -> Synced<Option<_>> {
                if !service.has_sync_turn()? || are_paused(service, &places)? {
                    return Ok(None);
                }
                if previous.is_none() {
                    let trees = places.iter().map(|place| place.tree.clone()).collect();
                    service.update_each(trees, |record, now| record.reading_since = Some(now))?;
                }
                let previous = previous.as_ref().and_then(|look| look.as_ref().as_ref().ok()?.commit());
                service
                    .fetch(syncing, &places, previous)
                    .map(|(look, differences)| Some((look, differences.or(changed))))
            };
            Job::Fetch(origin, guarded(fetch).transpose().into())
        });
    }

    fn end_fetch(&mut self, origin: &Origin, fetched: Option<Synced<Fetched>>) {
        let (now, snapshot) = (Instant::now(), self.service.snapshot());
        let Some(source) = self.sources.get_mut(origin) else { return };
        let waiting = source.agenda.end();
        source.agenda.ask(now + Duration::from(self.service.settings.sync.poll_interval), false, []);
        let (look, changed) = match fetched {
            Some(Ok((look, changed))) => (Ok(look), changed),
            Some(Err(Halt::Later(later))) => return source.agenda.ask(now + later, false, waiting),
            Some(Err(Halt::Store(error))) => {
                tell_of_failure(&error, waiting.into_iter().map(|(_, waiter)| waiter));
                return source.agenda.ask(now + AFTER_FAILURE, false, []);
            }
            Some(Err(failure)) => (Err(failure), None),
            None => {
                self.began.take_if(|_| !self.service.has_sync_turn().unwrap_or(true));
                return;
            }
        };
        source.look = Some(Arc::new(look));
        self.began.get_or_insert(now);
        let mut members = Vec::from_iter(self.trees.values_mut().filter(|followed| followed.origin == *origin));
        // Where it is not known what has changed, the root may have.
        let touched = members.iter().map(|Followed { place, .. }| {
            changed.as_ref().map_or(place.tree.is_root(), |changed| place.is_touched_by(changed, snapshot.state()))
        });
        let touched = Vec::from_iter(touched);
        let are_few = touched.iter().filter(|is_touched| **is_touched).count() <= MOST_URGENT;
        for (Followed { place, agenda, .. }, is_touched) in members.iter_mut().zip(touched) {
            let is_named = waiting.iter().any(|(tree, _)| tree.as_ref() == Some(&place.tree));
            let own = waiting.iter().filter(|(tree, _)| tree.as_ref().is_none_or(|tree| *tree == place.tree));
            let goes_first = is_touched && place.tree.is_root();
            agenda.ask(now, is_named || is_touched && are_few || goes_first, own.map(|(_, waiter)| waiter.clone()));
            if goes_first {
                self.root_first_until = Some(now + ROOT_FIRST);
            }
        }
    }

    fn begin_sync(&mut self, tree: TreeName) {
        let unheard = self.trees.values().filter(|it| it.origin != self.trees[&tree].origin && it.outcome.is_none());
        let deletes_from = unheard.map(|it| it.since.max(self.began.unwrap_or(it.since)) + FIRST_FETCHES).max();
        let Some(followed) = self.trees.get_mut(&tree) else { return };
        let Some(look) = self.sources.get(&followed.origin).and_then(|source| source.look.clone()) else { return };
        followed.agenda.begin();
        let fresh = || Box::new(Syncer::new(followed.place.clone()));
        let mut syncer = followed.syncer.take().unwrap_or_else(fresh);
        let tree = (tree, followed.since);
        let failed = Job::Sync(tree.clone(), fresh(), Err(Halt::Later(AFTER_FAILURE)));
        self.spawn(failed, move |service, syncing| {
            let synced = guarded(|| syncer.sync(&Turn { service, syncing, deletes_from }, &look));
            Job::Sync(tree, syncer, synced)
        });
    }

    fn end_sync(
        &mut self,
        (tree, since): (TreeName, Instant),
        syncer: Box<Syncer>,
        synced: Synced<Option<SyncOutcome>>,
    ) {
        if tree.is_root() {
            self.follow_declarations();
        }
        let now = Instant::now();
        let Some(followed) = self.trees.get_mut(&tree).filter(|followed| followed.since == since) else { return };
        let waiting = followed.agenda.end();
        followed.syncer = Some(syncer);
        match (synced, self.sources.get_mut(&followed.origin)) {
            (Err(Halt::Later(later)), _) => return followed.agenda.ask(now + later, true, waiting),
            (Err(Halt::Stale), Some(source)) => {
                return source.agenda.ask(now, true, waiting.into_iter().map(|waiter| (Some(tree.clone()), waiter)));
            }
            (Err(Halt::Store(error)), _) => {
                tell_of_failure(&error, waiting.iter().cloned());
                followed.agenda.ask(now + AFTER_FAILURE, false, []);
            }
            (synced, _) => followed.outcome = synced.ok().flatten(),
        }
        if tree.is_root() {
            self.root_first_until = None;
            self.await_new_trees(&waiting);
        }
    }

    /// Whoever waited for the root waits for the trees that it has just declared too.
    fn await_new_trees(&mut self, waiting: &[Waiter]) {
        let is_new = |it: &&mut Followed| it.origin == Origin::Root && it.syncer.is_none() && it.agenda.due.is_some();
        self.trees.values_mut().filter(is_new).for_each(|followed| followed.agenda.waiting.extend_from_slice(waiting));
    }

    fn syncing(&self) -> &Syncing {
        self.service.syncing.as_ref().expect("only a daemon has a scheduler")
    }

    /// `failed` is what the job comes to if there is no thread for it.
    fn spawn(&self, failed: Job, job: impl FnOnce(&Service, &Syncing) -> Job + Send + 'static) {
        let service = self.service.clone();
        let run = move || {
            if let Some(syncing) = &service.syncing {
                drop(syncing.wake.send(Wake::Ended(Ended(job(&service, syncing)))));
            }
        };
        if let Err(error) = spawn("sync job", run) {
            tracing::error!("cannot sync: {error}");
            drop(self.syncing().wake.send(Wake::Ended(Ended(failed))));
        }
    }
}

fn are_paused(service: &Service, places: &[Place]) -> Result<bool> {
    for place in places {
        if service.sync_record(&place.tree)?.pause.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A fault in one job must not leave its tree unsynced for good.
fn guarded<T>(job: impl FnOnce() -> Synced<T>) -> Synced<T> {
    without_panics(|| Ok(job())).map_err(Halt::Store)?
}

fn tell_of_failure(error: &Error, waiting: impl Iterator<Item = Waiter>) {
    tracing::error!("cannot sync: {error}");
    waiting.for_each(|waiter| drop(waiter.send(error.clone())));
}
