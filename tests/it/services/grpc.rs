use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tonic::{Code, Status};

use super::run;
use crate::support::grpc_server::{Call, GrpcServer, ORDERS_PROTO};
use crate::support::*;

const CONFIG: &str = r#"
sources:
  app: { type: event }
handlers:
  typed:
    { source: app, events: typed, type: grpc, url: SERVER, proto: api/orders.proto, rpc: shop.v1.Orders/Place,
      transform: { item: "{{$.name}}" } }
  plain: { source: app, events: plain, type: grpc, url: SERVER, retry: { interval: 10ms } }
workflows:
  place:
    steps:
      - &place
        name: place
        type: grpc
        url: SERVER
        proto: api/orders.proto
        rpc: shop.v1.Orders/Place
        headers: { Authorization: "Bearer ${TOKEN}" }
        retry: { max: 1 }
  hurried: { steps: [{ <<: *place, timeout: 200ms }] }
  gated: { steps: [{ <<: *place, requires_approval: true }] }
  deliver: { steps: [{ name: tell, type: grpc, url: SERVER, retry: { max: 1 } }] }
"#;

fn site_for(url: &str) -> Site {
    let site = Site::new().env("HOOKWRIGHT_SECRET_TOKEN", "grpc-token");
    site.write("config/main.yaml", CONFIG.replace("SERVER", url));
    site.write("config/api/orders.proto", ORDERS_PROTO);
    site
}

fn accept(call: &Call) -> Result<Value, Status> {
    Ok(match &*call.method {
        "shop.v1.Orders/Place" => json!({"order_id": call.request["order_id"], "accepted": true}),
        _ => json!({"success": true, "message": "thanks"}),
    })
}

