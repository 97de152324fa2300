//! The page of one run: its timeline, its data, its graph and its chain.

use super::{LONG_NUMBER, MARKUP, Session, all, header, run_until, team, wait_delivery, words};
use crate::support::{Backend, Reply, Site, assert_has, assert_lacks, json, text, wait_until};

const ROUTES: &str = r#"
workflows:
  order:
    steps:
      - name: route
        type: choice
        choices: [{ when: "$.kind == '<b>'", goto: charge }]
        default: skip
      - { name: skip, type: pass, end: true }
      - name: charge
        url: BACKEND/charge
        retry: { max: 2, interval: 10ms }
        catch: [{ errors: [all], goto: tell }]
      - { name: tell, type: workflow, workflow: teller }
  teller: { steps: [{ name: post, url: BACKEND/tell, retry: { max: 1 } }] }
  gated:
    steps:
      - { name: ask, type: pass, requires_approval: true, catch: [{ errors: [rejected], goto: ask }] }
      - { name: hear, type: callback }
  patient: { steps: [{ name: knock, url: BACKEND/knock, retry: { interval: 1h } }] }
  spin:
    steps:
      - { name: again, type: pass, goto: again }
principals:
  watcher: { type: user, roles: [viewer] }
"#;

/// Each node of the graph with its state, and the labels of the edges that were taken.
fn drawn(page: &str) -> (Vec<String>, Vec<String>) {
    let taken = all(r#"<g class="edge taken[^"]*">(.*?)</g>"#, page);
    let mut labels: Vec<_> = taken.iter().map(|edge| words(&all("<title>(.*)</title>", edge).concat())).collect();
    labels.sort();
    (all(r#"<g class="node[^"]*"><title>([^<\n]*)"#, page), labels)
}

#[test]
fn a_run_says_which_event_it_waits_for_or_until_when_it_is_debounced() {
    let yaml = r#"
sources: { app: { type: event } }
workflows:
  w: { source: app, debounce: { period: 1h }, steps: [{ name: paid, type: await, source: app, events: paid, match: "incoming.kind == '<b>'" }] }
"#;
    let site = Site::with_config(yaml, &Backend::start());
    let daemon = site.serve();
    let page = |run: String| Session::of(&daemon, "owner").page(&format!("/ui/runs/{run}"));
    let awaiting = page(run_until(&daemon, "default/w", json!({}), "paused"));
    assert_has(words(&awaiting), "It takes paid from app");
    assert_has(awaiting, "&lt;b&gt;");
    assert_has(page(daemon.send("app", "go", json!({}))), "Waiting for its events to be quiet");
}

#[test]
fn the_timeline_the_graph_and_the_chain_follow_a_run_through_a_catch_a_child_and_a_redrive() {
    let backend = Backend::start();
    backend.on("/charge", |_| Reply::text(503, "busy"));
    backend.on("/tell", |request| Reply::text(if request.earlier == 0 { 500 } else { 200 }, "{}"));
    let site = Site::with_config(ROUTES, &backend);
    let daemon = site.serve();
    let owner = Session::of(&daemon, "owner");
    let run = run_until(&daemon, "default/order", json!({"kind": "<b>"}), "failed");
    let path = format!("/ui/runs/{run}");
    let page = owner.page(&path);
    assert_eq!(all("<h3>(.*?)</h3>", &page), ["Run started", "route", "charge", "tell", "Run failed"]);
    assert_has(words(&page), "Attempt 2 after");
    assert_lacks(&page, "<b>");
    let (nodes, taken) = drawn(&page);
    let states = ["start: passed", "route: completed", "skip: not reached", "charge: failed", "tell: failed"];
    assert_eq!(nodes, [&states[..], &["completed: not reached"]].concat());
    assert_eq!((taken.len(), &*taken[2]), (3, "catch all"));
    assert_has(&taken[1], "<b>");

    let child = owner.page(&all(r#"Child run <a class="id" href="([^"]+)""#, &page)[0]);
    assert_has(&child, &format!(r#"href="{path}">default/order"#));
    assert_has(&child, "Redriving its parent");
    assert_lacks(&child, "/redrive");

    owner.post(&format!("{path}/redrive"), &[]);
    daemon.wait_run(&run, "completed");
    let page = owner.page(&path);
    assert_eq!(all("<h3>(.*?)</h3>", &page)[5..], ["Run redriven by owner", "tell", "Run completed"]);
    let (nodes, taken) = drawn(&page);
    assert_eq!((&nodes[4..], taken.len()), (&["tell: completed".to_owned(), "completed: reached".into()][..], 4));
}

#[test]
fn a_gate_that_is_met_twice_is_drawn_so_and_a_callback_address_is_not_for_viewers() {
    let site = Site::with_config(ROUTES, &Backend::start());
    let daemon = site.serve();
    let [owner, watcher] = ["owner", "watcher"].map(|subject| Session::of(&daemon, subject));
    let run = run_until(&daemon, "default/gated", json!({}), "paused");
    for (verb, visit) in [("reject", 1), ("approve", 2)] {
        daemon.post(&format!("/runs/{run}/{verb}"), json!({"visit": visit})).expect(200);
        daemon.wait_run(&run, "paused");
    }
    let page = watcher.page(&format!("/ui/runs/{run}"));
    let (nodes, taken) = drawn(&page);
    assert_eq!(nodes[1..4], ["approval: approved", "ask: completed", "hear: waiting"]);
    assert_eq!(taken, ["", "", "approved", "rejected"]);
    [">×2<", "Waiting for a callback"].into_iter().for_each(|part| assert_has(&page, part));
    assert_lacks(page, "hwc_");
    assert_has(owner.page(&format!("/ui/runs/{run}")), "/callback/hwc_");
}

#[test]
fn data_and_errors_stay_text_secrets_stay_hidden_and_a_hooks_run_is_linked_both_ways() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let input = format!(r#"{{"why": "{MARKUP}", "{MARKUP}": {LONG_NUMBER}, "key": "opensesame-opensesame"}}"#);
    let run = run_until(&daemon, "ops/broken", input.parse().unwrap(), "failed");
    let started = text(&wait_delivery(&daemon, "delivered")["run_id"]).to_owned();
    site.run_with_input(&["secret", "set", "KEY"], "opensesame-opensesame").exits(0);
    let watcher = Session::of(&daemon, "watcher");
    let [cause, effect] = [&run, &started].map(|id| watcher.page(&format!("/ui/runs/{id}")));
    for page in [&cause, &effect, &watcher.page("/ui")] {
        assert_has(words(page), MARKUP);
        ["<script>", "<img src=x", "opensesame"].into_iter().for_each(|part| assert_lacks(page, part));
    }
    assert_has(&cause, &format!(">{LONG_NUMBER}<"));
    assert_has(cause, &format!(r#"href="/ui/runs/{started}">ops/notify"#));
    assert_has(effect, &format!(r#"href="/ui/runs/{run}">ops/broken"#));
}

#[test]
fn a_large_value_is_cut_and_a_long_history_is_paged() {
    let site = Site::with_config(ROUTES, &Backend::start()).env("HOOKWRIGHT_LIMITS__MAX_STEPS_PER_RUN", 600);
    let daemon = site.serve();
    let watcher = Session::of(&daemon, "watcher");
    let input = json!({"text": "ö".repeat(200_000), "last": MARKUP});
    let page = watcher.page(&format!("/ui/runs/{}", run_until(&daemon, "default/gated", input.clone(), "paused")));
    assert!(page.len() < 100_000, "{}", page.len());
    let links = all(r#"class="whole" href="([^"]+)""#, &page);
    assert_eq!(links.len(), 3);
    for whole in links.iter().map(|link| watcher.get(link)) {
        assert_eq!((header(&whole, "content-type"), whole.expect(200)), ("text/plain; charset=utf-8", input.clone()));
    }

    let first = watcher.page(&format!("/ui/runs/{}", run_until(&daemon, "default/spin", json!({}), "failed")));
    let second = watcher.page(&all(r#"rel="next" href="([^"]+)""#, &first)[0]);
    assert_has(&first, ">×600<");
    // One visit is on both pages.
    assert_eq!([&first, &second].map(|page| page.matches("<h3>again</h3>").count()), [500, 101]);
    assert_has(second, "Run failed");
}

#[test]
fn a_run_between_two_attempts_shows_why_the_last_one_failed() {
    let backend = Backend::start();
    backend.on("/knock", |_| Reply::text(503, "come back later"));
    let site = Site::with_config(ROUTES, &backend);
    let daemon = site.serve();
    let watcher = Session::of(&daemon, "watcher");
    let path = format!("/ui/runs/{}", daemon.start_run("default/patient", json!({})));
    wait_until("the failure", || watcher.reads(&path).contains("Attempt 1 failed The next is due"));
    assert_has(watcher.reads(&path), "come back later");
}

#[test]
fn a_skipped_gate_and_a_poll_between_rounds_are_shown() {
    let backend = Backend::start();
    let config = "workflows: {w: {steps: [{name: ask, type: pass, if: input.ask, requires_approval: true},
        {name: job, url: BACKEND/job, poll: {until: response.body.ask, interval: 1h}}]}}";
    let site = Site::with_config(config, &backend);
    let daemon = site.serve();
    let (owner, run) = (Session::of(&daemon, "owner"), daemon.start_run("default/w", json!({"ask": false})));
    let page = || owner.page(&format!("/ui/runs/{run}"));
    wait_until("the second round", || words(&page()).contains("Round 2 of job"));
    assert_has(words(&page()), "ask skipped");
    assert_has(drawn(&page()).1.concat(), "skip unless input.ask");
}
