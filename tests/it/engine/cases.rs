//! Runs that need nobody's help, written as data in `cases/`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    steps: Value,
    params: Option<Value>,
    finally: Option<Value>,
    #[serde(default)]
    input: Value,
    /// Fields of the ended run, which must be equal. It must have completed unless `error` is set.
    #[serde(default)]
    expect: BTreeMap<String, Value>,
    /// Part of the failed run's error.
    error: Option<String>,
    /// The steps that were started.
    path: Option<Vec<String>>,
    history: Option<String>,
    /// The bodies that the backend got, in order.
    sent: Option<Vec<Value>>,
    /// Their paths.
    requested: Option<Vec<String>>,
    /// How many requests it got.
    calls: Option<usize>,
}

impl Case {
    fn faults(&self, run: &Value, calls: &[Request]) -> Vec<String> {
        let mut faults = Vec::new();
        let mut compare = |what: &str, actual: Value, expected: Value| {
            if !expected.is_null() && actual != expected {
                faults.push(format!("{what} is {actual}, not {expected}"));
            }
        };
        let history = history(run);
        let started: Vec<&str> = history.iter().filter_map(|event| event.strip_suffix(":started")).collect();
        let status = if self.error.is_some() { "failed" } else { "completed" };
        compare("the status", run["status"].clone(), status.into());
        compare("the input", run["input"].clone(), self.input.clone());
        compare("the path", json!(started), json!(self.path));
        compare("the history", history.join(" ").into(), json!(self.history));
        compare("the number of calls", calls.len().into(), json!(self.calls));
        compare("what was requested", json!(paths(calls)), json!(self.requested));
        if let Some(sent) = &self.sent {
            compare("what was sent", calls.iter().map(Request::json).collect(), json!(sent));
        }
        for (field, expected) in &self.expect {
            compare(field, json!([run[field]]), json!([expected]));
        }
        let ids = items(&run["events"]).iter().map(|event| event["id"].clone());
        compare("the numbering of events", ids.collect(), (1..=history.len()).collect());
        if !run["error"].as_str().unwrap_or_default().contains(self.error.as_deref().unwrap_or_default())
            || run["error"].is_null() != self.error.is_none()
        {
            faults.push(format!("the error is {}", run["error"]));
        }
        faults
    }
}

fn check(table: &str) {
    let cases: BTreeMap<String, Case> = serde_yaml::from_str(table).unwrap();
    let workflow = |case: &Case| {
        let fields =
            [("steps", Some(&case.steps)), ("params", case.params.as_ref()), ("finally", case.finally.as_ref())];
        Value::from_iter(fields.into_iter().filter_map(|(name, value)| Some((name, value?.clone()))))
    };
    let workflows: BTreeMap<&String, Value> = cases.iter().map(|(name, case)| (name, workflow(case))).collect();
    let config = json!({"workflows": workflows}).to_string();
    // The port is ours, and refuses connections since it does not listen.
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (site, backend) = set_up(&config.replace("NOBODY", &format!("http://{}", deaf.local_addr().unwrap())));
    let daemon = site.serve();
    let start = |(name, case): (&String, &Case)| daemon.start_run(&format!("default/{name}"), case.input.clone());
    let ids: Vec<String> = cases.iter().map(start).collect();
    let mut faults = Vec::new();
    for ((name, case), id) in cases.iter().zip(ids) {
        let run = wait_for(name, || Some(daemon.get(&format!("/runs/{id}"))).filter(|run| !run["ended_at"].is_null()));
        faults.extend(case.faults(&run, &calls_of(&backend, &id)).iter().map(|fault| format!("{name}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    check_replay(&site);
}

/// Each run goes the same way again on a definition that differs only in its description.
fn check_replay(site: &Site) {
    let mut config: Value = serde_json::from_str(&site.read("config/main.yaml")).unwrap();
    config["workflows"].as_object_mut().unwrap().values_mut().for_each(|it| it["description"] = "edited".into());
    site.write("next/main.yaml", config.to_string());
    let plan = site.json(&["plan", "next", "--replay", "1h"]);
    // No call is on record where a secret was missing, and a replay has a stand-in for each.
    let lacks_a_secret =
        |it: &Value| config["workflows"][&text(&it["workflow"])["default/".len()..]].to_string().contains("${UNSET}");
    let is_same = |it: &Value| it["same"] != 0 && it["examples"] == json!([]);
    let others = Vec::from_iter(items(&plan["replayed_runs"]).iter().filter(|it| !is_same(it) && !lacks_a_secret(it)));
    assert!(others.is_empty(), "{:#}", json!(others));
    assert_eq!(items(&plan["replayed_runs"]).len(), items(&plan["changes"]).len());
    assert_eq!(plan["reach"], json!([]));
}

#[test]
fn data_flows_through_input_result_path_and_output() {
    check(include_str!("cases/data.yaml"));
}

#[test]
fn runs_take_the_declared_path() {
    check(include_str!("cases/flow.yaml"));
}

#[test]
fn failures_are_retried_then_caught_then_left_to_on_failure() {
    check(include_str!("cases/failures.yaml"));
}

#[test]
fn parallel_and_map_gather_their_results() {
    check(include_str!("cases/fan_out.yaml"));
}

#[test]
fn expressions_compute_and_decide() {
    check(include_str!("cases/expressions.yaml"));
}

#[test]
fn a_call_judges_its_own_answer() {
    check(include_str!("cases/terms.yaml"));
}

#[test]
fn groups_branches_and_items_run_bodies() {
    check(include_str!("cases/bodies.yaml"));
}

#[test]
fn undos_and_finally_run_in_their_order() {
    check(include_str!("cases/cleanup.yaml"));
}
