//! A real Alertmanager as the sender.

use std::process::{Child, Stdio};

use super::*;
use crate::support::daemon::HTTP;

const CONFIG: &str = r#"
sources:
  alerts: { type: webhook, verify: token, secret: "${KEY}", split: "{{ input.alerts }}", event_type: input.status }
workflows:
  incident:
    source: alerts
    events: firing
    dedupe: { key: "{{ input.fingerprint }}", window: 1h }
    cancel_on: [{ source: alerts, events: resolved, match: incoming.fingerprint == input.fingerprint }]
    steps:
      - { name: page, url: "BACKEND/page/{{ input.labels.host }}" }
      - { name: escalate, type: wait, seconds: 1h }
    finally: [{ name: close, url: "BACKEND/close/{{ input.labels.host }}" }]
"#;
const KEY: &str = "shared-with-alertmanager";

struct Alertmanager {
    child: Child,
    url: String,
}

impl Alertmanager {
    /// It tells each of the receivers of every alert, and reminds them every second.
    fn start(site: &Site, receivers: Value) -> Self {
        let route = json!({"receiver": "all", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"});
        site.write(
            "alertmanager.yml",
            json!({"route": route, "receivers": [{"name": "all", "webhook_configs": receivers}]}).to_string(),
        );
        let address = format!("127.0.0.1:{}", free_port());
        let arguments = [
            "--config.file=alertmanager.yml",
            "--storage.path=alertmanager",
            "--cluster.listen-address=",
            "--web.listen-address",
            &address,
        ];
        let child = site.program("prometheus-alertmanager", &arguments).stderr(Stdio::null()).spawn().unwrap();
        let started = Self { child, url: format!("http://{address}") };
        wait_until("Alertmanager", || {
            HTTP.get(format!("{}/-/ready", started.url)).send().is_ok_and(|it| it.status().is_success())
        });
        started
    }

    fn tell(&self, alerts: Value) {
        assert_eq!(Answer::to(HTTP.post(format!("{}/api/v2/alerts", self.url)).json(&alerts)).status, 200);
    }
}

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn alertmanager_starts_one_run_for_each_alert_and_cancels_it_when_that_resolves() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend).env("HOOKWRIGHT_SECRET_KEY", KEY);
    let daemon = site.serve();
    let receiver = |http_config| json!({"url": format!("{}/webhooks/alerts", daemon.url), "http_config": http_config});
    let proofs = [
        json!({"authorization": {"credentials": KEY}}),
        json!({"basic_auth": {"username": "alertmanager", "password": KEY}}),
    ];
    let alertmanager = Alertmanager::start(&site, proofs.map(receiver).into());
    let labels = |host| json!({"alertname": "DiskFull", "host": host});
    alertmanager.tell(json!([{"labels": labels("a")}, {"labels": labels("b")}]));
    let [a, b] = ["/page/a", "/page/b"].map(|path| backend.wait(path, 1)[0].header("x-hookwright-run").to_owned());
    wait_until("reminders", || items(&daemon.get("/events?unmatched=true")).len() >= 6);

    alertmanager.tell(json!([{"labels": labels("a"), "endsAt": jiff::Timestamp::now().to_string()}]));
    daemon.wait_run(&a, "cancelled");
    daemon.wait_run(&b, "paused");
    assert_eq!((items(&daemon.get("/runs")).len(), backend.count("/close/a")), (2, 1));
    assert_eq!(daemon.get("/events/refused"), json!([]));
}
