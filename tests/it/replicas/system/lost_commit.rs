//! A proxy between daemon and database cuts the connection around a commit.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use http::Method;

use super::{SHARED, site_on};
use crate::support::daemon::Answer;
use crate::support::{Backend, Daemon, Reply, Site, assert_has, history, json, text};

const CONFIG: &str =
    "workflows: { work: { source: app, steps: [{ name: one, url: BACKEND/one }, { name: two, url: BACKEND/two }] } }";
/// The transaction that first carries this is the one that is cut.
const MARK: &str = "cut-this-commit";

#[derive(Clone, Copy, PartialEq)]
enum Cut {
    BeforeCommit,
    AfterCommit,
    /// And no connection gets through until the test says so.
    AfterCommitAndStayAway,
}

#[derive(Default)]
struct Proxy {
    has_cut: AtomicBool,
    is_away: AtomicBool,
}

/// Copies until `cuts` says so of a chunk, which is then not passed on.
fn relay(mut from: TcpStream, mut to: TcpStream, mut cuts: impl FnMut(&str) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if cuts(&String::from_utf8_lossy(&buffer[..length])) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        [from, to].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    });
}

fn serve_through_proxy(site: &Site, cut: Cut) -> (Daemon<'_>, Arc<Proxy>) {
    let (listener, proxy) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Proxy>::default());
    let [direct, proxied] = [SHARED.port, listener.local_addr().unwrap().port()].map(|port| format!(":{port}/"));
    let state = proxy.clone();
    std::thread::spawn(move || {
        for daemon in listener.incoming().flatten().filter(|_| !state.is_away.load(SeqCst)) {
            let database = TcpStream::connect(("127.0.0.1", SHARED.port)).unwrap();
            [&daemon, &database].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let is_doomed = Arc::<AtomicBool>::default();
            let (up, down) = ((state.clone(), is_doomed.clone()), (state.clone(), is_doomed));
            relay(daemon.try_clone().unwrap(), database.try_clone().unwrap(), move |sent| {
                let is_it = sent.contains(MARK) && !up.0.has_cut.swap(true, SeqCst);
                up.1.fetch_or(is_it, SeqCst);
                is_it && cut == Cut::BeforeCommit
            });
            relay(database, daemon, move |answer| {
                let is_it = down.1.load(SeqCst) && answer.contains("COMMIT\0");
                down.0.is_away.fetch_or(is_it && cut == Cut::AfterCommitAndStayAway, SeqCst);
                is_it
            });
        }
    });
    let store = site.variable("HOOKWRIGHT_STORE").replace(&direct, &proxied);
    (site.serve_with(&["config", "--store", &store]), proxy)
}

#[track_caller]
fn assert_ran_once(site: &Site, daemon: &Daemon, backend: &Backend) {
    let run = daemon.wait_runs("default/work", "completed", 1).remove(0);
    let events = history(&daemon.get(&format!("/runs/{}", text(&run["id"]))));
    assert_eq!(events.iter().filter(|event| event.ends_with(":completed")).count(), 2, "{events:?}");
    assert_eq!((site.count("runs"), backend.count("/one"), backend.count("/two")), (1, 1, 1));
}

#[test]
fn an_event_or_a_step_whose_commit_is_cut_is_saved_once_and_its_caller_is_told_the_truth() {
    for (cut, is_step) in [Cut::BeforeCommit, Cut::AfterCommit].into_iter().flat_map(|cut| [(cut, false), (cut, true)])
    {
        let backend = Backend::start();
        backend.on("/one", |_| Reply::json(json!({"note": MARK})));
        let site = site_on(&SHARED, CONFIG, &backend);
        let (daemon, proxy) = serve_through_proxy(&site, cut);
        daemon.send("app", "go", if is_step { json!({}) } else { json!({"note": MARK}) });
        assert_ran_once(&site, &daemon, &backend);
        assert!(proxy.has_cut.load(SeqCst));
        if cut == Cut::AfterCommit {
            assert_has(daemon.log(), "the answer to a commit was lost");
        }
    }
}

#[test]
fn a_commit_whose_fate_cannot_be_learnt_gives_503_and_its_run_still_goes_on() {
    let backend = Backend::start();
    let site = site_on(&SHARED, CONFIG, &backend);
    let (daemon, proxy) = serve_through_proxy(&site, Cut::AfterCommitAndStayAway);
    let send = || {
        let request = daemon.request(Method::POST, "/events/app/go").header("idempotency-key", "once");
        Answer::to(request.json(&json!({"note": MARK})))
    };
    send().expect(503);
    assert_eq!((site.count("runs"), backend.count("/one")), (1, 0));
    proxy.is_away.store(false, SeqCst);
    assert_eq!(send().expect(202)["duplicate"], true);
    assert_ran_once(&site, &daemon, &backend);
}
