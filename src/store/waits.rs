//! How events and the runs that they are for find each other.
//!
//! A *subscription* is the event's side of one `await` step or `cancel_on` entry. Each event that it takes is indexed
//! under its key. A *listener* is a run whose definition has it, and keeps those events from retention. A *wait* is a
//! frame that wants the next event with a key. Whatever looks at one side for the other [takes its turn](Tx::take_turn).

use super::Table;
use super::events::is_wanted;
use super::sql::{Columns, Text, Tx, cells, to_json};
use crate::base::{Id, Json, Result};
use crate::engine::FrameId;
use crate::model::Subscription;

pub struct StoredSubscription {
    pub id: i64,
    /// The events after this have been indexed as they came.
    pub since: Id,
    pub subscription: Subscription,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Wait {
    pub of: FrameId,
    pub subscription: i64,
    pub key: i64,
    /// No event up to this one is for it.
    pub seen_to: Id,
    /// Whether there may be a later one that it has not looked at.
    pub is_due: bool,
}

impl Wait {
    /// What stands for the frame of those that cancel a run.
    pub fn of_cancels(run: Id) -> FrameId {
        FrameId { run, frame: Id::default() }
    }
}

fn frame(row: &mut Columns) -> Result<FrameId> {
    Ok(FrameId { run: row.next()?, frame: row.next()? })
}

fn mark_of(subscription: i64) -> String {
    format!("indexed_back_to:{subscription}")
}

impl Tx<'_> {
    pub fn subscriptions(&mut self) -> Result<Vec<StoredSubscription>> {
        self.all("SELECT id, since, body FROM subscriptions", &[], |row| {
            Ok(StoredSubscription { id: row.next()?, since: row.next()?, subscription: row.json()? })
        })
    }

    pub fn add_subscription(
        &mut self,
        StoredSubscription { id, since, subscription }: &StoredSubscription,
    ) -> Result<()> {
        let sql = "INSERT INTO subscriptions VALUES (?1, ?2, ?3)";
        self.write(Table::Subscriptions, sql, cells![id, since, to_json(subscription)])
    }

    /// The keys of its events go with those.
    pub fn delete_subscription(&mut self, id: i64) -> Result<()> {
        self.write(Table::Subscriptions, "DELETE FROM subscriptions WHERE id = ?1", cells![id])?;
        self.delete_meta(&mark_of(id))
    }

    /// The events after this have all been indexed by now.
    pub fn indexed_back_to(&mut self, subscription: &StoredSubscription) -> Result<Id> {
        Ok(self.meta(&mark_of(subscription.id))?.unwrap_or(subscription.since))
    }

    pub fn set_indexed_back_to(&mut self, subscription: i64, event: Id) -> Result<()> {
        self.set_meta(&mark_of(subscription), &event)
    }

    pub fn index_event(&mut self, event: Id, subscription: i64, key: i64) -> Result<()> {
        self.take_turn()?;
        let sql = "INSERT INTO event_keys VALUES (?2, ?3, ?1) ON CONFLICT DO NOTHING";
        self.write_row(Table::EventKeys, sql, cells![event, subscription, key])
    }

    /// The oldest that it has not seen, without those that an earlier visit to the place has taken.
    pub fn events_for(&mut self, wait: &Wait, (place, visit): (&str, u32), limit: u32) -> Result<Vec<Id>> {
        self.take_turn()?;
        let sql = "SELECT event FROM event_keys WHERE subscription = ?1 AND key = ?2 AND event > ?3 AND NOT EXISTS
                   (SELECT 1 FROM effects WHERE event = event_keys.event AND run = ?4 AND place = ?5 AND visit <> ?6)
                   ORDER BY event LIMIT ?7";
        let Wait { of, subscription, key, seen_to, .. } = wait;
        self.all(sql, cells![subscription, key, seen_to, of.run, place, visit, limit], |row| row.next())
    }

    /// The newest event that an earlier visit to the place has taken.
    pub fn last_taken(&mut self, run: Id, (place, visit): (&str, u32)) -> Result<Option<Id>> {
        let sql = "SELECT event FROM effects WHERE run = ?1 AND place = ?2 AND visit IS NOT NULL AND visit <> ?3
                   ORDER BY event DESC LIMIT 1";
        self.value(sql, cells![run, place, visit])
    }

    /// It may want the events after `since`.
    pub fn add_listener(&mut self, run: Id, subscription: i64, since: Id) -> Result<()> {
        self.take_turn()?;
        self.write_row(Table::Listeners, "INSERT INTO listeners VALUES (?1, ?2, ?3)", cells![run, subscription, since])
    }

