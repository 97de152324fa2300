//! Bodies that wait, and what people do to them.

use super::*;

fn body_at<'a>(run: &'a Value, item: &str) -> &'a Value {
    items(&run["bodies"]).iter().find(|body| body["item"] == item).unwrap_or_else(|| panic!("no {item} in {run:#}"))
}

/// The run, once this many of its bodies wait for that.
#[track_caller]
fn wait_bodies(daemon: &Daemon, id: &str, what: &str, count: usize) -> Value {
    let waiting = |run: &Value| items(&run["bodies"]).iter().filter(|body| body["waiting_for"] == what).count();
    wait_for(what, || Some(daemon.get(&format!("/runs/{id}"))).filter(|run| waiting(run) == count))
}

#[test]
fn each_item_has_its_own_gate_and_a_decision_says_which() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: m
        type: map
        items: [us, eu, ap]
        max_concurrency: 2
        on_item_failure: continue
        steps: [{ name: ship, requires_approval: true, url: "BACKEND/{{ item }}", input: "{{ approvals.ship.reason }}" }]
"#,
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    assert_eq!(wait_bodies(&daemon, &id, "approval", 2)["status"], "paused");
    let approve = ["runs", "approve", &id, "--step", "ship"];
    let refusal = site.fails(1, &approve);
    assert_has(&refusal, &format!("`hookwright runs approve {id} --step ship --item 0` or `"));
    assert_has(site.fails(1, &[&approve[..], &["--item", "2"]].concat()), "for the item \"2\"");

    site.ok(&[&approve[..], &["--item", "1", "--reason", "one"]].concat());
    wait_for("the third gate", || {
        Some(()).filter(|()| {
            history(&daemon.get(&format!("/runs/{id}"))).iter().filter(|it| *it == "ship:awaiting_approval").count()
                == 3
        })
    });
    site.fails(1, &[&approve[..], &["--item", "1"]].concat());
    site.ok(&["runs", "reject", &id, "--step", "ship", "--item", "0"]);
    // Only one is left, but this could be a late decision for another.
    assert_has(site.fails(1, &approve), "--item 2");
    site.ok(&[&approve[..], &["--item", "2", "--reason", "two"]].concat());
    let output = &daemon.wait_run(&id, "completed")["output"];
    assert_eq!(output["succeeded"], json!([{"item": "eu", "result": "one"}, {"item": "ap", "result": "two"}]));
    assert_eq!(json!([output["failed"][0]["item"], output["failed"][0]["error"]["type"]]), json!(["us", "rejected"]));
    assert_eq!(paths(&backend.all()), ["/eu", "/ap"]);
}

#[test]
fn an_item_says_enough_for_its_first_gate_and_never_passes_its_second() {
    let (site, _backend) = set_up(
        "workflows: { w: { steps: [{ name: m, type: map, items: [a, b], steps: [
            { name: first, type: pass, requires_approval: true }, { name: second, type: pass, requires_approval: true }
        ] }] } }",
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    wait_bodies(&daemon, &id, "approval", 2);
    for item in ["0", "1"] {
        let approve = ["runs", "approve", &id, "--item", item];
        site.ok(&approve);
        wait_bodies(&daemon, &id, "approval", 2);
        assert_has(site.fails(1, &approve), &format!("--step second --item {item}"));
    }
}

#[test]
fn a_run_is_paused_only_while_all_its_bodies_are() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: p
        type: parallel
        branches:
          - { name: call, url: BACKEND/call }
          - { name: gate, steps: [{ name: ask, type: pass, requires_approval: true }] }
          - { name: work, steps: [{ name: slow, url: BACKEND/slow }] }
"#,
    );
    let (daemon, call, slow) = (site.serve(), backend.hold("/call"), backend.hold("/slow"));
    let id = daemon.start_run("default/w", json!({}));
    let run = wait_bodies(&daemon, &id, "approval", 1);
    assert_eq!(
        json!([run["status"], run["waiting_for"], run["step"], run["item"]]),
        json!(["running", "approval", "ask", "gate"])
    );
    slow.open();
    wait_until("the branch's end", || history(&daemon.get(&format!("/runs/{id}"))).contains(&"slow:completed".into()));
    assert_eq!(daemon.get(&format!("/runs/{id}"))["status"], "running");
    call.open();
    daemon.wait_run(&id, "paused");
    site.ok(&["runs", "approve", &id]);
    let statuses: Vec<String> =
        history(&daemon.wait_run(&id, "completed")).into_iter().filter(|it| !it.contains(':')).collect();
    assert_eq!(statuses, ["running", "paused", "running", "completed"]);
}

