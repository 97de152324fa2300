//! What a plan foresees: cycles of hooks, runs that stay behind, and how often things would have fired.

use crate::support::{Site, Value, assert_has, items, json, text, wait_until};

const ACCESS: &str = "
roles: {running: {permissions: ['workflow:*']}, planning: {permissions: ['sync:*:read']}}
principals: {bot: {type: service_account, roles: [running]}, ci: {type: service_account, roles: [planning]}}
";

fn warnings(plan: &Value) -> Vec<&str> {
    items(&plan["warnings"]).iter().map(|warning| text(&warning["message"])).collect()
}

/// The cycles that a plan shows for hooks given as name, selector, and target with any more fields.
fn cycles(hooks: &[(&str, &str, &str)]) -> Vec<String> {
    let mut tree = format!(
        "{ACCESS}workflows:
  a: {{steps: [{{name: s, type: pass}}]}}
  b: {{steps: [{{name: s, type: pass}}]}}
  parent: {{steps: [{{name: s, type: workflow, workflow: a}}]}}
  gated: {{steps: [{{name: s, type: pass, requires_approval: true}}]}}
hooks:\n"
    );
    for (name, on, target) in hooks {
        tree += &format!("  {name}: {{on: '{on}', principal: bot, workflow: {target}}}\n");
    }
    let site = Site::on_sqlite();
    site.write("config/main.yaml", tree);
    let plan = site.json(&["plan", "config"]);
    assert!(items(&plan["warnings"]).iter().all(|warning| warning["line"].as_u64() >= Some(10)), "{plan:#}");
    let cycle = |warning: &str| {
        warning.split_once("in the cycle ").unwrap().1.split(';').next().unwrap().replace("default/", "")
    };
    warnings(&plan).into_iter().map(cycle).collect()
}

#[test]
fn hooks_that_can_trigger_themselves_or_each_other_are_shown_with_their_cycle() {
    assert_eq!(cycles(&[("h", "execution:*:*:failed", "a")]), ["h → a → h"]);
    assert_eq!(cycles(&[("g", "execution:*:b:*", "a"), ("h", "task:*:a:s:started", "b")]), ["g → a → h → b → g"]);
    assert_eq!(cycles(&[("h", "execution:*:a:completed", "parent")]), ["h → parent → h"]);
    assert_eq!(cycles(&[("g", "execution:*", "a"), ("h", "task:*", "a")]), ["g → a → g", "h → a → h"]);
    assert_eq!(cycles(&[("h", "task:*:*:*:awaiting_approval", "gated")]), ["h → gated → h"]);
}

#[test]
fn hooks_that_cannot_are_not() {
    let chain = [("f", "execution:*:a:*", "b"), ("g", "execution:*:b:*", "gated"), ("h", "execution:*:a:*", "gated")];
    assert_eq!(cycles(&chain), [""; 0]);
    assert_eq!(cycles(&[("h", "task:*:*:*:awaiting_approval", "a"), ("g", "sync:*", "a")]), [""; 0]);
    assert_eq!(cycles(&[("h", "execution:*", "a, enabled: false")]), [""; 0]);
}

#[test]
fn live_runs_of_a_changed_or_deleted_workflow_are_counted() {
    let site = Site::new();
    let gated = |name: &str, step: &str| {
        format!(
            "  {name}: {{concurrency: {{limit: 1}}, steps: [{{name: {step}, type: pass, requires_approval: true}}]}}\n"
        )
    };
    site.write(
        "config/main.yaml",
        format!("workflows:\n{}{}{}", gated("edited", "s"), gated("gone", "s"), gated("same", "s")),
    );
    site.write("next/main.yaml", format!("workflows:\n{}{}", gated("edited", "t"), gated("same", "s")));
    let daemon = site.serve();
    let runs = ["edited", "edited", "edited", "gone", "same"]
        .map(|name| daemon.start_run(&format!("default/{name}"), json!({})));
    site.ok(&["runs", "approve", &runs[0]]);
    daemon.wait_run(&runs[1], "paused");

    let plan = site.json(&["plan", "next"]);
    assert_eq!(
        items(&plan["changes"]).iter().map(|change| change["live_runs"].clone()).collect::<Value>(),
        json!([2, 1])
    );
    assert_has(warnings(&plan).join("\n"), "workflow default/edited: 2 live runs stay on the old definition");
    assert_has(warnings(&plan).join("\n"), "workflow default/gone: 1 live run stays on the old definition");
}

