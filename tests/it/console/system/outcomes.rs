//! A form is sent once, and the page says what really happened, and who came first.

use super::proxy::{Proxy, SLOW};
use super::{dead_delivery, open, open_as, run_until, team};
use crate::support::{Backend, Site, assert_has, assert_lacks, history, json};

#[test]
fn a_double_click_over_a_slow_line_acts_once_and_says_so() {
    for has_script in [true, false] {
        let (backend, site) = team();
        let daemon = site.serve();
        let proxy = Proxy::start(&[&daemon], SLOW, false);
        dead_delivery(&daemon);
        let [approved, cancelled] = [(); 2].map(|()| run_until(&daemon, "ops/release", json!({}), "paused"));
        let failed = run_until(&daemon, "ops/release", json!({}), "paused");
        daemon.post(&format!("/runs/{failed}/reject"), json!({})).expect(200);
        let browser = open_as(&site, &daemon, "owner", &format!("{}/ui", proxy.url), has_script);
        for (path, first, button, notice) in [
            (format!("runs/{approved}"), None, "//button[. = 'Approve']", "The step ship is approved."),
            (format!("runs/{failed}"), None, "//button[. = 'Redrive']", "The run is redriven."),
            (
                format!("runs/{cancelled}"),
                Some("Cancel run"),
                "//*[@popover]//button[. = 'Cancel run']",
                "The run is cancelled.",
            ),
            ("hooks/alert?status=dead".into(), None, "//button[. = 'Retry']", "The delivery has started its run."),
        ] {
            browser.open(&format!("{}/ui/{path}", proxy.url));
            first.into_iter().for_each(|label| browser.press(label));
            browser.double_click(button);
            assert_lacks(browser.wait_to_see(notice), "Nothing was done");
            assert_eq!(browser.evaluate("location.pathname + location.search"), format!("/ui/{path}"));
        }
        // One more is for signing in. Without the script it is the daemon that has to know a repeat.
        assert!(if has_script { proxy.posts() == 5 } else { proxy.posts() > 5 }, "{} posts", proxy.posts());
        browser.click("//*[@id = 'notice']/a");
        browser.wait_to_see("ops/notify");
        assert_eq!((backend.wait("/ship", 1).len(), backend.wait("/notify", 1).len()), (1, 1));
        let asked = history(&daemon.get(&format!("/runs/{failed}"))).into_iter().filter(|it| it.contains("awaiting"));
        assert_eq!(asked.count(), 2);
    }
}

#[test]
fn a_retry_that_dies_again_says_why_and_a_reload_repeats_no_notice() {
    let (_backend, site) = team();
    let daemon = site.serve();
    dead_delivery(&daemon);
    daemon.post("/principals/bot/disable", json!({})).expect(200);
    let browser = open(&site, &daemon, "/ui", true);
    browser.press("Retry");
    browser.wait_to_see("The delivery was tried, and is dead again: the principal bot is disabled");
    browser.open(&format!("{}/ui?done=approved", daemon.url));
    assert_eq!(browser.evaluate("document.getElementById('notice')"), json!(null));
}

#[test]
fn the_page_of_a_transient_run_says_that_it_has_completed() {
    let backend = Backend::start();
    let held = backend.hold("/work");
    let yaml = "workflows: { brief: { durability: transient, steps: [{ name: work, url: BACKEND/work }] } }";
    let site = Site::with_config(yaml, &backend);
    let daemon = site.serve();
    let browser = open(&site, &daemon, "/ui/workflows/default/brief", true);
    browser.press("Start");
    assert_lacks(browser.wait_to_see("Waiting for the answer to work"), "has completed");
    held.open();
    assert_has(browser.wait_to_see("The run has completed"), "It was transient");
}

#[test]
fn a_late_decision_is_told_who_did_what_and_when() {
    let (backend, site) = team();
    let daemon = site.serve();
    let browser = open_as(&site, &daemon, "lead", &format!("{}/ui", daemon.url), false);
    for (verbs, explanation) in [
        (&["approve"][..], "owner approved ship at 20"),
        (&["cancel"], "it was cancelled by owner at 20"),
        (&["reject", "redrive"], "owner rejected ship at 20"),
    ] {
        let run = run_until(&daemon, "ops/release", json!({}), "paused");
        browser.open(&format!("{}/ui/runs/{run}", daemon.url));
        verbs.iter().for_each(|verb| _ = daemon.post(&format!("/runs/{run}/{verb}"), json!({})).expect(200));
        browser.press("Approve");
        assert_has(browser.wait_to_see("Nothing was done"), explanation);
        if let [_] = verbs {
            assert_has(site.fails(1, &["runs", "reject", &run]), explanation);
        }
    }
    assert_eq!(backend.count("/ship"), 1);
}
