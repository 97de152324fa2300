//! Writes that have not been sent yet. Those that differ only in their row go as one statement.

use std::collections::HashMap;

use super::dialect::Form;
use super::link::Request;
use super::value::Value;
use crate::store::Table;

/// A table, and a key in it.
pub type RowKey = (Table, i64);

const MOST_BYTES: usize = 8 << 20;
/// What a value costs beside its text.
const VALUE_BYTES: usize = 64;

/// Statements, each with a list of values for each parameter.
type Wave = Vec<(Table, &'static str, Vec<Vec<Value>>)>;

#[derive(Default)]
pub struct Backlog {
    ready: Vec<Request>,
    /// A row's first write is in the first wave, its second in the second, and so on. So the order within a wave
    /// does not matter.
    waves: Vec<Wave>,
    writes_by_row: HashMap<RowKey, usize>,
    bytes: usize,
}

impl Backlog {
    /// It is run after all that was added before it, and before all that is added later.
    pub fn add(&mut self, request: Request) {
        self.seal();
        self.weigh(&request.parameters);
        self.ready.push(request);
    }

    /// It keeps its order only with the writes of the same row.
    pub fn add_for_row(&mut self, row: RowKey, Request { sql, parameters, .. }: Request) {
        self.weigh(&parameters);
        let earlier = self.writes_by_row.entry(row).or_default();
        if *earlier == self.waves.len() {
            self.waves.push(Vec::new());
        }
        let wave = &mut self.waves[*earlier];
        *earlier += 1;
        match wave.iter_mut().find(|(_, other, _)| *other == sql) {
            Some((.., lists)) => lists.iter_mut().zip(parameters).for_each(|(list, value)| list.push(value)),
            None => wave.push((row.0, sql, parameters.into_iter().map(|value| vec![value]).collect())),
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES
    }

    pub fn take(&mut self) -> Vec<Request> {
        self.seal();
        self.bytes = 0;
        std::mem::take(&mut self.ready)
    }

    fn weigh(&mut self, values: &[Value]) {
        let length = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
        self.bytes += values.iter().map(|value| length(value) + VALUE_BYTES).sum::<usize>();
    }

    fn seal(&mut self) {
        self.writes_by_row.clear();
        self.ready.extend(self.waves.drain(..).flatten().map(
            |(table, sql, lists)| match lists.first().map(Vec::len) {
                Some(1) => Request::new(sql, lists.into_iter().flatten()),
                _ => Request { form: Form::WriteEach(table), ..Request::new(sql, lists.into_iter().map(Value::List)) },
            },
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_merged_but_never_pass_one_of_their_own_row_or_a_wider_one() {
        let mut backlog = Backlog::default();
        for (sql, key) in [("insert", 1), ("update", 2), ("update", 1), ("insert", 3), ("wide", 0), ("insert", 4)] {
            let request = Request::new(sql, [Value::Integer(key)]);
            if sql == "wide" { backlog.add(request) } else { backlog.add_for_row((Table::Runs, key), request) }
        }
        let sent: Vec<String> = backlog.take().iter().map(|it| format!("{} {:?}", it.sql, it.parameters[0])).collect();
        let expected = [
            "insert List([Integer(1), Integer(3)])",
            "update Integer(2)",
            "update Integer(1)",
            "wide Integer(0)",
            "insert Integer(4)",
        ];
        assert_eq!(sent, expected);
    }
}
