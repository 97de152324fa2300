//! Going into a value by a key, and what is said of a name or a constant that is not listed.

use indexmap::IndexSet;
use serde_json::Value;

use super::describe::families;
use super::finding::Problem;
use super::shape::{Kind, Object, Origin, Others, Shape, Type, is_documented};
use crate::base::{nearest, suggestion};

const LONGEST_NAME: usize = 128;
const MOST_LISTED: usize = 12;

/// Whether a word is so like a listed one that it is a slip of the hand, and not a name that the document lacks yet.
pub fn is_slip(word: &str, listed: &str) -> bool {
    if word.len().abs_diff(listed.len()) > 4 || word.len() > LONGEST_NAME {
        return false;
    }
    let letters = |it: &str| it.replace(['_', '-'], "").to_lowercase();
    let digits = |it: &str| String::from_iter(it.chars().filter(char::is_ascii_digit));
    let (word, listed) = (letters(word), letters(listed));
    match strsim::osa_distance(&word, &listed) {
        0 => true,
        // Numbered names come in series, and short ones are all alike: `url` and `uri`, `id` and `ip`.
        1 if digits(&word) == digits(&listed) => {
            word.len().max(listed.len()) > 3 || word.chars().all(|c| listed.contains(c))
        }
        _ => false,
    }
}

/// The objects that a value may be.
pub struct Listing<'s, 'a>(pub Vec<(&'s Object<'a>, Origin)>);

impl<'s, 'a> Listing<'s, 'a> {
    pub fn of(shapes: &'s [Shape<'a>]) -> Self {
        Self(shapes.iter().filter_map(|it| Some((it.as_object()?, it.origin))).collect())
    }

    pub fn lists(&self, name: &str) -> bool {
        self.0.iter().any(|(it, _)| it.fields.contains_key(name))
    }

    /// In those that list it, or take others.
    pub fn type_of(&self, name: &str) -> Type<'a> {
        let each = self
            .0
            .iter()
            .filter_map(|(it, _)| it.fields.get(name).map(|it| it.r#type.clone()).or_else(|| it.other(Some(name))));
        Type::union(each)
    }

    pub fn takes_null(&self, name: &str) -> bool {
        let mut types = self.0.iter().filter_map(|(it, _)| it.fields.get(name)).map(|it| it.r#type.shapes());
        !self.lists(name) || types.any(|shapes| shapes.is_none_or(|all| all.iter().any(Shape::is_null)))
    }

    pub fn names(&self) -> IndexSet<&'s str> {
        self.0.iter().flat_map(|(it, _)| it.fields.keys().map(|name| &**name)).collect()
    }

    pub fn slip(&self, name: &str) -> Option<&'s str> {
        nearest(name, self.names().into_iter().filter(|listed| is_slip(name, listed)))
            .or_else(|| self.names().into_iter().find(|listed| is_slip(name, listed)))
    }

    /// For a name that none lists. `holder` is what has no such `noun`, and `remedy` overrules a document.
    pub fn complaint(&self, name: &str, [holder, noun, remedy]: [&str; 3]) -> Option<Problem> {
        let is_open = self.0.iter().any(|(it, _)| it.other(Some(name)).is_some());
        let is_documented = self.0.iter().any(|(_, origin)| *origin == Origin::Document);
        let (is_error, message) = match self.slip(name) {
            Some(meant) if is_open => (false, format!("{holder} lists no {noun} {name:?}; did you mean {meant:?}?")),
            Some(meant) => (is_documented, format!("{holder} has no {noun} {name:?}; did you mean {meant:?}?")),
            None if is_open || self.0.iter().any(|(it, _)| matches!(it.others, Others::Unlisted)) => return None,
            None if is_documented => {
                let hint = Some(suggestion(name, self.names())).filter(|it| !it.is_empty());
                let hint = hint.unwrap_or_else(|| format!("; if the document lags, {remedy}"));
                (false, format!("{holder} lists no {noun} {name:?}{hint}"))
            }
            None => (
                false,
                format!("{holder} has no {noun} {name:?}{}", hint(name, &Vec::from_iter(self.names()), "it has")),
            ),
        };
        Some(Problem::new(is_error, message))
    }
}

