//! JSON Schemas as types, read one level at a time. Whatever is not understood makes a type wider, never narrower.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use serde_json::Value;

use super::document::{follow, target};
use super::memo::Memo;
use super::shape::{Field, Kind, MOST_SHAPES, Object, Origin, Others, Shape, Shapes, Type, distinct};
use crate::base::{Json, JsonType, Node};

/// Of `$ref`, `allOf` and the like, within one level of a value.
const MAX_NESTING: usize = 48;
/// How many schemas may describe one field together.
const MOST_PARTS: usize = 16;
/// How many fields and values may be read for all documents in one check. Past that, types are unknown.
const MOST_READ: usize = 3_000_000;
/// With any of these, an object may have fields that it does not list.
const OPENING: [&str; 7] = [
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "then",
    "else",
    "unevaluatedProperties",
    "x-kubernetes-preserve-unknown-fields",
];

/// What has been read so far, by each node's address.
#[derive(Default)]
pub struct Reader<'a> {
    known: Memo<usize, Option<Shapes<'a>>>,
    /// Those of an operation, by where in a request they go.
    pub parameters: Memo<(usize, &'static str), Rc<Object<'a>>>,
    /// An operation's usual one.
    pub answers: Memo<usize, (Type<'a>, bool)>,
    nesting: Cell<usize>,
    read: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    pub reader: &'a Reader<'a>,
    /// The document that its references lead into.
    pub root: &'a Json,
    pub node: Node<'a>,
}

impl<'a> From<Schema<'a>> for Type<'a> {
    fn from(schema: Schema<'a>) -> Self {
        Self::Schemas([schema].into())
    }
}

impl Reader<'_> {
    fn allows(&self, more: usize) -> bool {
        self.read.set(self.read.get() + more);
        self.read.get() < MOST_READ
    }
}

impl<'a> Schema<'a> {
    pub fn at(self, node: Node<'a>) -> Self {
        Self { node, ..self }
    }

    pub fn address(self) -> usize {
        self.node.addresses().start
    }

