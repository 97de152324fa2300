//! How replicas get on with each other: leases, the duties that only one has, and wake-ups.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::link::{Link, Request, Sent};
use super::value::Value;
use super::{PATIENCE, Server};
use crate::base::{Error, Result};
use crate::model::TreeName;

const RENEW: &str = "INSERT INTO leases VALUES (?1, clock_timestamp() + ?2::int8 * interval '1 ms')
    ON CONFLICT (id) DO UPDATE SET lease_ends = excluded.lease_ends";
/// Ending its sessions frees whatever a frozen replica has locked. After a restart of the database, every replica
/// gets a full lease in which to come back.
const EXPEL: &str = "WITH gone AS (
        DELETE FROM leases WHERE id IN (
            SELECT id FROM leases WHERE lease_ends < clock_timestamp()
                AND pg_postmaster_start_time() < clock_timestamp() - ?1::int8 * interval '1 ms'
            FOR UPDATE SKIP LOCKED)
        RETURNING id)
    SELECT (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE usename = session_user AND application_name LIKE 'hookwright ' || to_hex(gone.id) || ' %') FROM gone";
const REQUEUE: &str = "UPDATE calls SET replica = NULL WHERE id IN (
    SELECT id FROM calls WHERE replica IS NOT NULL AND replica NOT IN (SELECT id FROM leases) FOR UPDATE SKIP LOCKED)";
/// A receipt is asked for within seconds of its commit.
const FORGET_RECEIPTS: &str = "DELETE FROM receipts WHERE process IN (
    SELECT process FROM receipts WHERE written_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)";
const LONGEST_BEAT: Duration = Duration::from_secs(1);

/// What one replica at a time does. The number is that of its advisory lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    Sync = 2,
    /// Cron and retention.
    Chores = 3,
}

/// What a replica learns from the others.
pub enum Signal {
    /// There may be new work, or a new config.
    Look,
    /// This replica is to sync a tree, or all. If there is a ticket, someone waits for [`Cluster::answer_sync`] with it.
    Sync(Option<TreeName>, Option<u64>),
}

pub struct Cluster {
    server: Arc<Server>,
    /// The duties that this process has, and until when it can be sure of that.
    duties: Mutex<(Vec<Duty>, Instant)>,
    probe: Mutex<Option<Link>>,
}

fn is_led(link: &mut Link, duty: Duty) -> Sent<bool> {
    let sql = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND classid = hashtext('hookwright')::oid AND objid::int8 = ?1";
    Ok(!link.numbers(sql, [Value::Integer(duty as i64)])?.is_empty())
}

impl Cluster {
    pub(in crate::store) fn new(server: Arc<Server>) -> Self {
        Self { server, duties: Mutex::new((Vec::new(), Instant::now())), probe: Mutex::default() }
    }

    pub fn leads(&self, duty: Duty) -> bool {
        let (duties, until) = &*self.duties.lock();
        duties.contains(&duty) && Instant::now() < *until
    }

    fn ask<T>(&self, question: impl Fn(&mut Link) -> Sent<T>) -> Result<T> {
        self.server.with_link(&mut self.probe.lock(), "probe", question)
    }

    pub fn is_syncing(&self) -> Result<bool> {
        self.ask(|link| is_led(link, Duty::Sync))
    }

    pub fn has_replicas(&self) -> Result<bool> {
        self.ask(|link| Ok(!link.numbers("SELECT 1 FROM leases WHERE lease_ends > now()", [])?.is_empty()))
    }

    /// It grows with each change to the config, the tokens or the secrets.
    pub fn generation(&self) -> Result<i64> {
        Ok(self.ask(|link| link.numbers("SELECT generation FROM store", []))?.pop().unwrap_or_default())
    }

    /// Has the replica that syncs do so now. Returns false if there is none.
    pub fn request_sync(&self, tree: Option<&TreeName>, waits: bool) -> Result<bool> {
        let (mut link, ticket) = (self.server.connect("request")?, rand::random::<u64>());
        if !is_led(&mut link, Duty::Sync)? {
            return Ok(false);
        }
        link.script("LISTEN hookwright")?;
        let (when, tree) = (if waits { ticket.to_string() } else { "now".into() }, tree.map_or("", |tree| tree));
        let request = self.server.notify(format!("sync {when} {tree}"));
        link.send(&[request], &mut |_, _| true)?;
        let (began, answer) = (Instant::now(), format!("synced {ticket}"));
        while waits && link.listen(LONGEST_BEAT)?.as_ref() != Some(&answer) {
            if began.elapsed() > 2 * PATIENCE || !is_led(&mut link, Duty::Sync)? {
                return Err(Error::unavailable("the replica that syncs has not answered; try again"));
            }
        }
        Ok(true)
    }

