//! What the tests share: a scratch site with the built binary, its daemon, and servers for it to call.

pub mod backend;
#[cfg(feature = "system-tests")]
pub mod chromium;
pub mod daemon;
pub mod editor;
pub mod grpc_server;
#[cfg(feature = "system-tests")]
pub mod postgres;
pub mod site;
pub mod strain;

use std::time::{Duration, Instant};

pub use backend::{Backend, Gate, Reply};
pub use daemon::Daemon;
pub use serde_json::{Value, json};
pub use site::Site;

pub const BODIES: &str = include_str!("bodies.yaml");

/// Far more than anything needs, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(60);

/// Asks again and again until there is an answer. `what` completes "gave up waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "did not expect {part:?} in:\n{}", text.as_ref());
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not an array: {value}"))
}

/// A run's history, as `step:event` for a task event and `status` for the run's own.
pub fn history(run: &Value) -> Vec<String> {
    let describe = |event: &Value| match event["step"].as_str() {
        Some(step) => format!("{step}:{}", text(&event["type"])),
        None => text(&event["type"]).to_owned(),
    };
    items(&run["events"]).iter().map(describe).collect()
}

/// Runs SQL on a PostgreSQL database, and returns the first column of its rows.
#[cfg(feature = "system-tests")]
pub fn sql(url: &str, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    backend::RUNTIME.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        let rows = client.simple_query(sql).await?.into_iter().filter_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        });
        Ok(rows.collect())
    })
}

/// A loopback port that nothing listens on.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A command line, of which no argument has a space.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}
