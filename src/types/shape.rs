//! Types. One is unknown, or has the shapes of which a value has one.

use std::borrow::Cow;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::proto::Message;
use super::schema::Schema;
use crate::base::{JsonType, Node};

/// A type with more is taken as unknown, as is one that was built deeper. So no workflow or document can make the work
/// explode.
pub const MOST_SHAPES: usize = 128;
pub const MAX_DEPTH: usize = 24;

pub type Shapes<'a> = Rc<[Shape<'a>]>;

#[derive(Clone, Default)]
pub enum Type<'a> {
    #[default]
    Any,
    /// With how many levels of it are built, as against read when they are asked for.
    Built(Shapes<'a>, usize),
    /// A value fits all of these.
    Schemas(Rc<[Schema<'a>]>),
    Message(Message),
    /// That of one value, which is at hand.
    Json(Node<'a>),
}

#[derive(Clone)]
pub struct Shape<'a> {
    pub kind: Kind<'a>,
    /// The only ones that it can be. Empty for any.
    pub values: Rc<[Value]>,
    pub origin: Origin,
}

/// What a shape rests on. Only a document's word makes a finding an error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// It is spelled out, in a template or an expression, and so has just the fields and values that it lists.
    Written,
    Tree,
    Document,
}

#[derive(Clone)]
pub enum Kind<'a> {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Bytes,
    Timestamp,
    Duration,
    /// Each item has one of these types. A list that is written has one for each.
    List(Rc<[Type<'a>]>),
    Object(Rc<Object<'a>>),
    Optional(Type<'a>),
}

#[derive(Clone, Default)]
pub struct Object<'a> {
    pub fields: IndexMap<Cow<'a, str>, Field<'a>>,
    pub required: Vec<Cow<'a, str>>,
    pub others: Others<'a>,
}

#[derive(Clone, Default)]
pub struct Field<'a> {
    pub r#type: Type<'a>,
    /// Unless its schema has one.
    pub description: Option<Cow<'a, str>>,
}

/// What is said of the fields that an object does not list.
#[derive(Clone, Default)]
pub enum Others<'a> {
    #[default]
    Unsaid,
    None,
    /// It has some, of which nothing is known. Only a slip is worth a finding.
    Unlisted,
    Some(Type<'a>),
}

impl<'a> Object<'a> {
    pub fn closed<K: Into<Cow<'a, str>>, F: Into<Field<'a>>>(fields: impl IntoIterator<Item = (K, F)>) -> Self {
        let fields = fields.into_iter().map(|(name, field)| (name.into(), field.into())).collect();
        Self { fields, required: Vec::new(), others: Others::None }
    }

    pub fn empty() -> Self {
        Self { others: Others::None, ..Self::default() }
    }

    pub fn of_any(values: Type<'a>) -> Self {
        Self { others: Others::Some(values), ..Self::default() }
    }

    /// The type of a field that it does not list, if it can have that.
    pub fn other(&self, name: Option<&str>) -> Option<Type<'a>> {
        match &self.others {
            Others::Some(r#type) => Some(r#type.clone()),
            Others::Unsaid if self.fields.is_empty() => Some(Type::Any),
            _ => self.required.iter().any(|it| Some(&**it) == name).then_some(Type::Any),
        }
    }
}

impl<'a> From<Type<'a>> for Field<'a> {
    fn from(r#type: Type<'a>) -> Self {
        Self { r#type, description: None }
    }
}

impl<'a> Kind<'a> {
    pub fn list(items: Type<'a>) -> Self {
        Self::List([items].into())
    }

    pub fn of_scalar(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.as_f64().is_none_or(|it| it.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) | Value::Object(_) => return None,
        })
    }

    /// The same for integers and other numbers.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Integer | Self::Number => "a number",
            Self::String => "a string",
            Self::Bytes => "bytes",
            Self::Timestamp => "a timestamp",
            Self::Duration => "a duration",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
            Self::Optional(_) => "an optional",
        }
    }

    fn depth(&self) -> usize {
        let depth = |it: &Type| if let Type::Built(_, depth) = it { *depth } else { 0 };
        match self {
            Self::List(items) => items.iter().map(depth).max().unwrap_or(0),
            Self::Object(it) => {
                let others = if let Others::Some(others) = &it.others { depth(others) } else { 0 };
                it.fields.values().map(|field| depth(&field.r#type)).fold(others, usize::max)
            }
            Self::Optional(inner) => depth(inner),
            _ => 0,
        }
    }
}

impl<'a> Shape<'a> {
    pub fn new(kind: Kind<'a>, origin: Origin) -> Self {
        Self { kind, values: Rc::default(), origin }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn as_object(&self) -> Option<&Object<'a>> {
        if let Kind::Object(object) = &self.kind { Some(object) } else { None }
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.origin, &self.values) == (other.origin, &other.values)
            && match (&self.kind, &other.kind) {
                (Kind::Object(one), Kind::Object(other)) => Rc::ptr_eq(one, other),
                (Kind::List(one), Kind::List(other)) => Rc::ptr_eq(one, other),
                (Kind::Optional(_), _) => false,
                (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
            }
    }
}

/// `None` if there are none, or too many.
pub fn distinct<'a>(shapes: impl IntoIterator<Item = Shape<'a>>) -> Option<Shapes<'a>> {
    let mut all: Vec<Shape> = Vec::new();
    for shape in shapes {
        if !all.iter().any(|known| known.is_same(&shape)) {
            all.push((all.len() < MOST_SHAPES).then_some(shape)?);
        }
    }
    (!all.is_empty()).then(|| all.into())
}

