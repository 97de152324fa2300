//! The hooks' outbox.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::Table;
use super::documents::{Parts, is_inline};
use super::sql::{Columns, FromJson, Tx, cells, to_json};
use crate::base::{Id, Result, Time};
use crate::engine::hooks::{Delivery, DeliveryStatus, Envelope};

macro_rules! select_delivery {
    ($rest:literal) => {
        concat!(
            "SELECT id, hook, status, attempts, error, event_key, run, hop, created_at, due FROM deliveries ",
            $rest
        )
    };
}

const DELIVERY: &str = select_delivery!("WHERE id = ?1 /*lock FOR UPDATE */");
const ENVELOPE: &str = "SELECT envelope, parts FROM deliveries WHERE id = ?1";

fn delivery(row: &mut Columns) -> Result<Delivery> {
    Ok(Delivery {
        id: row.next()?,
        hook: row.next()?,
        status: row.next()?,
        attempts: row.next()?,
        error: row.next()?,
        event_key: row.next()?,
        run_id: row.next()?,
        hop: row.next()?,
        created_at: row.next()?,
        next_attempt_at: row.next()?,
    })
}

impl Tx<'_> {
    pub fn add_delivery(&mut self, envelope: &Envelope, now: Time) -> Result<()> {
        let Envelope { delivery_id, hook, event_key, hop, event, .. } = envelope;
        let parts = (!is_inline(&event.value)).then(|| self.record(*delivery_id, &event.value)).transpose()?;
        let envelope = if parts.is_some() { to_json(&envelope.without_value()) } else { to_json(envelope) };
        self.write_row(
            Table::Deliveries,
            "INSERT INTO deliveries VALUES (?1, ?2, 'pending', 0, NULL, ?3, NULL, ?4, ?5, ?5, ?6, ?7, ?8)",
            cells![delivery_id, hook, event_key, hop, now, event.execution_id, envelope, parts.as_ref().map(to_json)],
        )
    }

    pub fn save_delivery(&mut self, delivery: &Delivery) -> Result<()> {
        let Delivery { id, status, attempts, error, run_id, next_attempt_at, .. } = delivery;
        let sql = "UPDATE deliveries SET status = ?2, attempts = ?3, error = ?4, run = ?5, due = ?6 WHERE id = ?1";
        self.write_row(Table::Deliveries, sql, cells![id, status, attempts, error, run_id, next_attempt_at])
    }

    pub fn due_deliveries(&mut self, now: Time, limit: u32) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM deliveries WHERE due <= ?1 ORDER BY due LIMIT ?2 /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![now, limit], |row| row.next())?;
        self.preload(&[(Table::Deliveries, DELIVERY, &due), (Table::Deliveries, ENVELOPE, &due)]).map(|()| due)
    }

    /// Makes every pending delivery due, but for those that wait to be retried.
    pub fn hasten_deliveries(&mut self, now: Time) -> Result<()> {
        self.write(Table::Deliveries, "UPDATE deliveries SET due = ?1 WHERE due > ?1 AND attempts = 0", cells![now])
    }

    pub fn next_delivery_due(&mut self) -> Result<Option<Time>> {
        self.value("SELECT min(due) FROM deliveries WHERE due IS NOT NULL", &[])
    }

    /// Up to two, which is enough to tell whether a prefix is unique.
    pub fn deliveries_within(&mut self, hook: &str, ids: &RangeInclusive<Id>) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM deliveries WHERE id BETWEEN ?1 AND ?2 AND hook || '' = ?3 LIMIT 2";
        self.all(sql, cells![ids.start(), ids.end(), hook], |row| row.next())
    }

    pub fn delivery(&mut self, id: Id) -> Result<Option<Delivery>> {
        self.one(DELIVERY, cells![id], delivery)
    }

    pub fn envelope(&mut self, id: Id) -> Result<Option<Envelope>> {
        let found = self.one(ENVELOPE, cells![id], |row| Ok((row.json::<Envelope>()?, row.next()?)))?;
        let Some((mut envelope, parts)) = found else { return Ok(None) };
        if let Some(FromJson::<Parts>(parts)) = parts {
            envelope.event.value = self.unpack(&parts)?;
        }
        Ok(Some(envelope))
    }

    /// Needs nothing from the row, which may be unreadable.
    pub fn kill_delivery(&mut self, id: Id, reason: &str) -> Result<()> {
        self.write(
            Table::Deliveries,
            "UPDATE deliveries SET status = 'dead', error = ?2, due = NULL WHERE id = ?1",
            cells![id, reason],
        )
    }

    pub fn kill_backlog(&mut self, hook: &str, reason: &str) -> Result<()> {
        let sql =
            "UPDATE deliveries SET status = 'dead', error = ?2, due = NULL WHERE hook = ?1 AND status = 'pending'";
        self.write(Table::Deliveries, sql, cells![hook, reason])
    }

    /// Newest first.
    pub fn deliveries(
        &mut self,
        hook: &str,
        status: Option<DeliveryStatus>,
        before: Id,
        limit: u32,
    ) -> Result<Vec<Delivery>> {
        let sql = select_delivery!("WHERE hook = ?1 AND status = ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4");
        let mut found = Vec::new();
        for status in DeliveryStatus::all().filter(|candidate| status.is_none_or(|wanted| wanted == *candidate)) {
            found.extend(self.all(sql, cells![hook, status, before, limit], delivery)?);
        }
        found.sort_by_key(|delivery| std::cmp::Reverse(delivery.id));
        found.truncate(limit as usize);
        Ok(found)
    }

    /// Of all hooks, newest first.
    pub fn dead_deliveries(&mut self, before: Id, limit: u32) -> Result<Vec<Delivery>> {
        let sql = select_delivery!("WHERE status = 'dead' AND id < ?1 ORDER BY id DESC LIMIT ?2");
        self.all(sql, cells![before, limit], delivery)
    }

    /// By hook. The inner query keeps SQLite from grouping by an index of all deliveries.
    pub fn count_dead_deliveries(&mut self) -> Result<BTreeMap<String, u64>> {
        let sql = "SELECT hook, count(*) FROM deliveries WHERE id IN (SELECT id FROM deliveries WHERE status = 'dead')
            GROUP BY hook";
        Ok(self.all(sql, &[], |row| Ok((row.next()?, row.next()?)))?.into_iter().collect())
    }

    /// Those that a run's events made, oldest first.
    pub fn deliveries_caused_by(&mut self, run: Id, limit: u32) -> Result<Vec<Delivery>> {
        self.all(select_delivery!("WHERE cause = ?1 ORDER BY id LIMIT ?2"), cells![run, limit], delivery)
    }

    /// How many are pending, and how many dead.
    pub fn count_deliveries(&mut self) -> Result<(u64, u64)> {
        let pending = self.value("SELECT count(*) FROM deliveries WHERE due IS NOT NULL", &[])?;
        let dead = self.value("SELECT count(*) FROM deliveries WHERE status = 'dead'", &[])?;
        Ok((pending.unwrap_or(0), dead.unwrap_or(0)))
    }

    pub fn delete_old_deliveries(&mut self, before: Id, limit: u32) -> Result<u64> {
        let sql = "SELECT id, parts IS NOT NULL FROM deliveries WHERE id < ?1 AND status <> 'pending' LIMIT ?2
            /*lock FOR UPDATE SKIP LOCKED */";
        let old: Vec<(Id, bool)> = self.all(sql, cells![before, limit], |row| Ok((row.next()?, row.next()?)))?;
        old.iter().filter(|(_, has_parts)| *has_parts).try_for_each(|(id, _)| self.expire_holder(*id))?;
        let sql = "DELETE FROM deliveries WHERE id = ?1";
        old.iter().try_for_each(|(id, _)| self.write_row(Table::Deliveries, sql, cells![id])).map(|()| old.len() as u64)
    }
}
