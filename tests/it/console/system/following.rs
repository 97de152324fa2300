//! Pages follow what happens, and nothing moves or is lost while someone is using it.

use rustix::process::Signal;

use super::super::lists::order;
use super::super::shop;
use super::browser::Browser;
use super::{TAB, dead_delivery, open, open_as, run_until, sign_in, team};
use crate::support::{Reply, Value, assert_lacks, json, wait_until};

fn top_of(browser: &Browser, selector: &str) -> Value {
    browser.evaluate(&format!("Math.round(document.querySelector('{selector}').getBoundingClientRect().top)"))
}

#[test]
fn a_failed_runs_page_follows_a_redrive_by_someone_else() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let run = order(&daemon, 1, 500, "eu");
    let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), true);
    backend.on("/charges", Reply::echo);
    daemon.post(&format!("/runs/{run}/redrive"), json!({})).expect(200);
    assert_lacks(browser.wait_to_see("Run completed"), "Failed at");
}

#[test]
fn new_rows_wait_while_the_list_is_pointed_at_focused_or_ticked() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let first = order(&daemon, 1, 500, "eu");
    let (browser, row) = (open(&site, &daemon, "/ui/runs", true), format!("#run-{first}"));
    let link = format!("//*[@id = 'run-{first}']//a");
    let wait_for_row = |id: u32| browser.wait_to_see(&format!("Order {id} of"));

    browser.point_at(&link);
    let top = top_of(&browser, &row);
    order(&daemon, 2, 50, "eu");
    assert_lacks(browser.wait_to_see("The list has changed"), "Order 2 of");
    assert_eq!(top_of(&browser, &row), top);
    backend.on("/charges", Reply::echo);
    daemon.post(&format!("/runs/{first}/redrive"), json!({})).expect(200);
    wait_until("the row to follow", || {
        browser.evaluate(&format!("!!document.querySelector('{row} .badge.good')")) == true
    });
    browser.move_to((0, 0));
    assert_lacks(wait_for_row(2), "The list has changed");

    browser.click(&format!("//*[@id = 'run-{first}']//input"));
    browser.move_to((0, 0));
    browser.fill("search", "half typed");
    order(&daemon, 3, 50, "eu");
    browser.wait_to_see("The list has changed");
    assert_eq!(
        browser.evaluate("[document.activeElement.name, document.activeElement.value]"),
        json!(["search", "half typed"])
    );
    browser.press("The list has changed. Update it");
    wait_for_row(3);
    assert_eq!(browser.evaluate("document.querySelector('[name=run]:checked').value"), first);

    browser.click(&format!("//*[@id = 'run-{first}']//input"));
    browser.move_to((0, 0));
    browser.type_keys(&[TAB]);
    order(&daemon, 4, 50, "eu");
    browser.wait_to_see("The list has changed");
    assert_eq!(browser.focused(), "Order 1 of Müller <1>");
    assert_eq!(browser.complaints(), [Value::Null; 0]);
}

#[test]
fn a_button_stays_under_the_pointer_when_the_page_grows_above_it_or_its_row_leaves() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let [older, newer] = [(); 2].map(|()| dead_delivery(&daemon));
    let (browser, button) = (open(&site, &daemon, "/ui", true), format!("#delivery-{newer} button"));
    browser.evaluate(&format!("document.querySelector('{button}').scrollIntoView({{block: 'center'}})"));
    let aimed = browser.point_at(&format!("//*[@id = 'delivery-{newer}']//button"));
    let top = top_of(&browser, &button);
    site.write("config/more.yaml", "workflows: [");
    browser.wait_to_see("The latest change has errors");
    assert_eq!(top_of(&browser, &button), top);

    daemon.post(&format!("/hooks/alert/deliveries/{newer}/retry"), json!({})).expect(200);
    browser.wait_to_see("Dead deliveries (1)");
    assert_eq!(top_of(&browser, &button), top);
    browser.click_at(aimed);
    browser.wait_to_see("is not dead, so there is nothing to retry");
    assert_eq!(daemon.get("/hooks/alert/deliveries?status=dead")[0]["id"], older);
}

#[test]
fn what_is_typed_at_one_gate_outlasts_the_coming_and_going_of_others_and_of_the_session() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let [own, other] = [(); 2].map(|()| run_until(&daemon, "ops/release", json!({}), "paused"));
    let browser = open_as(&site, &daemon, "lead", &format!("{}/ui/approvals", daemon.url), true);
    let reason = format!("//form[contains(@action, '{own}')]/input[@name = 'reason']");
    browser.click(&reason);
    browser.type_keys(&['o', 'k']);
    let top = top_of(&browser, ":focus");
    daemon.post(&format!("/runs/{other}/cancel"), json!({})).expect(200);
    run_until(&daemon, "ops/release", json!({}), "paused");
    browser.wait_to_see("The list has changed");
    assert_eq!((top_of(&browser, ":focus"), browser.evaluate("document.activeElement.value")), (top, json!("ok")));

    let typed = || browser.evaluate(&format!("document.querySelector('[action*=\"{own}\"] [name=reason]').value"));
    browser.press("The list has changed. Update it");
    browser.click(&format!("//details[not(.//form[contains(@action, '{own}')])]/summary[. = 'Decide on ship…']"));
    browser.press("Reject");
    browser.wait_to_see("The step ship is rejected.");
    assert_eq!(typed(), "ok");
    ["disable", "enable"]
        .iter()
        .for_each(|verb| _ = daemon.post(&format!("/principals/lead/{verb}"), json!({})).expect(200));
    browser.wait_to_see("Your session has ended.");
    sign_in(&browser, &daemon, "lead");
    assert_eq!(typed(), "ok");
}

#[test]
fn every_page_notices_a_daemon_that_is_frozen_and_its_return() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let browser = open(&site, &daemon, "/ui", true);
    for page in ["Hooks", "Refusals"] {
        browser.press(page);
        // A request for the page itself would wait for ever, so only the pulse can tell.
        browser.evaluate(
            "window.fetch = (real => (to, how) => to.includes('pulse') ? real(to, how) : new Promise(() => {}))(fetch)",
        );
        daemon.signal(Signal::STOP);
        browser.wait_to_see("The daemon does not answer");
        daemon.signal(Signal::CONT);
        wait_until("the warning to go", || browser.evaluate("document.getElementById('offline').hidden") == true);
    }
}
