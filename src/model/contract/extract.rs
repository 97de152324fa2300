//! One schema out of a larger document, as a schema that stands by itself.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use crate::base::Node;

/// Keywords whose values are data, in which a `$ref` refers to nothing.
const DATA: [&str; 5] = ["const", "default", "enum", "example", "examples"];
/// Keywords whose keys are names, which may be spelled like any keyword.
const NAMED: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependentSchemas", "dependencies"];

pub fn extract(document: Node, pointer: &str) -> Result<Value, String> {
    if pointer.is_empty() {
        return Ok(document.to_value());
    }
    let is_openapi_30 = document.get("openapi").is_some_and(|version| version.as_text().starts_with("3.0"));
    let (mut pointers, mut parts) = (IndexSet::from([pointer.to_owned()]), Map::new());
    let name = |at: usize, pointer: &str| {
        let last = pointer.rsplit('/').next().unwrap_or_default();
        format!("{}-{at}", last.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
    };
    let mut size = 0;
    while let Some(pointer) = pointers.get_index(parts.len()).cloned() {
        let part = document.at_pointer(&pointer).ok_or_else(|| format!("the document has nothing at #{pointer}"))?;
        size += part.size();
        // With its indentation, which is not stored.
        if size > 16 * super::MAX_BYTES {
            return Err(format!("a schema is at most {} bytes, with all that it refers to", super::MAX_BYTES));
        }
        let mut part = part.to_value();
        references(&mut part, &mut |target| {
            let (at, _) = pointers.insert_full(target[1..].to_owned());
            *target = format!("#/definitions/{}", name(at, &target[1..]));
            Ok(())
        })?;
        visit(&mut part, &mut |schema| {
            // It would change what the references in it are relative to.
            schema.shift_remove("$id");
            if is_openapi_30 && schema.shift_remove("nullable") == Some(true.into()) {
                *schema = Map::from_iter([("anyOf".into(), json!([{"type": "null"}, schema]))]);
            }
            Ok(())
        })?;
        parts.insert(name(parts.len(), &pointer), part);
    }
    // OpenAPI 3.0 spells its bounds as that draft does.
    let draft = is_openapi_30.then(|| "http://json-schema.org/draft-04/schema#".into());
    let draft = draft.or_else(|| Some(document.get("$schema")?.to_value()));
    let own = [("$ref", format!("#/definitions/{}", name(0, pointer)).into()), ("definitions", parts.into())];
    Ok(own.into_iter().chain(draft.map(|draft| ("$schema", draft))).collect())
}

/// Calls `found` with each `$ref`. Any that is not a pointer into the same document is an error.
pub fn references(schema: &mut Value, found: &mut dyn FnMut(&mut String) -> Result<(), String>) -> Result<(), String> {
    visit(schema, &mut |schema| {
        if let Some(keyword) = ["$dynamicRef", "$recursiveRef"].into_iter().find(|it| schema.contains_key(*it)) {
            return Err(format!("{keyword} is unsupported; use $ref"));
        }
        match schema.get_mut("$ref") {
            Some(Value::String(target)) if target == "#" || target.starts_with("#/") => found(target),
            Some(Value::String(target)) => {
                Err(format!("the $ref {target:?} is not a pointer into the same file, as \"#/$defs/order\" is"))
            }
            _ => Ok(()),
        }
    })
}

type Visitor<'a> = dyn FnMut(&mut Map<String, Value>) -> Result<(), String> + 'a;

/// Each schema, after those inside it.
fn visit(value: &mut Value, visitor: &mut Visitor) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| visit(item, visitor)),
        Value::Object(schema) => {
            for (keyword, inner) in schema.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
                match inner {
                    Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                        named.values_mut().try_for_each(|it| visit(it, visitor))?;
                    }
                    _ => visit(inner, visitor)?,
                }
            }
            visitor(schema)
        }
        _ => Ok(()),
    }
}
