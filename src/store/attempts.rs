//! The record of each attempt at a call.
//!
//! A request's `body` leaves out the `slices` that it has of the run's documents. One that is a short value of the run's
//! history is left out whole, and `slices` then has that value's number.

use std::sync::Arc;

use super::Table;
use super::documents::LONGEST_INLINE;
use super::sql::{Cell, Tx, cells, to_json, unreadable};
use crate::base::{Document, Id, Json, Result, from_json};
use crate::engine::{CallRecord, Data, Excerpt, FrameId};

/// A shorter body saves nothing, and history cannot tell `null` from no value.
const SHORTEST_LEFT_OUT: usize = 16;

type Body = Excerpt<Arc<Document>>;
/// The columns `body` and `slices`.
type StoredBody = (Option<String>, Option<String>);

/// Which of a run's attempts are wanted.
#[derive(Clone, Copy, Default)]
pub struct AttemptFilter {
    pub visit: Option<u32>,
    pub failed: bool,
}

impl AttemptFilter {
    /// It lets through more than [`Self::takes`] does, and spares reading the rest.
    fn pattern(self) -> String {
        let visit = self.visit.map(|visit| format!(r#""visit":{visit},%"#)).unwrap_or_default();
        format!("%{visit}{}", if self.failed { r#""failure":%"# } else { "" })
    }

    pub fn takes(self, record: &CallRecord) -> bool {
        self.visit.is_none_or(|visit| visit == record.visit) && (!self.failed || record.failure.is_some())
    }
}

impl Tx<'_> {
    /// `frame` is that of the call, if its data is still what the request was made from.
    pub fn add_attempt(&mut self, id: Id, run: Id, frame: Option<FrameId>, record: &CallRecord) -> Result<()> {
        let (body, slices) = match &record.body {
            Some(body) => self.pack_body(run, frame, body)?,
            None => (None, None),
        };
        // A commit that seems to have failed is made again.
        let sql = "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        self.write_row(Table::Attempts, sql, cells![id, run, to_json(record), body, slices])
    }

    fn pack_body(&mut self, run: Id, frame: Option<FrameId>, body: &Body) -> Result<StoredBody> {
        let is_short = body.slices.is_empty() && (SHORTEST_LEFT_OUT..=LONGEST_INLINE).contains(&body.text.len());
        if let Some(FrameId { frame, .. }) = frame.filter(|_| is_short)
            && let Some(number) = self.event_with_payload(frame, &body.text)?
        {
            return Ok((None, Some(number.to_string())));
        }
        let data = frame.filter(|_| !body.slices.is_empty()).map(|frame| self.data(frame)).transpose()?;
        let body = body.located(|it| self.recorded_as(run, data.as_ref()?, it));
        let slices = (body.is_cut || !body.slices.is_empty()).then(|| to_json(&body));
        Ok((Some(body.text), slices))
    }

    /// Only a document of the run's history lasts as long as the record, and has nothing to be redacted.
    fn recorded_as(&self, run: Id, Data { input, payload, kept, .. }: &Data, document: &Arc<Document>) -> Option<Id> {
        let mut own = [input, payload].into_iter().chain(kept.steps.values()).flat_map(Json::documents);
        let same = own.find(|it| Arc::ptr_eq(it, document) || it.text() == document.text())?;
        self.documents.id_of(same).filter(|id| self.documents.is_used(run, *id))
    }

    /// In the order in which they began.
    pub fn attempts(&mut self, run: Id, after: Id, limit: u32) -> Result<Vec<(Id, CallRecord)>> {
        self.attempts_like(run, AttemptFilter::default(), after, limit)
    }

    /// Likewise, those that the filter may take.
    pub fn attempts_like(
        &mut self,
        run: Id,
        filter: AttemptFilter,
        after: Id,
        limit: u32,
    ) -> Result<Vec<(Id, CallRecord)>> {
        let sql = "SELECT id, record, body, slices FROM attempts WHERE run = ?1 AND id > ?2 AND record LIKE ?4
            ORDER BY id LIMIT ?3";
        self.read_attempts(run, sql, cells![run, after, limit, filter.pattern()])
    }

    /// The newest that has failed, if it is among the run's last few thousand.
    pub fn last_failed_attempt(&mut self, run: Id) -> Result<Option<CallRecord>> {
        let sql =
            "SELECT * FROM (SELECT id, record, body, slices FROM attempts WHERE run = ?1 ORDER BY id DESC LIMIT 5000)
            AS last WHERE record LIKE ?2 ORDER BY id DESC LIMIT 1";
        let filter = AttemptFilter { failed: true, visit: None };
        let found = self.read_attempts(run, sql, cells![run, filter.pattern()])?.pop();
        Ok(found.map(|(_, record)| record).filter(|record| filter.takes(record)))
    }

    fn read_attempts(&mut self, run: Id, sql: &'static str, parameters: &[Cell]) -> Result<Vec<(Id, CallRecord)>> {
        let rows = self.all(sql, parameters, |row| Ok((row.next()?, row.json()?, (row.next()?, row.next()?))))?;
        let complete = |(id, record, body)| Ok((id, CallRecord { body: self.unpack_body(run, body)?, ..record }));
        rows.into_iter().map(complete).collect()
    }

    fn unpack_body(&mut self, run: Id, stored: StoredBody) -> Result<Option<Body>> {
        match stored {
            (None, None) => Ok(None),
            (None, Some(number)) => {
                let value = self.recorded_value(run, number.parse().map_err(unreadable)?)?;
                let value = value.ok_or_else(|| unreadable(format!("the run {run} has no event {number}")))?;
                Ok(Some(Excerpt { text: value.text().into(), ..Excerpt::default() }))
            }
            (Some(text), slices) => {
                let excerpt = slices.map(|it| from_json::<Excerpt<Id>>(&it)).transpose().map_err(unreadable)?;
                let Excerpt { slices, is_cut, .. } = excerpt.unwrap_or_default();
                let slices = slices.into_iter().map(|(at, document, range)| Ok((at, self.load(document)?, range)));
                Ok(Some(Excerpt { text, slices: slices.collect::<Result<_>>()?, is_cut }))
            }
        }
    }
}
