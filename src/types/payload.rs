//! What becomes of a type when its value is kept by a run, or has something put into it.

use std::borrow::Cow;

use super::shape::{Field, Kind, MAX_DEPTH, Object, Origin, Others, Shape, Type};

/// A wider type is unknown afterwards, or each step would copy more than the last.
const MOST_COPIED: usize = 512;

impl<'a> Type<'a> {
    /// What it becomes once it is written as JSON, at any depth. An empty optional is null then.
    pub fn as_json(&self) -> Self {
        self.as_json_within(&mut MOST_COPIED.clone())
    }

    fn as_json_within(&self, room: &mut usize) -> Self {
        let Self::Built(shapes, _) = self else { return self.clone() };
        let Some(left) = room.checked_sub(1) else { return Self::Any };
        *room = left;
        Self::union(shapes.iter().map(|shape| {
            let kind = match &shape.kind {
                Kind::Optional(inner) => return inner.as_json_within(room),
                Kind::Timestamp | Kind::Bytes => Kind::String,
                Kind::Duration => Kind::Number,
                Kind::List(items) if shape.origin != Origin::Document => {
                    Kind::List(items.iter().map(|it| it.as_json_within(room)).collect())
                }
                Kind::Object(object) if shape.origin != Origin::Document => {
                    let mut object = Object::clone(object);
                    object.fields.values_mut().for_each(|it| it.r#type = it.r#type.as_json_within(room));
                    if let Others::Some(others) = &mut object.others {
                        *others = others.as_json_within(room);
                    }
                    Kind::Object(object.into())
                }
                other => other.clone(),
            };
            Self::of([Shape { kind, ..shape.clone() }])
        }))
    }

    /// The same, with a value put where the keys lead.
    pub fn with(&self, keys: &[&'a str], value: Self) -> Self {
        let Some((key, rest)) = keys.split_first() else { return value };
        if rest.len() > MAX_DEPTH {
            return Self::Any;
        }
        let shapes = self.shapes().unwrap_or_default();
        let inner = shapes.iter().filter_map(|it| Some(it.as_object()?.fields.get(*key)?.r#type.clone()));
        // Where nothing is known to be there, something may be all the same.
        let inner = if rest.is_empty() { value } else { Self::union(inner).with(rest, value) };
        self.with_fields(&[(*key, inner.into())])
    }

    /// The same, with some fields more.
    pub fn with_fields(&self, fields: &[(&'a str, Field<'a>)]) -> Self {
        let shapes = self.present().unwrap_or_default();
        let objects: Option<Vec<_>> = shapes.iter().map(|it| Some((it.as_object()?.clone(), it.origin))).collect();
        let is_small = |all: &Vec<(Object, _)>| all.iter().all(|(it, _)| it.fields.len() < MOST_COPIED);
        let objects = objects.filter(|all| !all.is_empty() && is_small(all));
        Self::of(objects.unwrap_or_else(|| vec![(Object::of_any(Self::Any), Origin::Tree)]).into_iter().map(
            |(mut it, origin)| {
                if matches!(it.others, Others::Unsaid) && it.fields.is_empty() {
                    it.others = Others::Some(Self::Any);
                }
                it.fields.extend(fields.iter().map(|(name, field)| (Cow::from(*name), field.clone())));
                Shape::new(Kind::Object(it.into()), origin)
            },
        ))
    }
}
