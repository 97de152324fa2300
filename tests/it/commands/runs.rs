use regex::Regex;

use super::{applied_shop, assert_fields};
use crate::support::{Backend, Reply, Site, assert_has, items, json, text};

const ORDERS: &str = r#"
sources: { app: { type: event } }
workflows:
  order:
    source: app
    events: order.created
    steps:
      - { name: charge, url: BACKEND/charge, retry: { max: 2, interval: 1ms } }
      - { name: review, type: pass, requires_approval: true }
  echo:
    source: app
    events: echo
    steps: [{ name: say, type: pass }]
  refuse:
    steps: [{ name: stop, type: fail, error: "no {{$.what}}" }]
  follow:
    steps: [{ name: note, type: pass, input: { noted: true } }]
hooks:
  after-echo: { on: "execution:default:echo:completed", workflow: follow, principal: robot }
principals:
  robot: { type: service_account, roles: [operator] }
  sender: { type: service_account, roles: [worker] }
"#;

/// Without what differs from one run to the next.
fn steady(output: &str) -> String {
    let patterns =
        [(r"\b[0-9a-f]{16}\b", "ID"), (r"\d{4}-\d\d-\d\d [\d:]{8}Z", "DATE"), (r"[\d.]+m?s\b", "T"), (" +", " ")];
    let replace = |text: String, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, with).into_owned();
    patterns.into_iter().fold(output.into(), replace)
}

#[test]
fn a_run_reads_as_a_timeline_and_says_what_to_do_next() {
    let backend = Backend::start();
    backend.on("/charge", |request| if request.earlier < 2 { Reply::text(503, "busy") } else { Reply::echo(request) });
    let site = Site::with_config(ORDERS, &backend);
    let daemon = site.serve();
    let id = &daemon.send("app", "order.created", json!({"id": 7}));
    daemon.wait_run(id, "failed");
    assert_has(site.ok(&["runs", "show", id]), &format!("To go on      hookwright runs redrive {id}\n"));
    assert_has(site.ok(&["runs", "redrive", id]), "Redrove run");
    daemon.wait_run(id, "paused");
    assert_has(site.ok(&["runs", "show", &id[..14]]), &format!("hookwright runs approve {id} --step review\n"));
    site.ok(&["runs", "approve", id, "--reason", "looks right"]);
    daemon.wait_run(id, "completed");
    let shown = steady(&site.ok(&["runs", "show", id, "--follow"]));
    let expected = r#"Run ID default/order
Started DATE by the event order.created from app (ID), on revision 1
Input {"id":7}

 +T ● run started
 +T → charge started
 +T ↻ charge attempt 2 after: ERROR
 +T ✗ charge failed ERROR
 +T ● run failed
 +T ● run redriven by owner
 +T ✓ charge completed in T {"id":7}
 +T ? review awaits approval
 +T ✓ review approved by owner: looks right
 +T ✓ review completed in T {"id":7}
 +T ● run completed

Status completed
Output {"id":7}
"#;
    let error = daemon.get(&format!("/runs/{id}"))["events"][2]["value"].clone();
    assert_has(text(&error), "503");
    assert_eq!(shown, expected.replace("ERROR", text(&error)));
}

#[test]
fn send_and_start_report_their_runs_and_wait_for_them() {
    let backend = Backend::start();
    let site = Site::with_config(ORDERS, &backend);
    let _daemon = site.serve();
    let shown = steady(&site.ok(&["send", "app", "echo", r#"{"big": 1234567890123456789012345}"#, "--wait"]));
    assert_has(
        &shown,
        "Output {\"big\":1234567890123456789012345}\nHook after-echo started run ID\n\nRun ID default/follow",
    );
    assert_has(&shown, "by the hook after-echo, as robot");

    let sent = site.run_with_input(&["send", "app", "echo", "-", "--wait", "--format", "json"], "\u{feff}[1]\r\n");
    let sent = sent.exits(0).json();
    assert_fields(&sent, "event_id duplicate runs");
    assert_eq!(json!([sent["results"][0]["output"], sent["results"][1]["output"]]), json!([[1], {"noted": true}]));

    assert_has(site.ok(&["send", "app", "other"]), "It starts no run");
    assert_eq!(site.json(&["send", "app", "other", "--wait"])["results"], json!([]));
    let once = ["send", "app", "echo", "--idempotency-key", "k"];
    assert_eq!(steady(&site.ok(&once)), "Started run ID.\n");
    assert_has(site.ok(&once), "nothing starts");
    assert_has(site.fails(1, &["send", "nowhere", "echo"]), "nowhere");
    assert_has(
        site.fails(3, &["send", "app", "echo", "--wait", "--as", "sender"]),
        "has started, but cannot be followed",
    );

    let failed = site.run(&["runs", "start", "refuse", r#"{"what": "stock"}"#, "--wait"]).exits(1);
    assert_has(failed.stdout, "Error         no stock");
}

#[test]
fn runs_are_listed_newest_first_filtered_and_cancelled() {
    let backend = Backend::start();
    let site = Site::with_config(ORDERS, &backend);
    let daemon = site.serve();
    assert_eq!(site.ok(&["runs", "list"]), "No runs.\n");
    assert_eq!(site.ok(&["runs", "list", "--workflow", "order"]), "No runs.\n");
    let [failed, paused, done] =
        [("refuse", "failed"), ("order", "paused"), ("follow", "completed")].map(|(name, status)| {
            let id = text(&site.json(&["runs", "start", name])["run_id"]).to_owned();
            daemon.wait_run(&id, status);
            id
        });
    let ids = |arguments: &[&str]| -> Vec<String> {
        let runs = site.json(&[&["workflow-runs", "list"], arguments].concat());
        items(&runs)
            .iter()
            .inspect(|run| assert_fields(run, "workflow status principal revision"))
            .map(|run| text(&run["id"]).into())
            .collect()
    };
    assert_eq!(ids(&[]), [&*done, &*paused, &*failed]);
    assert_eq!(ids(&["--limit", "2"]), [&*done, &*paused]);
    assert_eq!(ids(&["--status", "paused"]), [&*paused]);
    assert_eq!(ids(&["--workflow", "default/refuse"]), [&*failed]);
    let table = "ID WORKFLOW STATUS STARTED TOOK PRINCIPAL REVISION TITLE\nID default/follow completed DATE T - 1 -\n";
    assert_eq!(steady(&site.ok(&["runs", "list", "--limit", "1"])), table);
    assert_fields(
        &site.json(&["runs", "show", &failed]),
        "id workflow status input output error events callback_token",
    );

    assert_has(site.fails(1, &["runs", "show", &done[..2]]), "give more of the id");
    assert_has(site.fails(1, &["runs", "redrive", &paused]), "only a failed run");
    assert_has(site.ok(&["runs", "cancel", &paused]), "It is cancelled.");
    assert_has(steady(&site.ok(&["runs", "show", &paused])), "● run cancelled by owner");
    assert_has(site.fails(1, &["runs", "cancel", &paused]), "already ended");
}

#[test]
fn without_a_daemon_an_event_is_queued_until_one_starts() {
    let site = applied_shop();
    let output = site.run(&["send", "app", "order", "--format", "json"]).exits(0);
    assert_has(&output.stderr, "No daemon is running");
    let id = text(&output.json()["runs"][0]).to_owned();
    assert_has(site.fails(1, &["runs", "show", &id, "--follow"]), "start `hookwright serve`");
    assert_has(site.ok(&["status"]), "not running");
    assert_eq!(site.serve().wait_run(&id, "completed")["output"], json!({"version": 1}));
}
