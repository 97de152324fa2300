//! A click or a key that was meant for something else does nothing.

use super::browser::Browser;
use super::{ENTER, TAB, dead_delivery, open, run_until, team};
use crate::support::{Backend, Daemon, Site, Value, history, items, json};

const APPROVE: &str = "//button[. = 'Approve']";
const GATES: &str = "
workflows:
  gates:
    steps:
      - { name: first, type: pass, requires_approval: true }
      - { name: second, type: pass, requires_approval: true }
      - { name: third, url: BACKEND/third, requires_approval: true, retry: { max: 1 } }
  rounds:
    steps:
      - { name: again, type: pass, requires_approval: true, goto: again }
";

fn gates() -> (Backend, Site) {
    let backend = Backend::start();
    let site = Site::with_config(GATES, &backend);
    (backend, site)
}

/// How many events of this type the run has, once anything that the browser has sent is through.
fn count(browser: &Browser, daemon: &Daemon, run: &str, event: &str) -> usize {
    browser.evaluate("fetch('/ui').then(answer => answer.status)");
    history(&daemon.get(&format!("/runs/{run}"))).iter().filter(|it| it.contains(event)).count()
}

fn decide_elsewhere(daemon: &Daemon, run: &str, step: &str, verb: &str) {
    let detail = daemon.get(&format!("/runs/{run}"));
    let asked = items(&detail["events"]).iter().rfind(|event| event["type"] == "awaiting_approval").unwrap();
    daemon.post(&format!("/runs/{run}/steps/{step}/{verb}"), json!({"visit": asked["visit"]})).expect(200);
}

#[test]
fn clicking_on_and_on_passes_one_gate() {
    let (_backend, site) = gates();
    let daemon = site.serve();
    for (has_script, width) in [(true, 1280), (false, 1280), (true, 375)] {
        let run = run_until(&daemon, "default/gates", json!({}), "paused");
        let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), has_script);
        browser.resize(width);
        let approve = browser.point_at(APPROVE);
        browser.click_at(approve);
        browser.wait_to_see("Waiting for approval before second");
        for _ in 0..4 {
            browser.point_at(APPROVE);
            browser.click_at(approve);
        }
        assert_eq!(count(&browser, &daemon, &run, "approved"), 1);

        browser.click("//summary[. = 'Decide on second…']");
        browser.press("Approve");
        browser.wait_to_see("Waiting for approval before third");
        assert_eq!(count(&browser, &daemon, &run, "approved"), 2);
    }
}

#[test]
fn the_gate_after_one_that_a_colleague_decided_takes_neither_the_click_nor_the_key() {
    let (_backend, site) = gates();
    let daemon = site.serve();
    for (workflow, step, next) in [("gates", "first", "second"), ("rounds", "again", "again")] {
        let run = run_until(&daemon, &format!("default/{workflow}"), json!({}), "paused");
        let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), true);
        let approve = browser.point_at(APPROVE);
        browser.fill("reason", &format!("for the first{TAB}"));
        assert_eq!(browser.evaluate("document.activeElement.textContent"), "Approve");
        decide_elsewhere(&daemon, &run, step, "approve");
        browser.wait_to_see(&format!("Decide on {next}…"));
        browser.point_at(APPROVE);
        browser.type_keys(&[ENTER]);
        browser.click_at(approve);
        assert_eq!(count(&browser, &daemon, &run, "approved"), 1);

        browser.evaluate("document.querySelector('.offer > summary').focus()");
        browser.type_keys(&[ENTER, TAB, TAB, ENTER]);
        browser.wait_to_see(&format!("The step {next} is approved."));
        assert_eq!(count(&browser, &daemon, &run, "approved"), 2);
        assert!(!daemon.get(&format!("/runs/{run}")).to_string().contains("for the first"));
        assert_eq!(browser.complaints(), [Value::Null; 0]);
    }
}

#[test]
fn a_page_that_does_not_update_cannot_approve_a_later_round() {
    let (_backend, site) = gates();
    let daemon = site.serve();
    let run = run_until(&daemon, "default/rounds", json!({}), "paused");
    let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), false);
    decide_elsewhere(&daemon, &run, "again", "approve");
    browser.press("Approve");
    browser.wait_to_see("Nothing was done");
    assert_eq!(count(&browser, &daemon, &run, "approved"), 1);
}

#[test]
fn the_second_click_on_a_link_does_not_press_what_the_next_page_has_there() {
    let (_backend, site) = gates();
    let daemon = site.serve();
    let run = run_until(&daemon, "default/gates", json!({}), "paused");
    let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), false);
    let approve = browser.point_at(APPROVE);
    browser.press("Overview");
    browser.freeze(true);
    browser.press("Review");
    browser.wait_to_see("Waiting for approval before first");
    browser.click_at(approve);
    assert_eq!(count(&browser, &daemon, &run, "approved"), 0);
    browser.freeze(false);
    browser.click_at(browser.point_at(APPROVE));
    browser.wait_to_see("The step first is approved.");
}

#[test]
fn nothing_behind_a_question_can_be_pressed() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let delivery = dead_delivery(&daemon);
    let run = run_until(&daemon, "ops/release", json!({}), "paused");
    for has_script in [true, false] {
        let browser = open(&site, &daemon, "/ui", has_script);
        for (path, opener, beneath) in
            [(&*format!("runs/{run}"), "Cancel run", APPROVE), ("hooks/alert", "Stop hook", "//button[. = 'Retry']")]
        {
            let is_asking = || browser.evaluate("document.querySelector(':popover-open') != null") == true;
            browser.open(&format!("{}/ui/{path}", daemon.url));
            let (sign_out, beneath) = (browser.point_at("//button[. = 'Sign out']"), browser.point_at(beneath));
            browser.freeze(true);
            for clicks in [&[sign_out][..], &[beneath, beneath]] {
                browser.press(opener);
                assert!(is_asking());
                clicks.iter().for_each(|point| browser.click_at(*point));
                assert!(!is_asking());
            }
            browser.freeze(false);
            browser.press(opener);
            for _ in 0..10 {
                browser.type_keys(&[TAB]);
                let is_behind = "document.activeElement.matches('main form:not([popover] *) button')";
                assert_eq!(browser.evaluate(is_behind), false);
            }
            assert_eq!(browser.evaluate("location.pathname + location.search"), format!("/ui/{path}"));
        }
        assert_eq!(count(&browser, &daemon, &run, "approved"), 0);
        assert_eq!(items(&daemon.get("/hooks/alert/deliveries?status=dead"))[0]["id"], delivery);
    }
}

#[test]
fn redrive_takes_neither_a_click_meant_for_cancel_nor_a_second_one() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let run = run_until(&daemon, "ops/release", json!({}), "paused");
    let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), true);
    let cancel = browser.point_at("//button[. = 'Cancel run']");
    decide_elsewhere(&daemon, &run, "ship", "reject");
    browser.wait_to_see("Redrive…");
    browser.click_at(cancel);
    assert_eq!(count(&browser, &daemon, &run, "awaiting_approval"), 1);
    browser.press("Redrive");
    browser.wait_to_see("The run is redriven.");

    let run = run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed");
    browser.open(&format!("{}/ui/runs/{run}", daemon.url));
    let failures = count(&browser, &daemon, &run, "failed");
    let redrive = browser.point_at("//button[. = 'Redrive']");
    browser.click_at(redrive);
    browser.wait_to_see("The run is redriven, and has failed again at once.");
    browser.point_at("//button[. = 'Redrive']");
    browser.click_at(redrive);
    assert_eq!(count(&browser, &daemon, &run, "failed"), 2 * failures);
}
