//! What a run has sent, attempt by attempt, and what came back where that failed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Page, Paging, Service};
use crate::base::{Duration, Id, Json, Result, Time};
use crate::calls::RecordedRequest;
use crate::engine::{CallRecord, Redactor};
use crate::model::ErrorType;
use crate::store::AttemptFilter;

/// About how much one answer holds.
const ANSWER_BYTES: usize = 8 << 20;
const READ_AT_ONCE: u32 = 16;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct CallQuery {
    pub id: String,
    /// Only those of this `visit` of a step.
    pub visit: Option<u32>,
    /// Only those that failed.
    #[serde(default)]
    pub failed: bool,
    /// Give each its `curl`.
    #[serde(default)]
    pub curl: bool,
}

/// One attempt at a call. `${NAME}` stands for each secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Attempt")]
pub struct CallView {
    pub step: String,
    /// The branches and items that it was made for, as history has them.
    pub item: Option<String>,
    /// That of its step, as history has it.
    #[serde(default)]
    pub visit: u32,
    /// The page, or the round of a poll, from 1.
    pub round: u32,
    /// From 1, in each round.
    pub attempt: u32,
    pub at: Time,
    pub method: String,
    pub url: String,
    /// As JSON, before any `encoding`. Null if it had none, or if its step is sensitive.
    pub request_body: Option<Json>,
    /// Null if no answer came.
    pub status: Option<u16>,
    pub duration: Duration,
    /// Set if it failed, as the fields up to `response_body` may then be.
    pub error: Option<String>,
    pub error_type: Option<ErrorType>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_headers: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_headers: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_body: Option<Json>,
    /// The bodies of which only the start is kept, as a string.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut: Vec<String>,
    /// The request as a command, if that is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub curl: Option<String>,
    /// Why there can be no such command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_curl: Option<String>,
}

impl CallView {
    pub fn of(run: Id, record: &CallRecord, redactor: &Redactor, with_curl: bool) -> Self {
        let (request, failure) = (RecordedRequest { run, record, redactor }, record.failure.as_deref());
        let clean = |(name, value): (&String, &String)| (name.clone(), redactor.text(value).into_owned());
        let cut = [
            ("request_body", record.body.as_ref().is_some_and(|body| body.is_cut)),
            ("response_body", failure.is_some_and(|failure| failure.is_cut)),
        ];
        let curl = with_curl.then(|| request.curl());
        Self {
            step: record.step.clone(),
            item: record.item.clone(),
            visit: record.visit,
            round: record.round + 1,
            attempt: record.attempt,
            at: record.at,
            method: record.method.to_string(),
            url: request.url(),
            request_body: request.body(),
            status: record.status,
            duration: record.duration,
            error: failure.map(|failure| redactor.text(&failure.message).into()),
            error_type: failure.map(|failure| failure.r#type),
            request_headers: failure.map(|_| request.headers()),
            response_headers: failure.and_then(|it| Some(it.headers.as_ref()?.iter().map(clean).collect())),
            response_body: failure.and_then(|it| it.redacted_body(redactor)),
            cut: cut.into_iter().filter(|(_, is_cut)| *is_cut).map(|(field, _)| field.into()).collect(),
            no_curl: curl.clone().and_then(std::result::Result::err),
            curl: curl.and_then(std::result::Result::ok),
        }
    }

    /// Of one that has not been made.
    pub(super) fn of_request(run: Id, record: &CallRecord, redactor: &Redactor) -> Self {
        let request_headers = Some(RecordedRequest { run, record, redactor }.headers());
        Self { request_headers, ..Self::of(run, record, redactor, false) }
    }

    fn size(&self) -> usize {
        self.url.len() + self.request_body.iter().chain(&self.response_body).map(Json::size).sum::<usize>()
    }
}

impl Service {
    /// In the order in which they began.
    pub fn calls(&self, caller: &Caller, query: &CallQuery, paging: &Paging) -> Result<Page<CallView>> {
        let id = self.run_to_read(caller, &query.id)?.id;
        let (mut after, mut items, mut bytes, snapshot) =
            (paging.cursor(Id::default())?, Vec::new(), 0, self.snapshot());
        let filter = AttemptFilter { visit: query.visit, failed: query.failed };
        while let batch = self.store.read(|tx| tx.attempts_like(id, filter, after, READ_AT_ONCE))?
            && !batch.is_empty()
        {
            for (position, record) in batch {
                if items.len() >= paging.limit() as usize || bytes >= ANSWER_BYTES {
                    return Ok(Page { items, next: Some(after.to_string()) });
                }
                after = position;
                if filter.takes(&record) {
                    bytes += items.push_mut(CallView::of(id, &record, &snapshot.secrets.redactor, query.curl)).size();
                }
            }
        }
        Ok(Page { items, next: None })
    }

    /// Of a run that the caller must have been allowed to read.
    pub fn last_failed_call(&self, run: Id) -> Result<Option<CallView>> {
        let record = self.store.read(|tx| tx.last_failed_attempt(run))?;
        Ok(record.map(|record| CallView::of(run, &record, &self.snapshot().secrets.redactor, true)))
    }
}
