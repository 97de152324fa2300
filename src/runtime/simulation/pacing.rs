//! What a connection promises its service, judged by the requests that this has seen.

use crate::base::{Duration, Time};
use crate::engine::CallEnd;
use crate::runtime::{Call, End};

pub const REQUESTS_A_MINUTE: usize = 6;
pub const AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Service {
    arrivals: Vec<Time>,
    held_until: Time,
    /// How often it has asked for a rest, and how often a request has had to wait for its window.
    pub holds: u32,
    pub waits: u32,
}

impl Service {
    /// Once the end of a call is known to be saved.
    pub fn note_end(&mut self, end: &End, now: Time) {
        if let End::Answered(CallEnd { hold: Some(hold), .. }) = end {
            (self.held_until, self.holds) = (self.held_until.max(now + *hold), self.holds + 1);
        }
    }

    /// Times mean nothing unless the clock `is_steady`.
    pub fn receive<'a>(&mut self, in_flight: impl Iterator<Item = &'a Call>, now: Time, is_steady: bool) {
        assert!(in_flight.filter(|call| call.permit.is_some()).count() < AT_ONCE, "the connection has too many calls");
        if let Some(earlier) = self.arrivals.iter().nth_back(REQUESTS_A_MINUTE - 1).filter(|_| is_steady) {
            assert!(now - *earlier > Duration::seconds(60), "a minute has seen too many requests");
            self.waits += u32::from(now - *earlier < Duration::seconds(70));
        }
        assert!(!is_steady || now >= self.held_until, "a request came during a hold");
        self.arrivals.push(now);
    }
}
