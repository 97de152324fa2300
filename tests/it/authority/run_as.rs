//! What a run may do as its principal: children, and its own token.

use http::Method;

use super::{apply, deliveries, wait_delivery};
use crate::support::{Backend, Daemon, Site, Value, assert_has, assert_lacks, items, json, text};

const CONFIG: &str = r#"
sources:
  app: { type: event }
workflows:
  lends: { steps: [{ name: lend, type: callback, url: BACKEND/lend, input: "{{$$.run.token}}" }] }
  parent: { steps: [{ name: call, type: workflow, workflow: child }] }
  child: { steps: [{ name: who, type: pass, input: "{{$$.run.principal}}" }] }
  gated: { source: app, steps: [{ name: gate, type: pass, requires_approval: true }] }
hooks:
  lender: { on: "sync:unreachable", workflow: lends, principal: bot, enabled: false }
  nests: { on: "execution:default:gated:completed", workflow: parent, principal: bot }
roles:
  own:
    permissions:
      - workflow:default:lends:run
      - workflow:default:parent:run
      - workflow:default:gated:*
      - source:app:send
principals:
  bot: { type: service_account, roles: [own] }
  olga: { type: user, roles: [operator] }
  vera: { type: user, roles: [viewer] }
"#;

fn rehearse(daemon: &Daemon, hook: &str) -> String {
    text(&daemon.post(&format!("/hooks/{hook}/test"), json!({})).expect(200)["run_id"]).into()
}

#[test]
fn a_runs_token_acts_as_its_principal_hands_its_hop_on_and_ends_with_the_run() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, CONFIG);
    let daemon = site.serve_with(&[]);
    let lender = rehearse(&daemon, "lender");
    let lent = backend.wait("/lend", 1)[0].json();
    let (token, callback) = (text(&lent["payload"]), text(&lent["callback_token"]));
    let post = |path: &str| daemon.call_as(token, Method::POST, path, Some(&json!({})));
    let status_of_a_read = || daemon.call_as(token, Method::GET, "/runs", None).status;

    let started = post("/workflows/default/gated/runs").expect(202)["run_id"].clone();
    let sent = post("/events/app/ping").expect(202)["runs"][0].clone();
    for id in [&started, &sent].map(text) {
        let run = daemon.wait_run(id, "paused");
        assert_eq!(json!([run["hop"], run["principal"]]), json!([1, null]));
        post(&format!("/runs/{id}/steps/gate/approve")).expect(200);
        assert_has(daemon.wait_run(id, "completed").to_string(), r#""by":"bot""#);
    }
    assert_eq!(deliveries(&daemon, "nests").iter().map(|it| &it["hop"]).collect::<Vec<&Value>>(), [1, 1]);
    assert_eq!(post("/workflows/default/child/runs").expect(403)["missing"], json!(["workflow:default:child:run"]));
    let readable = daemon.call_as(token, Method::GET, "/runs", None).expect(200);
    assert_eq!(items(&readable).iter().map(|run| text(&run["workflow"])).collect::<Vec<_>>(), ["default/gated"; 2]);

    daemon.wait_run(&lender, "paused");
    let shown_to = |subject| daemon.call_as(&daemon.token_for(subject), Method::GET, &format!("/runs/{lender}"), None);
    assert_lacks(shown_to("vera").expect(200).to_string(), callback);
    assert_eq!(shown_to("olga").expect(200)["callback_token"], callback);
    assert_lacks(shown_to("olga").text, token);
    daemon.call_as(callback, Method::GET, "/runs", None).expect(401);

    daemon.post("/principals/bot/disable", json!({})).expect(200);
    assert_eq!(status_of_a_read(), 401);
    daemon.post("/principals/bot/enable", json!({})).expect(200);
    assert_eq!(status_of_a_read(), 200);
    let as_a_user =
        CONFIG.replace("service_account", "user").replace("principal: bot }", "principal: bot, enabled: false }");
    apply(&site, &backend, &as_a_user);
    assert_eq!(status_of_a_read(), 401);
    apply(&site, &backend, CONFIG);
    daemon.post(&format!("/callback/{callback}"), json!({})).expect(200);
    daemon.wait_run(&lender, "completed");
    assert_eq!(status_of_a_read(), 401);

    let without_principal = daemon.wait_run(&daemon.start_run("default/lends", json!({})), "failed");
    assert_eq!(without_principal["error_type"], "data");
}

#[test]
fn a_child_runs_as_the_principal_and_only_if_that_may_run_it_now() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, CONFIG);
    let daemon = site.serve_with(&[]);
    let gated = daemon.start_run("default/gated", json!({}));
    daemon.wait_run(&gated, "paused");
    daemon.post(&format!("/runs/{gated}/approve"), json!({})).expect(200);
    let id = text(&wait_delivery(&daemon, "nests", "delivered")["run_id"]).to_owned();
    assert_has(text(&daemon.wait_run(&id, "failed")["error"]), "bot may not run default/child");
    assert_eq!(daemon.get("/runs?workflow=default/child"), json!([]));

    apply(&site, &backend, &CONFIG.replace("default:parent:run", "default:*:run"));
    assert_has(site.fails(3, &["runs", "redrive", &id, "--as", "olga"]), "principal:bot:impersonate");
    daemon.post("/principals/bot/disable", json!({})).expect(200);
    assert_has(site.fails(1, &["runs", "redrive", &id]), "bot is disabled");
    daemon.post("/principals/bot/enable", json!({})).expect(200);
    site.ok(&["runs", "redrive", &id]);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], "bot");
    assert_eq!(daemon.get("/runs?workflow=default/child")[0]["principal"], "bot");

    let by_hand = daemon.wait_run(&daemon.start_run("default/parent", json!({"principal": "bot"})), "completed");
    assert_eq!(json!([by_hand["principal"], by_hand["output"]]), json!([null, null]));
}
