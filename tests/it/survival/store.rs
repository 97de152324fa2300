//! The store under strain: writes that fail, long reads, backups and damaged rows.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::*;

pub const CONFIG: &str = r#"
sources: { app: { type: event, public: true } }
workflows:
  calls:
    source: app
    steps: [{ name: a, url: BACKEND/a }, { name: rest, type: wait, seconds: 1ms }, { name: b, url: BACKEND/b }]
  parent: { steps: [{ name: sub, type: workflow, workflow: calls }] }
  heavy:
    steps: [{ name: a, type: pass }, { name: b, type: pass }, { name: c, type: pass }, { name: d, type: pass }]
"#;

/// Has `break_it` make the store fail while a call is in flight, and `mend_it` end that.
pub fn check_outage(daemon: &Daemon, backend: &Backend, break_it: impl FnOnce(), mend_it: impl FnOnce()) {
    let send = || Answer::to(daemon.request(Method::POST, "/events/app/go").body(string_of(MIB / 16)));
    let held = backend.hold("/a");
    send().expect(202);
    backend.wait("/a", 1);
    break_it();
    held.open();
    for refusal in [send(), send()] {
        refusal.expect(503);
        assert!(refusal.headers.contains_key("retry-after"));
    }
    Answer::to(daemon.request(Method::GET, "/health")).expect(200);
    assert_eq!(backend.count("/b"), 0, "a step began before the last was saved");

    mend_it();
    backend.wait("/b", 1);
    assert_eq!(backend.count("/a"), 1, "the answer that could not be saved was not kept");
    send().expect(202);
    backend.wait("/b", 2);
}

#[test]
fn while_writes_fail_callers_get_503_and_work_resumes_by_itself() {
    let (site, backend) = set_up(CONFIG);
    let daemon = serve_after(&site, "trap '' XFSZ");
    daemon.token();
    let limit_files = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Pid::from_raw(daemon.pid() as i32), Resource::Fsize, limit).unwrap();
    };
    let mend = || {
        assert_eq!(items(&daemon.get("/runs")).len(), 1, "reads go on, and a refused event starts nothing");
        limit_files(getrlimit(Resource::Fsize).current);
    };
    check_outage(&daemon, &backend, || limit_files(Some(0)), mend);
    daemon.wait_runs("default/calls", "completed", 2);
    daemon.stop();
    assert_eq!(count(&open_intact(&site, STORE), "runs"), 2);
}

#[test]
fn overlapping_reads_do_not_let_the_log_grow_with_the_writes() {
    let (site, _backend) = set_up(CONFIG);
    let daemon = site.serve();
    let size = |suffix| site.path(format!("{STORE}{suffix}")).metadata().unwrap().len() as usize / MIB;
    let (store, is_over) = (site.path(STORE), AtomicBool::new(false));
    let longest = std::thread::scope(|scope| {
        // Each read begins before the last ends, so left alone the log could never start over.
        scope.spawn(|| {
            let readers = [(); 2].map(|()| Connection::open(&store).unwrap());
            for round in (0..600).take_while(|_| !is_over.load(SeqCst)) {
                readers[round % 2].execute_batch("BEGIN; SELECT count(*) FROM runs").unwrap();
                if round > 0 {
                    readers[1 - round % 2].execute_batch("COMMIT").unwrap();
                }
                std::thread::sleep(Duration::from_millis(300));
            }
        });
        let sizes = (0..140).map(|_| {
            post_bytes(&daemon, "/workflows/default/heavy/runs", string_of(MIB)).expect(202);
            size("-wal")
        });
        let longest = sizes.max().unwrap();
        is_over.store(true, SeqCst);
        longest
    });
    assert!(size("") + size("-wal") >= 140, "too little was written to tell");
    assert!(longest <= 64 + 24, "the log grew to {longest} MiB");
}

#[test]
fn a_backup_taken_under_load_is_a_store_whose_runs_go_on() {
    let (site, backend) = set_up(CONFIG);
    let held = backend.hold("/b");
    let daemon = site.serve();
    let before: Vec<String> = (0..10).map(|n| daemon.send("app", "go", json!(n))).collect();
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| site.ok(&["backup", "copy.db"]));
        for n in (0..100).take_while(|_| !backup.is_finished()) {
            daemon.send("app", "go", json!(n));
        }
    });
    assert_has(site.fails(1, &["backup", "copy.db"]), "exists");
    drop(daemon);
    held.open();

    let runs = count(&open_intact(&site, "copy.db"), "runs");
    let restored = site.env("HOOKWRIGHT_STORE", "copy.db");
    let daemon = restored.serve();
    let completed = daemon.wait_runs("default/calls", "completed", runs);
    assert!(before.iter().all(|id| completed.iter().any(|run| run["id"] == *id)));
}

#[test]
fn a_damaged_run_is_given_up_and_holds_up_no_other() {
    let (site, backend) = set_up(CONFIG);
    let held = backend.hold("/a");
    let daemon = site.serve();
    let parent = daemon.start_run("default/parent", json!({}));
    let damaged = backend.wait("/a", 1)[0].header("x-hookwright-run").to_owned();
    let sound = daemon.send("app", "go", json!({}));
    drop(daemon);
    let (store, row) = (open_intact(&site, STORE), i64::from_str_radix(&damaged, 16).unwrap());
    assert_eq!(store.execute("UPDATE calls SET item = -1 WHERE run = ?1", [row]).unwrap(), 1);
    drop(store);
    held.open();

    let daemon = site.serve();
    daemon.wait_run(&sound, "completed");
    assert_has(text(&daemon.wait_run(&damaged, "failed")["error"]), "given up");
    assert_has(daemon.post(&format!("/runs/{damaged}/redrive"), json!({})).text, "cannot be redriven");
    assert_has(text(&daemon.wait_run(&parent, "failed")["error"]), "given up");
}

