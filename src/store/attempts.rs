//! The record of each attempt at a call.

use std::sync::Arc;

use super::Table;
use super::sql::{FromJson, Tx, cells, to_json};
use crate::base::{Document, Id, Json, Result};
use crate::engine::{CallRecord, Data, Excerpt, FrameId};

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
        let sql = "SELECT id, record, body, slices FROM attempts WHERE run = ?1 AND id > ?2 ORDER BY id LIMIT ?3";
        let rows =
            self.all(sql, cells![run, after, limit], |row| Ok((row.next()?, row.json()?, row.next()?, row.next()?)))?;
        let complete = |(id, record, text, slices): (_, _, Option<String>, Option<FromJson<Excerpt<Id>>>)| {
            let Excerpt { slices, is_cut, .. } = slices.map(|it| it.0).unwrap_or_default();
            let slices = slices.into_iter().map(|(at, document, range)| Ok((at, self.load(document)?, range)));
            let slices = slices.collect::<Result<_>>()?;
            Ok((id, CallRecord { body: text.map(|text| Excerpt { text, slices, is_cut }), ..record }))
        };
        rows.into_iter().map(complete).collect()
    }
}