    /// Its own, or that of what it refers to.
    pub fn keyword(self, keyword: &str) -> Option<Node<'a>> {
        let wrapped = || self.node.get("allOf").filter(|it| it.count() == Some(1))?.item(0);
        self.node.get(keyword).or_else(|| follow(self.root, wrapped().unwrap_or(self.node))?.get(keyword))
    }

    pub fn shapes_of_all(schemas: &[Self]) -> Option<Shapes<'a>> {
        schemas.first()?.both(schemas.iter().map(|schema| schema.shapes()))
    }

    fn shapes(self) -> Option<Shapes<'a>> {
        let Reader { known, nesting, .. } = self.reader;
        known.get_or_break_circle(self.address(), || {
            nesting.set(nesting.get() + 1);
            let shapes = (nesting.get() < MAX_NESTING && self.reader.allows(1)).then(|| self.read()).flatten();
            nesting.set(nesting.get() - 1);
            shapes
        })
    }

    fn read(self) -> Option<Shapes<'a>> {
        let keywords = Keywords(self.node.fields().collect());
        let says = |keyword| keywords.get(keyword).and_then(Node::as_bool) == Some(true);
        let format = keywords.get("format").and_then(Node::as_str);
        if says("x-kubernetes-int-or-string") || matches!(format.as_deref(), Some("int-or-string" | "binary")) {
            return None;
        }
        let referred = keywords.get("$ref").map(|it| self.at(target(self.root, it)?).shapes());
        let all = keywords.get("allOf").into_iter().flat_map(Node::items).filter_map(|it| {
            let is_a_remark =
                || ["$ref", "allOf", "anyOf", "oneOf"].iter().chain(&OPENING).all(|key| it.get(key).is_none());
            Some(self.at(it).shapes()).filter(|shapes| shapes.is_some() || !is_a_remark())
        });
        let any = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| keywords.get(keyword)).map(|list| {
            let each: Vec<Shapes> = list.items().map(|it| self.at(it).shapes()).collect::<Option<_>>()?;
            distinct(each.iter().flat_map(|shapes| shapes.iter().cloned()))
        });
        let parts = Vec::from_iter(referred.into_iter().chain(all).chain(any));
        let mut own = self.own_shapes(&keywords);
        // A part that is unknown may list more fields.
        if parts.iter().any(Option::is_none) {
            let opened = Shape::new(Kind::Object(Object::of_any(Type::Any).into()), Origin::Document);
            own = self
                .both(parts.iter().cloned().chain([own]))?
                .iter()
                .map(|it| both(it, &opened).or(Some(it.clone())))
                .collect();
        } else if !parts.is_empty() {
            own = self.both([own].into_iter().chain(parts));
        }
        let null = says("nullable").then(|| Shape::new(Kind::Null, Origin::Document));
        if null.is_some() { distinct(own?.iter().cloned().chain(null)) } else { own }
    }

    fn own_shapes(self, keywords: &Keywords<'a>) -> Option<Shapes<'a>> {
        let has = |keyword| keywords.get(keyword).is_some();
        let named = keywords.get("type").into_iter().flat_map(|it| it.items().chain([it])).filter_map(Node::as_str);
        let mut names = Vec::from_iter(named);
        if names.is_empty() {
            names.extend(
                ["properties", "additionalProperties", "required"].into_iter().any(has).then_some("object".into()),
            );
        }
        // Protobuf's JSON writes these as strings, and reads both.
        if keywords.get("format").is_some_and(|it| it.as_text().ends_with("int64")) && names == ["string"] {
            names.push("integer".into());
        }
        let listed = keywords.get("enum").into_iter().flat_map(Node::items).chain(keywords.get("const"));
        let values = Vec::from_iter(listed.map(Node::to_value));
        self.reader.allows(values.len()).then_some(())?;
        let mut shapes = Vec::new();
        for kind in [Kind::String, Kind::Number, Kind::Boolean, Kind::Null] {
            let is_of_it = |value: &&Value| Kind::of_scalar(value).is_some_and(|it| it.family() == kind.family());
            let values: Rc<[Value]> = values.iter().filter(is_of_it).cloned().collect();
            shapes.extend((!values.is_empty()).then(|| Shape { kind, values, origin: Origin::Document }));
        }
        for name in names {
            let kind = match &*name {
                "null" => Kind::Null,
                "boolean" => Kind::Boolean,
                "integer" => Kind::Integer,
                "number" => Kind::Number,
                "string" => Kind::String,
                "array" => {
                    let items = keywords.get("items").filter(|it| it.is(JsonType::Object) && !has("prefixItems"));
                    Kind::list(items.map_or(Type::Any, |it| self.at(it).into()))
                }
                "object" => Kind::Object(self.object(keywords)?.into()),
                _ => return None,
            };
            if shapes.iter().all(|it| it.values.is_empty() || it.kind.family() != kind.family()) {
                shapes.push(Shape::new(kind, Origin::Document));
            }
        }
        distinct(shapes)
    }

    fn object(self, keywords: &Keywords<'a>) -> Option<Object<'a>> {
        let properties = keywords.get("properties").into_iter().flat_map(Node::fields);
        let mut object = Object::closed(properties.map(|(name, it)| (name, Type::from(self.at(it)))));
        object.required.extend(keywords.get("required").into_iter().flat_map(Node::items).filter_map(Node::as_str));
        let says = |keyword: &str| keywords.get(keyword).is_some_and(|it| it.as_bool() != Some(false));
        // The fields of its subtypes are not listed with it.
        let has_subtypes = says("discriminator") && !says("oneOf") && !says("anyOf");
        object.others = match keywords.get("additionalProperties") {
            _ if has_subtypes || OPENING.into_iter().any(says) => Others::Some(Type::Any),
            None => Others::Unsaid,
            Some(others) if others.as_bool() == Some(false) => Others::None,
            Some(others) => Others::Some(self.at(others).into()),
        };
        self.reader.allows(object.fields.len()).then_some(object)
    }

    /// The shapes that fit all of the parts that are known. Unknown if they contradict each other.
    fn both(self, parts: impl IntoIterator<Item = Option<Shapes<'a>>>) -> Option<Shapes<'a>> {
        let mut parts = parts.into_iter().flatten();
        let first = parts.next()?;
        parts.try_fold(first, |ours, theirs| {
            let size =
                |shapes: &Shapes| shapes.iter().map(|it| it.as_object().map_or(1, |it| it.fields.len())).sum::<usize>();
            let work = size(&ours) * theirs.len() + size(&theirs) * ours.len();
            (ours.len() * theirs.len() <= 8 * MOST_SHAPES && self.reader.allows(work)).then_some(())?;
            let pairs = ours.iter().flat_map(|one| theirs.iter().filter_map(move |other| both(one, other)));
            let common = Vec::from_iter(pairs.filter(|it| !it.is_null()));
            let null = ours.iter().chain(&*theirs).find(|it| it.is_null()).filter(|_| !common.is_empty());
            distinct(common.into_iter().chain(null.cloned()))
        })
    }
}

/// A schema has few, and looking each up in its text would read that again.
struct Keywords<'a>(Vec<(Cow<'a, str>, Node<'a>)>);

impl<'a> Keywords<'a> {
    fn get(&self, keyword: &str) -> Option<Node<'a>> {
        self.0.iter().find(|(name, _)| name == keyword).map(|(_, value)| *value)
    }
}

fn both<'a>(one: &Shape<'a>, other: &Shape<'a>) -> Option<Shape<'a>> {
    let kind = match (&one.kind, &other.kind) {
        (Kind::Object(one), Kind::Object(other)) => Kind::Object(merged(one, other).into()),
        (Kind::List(one), Kind::List(other)) => Kind::list(together(one.first()?, other.first()?)),
        (Kind::Integer, Kind::Number) => Kind::Number,
        (one, other) => (one.family() == other.family()).then(|| one.clone())?,
    };
    // A subtype that lists other values than its base means its own, though strictly none would fit.
    let values = one.values.iter().chain(other.values.iter()).cloned().collect();
    Some(Shape { kind, values, origin: Origin::Document })
}

fn merged<'a>(one: &Object<'a>, other: &Object<'a>) -> Object<'a> {
    let mut merged = one.clone();
    for (name, field) in &other.fields {
        let Field { r#type, .. } = merged.fields.entry(name.clone()).or_default();
        *r#type = together(r#type, &field.r#type);
    }
    merged.required.extend(other.required.iter().filter(|it| !one.required.contains(it)).cloned());
    merged.others = match (&one.others, &other.others) {
        (Others::Some(one), Others::Some(other)) => Others::Some(together(one, other)),
        (open @ Others::Some(_), _) | (_, open @ Others::Some(_)) => open.clone(),
        (Others::Unsaid, said) | (said, _) => said.clone(),
    };
    merged
}

fn together<'a>(one: &Type<'a>, other: &Type<'a>) -> Type<'a> {
    match (one, other) {
        (Type::Schemas(ours), Type::Schemas(theirs)) if ours.len() + theirs.len() <= MOST_PARTS => {
            let is_new = |it: &&Schema| ours.iter().all(|known| known.address() != it.address());
            Type::Schemas(ours.iter().chain(theirs.iter().filter(is_new)).copied().collect())
        }
        (Type::Any, known) | (known, Type::Any) => known.clone(),
        _ => Type::Any,
    }
}

impl<'a> Type<'a> {
    /// From the first of its schemas that has it.
    pub fn keyword(&self, keyword: &str) -> Option<Node<'a>> {
        if let Self::Schemas(schemas) = self { schemas.iter().find_map(|it| it.keyword(keyword)) } else { None }
    }
}