    pub fn has_listeners(&mut self, subscription: i64) -> Result<bool> {
        let sql = "SELECT min(since) FROM listeners WHERE subscription = ?1";
        Ok(self.value::<Id>(sql, cells![subscription])?.is_some())
    }

    pub fn delete_listeners(&mut self, run: Id) -> Result<()> {
        self.write_row(Table::Listeners, "DELETE FROM listeners WHERE run = ?1", cells![run])
    }

    pub fn add_wait(&mut self, Wait { of, subscription, key, seen_to, is_due }: &Wait) -> Result<()> {
        self.take_turn()?;
        let sql = "INSERT INTO waits VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.write_row(Table::Waits, sql, cells![of.run, of.frame, subscription, key, seen_to, is_due])
    }

    pub fn save_wait(&mut self, Wait { of, subscription, seen_to, is_due, .. }: &Wait) -> Result<()> {
        let sql = "UPDATE waits SET seen_to = ?4, is_due = ?5 WHERE run = ?1 AND frame = ?2 AND subscription = ?3";
        self.write_row(Table::Waits, sql, cells![of.run, of.frame, subscription, seen_to, is_due])
    }

    pub fn waits_of(&mut self, of: FrameId) -> Result<Vec<Wait>> {
        let sql = "SELECT subscription, key, seen_to, is_due FROM waits WHERE run = ?1 AND frame = ?2";
        self.all(sql, cells![of.run, of.frame], |row| {
            Ok(Wait { of, subscription: row.next()?, key: row.next()?, seen_to: row.next()?, is_due: row.next()? })
        })
    }

    pub fn frames_waiting_on(&mut self, subscription: i64, key: i64, limit: u32) -> Result<Vec<FrameId>> {
        let sql = "SELECT run, frame FROM waits WHERE subscription = ?1 AND key = ?2 ORDER BY run, frame LIMIT ?3";
        self.all(sql, cells![subscription, key, limit], frame)
    }

    pub fn make_waits_due(&mut self, subscription: i64, key: i64) -> Result<()> {
        let sql = "UPDATE waits SET is_due = 1 WHERE subscription = ?1 AND key = ?2 AND is_due = 0";
        self.write(Table::Waits, sql, cells![subscription, key])
    }

    pub fn has_due_wait(&mut self, of: FrameId) -> Result<bool> {
        Ok(self.waits_of(of)?.iter().any(|wait| wait.is_due))
    }

    pub fn due_waits(&mut self, limit: u32) -> Result<Vec<FrameId>> {
        self.all("SELECT run, frame FROM waits WHERE is_due = 1 ORDER BY run, frame LIMIT ?1", cells![limit], frame)
    }

    pub fn delete_waits(&mut self, of: FrameId) -> Result<()> {
        self.write_row(Table::Waits, "DELETE FROM waits WHERE run = ?1 AND frame = ?2", cells![of.run, of.frame])
    }

    pub fn delete_waits_of_run(&mut self, run: Id) -> Result<()> {
        self.write_row(Table::Waits, "DELETE FROM waits WHERE run = ?1", cells![run])
    }

    pub fn keep_raw_event(&mut self, event: Id, payload: &Json) -> Result<()> {
        self.weigh(payload.size());
        self.write_row(
            Table::RawEvents,
            "INSERT INTO raw_events VALUES (?1, ?2)",
            cells![event, Text(&payload.text(), true)],
        )
    }

    pub fn raw_event(&mut self, event: Id) -> Result<Option<Json>> {
        let payload: Option<Json> = self.value("SELECT payload FROM raw_events WHERE event = ?1", cells![event])?;
        Ok(payload.inspect(|payload| self.weigh(payload.size())))
    }

    /// Looks at some of those after an id, and deletes the ones that no run may want. Returns whether there were any.
    pub fn delete_raw_events(&mut self, after: Id, limit: u32) -> Result<bool> {
        let sql = concat!(
            "DELETE FROM raw_events WHERE event IN (SELECT event FROM raw_events WHERE event > ?1 ORDER BY event LIMIT ?2)
             AND NOT EXISTS (SELECT 1 FROM waits WHERE is_due = 1) AND NOT ",
            is_wanted!("raw_events.event")
        );
        Ok(self.count_written(Table::RawEvents, sql, cells![after, limit])? > 0)
    }
}
