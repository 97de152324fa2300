//! Turns the clock into events. Each source has a cursor in the store, which moves in the transaction of its tick.

use serde_json::json;

use super::{NewEvent, Work};
use crate::base::{Result, Time};
use crate::lang::Budget;
use crate::model::schedule::{Schedule, Zone};
use crate::model::{Kind, State};

fn cursor_key(source: &str) -> String {
    format!("cron:{source}")
}

fn schedule_of<'a>(state: &'a State, source: &str) -> Option<(&'a Schedule, Zone)> {
    let source = state.named(Kind::Source, source)?.source()?;
    Some((source.schedule.as_ref()?, source.timezone.clone().unwrap_or_default()))
}

impl NewEvent {
    pub fn cron_tick(source: &str, at: Time) -> Self {
        Self::plain(source, "cron.tick", json!({"scheduled_at": at}).into())
    }
}

impl Work<'_> {
    /// A source that is new or changed counts its ticks from now.
    pub fn reset_cron(&mut self, source: &str) -> Result<()> {
        match schedule_of(self.snapshot.state(), source) {
            Some(_) => self.tx.set_meta(&cursor_key(source), &self.now),
            None => self.tx.delete_meta(&cursor_key(source)),
        }
    }

    /// Fires the newest tick since the last, if there is one, and returns the time of the next.
    pub fn tick_cron(&mut self, source: &str) -> Result<Option<Time>> {
        let snapshot = self.snapshot.clone();
        let Some((schedule, zone)) = schedule_of(snapshot.state(), source) else { return Ok(None) };
        let mut cursor: Time = self.tx.meta(&cursor_key(source))?.unwrap_or(self.now);
        if let Some(tick) = schedule.latest_between(&zone, cursor.timestamp(), self.now.timestamp()) {
            cursor = tick.into();
            self.tx.set_meta(&cursor_key(source), &cursor)?;
            let tick = NewEvent::cron_tick(source, cursor);
            self.accept(&[NewEvent { key: Some(cursor.to_string()), ..tick }], &Budget::on_the_writer())?;
        } else if cursor > self.now {
            // The clock was set back. Ticks go on from now, and their keys keep any from firing twice.
            cursor = self.now;
            self.tx.set_meta(&cursor_key(source), &cursor)?;
        }
        Ok(schedule.next_after(&zone, cursor.timestamp()).map(Time::from))
    }
}
