use super::run;
use crate::support::*;

const CONFIG: &str = r#"
workflows:
  keyed:
    concurrency: { key: "{{$.service}}", limit: 2 }
    steps: [{ name: hold, type: pass, requires_approval: true }]
  single:
    concurrency: { limit: 1 }
    steps: [{ name: work, url: BACKEND/work, retry: { max: 1 } }]
  timed:
    concurrency: { limit: 1 }
    timeout: 300ms
    steps: [{ name: hold, type: pass, requires_approval: true }]
"#;

fn statuses(daemon: &Daemon, ids: &[String]) -> String {
    ids.iter().map(|id| text(&daemon.get(&format!("/runs/{id}"))["status"]).to_owned()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_key_has_its_own_slots_which_no_ending_and_no_crash_leaks() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let mut daemon = site.serve();
    let services = ["api", "api", "api", "api", "api", "api", "web"];
    let ids = services.map(|service| daemon.start_run("default/keyed", json!({"service": service})));
    assert_eq!(statuses(&daemon, &ids), "paused paused queued queued queued queued paused");
    daemon = daemon.crash_and_restart();
    for (index, action, expected) in [
        (6, "approve", "paused paused queued queued queued queued completed"),
        (3, "cancel", "paused paused queued cancelled queued queued completed"),
        (1, "reject", "paused failed paused cancelled queued queued completed"),
        (1, "redrive", "paused queued paused cancelled queued queued completed"),
        (0, "cancel", "cancelled queued paused cancelled paused queued completed"),
        (2, "approve", "cancelled queued completed cancelled paused paused completed"),
        (4, "approve", "cancelled paused completed cancelled completed paused completed"),
    ] {
        daemon.post(&format!("/runs/{}/{action}", ids[index]), json!({})).expect(200);
        assert_eq!(statuses(&daemon, &ids), expected, "after {action} of {index}");
    }
}

#[test]
fn without_a_key_all_runs_take_turns_in_the_order_of_their_arrival() {
    let backend = Backend::start();
    let gate = backend.hold("/work");
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    (0..20).for_each(|number| drop(daemon.start_run("default/single", json!(number))));
    assert_eq!((backend.wait("/work", 1).len(), daemon.wait_runs("default/single", "queued", 19).len()), (1, 19));
    gate.open();
    run(&daemon, "single", json!(20), "completed");
    assert_eq!(backend.all().iter().map(|request| request.json()).collect::<Vec<_>>(), Vec::from_iter(0..=20));
}

#[test]
fn a_queued_runs_timeout_starts_when_it_does() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let daemon = site.serve();
    let ids = [(); 3].map(|()| daemon.start_run("default/timed", json!({})));
    let ends = ids.map(|id| {
        let run = daemon.wait_run(&id, "failed");
        assert_eq!(run["error_type"], "timeout");
        text(&run["ended_at"]).parse::<jiff::Timestamp>().unwrap().as_millisecond()
    });
    assert!(ends.is_sorted_by(|earlier, later| later - earlier >= 300), "{ends:?}");
}

#[test]
fn a_changed_limit_or_key_holds_for_the_runs_that_are_live() {
    let (backend, site) = (Backend::start(), Site::new());
    let apply = |concurrency: &str| {
        let steps = "steps: [{ name: hold, type: pass, requires_approval: true }]";
        site.configure(&format!("workflows: {{ w: {{ {concurrency} {steps} }} }}"), &backend);
        site.ok(&["apply", "config", "--yes"]);
    };
    apply("");
    let daemon = site.serve_with(&[]);
    let mut ids = vec![daemon.start_run("default/w", json!("a"))];
    for (concurrency, started, expected) in [
        ("concurrency: { limit: 1 },", &["a", "a", "b", "a"][..], "paused queued queued queued queued"),
        ("concurrency: { limit: 2 },", &[], "paused paused queued queued queued"),
        ("concurrency: { limit: 2, key: '{{$}}' },", &[], "paused paused queued paused queued"),
        ("concurrency: { limit: 1, key: 'x{{$}}' },", &["b"], "paused paused queued paused queued queued"),
        ("", &[], "paused paused paused paused paused paused"),
    ] {
        apply(concurrency);
        ids.extend(started.iter().map(|key| daemon.start_run("default/w", json!(key))));
        assert_eq!(statuses(&daemon, &ids), expected, "{concurrency}");
    }
}

#[test]
fn a_child_does_not_wait_for_the_slot_that_its_ancestor_holds() {
    let config = "workflows:
  outer:
    concurrency: { limit: 1 }
    steps:
      - { name: is_done, type: choice, choices: [{ when: $.done, goto: last }], default: again }
      - { name: again, type: workflow, workflow: between, input: { done: true } }
      - { name: last, type: pass }
  between: { steps: [{ name: back, type: workflow, workflow: outer }] }";
    let site = Site::with_config(config, &Backend::start());
    assert_eq!(run(&site.serve(), "outer", json!({}), "completed")["output"], json!({"done": true}));
}

#[test]
fn queued_runs_start_when_their_workflow_comes_back_without_its_limit() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    let ids = [(); 3].map(|()| daemon.start_run("default/keyed", json!({"service": "api"})));
    let unlimited = CONFIG.replace("    concurrency: { key: \"{{$.service}}\", limit: 2 }\n", "");
    for (revision, config, expected) in
        [(2, CONFIG.replace("keyed", "renamed"), "paused paused queued"), (3, unlimited, "paused paused paused")]
    {
        site.configure(&config, &backend);
        daemon.wait_status("the change", |status| status["applied"]["revision"] == revision);
        assert_eq!(statuses(&daemon, &ids), expected);
    }
}
