//! The record of each attempt at a call.

use std::sync::Arc;

use super::Table;
use super::sql::{Cell, FromJson, Tx, cells, to_json};
use crate::base::{Document, Id, Json, Result};
use crate::engine::{CallRecord, Data, Excerpt, FrameId};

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
        let has_slices = record.body.as_ref().is_some_and(|body| !body.slices.is_empty());
        let data = frame.filter(|_| has_slices).map(|frame| self.data(frame)).transpose()?;
        let body = record.body.as_ref().map(|body| body.located(|it| self.recorded_as(run, data.as_ref()?, it)));
        let slices = body.as_ref().filter(|body| body.is_cut || !body.slices.is_empty()).map(to_json);
        let body = body.map(|body| body.text);
        // A commit that seems to have failed is made again.
        let sql = "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        self.write_row(Table::Attempts, sql, cells![id, run, to_json(record), body, slices])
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
        self.read_attempts(sql, cells![run, after, limit, filter.pattern()])
    }

    /// The newest that has failed, if it is among the run's last few thousand.
    pub fn last_failed_attempt(&mut self, run: Id) -> Result<Option<CallRecord>> {
        let sql =
            "SELECT * FROM (SELECT id, record, body, slices FROM attempts WHERE run = ?1 ORDER BY id DESC LIMIT 5000)
            AS last WHERE record LIKE ?2 ORDER BY id DESC LIMIT 1";
        let filter = AttemptFilter { failed: true, visit: None };
        let found = self.read_attempts(sql, cells![run, filter.pattern()])?.pop();
        Ok(found.map(|(_, record)| record).filter(|record| filter.takes(record)))
    }

    fn read_attempts(&mut self, sql: &'static str, parameters: &[Cell]) -> Result<Vec<(Id, CallRecord)>> {
        let rows = self.all(sql, parameters, |row| Ok((row.next()?, row.json()?, row.next()?, row.next()?)))?;
        let complete = |(id, record, text, slices): (_, _, Option<String>, Option<FromJson<Excerpt<Id>>>)| {
            let Excerpt { slices, is_cut, .. } = slices.map(|it| it.0).unwrap_or_default();
            let slices = slices.into_iter().map(|(at, document, range)| Ok((at, self.load(document)?, range)));
            let slices = slices.collect::<Result<_>>()?;
            Ok((id, CallRecord { body: text.map(|text| Excerpt { text, slices, is_cut }), ..record }))
        };
        rows.into_iter().map(complete).collect()
    }
}
