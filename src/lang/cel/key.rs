//! A value as the key of an index.

use sha2::{Digest, Sha256};

use super::json::scalar_text;
use super::value::Value;
use crate::base::number;
use crate::lang::{Budget, cost};

/// Values that are equal add the same bytes. So do a string and the number or the boolean that it spells, which lets
/// `==` meet the two, and say that one needs converting.
pub fn add_to_key(value: &Value, key: &mut Sha256, budget: &Budget) -> Result<(), String> {
    match value.unwrapped().unwrap_or(&Value::Null) {
        Value::List(list) => {
            key.update("[");
            list.items(budget).try_for_each(|item| add_to_key(&item?, key, budget))?;
        }
        Value::Map(map) => {
            key.update("{");
            for (name, value) in map.entries(budget)?.iter() {
                add_to_key(name, key, budget)?;
                add_to_key(value, key, budget)?;
            }
        }
        scalar => {
            budget.spend(cost::LOOKUP + scalar.cost_of_settling())?;
            let text = match scalar.clone().settled().as_ref().unwrap_or(scalar) {
                // Its shortest spelling is not that of the integer which it equals.
                Value::Double(number) if number.fract() == 0.0 => format!("{number:.0}").into(),
                settled => scalar_text(settled).unwrap_or_default(),
            };
            budget.spend(text.len() * cost::SCAN)?;
            key.update(&*if number::is_spelled_by(&text) { number::canonical(&text).into() } else { text });
        }
    }
    key.update([0]);
    Ok(())
}
