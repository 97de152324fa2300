//! The rows of a format 1 fixture, in a PostgreSQL database of that format.

use rusqlite::types::Value as Cell;

use super::{HandedOut, STORE, finish, stores};
use crate::support::postgres::SHARED;
use crate::support::{Backend, Site, sql};

const FORMAT_1: &str = include_str!("../../../src/store/postgres/1.sql");

fn insert_statements(store: &rusqlite::Connection) -> String {
    let rows = |query: &str| -> Vec<Vec<Cell>> {
        let mut query = store.prepare(query).unwrap();
        let columns = query.column_count();
        query.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
    };
    let literal = |cell: &Cell| match cell {
        Cell::Integer(number) => number.to_string(),
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        _ => "NULL".into(),
    };
    let mut statements = String::new();
    for table in rows("SELECT name FROM sqlite_schema WHERE type = 'table'").concat() {
        let table = literal(&table).replace('\'', "");
        for row in rows(&format!("SELECT * FROM {table}")) {
            statements +=
                &format!("INSERT INTO {table} VALUES ({});", Vec::from_iter(row.iter().map(literal)).join(","));
        }
    }
    statements
}

#[test]
fn a_format_1_database_is_carried_to_the_end_and_shuts_out_its_old_replicas() {
    let (backend, folder, database) = (Backend::start(), stores().join("0.1.0"), Site::on_postgres(&SHARED.url()));
    let (site, url) = (finish::unpack(&folder, &backend), database.variable("HOOKWRIGHT_STORE"));
    let run = |script: &str| sql(url, &format!("SET search_path = hookwright; {script}"));
    let rows = insert_statements(&rusqlite::Connection::open(site.path(STORE.1)).unwrap());
    run(&format!("CREATE SCHEMA hookwright; {FORMAT_1} {rows} UPDATE store SET format = 1")).unwrap();

    let key = site.read(".hookwright/state.db.key");
    finish::take_up_all(
        &site.env("HOOKWRIGHT_STORE", url).env("HOOKWRIGHT_KEY", key),
        &backend,
        &HandedOut::read(&folder),
    );

    // A replica of format 1 reads the first as each transaction begins, and renews its lease in the second.
    assert_eq!(run("SELECT format FROM store").unwrap(), ["2"]);
    assert!(run("SELECT * FROM replicas").is_err());
}