    pub fn answer_sync(&self, ticket: u64) -> Result<()> {
        self.ask(|link| link.send(&[self.server.notify(format!("synced {ticket}"))], &mut |_, _| true).map(drop))
    }

    /// Takes a lease, and any of the duties that nobody has.
    pub fn join(self: &Arc<Self>, lease: Duration, offers: Vec<Duty>) -> Result<Membership> {
        let mut membership = Membership { cluster: self.clone(), lease, offers, link: None, next_beat: Instant::now() };
        membership.step(Duration::ZERO).map(|_| membership)
    }
}

/// A replica's place in the cluster, which lasts for as long as [`Membership::step`] is called without pause.
pub struct Membership {
    cluster: Arc<Cluster>,
    lease: Duration,
    offers: Vec<Duty>,
    link: Option<Link>,
    next_beat: Instant,
}

impl Membership {
    /// Renews the lease if that is due, or else listens for up to `time`.
    pub fn step(&mut self, time: Duration) -> Result<Vec<Signal>> {
        let stepped = self.try_step(time);
        if stepped.is_err() {
            // The duties' locks went with the connection.
            self.cluster.duties.lock().0.clear();
        }
        stepped
    }

    fn try_step(&mut self, time: Duration) -> Result<Vec<Signal>> {
        let mut signals = Vec::new();
        let mut link = match self.link.take() {
            Some(link) => link,
            None => {
                let mut link = self.cluster.server.connect("lease")?;
                link.script("LISTEN hookwright")?;
                // Whatever was said meanwhile went unheard.
                signals.push(Signal::Look);
                self.next_beat = Instant::now();
                link
            }
        };
        match self.next_beat.checked_duration_since(Instant::now()) {
            Some(rest) => signals.extend(link.listen(rest.min(time))?.and_then(|payload| self.interpret(&payload))),
            None => self.beat(&mut link, &mut signals)?,
        }
        self.link = Some(link);
        Ok(signals)
    }

    fn interpret(&self, payload: &str) -> Option<Signal> {
        match payload.split_once(' ')? {
            ("look", sender) => (sender.parse() != Ok(self.cluster.server.process.0)).then_some(Signal::Look),
            ("sync", request) => {
                let (ticket, tree) = request.split_once(' ')?;
                self.cluster.leads(Duty::Sync).then(|| Signal::Sync(tree.parse().ok(), ticket.parse().ok()))
            }
            _ => None,
        }
    }

    fn beat(&mut self, link: &mut Link, signals: &mut Vec<Signal>) -> Sent<()> {
        let (began, server) = (Instant::now(), &self.cluster.server);
        self.next_beat = began + LONGEST_BEAT.min(self.lease / 5);
        let lease = Value::Integer(self.lease.as_millis() as i64);
        let requests = [
            Request::new(RENEW, [Value::Integer(server.process.0), lease.clone()]),
            Request::new(EXPEL, [lease]),
            Request::new(FORGET_RECEIPTS, []),
            Request::new(REQUEUE, []),
        ];
        let mut expelled = 0;
        let requeued = link.send(&requests, &mut |_, _| {
            expelled += 1;
            true
        })?;
        if expelled > 0 || requeued > 0 {
            tracing::warn!(replicas = expelled, calls = requeued, "taking over from replicas whose leases have ended");
            link.send(&[server.alert()], &mut |_, _| true)?;
            signals.push(Signal::Look);
        }
        let mut duties = self.cluster.duties.lock().0.clone();
        for &duty in &self.offers {
            let sql = "SELECT pg_try_advisory_lock(hashtext('hookwright'), ?1)";
            if !duties.contains(&duty) && link.numbers(sql, [Value::Integer(duty as i64)])? == [1] {
                tracing::info!(?duty, "this replica takes a duty");
                duties.push(duty);
                signals.extend((duty == Duty::Sync).then_some(Signal::Sync(None, None)));
            }
        }
        *self.cluster.duties.lock() = (duties, began + self.lease);
        Ok(())
    }

    /// Hands over at once what would otherwise wait for the lease to end.
    pub fn leave(mut self) -> Result<()> {
        self.cluster.duties.lock().0.clear();
        let server = &self.cluster.server;
        let requests = [
            Request::new("DELETE FROM leases WHERE id = ?1", [Value::Integer(server.process.0)]),
            Request::new(REQUEUE, []),
            server.alert(),
        ];
        server.with_link(&mut self.link, "lease", |link| link.send(&requests, &mut |_, _| true).map(drop))
    }
}
