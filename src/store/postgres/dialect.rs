//! Turns the store's one set of statements into PostgreSQL's.

use crate::store::Table;

/// How a statement is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Once,
    /// A write for many rows of this table, with an array for each parameter.
    WriteEach(Table),
    /// A query for an array of keys. Each row starts with its key.
    QueryEach,
}

/// A writer takes the row locks that a statement names in its comments.
pub fn with_locks(sql: &str) -> String {
    sql.replace("/*lock", "").replace("*/", "")
}

/// `types` are those of the parameters in the form [`Form::Once`].
pub fn translate(sql: &str, form: Form, types: &[&str]) -> String {
    match form {
        Form::Once => sql.replace('?', "$"),
        // `OFFSET 0` keeps it one lookup a key, so rows are locked in the order of the keys.
        Form::QueryEach => format!(
            "SELECT p1, found.* FROM unnest($1::int8[]) AS p1, LATERAL (SELECT * FROM ({}) AS one OFFSET 0) AS found",
            sql.replace('?', "p")
        ),
        Form::WriteEach(table) => {
            let arrays: Vec<String> = types.iter().zip(1..).map(|(name, at)| format!("${at}::{name}[]")).collect();
            let names: Vec<String> = (1..=types.len()).map(|at| format!("p{at}")).collect();
            let given = format!("unnest({}) AS given ({})", arrays.join(", "), names.join(", "));
            let sql = sql.replace('?', "p");
            if let Some((head, (row, rest))) =
                sql.split_once("VALUES (").and_then(|(head, tail)| Some((head, tail.split_once(')')?)))
            {
                return format!("{head}SELECT {row} FROM {given}{rest}");
            }
            let (head, condition) = sql.split_once("WHERE ").unwrap_or((&sql, ""));
            let key = table.key();
            let joiner = if sql.starts_with("DELETE") { "USING" } else { "FROM" };
            // The repeated key keeps a plan that was made for an empty table from reading all of a full one.
            format!("{head}{joiner} {given} WHERE {condition} AND {key} = ANY($1)")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_of_one_row_becomes_one_of_many() {
        let given = "unnest($1::int8[], $2::text[]) AS given (p1, p2)";
        let cases = [
            (
                "INSERT INTO t VALUES (?1, 0, ?2) ON CONFLICT DO NOTHING",
                format!("INSERT INTO t SELECT p1, 0, p2 FROM {given} ON CONFLICT DO NOTHING"),
            ),
            (
                "UPDATE t SET a = ?2 WHERE id = ?1",
                format!("UPDATE t SET a = p2 FROM {given} WHERE id = p1 AND id = ANY($1)"),
            ),
            (
                "DELETE FROM t WHERE id = ?1 AND a = ?2",
                format!("DELETE FROM t USING {given} WHERE id = p1 AND a = p2 AND id = ANY($1)"),
            ),
        ];
        for (one, many) in cases {
            assert_eq!(translate(one, Form::WriteEach(Table::Runs), &["int8", "text"]), many);
        }
    }
}
