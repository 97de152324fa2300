//! Cells on their way to and from PostgreSQL.

use std::error::Error as StdError;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::base::Result;
use crate::store::sql::{Cell, Row, unreadable};

/// PostgreSQL's text cannot hold NUL, so that is stored as this and `0`, and this itself as this and `1`. JSON has
/// neither, since it writes control characters as escapes.
const ESCAPE: char = '\u{1}';

type Converted<T> = std::result::Result<T, Box<dyn StdError + Sync + Send>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }
}

impl From<&Cell<'_>> for Value {
    fn from(cell: &Cell) -> Self {
        match *cell {
            Cell::Null => Self::Null,
            Cell::Integer(number) => Self::Integer(number),
            Cell::Text(text) | Cell::Private(text) => Self::Text(text.into()),
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self, r#type: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Integer(number) if *r#type == Type::INT4 => return i32::try_from(*number)?.to_sql(r#type, out),
            Self::Integer(number) => return number.to_sql_checked(r#type, out),
            Self::List(values) => return values.to_sql_checked(r#type, out),
            Self::Text(text) if text.as_bytes().contains(&0) || text.contains(ESCAPE) => {
                out.put_slice(text.replace(ESCAPE, "\u{1}1").replace('\0', "\u{1}0").as_bytes());
            }
            Self::Text(text) => out.put_slice(text.as_bytes()),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(r#type: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(match *r#type {
            Type::VOID => Self::Null,
            Type::BOOL => Self::Integer(bool::from_sql(r#type, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(r#type, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(r#type, raw)?),
            _ => match str::from_utf8(raw)? {
                text if text.contains(ESCAPE) => Self::Text(text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")),
                text => Self::Text(text.into()),
            },
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(r#type: &Type) -> bool {
        [Type::VOID, Type::BOOL, Type::INT4, Type::INT8, Type::TEXT].contains(r#type)
    }
}

impl Row for Vec<Value> {
    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        match self.get(column) {
            Some(Value::Null) => Ok(Cell::Null),
            Some(Value::Integer(number)) => Ok(Cell::Integer(*number)),
            Some(Value::Text(text)) => Ok(Cell::Text(text)),
            Some(Value::List(_)) | None => Err(unreadable("a column is missing")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_stored_without_nul_and_comes_back_the_same() {
        let alphabet = ['\0', ESCAPE, '0', '1', 'é'];
        for number in 0..alphabet.len().pow(5) {
            let text = (0..5).map(|place| alphabet[number / alphabet.len().pow(place) % alphabet.len()]).collect();
            let (value, mut stored) = (Value::Text(text), BytesMut::new());
            value.to_sql(&Type::TEXT, &mut stored).unwrap();
            assert!(!stored.contains(&0));
            assert_eq!(Value::from_sql(&Type::TEXT, &stored).unwrap(), value);
        }
    }
}
