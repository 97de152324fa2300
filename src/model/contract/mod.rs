//! A source's `schema`: a JSON Schema that each of its events must fit.

mod extract;
mod weight;

use std::fmt;
use std::sync::{Arc, OnceLock};

use boon::{CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Limits;
use crate::base::{Json, Node, any_value, inline_schema, shortened};
use crate::lang::{Budget, cost};

const ADDRESS: &str = "schema:/";
/// It is stored with its source, and a plan shows it.
const MAX_BYTES: usize = 1 << 20;
/// So that its source can be read again from the store, and from an export.
const MAX_DEPTH: usize = 90;
const MOST_PROBLEMS: usize = 100;
const LONGEST_PROBLEM: usize = 200;
/// The validator needs a tree, which takes about this many times the room of the text.
const TREE_SIZE: usize = 8;

#[derive(Clone)]
pub struct Contract {
    json: Json,
    compiled: Arc<OnceLock<Result<(Schemas, SchemaIndex), String>>>,
}

impl Contract {
    /// The schema at a place in a document, with all that it refers to.
    pub fn extract(document: Node, pointer: &str) -> Result<Self, String> {
        extract::extract(document, pointer).map(Self::from)
    }

    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Why it cannot be enforced.
    pub fn fault(&self) -> Option<String> {
        if self.json.size() > MAX_BYTES {
            return Some(format!("a schema is at most {MAX_BYTES} bytes, with all that it refers to"));
        }
        if self.json.depth() > MAX_DEPTH {
            return Some(format!("a schema nests at most {MAX_DEPTH} levels deep"));
        }
        let weighed = || weight::pay(self.json.node(), Json::null().node(), &Limits::default().budget()).err();
        self.compiled().err().cloned().or_else(weighed)
    }

    fn compiled(&self) -> Result<&(Schemas, SchemaIndex), &String> {
        let compile = || {
            let (mut compiler, mut schemas, mut schema) = (Compiler::new(), Schemas::new(), self.json.to_value());
            extract::references(&mut schema, &mut |_| Ok(()))?;
            // The usual one reads files.
            compiler.use_loader(Box::new(SchemeUrlLoader::new()));
            compiler.add_resource(ADDRESS, schema).map_err(explain)?;
            let index = compiler.compile(ADDRESS, &mut schemas).map_err(explain)?;
            Ok((schemas, index))
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    /// For the events of one request. The error names each problem and quotes no value, which may be a secret.
    pub fn check(&self, events: &[&Json], budget: &Budget) -> Result<(), String> {
        let ((schemas, index), mut problems) = (self.compiled()?, Vec::new());
        for (position, event) in events.iter().enumerate() {
            let paid = budget.spend(event.size() * TREE_SIZE * cost::HOLD);
            paid.and_then(|()| weight::pay(self.json.node(), event.node(), budget))
                .map_err(|problem| format!("the event cannot be held against the source's schema: {problem}"))?;
            if let Err(error) = schemas.validate(&event.to_value(), *index) {
                let event = if events.len() > 1 { format!("item {position}: ") } else { String::new() };
                list(&error, &event, &mut problems);
            }
        }
        let more = if problems.len() > MOST_PROBLEMS { "; and more" } else { "" };
        problems.truncate(MOST_PROBLEMS);
        match &problems[..] {
            [] => Ok(()),
            _ => Err(format!("the event does not fit the source's schema: {}{more}", problems.join("; "))),
        }
    }
}

fn explain(error: CompileError) -> String {
    let problem = match &error {
        CompileError::ValidationError { src, .. } => {
            let mut problems = Vec::new();
            list(src, "", &mut problems);
            problems.join("; ")
        }
        _ => format!("{error:#}").replace(ADDRESS, ""),
    };
    format!("this is not a valid JSON Schema: {problem}")
}

fn list(error: &ValidationError, prefix: &str, problems: &mut Vec<String>) {
    if problems.len() > MOST_PROBLEMS {
        return;
    }
    let problem = match &error.kind {
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf => {
            return error.causes.iter().for_each(|cause| list(cause, prefix, problems));
        }
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let mut causes = Vec::new();
            error.causes.iter().for_each(|cause| list(cause, "", &mut causes));
            format!("it fits none of its alternatives ({})", causes.join(", or "))
        }
        ErrorKind::Pattern { want, .. } => format!("must match {want}"),
        ErrorKind::Format { want, .. } => format!("must be a valid {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be more than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be less than {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("must be a multiple of {want}"),
        other => other.to_string(),
    };
    let place = error.instance_location.to_string();
    let place = if place.is_empty() { place } else { format!("at {place}: ") };
    problems.push(shortened(&format!("{prefix}{place}{problem}"), LONGEST_PROBLEM));
}

impl From<Value> for Contract {
    fn from(schema: Value) -> Self {
        Self { json: schema.into(), compiled: Arc::default() }
    }
}

impl fmt::Debug for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

impl Serialize for Contract {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut schema = self.json.to_value();
        schema.sort_all_objects();
        schema.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Contract {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        any_value(deserializer).map(Self::from)
    }
}

inline_schema!(Contract, {"type": ["object", "string"]});