/// The nearest of the names, or all if they are few.
fn hint(word: &str, names: &[&str], lead: &str) -> String {
    match suggestion(word, names.iter().copied()) {
        hint if hint.is_empty() && (1..=MOST_LISTED).contains(&names.len()) => format!("; {lead} {}", names.join(", ")),
        hint => hint,
    }
}

/// A field's type. `shown` is how the holder is written, and `is_guarded` says that the field may be missing.
pub fn field<'a>(holder: &Type<'a>, name: &str, shown: &str, is_guarded: bool) -> (Type<'a>, Option<Problem>) {
    let Some(shapes) = holder.present() else { return (Type::Any, None) };
    let listing = Listing::of(&shapes);
    if listing.0.is_empty() {
        let hint = match &shapes[0].kind {
            Kind::List(_) if matches!(name, "length" | "size" | "count") => format!("; write size({shown})"),
            Kind::List(_) => format!("; take an item, as in {shown}[0].{name}"),
            _ => String::new(),
        };
        let message = format!("{shown} is {}, so it has no field {name:?}{hint}", families(&shapes));
        return (Type::Any, Some(Problem::new(is_documented(&shapes), message)));
    }
    let is_known = listing.lists(name) || is_guarded && !is_documented(&shapes) && listing.slip(name).is_none();
    let remedy = || format!("write dyn({shown}).{name}");
    let problem = (!is_known).then(|| listing.complaint(name, [shown, "field", &remedy()])).flatten();
    (if problem.is_some() { Type::Any } else { listing.type_of(name) }, problem)
}

/// The type of what is found under an index or a key that is not spelled out.
pub fn element<'a>(holder: &Type<'a>, key: &Type, shown: &str) -> (Type<'a>, Option<Problem>) {
    let Some(shapes) = holder.present() else { return (Type::Any, None) };
    let is_index = key.present().is_some_and(|all| all.iter().all(|it| matches!(it.kind, Kind::Integer)));
    let each = shapes.iter().filter_map(|shape| match &shape.kind {
        Kind::List(items) => Some(Type::union(items.iter().cloned())),
        Kind::Object(_) if is_index && shape.origin == Origin::Document => None,
        Kind::Object(object) => Some(values(object)),
        _ => None,
    });
    let each = Vec::from_iter(each);
    let message = || format!("{shown} is {}, and not a list", families(&shapes));
    let problem = each.is_empty().then(|| Problem::new(is_documented(&shapes), message()));
    (Type::union(each), problem)
}

/// That of any of its fields.
pub fn values<'a>(object: &Object<'a>) -> Type<'a> {
    object.other(None).filter(|_| object.fields.is_empty()).unwrap_or_default()
}

pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// What is wrong with a constant, if each of the shapes lists its values and none has this one.
pub fn outside_enum(text: &str, shapes: &[&Shape], shown: &str) -> Option<Problem> {
    let is_listed = |it: &&Shape| !it.values.is_empty() && it.origin != Origin::Written;
    let values = || shapes.iter().flat_map(|it| &*it.values);
    let is_same = |value: &Value| as_text(value) == text || value.as_f64().is_some_and(|it| text.parse() == Ok(it));
    if shapes.is_empty() || !shapes.iter().all(is_listed) || values().any(is_same) {
        return None;
    }
    let known = IndexSet::<String>::from_iter(values().map(as_text));
    let hint = hint(text, &Vec::from_iter(known.iter().map(String::as_str)), "use one of");
    let is_documented = shapes.iter().all(|it| it.origin == Origin::Document);
    Some(Problem::new(is_documented, format!("{text:?} is not a value of {shown}{hint}")))
}
