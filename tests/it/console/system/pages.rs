//! Each page's job, done with clicks and keys.

use std::time::Duration;

use super::super::lists::order;
use super::super::{SHOP, shop, shop_on};
use super::proxy::{Proxy, SLOW};
use super::{ENTER, open, open_as, run_until};
use crate::support::postgres::SHARED;
use crate::support::{Reply, Site, Value, assert_has, assert_lacks, items, json, wait_until};

#[test]
fn behind_tls_runs_are_found_looked_into_and_redriven_together() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let runs = [(1, "eu"), (2, "eu"), (3, "us"), (4, "eu")].map(|(id, region)| order(&daemon, id, 500, region));
    let proxy = Proxy::start(&[&daemon], Duration::ZERO, true);
    let browser = open_as(&site, &daemon, "on-call", &proxy.url, true);
    browser.press("Runs");
    browser.fill("search", &format!("müller <3{ENTER}"));
    assert_lacks(browser.wait_to_see("Clear"), "Order 2");
    assert_eq!(browser.evaluate("location.search"), "?search=m%C3%BCller+%3C3");
    browser.press("Order 3 of Müller <3>");
    browser.press("The last attempt’s request and answer");
    assert_has(browser.wait_to_see("Answer 402"), "\"error\": \"card_declined\"");
    browser.press("Calls");
    browser.press("As a curl command");
    browser.wait_to_see("${PAYMENTS_KEY}");

    backend.on("/charges", Reply::echo);
    browser.press("Runs");
    browser.press("region=eu");
    browser.click("//*[@id = 'select-all']");
    browser.click(&format!("//input[@value = '{}']", runs[3]));
    browser.press("Cancel…");
    browser.wait_to_see("No run to cancel");
    browser.press("Go back");
    browser.press("Redrive…");
    browser.press("With new idempotency keys");
    browser.press("Redrive 2 runs");
    browser.wait_to_see("Redrove 2 of 2 runs.");
    assert_eq!(browser.evaluate("location.search"), "?label=region%3Deu");
    runs.iter()
        .zip(["completed", "completed", "failed", "failed"])
        .for_each(|(run, status)| _ = daemon.wait_run(run, status));
    let keys = std::collections::BTreeSet::from_iter(
        backend.requests("/charges").iter().map(|it| it.header("idempotency-key").to_owned()),
    );
    assert_eq!((keys.len(), browser.complaints()), (6, vec![]));
}

#[test]
fn a_search_goes_on_by_itself_until_it_has_been_through_every_run() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    order(&daemon, 1, 50, "eu");
    let filler = json!({"id": 2, "cents": 50, "note": "ü".repeat(20_000)});
    (0..400).for_each(|_| _ = daemon.send("app", "order.placed", filler.clone()));
    let browser = open(&site, &daemon, "/ui", true);
    for (list, found) in [("Runs", "Order 1 of"), ("Events", "started shop/order")] {
        browser.press(list);
        browser.fill("search", &format!("müller{ENTER}"));
        browser.wait_to_see("Clear");
        wait_until("the end", || !browser.wait_to_see(found).contains("Search further"));
        let state = "[location.search, document.querySelectorAll('tbody tr').length]";
        assert_eq!(browser.evaluate(state), json!(["?search=m%C3%BCller", 1]));
    }
}

#[test]
fn without_the_script_all_that_match_are_cancelled_and_a_step_is_skipped_or_gone_back_to() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let [skipped, rewound] = [1, 2].map(|id| order(&daemon, id, 500, "eu"));
    (1..=3).for_each(|order| _ = run_until(&daemon, "shop/refund", json!({"order": order}), "paused"));
    let browser = open(&site, &daemon, "/ui/runs", false);
    browser.choose("workflow", "shop/refund");
    browser.press("Search");
    browser.choose("scope", "All that match the filters");
    browser.press("Cancel…");
    browser.press("Cancel 3 runs");
    browser.wait_to_see("Cancelled 3 of 3 runs.");
    daemon.wait_runs("shop/refund", "cancelled", 3);

    browser.open(&format!("{}/ui/runs/{skipped}", daemon.url));
    browser.press("Take the step as done");
    browser.fill("reason", "paid by hand");
    browser.fill("result", "{paid: true}");
    browser.press("Skip charge and go on");
    browser.wait_to_see("the result is not valid JSON");
    browser.fill("result", r#"{"paid": true}"#);
    browser.press("Skip charge and go on");
    assert_has(browser.wait_to_see("The step is skipped."), "Skipped by owner: paid by hand");
    assert_eq!(backend.wait("/receipts", 1)[0].json()["paid"], true);

    browser.open(&format!("{}/ui/runs/{rewound}", daemon.url));
    browser.press("Redrive from an earlier step, or with new keys");
    browser.choose("from", "charge");
    browser.press("Redrive like this");
    browser.wait_to_see("from charge");
    daemon.wait_run(&rewound, "failed");
    browser.open(&format!("{}/ui/runs/{rewound}", daemon.url));
    browser.confirm("Rerun");
    assert_has(browser.wait_to_see("Rerun of"), &rewound);
}

