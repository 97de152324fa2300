//! The daemon under crashes, a failing store, and backends, clients and input that misbehave.

mod backends;
mod clients;
mod kills;
mod limits;
mod neighbours;
mod promises;
mod store;
#[cfg(feature = "system-tests")]
mod system;

use http::Method;
use rusqlite::Connection;

use crate::support::daemon::Answer;
use crate::support::site::BINARY;
use crate::support::*;

const STORE: &str = ".hookwright/state.db";
const SERVE: [&str; 4] = ["serve", "config", "--listen", "127.0.0.1:0"];
const MIB: usize = 1 << 20;

fn set_up(config: &str) -> (Site, Backend) {
    let (site, backend) = (Site::on_sqlite(), Backend::start());
    site.configure(config, &backend);
    (site, backend)
}

/// Starts the daemon from a shell, after `preamble`.
fn serve_after<'a>(site: &'a Site, preamble: &str) -> Daemon<'a> {
    let script = format!(r#"{preamble} && exec "$0" "$@""#);
    Daemon::spawn(site, site.program("sh", &[&["-c", &script, BINARY], &SERVE[..]].concat()), &SERVE)
}

/// A free port below those that the system hands out, so that nothing takes it once its daemon has let go.
fn quiet_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(10_000..30_000));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Posts a body as it is, with the owner's token.
fn post_bytes(daemon: &Daemon, path: &str, body: impl Into<reqwest::blocking::Body>) -> Answer {
    Answer::to(daemon.request(Method::POST, path).bearer_auth(daemon.token()).body(body))
}

/// A JSON string of exactly this many bytes.
fn string_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

/// A line of the daemon's `/proc` status, such as `VmHWM`, in MiB.
fn memory(daemon: &Daemon, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1024
}

fn count(store: &Connection, rows: &str) -> usize {
    store.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get::<_, u32>(0)).unwrap() as usize
}

/// Opens a store that no daemon has, after SQLite's own check of it.
#[track_caller]
fn open_intact(site: &Site, path: &str) -> Connection {
    let store = Connection::open(site.path(path)).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    store
}
