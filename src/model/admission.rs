//! What decides whether and when a run starts, once an event has passed its workflow's filter.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Params, Workflow, usual};
use crate::base::{Duration, Time, is_default, words};
use crate::lang::{EventScope, Text};

/// Drops the events that repeat one which has started a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    /// Text with placeholders, such as `"{{ input.fingerprint }}"`. An event that lacks it is never dropped. Default:
    /// one for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// For how long after a run's event the others start none, unless that run is cancelled.
    pub window: Duration,
}

/// Makes one run of a burst of events: that of the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Debounce {
    /// Text with placeholders, such as `"{{ input.ref }}"`. An event that lacks it starts its run at once. Default: one
    /// for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// How long the key must have been quiet.
    pub period: Duration,
    /// The longest wait after the first event of a burst. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<Duration>,
}

words! {
    #[derive(Default)]
    WhenBusy {
        /// The new run waits its turn.
        #[default]
        Queue = "queue",
        /// No run starts.
        Skip = "skip",
        /// The new run waits, and those that were waiting are cancelled.
        ReplaceQueued = "replace_queued",
        /// The oldest live run is cancelled too, and the new one starts when that has cleaned up.
        CancelRunning = "cancel_running",
    }
}

/// A limit on live runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Concurrency {
    /// Text with placeholders, such as `"{{ input.service }}"`. The limit holds for each value. Default: one for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// How many runs may be live. Default: 1.
    #[serde(default = "usual::<1>")]
    #[schemars(range(min = 1))]
    pub limit: u32,
    /// What becomes of a new run when the limit is reached. One that lacks its key always waits. Default: `queue`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_busy: WhenBusy,
}

/// An error says why the event has none.
fn key_of(key: Option<&Text>, event: &EventScope) -> Result<String, String> {
    key.map_or(Ok(String::new()), |key| key.name(event)?.ok_or_else(|| format!("{key} finds nothing")))
}

impl Debounce {
    /// When the run starts, if no event comes after that of `now`. `since` is when the burst began.
    pub fn end(&self, since: Time, now: Time) -> Time {
        self.max_wait.map(|most| since.after(most)).into_iter().fold(now.after(self.period), Time::min)
    }
}

impl Concurrency {
    /// `None` for a run that nothing may be skipped or cancelled for. All such share one limit.
    pub fn key_of(&self, event: &EventScope) -> Result<Option<String>, String> {
        match &self.key {
            Some(key) if self.when_busy == WhenBusy::Queue => match key.sole_placeholder() {
                Some(expr) => Ok(Some(expr.to_json(event)?.node().as_text().into())),
                None => Ok(Some(key.fill(event)?.text)),
            },
            key => Ok(key_of(key.as_ref(), event).ok()),
        }
    }
}

/// An event's keys for one workflow. Each is `None` if the workflow has no use for it, or the event lacks it.
#[derive(Clone, Default)]
pub struct Keys {
    /// A handler's `idempotency_key`.
    pub delivery: Option<String>,
    pub dedupe: Option<String>,
    pub debounce: Option<String>,
    /// Why it lacks those that it does.
    pub remarks: Vec<String>,
}

impl Workflow {
    /// A run whose input does not fit them fails at once, so no other must be dropped or cancelled for it.
    pub fn params(&self) -> Params<'_> {
        Params { all: &self.params, noun: "parameter" }
    }

    /// A key that cannot be evaluated is no reason to lose an event.
    pub fn keys_of(&self, event: &EventScope) -> Keys {
        let (mut remarks, input) = (Vec::new(), self.params().with_defaults(event.payload.clone()));
        let event = &EventScope { payload: &input, ..*event };
        let mut key = |field: &str, key: &Option<Text>| {
            let found = self.params().check(&input, event.budget).and_then(|()| key_of(key.as_ref(), event));
            found.map_err(|why| remarks.push(format!("{field} does not apply: {why}"))).ok()
        };
        let dedupe = self.dedupe.as_ref().and_then(|it| key("dedupe", &it.key));
        let debounce = self.debounce.as_ref().and_then(|it| key("debounce", &it.key));
        self.concurrency
            .iter()
            .filter(|it| it.when_busy != WhenBusy::Queue)
            .for_each(|it| _ = key("when_busy", &it.key));
        // One that is an error fails the run at its first step.
        Keys { delivery: self.delivery_key(event).unwrap_or_default(), dedupe, debounce, remarks }
    }
}
