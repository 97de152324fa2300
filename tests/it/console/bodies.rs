//! The page of a run that has bodies, undos or a `finally`.

use super::{Session, all, header, run_until, words};
use crate::support::{BODIES, Backend, Reply, Site, assert_has, assert_lacks, json, wait_until};

fn site() -> (Backend, Site) {
    let backend = Backend::start();
    let site = Site::with_config(BODIES, &backend);
    (backend, site)
}

/// The timeline's headings, with each list in brackets.
fn outline(page: &str) -> String {
    let timeline = &page[page.find(r#"<ol class="timeline">"#).unwrap()..page.find("<figure").unwrap()];
    let marked = timeline.replace(r#"<ol class="timeline">"#, "<h3>[</h3>").replace("</ol>", "<h3>]</h3>");
    all(r#"(?:<h3>|<span class="tag">)([^<]*)"#, &marked).join(" ")
}

/// The items and branches that are unfolded.
fn unfolded(page: &str) -> Vec<String> {
    all(r#"<details class="body[^>]* open><summary><span class="label">([^<]*)"#, page)
}

#[test]
fn bodies_nest_and_an_undone_run_is_run_again_once() {
    let (_backend, site) = site();
    let daemon = site.serve();
    let [owner, watcher] = ["owner", "watcher"].map(|subject| Session::of(&daemon, subject));
    let run = run_until(&daemon, "default/canary", json!({}), "failed");
    let (path, rerun) = (format!("/ui/runs/{run}"), format!("/ui/runs/{run}/rerun"));
    let page = owner.page(&path);
    let expected = "[ Run started regions [ deploy sick ] [ deploy sick roll_back undo of deploy in item 1 ] \
        roll_back undo of deploy in item 0 report finally Run failed ]";
    assert_eq!(outline(&page), expected);
    assert_has(words(&page), "Item 1 sick failed");
    assert_has(&page, &format!(r#"action="{rerun}""#));
    [">Redrive<", "<b>"].into_iter().for_each(|part| assert_lacks(&page, part));

    assert_lacks(watcher.page(&path), &rerun);
    assert_eq!(watcher.post(&rerun, &[]).status, 403);
    let [first, second] = [(); 2].map(|()| owner.post(&rerun, &[("once", "1")]));
    assert_eq!(header(&first, "location"), header(&second, "location"));
    let next = words(&owner.follow(&first));
    assert_has(&next, &format!("Rerun of {run}"));
    assert_has(&next, "is started.");
}

#[test]
fn each_attempt_of_a_group_is_a_list_of_its_own() {
    let (backend, site) = site();
    backend.on("/try", |request| Reply::text(if request.earlier == 0 { 503 } else { 200 }, "{}"));
    let daemon = site.serve();
    let run = run_until(&daemon, "default/again", json!({}), "completed");
    let page = Session::of(&daemon, "watcher").page(&format!("/ui/runs/{run}"));
    let attempt = "[ try tidy finally of twice ]";
    assert_eq!(outline(&page), format!("[ Run started twice {attempt} {attempt} Run completed ]"));
}

#[test]
fn each_gate_of_a_running_run_has_its_own_form_and_is_listed() {
    let (backend, site) = site();
    let _work = backend.hold("/work");
    let daemon = site.serve();
    let (owner, run) = (Session::of(&daemon, "owner"), daemon.start_run("default/gates", json!({})));
    let path = format!("/ui/runs/{run}");
    let visits = || all(r#"name="visit" value="(\d+)""#, &owner.page(&path));
    wait_until("both gates", || visits().len() == 2);
    assert_eq!(daemon.get(&format!("/runs/{run}"))["status"], "running");
    for list in ["/ui", "/ui/runs?needs_approval=true", "/ui/approvals"] {
        assert_has(owner.page(list), &format!(r#"href="{path}""#));
    }
    assert_has(owner.reads("/ui"), "Before ask");
    assert_has(owner.reads(&path), r#"UTC Payload "first""#);
    // The event that asks is not on this page.
    assert_has(owner.reads(&format!("{path}?cursor=999")), r#"UTC Payload "second""#);

    let (approve, second) = (format!("{path}/steps/ask/approve"), visits().remove(1));
    assert_eq!([(); 2].map(|()| owner.post(&approve, &[("visit", &second)]).status), [303, 409]);
    let page = owner.reads(&path);
    assert_has(&page, "before ask in asking/0");
    assert_has(&page, "Item 1 ask completed");
    assert_lacks(&page, "before ask in asking/1");
}

#[test]
fn waits_and_retries_name_their_body() {
    let (backend, site) = site();
    backend.on("/knock", |_| Reply::text(503, "later"));
    let daemon = site.serve();
    let watcher = Session::of(&daemon, "watcher");
    let path = format!("/ui/runs/{}", daemon.start_run("default/waits", json!({})));
    wait_until("the retry", || watcher.reads(&path).contains("Attempt 1 of knock in b failed"));
    let page = watcher.reads(&path);
    ["callback at hear in a", "Waiting at nap in c"].into_iter().for_each(|part| assert_has(&page, part));
    assert_lacks(page, "hwc_");
}

#[test]
fn a_failed_undo_of_a_cancelled_run_is_shown_and_tried_again() {
    let (backend, site) = site();
    backend.on("/revoke", |request| Reply::text(if request.earlier == 0 { 500 } else { 200 }, "<b>no</b>"));
    let daemon = site.serve();
    let [operator, watcher] = ["operator", "watcher"].map(|subject| Session::of(&daemon, subject));
    let run = run_until(&daemon, "default/lease", json!({}), "paused");
    let path = format!("/ui/runs/{run}");
    assert_has(operator.reads(&path), "ends once its undo and finally steps have run");
    operator.post(&format!("{path}/cancel"), &[]);
    daemon.wait_run(&run, "cancelled");
    let page = operator.page(&path);
    for part in ["cancelled not cleaned up", "undo of grant at revoke", "<b>no</b>", "Try cleaning up again"] {
        assert_has(words(&page), part);
    }
    assert_lacks(&page, "<b>");
    assert_lacks(watcher.page(&path), "/redrive");

    let events = all(r#"name="events" value="(\d+)""#, &page).remove(0);
    assert_has(&page, r#"name="cleanup" value="true""#);
    let answer = operator.post(&format!("{path}/redrive"), &[("cleanup", "true"), ("events", &events)]);
    assert_has(operator.follow(&answer), "What failed to clean up is tried again.");
    daemon.wait_run(&run, "cancelled");
    assert_lacks(operator.page(&path), "not cleaned up");
    assert_eq!(backend.count("/revoke"), 2);
}

#[test]
fn only_force_cancels_a_run_that_is_cleaning_up() {
    let (backend, site) = site();
    let _revoke = backend.hold("/revoke");
    let daemon = site.serve();
    let [owner, operator] = ["owner", "operator"].map(|subject| Session::of(&daemon, subject));
    let run = run_until(&daemon, "default/lease", json!({}), "paused");
    let (path, cancel) = (format!("/ui/runs/{run}"), format!("/ui/runs/{run}/cancel"));
    let after = operator.follow(&operator.post(&cancel, &[]));
    assert_has(words(&after), "The run is cancelled, and ends once it has cleaned up.");
    assert_has(words(&after), "Cleaning up The run is cancelled.");
    assert_lacks(after, &cancel);
    assert_eq!(operator.post(&cancel, &[("force", "true")]).status, 403);

    let page = owner.page(&path);
    assert_has(&page, r#"name="force" value="true""#);
    assert_lacks(page, "Cancel run");
    assert_eq!(owner.post(&cancel, &[("force", "true")]).status, 303);
    daemon.wait_run(&run, "cancelled");
}

#[test]
fn a_long_map_is_folded_around_its_failure_and_can_be_paged_through() {
    let (_backend, site) = site();
    let daemon = site.serve();
    let input = json!({"items": Vec::from_iter((0..500).map(|item| item == 450)), "fails": false});
    let run = run_until(&daemon, "default/many", input, "completed");
    let watcher = Session::of(&daemon, "watcher");
    let page = watcher.page(&format!("/ui/runs/{run}"));
    assert_eq!(unfolded(&page), ["Item 450"]);
    assert_has(words(&page), "Left out: 489 more items of each");
    assert_has(&page, "Run completed");
    assert_eq!(page.matches(r#"<details class="body"#).count(), 11);

    let first = watcher.page(&all(r#"href="([^"]+)">Show every item"#, &page)[0]);
    let second = watcher.page(&all(r#"rel="next" href="([^"]+)""#, &first)[0]);
    assert_has(words(&first), "Item 200");
    assert_has(words(&second), "first in item 499");
    [first, second].into_iter().for_each(|page| assert_lacks(page, "Left out"));
}
