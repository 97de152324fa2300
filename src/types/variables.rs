//! The types of the variables, where an expression stands.

use indexmap::IndexMap;

use super::shape::{Field, Kind, Object, Origin, Others, Shape, Type};
use crate::lang::Variable;
use crate::model::{ErrorType, Gate, Param, ParamType};

#[derive(Clone, Default)]
pub struct Scope<'a> {
    pub input: Type<'a>,
    /// `None` before there is a run.
    pub payload: Option<Type<'a>>,
    pub item: Option<Type<'a>>,
    /// Whether `$` is the item, as it is in a map's own call.
    pub is_item_current: bool,
    pub aliases: Vec<(&'a str, Type<'a>)>,
    /// That of `response.body`.
    pub answer: Option<Type<'a>>,
    pub incoming: Option<Type<'a>>,
    pub has_outcome: bool,
}

/// What the steps so far have left to be read by name.
#[derive(Default)]
pub struct Results<'a> {
    pub steps: IndexMap<&'a str, Type<'a>>,
    pub gates: IndexMap<&'a str, &'a Gate>,
}

pub fn string<'a>() -> Type<'a> {
    Type::plain(Kind::String)
}

pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Type<'a>)>) -> Type<'a> {
    Type::object(Object::closed(fields), Origin::Tree)
}

fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> Type<'a> {
    Type::of([Shape { kind: Kind::String, values: words.into_iter().map(Into::into).collect(), origin: Origin::Tree }])
}

fn mapping(values: Type) -> Type {
    Type::object(Object::of_any(values), Origin::Tree)
}

impl<'a> Scope<'a> {
    pub fn with_payload(&self, payload: Type<'a>) -> Self {
        Self { payload: Some(payload), ..self.clone() }
    }

    /// `None` if it has no value here. `steps` and `approvals` are known only by their fields.
    pub fn variable(&self, variable: Variable) -> Option<Type<'a>> {
        let (in_run, integer) = (self.payload.as_ref(), || Type::plain(Kind::Integer));
        let by_field = |of_field: &dyn Fn(&str) -> Type<'a>| {
            record(variable.fields().unwrap_or_default().iter().map(|name| (*name, of_field(name))))
        };
        match variable {
            Variable::Input => Some(self.input.clone()),
            Variable::Payload => self.payload.clone(),
            Variable::Steps | Variable::Approvals => in_run.map(|_| Type::Any),
            Variable::Event => Some(by_field(&|field| match field {
                "query" => mapping(Type::Any),
                "headers" => mapping(string()),
                _ => string().or_null(),
            })),
            Variable::Run => in_run.map(|_| {
                by_field(&|field| match field {
                    "started_at" => Type::plain(Kind::Timestamp),
                    "revision" => integer(),
                    _ => string(),
                })
            }),
            Variable::Item => self.item.clone(),
            Variable::Index => self.item.as_ref().map(|_| integer()),
            Variable::Response => self.answer.as_ref().map(|body| {
                by_field(&|field| match field {
                    "status" => integer(),
                    "body" => body.clone(),
                    _ => mapping(string()),
                })
            }),
            Variable::Error => in_run.map(|_| error().or_null()),
            Variable::Outcome => self.has_outcome.then(|| one_of(["completed", "failed", "cancelled"])),
            Variable::Incoming => self.incoming.clone(),
            Variable::Now => Some(Type::plain(Kind::Timestamp)),
        }
    }
}

pub fn error<'a>() -> Type<'a> {
    let (r#type, status) = (one_of(ErrorType::WORDS.iter().copied()), Type::plain(Kind::Integer).or_null());
    record([("message", string()), ("type", r#type), ("status", status), ("step", string()), ("body", Type::Any)])
}

/// The payload after a failure that the run goes on from.
pub fn with_failure<'a>(payload: &Type<'a>) -> Type<'a> {
    let fields =
        [("error", string()), ("error_type", string()), ("error_status", Type::Any), ("failed_step", string())];
    payload.with_fields(&fields.map(|(name, r#type)| (name, r#type.into())))
}

pub fn approval(gate: &Gate) -> Type<'_> {
    let fields = Type::object(params(&gate.terms.fields, Origin::Tree), Origin::Tree);
    record([("by", Type::plain(Kind::list(string()))), ("reason", string().or_null()), ("fields", fields)])
}

pub fn params(all: &[Param], origin: Origin) -> Object<'_> {
    let fields = all.iter().map(|param| {
        let kind = match param.r#type {
            ParamType::String => Kind::String,
            ParamType::Number => Kind::Number,
            ParamType::Integer => Kind::Integer,
            ParamType::Boolean => Kind::Boolean,
            ParamType::Object => Kind::Object(Object::of_any(Type::Any).into()),
            ParamType::Array => Kind::list(Type::Any),
        };
        let r#type = Type::of([Shape { kind, values: param.r#enum.iter().map(|it| it.0.clone()).collect(), origin }]);
        (&*param.name, Field { r#type, description: param.description.as_deref().map(Into::into) })
    });
    let required = all.iter().filter(|it| it.is_needed()).map(|it| (&*it.name).into()).collect();
    Object { required, others: Others::None, ..Object::closed(fields) }
}

pub fn cron_payload<'a>() -> Type<'a> {
    record([("scheduled_at", string())])
}

const OF_OCCURRENCE: [&str; 13] = [
    "type",
    "execution_id",
    "workflow_namespace",
    "workflow_name",
    "title",
    "failed_step",
    "task_name",
    "task_call_id",
    "item",
    "approval",
    "message",
    "state",
    "occurred_at",
];

/// The input of a hook's run.
pub fn envelope<'a>() -> Type<'a> {
    let labels = Type::object(Object::of_any(string()), Origin::Tree);
    let others = [("domain", one_of(["execution", "task", "sync"])), ("labels", labels), ("value", Type::Any)];
    let event = record(OF_OCCURRENCE.map(|name| (name, string())).into_iter().chain(others));
    let texts = ["hook", "selector", "delivery_id", "event_key"].map(|name| (name, string()));
    record(
        texts
            .into_iter()
            .chain(["attempt", "hop"].map(|name| (name, Type::plain(Kind::Integer))))
            .chain([("event", event)]),
    )
}

/// Those of the envelope, and those of its event.
#[cfg(test)]
pub fn envelope_fields() -> [std::collections::BTreeSet<String>; 2] {
    let of = |it: &Type<'static>| it.shapes().unwrap()[0].as_object().unwrap().clone();
    let outer = of(&envelope());
    [of(&outer.fields["event"].r#type), outer].map(|it| it.fields.keys().map(ToString::to_string).collect())
}
