//! A wait, trouble and a limit are each explained, with the way on.

use std::net::TcpListener;

use super::super::lists::order;
use super::super::{SHOP, shop};
use super::{dead_delivery, open, open_as, run_until, team};
use crate::git::repository::{EDITED, GRANT, HOOK, Repository, WORKFLOW, applies, refuses};
use crate::support::{Backend, Reply, Site, assert_has, assert_lacks, items, json};

#[test]
fn a_run_says_how_far_its_map_is_why_it_is_queued_and_that_its_child_is_at_a_gate() {
    let (backend, site) = shop();
    let _third = backend.hold("/prices/3");
    let daemon = site.serve();
    let [holder, _, last] = [(); 3].map(|()| daemon.start_run("shop/restock", json!({})));
    let browser = open(&site, &daemon, &format!("/ui/runs/{last}"), true);
    browser.wait_to_see(&format!("It waits for {holder} to end, behind 1 queued run."));
    assert_has(site.ok(&["runs", "show", &last]), &format!("for {holder} and 1 queued run before it"));
    browser.press(&holder);
    browser.wait_to_see("2 done, 1 under way and 1 not started");

    browser.open(&format!("{}/ui/runs/{}", daemon.url, daemon.start_run("shop/complaint", json!({}))));
    browser.wait_to_see("shop/refund waits for approval before pay_back.");
    browser.press("Review it");
    browser.wait_to_see("Order 7 came damaged.");
}

#[test]
fn a_run_whose_child_is_mended_is_redriven_on_that_and_a_missing_right_is_named() {
    let yaml = "workflows:
  parent: { steps: [{ name: sub, type: workflow, workflow: child }] }
  child: { steps: [{ name: post, url: BACKEND/old, retry: { max: 1 } }] }
principals: { watcher: { type: user, roles: [viewer] } }";
    let backend = Backend::start();
    backend.on("/old", |_| Reply::text(404, "moved"));
    let site = Site::with_config(yaml, &backend);
    let daemon = site.serve();
    let run = run_until(&daemon, "default/parent", json!({}), "failed");
    let browser = open_as(&site, &daemon, "watcher", &format!("{}/ui/runs/{run}", daemon.url), true);
    browser.wait_to_see("Redriving needs workflow:default:parent:run, which you do not hold.");
    browser.press("default/parent");
    browser.wait_to_see("Starting one needs workflow:default:parent:run");

    let browser = open(&site, &daemon, &format!("/ui/runs/{run}"), true);
    site.configure(&yaml.replace("/old", "/new"), &backend);
    browser.press("Redrive on the current definition");
    browser.wait_to_see("Run completed");
    site.ok(&["sync", "pause"]);
    browser.press("Overview");
    browser.confirm("Resume syncing");
    assert_has(browser.wait_to_see("Syncing is resumed."), "synced");
}

#[test]
fn trouble_does_not_look_healthy() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let browser = open(&site, &daemon, "/ui", true);
    let seen = browser.wait_to_see("synced, with warnings");
    let faults =
        ["the selector execution:shop:gone:failed matches no declared workflow", "the secret PAGER_KEY is not set"];
    faults.into_iter().for_each(|fault| assert!(seen.matches(fault).count() > 1, "{fault}: {seen}"));
    browser.press("page-on-call");
    let seen = browser.wait_to_see("Stop hook");
    faults.into_iter().chain(["not working"]).for_each(|part| assert_has(&seen, part));
    daemon.stop();

    site.configure(&SHOP.replace("shop:gone:", "shop:order:"), &backend);
    site.write("hookwright.toml", "[hooks]\nenabled = false\n");
    let daemon = site.serve_with(&[]);
    let browser = open(&site, &daemon, "/ui", true);
    assert_has(browser.wait_to_see("not syncing"), "hooks are turned off");
    daemon.stop();

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let daemon = site.serve_with(&["--git", &format!("http://{}/repo.git", silent.local_addr().unwrap())]);
    open(&site, &daemon, "/ui", true).wait_to_see("not synced yet");
    assert_has(site.ok(&["status"]), "reading the source, since");
}

