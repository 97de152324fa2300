//! SIGKILL under load, judged by what the backend saw. `HOOKWRIGHT_TEST_KILLS` sets how many.

mod judge;
mod load;

use std::process::Stdio;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::backend::Request;
use load::Load;

const IN_FLIGHT: usize = 16;
/// These two are as in `config.yaml`.
const PAGES_A_SECOND: usize = 50;
const DEBOUNCE: Duration = Duration::from_millis(300);

fn order(n: usize) -> Value {
    json!({"n": n, "items": [n, n + 1, n + 2], "fails": n.is_multiple_of(3)})
}

fn number(call: &Request, header: &str) -> usize {
    call.header(header).parse().unwrap()
}

#[test]
fn every_accepted_event_is_run_once_however_often_the_daemon_is_killed() {
    let kills: usize = std::env::var("HOOKWRIGHT_TEST_KILLS").map_or(6, |count| count.parse().unwrap());
    let backend = Backend::start();
    let site =
        Site::with_config(include_str!("config.yaml"), &backend).env("HOOKWRIGHT_STEPS__MAX_IN_FLIGHT", IN_FLIGHT);
    // One port for all lives, so that no sender can reach another test's daemon at a port that this one gave up.
    let listen = format!("127.0.0.1:{}", quiet_port());
    let (load, mut random, mut births) =
        (Load::new(&listen, &backend), StdRng::seed_from_u64(kills as u64), Vec::new());
    let mut next_life = || {
        let mut command = site.command(&["serve", "config", "--listen", &listen]);
        command.env("HOOKWRIGHT_SECRET_LIFE", births.len().to_string());
        births.push(Instant::now());
        command
    };

    let daemon = load.during(|| {
        for kill in 0..kills {
            let (daemon, enough) = (Daemon::spawn(&site, next_life(), &[]), random.random_range(1..150));
            let before = backend.total();
            wait_until("calls", || backend.total() >= before + enough);
            drop(daemon);
            if kill % 4 == 0 {
                // This one dies early, often while it recovers.
                let mut child = next_life().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
                std::thread::sleep(Duration::from_millis(random.random_range(0..100)));
                child.kill().and_then(|()| child.wait()).unwrap();
            }
        }
        Daemon::spawn(&site, next_life(), &[])
    });
    let orders = load.orders();
    let ended = "runs WHERE ended_at IS NOT NULL";
    wait_until("every run to end", || site.count(ended) >= 5 * orders && site.count(ended) == site.count("runs"));
    daemon.stop();

    let calls = backend.all();
    judge::check_orders(&calls, orders);
    let repeats = judge::check_repeats(&calls);
    let dropped = judge::check_edits(&calls, &load.edits());
    let pages = judge::check_rate(&calls, &births);
    let runs = ["runs", "runs WHERE status = 'failed'", "runs WHERE status = 'cancelled'"].map(|rows| site.count(rows));
    assert_eq!(runs, [5 * orders, orders.div_ceil(3), dropped]);
    assert_eq!(["deliveries", "deliveries WHERE status = 'delivered'"].map(|rows| site.count(rows)), [orders; 2]);
    assert_eq!(["calls", "waits"].map(|rows| site.count(rows)), [0; 2]);
    assert_eq!(site.count("run_data JOIN runs ON frame = id WHERE status = 'completed'"), 0);
    if site.path(STORE).exists() {
        open_intact(&site, STORE);
    }
    println!(
        "{kills} kills under load and {} at the start: {orders} orders, {} calls, {repeats} of them repeats; \
         {dropped} edits replaced; at most {pages} pages in a second",
        kills.div_ceil(4),
        calls.len()
    );
}
