//! Which hooks an event matches, what they are told, and whether a delivery may become a run.

mod envelope;
mod index;
#[cfg(test)]
mod tests;
mod verdict;

pub use envelope::{Envelope, Occurrence, possible_keys, status_key, sync_key};
pub use index::Index;
pub use verdict::{Delivery, DeliveryStatus, check_target, retry_delay, verdict, why_silent};
