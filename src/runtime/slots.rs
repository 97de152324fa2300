//! How many calls may be in flight, in all and to each target, and how much data they may keep in memory.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::Id;
use crate::settings::Steps;
use crate::store::{Lane, Target};

/// The bytes that the large runs with a call in flight share. As much again may be on the wire.
const LARGE_RUNS_IN_FLIGHT: usize = 128 << 20;

pub struct Slots {
    in_all: u32,
    per_host: u32,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    in_all: Load,
    by_host: HashMap<Arc<str>, Host>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    calls: u32,
    /// Of large runs. Each counts once for a host, however many calls it has there.
    bytes: usize,
}

#[derive(Default)]
struct Host {
    load: Load,
    large_runs: HashMap<Id, Load>,
}

/// The right to make one call. Dropping it gives it back.
pub struct Slot {
    slots: Arc<Slots>,
    host: Arc<str>,
    large_run: Option<Id>,
}

impl Slots {
    pub fn new(settings: &Steps) -> Arc<Self> {
        Arc::new(Self { in_all: settings.max_in_flight, per_host: settings.max_per_host, taken: Mutex::default() })
    }

    /// How many more calls the host may have. Of calls and of bytes, it never gets more than it leaves free, so that
    /// several slow hosts together still leave room for the others.
    pub fn room(&self, lane: &Lane) -> u32 {
        let taken = self.taken.lock();
        let held = taken.by_host.get(lane.target_key()).map_or_else(Load::default, |it| it.load);
        if lane.is_large() && held.bytes >= LARGE_RUNS_IN_FLIGHT.saturating_sub(taken.in_all.bytes) {
            return 0;
        }
        let free = self.in_all.saturating_sub(taken.in_all.calls);
        self.per_host.saturating_sub(held.calls).min(free.saturating_sub(held.calls).div_ceil(2))
    }

    pub fn held(&self, target: &Target) -> u32 {
        self.taken.lock().by_host.get::<str>(target.borrow()).map_or(0, |host| host.load.calls)
    }

    /// Only the writer takes slots, so room that it has seen is still there.
    pub fn take(self: &Arc<Self>, lane: &Lane, run: Id, bytes: usize) -> Slot {
        let (Taken { in_all, by_host }, name) = (&mut *self.taken.lock(), lane.target_key());
        let name = by_host.get_key_value(name).map_or_else(|| name.into(), |(known, _)| known.clone());
        let (host, large_run) = (by_host.entry(name.clone()).or_default(), lane.is_large().then_some(run));
        let added = large_run.map_or(0, |run| {
            let load = host.large_runs.entry(run).or_insert(Load { calls: 0, bytes });
            load.calls += 1;
            if load.calls == 1 { bytes } else { 0 }
        });
        for load in [in_all, &mut host.load] {
            (load.calls, load.bytes) = (load.calls + 1, load.bytes + added);
        }
        Slot { slots: self.clone(), host: name, large_run }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Taken { in_all, by_host } = &mut *self.slots.taken.lock();
        let Some(host) = by_host.get_mut(&self.host) else { return };
        let freed = self.large_run.and_then(|run| {
            let load = host.large_runs.get_mut(&run)?;
            load.calls -= 1;
            if load.calls == 0 { host.large_runs.remove(&run) } else { None }
        });
        for load in [in_all, &mut host.load] {
            (load.calls, load.bytes) = (load.calls - 1, load.bytes - freed.map_or(0, |it| it.bytes));
        }
        if host.load.calls == 0 {
            by_host.remove(&self.host);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(host: &str, bytes: usize) -> Lane {
        Lane::new(&Target::host(host), &"any".parse().unwrap(), bytes)
    }

    #[test]
    fn eight_dead_hosts_leave_room_for_a_ninth() {
        let slots = Slots::new(&Steps::default());
        let fill = |lane: Lane| (0..slots.room(&lane)).map(|_| slots.take(&lane, Id(1), 0)).collect::<Vec<_>>();
        let held: Vec<Vec<Slot>> = (0..8).map(|number| fill(lane(&format!("dead-{number}:80"), 0))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [128, 128, 128, 64, 32, 16, 8, 4]);
        assert_eq!((slots.room(&lane("dead-0:80", 0)), slots.room(&lane("alive:80", 0))), (0, 2));
        drop(held);
        assert_eq!(slots.room(&lane("alive:80", 0)), 128);
    }

    #[test]
    fn the_large_runs_of_dead_hosts_leave_room_for_those_of_another() {
        const BYTES: usize = 4 << 20;
        let (slots, mut runs) = (Slots::new(&Steps::default()), (1..).map(Id));
        let held = ["a:80", "b:80", "c:80"].map(|host| {
            let queue = lane(host, BYTES);
            let take = |run| [(); 2].map(|()| slots.take(&queue, run, BYTES));
            runs.by_ref().take_while(|_| slots.room(&queue) > 0).map(take).collect::<Vec<_>>()
        });
        assert_eq!(held.each_ref().map(Vec::len), [16, 8, 4]);
        let has_room = |host, bytes| slots.room(&lane(host, bytes)) > 0;
        assert_eq!([has_room("a:80", BYTES), has_room("a:80", 0), has_room("alive:80", BYTES)], [false, true, true]);
        drop(held);
        assert_eq!((slots.room(&lane("a:80", BYTES)), slots.taken.lock().in_all.bytes), (128, 0));
    }
}