impl<'a> Type<'a> {
    pub fn new(kind: Kind<'a>, origin: Origin) -> Self {
        Self::of([Shape::new(kind, origin)])
    }

    /// One that rests on no document.
    pub fn plain(kind: Kind<'a>) -> Self {
        Self::new(kind, Origin::Tree)
    }

    pub fn object(object: Object<'a>, origin: Origin) -> Self {
        Self::new(Kind::Object(object.into()), origin)
    }

    pub fn constant(value: Value) -> Self {
        let shape = Kind::of_scalar(&value).map(|kind| Shape { kind, values: [value].into(), origin: Origin::Written });
        Self::of(shape)
    }

    pub fn of(shapes: impl IntoIterator<Item = Shape<'a>>) -> Self {
        let Some(shapes) = distinct(shapes) else { return Self::Any };
        let depth = 1 + shapes.iter().map(|shape| shape.kind.depth()).max().unwrap_or(0);
        if depth > MAX_DEPTH { Self::Any } else { Self::Built(shapes, depth) }
    }

    /// Unknown if any of them is.
    pub fn union(types: impl IntoIterator<Item = Self>) -> Self {
        let mut types = Vec::from_iter(types);
        if types.len() == 1 {
            return types.swap_remove(0);
        }
        let all: Option<Vec<Shapes>> = types.iter().map(Self::shapes).collect();
        Self::of(all.iter().flatten().flat_map(|shapes| shapes.iter().cloned()))
    }

    pub fn or_null(self) -> Self {
        Self::union([self, Self::plain(Kind::Null)])
    }

    /// `None` if it is unknown.
    pub fn shapes(&self) -> Option<Shapes<'a>> {
        match self {
            Self::Any => None,
            Self::Built(shapes, _) => Some(shapes.clone()),
            Self::Schemas(schemas) => Schema::shapes_of_all(schemas),
            Self::Message(message) => message.shapes(),
            Self::Json(node) => {
                let kind = match node.r#type() {
                    JsonType::Array => Kind::List(node.items().map(Self::Json).collect()),
                    JsonType::Object => {
                        Kind::Object(Object::closed(node.fields().map(|(name, it)| (name, Self::Json(it)))).into())
                    }
                    _ => return Self::constant(node.to_value()).shapes(),
                };
                Some([Shape::new(kind, Origin::Written)].into())
            }
        }
    }

    /// Its shapes but null. Documents are careless about that, so a value that can only be null counts as unknown.
    pub fn present(&self) -> Option<Vec<Shape<'a>>> {
        Some(Vec::from_iter(self.shapes()?.iter().filter(|it| !it.is_null()).cloned())).filter(|it| !it.is_empty())
    }

    /// Whether it can be nothing else.
    pub fn is_null(&self) -> bool {
        self.shapes().is_some_and(|all| all.iter().all(Shape::is_null))
    }

    /// What it holds, and whether it is an optional.
    pub fn unwrapped(&self) -> (Self, bool) {
        let Self::Built(shapes, _) = self else { return (self.clone(), false) };
        if !shapes.iter().any(|it| matches!(it.kind, Kind::Optional(_))) {
            return (self.clone(), false);
        }
        let inner =
            |it: &Shape<'a>| if let Kind::Optional(inner) = &it.kind { inner.clone() } else { Self::of([it.clone()]) };
        (Self::union(shapes.iter().map(inner)), true)
    }

    /// That of the items, where it is a list.
    pub fn items(&self) -> Self {
        let shapes = self.shapes().unwrap_or_default();
        let lists = shapes.iter().filter_map(|it| if let Kind::List(items) = &it.kind { Some(items) } else { None });
        Self::union(lists.flat_map(|items| items.iter().cloned()))
    }
}

pub fn is_documented(shapes: &[Shape]) -> bool {
    shapes.iter().any(|it| it.origin == Origin::Document)
}