#[test]
fn a_workflow_is_started_from_its_parameters_paused_and_resumed() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let proxy = Proxy::start(&[&daemon], SLOW, false);
    let browser = open_as(&site, &daemon, "on-call", &format!("{}/ui/workflows", proxy.url), true);
    browser.press("shop/restock");
    let seen = browser.wait_to_see("The schedule 30 2 29 2 * (Europe/Berlin) of nightly");
    ["Next tick in", "max_concurrency: 1"].into_iter().for_each(|part| assert_has(&seen, part));

    browser.press("Workflows");
    browser.fill("search", &format!("REF{ENTER}"));
    browser.press("shop/refund");
    browser.confirm("Pause workflow");
    browser.wait_to_see("Runs of shop/refund start no further step");
    browser.fill("field:order", "seven");
    browser.choose("field:cause", "late");
    browser.fill("field:lines", "[1,\n2]");
    browser.press("Start");
    browser.wait_to_see("the parameter \"order\" must be of type integer");
    assert_eq!(browser.evaluate("location.pathname"), "/ui/workflows/shop/refund");
    browser.fill("field:order", "7");
    browser.double_click("//button[. = 'Start']");
    browser.wait_to_see("Its workflow is paused.");
    browser.press("Resume it on its page");
    browser.confirm("Resume workflow");
    browser.wait_to_see("Runs of shop/refund go on.");
    let [run] = &daemon.wait_runs("shop/refund", "paused", 1)[..] else { panic!("it was started twice") };
    let input = daemon.get(&format!("/runs/{}", run["id"].as_str().unwrap()))["input"].take();
    assert_eq!(input, json!({"cause": "late", "lines": [1, 2], "order": 7}));
}

#[test]
fn an_event_is_sent_found_explained_and_replayed_once_the_filter_is_mended() {
    let (backend, site) = shop();
    let daemon = site.serve();
    daemon.post("/events/ap/order.placed", json!({})).expect(404);
    let browser = open(&site, &daemon, "/ui/events", true);
    browser.press("Refused");
    browser.wait_to_see("there is no event source \"ap\"");
    browser.press("Send an event");
    browser.fill("type", "order.placed");
    browser.fill("payload", r#"{"id": 9, "customer": "a gift", "cents": 0, "region": "eu"}"#);
    browser.press("Send");
    assert_has(browser.wait_to_see("is accepted."), "input.cents > 0");
    browser.press("Replay…");
    browser.wait_to_see("Nothing to start");

    site.configure(&SHOP.replace("input.cents > 0", "input.cents >= 0"), &backend);
    daemon.wait_status("the change", |status| status["applied"]["revision"] == 2);
    browser.press("Events");
    browser.press("Only those that did nothing");
    browser.fill("search", &format!("GIFT{ENTER}"));
    browser.wait_to_see("nothing: filter");
    browser.press("Replay all that match…");
    browser.wait_to_see("would start");
    assert_eq!(items(&daemon.get("/runs")).len(), 0);
    browser.press("Start 1 run");
    browser.wait_to_see("Started 1 run; 0 left out.");
    browser.click("//li/a[@class = 'id']");
    browser.wait_to_see("Order 9 of a gift");
    browser.press("order.placed from app");
    browser.wait_to_see("started shop/order");
    assert_eq!(browser.complaints(), [Value::Null; 0]);
}

#[test]
fn across_two_replicas_two_people_approve_what_they_are_shown() {
    let (backend, site) = shop_on(Site::on_postgres(&SHARED.url()));
    let (first, second) = (site.serve(), site.serve());
    let proxy = Proxy::start(&[&first, &second], SLOW, false);
    run_until(&first, "shop/refund", json!({"order": 7, "cause": "late"}), "paused");
    let browser = open_as(&site, &first, "ada", &format!("{}/ui/approvals", proxy.url), true);
    let seen = browser.wait_to_see("Order 7 came late. Pay it back?");
    ["expires in 2 days", "0 of 2 approvals", "/orders/7/refunds", "\"amount\": \"‹cents›\""]
        .into_iter()
        .for_each(|part| assert_has(&seen, part));
    browser.fill("field:cents", "9000");
    browser.fill("reason", "it was late");
    browser.press("Approve");
    browser.wait_to_see("must be at most 5000");
    browser.fill("field:cents", "900");
    browser.press("Approve");
    browser.wait_to_see("Your approval is counted. The step pay_back needs 1 more approval.");
    browser.press("See what waits for others");
    browser.wait_to_see("You cannot approve this: ada has approved already");
    browser.press("Refund order 7");
    browser.wait_to_see("Approved by ada: it was late");

    browser.press("Sign out");
    super::sign_in(&browser, &second, "bo");
    browser.press("Approvals");
    assert_has(browser.wait_to_see("1 of 2 approvals, by ada"), "\"amount\": 900");
    browser.double_click("//button[. = 'Approve']");
    assert_has(browser.wait_to_see("The step pay_back is approved."), "Nothing waits for approval.");
    assert_eq!(backend.wait("/orders/7/refunds", 1)[0].json(), json!({"amount": 900, "cause": "late"}));
}

#[test]
fn a_connection_shows_its_last_error_and_its_backlog_and_is_checked_paused_and_resumed() {
    let (backend, site) = shop();
    let daemon = site.serve();
    order(&daemon, 1, 500, "eu");
    let browser = open(&site, &daemon, "/ui/connections", true);
    assert_has(browser.wait_to_see("HTTP 402"), "cannot call");
    let press = |connection, rest| browser.click(&format!("//*[@id = 'connection-{connection}']{rest}"));
    press("pager", "//button[. = 'Check credentials']");
    assert_has(browser.wait_to_see("The check of pager has failed"), "PAGER_KEY");
    press("payments", "//button[. = 'Pause calls']");
    press("payments", "//*[@popover]//button[. = 'Pause calls']");
    browser.wait_to_see("Calls through payments wait");
    let run = daemon.send("app", "order.placed", json!({"id": 2, "cents": 500}));
    browser.wait_to_see("1 call\n");
    browser.confirm("Resume calls");
    daemon.wait_run(&run, "failed");
    assert_eq!(backend.count("/charges"), 2);
    browser.press("See the call");
    browser.wait_to_see("card_declined");
}
