//! Tests that need `strace`, `faketime`, or `unshare` and leave to make a user namespace.

use std::io::Write;

use rustix::process::{Pid, Signal, kill_process};

use super::store::{CONFIG, check_outage};
use super::*;

#[test]
fn on_a_full_disk_callers_get_503_and_work_resumes_by_itself() {
    let (site, backend) = set_up(CONFIG);
    std::fs::create_dir(site.path("disk")).unwrap();
    let site = site.env("HOOKWRIGHT_STORE", "disk/state.db");
    // Only the daemon sees this small disk, and it goes when the daemon does.
    let script = r#"mount -t tmpfs -o size=16m none disk && exec "$0" "$@""#;
    let arguments = [&["--map-root-user", "--mount", "sh", "-c", script, BINARY], &SERVE[..]].concat();
    let daemon = Daemon::spawn(&site, site.program("unshare", &arguments), &[]);
    let ballast = format!("/proc/{}/cwd/disk/ballast", daemon.pid());
    let fill = || {
        let error = std::fs::File::create(&ballast).unwrap().write_all(&vec![0; 16 * MIB]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    };
    check_outage(&daemon, &backend, fill, || std::fs::remove_file(&ballast).unwrap());
    assert_has(daemon.log(), "disk is full");
    daemon.stop();
}

/// Killing `strace` would leave its child running.
struct Traced(Pid);

impl Drop for Traced {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

/// Serves under `strace`, which writes to the file `trace`.
fn serve_traced<'a>(site: &'a Site, options: &[&str]) -> (Daemon<'a>, Traced) {
    let arguments = [&["-f", "-o", "trace"], options, &[BINARY], &SERVE[..]].concat();
    let daemon = Daemon::spawn(site, site.program("strace", &arguments), &[]);
    let pid = site.read("trace").split_whitespace().next().unwrap().parse().unwrap();
    (daemon, Traced(Pid::from_raw(pid).unwrap()))
}

#[test]
fn the_log_is_synced_before_an_event_is_acknowledged_and_before_each_call() {
    let (site, backend) = set_up(CONFIG);
    // A traced daemon can be too slow to finish its first sync before it serves.
    site.ok(&["apply", "config", "--yes"]);
    let calls = "trace=fsync,fdatasync,read,recvfrom,write,writev,sendto";
    let (daemon, _traced) = serve_traced(&site, &["-y", "-e", calls]);
    let held = backend.hold("/a");
    Answer::to(daemon.request(Method::POST, "/events/app/go").body("{}")).expect(202);
    held.open();
    wait_until("the last call", || site.read("trace").contains("POST /b"));

    let trace = site.read("trace");
    for (cause, effect) in [("POST /events", "HTTP/1.1 202"), ("POST /events", "POST /a"), ("HTTP/1.1 200", "POST /b")]
    {
        let between = trace.split_once(cause).unwrap().1.split_once(effect).unwrap().0;
        let is_synced = between.lines().any(|line| line.contains("sync(") && line.contains("state.db-wal"));
        assert!(is_synced, "no sync between {cause} and {effect}:\n{between}");
    }
}

#[test]
fn a_failed_sync_of_the_stores_file_ends_the_daemon_and_loses_nothing() {
    let (site, _backend) = set_up(CONFIG);
    site.ok(&["apply", "config", "--yes"]);
    let (token, store) = (site.ok(&["token", "create", "owner"]), site.path(STORE).display().to_string());
    // Copying is slowed, so that commits come meanwhile and SQLite leaves the sync to the daemon.
    let faults = ["-P", &store, "-e", "inject=fdatasync:error=EIO", "-e", "inject=pwrite64:delay_enter=1000"];
    let (mut daemon, _traced) = serve_traced(&site, &faults);
    let start = || daemon.request(Method::POST, "/workflows/default/heavy/runs").bearer_auth(token.trim());
    let answers = (0..12).map_while(|_| start().body(string_of(MIB)).send().ok());
    let accepted = answers.inspect(|answer| assert_eq!(answer.status(), 202)).count();
    assert_ne!(daemon.exit_code(), Some(0));
    assert_has(daemon.log(), "cannot sync the store's file");

    site.serve().stop();
    assert!(accepted > 0 && count(&open_intact(&site, STORE), "runs") >= accepted);
}

const TIMED: &str = r#"
workflows:
  wait: { steps: [{ name: a, type: wait, seconds: 1h }] }
  retry: { steps: [{ name: a, url: BACKEND/retry, retry: { interval: 1h } }] }
  late: { timeout: 1h, steps: [{ name: a, type: callback }] }
  call: { steps: [{ name: a, url: BACKEND/a, timeout: 10m }, { name: rest, type: wait, seconds: 10ms }] }
"#;

/// A daemon whose wall clock is off by what the site's file `clock` says.
fn serve_on_a_false_clock(site: &Site) -> Daemon<'_> {
    let library = site.program("faketime", &["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap().stdout;
    let mut command = site.command(&SERVE);
    command.env("LD_PRELOAD", String::from_utf8(library).unwrap().trim());
    command.env("FAKETIME_TIMESTAMP_FILE", site.path("clock"));
    command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    Daemon::spawn(site, command, &[])
}

#[test]
fn a_clock_that_jumps_ahead_fires_timers_and_spares_calls_in_flight() {
    let (site, backend) = set_up(TIMED);
    backend.on("/retry", |call| Reply::text(if call.earlier == 0 { 503 } else { 200 }, ""));
    let held = backend.hold("/a");
    site.write("clock", "+0");
    let daemon = serve_on_a_false_clock(&site);
    let [wait, retry, late, call] =
        ["wait", "retry", "late", "call"].map(|name| daemon.start_run(&format!("default/{name}"), json!({})));
    wait_until("the retry to be queued", || crate::engine::calls_in_flight(&daemon) == 1);

    site.write("clock", "+2h");
    daemon.wait_run(&wait, "completed");
    daemon.wait_run(&retry, "completed");
    assert_eq!(daemon.wait_run(&late, "failed")["error_type"], "timeout");
    held.open();
    daemon.wait_run(&call, "completed");
    assert_eq!(backend.count("/a"), 1);
}

#[test]
fn a_clock_that_is_set_back_holds_up_no_backlog_and_reorders_no_runs() {
    let (site, backend) = set_up(TIMED);
    let site = site.env("HOOKWRIGHT_STEPS__MAX_PER_HOST", 1);
    site.write("clock", "+0");
    let (mut daemon, mut ids) = (serve_on_a_false_clock(&site), Vec::new());
    for (clock, restarts) in [("-1d", false), ("-2d", true)] {
        let held = backend.hold("/a");
        ids.extend([(); 3].map(|()| daemon.start_run("default/call", json!({}))));
        site.write("clock", clock);
        if restarts {
            drop(daemon);
            daemon = serve_on_a_false_clock(&site);
        }
        held.open();
        daemon.wait_runs("default/call", "completed", ids.len());
    }
    ids.push(daemon.start_run("default/wait", json!({})));
    assert_eq!(items(&daemon.get("/runs")).iter().rev().map(|run| text(&run["id"])).collect::<Vec<_>>(), ids);
}

#[test]
fn a_spell_on_a_wrong_clock_removes_no_run_and_no_token() {
    let (site, _backend) = set_up(TIMED);
    site.write("clock", "+0");
    let daemon = serve_on_a_false_clock(&site);
    let run = daemon.start_run("default/call", json!({}));
    daemon.wait_run(&run, "completed");
    let token = site.ok(&["token", "create", "owner", "--expires", "90d"]);
    daemon.stop();

    site.write("clock", "+400d");
    let daemon = serve_on_a_false_clock(&site);
    // A pass begins with the daemon, and takes two transactions if it removes anything.
    (0..5).for_each(|_| drop(daemon.wait_run(&daemon.start_run("default/call", json!({})), "completed")));
    site.write("clock", "+0");
    assert_eq!(daemon.call_as(token.trim(), Method::GET, &format!("/runs/{run}"), None).expect(200)["id"], *run);
}
