//! A source's `schema` is enforced.

use crate::support::{Site, Value, assert_has, assert_lacks, items, json, text};

const CONFIG: &str = "
sources:
  orders: { type: event, schema: order.json }
  batches: { type: event, split: '{{ input.orders }}', schema: order.json }
  lists: { type: event, schema: { type: array, items: { $ref: '#' } } }
  trees: { type: event, schema: { anyOf: [{ items: { $ref: '#' }, minItems: 2 }, { items: { $ref: '#' }, maxItems: 1 }] } }
workflows:
  take: { source: orders, steps: [{ name: one, type: pass }] }
  each: { source: batches, steps: [{ name: one, type: pass }] }
";
const ORDER: &str = r##"{
  "type": "object",
  "required": ["id", "total"],
  "properties": { "id": { "$ref": "#/$defs/id" }, "total": { "type": "number", "minimum": 1 } },
  "$defs": { "id": { "type": "string", "pattern": "^o-[0-9]+$" } }
}"##;

fn site() -> Site {
    let site = Site::new();
    site.write("config/main.yaml", CONFIG);
    site.write("config/order.json", ORDER);
    site
}

#[test]
fn an_event_that_does_not_fit_is_refused_with_each_problem() {
    let site = site();
    site.ok(&["apply", "config", "--yes"]);
    // With no files, so that it has only what the store has.
    let daemon = site.serve_with(&[]);
    let refusal =
        |source: &str, event: Value| daemon.post(&format!("/events/{source}/new"), event).expect(400).to_string();
    let problems = refusal("orders", json!({"id": "hunter2", "total": 0}));
    assert_has(&problems, "at /id: must match ^o-[0-9]+$");
    assert_has(&problems, "at /total: must be at least 1");
    assert_lacks(&problems, "hunter2");
    assert_has(
        refusal("batches", json!({"orders": [{"id": "o-1", "total": 1}, {"id": "o-2"}]})),
        "item 1: missing properties 'total'",
    );
    assert_has(site.fails(1, &["send", "orders", "new", "[]"]), "want object");

    daemon.wait_run(
        &daemon.send("orders", "new", json!({"id": "o-1", "total": 12345678901234567890_u64, "more": 1})),
        "completed",
    );
    let large = json!({"id": "o-2", "total": 1, "lines": vec![json!({"sku": "a"}); 100_000]});
    daemon.wait_run(&daemon.send("orders", "new", large), "completed");
    assert_eq!(items(&site.json(&["runs", "list"])).len(), 2);
    assert_has(site.ok(&["events", "refused"]), "does not fit the source's schema");
}

#[test]
fn a_sender_cannot_make_a_recursive_schema_run_away() {
    let site = site().env("HOOKWRIGHT_LIMITS__MAX_EXPRESSION_COST", 20_000_000);
    let daemon = site.serve();
    daemon.wait_status("the sync", |status| status["state"] == "synced");
    let nested = |depth| (1..depth).fold(json!([]), |inner, _| json!([inner]));
    daemon.post("/events/lists/new", nested(100)).expect(202);
    daemon.post("/events/trees/new", nested(5)).expect(202);
    assert_has(
        daemon.post("/events/trees/new", nested(100)).expect(400).to_string(),
        "cannot be held against the source's schema",
    );
}

#[test]
fn changing_a_schema_changes_its_source() {
    let site = site();
    site.ok(&["apply", "config", "--yes"]);
    site.write("config/order.json", ORDER.replace("  ", "\t").replace('\n', "\r\n"));
    assert_eq!(site.json(&["plan", "config"])["changes"], json!([]));
    site.write("config/order.json", ORDER.replace("\"minimum\": 1", "\"minimum\": 5"));
    let plan = site.run(&["plan", "config", "--format", "json"]).json();
    assert_eq!(Vec::from_iter(items(&plan["changes"]).iter().map(|it| text(&it["name"]))), ["batches", "orders"]);

    site.write(
        "config/a.test.yaml",
        "tests: [{ name: small, event: { source: orders, type: new, payload: { id: o-1, total: 2 } } }]",
    );
    assert_has(site.run(&["test", "config"]).exits(1).all(), "at /total: must be at least 5");
}
