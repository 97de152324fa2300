//! Values that fit a document's schemas, made with none of the checker's code.

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::Map;

use crate::support::{Value, json};

pub struct Document(pub Value);

pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// As against text that a config would read as a placeholder or a secret.
pub fn is_plain(value: &Value) -> bool {
    let text = value.to_string();
    !text.contains("{{") && !text.contains("${") && !text.contains(|c: char| c.is_control() || !c.is_ascii())
}

impl Document {
    pub fn resolved<'a>(&'a self, mut node: &'a Value) -> &'a Value {
        for _ in 0..20 {
            let Some(pointer) = node["$ref"].as_str().and_then(|it| it.strip_prefix('#')) else { break };
            let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
            node = self.0.pointer(&pointer).unwrap_or(&Value::Null);
        }
        node
    }

    /// The schema and all that it is joined with. Of alternatives, one is taken.
    fn parts<'a>(&'a self, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
        let schema = self.resolved(schema);
        let chosen = ["oneOf", "anyOf"].map(|it| each(&schema[it]).find(|it| it["type"] != "null"));
        let inner = each(&schema["allOf"]).chain(chosen.into_iter().flatten()).filter(|_| depth < 8);
        [schema].into_iter().chain(inner.flat_map(|it| self.parts(it, depth + 1))).collect()
    }

    pub fn fields<'a>(&'a self, schema: &'a Value) -> Vec<(&'a String, &'a Value)> {
        let all = self.parts(schema, 0).into_iter().flat_map(|it| entries(&it["properties"]));
        all.filter(|(name, _)| is_plain(&json!(name))).collect()
    }

    pub fn items<'a>(&'a self, schema: &'a Value) -> Option<&'a Value> {
        self.parts(schema, 0).into_iter().find(|it| it["type"] == "array")?.get("items")
    }

    /// Down to `full` levels it has every field, and below that the required ones.
    pub fn sample(&self, schema: &Value, full: i32) -> Value {
        self.sample_of_all(&[schema], full)
    }

    fn sample_of_all(&self, schemas: &[&Value], full: i32) -> Value {
        let parts = Vec::from_iter(schemas.iter().flat_map(|it| self.parts(it, 0)));
        let listed = parts.iter().flat_map(|it| each(&it["enum"]).chain(it.get("const"))).find(|it| !it.is_null());
        let named = parts.iter().flat_map(|it| each(&it["type"]).chain([&it["type"]])).filter_map(Value::as_str);
        let has = |keyword: &str| parts.iter().any(|it| it.get(keyword).is_some());
        let guessed =
            [("properties", "object"), ("additionalProperties", "object"), ("required", "object"), ("items", "array")];
        let guessed = guessed.into_iter().filter(|(keyword, _)| has(keyword)).map(|(_, it)| it);
        match (listed, named.chain(guessed).find(|it| *it != "null")) {
            _ if full < -6 => json!("{{ input.rest }}"),
            (Some(value), _) => {
                if is_plain(value) {
                    value.clone()
                } else {
                    json!("{{ input.odd }}")
                }
            }
            (_, Some("integer")) => json!(7),
            (_, Some("number")) => json!(1.5),
            (_, Some("boolean")) => json!(true),
            (_, Some("array")) => {
                json!([self.sample_of_all(&Vec::from_iter(parts.iter().filter_map(|it| it.get("items"))), full - 1)])
            }
            (_, Some("object")) => {
                let fields = Vec::from_iter(schemas.iter().flat_map(|it| self.fields(it)));
                let is_required = |name: &str| parts.iter().any(|it| each(&it["required"]).any(|it| it == name));
                let wanted = fields.iter().filter(|(name, _)| full > 0 || is_required(name));
                let value = |name| {
                    self.sample_of_all(
                        &Vec::from_iter(fields.iter().filter(|it| it.0 == name).map(|it| it.1)),
                        full - 1,
                    )
                };
                Map::from_iter(wanted.map(|(name, _)| (name.to_string(), value(*name)))).into()
            }
            _ => json!("text"),
        }
    }
}

/// Two letters change places, or one is dropped, doubled or replaced. `None` if that gives one of the right names.
pub fn misspelt(name: &str, right: &[&str], random: &mut StdRng) -> Option<String> {
    let mut letters = Vec::from_iter(name.chars());
    let places = Vec::from_iter((0..letters.len()).filter(|at| letters[*at].is_ascii_alphabetic()));
    let at = *places.get(random.random_range(0..places.len().max(1)))?;
    match random.random_range(0..4) {
        0 if at + 1 < letters.len() => letters.swap(at, at + 1),
        1 if letters.len() > 1 => drop(letters.remove(at)),
        2 => letters[at] = random.random_range('a'..='z'),
        _ => letters.insert(at, letters[at]),
    }
    Some(String::from_iter(letters)).filter(|it| !right.iter().any(|right| right.eq_ignore_ascii_case(it)))
}
