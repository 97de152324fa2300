//! The values of expressions. One that comes from JSON stays a place in its text until something looks at it.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::map::Map;
use crate::base::{Json, JsonType, Node, Time, number};
use crate::lang::{Budget, cost};

const TIMESTAMP: &str = "google.protobuf.Timestamp";
const DURATION: &str = "google.protobuf.Duration";
pub const TYPES: [&str; 13] = [
    "null_type",
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "optional_type",
    TIMESTAMP,
    DURATION,
];
/// Finding a field or an item reads past those before it, but never past more bytes than this.
const LONGEST_SEARCH: usize = 8192;
/// A double can be printed with this many digits, and be read back.
const DOUBLE_DIGITS: usize = 17;

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    /// A number of JSON that is not a plain `int`, as it is written, so that passing it on keeps every digit.
    Written(Str<'a>),
    String(Str<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    Map(Map<'a>),
    /// In UTC.
    Timestamp(DateTime),
    Duration(SignedDuration),
    Optional(Option<Rc<Value<'a>>>),
    Type(&'static str),
}

#[derive(Clone)]
pub enum Str<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

#[derive(Clone)]
pub enum List<'a> {
    Read(Node<'a>),
    Made(Rc<Vec<Value<'a>>>),
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> Value<'a> {
    pub fn open(json: &'a Json, budget: &Budget) -> Result<Self, String> {
        budget.open(json)?;
        Self::read(json.node(), budget)
    }

    pub fn read(node: Node<'a>, budget: &Budget) -> Result<Self, String> {
        let r#type = node.r#type();
        let is_scalar = matches!(r#type, JsonType::String | JsonType::Number);
        budget.spend(cost::VISIT + if is_scalar { node.size() / 4 } else { 0 })?;
        Ok(match r#type {
            JsonType::Null => Self::Null,
            JsonType::Boolean => Self::Bool(node.as_bool() == Some(true)),
            JsonType::Number => {
                let written = node.as_number().unwrap_or_default();
                let plain = written.parse().ok().filter(|_| written != "-0");
                plain.map_or(Self::Written(Str::Borrowed(written)), Self::Int)
            }
            JsonType::String => Self::of_text(node.as_text(), budget)?,
            JsonType::Array => Self::List(List::Read(node)),
            JsonType::Object => Self::Map(Map::Read(node)),
        })
    }

    pub(super) fn of_text(text: Cow<'a, str>, budget: &Budget) -> Result<Self, String> {
        match text {
            Cow::Borrowed(text) => Ok(text.into()),
            Cow::Owned(text) => Self::string(&text, budget),
        }
    }

    /// A copy of the text.
    pub(super) fn string(text: &str, budget: &Budget) -> Result<Self, String> {
        budget.hold(text.len()).map(|()| Self::String(Str::Shared(text.into())))
    }

    pub(super) fn bytes(bytes: &[u8], budget: &Budget) -> Result<Self, String> {
        budget.hold(bytes.len()).map(|()| Self::Bytes(bytes.into()))
    }

    /// Each item is paid for before the next is made.
    pub fn list(items: impl Iterator<Item = Result<Self, String>>, budget: &Budget) -> Result<Self, String> {
        budget.hold(size_of::<Self>())?;
        let items = items.map(|item| item.and_then(|item| budget.hold(size_of::<Self>()).map(|()| item)));
        let mut items = items.collect::<Result<Vec<_>, _>>()?;
        items.shrink_to_fit();
        Ok(Self::List(List::Made(items.into())))
    }

    /// A map for a variable, whose fields have different names.
    pub fn record(fields: impl IntoIterator<Item = (&'a str, Self)>, budget: &Budget) -> Result<Self, String> {
        Map::of(fields.into_iter().map(|(name, value)| Ok((name.into(), value))), budget).map(Self::Map)
    }

    pub(super) fn optional(value: Option<Self>, budget: &Budget) -> Result<Self, String> {
        budget.hold(size_of::<Self>()).map(|()| Self::Optional(value.map(Rc::new)))
    }

    /// What is inside any optionals.
    pub(super) fn unwrapped(&self) -> Option<&Self> {
        if let Self::Optional(inner) = self { inner.as_ref()?.unwrapped() } else { Some(self) }
    }

    pub(super) fn as_node(&self) -> Option<Node<'a>> {
        if let Self::List(List::Read(node)) | Self::Map(Map::Read(node)) = self { Some(*node) } else { None }
    }

    /// Telling whether a long number fits a double takes printing that exactly.
    pub(super) fn cost_of_settling(&self) -> usize {
        match self {
            Self::Written(digits) if digits.len() > DOUBLE_DIGITS + 2 => 3000 + 60 * digits.len(),
            Self::Written(_) => 2 * cost::LOOKUP,
            _ => 0,
        }
    }

    /// The same value, fit to compute with.
    pub(super) fn for_computing(self, budget: &Budget) -> Result<Self, String> {
        budget.spend(self.cost_of_settling()).and_then(|()| self.settled())
    }

    /// The same, for a caller that has paid.
    pub(super) fn settled(self) -> Result<Self, String> {
        let Self::Written(written) = &self else { return Ok(self) };
        let is_whole = !written.contains(['.', 'e', 'E']);
        if is_whole && let Ok(number) = written.parse().map(Self::Int).or_else(|_| written.parse().map(Self::Uint)) {
            return Ok(number);
        }
        let double: f64 = written.parse().unwrap_or(f64::NAN);
        let is_spelled_as = |text: String| number::compare(written, &text).is_eq();
        let digits = if written.len() < DOUBLE_DIGITS { written.len() } else { number::digits(written) };
        let fits = double.is_finite()
            && (double != 0.0 || number::is_zero(written))
            && ((digits <= DOUBLE_DIGITS && !is_whole)
                || is_spelled_as(format!("{double:e}"))
                || is_spelled_as(format!("{double:.*e}", digits.saturating_sub(1).min(800))));
        let problem = "a number fits neither 64 bits nor a double, so it can only be compared or passed on";
        if fits { Ok(Self::Double(double)) } else { Err(format!("{problem}; double() rounds it")) }
    }

    pub(super) fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    pub(super) fn as_double(&self) -> Option<f64> {
        if let Self::Double(number) = *self { Some(number) } else { self.as_integer().map(|number| number as f64) }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Written(_) => self.clone().settled().map_or("double", |number| number.type_name()),
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Timestamp(_) => TIMESTAMP,
            Self::Duration(_) => DURATION,
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
        }
    }

    /// For errors, which never show a value.
    pub(super) fn kind(&self) -> String {
        match self.type_name() {
            "null_type" => "null".into(),
            "bytes" => "bytes".into(),
            "int" => "an int".into(),
            "optional_type" => "an optional".into(),
            name => format!("a {}", name.trim_start_matches("google.protobuf.").to_lowercase()),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(Str::Borrowed(text))
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::String(Str::Shared(text.into()))
    }
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        Self::Timestamp(time.in_utc())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub(super) fn pay_for_search(node: Node, budget: &Budget) -> Result<(), String> {
    budget.spend(cost::LOOKUP / 2 + node.size().min(LONGEST_SEARCH) / 3)
}

impl<'a> List<'a> {
    pub fn len(&self, budget: &Budget) -> Result<usize, String> {
        match self {
            Self::Read(node) => pay_for_search(*node, budget).map(|()| node.count().unwrap_or(0)),
            Self::Made(items) => Ok(items.len()),
        }
    }

    pub fn get(&self, position: usize, budget: &Budget) -> Result<Option<Value<'a>>, String> {
        match self {
            Self::Read(node) => {
                pay_for_search(*node, budget)?;
                node.item(position).map(|item| Value::read(item, budget)).transpose()
            }
            Self::Made(items) => Ok(items.get(position).cloned()),
        }
    }

    pub fn items<'b>(&'b self, budget: &'b Budget) -> Box<dyn Iterator<Item = Result<Value<'a>, String>> + 'b> {
        match self {
            Self::Read(node) => {
                Box::new(node.items().map(|item| budget.spend(cost::VISIT).and_then(|()| Value::read(item, budget))))
            }
            Self::Made(items) => Box::new(items.iter().map(|item| budget.spend(cost::VISIT).map(|()| item.clone()))),
        }
    }
}
