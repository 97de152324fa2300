//! Playing a thousand finished runs on a changed definition.

use crate::load::{CONNECTIONS, Rig};
use crate::support::{Site, items, json, wait_until};
use crate::{median, millis_of, report};

const RUNS: usize = 1000;
/// Seven calls, of which three are a map's and one is a child's, a choice, and an event to wait for.
const CONFIG: &str = r#"
sources: { app: { type: event } }
connections: { shop: { url: SINK, auth: { type: bearer, token: "${SHOP}" } } }
workflows:
  fulfil:
    source: app
    events: [order]
    steps:
      - name: charge
        connection: shop
        url: /charge
        input: { order: "{{ input.id }}", cents: "{{ input.cents }}", customer: "{{ input.customer }}" }
      - { name: paid, type: await, source: app, events: [paid], match: incoming.id == input.id }
      - { name: route, type: choice, choices: [{ when: input.cents > 900000, goto: flag }], default: reserve }
      - { name: flag, type: pass }
      - { name: reserve, type: map, items: "{{ input.lines }}", connection: shop, url: "/reserve", input: "{{ item }}" }
      - { name: ship, type: workflow, workflow: ship, input: { order: "{{ input.id }}" } }
      - { name: mail, url: SINK/mail, input: { to: "{{ input.customer.email }}", text: "Order {{ input.id }} has left" } }
    finally: [{ name: last, url: SINK/last, input: { outcome: "{{ outcome }}" } }]
  ship: { steps: [{ name: book, connection: shop, url: /book }] }
"#;

pub fn measure() {
    let (rig, site) = (Rig::start(), Site::new().env("HOOKWRIGHT_SECRET_SHOP", "the-key-of-the-shop"));
    rig.configure(&site, "shop", CONFIG);
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve_with(&[]);
    rig.send_each((&[&daemon], CONNECTIONS), RUNS, false, |id| {
        let customer = json!({"name": format!("Customer {id}"), "email": "c@example.com"});
        let lines = [1, 2, 3].map(|line| json!({"sku": format!("sku-{}", id + line), "count": line}));
        let order = json!({"id": id, "cents": 100 * id, "customer": customer, "lines": lines});
        [("order".into(), order.to_string()), ("paid".into(), json!({"id": id}).to_string())]
    });
    rig.take("/last", RUNS);
    wait_until("the runs to end", || items(&daemon.get("/runs?status=running&limit=1")).is_empty());
    rig.configure(&site, "shop", &CONFIG.replace("900000", "50000"));
    let replay = || {
        let runs = &site.json(&["plan", "config", "--replay", "1h"])["replayed_runs"][0];
        let [same, different] = ["same", "different"].map(|count| runs[count].as_u64().unwrap() as usize);
        assert!(same + different == RUNS && same.min(different) > RUNS / 3, "{runs:#}");
    };
    report(
        "a plan that replays 1,000 runs, each with 7 calls and a child",
        median([(); 3].map(|()| millis_of(replay))) / 1000.0,
        "s",
    );
}
