//! Types in words.

use std::fmt;

use serde_json::Value;

use super::shape::{Kind, Shape, Type};

const MOST_VALUES_SHOWN: usize = 8;

impl Type<'_> {
    fn describe(&self, depth: usize) -> String {
        let Some(shapes) = self.shapes().filter(|_| depth > 0) else { return "any".into() };
        let mut words = Vec::new();
        for shape in shapes.iter().filter(|it| !it.is_null()).chain(shapes.iter().filter(|it| it.is_null())) {
            let own = match &shape.kind {
                _ if (1..=MOST_VALUES_SHOWN).contains(&shape.values.len()) => {
                    shape.values.iter().map(Value::to_string).collect()
                }
                Kind::Integer => vec!["integer".into()],
                Kind::List(items) => vec![format!("list<{}>", Self::union(items.iter().cloned()).describe(depth - 1))],
                Kind::Optional(inner) => vec![format!("optional<{}>", inner.describe(depth - 1))],
                other => vec![other.family().rsplit(' ').next().unwrap_or_default().into()],
            };
            own.into_iter().for_each(|word| words.extend((!words.contains(&word)).then_some(word)));
        }
        words.join(" | ")
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(3))
    }
}

/// Such as `a string or a list`.
pub fn families(shapes: &[Shape]) -> String {
    let name = |it: &Shape| if matches!(it.kind, Kind::Integer) { "an integer" } else { it.kind.family() };
    Vec::from_iter(indexmap::IndexSet::<_>::from_iter(shapes.iter().map(name))).join(" or ")
}
