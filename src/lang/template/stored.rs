//! A template's normal form, in which it is stored, hashed and exported.

use serde::{Serialize, Serializer};
use serde_json::{Map, Number, Value};

use super::{Leaf, Node, Template};
use crate::lang::{Filled, Text};

/// A deeper template is stored as JSON text, which adds nothing to the depth of what holds it.
const MAX_MAPPING_DEPTH: usize = 16;

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let normal_form = match &*self.root {
            _ if self.is_nothing() => Some(Value::Null),
            Node::Text(text) if self.is_prose() => Some(text.source().into()),
            Node::Array(_) | Node::Object(_) if self.root.depth() <= MAX_MAPPING_DEPTH => self.root.to_yaml_form(),
            _ => None,
        };
        normal_form.unwrap_or_else(|| self.root.to_json_text().into()).serialize(serializer)
    }
}

impl Node {
    fn to_json_text(&self) -> String {
        let mut out = Filled::default();
        let Ok(()) = self.write::<std::convert::Infallible>(&mut out, &mut |out, leaf| {
            match leaf {
                Leaf::Text(text) => out.push(&Template::escape(text.source())),
                Leaf::Value(expr) => out.push(&expr.as_placeholder("")),
            }
            Ok(())
        });
        out.text
    }

    /// The mapping form, if it can say the same as the JSON text.
    fn to_yaml_form(&self) -> Option<Value> {
        Some(match self {
            Self::Scalar(Value::Number(number)) if !survives_yaml(number) => return None,
            Self::Scalar(value) => value.clone(),
            Self::Text(text) if text.sole_placeholder().is_some() || !stays_text(text.source()) => return None,
            Self::Text(text) => text.source().into(),
            Self::Value(expr) => expr.as_placeholder("").into(),
            Self::Array(items) => items.iter().map(Self::to_yaml_form).collect::<Option<_>>()?,
            Self::Object(fields) => {
                let field = |(key, value): &(Text, Self)| {
                    stays_text(key.source()).then_some((key.to_string(), value.to_yaml_form()?))
                };
                fields.iter().map(field).collect::<Option<Map<_, _>>>()?.into()
            }
        })
    }
}

/// False for YAML's merge key, serde's own markers, and what a YAML writer leaves unquoted but the loader would not
/// take for text: a huge number, or a no-break space where indentation ends.
fn stays_text(text: &str) -> bool {
    let is_huge = text.parse::<Number>().is_ok_and(|number| number.as_f64().is_none());
    text != "<<"
        && !text.starts_with("$serde_json::")
        && !text.starts_with(|c: char| c.is_whitespace() && !c.is_ascii())
        && !is_huge
}

/// Whether a YAML writer, which knows only 64-bit numbers, would spell the number the same.
fn survives_yaml(number: &Number) -> bool {
    let text = number.as_str();
    number.as_i64().is_some_and(|whole| whole.to_string() == text)
        || number.as_f64().is_some_and(|real| real.abs() > 1e-4 && format!("{real:?}") == text && !text.contains('e'))
}