#[test]
fn a_damaged_run_tells_its_parent_hooks_and_metrics_and_frees_its_slot_whichever_row_it_is() {
    let config = r#"
workflows:
  parent: { steps: [{ name: sub, type: workflow, workflow: single }] }
  single: { concurrency: { limit: 1 }, steps: [{ name: a, url: BACKEND/a }] }
  page: { steps: [{ name: a, url: BACKEND/page }] }
hooks: { page: { on: "execution:default:single:failed", workflow: page, principal: bot } }
principals: { bot: { type: service_account, roles: [operator] } }
"#;
    for damage in ["UPDATE runs SET state = '{' WHERE id IN (?1, ?2)", "DELETE FROM run_data WHERE frame IN (?1, ?2)"] {
        let (site, backend) = set_up(config);
        let held = backend.hold("/a");
        let daemon = site.serve();
        let parent = daemon.start_run("default/parent", json!({}));
        let calling = backend.wait("/a", 1)[0].header("x-hookwright-run").to_owned();
        let [queued, sound] = [(); 2].map(|()| daemon.start_run("default/single", json!({})));
        drop(daemon);
        let rows = [&calling, &queued].map(|id| i64::from_str_radix(id, 16).unwrap());
        assert_eq!(open_intact(&site, STORE).execute(damage, rows).unwrap(), 2);
        held.open();

        let daemon = site.serve();
        daemon.wait_run(&sound, "completed");
        for id in [&calling, &queued, &parent] {
            assert_has(text(&daemon.wait_run(id, "failed")["error"]), "given up");
        }
        assert_has(&backend.wait("/page", 2)[1].body, "given up");
        let metrics = daemon.call_as(daemon.token(), Method::GET, "/metrics", None).text;
        assert_has(metrics, r#"runs_total{workflow="default/single",status="failed"} 2"#);
    }
}

#[test]
fn a_damaged_body_gives_up_its_run_and_leaves_none_of_its_others_behind() {
    let config = "workflows: { w: { steps: [{ name: all, type: map, items: '{{ input }}', steps: [
        { name: a, type: pass, undo: [{ name: undo_a, type: pass }] }, { name: b, url: BACKEND/b }] }] } }";
    let one_body = "(SELECT max(id) FROM frames WHERE stage = 'live' AND run = ?1)";
    for damage in ["UPDATE frames SET state = '{' WHERE id =", "DELETE FROM run_data WHERE frame ="] {
        let (site, backend) = set_up(config);
        let held = backend.hold("/b");
        let daemon = site.serve();
        let [damaged, sound] = [(); 2].map(|()| daemon.start_run("default/w", json!([1, 2, 3])));
        backend.wait("/b", 6);
        drop(daemon);
        let row = i64::from_str_radix(&damaged, 16).unwrap();
        assert_eq!(open_intact(&site, STORE).execute(&format!("{damage} {one_body}"), [row]).unwrap(), 1);
        held.open();

        let daemon = site.serve();
        daemon.wait_run(&sound, "completed");
        wait_until("the end", || items(&daemon.get("/runs?status=failed")).len() == 1);
        assert_has(text(&daemon.wait_run(&damaged, "failed")["error"]), "given up");
        daemon.stop();
        let store = open_intact(&site, STORE);
        assert_eq!(["frames", "run_data", "calls"].map(|table| count(&store, table)), [0; 3], "{damage}");
    }
}

fn count_runs(site: &Site, store: &str) -> usize {
    items(&site.json(&["runs", "list", "--store", store])).len()
}

#[test]
fn a_stopped_store_is_whole_in_its_one_file() {
    let (site, _backend) = set_up(CONFIG);
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/heavy", json!({})), "completed");
    // Another program's idle connection would keep SQLite from emptying the log by itself.
    let idle = open_intact(&site, STORE);
    daemon.stop();
    std::fs::copy(site.path(STORE), site.path("moved.db")).unwrap();
    assert_eq!(count_runs(&site, "moved.db"), 1);
    drop(idle);
}

#[test]
fn a_restored_store_is_refused_beside_the_log_of_the_old_one() {
    let (site, _backend) = set_up(CONFIG);
    let copy = |from, to| std::fs::copy(site.path(from), site.path(to)).unwrap();
    let daemon = site.serve();
    daemon.start_run("default/heavy", json!({}));
    site.ok(&["backup", "backup.db"]);
    daemon.stop();
    copy(STORE, "stopped.db");
    copy("backup.db", "opened.db");
    assert_eq!(count_runs(&site, "opened.db"), 1);
    for restored in ["backup.db", "stopped.db", "opened.db"] {
        site.serve().start_run("default/heavy", json!({}));
        copy(restored, STORE);
        for command in [&SERVE[..], &["runs", "list"]] {
            assert_has(site.fails(1, command), "state.db-wal is the write-ahead log of another file");
        }
        std::fs::remove_file(site.path(format!("{STORE}-wal"))).unwrap();
        assert_eq!(count_runs(&site, STORE), 1, "{restored}");
    }
}