/// Both forms, as steps and as handlers.
fn check_both_forms(daemon: &Daemon, server: &GrpcServer) {
    let last = || server.calls().pop().unwrap();
    let placed = run(daemon, "place", json!({"orderId": i64::MAX, "item": "café", "unknown": 1}), "completed");
    assert_eq!(placed["output"], json!({"orderId": i64::MAX, "accepted": true, "note": ""}));
    let Call { request, metadata, .. } = last();
    assert_eq!(request, json!({"order_id": i64::MAX, "item": "café"}));
    assert_eq!((&*metadata["authorization"], &*metadata["grpc-timeout"]), ("Bearer grpc-token", "30000m"));
    assert_eq!(placed["id"], metadata["x-hookwright-run"]);

    daemon.wait_run(&daemon.send("app", "typed", json!({"name": "tea"})), "completed");
    assert_eq!(last().request, json!({"order_id": 0, "item": "tea"}));

    let told = run(daemon, "deliver", json!({"a": 1}), "completed");
    assert_eq!(told["output"], json!({"success": true, "message": "thanks"}));
    assert_eq!(last().request["payload"], r#"{"a":1}"#);

    let accepted = daemon.post("/events/app/plain", json!([2])).expect(202);
    daemon.wait_run(text(&accepted["runs"][0]), "completed");
    let Call { method, request, metadata } = last();
    assert_eq!(method, "qhook.v1.EventReceiver/Deliver");
    let expected = json!({
        "event_id": accepted["event_id"], "event_type": "plain", "handler": "plain", "payload": "[2]", "attempt": 1,
        "metadata": {"run_id": accepted["runs"][0], "step": "deliver", "idempotency_key": metadata["idempotency-key"]},
    });
    assert_eq!(request, expected);
}

#[test]
fn steps_and_handlers_call_a_declared_method_or_qhooks() {
    let server = GrpcServer::start(ORDERS_PROTO, accept);
    check_both_forms(&site_for(&server.url).serve(), &server);
}

#[test]
fn over_tls_they_do_so_once_the_authority_is_trusted() {
    let server = GrpcServer::start_tls(ORDERS_PROTO, accept);
    let site = site_for(&server.url);
    let refused = run(&site.serve(), "place", json!({}), "failed");
    assert_eq!((&refused["error_type"], server.calls().len()), (&json!("network"), 0));
    assert_has(text(&refused["error"]), "certificate");

    site.write("ca.pem", server.ca_pem.as_ref().unwrap());
    site.write("hookwright.toml", "[steps]\nca_file = 'ca.pem'");
    check_both_forms(&site.serve(), &server);
}

#[test]
fn failures_fall_into_the_error_types() {
    let server = GrpcServer::start(ORDERS_PROTO, |call: &Call| match call.request["item"].as_str() {
        Some("slow") => {
            std::thread::sleep(Duration::from_secs(5));
            accept(call)
        }
        Some("large") => Ok(json!({"note": "x".repeat(1000)})),
        Some(_) => {
            let code = Code::from(call.request["order_id"].as_i64().unwrap() as i32);
            Err(Status::new(code, format!("no café for {}", call.metadata["authorization"])))
        }
        None => Ok(json!({"success": false, "message": "not today"})),
    });
    let site = site_for(&server.url).env("HOOKWRIGHT_LIMITS__MAX_BODY_BYTES", 1000);
    let daemon = site.serve();
    let code = |code: Code| json!({"order_id": code as i32});
    for (workflow, input, r#type, status, error) in [
        ("place", code(Code::NotFound), "4xx", Some(404), "gRPC NOT_FOUND: no café for Bearer [REDACTED]"),
        ("place", code(Code::Unavailable), "5xx", Some(503), "gRPC UNAVAILABLE"),
        ("place", code(Code::DeadlineExceeded), "5xx", Some(504), "gRPC DEADLINE_EXCEEDED"),
        ("place", json!({"item": "large"}), "data", None, "limits.max_body_bytes"),
        ("place", json!({"order_id": "seven"}), "data", None, "does not fit shop.v1.Order at order_id"),
        ("hurried", json!({"item": "slow"}), "timeout", None, "within 200ms"),
        ("deliver", json!({}), "5xx", Some(500), "not today"),
    ] {
        let failed = run(&daemon, workflow, input, "failed");
        assert_has(text(&failed["error"]), error);
        assert_eq!((&failed["error_type"], &failed["error_status"]), (&json!(r#type), &json!(status)), "{error}");
    }
}

#[test]
fn a_retry_keeps_its_key_and_counts_its_attempts() {
    let seen = AtomicU32::new(0);
    let server = GrpcServer::start(ORDERS_PROTO, move |_: &Call| match seen.fetch_add(1, Ordering::Relaxed) {
        0 => Err(Status::unavailable("starting")),
        earlier => Ok(json!({"success": earlier > 1})),
    });
    let site = site_for(&server.url);
    let daemon = site.serve();
    daemon.wait_run(&daemon.send("app", "plain", json!({})), "completed");
    let calls = server.calls();
    assert_eq!(calls.iter().map(|call| call.request["attempt"].clone()).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(calls.iter().all(|call| call.metadata["idempotency-key"] == calls[0].metadata["idempotency-key"]));
}

#[test]
fn a_server_that_speaks_no_grpc_is_a_network_error() {
    let backend = Backend::start();
    assert_eq!(run(&site_for(&backend.url).serve(), "place", json!({}), "failed")["error_type"], "network");
}

#[test]
fn a_run_keeps_the_proto_file_that_it_started_with() {
    let server = GrpcServer::start(ORDERS_PROTO, accept);
    let site = site_for(&server.url);
    let mut daemon = site.serve();
    let old = run(&daemon, "gated", json!({"item": "tea"}), "paused");
    site.write("config/api/orders.proto", ORDERS_PROTO.replace("accepted", "taken"));
    daemon.wait_status("the new file to be applied", |status| status["applied"]["revision"] == 2);
    daemon = daemon.crash_and_restart();
    assert_eq!(run(&daemon, "place", json!({}), "completed")["output"]["taken"], true);
    site.ok(&["runs", "approve", text(&old["id"])]);
    assert_eq!(daemon.wait_run(text(&old["id"]), "completed")["output"]["accepted"], true);
}

const STOCK_PROTO: &str = r#"syntax = "proto3";
package stock.v1;
import "google/protobuf/struct.proto";
message Line { string sku = 1; double unit_price = 2; }
message Request {
  bool dry_run = 1; repeated Line lines = 2; map<string, Line> by_shop = 3; google.protobuf.Struct extra = 4;
  double id = 5;
}
service Stock { rpc Reserve(Request) returns (Request); }
"#;
const RESERVE: &str = "type: grpc, url: SERVER, proto: proto/api/v1/api.proto, rpc: stock.v1.Stock/Reserve";

/// With imports that are relative to `proto/`.
fn stock_site(yaml: &str, url: &str) -> Site {
    let site = Site::new();
    site.write("config/proto/api/v1/api.proto", "syntax = 'proto3'; import 'stock/v1/stock.proto';");
    site.write("config/proto/stock/v1/stock.proto", STOCK_PROTO);
    site.write("config/main.yaml", yaml.replace("RESERVE", RESERVE).replace("SERVER", url));
    site
}

#[test]
fn a_whole_number_stays_whole_and_one_that_would_be_rounded_is_not_sent() {
    let (server, backend) = (GrpcServer::start(STOCK_PROTO, |call: &Call| Ok(call.request.clone())), Backend::start());
    let yaml = "workflows: { flow: { steps: [{ name: a, RESERVE, result_path: $.got },
        { name: b, url: 'BACKEND/orders/{{$.got.id}}/{{$.got.extra.line}}' }] } }";
    let site = stock_site(&yaml.replace("BACKEND", &backend.url), &server.url);
    let daemon = site.serve();
    run(&daemon, "flow", json!({"id": 42, "extra": {"line": 7}}), "completed");
    assert_eq!(backend.requests("/orders/42/7").len(), 1);

    let failed = run(&daemon, "flow", json!({"extra": {"line": 9007199254740993_u64}}), "failed");
    assert_has(text(&failed["error"]), "at extra.line: a double cannot hold");
    assert_eq!((&failed["error_type"], server.calls().len()), (&json!("data"), 1));
}

#[test]
fn a_field_that_is_written_out_must_be_in_the_message() {
    let step = "workflows: { flow: { steps: [{ name: a, RESERVE,\n  input: X }] } }";
    let handler = "sources: { app: { type: event } }\nhandlers: { h: { source: app, RESERVE, transform: X } }";
    let validate = |yaml: &str, input| {
        stock_site(&yaml.replace('X', input), "http://h").run(&["validate", "config", "--format", "json"])
    };
    for (input, said) in [
        ("{ dry_rum: true }", r#"stock.v1.Request: unknown field "dry_rum"; did you mean "dry_run"?"#),
        ("{ dryRum: '{{$.dry}}' }", r#"did you mean "dryRun"?"#),
        (r#"'{"lines": [{"skew": {{$.sku}}}]}'"#, r#"stock.v1.Line: unknown field "skew"; did you mean "sku"?"#),
        ("{ by_shop: { '{{$.shop}}': { colour: red } } }", r#""colour"; use one of sku, unit_price"#),
        ("{ id: 9007199254740993 }", "id does not fit the request: a double cannot hold"),
    ] {
        for yaml in [step, handler] {
            assert_has(text(&validate(yaml, input).exits(1).json()["errors"][0]["message"]), said);
        }
    }
    let nested = validate(step, "{ lines: [{ sku: a }, { skew: b }] }").json();
    assert_eq!([&nested["errors"][0]["line"], &nested["errors"][0]["column"]], [2, 34]);
    for input in [
        "{ dryRun: true, lines: [{ unit_price: 1.50 }, '{{$.line}}'], by_shop: { any: '{{$}}' }, extra: { a: { b: 1 } } }",
        "{ '{{$.field}}': 1 }",
        "'{{$}}'",
    ] {
        validate(step, input).exits(0);
    }
}