#[test]
fn what_matters_comes_first_and_the_rest_is_a_click_away() {
    let steps = String::from_iter((0..20).map(|step| format!("{{ name: fetch_{step}, url: BACKEND/large }}, ")));
    let yaml = format!(
        "workflows:
  heavy: {{ steps: [{steps} {{ name: ask, type: pass, requires_approval: true, input: {{ verdict: all-is-well }} }}] }}
  spin: {{ steps: [{{ name: again, type: pass, goto: again }}] }}"
    );
    let backend = Backend::start();
    backend.on("/large", |_| Reply::json(json!({"first": "seen", "rest": "x".repeat(40_000)})));
    let site = Site::with_config(&yaml, &backend).env("HOOKWRIGHT_LIMITS__MAX_STEPS_PER_RUN", 3000);
    let daemon = site.serve();
    let browser =
        open(&site, &daemon, &format!("/ui/runs/{}", run_until(&daemon, "default/heavy", json!({}), "paused")), true);
    browser.wait_to_see("{\n  \"first\": \"seen\",");
    browser.click("//a[starts-with(., 'Open all')]");
    browser.wait_to_see("{\n  \"first\": \"seen\",\n  \"rest\"");
    browser.evaluate("history.back()");
    browser.press("Approve");
    browser.wait_to_see("{\n  \"verdict\": \"all-is-well\"\n}");

    browser.open(&format!("{}/ui/runs/{}", daemon.url, run_until(&daemon, "default/spin", json!({}), "failed")));
    browser.press("Last page");
    browser.wait_to_see("Run failed");
}

#[test]
fn dead_deliveries_are_counted_and_all_listed() {
    let (_backend, site) = team();
    let daemon = site.serve();
    (0..8).for_each(|_| _ = dead_delivery(&daemon));
    let browser = open(&site, &daemon, "/ui", true);
    assert_has(browser.wait_to_see("Dead deliveries (8)"), "8 dead");
    browser.click("//a[starts-with(@aria-label, 'See all: Dead')]");
    assert_eq!(browser.wait_to_see("8 in all").matches("Retry").count(), 8);
}

#[test]
fn a_refusal_of_many_changes_leads_with_its_advice_and_each_is_on_record_once() {
    let repository = Repository::new();
    let daemon = repository.follow();
    let hook =
        |name: &str| format!("{name}: {{ on: 'execution:*:*:failed', workflow: ops/notify, principal: ops-sa }}");
    let many = format!("hooks: {{ {} }}", Vec::from_iter((0..25).map(|it| hook(&format!("hook-{it}")))).join(", "));
    applies(&daemon, &repository.commit("lead", &[HOOK]));
    repository.commit("dev", &[("many.yaml", &many), (HOOK.0, "")]);
    for files in [WORKFLOW, EDITED] {
        repository.commit("dev", &[files]);
        refuses(&daemon, &[GRANT]);
    }
    assert_eq!(items(&daemon.get("/refusals")).len(), 25);
    let browser = open(&repository, &daemon, "/ui", true);
    let seen = browser.wait_to_see("20 more");
    let places = ["hookwright hook update page --disable", "hookwright apply", "hook hook-0"]
        .map(|part| seen.find(part).expect(part));
    assert!(places.is_sorted(), "{seen}");
    browser.press("20 more");
    browser.wait_to_see("hook hook-9: commit");
}

#[test]
fn a_deleted_workflow_is_among_the_filters_and_the_chain_has_a_hooks_run_for_whoever_may_read_that() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let run = daemon.send("github", "push", json!({"after": "77ab3d2"}));
    daemon.wait_run(&run, "paused");
    daemon.post(&format!("/runs/{run}/reject"), json!({})).expect(200);
    daemon.wait_runs("shop/tell", "completed", 1);
    order(&daemon, 1, 50, "eu");
    site.configure(&SHOP.replace("  order:\n", "  renamed:\n"), &backend);
    daemon.wait_status("the change", |status| status["applied"]["revision"] == 2);
    let browser = open_as(&site, &daemon, "reader", &format!("{}/ui/runs/{run}", daemon.url), true);
    browser.press("shop/tell");
    browser.wait_to_see("Hook tell-the-team");
    browser.press("Runs");
    browser.choose("workflow", "shop/order");
    browser.press("Search");
    assert_lacks(browser.wait_to_see("Clear"), "billing");
    browser.press("Order 1 of Müller <1>");
    browser.press("shop/order");
    browser.wait_to_see("deleted");

    browser.press("Sign out");
    super::sign_in(&browser, &daemon, "ada");
    browser.open(&format!("{}/ui/runs/{}", daemon.url, &run[..15]));
    assert_lacks(browser.wait_to_see("Not found"), "deploy");
}
