//! Each action, for someone who may and for someone who may not.

use super::{Session, TEAM, all, dead_delivery, run_until, team, wait_delivery, words};
use crate::support::daemon::Answer;
use crate::support::{Backend, Reply, Site, assert_has, assert_lacks, items, json, text, wait_until};

impl Session<'_> {
    /// The page offers the action, and it succeeds. Returns what the page that follows says.
    #[track_caller]
    fn press(&self, page: &str, action: &str, fields: &[(&str, &str)]) -> String {
        let action = format!("{page}/{action}");
        assert_has(self.page(page), &format!("action=\"{action}\""));
        self.acts(&action, fields)
    }

    /// The page does not offer the action. If it is posted anyway, it is refused and that is recorded.
    #[track_caller]
    fn is_refused(&self, page: &str, action: &str, missing: &str) {
        let refusals = || items(&self.daemon.get("/refusals")).to_vec();
        let (action, before) = (format!("{page}/{action}"), refusals().len());
        assert_lacks(self.page(page), &action);
        assert_has(self.reads(page), missing);
        let answer = self.post(&action, &[]);
        assert_eq!(answer.status, 403);
        assert_has(words(&answer.text), &format!("missing {missing}"));
        wait_until("the record", || refusals().len() == before + 1);
        assert_eq!(refusals()[0]["missing"], json!([missing]));
    }
}

#[test]
fn approving_and_rejecting() {
    let (backend, site) = team();
    let daemon = site.serve();
    let (lead, watcher) = (Session::of(&daemon, "lead"), Session::of(&daemon, "watcher"));
    let [first, second] = [(); 2].map(|()| run_until(&daemon, "ops/release", json!({}), "paused"));
    let page = format!("/ui/runs/{first}");
    for action in ["steps/ship/approve", "steps/ship/reject"] {
        watcher.is_refused(&page, action, "workflow:ops:release:task:ship:approve");
    }
    assert_eq!(backend.count("/ship"), 0);

    let after = lead.press(&page, "steps/ship/approve", &[("reason", "größer & 100% +1")]);
    assert_has(&after, "Approved by lead : größer & 100% +1");
    assert_has(&after, "The step ship is approved.");
    daemon.wait_run(&first, "completed");
    let late = lead.post(&format!("{page}/steps/ship/reject"), &[("back", &page)]);
    assert_eq!(late.status, 409);
    assert_has(words(&late.text), "lead approved ship at 20");

    lead.press(&format!("/ui/runs/{second}"), "steps/ship/reject", &[("reason", "")]);
    assert_eq!(daemon.wait_run(&second, "failed")["error"], "rejected by lead");
    assert_eq!(backend.count("/ship"), 1);
}

#[test]
fn cancelling() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let run = run_until(&daemon, "ops/release", json!({}), "paused");
    let (page, operator) = (format!("/ui/runs/{run}"), Session::of(&daemon, "operator"));
    Session::of(&daemon, "lead").is_refused(&page, "cancel", "workflow:ops:release:run");
    assert_has(operator.press(&page, "cancel", &[]), "Run cancelled by operator");
    daemon.wait_run(&run, "cancelled");
    assert_lacks(operator.page(&page), "/cancel");
}

