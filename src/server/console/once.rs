//! A form that comes again, as after a double click or a reload, gets the answer that it got the first time.
//!
//! Only this process knows of it. On another replica the operation itself refuses the repeat, or finds its key.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Fields;
use super::actions::Outcome;
use crate::base::Result;

const MOST_KEPT: usize = 256;

#[derive(Default)]
pub struct SentForms(Mutex<IndexMap<String, Arc<Mutex<Option<Outcome>>>>>);

impl SentForms {
    /// A repeat waits for the first. One that has failed has done nothing, and may be tried again.
    pub fn answer(&self, path: &str, fields: &Fields, act: impl FnOnce() -> Result<Outcome>) -> Result<Outcome> {
        let Some(key) = fields.once_key() else { return act() };
        let entry = {
            let mut all = self.0.lock();
            if all.len() >= MOST_KEPT {
                all.shift_remove_index(0);
            }
            all.entry(key + path).or_default().clone()
        };
        let mut first = entry.lock();
        first.clone().map_or_else(|| Ok(first.insert(act()?).clone()), Ok)
    }
}
