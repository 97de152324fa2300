//! How many calls may be in flight, in all and to each host, and how much data they may keep in memory.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::Id;
use crate::settings::Steps;

/// A run with more data is large. Its calls have queues of their own, so that they hold up no others.
const LARGE_RUN: usize = 512 << 10;
const LARGE_QUEUE: &str = "large ";
/// No call of a large run begins while those that have one in flight come to more. As much again may be on the wire.
const LARGE_RUNS_IN_FLIGHT: usize = 96 << 20;

/// The name of the queue for calls to a host, from a run with this many bytes of data.
pub fn queue_for(host: &str, bytes: usize) -> String {
    [if bytes > LARGE_RUN { LARGE_QUEUE } else { "" }, host].concat()
}

fn is_for_large_runs(queue: &str) -> bool {
    queue.starts_with(LARGE_QUEUE)
}

pub struct Slots {
    in_all: u32,
    per_host: u32,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    in_all: u32,
    by_host: HashMap<Arc<str>, u32>,
    /// The calls and the bytes of each large run.
    large_runs: HashMap<Id, (u32, usize)>,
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

    /// How many more calls the host may have. It never gets more than it leaves free, so that several slow hosts
    /// together still leave room for the others.
    pub fn room(&self, queue: &str) -> u32 {
        let (taken, host) = (self.taken.lock(), queue.trim_start_matches(LARGE_QUEUE));
        if is_for_large_runs(queue)
            && taken.large_runs.values().map(|(_, bytes)| bytes).sum::<usize>() > LARGE_RUNS_IN_FLIGHT
        {
            return 0;
        }
        let (held, free) = (taken.by_host.get(host).copied().unwrap_or(0), self.in_all.saturating_sub(taken.in_all));
        self.per_host.saturating_sub(held).min(free.saturating_sub(held).div_ceil(2))
    }

    /// Only the writer takes slots, so room that it has seen is still there.
    pub fn take(self: &Arc<Self>, queue: &str, run: Id, bytes: usize) -> Slot {
        let (mut taken, host) = (self.taken.lock(), queue.trim_start_matches(LARGE_QUEUE));
        let large_run = is_for_large_runs(queue).then_some(run);
        large_run.into_iter().for_each(|run| taken.large_runs.entry(run).or_insert((0, bytes)).0 += 1);
        let host = taken.by_host.get_key_value(host).map_or_else(|| host.into(), |(known, _)| known.clone());
        taken.in_all += 1;
        *taken.by_host.entry(host.clone()).or_default() += 1;
        Slot { slots: self.clone(), host, large_run }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.slots.taken.lock();
        taken.in_all -= 1;
        if let Some(run) = &self.large_run {
            match taken.large_runs.get_mut(run) {
                Some((calls @ 2.., _)) => *calls -= 1,
                _ => drop(taken.large_runs.remove(run)),
            }
        }
        match taken.by_host.get_mut(&self.host) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(taken.by_host.remove(&self.host)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_dead_hosts_leave_room_for_a_ninth() {
        let slots = Slots::new(&Steps::default());
        let fill = |host: String| (0..slots.room(&host)).map(|_| slots.take(&host, Id(1), 0)).collect::<Vec<_>>();
        let held: Vec<Vec<Slot>> = (0..8).map(|number| fill(format!("dead-{number}:80"))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [128, 128, 128, 64, 32, 16, 8, 4]);
        assert_eq!((slots.room("dead-0:80"), slots.room("alive:80")), (0, 2));
        drop(held);
        assert_eq!(slots.room("alive:80"), 128);
    }
}
