//! How many calls may be in flight, in all and to each host.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::settings::Steps;

pub struct Slots {
    in_all: u32,
    per_host: u32,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    in_all: u32,
    by_host: HashMap<Arc<str>, u32>,
}

/// The right to make one call. Dropping it gives it back.
pub struct Slot {
    slots: Arc<Slots>,
    host: Arc<str>,
}

impl Slots {
    pub fn new(settings: &Steps) -> Arc<Self> {
        Arc::new(Self { in_all: settings.max_in_flight, per_host: settings.max_per_host, taken: Mutex::default() })
    }

    /// How many more calls the host may have. It never gets more than it leaves free, so that several slow hosts
    /// together still leave room for the others.
    pub fn room(&self, host: &str) -> u32 {
        let taken = self.taken.lock();
        let (held, free) = (taken.by_host.get(host).copied().unwrap_or(0), self.in_all.saturating_sub(taken.in_all));
        self.per_host.saturating_sub(held).min(free.saturating_sub(held).div_ceil(2))
    }

    /// Only the writer takes slots, so room that it has seen is still there.
    pub fn take(self: &Arc<Self>, host: &str) -> Slot {
        let mut taken = self.taken.lock();
        let host = taken.by_host.get_key_value(host).map_or_else(|| host.into(), |(known, _)| known.clone());
        taken.in_all += 1;
        *taken.by_host.entry(host.clone()).or_default() += 1;
        Slot { slots: self.clone(), host }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.slots.taken.lock();
        taken.in_all -= 1;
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
        let fill = |host: String| (0..slots.room(&host)).map(|_| slots.take(&host)).collect::<Vec<_>>();
        let held: Vec<Vec<Slot>> = (0..8).map(|number| fill(format!("dead-{number}:80"))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [128, 128, 128, 64, 32, 16, 8, 4]);
        assert_eq!((slots.room("dead-0:80"), slots.room("alive:80")), (0, 2));
        drop(held);
        assert_eq!(slots.room("alive:80"), 128);
    }
}
