//! Several daemons on PostgreSQL. The rest of the suite covers one daemon on it, with `TEST_STORE=postgres`.

#[cfg(feature = "system-tests")]
mod system;
mod unit;

use crate::support::{Site, assert_has, assert_lacks, free_port};

#[test]
fn a_database_that_is_away_is_named_without_its_password() {
    let (site, port) = (Site::on_sqlite(), free_port());
    site.write("config/main.yaml", "sources: { app: { type: event } }");
    let store = format!("postgres://app:hunter2@127.0.0.1:{port}/work");
    for command in [&["status"][..], &["serve", "config"], &["apply", "config", "--yes"]] {
        let error = site.fails(1, &[command, &["--store", &store]].concat());
        assert_has(&error, &format!("cannot connect to postgres://127.0.0.1:{port}/work"));
        assert_lacks(&error, "hunter2");
    }
}

#[test]
fn another_kind_of_address_does_not_become_a_folder() {
    let site = Site::on_sqlite();
    let error = site.fails(1, &["token", "create", "owner", "--store", "mysql://app:hunter2@localhost/work"]);
    assert_has(error, "a store is a file, or a postgres:// address");
    assert!(!site.path("mysql:").exists());
}
