//! One rig for many plays.

use std::collections::HashMap;
use std::convert::Infallible;

use crate::base::{Result, Time};
use crate::rehearsal::Tree;
use crate::rehearsal::rig::Rig;

/// The last one, with the stand-ins for secrets that it was opened with.
#[derive(Default)]
pub struct Rigs(Option<(HashMap<String, String>, Rig)>);

impl Rigs {
    /// An empty one, with the same stand-ins for a play on either cast.
    pub fn fresh(&mut self, casts: [&Tree; 2], now: Time) -> Result<&mut Rig> {
        let mut secrets = Vec::from_iter(casts.iter().flat_map(|cast| cast.stand_ins.clone()));
        // The last counts, and one that fits in a URL fits anywhere.
        secrets.sort_by_key(|(_, value)| (!value.starts_with('$'), value.len()));
        let secrets = HashMap::from_iter(secrets);
        let rig = match self.0.take().filter(|(its, _)| *its == secrets) {
            Some((_, rig)) => rig.start_over(now)?,
            None => Rig::open(casts[0].settings.clone(), secrets.clone(), Box::new(Zeros), now)?,
        };
        Ok(&mut self.0.insert((secrets, rig)).1)
    }
}

/// With it no jitter and no id depends on how often it has been drawn on, which differs between the plays.
struct Zeros;

impl rand::TryRng for Zeros {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        Ok(0)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        Ok(0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
        bytes.fill(0);
        Ok(())
    }
}
