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
fn no_part_of_a_password_is_shown_wherever_a_stray_character_puts_it() {
    let (site, port) = (Site::on_sqlite().env("PGHOSTADDR", "127.0.0.1"), free_port());
    let site = site.env("PGPORT", port);
    for address in [
        "app:hunter@2nd@db/work",
        "app:hunter/2nd@db/work",
        "app:PORT/hunter2nd@db/work",
        "app:x@hunter/2nd@db/work",
        "app:x@hunter?2nd@db/work",
        "app:x@hunter?2nd=y@db/work",
        "app:hunter/x?2nd=y@db/work",
        "app:hunter%2nd@db/work",
        "app:hunter2nd/work",
        "app:hunter?2nd@db/work?sslmode=x",
        "db/work?password=hunter@2nd",
        "db?password=hunter@2nd",
        "db:1?user=app&password=hunter@2nd",
        "db/work?password=hunter&2nd",
        "db/work?password=hunter=2nd",
        "db/work?password=hunter&2nd=y",
        "db/work?sslpassword=hunter&2nd=y",
        "db/work?pasword=hunter2nd",
    ] {
        let store = format!("postgres://{}", address.replace("PORT", &port.to_string()));
        let error = site.fails(1, &["status", "--store", &store]);
        assert!(!error.contains("hunter") && !error.contains("2nd"), "{address}: {error}");
    }
}

#[test]
fn another_kind_of_address_does_not_become_a_folder() {
    let site = Site::on_sqlite();
    for store in ["mysql://app:hunter2@localhost/work", "postgres:/app:hunter2@localhost", "host=db password=hunter2"] {
        let error = site.fails(1, &["token", "create", "owner", "--store", store]);
        assert_has(error, "a store is a file, or a postgres:// address");
    }
    assert_eq!(site.path("").read_dir().unwrap().count(), 0);
}