#[test]
fn each_item_has_its_own_callback_token_and_can_hand_out_those_around_it() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: m
        type: map
        items: [a, b]
        steps:
          - { name: tell, url: "BACKEND/{{ item }}", input: ["{{$$.callbacks.done.token}}", "{{$$.callbacks.all.token}}"] }
          - { name: done, type: callback }
      - { name: all, type: callback, output: ["{{ steps.m }}", "{{ payload }}"] }
"#,
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let run = wait_bodies(&daemon, &id, "callback", 2);
    let [a, b] = ["/a", "/b"].map(|path| backend.requests(path)[0].json());
    assert_eq!(
        [&a[0], &b[0], &a[1]],
        [&body_at(&run, "0")["callback_token"], &body_at(&run, "1")["callback_token"], &b[1]]
    );
    let daemon = daemon.crash_and_restart();
    let posts = [(&a[1], "3"), (&b[0], "2"), (&b[0], "0"), (&a[0], "1")];
    assert_eq!(posts.map(|(token, body)| call_back(&daemon, token, body)), [200, 200, 404, 200]);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], json!([[1, 2], 3]));
}

#[test]
fn events_and_envelopes_say_where_they_happened_and_a_body_is_no_run() {
    let (site, backend) = set_up(
        r#"
principals: { bot: { type: service_account, roles: [operator] } }
hooks:
  watch: { on: ["task:default:w:leaf:completed", "execution:default:w:completed"], workflow: note, principal: bot }
workflows:
  note: { steps: [{ name: post, url: BACKEND/note, input: "{{ input.event }}" }] }
  w:
    steps:
      - name: p
        type: parallel
        branches:
          - { name: eu, steps: [{ name: m, type: map, items: [x, y], steps: [{ name: leaf, url: BACKEND/leaf }] }] }
"#,
    );
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed");
    let (leaf, map) = (event(&run, "leaf:started"), event(&run, "m:started"));
    assert_eq!(json!([leaf["item"], leaf["body"], leaf["parent_visit"]]), json!(["eu/0", "steps", map["visit"]]));
    let mut notes: Vec<Value> = backend.wait("/note", 3).iter().map(Request::json).collect();
    notes.sort_by_key(|note| note["item"].to_string());
    assert_eq!(Vec::from_iter(notes.iter().map(|note| note["item"].as_str())), [Some("eu/0"), Some("eu/1"), None]);
    assert_ne!(notes[0]["task_call_id"], notes[1]["task_call_id"]);
    let calls = backend.requests("/leaf");
    assert_ne!(key(&calls[0]), key(&calls[1]));
    assert_eq!(items(&daemon.get("/runs?workflow=default/w")).len(), 1);
}

const REDRIVEN: &str = r#"
workflows:
  kid: { steps: [{ name: once, url: "BACKEND/once/{{ input }}" }, { name: then, url: "BACKEND/{{ input }}", retry: { max: 1 } }] }
  w:
    steps:
      - { name: base, url: BACKEND/base, input: [7] }
      - name: m
        type: map
        items: [a, "500", c]
        max_concurrency: 1
        steps:
          - { name: first, url: "BACKEND/first/{{ item }}" }
          - { name: g, type: group, steps: [{ name: second, url: "BACKEND/{{ item }}", retry: { max: 1 } }] }
      - name: p
        type: parallel
        branches:
          - { name: child, steps: [{ name: kid, type: workflow, workflow: kid, input: '"503"' }] }
          - { name: slow, steps: [{ name: mark, url: BACKEND/mark }, { name: hold, type: callback }] }
"#;

