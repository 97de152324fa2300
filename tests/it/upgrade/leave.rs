//! Starts one of everything, and leaves it in mid-flight.

use std::path::Path;

use super::{FILES, HandedOut, NOTES, PASSWORD, SHIP_KEY, STORE, calling, send_order, waits};
use crate::support::{Backend, Daemon, Gate, Reply, Site, json, text, wait_for};

/// Copies the store as a crash would leave it.
pub fn write_fixture(folder: &Path) {
    let backend = Backend::start();
    let site = calling(Site::on_sqlite(), &backend);
    let (_daemon, handed_out) = leave(&site, &backend);
    site.ok(&["backup", folder.join(STORE.0).to_str().unwrap()]);
    for (name, place) in FILES.into_iter().filter(|file| *file != STORE) {
        std::fs::copy(site.path(place), folder.join(name)).unwrap();
    }
    std::fs::write(folder.join(NOTES), format!("{:#}\n", json!(handed_out))).unwrap();
}

pub fn leave<'a>(site: &'a Site, backend: &Backend) -> (Daemon<'a>, HandedOut) {
    let (never, has_waits) = (Gate::default(), site.ok(&["--version"]).trim() != "hookwright 0.1.0");
    let held = never.clone();
    backend.on("/login", |_| Reply::json(json!({"password": PASSWORD})));
    backend.on("/pay", |_| Reply::text(402, "declined"));
    backend.on("/item", move |request| {
        let reply = Reply::json(json!(format!("{} before", request.body)));
        if request.json().as_u64() <= Some(2) { reply } else { reply.after(&held) }
    });
    site.write("config/main.yaml", include_str!("config.yaml"));
    if has_waits {
        site.write(waits::CONFIG.1, include_str!("waits.yaml"));
    }
    site.run_with_input(&["secret", "set", "SHIP_KEY"], SHIP_KEY).exits(0);
    let daemon = site.serve();
    let api_token = site.token("release-lead");
    site.ok(&["hook", "update", "muted", "--disable"]);
    site.ok(&["principal", "disable", "on-call"]);

    let [parent, queued] = ["first", "second"].map(|key| text(&send_order(&daemon, &api_token, key)["runs"][0]).into());
    let at_gate = text(&daemon.wait_runs("default/review", "paused", 1)[0]["id"]).into();

    let asleep = daemon.start_run("default/sleep", json!({"until": "3000-01-01T00:00:00Z"}));
    let at_callback = text(&daemon.wait_runs("default/scan", "paused", 1)[0]["id"]).into();
    let notice = backend.requests("/scan")[0].json();

    let failed = daemon.start_run("default/charge", json!({"amount": 7}));
    let dead = wait_for("a dead delivery", || daemon.get("/hooks/pager/deliveries?status=dead").get(0).cloned());

    // Items 3 and 4 start only once 1 and 2 are saved, and 5 is still held back.
    let in_map = daemon.start_run("default/pack", json!({"items": [1, 2, 3, 4, 5]}));
    let in_flight = backend.wait("/item", 4).into_iter().filter(|request| request.json().as_u64() > Some(2));

    let runs = [
        ("parent", parent),
        ("queued", queued),
        ("at_gate", at_gate),
        ("asleep", asleep),
        ("at_callback", at_callback),
        ("failed", failed),
        ("in_map", in_map),
    ];
    let handed_out = HandedOut {
        waits: has_waits.then(|| waits::leave(site, &daemon, backend, &never)),
        revision: daemon.get("/revisions")[0]["revision"].as_u64().unwrap(),
        runs: runs.into_iter().map(|(state, id)| (state.into(), id)).collect(),
        dead_delivery: text(&dead["id"]).into(),
        api_token,
        run_token: text(&notice["payload"]).into(),
        callback_token: text(&notice["callback_token"]).into(),
        idempotency_keys: in_flight.map(|it| (it.body.clone(), it.header("idempotency-key").into())).collect(),
    };
    (daemon, handed_out)
}
