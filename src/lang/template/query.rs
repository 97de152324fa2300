//! A template that makes a URL's query.

use serde::{Deserialize, Deserializer, Serialize};

use super::{Node, Template};

/// Names and values to add to a URL's query.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Query(pub Template);

impl<'de> Deserialize<'de> for Query {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let template = Template::deserialize(deserializer)?;
        let is_mapping = matches!(*template.root, Node::Object(_) | Node::Value(_));
        let problem = "a query is a mapping of names to values, such as { limit: 100 }";
        is_mapping.then_some(Self(template)).ok_or_else(|| serde::de::Error::custom(problem))
    }
}

crate::base::inline_schema!(Query, {"type": ["object", "string"], "pattern": "^\\s*\\{"});
