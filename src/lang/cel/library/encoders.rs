//! Base64, JSON and hashes.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use sha2::{Digest, Sha256};

use super::{Fault, Function, Outcome, global};
use crate::base::Json;
use crate::lang::cel::json;
use crate::lang::cel::value::Value;
use crate::lang::{Budget, cost};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub const FUNCTIONS: &[Function] = &[
    global("base64.encode", 1..=1, |it, budget| Ok(Value::string(&BASE64.encode(bytes(&it[0], budget)?), budget)?)),
    global("base64.decode", 1..=1, |it, budget| {
        // GitHub, like MIME, breaks it into lines.
        let text: Vec<u8> = bytes(&it[0], budget)?.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
        Ok(Value::bytes(&BASE64.decode(text).map_err(|_| "the string is not base64")?, budget)?)
    }),
    global("sha256", 1..=1, |it, budget| {
        Ok(Value::string(&hex::encode(Sha256::digest(bytes(&it[0], budget)?)), budget)?)
    }),
    global("json.encode", 1..=1, |it, budget| Ok(Value::string(&json::write(&it[0], budget)?, budget)?))
        .of_any_number(),
    global("json.decode", 1..=1, decode).splitting().costing(4 * cost::LOOKUP),
];

fn bytes<'a>(value: &'a Value, budget: &Budget) -> Result<&'a [u8], Fault> {
    let bytes = match value {
        Value::String(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => return Err(Fault::Types),
    };
    Ok(budget.hold(bytes.len()).map(|()| bytes)?)
}

fn decode<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let text = bytes(&arguments[0], budget)?;
    budget.spend(text.len() * 2 * cost::SCAN)?;
    let json = Json::parse(text, json::MAX_DEPTH).map_err(|problem| format!("the string is not JSON: {problem}"))?;
    Ok(json::copy(json.node(), budget)?)
}
