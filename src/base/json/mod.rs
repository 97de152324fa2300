//! JSON values. Text is checked and indexed once, where it enters, and is read by its offsets from then on.

mod document;
mod index;
mod keys;
mod node;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use document::Document;
pub use keys::mask_key;
pub use node::{JsonType, Node};

/// A document, and the others that were put into it. It is cheap to clone, and a put copies neither.
#[derive(Clone)]
pub struct Json {
    document: Arc<Document>,
    puts: Vec<Put>,
}

/// What became of one field of an object.
#[derive(Clone)]
struct Put {
    key: Arc<str>,
    /// `None` if only something inside the field was set.
    document: Option<Arc<Document>>,
    inside: Vec<Put>,
}

/// One of a value's documents, and the keys that lead to its place.
pub type Part<'a> = (Vec<&'a str>, &'a Arc<Document>);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct NotJson {
    message: String,
    pub is_too_deep: bool,
}

impl Json {
    /// Reads JSON that came from outside.
    pub fn parse(bytes: &[u8], max_depth: usize) -> Result<Self, NotJson> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let invalid = |message| NotJson { message, is_too_deep: false };
        if malformed {
            return Err(invalid("it is not UTF-8 text".into()));
        }
        let json = Self::from_text(without_half_pairs(text.into_owned())).map_err(invalid)?;
        if json.depth() > max_depth {
            let message = format!("it nests more than {max_depth} levels deep (limits.max_depth)");
            return Err(NotJson { message, is_too_deep: true });
        }
        // A condition sees the last value of a repeated key, so no backend may be shown another.
        let index = json.document.index();
        Ok(if index.has_repeats || index.has_long_gap {
            Self::written(json.node().to_string()).indexed()
        } else {
            json
        })
    }

    fn indexed(self) -> Self {
        self.document.index();
        self
    }

    /// Reads JSON that this program wrote, and whose depth it has bounded.
    pub fn from_text(text: String) -> Result<Self, String> {
        Document::new(text).map(Self::from)
    }

    pub fn of(value: &impl Serialize) -> Self {
        Self::written(serde_json::to_string(value).expect("our types have string keys only"))
    }

    fn written(text: String) -> Self {
        Self::from_text(text).expect("what this module writes is JSON")
    }

    pub fn array<'a>(items: impl IntoIterator<Item = Node<'a>>) -> Self {
        let mut text = String::from("[");
        for item in items {
            text.extend((text.len() > 1).then_some(','));
            item.write(&mut text);
        }
        Self::written(text + "]")
    }

    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Node<'a>)>) -> Self {
        let mut text = String::from("{");
        for (key, value) in fields {
            text.extend([if text.len() > 1 { "," } else { "" }, &Value::from(key).to_string(), ":"]);
            value.write(&mut text);
        }
        Self::written(text + "}")
    }

    pub fn null() -> Self {
        Self::of(&())
    }

    pub fn node(&self) -> Node<'_> {
        Node::root(&self.document, &self.puts)
    }

    /// As it came, or without spaces if something was put into it.
    pub fn text(&self) -> Cow<'_, str> {
        if self.puts.is_empty() { self.document.text().into() } else { self.node().to_string().into() }
    }

    /// The same value as one document.
    pub fn flattened(&self) -> Arc<Document> {
        if self.puts.is_empty() { self.document.clone() } else { Self::written(self.node().to_string()).document }
    }

    /// A tree can take fifty times the room of its text, so this is for what is small or needs one.
    pub fn to_value(&self) -> Value {
        self.node().to_value()
    }

    /// The bytes of its documents, which include any field that a put has replaced.
    pub fn size(&self) -> usize {
        self.documents().map(|document| document.text().len()).sum()
    }

    /// A put can hide a deeper field, which still counts.
    pub fn depth(&self) -> usize {
        fn below(puts: &[Put]) -> usize {
            let depth = |put: &Put| put.document.as_ref().map_or(0, |it| it.depth()).max(below(&put.inside));
            puts.iter().map(|put| 1 + depth(put)).max().unwrap_or(0)
        }
        self.document.depth().max(below(&self.puts))
    }

    pub fn documents(&self) -> impl Iterator<Item = &Arc<Document>> {
        let mut pending: Vec<&Put> = self.puts.iter().collect();
        let put = std::iter::from_fn(move || pending.pop().inspect(|put| pending.extend(&put.inside)));
        [&self.document].into_iter().chain(put.filter_map(|put| put.document.as_ref()))
    }

    /// Putting these, in order, makes the same value. The first has no keys.
    pub fn parts(&self) -> Vec<Part<'_>> {
        fn add<'a>(parts: &mut Vec<Part<'a>>, above: &[&'a str], puts: &'a [Put]) {
            for put in puts {
                let keys = [above, &[&put.key]].concat();
                parts.extend(put.document.iter().map(|document| (keys.clone(), document)));
                add(parts, &keys, &put.inside);
            }
        }
        let mut parts = vec![(Vec::new(), &self.document)];
        add(&mut parts, &[], &self.puts);
        parts
    }

    /// Puts `value` where the keys lead. Whatever is on the way and is not an object becomes an empty one.
    pub fn put(&mut self, keys: &[impl AsRef<str>], value: Self) {
        let Some((last, above)) = keys.split_last() else { return *self = value };
        fn entry<'a>(puts: &'a mut Vec<Put>, key: &str) -> &'a mut Put {
            match puts.iter().position(|put| *put.key == *key) {
                Some(at) => &mut puts[at],
                None => puts.push_mut(Put { key: key.into(), document: None, inside: Vec::new() }),
            }
        }
        let puts = above.iter().fold(&mut self.puts, |puts, key| &mut entry(puts, key.as_ref()).inside);
        let put = entry(puts, last.as_ref());
        (put.document, put.inside) = (Some(value.document), value.puts);
    }

    /// The same value, with each document exchanged.
    pub fn map_documents(&self, exchange: &mut dyn FnMut(&Arc<Document>) -> Arc<Document>) -> Self {
        fn map(puts: &[Put], exchange: &mut dyn FnMut(&Arc<Document>) -> Arc<Document>) -> Vec<Put> {
            let each = puts.iter().map(|Put { key, document, inside }| Put {
                key: key.clone(),
                document: document.as_ref().map(&mut *exchange),
                inside: map(inside, exchange),
            });
            each.collect()
        }
        Self { document: exchange(&self.document), puts: map(&self.puts, exchange) }
    }

    /// Whether the two are clones, which takes no look at their text.
    pub fn is_same(&self, other: &Self) -> bool {
        fn are_same(ours: &[Put], theirs: &[Put]) -> bool {
            let address = |put: &Put| put.document.as_ref().map(Arc::as_ptr);
            let is_same =
                |(a, b): (&Put, &Put)| a.key == b.key && address(a) == address(b) && are_same(&a.inside, &b.inside);
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same)
        }
        Arc::ptr_eq(&self.document, &other.document) && are_same(&self.puts, &other.puts)
    }
}

