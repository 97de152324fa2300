//! One JSON text, which is stored once however many values have it as a part.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::index::{self, Index};
use super::keys;

pub struct Document {
    text: Text,
    index: OnceLock<Index>,
    /// Set for a copy, which may be made again later.
    fingerprint: OnceLock<String>,
    /// What others have worked out from it, one of each type.
    derived: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// A document up to this long is likely to be written as a part of other JSON.
const SHORT: usize = 512;

enum Text {
    Raw(Box<RawValue>),
    /// It is long, and serde_json would read it twice to make it raw. Or it has a key that a raw value may not have.
    Plain(Box<str>),
}

impl Document {
    /// The error says why the text is not JSON.
    pub fn new(text: String) -> Result<Arc<Self>, String> {
        if text.len() <= SHORT
            && let Ok(raw) = serde_json::from_str(&text)
        {
            return Ok(Self::of(Text::Raw(raw)));
        }
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| error.to_string())?;
        let trimmed = text.trim_ascii();
        Ok(Self::of(Text::Plain(if trimmed.len() < text.len() { trimmed.into() } else { text.into() })))
    }

    pub(super) fn from_masked(masked: Box<RawValue>) -> Arc<Self> {
        Self::of(if let Cow::Owned(text) = keys::unmask(masked.get()) {
            Text::Plain(text.into())
        } else {
            Text::Raw(masked)
        })
    }

    fn of(text: Text) -> Arc<Self> {
        Arc::new(Self { text, index: OnceLock::new(), fingerprint: OnceLock::new(), derived: Mutex::default() })
    }

    pub fn text(&self) -> &str {
        match &self.text {
            Text::Raw(raw) => raw.get(),
            Text::Plain(text) => text,
        }
    }

    pub(super) fn raw(&self) -> Option<&RawValue> {
        match &self.text {
            Text::Raw(raw) => Some(raw),
            Text::Plain(text) => serde_json::from_str(text).ok(),
        }
    }

    pub(super) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::of(self.text()))
    }

    /// If not, the first look into it takes time by its size.
    pub fn is_indexed(&self) -> bool {
        self.index.get().is_some()
    }

    pub(super) fn depth(&self) -> usize {
        self.index().depth
    }

    /// The strings that read otherwise than they are written.
    pub fn escaped_strings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.index().escaped.iter().map(|string| index::decode(&self.text()[string.clone()]))
    }

    /// Every key, string and number, in order.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar<'_>> {
        index::scalars(self.text()).map(|place| {
            let written = &self.text()[place.clone()];
            let is_number = !written.starts_with('"');
            let is_key = self.text()[place.end..].trim_ascii_start().starts_with(':');
            Scalar { text: if is_number { written.into() } else { index::decode(written) }, is_number, is_key, place }
        })
    }

    /// A copy in which a string stands for each scalar that `replace` gives one for. `None` if it gives none.
    pub fn replaced(&self, mut replace: impl FnMut(&Scalar) -> Option<String>) -> Option<Arc<Self>> {
        let (mut copy, mut done) = (String::new(), 0);
        for scalar in self.scalars() {
            if let Some(replacement) = replace(&scalar) {
                copy += &self.text()[done..scalar.place.start];
                copy += &serde_json::Value::String(replacement).to_string();
                done = scalar.place.end;
            }
        }
        let copy =
            (done > 0).then(|| Self::new(copy + &self.text()[done..]))?.expect("a string can stand for any scalar");
        copy.fingerprint.get_or_init(|| hex::encode(&Sha256::digest(copy.text())[..16]));
        Some(copy)
    }

    /// A hash of its text, if it is a [copy](Self::replaced).
    pub fn fingerprint(&self) -> Option<&str> {
        self.fingerprint.get().map(String::as_str)
    }

    pub fn derived<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.derived.lock().iter().find_map(|it| it.clone().downcast().ok())
    }

    /// Keeps the value for as long as the document is in memory, in place of any other of its type.
    pub fn keep_derived<T: Any + Send + Sync>(&self, value: Arc<T>) -> Arc<T> {
        let mut derived = self.derived.lock();
        derived.retain(|it| !it.is::<T>());
        derived.push(value.clone());
        value
    }
}

pub struct Scalar<'a> {
    /// A string's content, or a number as it is written.
    pub text: Cow<'a, str>,
    pub is_number: bool,
    pub is_key: bool,
    place: Range<usize>,
}