#[test]
fn redriving_a_hooks_run_takes_the_grant_and_can_move_to_the_current_definition() {
    let (backend, site) = team();
    backend.on("/notify", |_| Reply::text(500, "down"));
    let daemon = site.serve();
    run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed");
    let run = text(&wait_delivery(&daemon, "delivered")["run_id"]).to_owned();
    daemon.wait_run(&run, "failed");
    let (page, deputy) = (format!("/ui/runs/{run}"), Session::of(&daemon, "deputy"));
    Session::of(&daemon, "operator").is_refused(&page, "redrive", "principal:bot:impersonate");
    assert_lacks(deputy.page(&page), r#"name="latest""#);

    site.configure(&TEAM.replace("BACKEND/notify", "BACKEND/mended"), &backend);
    wait_until("the offer", || deputy.page(&page).contains(r#"name="latest" value="true""#));
    assert_has(deputy.press(&page, "redrive", &[]), "Run redriven");
    daemon.wait_run(&run, "failed");
    deputy.press(&page, "redrive", &[("latest", "true")]);
    daemon.wait_run(&run, "completed");
    assert_eq!((backend.count("/notify"), backend.count("/mended")), (2, 1));
}

#[test]
fn a_form_that_is_sent_several_times_redrives_once_and_retries_once() {
    let (backend, site) = team();
    let daemon = site.serve();
    let owner = Session::of(&daemon, "owner");
    let send_four_times = |path: &str, fields: &[(&str, &str)]| {
        let requests = [(); 4].map(|()| owner.form(path, fields));
        let mut statuses = std::thread::scope(|scope| {
            requests.map(|request| scope.spawn(|| Answer::to(request).status)).map(|post| post.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses, [303, 409, 409, 409]);
    };
    send_four_times(&format!("/ui/hooks/alert/deliveries/{}/retry", dead_delivery(&daemon)), &[]);
    backend.wait("/notify", 1);

    let page = format!("/ui/runs/{}", run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed"));
    let events = all(r#"name="events" value="(\d+)""#, &owner.page(&page)).remove(0);
    send_four_times(&format!("{page}/redrive"), &[("events", &events)]);
    assert_eq!(owner.reads(&page).matches("Run redriven").count(), 1);
}

#[test]
fn retrying_a_delivery() {
    let (backend, site) = team();
    let daemon = site.serve();
    let retry = format!("deliveries/{}/retry", dead_delivery(&daemon));
    Session::of(&daemon, "watcher").is_refused("/ui/hooks/alert", &retry, "hook:deliveries:retry");
    Session::of(&daemon, "operator").is_refused("/ui/hooks/alert", &retry, "principal:bot:impersonate");
    let deputy = Session::of(&daemon, "deputy");
    assert_has(deputy.page("/ui"), &retry);
    deputy.press("/ui/hooks/alert", &retry, &[]);
    backend.wait("/notify", 1);
    assert_lacks(deputy.page("/ui/hooks/alert"), &retry);
}

#[test]
fn stopping_a_hook_takes_either_permission_and_never_deletes_one() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let [watcher, operator, brake] = ["watcher", "operator", "brake"].map(|subject| Session::of(&daemon, subject));
    watcher.is_refused("/ui/hooks/alert", "stop", "hook:alert:update");
    for session in [&operator, &brake] {
        assert_has(session.press("/ui/hooks/alert", "stop", &[]), "hookwright hook update alert --enable");
        assert_eq!(daemon.get("/hooks/alert")["stopped"], true);
        assert_has(watcher.reads("/ui"), "hook alert It matches nothing. Enable it on its page. stopped");
        assert_has(Session::of(&daemon, "deputy").press("/ui/hooks/alert", "enable", &[]), "The hook is enabled.");
    }

    let hook = json!({"name": "extra", "on": "sync:refused", "workflow": "ops/notify", "principal": "bot"});
    daemon.post("/hooks", hook).expect(201);
    brake.is_refused("/ui/hooks/extra", "stop", "hook:extra:update");
    operator.press("/ui/hooks/extra", "stop", &[]);
    assert_eq!(daemon.get("/hooks/extra")["enabled"], false);
    assert_has(watcher.reads("/ui/hooks"), "extra by a command stopped");
    assert_has(site.ok(&["hook", "get", "extra"]), "stopped");
}

#[test]
fn approving_the_last_step_of_a_transient_run_does_not_end_at_a_missing_page() {
    let site = Site::new();
    let workflow = "{ durability: transient, steps: [{ name: go, type: pass, requires_approval: true }] }";
    site.write("config/main.yaml", format!("workflows: {{ brief: {workflow} }}"));
    let daemon = site.serve();
    let page = format!("/ui/runs/{}", run_until(&daemon, "default/brief", json!({}), "paused"));
    let owner = Session::of(&daemon, "owner");
    assert_has(owner.press(&page, "steps/go/approve", &[]), "The step go is approved. The run has completed");
    assert_has(owner.get(&page).text, "a transient run is dropped");
}

#[test]
fn a_gate_shows_its_terms_and_takes_its_fields() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    title: "<i>{{ input.what }}"
    steps:
      - name: go
        approval: { count: 2, message: "May {{ input.what }}?", fields: [{ name: hours, type: integer, max: 8 }] }
        url: BACKEND/go
        input: "{{ approvals.go.fields }}"
principals: { ada: { type: user, roles: [operator] }, bo: { type: user, roles: [operator] } }
"#,
    );
    let site = Site::with_config(yaml, &backend);
    let daemon = site.serve();
    let page = format!("/ui/runs/{}", run_until(&daemon, "default/w", json!({"what": "<b>I"}), "paused"));
    let (ada, bo) = (Session::of(&daemon, "ada"), Session::of(&daemon, "bo"));
    let html = ada.page(&page);
    assert!(html.contains("May &lt;b&gt;I?") && html.contains(r#"name="field:hours""#), "{html}");
    assert_has(ada.page("/ui/runs"), "&lt;i&gt;&lt;b&gt;I");
    let unfit = ada.post(&format!("{page}/steps/go/approve"), &[("field:hours", "9")]);
    assert_eq!(unfit.status, 400);
    assert_has(unfit.text, "must be at most 8");
    assert_has(ada.press(&page, "steps/go/approve", &[("field:hours", "2")]), "1 of 2 approvals, by ada");
    assert_lacks(bo.page(&page), "field:hours");
    bo.press(&page, "steps/go/approve", &[]);
    assert_eq!(backend.wait("/go", 1)[0].json(), json!({"hours": 2}));
}

const GATES: &str = r#"
workflows:
  pay:
    steps:
      - name: go
        approval: { count: 2, fields: [{ name: cents, type: integer, default: 100 }] }
        url: BACKEND/pay
        input: { cents: "{{ approvals.go.fields.cents }}", note: "{{ approvals.go.by[1] + ': ' + approvals.go.reason }}" }
  many:
    steps:
      - name: each
        type: map
        items: "{{ input }}"
        max_concurrency: 60
        steps: [{ name: go, type: pass, approval: { exclude: ["{{ item }}"] } }]
principals: { ada: { type: user, roles: [operator] }, bo: { type: user, roles: [operator] } }
"#;

#[test]
fn an_approval_of_the_defaults_is_refused_once_another_has_set_the_fields() {
    let backend = Backend::start();
    let site = Site::with_config(GATES, &backend);
    let daemon = site.serve();
    let page = format!("/ui/runs/{}", run_until(&daemon, "default/pay", json!({}), "paused"));
    let (ada, bo, approve) =
        (Session::of(&daemon, "ada"), Session::of(&daemon, "bo"), format!("{page}/steps/go/approve"));
    let shown = bo.page(&page);
    [r#""cents" : 100"#, "‹approver›: ‹reason›", "What you fill in can change it"]
        .into_iter()
        .for_each(|it| assert_has(words(&shown), it));
    assert_has(&shown, r#"name="sets_fields" value="true""#);
    ada.acts(&approve, &[("field:cents", "5000"), ("sets_fields", "true")]);
    let refused = bo.post(&approve, &[("sets_fields", "true"), ("back", "/ui/approvals?all=true")]);
    assert_eq!((refused.status, backend.count("/pay")), (409, 0));
    ["ada has set the fields of go meanwhile", "Approvals For you All", r#""cents" : 5000"#]
        .into_iter()
        .for_each(|it| assert_has(words(&refused.text), it));
    // The script folds a form that it has not had before.
    let form_of = |page: &str| all(r#"class="offer" id="([^"]+)""#, page);
    assert_ne!(form_of(&shown), form_of(&refused.text));
    bo.acts(&approve, &[("reason", "agreed")]);
    assert_eq!(backend.wait("/pay", 1)[0].json(), json!({"cents": 5000, "note": "bo: agreed"}));
}

#[test]
fn every_gate_of_a_wide_map_can_be_reached() {
    let site = Site::with_config(GATES, &Backend::start());
    let daemon = site.serve();
    let excluded = Vec::from_iter((0..60).map(|item| if item < 57 { "ada" } else { "bo" }));
    let page = format!("/ui/runs/{}", run_until(&daemon, "default/many", json!(excluded), "paused"));
    let ada = Session::of(&daemon, "ada");
    let items = |path: &str| all(r"Decide on go in item (\d+)", &ada.page(path));
    wait_until("its own gates", || items("/ui/approvals") == ["57", "58", "59"]);
    let next = all(r#"href="([^"]+)">Next gates"#, &ada.page(&page)).remove(0);
    assert_eq!([items(&page), items(&next)].concat(), Vec::from_iter((0..60).map(|item| item.to_string())));
}
