//! What validating a value will cost. The validator has no bound of its own, and against a recursive schema with
//! alternatives its work can double with each level of the sender's JSON.

use crate::base::{JsonType, Node};
use crate::lang::{Budget, cost};

/// Holding one value against one schema, with the error that it may leave. That has the way to both, so it grows.
const PAIR: usize = 600;
const EACH_LEVEL: usize = 200;
/// The validator recurses, in large frames.
const MAX_DEPTH: usize = 320;

pub fn pay(root: Node, whole: Node, budget: &Budget) -> Result<(), String> {
    let mut pending = vec![(root, whole, 0)];
    while let Some((schema, value, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return Err(format!("its $refs lead in a circle, or more than {MAX_DEPTH} levels deep"));
        }
        let mut pay =
            |schema, value| budget.spend(PAIR + depth * EACH_LEVEL).map(|()| pending.push((schema, value, depth + 1)));
        // Each keyword is taken to apply wherever it could.
        for (keyword, inner) in schema.fields() {
            match &*keyword {
                "$ref" => {
                    inner.as_text().get(1..).and_then(|it| root.at_pointer(it)).map_or(Ok(()), |it| pay(it, value))
                }
                "allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies" => {
                    inner.children().try_for_each(|it| pay(it, value))
                }
                "not" | "if" | "then" | "else" => pay(inner, value),
                "properties" => value.fields().try_for_each(|(name, field)| {
                    budget.spend(cost::LOOKUP)?;
                    inner.get(&name).map_or(Ok(()), |it| pay(it, field))
                }),
                "items" | "prefixItems" if inner.is(JsonType::Array) => {
                    inner.items().zip(value.items()).try_for_each(|(it, item)| pay(it, item))
                }
                "additionalProperties" | "unevaluatedProperties" => {
                    let is_listed = |name: &str| schema.get("properties").is_some_and(|it| it.get(name).is_some());
                    value.fields().filter(|(name, _)| !is_listed(name)).try_for_each(|(_, field)| pay(inner, field))
                }
                "items" | "additionalItems" | "unevaluatedItems" | "contains" | "propertyNames" => {
                    value.children().try_for_each(|child| pay(inner, child))
                }
                "patternProperties" => {
                    inner.children().try_for_each(|it| value.children().try_for_each(|child| pay(it, child)))
                }
                "enum" | "const" | "required" => budget.spend(inner.size() * cost::SCAN),
                "pattern" | "format" | "minLength" | "maxLength" | "uniqueItems" => {
                    budget.spend(value.size() * cost::SCAN)
                }
                _ => Ok(()),
            }?;
        }
    }
    Ok(())
}
