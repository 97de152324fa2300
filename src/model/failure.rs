//! How a step can fail, and what its definition says to do about it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Name, WorkflowName};
use crate::base::{Duration, is_default, unknown, words};
use crate::lang::Condition;

words! {
    ErrorType {
        Timeout = "timeout",
        Network = "network",
        Redirect = "3xx",
        Client = "4xx",
        Server = "5xx",
        Condition = "condition",
        Rejected = "rejected",
        Data = "data",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub r#type: ErrorType,
    pub status: Option<u16>,
    pub message: String,
    /// The JSON of the answer that it is about, redacted. It is kept only where an expression may read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The innermost step that has failed with it, once one has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

impl Failure {
    pub fn new(r#type: ErrorType, message: impl Into<String>) -> Self {
        Self { r#type, status: None, message: message.into(), body: None, step: None }
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorType::Data, message)
    }

    /// As a parent sees it. Only the innermost few workflows are named, each once, or the cause would be cut off the end.
    pub fn of_child(&self, child: &WorkflowName) -> Self {
        const MOST_NAMED: usize = 3;
        let named = || self.message.split_inclusive(" failed: ").take_while(|it| it.ends_with(" failed: "));
        let own =
            Some(format!("{child} failed: ")).filter(|own| named().count() < MOST_NAMED && named().all(|it| it != own));
        Self { message: own.unwrap_or_default() + &self.message, ..self.clone() }
    }

    /// Whether what has failed so may still have taken effect.
    pub fn leaves_doubt(&self) -> bool {
        matches!(self.r#type, ErrorType::Timeout | ErrorType::Network | ErrorType::Server)
    }

    /// An answer that is not 2xx, or that `succeed_if` has refused.
    pub fn status(status: u16, message: String) -> Self {
        let r#type = match status {
            200..300 => ErrorType::Condition,
            300..400 => ErrorType::Redirect,
            400..500 => ErrorType::Client,
            _ => ErrorType::Server,
        };
        Self { r#type, status: Some(status), message, body: None, step: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorPattern {
    All,
    Type(ErrorType),
    Status(u16),
}

impl ErrorPattern {
    fn matches(self, failure: &Failure) -> bool {
        match self {
            Self::All => true,
            Self::Type(r#type) => r#type == failure.r#type,
            Self::Status(status) => Some(status) == failure.status,
        }
    }
}

impl FromStr for ErrorPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(status @ 300..600) => Ok(Self::Status(status)),
            Ok(_) => Err(format!("{text} is not a status that fails a step; those run from 300 to 599")),
            Err(_) if text == "all" => Ok(Self::All),
            Err(_) => text
                .parse()
                .map(Self::Type)
                .map_err(|_| unknown("error type", text, &[ErrorType::WORDS, &["all"]].concat())),
        }
    }
}

impl fmt::Display for ErrorPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Type(r#type) => r#type.fmt(f),
            Self::Status(status) => status.fmt(f),
        }
    }
}

crate::base::string_form!(ErrorPattern, {
    "anyOf": [
        {"enum": ([ErrorType::WORDS, &["all"]].concat())},
        {"type": ["integer", "string"], "minimum": 300, "maximum": 599, "pattern": "^[345][0-9][0-9]$|\\$\\{"},
    ],
});

words! {
    #[derive(Default)]
    Backoff {
        /// Each delay is twice the one before.
        #[default]
        Exponential = "exponential",
        /// Each delay is `interval`.
        Fixed = "fixed",
    }
}

words! {
    #[derive(Default)]
    OnFailure {
        /// The body that the step stands in fails.
        #[default]
        Stop = "stop",
        /// The run goes on as after a success, with the error added to the payload.
        Continue = "continue",
    }
}

words! {
    #[derive(Default)]
    OnItemFailure {
        /// The others are interrupted, and the step fails.
        #[default]
        Stop = "stop",
        /// The others go on. The result is then `{succeeded: [{item, result}], failed: [{item, error}]}`.
        Continue = "continue",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Attempts {
    AtMost(u32),
    Unlimited,
}

impl<'de> Deserialize<'de> for Attempts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        match &*value.as_str().map_or_else(|| value.to_string(), Into::into) {
            "unlimited" => Ok(Self::Unlimited),
            text => text.parse().map(Self::AtMost).map_err(|_| {
                serde::de::Error::custom(format!(
                    "a whole number from 1 up or unlimited is expected here, not {text:?}"
                ))
            }),
        }
    }
}