#[test]
fn a_redrive_goes_on_inside_the_bodies_that_had_not_finished() {
    let (site, backend) = set_up(REDRIVEN);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    assert_eq!(daemon.wait_run(&id, "failed")["failed_step"], "second");
    mend(&backend, "/500");
    let late = backend.hold("/once/503");
    site.ok(&["runs", "redrive", &id]);
    let token = wait_bodies(&daemon, &id, "callback", 1)["callback_token"].clone();
    late.open();
    let failed = daemon.wait_run(&id, "failed");
    assert_eq!(call_back(&daemon, &token, "1"), 404);
    assert_has(site.fails(1, &["runs", "redrive", text(&event(&failed, "kid:started")["child"])]), "failed its parent");
    mend(&backend, "/503");
    site.ok(&["runs", "redrive", &id]);
    assert_eq!(call_back(&daemon, &token, "1"), 200);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], json!({"child": "503", "slow": 1}));

    let calls = backend.all();
    let mut paths = paths(&calls);
    paths[8..].sort_unstable();
    let expected = "/base /first/a /a /first/500 /500 /500 /first/c /c /503 /503 /mark /once/503";
    assert_eq!(paths.join(" "), expected);
    assert_eq!(key(&calls[4]), key(&calls[5]));
}

#[test]
fn latest_finds_a_bodys_step_by_name_and_gives_it_results_that_are_newly_named() {
    let (site, backend) = set_up(REDRIVEN);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    let second = r#"{ name: second, url: "BACKEND/{{ item }}", retry: { max: 1 } }"#;
    for (new, refusal) in [
        ("{ name: renamed, url: BACKEND/new }", "has no step second"),
        (r#"{ name: second, url: "BACKEND/{{ steps.first }}" }"#, "reads steps.first, which stands in a body"),
    ] {
        reconfigure(&site, &daemon, &backend, &REDRIVEN.replace(second, new));
        assert_has(text(&redrive_latest(&daemon, &id).expect(409)["detail"]), refusal);
    }
    let new =
        r#"{ name: added, url: BACKEND/added }, { name: second, url: "BACKEND/new/{{ item }}/{{ steps.base[0] }}" }"#;
    reconfigure(&site, &daemon, &backend, &REDRIVEN.replace(second, new));
    redrive_latest(&daemon, &id).expect(200);
    backend.wait("/new/c/7", 1);
    assert_eq!(paths(&backend.all())[4..9], ["/500", "/new/500/7", "/first/c", "/added", "/new/c/7"]);
}

#[test]
fn latest_is_refused_where_it_would_repeat_items_or_lose_its_step_and_gives_bodies_a_new_alias() {
    let config = |map: &str, second: &str| {
        format!(
            "workflows: {{ w: {{ steps: [{{ name: m, type: map, {map}, max_concurrency: 1,
                steps: [{{ name: a, url: 'BACKEND/{{{{ item }}}}', retry: {{ max: 1 }} }}, {second}] }}] }} }}"
        )
    };
    let failing = "{ name: b, type: fail, if: item == 'y' }";
    let (site, backend) = set_up(&config("items: [404]", failing));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    let redrive = |map, second: &str| {
        reconfigure(&site, &daemon, &backend, &config(map, second));
        redrive_latest(&daemon, &id)
    };
    // Nothing has finished yet.
    redrive("items: [x, y]", failing).expect(200);
    daemon.wait_run(&id, "failed");
    assert_has(redrive("items: [x, y, z]", failing).text, "would start the map m afresh");
    let moved = format!("{{ name: g, type: group, steps: [{failing}] }}");
    assert_has(redrive("items: [x, y]", &moved).text, "has no step b where the run stopped");
    redrive("items: [x, y], as: letter", "{ name: b, url: 'BACKEND/b/{{ letter }}' }").expect(200);
    daemon.wait_run(&id, "completed");
    assert_eq!(paths(&backend.all()), ["/404", "/x", "/y", "/b/y"]);
}

#[test]
fn a_group_is_retried_with_new_keys() {
    let config = "workflows: { w: { steps: [{ name: g, type: group, retry: { max: 2, interval: 1ms }, steps: [
        { name: a, url: BACKEND/a }, { name: b, url: BACKEND/500, retry: { max: 1 } }] }] } }";
    let (site, backend) = set_up(config);
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "failed");
    assert_eq!(event(&run, "g:retry_started")["attempt"], 2);
    let calls = backend.all();
    assert_eq!(std::collections::BTreeSet::from_iter(calls.iter().map(key)).len(), 4);
}

