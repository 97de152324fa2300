//! The parts of a call that are more than one value, as they are written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_usual, usual};
use crate::base::Duration;
use crate::lang::{Condition, Query, Template};

/// Repeats a call until its answer is the one that is waited for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// The condition on `response` that ends it, such as `response.body.state == "done"`.
    pub until: Condition,
    /// The delay between rounds. Default: 10s.
    #[serde(default = "Poll::usual_interval", skip_serializing_if = "Poll::is_usual_interval")]
    pub interval: Duration,
    /// After this many rounds it is a `timeout` error, which is not retried. Default: 60.
    #[serde(default = "usual::<60>", skip_serializing_if = "is_usual::<60>")]
    #[schemars(range(min = 1))]
    pub max: u32,
}

/// Repeats a call for each page of a list. The result is the items of all pages.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pages {
    /// One page's items, such as `"{{ response.body.members }}"`. Default: the body.
    #[serde(default, deserialize_with = "Template::or_expr", skip_serializing_if = "Option::is_none")]
    pub items: Option<Template>,
    /// The query values for the next page, made from `response`. It ends when all are null or empty. Default: follow
    /// the `Link` header's `next`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
    /// More pages than this are a `data` error. Default: 1000.
    #[serde(default = "usual::<1000>", skip_serializing_if = "is_usual::<1000>")]
    #[schemars(range(min = 1))]
    pub max: u32,
}

impl Poll {
    fn usual_interval() -> Duration {
        Duration::seconds(10)
    }

    fn is_usual_interval(interval: &Duration) -> bool {
        *interval == Self::usual_interval()
    }
}
