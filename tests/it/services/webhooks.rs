use super::providers::{Delivery, Webhook, github, unix_now};
use super::{metrics, run_ids};
use crate::support::*;

/// Base64 after its prefix, so that it suits every scheme.
const KEY: &str = "whsec_c2hhcmVkLXdpdGgtdGhlLXByb3ZpZGVy";
const OTHER_KEY: &str = "whsec_bm90LXNoYXJlZC13aXRoLWFueW9uZQ==";
const MAX_BODY_BYTES: usize = 25 << 20;

/// Each provider, and one of its event types.
const PROVIDERS: [(&str, &str); 8] = [
    ("github", "pull_request"),
    ("gitlab", "merge_request"),
    ("gitlab-token", "tag_push"),
    ("stripe", "invoice.paid"),
    ("shopify", "orders/create"),
    ("pagerduty", "incident.triggered"),
    ("standard-webhooks", "user.created"),
    ("hmac", "com.example.ping"),
];

/// A source named after each provider, with a workflow that takes only that provider's type and returns it.
fn every_provider() -> Site {
    let site = Site::new().env("HOOKWRIGHT_SECRET_KEY", KEY);
    for (provider, r#type) in PROVIDERS {
        let source = json!({"type": "webhook", "verify": provider.trim_end_matches("-token"), "secret": "${KEY}"});
        let step = json!({"name": "tell", "type": "pass", "input": ["{{$$.event.type}}", "{{$.note}}"]});
        let workflow = json!({"source": provider, "events": r#type, "steps": [step]});
        let config = json!({"sources": {provider: source}, "workflows": {provider: workflow}});
        site.write(&format!("config/{provider}.yaml"), config.to_string());
    }
    site
}

fn note<'a>(id: &'a str, r#type: &'a str) -> Delivery<'a> {
    Delivery::new(id, r#type, json!({"note": "café"}))
}

#[test]
fn every_scheme_starts_one_run_for_a_delivery_however_often_it_is_replayed() {
    let site = every_provider();
    let mut daemon = site.serve();
    let mut sent = Vec::new();
    for (provider, r#type) in PROVIDERS {
        let webhook = note("first", r#type).signed(provider, KEY);
        let run = daemon.wait_run(&webhook.start(&daemon, provider), "completed");
        assert_eq!(run["output"], json!([r#type, "café"]));
        sent.push((provider, r#type, webhook));
    }
    daemon = daemon.crash_and_restart();
    for (provider, r#type, webhook) in sent {
        let retry = Delivery { signed_at: unix_now() + 5, ..note("first", r#type) }.signed(provider, KEY);
        // A key of the sender's choice must not make a provider's delivery count as new.
        for again in [webhook.clone(), retry, webhook.with("Idempotency-Key", "fresh")] {
            let answer = again.send(&daemon, provider).expect(200);
            assert_eq!((&answer["duplicate"], &answer["runs"]), (&json!(true), &json!([])), "{provider}");
        }
        note("second", r#type).signed(provider, KEY).start(&daemon, provider);
    }
    assert_eq!(run_ids(&daemon).len(), 2 * PROVIDERS.len());
}

#[test]
fn an_unsigned_header_does_not_change_a_signed_type() {
    let site = every_provider();
    let daemon = site.serve();
    for (provider, r#type) in PROVIDERS.into_iter().filter(|(provider, _)| *provider != "hmac") {
        note("id", r#type).signed(provider, KEY).with("ce-type", "another").start(&daemon, provider);
    }
}

#[test]
fn a_bad_signature_a_stale_one_and_an_oversized_body_leave_nothing_behind() {
    let site = every_provider().env("HOOKWRIGHT_LIMITS__MAX_BODY_BYTES", 1000);
    let daemon = site.serve();
    for (provider, r#type) in PROVIDERS {
        let good = note("only", r#type).signed(provider, KEY);
        let mut bad =
            vec![note("only", r#type).signed(provider, OTHER_KEY), Webhook { headers: Vec::new(), ..good.clone() }];
        if provider != "gitlab-token" {
            bad.push(Webhook { body: good.body.replace("café", "tea"), ..good.clone() });
        }
        if matches!(provider, "gitlab" | "stripe" | "standard-webhooks") {
            let at = |offset| Delivery { signed_at: unix_now() + offset, ..note("only", r#type) };
            bad.extend([-400, 400].map(|offset| at(offset).signed(provider, KEY)));
        }
        for webhook in &bad {
            let answer = webhook.send(&daemon, provider);
            assert_eq!(answer.status, 401, "{webhook:?}");
            assert_lacks(answer.text, KEY);
        }
        let large = Delivery::new("only", r#type, json!({"note": "x".repeat(1000)})).signed(provider, KEY);
        assert_has(text(&large.send(&daemon, provider).expect(413)["detail"]), "limits.max_body_bytes");
        assert_has(metrics(&daemon), &format!("refused_webhooks_total{{source=\"{provider}\"}} {}\n", bad.len()));
    }
    assert_eq!(run_ids(&daemon), [""; 0]);
    assert_lacks(metrics(&daemon), "hookwright_events_total{");
    // None of them has used up the delivery's id.
    for (provider, r#type) in PROVIDERS {
        note("only", r#type).signed(provider, KEY).start(&daemon, provider);
    }
}

const GITHUB: &str = r#"
sources:
  github: { type: webhook, verify: github, secret: "${KEY}" }
  by-action: { type: webhook, verify: github, secret: "${KEY}", event_type: $.action }
  rotating: { type: webhook, verify: github, secret: "${ROTATING}" }
  app: { type: event, public: true }
workflows:
  all: { source: github, steps: [{ name: keep, type: pass }] }
  opened: { source: by-action, events: [opened], steps: [{ name: keep, type: pass }] }
"#;

fn github_site() -> Site {
    let site = Site::new().env("HOOKWRIGHT_SECRET_KEY", KEY);
    site.write("config/main.yaml", GITHUB);
    site
}

#[test]
fn a_body_is_json_or_githubs_form_and_as_large_as_github_sends() {
    let site = github_site();
    let daemon = site.serve();
    let payload = json!({"title": "1 + 1 & café"});
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload.to_string()).finish();
    let form = github(KEY, "form", "issues", form).with("Content-Type", "application/x-www-form-urlencoded");
    assert_eq!(daemon.wait_run(&form.start(&daemon, "github"), "completed")["output"], payload);

    let broken = github(KEY, "broken", "issues", "{\"title\":".into()).send(&daemon, "github");
    assert_has(text(&broken.expect(400)["detail"]), "not valid JSON");
    let padded = |length: usize| github(KEY, "large", "push", format!("{{}}{}", " ".repeat(length - 2)));
    padded(MAX_BODY_BYTES + 1).send(&daemon, "github").expect(413);
    assert_eq!(run_ids(&daemon).len(), 1);
    padded(MAX_BODY_BYTES).start(&daemon, "github");
}

#[test]
fn a_source_can_take_the_type_from_the_payload() {
    let site = github_site();
    let daemon = site.serve();
    let action = |action: &str| Delivery::new(action, "issues", json!({"action": action})).signed("github", KEY);
    assert_eq!(action("closed").send(&daemon, "by-action").expect(200)["runs"], json!([]));
    assert_eq!(daemon.wait_run(&action("opened").start(&daemon, "by-action"), "completed")["event_type"], "opened");
    action("a\ttab").send(&daemon, "by-action").expect(400);
}

#[test]
fn each_route_serves_only_its_own_type_of_source() {
    let site = github_site();
    let daemon = site.serve();
    daemon.post("/events/github/push", json!({})).expect(404);
    for source in ["app", "missing"] {
        note("id", "push").signed("github", KEY).send(&daemon, source).expect(404);
    }
    assert_eq!(run_ids(&daemon), [""; 0]);
}

#[test]
fn a_secret_that_is_not_set_asks_for_a_retry_and_a_new_value_counts_at_once() {
    let site = github_site();
    let daemon = site.serve();
    let status = |key| note("id", "push").signed("github", key).send(&daemon, "rotating").status;
    assert_eq!((status(KEY), status("")), (503, 503));
    assert_has(daemon.log(), "hookwright secret set ROTATING");
    for (new, old) in [(KEY, OTHER_KEY), (OTHER_KEY, KEY)] {
        site.run_with_input(&["secret", "set", "ROTATING"], format!("{new}\n")).exits(0);
        assert_eq!((status(new), status(old)), (200, 401));
    }
}

#[test]
fn the_largest_push_that_github_sends_goes_through_a_run_even_to_an_address_with_a_final_slash() {
    let backend = Backend::start();
    let config = r#"
sources:
  github: { type: webhook, verify: github, secret: "${KEY}" }
  other: { type: webhook, verify: hmac, secret: "${KEY}" }
workflows:
  w: { source: github, steps: [{ name: a, url: BACKEND/a }, { name: b, url: BACKEND/b, input: "{{$.ref}}" }] }
"#;
    let site = Site::with_config(config, &backend).env("HOOKWRIGHT_SECRET_KEY", KEY);
    let daemon = site.serve();
    let push = github(KEY, "large", "push", format!(r#"{{"ref":"main","x":"{}"}}"#, "x".repeat(MAX_BODY_BYTES - 21)));
    push.send(&daemon, "other").expect(413);
    push.start(&daemon, "github/");
    assert_eq!(backend.wait("/b", 1)[0].json(), "main");
}
