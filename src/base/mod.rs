//! What every other module builds on: errors, JSON values, time and ids.

mod error;
#[cfg(test)]
mod fuzz;
mod id;
mod json;
mod macros;
pub mod number;
mod shown;
mod suggest;
#[cfg(test)]
pub mod testing;
mod threads;
mod time;

pub use error::{Error, ErrorKind, Result};
pub use id::{Id, Ids};
pub use json::{Document, Json, JsonType, Node, any_value, from_json, mask_key};
pub(crate) use macros::{inline_schema, string_form, words};
pub use shown::{count, is_deceptive, shortened, unmasked};
pub use suggest::{nearest, suggestion, unknown};
pub use threads::{STACK_BYTES, side_by_side, spawn};
pub use time::{Duration, EPOCH, Time};

/// For an optional field, in which `null` differs from leaving it out.
pub fn even_null<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de>>(
    deserializer: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