/// A sender that cuts text short can leave half of an emoji's surrogate pair, which is no character. It becomes U+FFFD.
fn without_half_pairs(mut text: String) -> String {
    let unit = |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut from = 0;
    while let Some(at) = text.as_bytes().get(from..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let at = from + at;
        from = at + 2;
        match unit(&text, at) {
            Some(0xd800..0xdc00) if matches!(unit(&text, at + 6), Some(0xdc00..0xe000)) => from = at + 12,
            Some(0xd800..0xe000) => text.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    text
}

/// Reads a type that may hold a [`Json`]. An error names the field.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let masked = keys::mask(text);
    serde_json::from_str(&masked).map_err(|error| {
        let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(&masked));
        again.err().map_or_else(|| error.to_string(), |located| located.to_string())
    })
}

/// Reads any value, from a deserializer that gives its keys through [`mask_key`].
pub fn any_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let mut value = Value::deserialize(deserializer)?;
    keys::unmask_value(&mut value);
    Ok(value)
}

impl From<Arc<Document>> for Json {
    fn from(document: Arc<Document>) -> Self {
        Self { document, puts: Vec::new() }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.flattened().raw() {
            Some(raw) => raw.serialize(serializer),
            None => self.node().serialize(serializer),
        }
    }
}

/// Only through [`from_json`].
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|masked| Document::from_masked(masked).into())
    }
}

super::inline_schema!(Json, {});
