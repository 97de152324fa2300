//! The console in a real browser, and on several replicas.

mod access;
mod browser;
mod explaining;
mod following;
mod outcomes;
mod pages;
mod proxy;
mod stray_clicks;

use browser::Browser;

use super::{LONG_NUMBER, MARKUP, Session, TEAM, dead_delivery, run_until, team};
use crate::support::postgres::SHARED;
use crate::support::{Backend, Daemon, Site, Value, assert_has, assert_lacks, json};

/// As WebDriver spells them.
const ENTER: char = '\u{e007}';
const TAB: char = '\u{e004}';

fn sign_in(browser: &Browser, daemon: &Daemon, subject: &str) {
    browser.fill("token", &daemon.token_for(subject));
    browser.press("Sign in");
    browser.wait_to_see("Sign out");
}

/// Signed in, at an address that may be a proxy's.
fn open_as(site: &Site, daemon: &Daemon, subject: &str, url: &str, has_script: bool) -> Browser {
    let browser = Browser::start(site);
    browser.resize(1280);
    if !has_script {
        browser.block_script();
    }
    browser.open(url);
    sign_in(&browser, daemon, subject);
    browser
}

fn open(site: &Site, daemon: &Daemon, path: &str, has_script: bool) -> Browser {
    open_as(site, daemon, "owner", &format!("{}{path}", daemon.url), has_script)
}

#[test]
fn a_viewer_cannot_approve_and_an_approver_finds_the_run_approves_it_and_watches_it_finish() {
    let (backend, site) = team();
    let shipping = backend.hold("/ship");
    let daemon = site.serve();
    let input = format!(r#"{{"note": "{MARKUP}", "account": {LONG_NUMBER}}}"#);
    let run = run_until(&daemon, "ops/release", input.parse().unwrap(), "paused");
    let browser = Browser::start(&site);

    browser.open(&format!("{}/ui/runs/{run}", daemon.url));
    sign_in(&browser, &daemon, "watcher");
    let seen = browser.wait_to_see("Waiting for approval before ship");
    assert_has(&seen, &format!("\"note\": \"{MARKUP}\",\n  \"account\": {LONG_NUMBER}\n"));
    assert_has(&seen, "which you do not hold");
    assert_eq!(browser.evaluate("document.querySelectorAll('#page :is(img, script, button)').length"), 0);
    assert_eq!(browser.evaluate("document.cookie"), "");
    assert_eq!(browser.complaints(), [Value::Null; 0]);
    // The viewer's own valid form, pointed at the gate.
    browser.evaluate(&format!("document.forms[0].action = '/ui/runs/{run}/steps/ship/approve'"));
    browser.press("Sign out");
    browser.wait_to_see("watcher may not approve the step ship");
    assert_eq!(daemon.get(&format!("/runs/{run}"))["status"], "paused");
    assert_eq!(browser.complaints().len(), 1, "the browser logs the 403");
    browser.press("Sign out");

    sign_in(&browser, &daemon, "lead");
    browser.press("Runs");
    browser.press("Needs approval");
    browser.press("Search");
    browser.press("ops/release");
    browser.fill("reason", &format!("checked{ENTER} twice"));
    browser.press("Approve");
    assert_lacks(browser.wait_to_see("Approved by lead: checked twice"), "Run completed");
    browser.press("Input");
    browser.evaluate("window.isSamePage = true");

    shipping.open();
    browser.wait_to_see("Run completed");
    let state = "[window.isSamePage, document.title, document.querySelector('.timeline details').open, \
        document.querySelectorAll('.node.good').length]";
    assert_eq!(browser.evaluate(state), json!([true, "ops/release · completed · hookwright", true, 4]));
    assert_has(&backend.requests("/ship")[0].body, LONG_NUMBER);
    assert_eq!(browser.complaints(), [Value::Null; 0]);
}

#[test]
fn pages_on_a_phone_ask_before_stopping_and_say_when_they_are_no_longer_live() {
    let (_backend, site) = team();
    let daemon = site.serve();
    dead_delivery(&daemon);
    run_until(&daemon, "ops/release", json!({}), "paused");
    let browser = Browser::start(&site);
    browser.resize(375);
    browser.open(&format!("{}/ui/hooks/alert", daemon.url));
    sign_in(&browser, &daemon, "deputy");
    browser.press("Stop hook");
    browser.wait_to_see("its pending deliveries become dead");
    assert_eq!(daemon.get("/hooks/alert")["stopped"], false);
    browser.click("//*[@popover]//button[. = 'Stop hook']");
    browser.wait_to_see("The hook is stopped.");

    browser.press("Overview");
    browser.wait_to_see("1\npaused");
    run_until(&daemon, "ops/release", json!({}), "paused");
    browser.wait_to_see("2\npaused");
    assert_eq!(browser.complaints(), [Value::Null; 0]);
    daemon.post("/principals/deputy/disable", json!({})).expect(200);
    browser.wait_to_see("Your session has ended.");

    sign_in(&browser, &daemon, "watcher");
    daemon.stop();
    browser.wait_to_see("The daemon does not answer");
}

#[test]
fn a_session_of_one_replica_works_and_ends_on_another() {
    let (backend, site) = (Backend::start(), Site::on_postgres(&SHARED.url()));
    site.configure(TEAM, &backend);
    let (first, second) = (site.serve(), site.serve());
    let run = run_until(&first, "ops/release", json!({}), "paused");
    let here = Session::of(&first, "lead");
    let there = Session { daemon: &second, ..here.clone() };
    assert_has(there.page("/ui"), &run);
    assert_eq!(there.post(&format!("/ui/runs/{run}/steps/ship/approve"), &[]).status, 303);
    first.wait_run(&run, "completed");
    there.post("/ui/sign-out", &[]);
    assert!(!here.is_signed_in());
}