#[test]
fn what_a_body_learns_is_sensitive_in_all_that_follows() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: m
        type: map
        items: [1, 2]
        max_concurrency: 1
        result_path: null
        on_failure: continue
        steps:
          - name: mint
            url: "BACKEND/mint/{{ item }}"
            sensitive: true
            undo: [{ name: revoke, url: BACKEND/list, input: "{{ steps.mint }}" }]
          - { name: bad, type: fail, if: item == 2, error: "no use for {{ steps.mint.token }}" }
      - { name: hidden, type: group, sensitive: true, result_path: null, steps: [{ name: inner, url: BACKEND/mint/3, input: {} }] }
      - { name: list, url: BACKEND/list, input: {} }
      - { name: stop, type: fail }
    finally: [{ name: again, url: BACKEND/list, input: {} }]
"#,
    );
    let tokens = [1, 2, 3].map(|number| format!("tok-{number}-8f3a9c1b7d"));
    for (number, token) in (1..).zip(tokens.clone()) {
        backend.on(&format!("/mint/{number}"), move |_| Reply::json(json!({"token": token})));
    }
    let all = tokens.clone();
    // The first to ask is the second item's undo, when only that item's token is known to it.
    backend.on("/list", move |call| Reply::json(if call.earlier == 0 { json!([all[1]]) } else { json!(all) }));
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "failed");
    assert_eq!(backend.count("/list"), 4);
    assert_eq!(backend.requests("/list")[2].json(), json!({"token": tokens[0]}));
    assert_lacks(run.to_string(), "8f3a9c1b7d");
}

#[test]
fn what_a_sensitive_step_has_got_before_it_fails_is_sensitive_too() {
    const TOKEN: &str = "tok-8f3a9c1b7d";
    for fields in [
        "type: map, items: [mint, 400], max_concurrency: 1, url: 'BACKEND/{{ item }}'",
        "type: parallel, branches: [{ name: a, url: BACKEND/mint }, { name: b, url: BACKEND/late }]",
        "url: BACKEND/mint, pages: { items: '{{ [response.body] }}' }",
    ] {
        let (site, backend) = set_up(&format!(
            "workflows: {{ w: {{ finally: [{{ name: tell, url: BACKEND/tell, input: {{}} }}],
                steps: [{{ name: it, sensitive: true, retry: {{ max: 1 }}, {fields} }}] }} }}"
        ));
        let (minted, late) = (json!({"token": TOKEN}), Gate::default());
        let (reply, held) = (minted.clone(), late.clone());
        backend.on("/mint", move |_| Reply::raw(([("link", "</400>; rel=next")], axum::Json(reply.clone()))));
        backend.on("/late", move |_| Reply::text(400, "no").after(&held));
        backend.on("/tell", move |_| Reply::json(minted.clone()));
        let daemon = site.serve();
        let id = daemon.start_run("default/w", json!({}));
        backend.wait("/mint", 1);
        late.open();
        let run = daemon.wait_run(&id, "failed");
        assert_eq!(event(&run, "tell:completed")["value"], json!({"token": "[REDACTED:sensitive]"}), "{fields}");
    }
}

#[test]
fn a_body_redacts_what_one_beside_it_has_learnt() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: p
        type: parallel
        on_item_failure: continue
        branches:
          - { name: a, steps: [{ name: mint, url: BACKEND/mint, sensitive: true }, { name: hold, type: callback }] }
          - name: b
            steps:
              - { name: go, type: callback }
              - { name: list, url: BACKEND/list }
              - { name: refused, url: BACKEND/refused, retry: { max: 1 } }
"#,
    );
    const TOKEN: &str = "tok-8f3a9c1b7d";
    ["/mint", "/list"].iter().for_each(|path| backend.on(path, |_| Reply::json(json!([TOKEN]))));
    backend.on("/refused", |_| Reply::text(409, format!("{TOKEN} is in use")));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let run = wait_bodies(&daemon, &id, "callback", 2);
    call_back(&daemon, &body_at(&run, "b")["callback_token"], "{}");
    backend.wait("/refused", 1);
    call_back(&daemon, &body_at(&run, "a")["callback_token"], "{}");
    let run = daemon.wait_run(&id, "completed");
    assert_eq!(event(&run, "list:completed")["value"], json!(["[REDACTED:sensitive]"]));
    assert_lacks(run.to_string(), TOKEN);
}
