//! A store that an earlier version left in mid-flight is carried to the end. See `fixtures/stores/README.md`.

mod finish;
mod leave;
#[cfg(feature = "system-tests")]
mod system;
mod waits;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::support::daemon::Answer;
use crate::support::site::REPOSITORY;
use crate::support::{Backend, Daemon, Site, Value, assert_has, json, text, wait_until};

const WRITE_VARIABLE: &str = "WRITE_STORE_FIXTURE";
const SHIP_KEY: &str = "a-made-up-shipping-key";
const PASSWORD: &str = "a-made-up-password";
/// Too long for a float, so it shows whether a stored payload is kept exactly.
const ORDER: &str = r#"{"order":1234567890123456789012345}"#;

const NOTES: &str = "handed-out.json";
const STORE: (&str, &str) = ("state.db", ".hookwright/state.db");
/// A fixture's files, and where each stands in a site.
const FILES: [(&str, &str); 4] =
    [STORE, ("state.db.key", ".hookwright/state.db.key"), ("config.yaml", "config/main.yaml"), waits::CONFIG];

/// What the world outside was given, and will come back with. A field that is added needs a default.
#[derive(Serialize, Deserialize)]
struct HandedOut {
    revision: u64,
    /// By the state that they were left in.
    runs: BTreeMap<String, String>,
    dead_delivery: String,
    api_token: String,
    run_token: String,
    callback_token: String,
    /// Those of the map's items that were in flight, by item.
    idempotency_keys: BTreeMap<String, String>,
    /// 0.1.0 has none of these.
    waits: Option<waits::Waits>,
}

impl HandedOut {
    fn read(folder: &Path) -> Self {
        serde_json::from_slice(&std::fs::read(folder.join(NOTES)).unwrap()).unwrap()
    }
}

/// Its retention is so long that the dead delivery and the failed run stay, however old the fixture is.
fn calling(site: Site, backend: &Backend) -> Site {
    site.env("HOOKWRIGHT_SECRET_BACKEND", &backend.url).env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 365_000)
}

fn send_order(daemon: &Daemon, token: &str, key: &str) -> Value {
    let request = daemon.request(http::Method::POST, "/events/app/order").bearer_auth(token);
    Answer::to(request.header("Idempotency-Key", key).body(ORDER)).expect(202)
}

fn stores() -> PathBuf {
    Path::new(REPOSITORY).join("fixtures/stores")
}

#[test]
fn the_store_of_every_version_is_carried_to_the_end() {
    let entries = std::fs::read_dir(stores()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(folders.contains(&stores().join(env!("CARGO_PKG_VERSION"))), "this version has none: see {:?}", stores());
    for folder in folders {
        println!("{}", folder.display());
        finish::finish(&folder);
    }
}

#[test]
fn a_fresh_store_is_carried_to_the_end() {
    let scratch = tempfile::tempdir().unwrap();
    leave::write_fixture(scratch.path());
    finish::finish(scratch.path());
    if std::env::var_os(WRITE_VARIABLE).is_some() {
        let folder = stores().join(env!("CARGO_PKG_VERSION"));
        std::fs::create_dir_all(&folder).unwrap();
        for name in FILES.map(|(name, _)| name).into_iter().chain([NOTES]) {
            std::fs::copy(scratch.path().join(name), folder.join(name)).unwrap();
        }
    }
}

/// `OLD_BINARY` names the build that is killed, such as a release's own.
#[test]
fn a_killed_daemons_store_is_carried_to_the_end() {
    let (before, after) = (Backend::start(), Backend::start());
    let mut site = calling(Site::new(), &before);
    let new = site.binary.clone();
    site.binary = std::env::var("OLD_BINARY").unwrap_or_else(|_| new.clone());
    let (daemon, left) = leave::leave(&site, &before);
    drop(daemon);
    site.binary = new;
    finish::take_up_all(&calling(site, &after), &after, &left);
}

#[test]
fn a_migration_shows_its_progress_and_a_kill_in_the_middle_loses_nothing() {
    const COPIES: i64 = 20_000;
    let (backend, folder) = (Backend::start(), stores().join("0.1.0"));
    let site = finish::unpack(&folder, &backend);
    let store = || rusqlite::Connection::open(site.path(STORE.1)).unwrap();
    let number = |sql: &str| store().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    let copies = "WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ?1)
        INSERT INTO runs SELECT ids.id, 'old/copy', 'completed', definition, revision, NULL, created_at, ended_at,
        NULL, NULL, NULL, state FROM ids, (SELECT * FROM runs WHERE status = 'failed' LIMIT 1)";
    store().execute(copies, [COPIES]).unwrap();

    let log = std::fs::File::create(site.path("log")).unwrap();
    let mut migrating = site.command(&["runs", "list"]).stderr(log).spawn().unwrap();
    wait_until("the migration to begin", || site.read("log").contains("migrating the store to format 2: 0 of 200"));
    migrating.kill().and_then(|()| migrating.wait()).unwrap();
    assert_eq!(number("PRAGMA user_version"), 1, "the kill came too late to tell");

    let total = number("SELECT count(*) FROM runs");
    assert_has(site.run(&["runs", "list"]).exits(0).stderr, &format!("{total} of {total} runs"));
    assert_eq!(number("SELECT count(*) FROM runs WHERE workflow = 'old/copy' AND state -> 'root' NOTNULL"), COPIES);
    finish::take_up_all(&site, &backend, &HandedOut::read(&folder));
}

#[test]
fn a_map_of_format_1_keeps_the_items_that_it_began_with_and_a_number_stays_sensitive() {
    let backend = Backend::start();
    let site = finish::unpack(&stores().join("0.1.0"), &backend);
    // In 0.1.0 this path left out the first item, where it now selects all.
    let edit = r#"
        UPDATE definitions SET body = replace(body, '"$.items"', '"$.items[?@ != $[0]]"');
        UPDATE payloads SET input = '{"items":[0,1,2,3,4,5]}', kept = '{"sensitive":{"numbers":["0.4e1"]}}'
            WHERE input = '{"items":[1,2,3,4,5]}'"#;
    rusqlite::Connection::open(site.path(STORE.1)).unwrap().execute_batch(edit).unwrap();
    let daemon = site.serve_with(&[]);
    let run = daemon.get(&format!("/runs/{}", text(&daemon.wait_runs("default/pack", "completed", 1)[0]["id"])));
    assert_eq!(run["output"], json!(["1 before", "2 before", 3, "[REDACTED:sensitive]", 5]));
}
