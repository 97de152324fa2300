//! A URL template as the segments of its path and the fields of its query.

use super::matching::{Segment, path_of};
use super::shape::{Kind, Object, Origin, Others, Type};
use crate::lang::{Expr, UrlTemplate};

/// They stand for placeholders while the text is split. A URL cannot hold control characters.
const FILLED: char = '\u{1}';
const SEVERAL: char = '\u{2}';

pub struct Address<'a> {
    pub path: Vec<(Segment, Type<'a>)>,
    pub query: Type<'a>,
    /// Whether it starts with a placeholder or a secret, which may hold any of it.
    pub is_start_hidden: bool,
}

impl<'a> Address<'a> {
    pub fn of(url: &'a UrlTemplate, mut type_of: impl FnMut(&'a Expr) -> Type<'a>) -> Self {
        let mut types = Vec::new();
        let outline = url.outline(|expr, is_several| {
            let r#type = type_of(expr);
            types.extend((!is_several).then_some(r#type));
            String::from(if is_several { SEVERAL } else { FILLED })
        });
        Self::split(&outline.reveal(|_| Ok(SEVERAL.into())).unwrap_or_default(), &types)
    }

    pub fn of_text(url: &str) -> Self {
        Self::split(url, &[])
    }

    /// `types` has one for each [`FILLED`].
    fn split(text: &str, types: &[Type<'a>]) -> Self {
        let text = text.split('#').next().unwrap_or_default();
        let (before, query) = text.split_once('?').unwrap_or((text, ""));
        let path = if before.starts_with('/') { before } else { path_of(before) };
        let has_marks = |text: &str| text.contains([FILLED, SEVERAL]);
        let mut passed = before.matches(FILLED).count() - path.matches(FILLED).count();
        let mut value = |text: &str| {
            passed += text.matches(FILLED).count();
            match text.chars().collect::<Vec<_>>()[..] {
                [FILLED] => types.get(passed - 1).cloned().unwrap_or_default(),
                _ if has_marks(text) => Type::plain(Kind::String),
                _ => Type::constant(percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()),
            }
        };
        let path = Vec::from_iter(path.split('/').filter(|it| !it.is_empty()).map(|text| {
            let segment = match text.split_once(FILLED).zip(text.rsplit_once(FILLED)) {
                _ if text.contains(SEVERAL) => Segment::Several,
                Some(((start, _), (_, end))) => Segment::Filled(start.into(), end.into()),
                None => Segment::Fixed(percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()),
            };
            (segment, value(text))
        }));
        let mut fields = Object::empty();
        for pair in query.split('&').filter(|it| !it.is_empty()) {
            let (name, text) = pair.split_once('=').unwrap_or((pair, ""));
            value(name);
            // An empty one is a flag, and a + may be a space.
            let r#type = Some(value(text)).filter(|_| !text.is_empty() && !text.contains('+')).unwrap_or_default();
            match form_urlencoded::parse(name.as_bytes()).next().filter(|_| !has_marks(name)) {
                Some((name, _)) => drop(fields.fields.insert(name.into_owned().into(), r#type.into())),
                None => fields.others = Others::Some(Type::Any),
            }
        }
        Self {
            path,
            query: Type::object(fields, Origin::Written),
            is_start_hidden: text.starts_with([FILLED, SEVERAL]),
        }
    }
}