#[test]
fn a_replay_counts_what_fired_and_what_would_have() {
    let before = format!(
        "{ACCESS}
sources: {{app: {{type: event}}, other: {{type: event}}}}
workflows:
  all: {{source: app, steps: [{{name: s, type: choice, choices: [{{when: $.n < 4, goto: t}}]}}, {{name: t, type: pass}}]}}
  large: {{source: app, filter: $.n >= 4, steps: [{{name: s, type: pass}}]}}
  dropped: {{source: app, events: [b], steps: [{{name: s, type: pass}}]}}
  target: {{steps: [{{name: first, type: pass}}]}}
hooks:
  widened: {{on: 'execution:default:all:failed', workflow: target, principal: bot}}
  steady: {{on: 'execution:default:large:completed', workflow: target, principal: bot}}
  silenced: {{on: 'sync:applied', workflow: target, principal: bot}}
"
    );
    let after = before
        .replace("$.n >= 4", "$.n >= 2")
        .replace("name: first", "name: renamed")
        .replace("'execution:default:all:failed'", "['execution:default:all:failed', 'task:default:all:t:completed']")
        .replace("'sync:applied'", "'sync:applied', enabled: false")
        .replace("  dropped:", "  #")
        + "handlers: {once: {source: app, url: 'https://audit.example/', idempotency_key: $.n}}"
        + "
---
workflows:
  deduped: {source: app, dedupe: {key: '{{ input.n < 4 }}', window: 1h}, steps: [{name: s, type: pass}]}
  debounced: {source: app, debounce: {period: 1h}, steps: [{name: s, type: pass}]}
hooks:
  filtered: {on: 'execution:default:all:completed', filter: input.event.value.n == 3, workflow: large, principal: bot}
";
    let site = Site::new();
    site.write("config/main.yaml", before);
    site.write("next/main.yaml", after);
    let daemon = site.serve();
    for (path, n) in [("app/a", 1), ("app/a", 2), ("app/a", 2), ("app/b", 3), ("app/b", 4), ("other/a", 9)] {
        daemon.post(&format!("/events/{path}"), json!({"n": n})).expect(202);
    }
    daemon.wait_runs("default/target", "completed", 3);

    let rows = |plan: Value| -> Vec<String> {
        let row = |it: &Value| format!("{} {} {} {}", text(&it["kind"]), text(&it["name"]), it["before"], it["after"]);
        items(&plan["replay"]).iter().map(row).collect()
    };
    let expected = [
        "workflow default/debounced 0 1",
        "workflow default/deduped 0 2",
        "workflow default/dropped 2 0",
        "workflow default/large 1 5",
        "workflow default/target 3 6",
        "handler once 0 4",
        "hook filtered 0 1",
        "hook silenced 1 0",
        "hook widened 1 5",
    ];
    assert_eq!(rows(site.json(&["plan", "next", "--replay", "24h"])), expected);
    assert_has(site.ok(&["plan", "next", "--replay", "24h"]), "WOULD HAVE");
    assert_has(
        site.ok(&["plan", "next", "--replay", "24h", "--format", "markdown"]),
        "hook widened: fired 1, would have 5",
    );
    assert!(site.json(&["plan", "next"]).get("replay").is_none());
    wait_until("the events to be older than the period", || {
        rows(site.json(&["plan", "next", "--replay", "1ms"])).iter().all(|row| row.ends_with(" 0 0"))
    });

    let mut as_ci = site.command(&["plan", "next", "--replay", "24h", "--server-url", &daemon.url]);
    let refusal = crate::support::site::finish(as_ci.env("HOOKWRIGHT_TOKEN", site.token("ci")), b"");
    assert_ne!(refusal.code, 0);
    assert_has(&refusal.stderr, "source:app:read");
    assert_has(&refusal.stderr, "workflow:default:large:read");

    daemon.stop();
    assert_eq!(rows(site.json(&["plan", "next", "--replay", "36500d"])), expected);
}