impl Serialize for Attempts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Self::AtMost(most) = self { most.serialize(serializer) } else { "unlimited".serialize(serializer) }
    }
}

crate::base::inline_schema!(Attempts, {
    "anyOf": [{"type": "integer", "minimum": 1}, {"const": "unlimited"}, {"type": "string", "pattern": "\\$\\{"}],
});

const ATTEMPTS: Attempts = Attempts::AtMost(5);
const INTERVAL: Duration = Duration::seconds(10);
const MAX_INTERVAL: Duration = Duration::seconds(3600);

fn all_errors() -> BTreeSet<ErrorPattern> {
    [ErrorPattern::All].into()
}

/// When a failed call is made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Attempts in all, the first included, or `unlimited`. Default: 5.
    #[serde(skip_serializing_if = "Retry::is_default_max")]
    pub max: Attempts,
    /// A condition on `response`. A failed answer is retried only if this holds too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#if: Option<Condition>,
    /// The errors to retry. A redirect is retried only if it is named, and `data` and `rejected` only if a group names
    /// them. Default: `[all]`.
    #[serde(skip_serializing_if = "Retry::is_default_errors")]
    pub errors: BTreeSet<ErrorPattern>,
    /// The delay before the second attempt. Default: 10s.
    #[serde(skip_serializing_if = "Retry::is_default_interval")]
    pub interval: Duration,
    /// How the delay grows. Default: `exponential`.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff: Backoff,
    /// The longest delay, also for a `Retry-After`. Default: 1h.
    #[serde(skip_serializing_if = "Retry::is_default_max_interval")]
    pub max_interval: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max: ATTEMPTS,
            r#if: None,
            errors: all_errors(),
            interval: INTERVAL,
            backoff: Backoff::Exponential,
            max_interval: MAX_INTERVAL,
        }
    }
}

impl Retry {
    /// The delay before the next attempt, or `None` if there is none. `jitter` is from 0 to 1.
    pub fn delay(
        &self,
        failure: &Failure,
        attempt: u32,
        retry_after: Option<Duration>,
        jitter: f64,
    ) -> Option<Duration> {
        let is_hopeless = matches!(failure.r#type, ErrorType::Data | ErrorType::Rejected);
        let delay = self.delay_of_group(failure, attempt, jitter).filter(|_| !is_hopeless)?;
        Some(delay.max(retry_after.unwrap_or_default().min(self.max_interval)))
    }

    /// Its steps may go another way the next time, so even `data` and `rejected` are retried if they are named.
    pub fn delay_of_group(&self, failure: &Failure, attempt: u32, jitter: f64) -> Option<Duration> {
        // A redirect would only come again, and a 303 says that the request has been carried out.
        let must_be_named = matches!(failure.r#type, ErrorType::Redirect | ErrorType::Data | ErrorType::Rejected);
        let counts = |pattern: &&ErrorPattern| **pattern != ErrorPattern::All || !must_be_named;
        if !self.goes_beyond(attempt) || !self.errors.iter().filter(counts).any(|it| it.matches(failure)) {
            return None;
        }
        let planned = match self.backoff {
            Backoff::Exponential => self.interval.doubled(attempt),
            Backoff::Fixed => self.interval,
        };
        Some(Duration::millis((planned.min(self.max_interval).as_millis() as f64 * (1.0 + jitter / 5.0)) as u64))
    }

    pub fn goes_beyond(&self, attempt: u32) -> bool {
        self.max > Attempts::AtMost(attempt)
    }

    fn is_default_max(max: &Attempts) -> bool {
        *max == ATTEMPTS
    }

    fn is_default_errors(errors: &BTreeSet<ErrorPattern>) -> bool {
        *errors == all_errors()
    }

    fn is_default_interval(interval: &Duration) -> bool {
        *interval == INTERVAL
    }

    fn is_default_max_interval(interval: &Duration) -> bool {
        *interval == MAX_INTERVAL
    }
}

/// Where the run goes when a step has failed for good.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Catch {
    /// The errors that this entry takes. Default: `[all]`.
    #[serde(default = "all_errors")]
    pub errors: BTreeSet<ErrorPattern>,
    /// The step to go to. Its payload has `error`, `error_type`, `error_status` and `failed_step` added.
    pub goto: Name,
}

impl Catch {
    pub fn takes(&self, failure: &Failure) -> bool {
        self.errors.iter().any(|pattern| pattern.matches(failure))
    }
}
