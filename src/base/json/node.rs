//! A place in a value, read from its text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use super::{Document, Json, Put, index};

static EMPTY_OBJECT: LazyLock<Json> = LazyLock::new(|| Json::written("{}".into()));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonType {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Arc<Document>,
    start: usize,
    end: usize,
    /// Only an object has any.
    puts: &'a [Put],
}

impl<'a> Node<'a> {
    pub(super) fn root(document: &'a Arc<Document>, puts: &'a [Put]) -> Self {
        Self { document, start: 0, end: document.text().len(), puts: &[] }.with(puts)
    }

    fn with(self, puts: &'a [Put]) -> Self {
        Self { puts, ..if puts.is_empty() || self.is(JsonType::Object) { self } else { EMPTY_OBJECT.node() } }
    }

    fn at(self, Range { start, end }: Range<usize>) -> Self {
        Self { document: self.document, start, end, puts: &[] }
    }

    fn written(self) -> &'a str {
        &self.document.text()[self.start..self.end]
    }

    pub fn r#type(self) -> JsonType {
        match self.document.text().as_bytes()[self.start] {
            b'n' => JsonType::Null,
            b't' | b'f' => JsonType::Boolean,
            b'"' => JsonType::String,
            b'[' => JsonType::Array,
            b'{' => JsonType::Object,
            _ => JsonType::Number,
        }
    }

    pub fn is(self, r#type: JsonType) -> bool {
        self.r#type() == r#type
    }

    pub fn is_null(self) -> bool {
        self.is(JsonType::Null)
    }

    pub fn as_bool(self) -> Option<bool> {
        self.is(JsonType::Boolean).then(|| self.written() == "true")
    }

    /// As it is written.
    pub fn as_number(self) -> Option<&'a str> {
        self.is(JsonType::Number).then(|| self.written())
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.is(JsonType::String).then(|| index::decode(self.written()))
    }

    /// A string as it is, and any other value as its JSON.
    pub fn as_text(self) -> Cow<'a, str> {
        self.as_str().or(self.as_number().map(Cow::from)).unwrap_or_else(|| self.to_string().into())
    }

    fn own_field(self, key: &str) -> Option<Self> {
        let field = || self.document.index().field(self.document.text(), self.start, key);
        self.is(JsonType::Object).then(field)?.map(|place| self.at(place))
    }

    fn after(self, put: &'a Put) -> Self {
        match &put.document {
            Some(document) => Self::root(document, &put.inside),
            None => self.own_field(&put.key).unwrap_or(EMPTY_OBJECT.node()).with(&put.inside),
        }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        match self.puts.iter().find(|put| *put.key == *key) {
            Some(put) => Some(self.after(put)),
            None => self.own_field(key),
        }
    }

    pub fn item(self, position: usize) -> Option<Self> {
        let item = || self.document.index().item(self.document.text(), self.start, position);
        self.is(JsonType::Array).then(item)?.map(|place| self.at(place))
    }

    /// What a JSON Pointer leads to, written as in a URL's fragment: `/paths/~1users`.
    pub fn at_pointer(self, pointer: &str) -> Option<Self> {
        let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?;
        let mut keys = pointer.split('/');
        keys.next().filter(|before| before.is_empty())?;
        keys.try_fold(self, |node, key| {
            let key = if key.contains('~') { key.replace("~1", "/").replace("~0", "~").into() } else { Cow::from(key) };
            node.get(&key).or_else(|| node.item(key.parse().ok()?))
        })
    }

    /// Where its text lies in memory, which tells it from every other node.
    pub fn addresses(self) -> Range<usize> {
        let Range { start, end } = self.written().as_bytes().as_ptr_range();
        start.addr()..end.addr()
    }

    fn entries(self, r#type: JsonType) -> impl Iterator<Item = index::Entry> {
        self.is(r#type).then(|| self.document.index().entries(self.document.text(), self.start)).into_iter().flatten()
    }

    /// None, unless it is an array.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.entries(JsonType::Array).map(move |entry| self.at(entry.value))
    }

    fn added(self) -> impl Iterator<Item = &'a Put> {
        self.puts.iter().filter(move |put| self.own_field(&put.key).is_none())
    }

    /// Each with its key as it is written.
    fn own_fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.entries(JsonType::Object).map(move |entry| {
            let key = &self.document.text()[entry.key];
            let put = self.puts.iter().find(|put| index::spells(key, &put.key));
            (key, put.map_or(self.at(entry.value), |put| self.after(put)))
        })
    }

    /// None, unless it is an object.
    pub fn fields(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let own = self.own_fields().map(|(key, value)| (index::decode(key), value));
        own.chain(self.added().map(move |put| (Cow::from(&*put.key), self.after(put))))
    }

    /// An array's items, or an object's values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let values = self.own_fields().map(|(_, value)| value).chain(self.added().map(move |put| self.after(put)));
        self.items().chain(values)
    }

    /// How many children an array or an object has.
    pub fn count(self) -> Option<usize> {
        let count = || self.document.index().count(self.document.text(), self.start) + self.added().count();
        matches!(self.r#type(), JsonType::Array | JsonType::Object).then(count)
    }

    /// About the length of its text. It takes no longer for a large value than for a small one.
    pub fn size(self) -> usize {
        self.puts.iter().fold(self.end - self.start, |size, put| {
            let before = self.own_field(&put.key).map_or(0, |own| own.size() + put.key.len() + 4);
            size + self.after(put).size() + put.key.len() + 4 - before
        })
    }

    /// It is copied, unless it is a whole document.
    pub fn to_json(self) -> Json {
        match self.start {
            0 => Json { document: self.document.clone(), puts: self.puts.to_vec() },
            _ => Json::written(self.to_string()),
        }
    }

    /// Adds its JSON, with no spaces, no more escapes than are needed, and the last value of a repeated key.
    pub fn write(self, out: &mut String) {
        let (brackets, written) = (if self.is(JsonType::Array) { ['[', ']'] } else { ['{', '}'] }, self.written());
        let index = || self.document.index();
        match self.r#type() {
            JsonType::String if written.contains('\\') => return write_string(&index::decode(written), out),
            JsonType::Array | JsonType::Object if !self.puts.is_empty() || index().is_loose || index().has_repeats => {}
            _ => return out.push_str(written),
        }
        out.push(brackets[0]);
        let mut fields = self.fields();
        let unique: IndexMap<_, _> = if index().has_repeats { fields.by_ref().collect() } else { IndexMap::new() };
        let fields = unique.into_iter().chain(fields).map(|(key, value)| (Some(key), value));
        let entries = self.items().map(|item| (None, item)).chain(fields);
        for (position, (key, value)) in entries.enumerate() {
            out.extend((position > 0).then_some(','));
            if let Some(key) = key {
                write_string(&key, out);
                out.push(':');
            }
            value.write(out);
        }
        out.push(brackets[1]);
    }

    pub fn to_value(self) -> Value {
        match self.r#type() {
            JsonType::Null => Value::Null,
            JsonType::Boolean => self.as_bool().into(),
            JsonType::Number => self.written().parse::<Number>().map_or(Value::Null, Value::Number),
            JsonType::String => self.as_str().into(),
            JsonType::Array => self.items().map(Self::to_value).collect(),
            JsonType::Object => self.fields().map(|(key, value)| (key, value.to_value())).collect(),
        }
    }
}

fn write_string(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).expect("any string is JSON"));
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.end - self.start);
        self.write(&mut text);
        f.write_str(&text)
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.r#type() {
            JsonType::Array => serializer.collect_seq(self.items()),
            JsonType::Object => serializer.collect_map(self.fields()),
            _ => self.to_value().serialize(serializer),
        }
    }
}
