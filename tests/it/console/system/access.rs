//! Every page on every width, in both colour schemes, and by keyboard alone.
//!
//! `PICTURES=FOLDER` saves a picture of each. The manual's is `busy-deploy-1280-light.png`.

use super::super::lists::order;
use super::super::shop;
use super::browser::Browser;
use super::{ENTER, TAB, open_as, run_until, team};
use crate::git::repository::{BROKEN, sync};
use crate::support::{Site, Value, json, text, wait_until};
use crate::teams::two_teams;

const LISTS: [&str; 12] = [
    "",
    "runs",
    "approvals",
    "workflows",
    "events",
    "events/refused",
    "events/send",
    "connections",
    "hooks",
    "dead-deliveries",
    "revisions",
    "refusals",
];
/// What sticks out of the page or of its card, is cut off, has shrunk, or has a short word broken over two lines.
const LAYOUT_FAULTS: &str = r"(() => {
    const faults = [...document.querySelectorAll('html, .card, .panel, nav')].filter(it => it.scrollWidth > it.clientWidth + 1);
    faults.push(...[...document.querySelectorAll('.flow svg')].filter(it => it.clientWidth < it.viewBox.baseVal.width));
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
    while (texts.nextNode()) {
        const node = texts.currentNode;
        if (node.parentElement.closest('pre, code, svg, .id, details:not([open]) > :not(summary)')) continue;
        for (const word of node.data.matchAll(/(?<=^| )[A-Za-z]{2,12}(?= |$)/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) faults.push(node.parentElement);
        }
    }
    return faults.map(it => it.outerHTML.slice(0, 120));
})()";
const SERIOUS_VIOLATIONS: &str = "axe.run({ resultTypes: ['violations'] }).then(({ violations }) => violations
    .filter(it => ['serious', 'critical'].includes(it.impact))
    .map(it => `${it.id}: ${it.nodes[0].html.slice(0, 160)} ${it.nodes[0].failureSummary}`))";

/// Of the page that is open.
fn faults(browser: &Browser, name: &str) -> Vec<String> {
    let axe = std::fs::read_to_string(std::env::var_os("AXE_JS").expect("set AXE_JS to the path of axe.min.js"));
    browser.evaluate(&format!("(function () {{ {} }}).call(window)", axe.unwrap()));
    browser.move_to((0, 0));
    browser.evaluate("document.getAnimations().forEach(it => it.cancel())");
    let mut found = Vec::new();
    for (width, colours) in [(320, "dark"), (800, "light"), (901, "dark"), (1280, "light")] {
        browser.resize(width);
        browser.prefer(colours);
        for check in [LAYOUT_FAULTS].into_iter().chain([320, 1280].contains(&width).then_some(SERIOUS_VIOLATIONS)) {
            let faults = browser.evaluate(check);
            found.extend(
                faults.as_array().unwrap().iter().map(|it| format!("{name}, {width} px, {colours}: {}", text(it))),
            );
        }
        if let Some(folder) = std::env::var_os("PICTURES") {
            let file = format!("{}-{width}-{colours}.png", name.replace('/', "-"));
            std::fs::write(std::path::Path::new(&folder).join(file), browser.picture()).unwrap();
        }
    }
    found
}

#[test]
fn every_empty_page_fits_and_has_no_serious_violation() {
    let site = Site::new();
    let daemon = site.serve_with(&[]);
    let browser = Browser::start(&site);
    browser.open(&daemon.url);
    let mut found = faults(&browser, "sign-in");
    super::sign_in(&browser, &daemon, "owner");
    for list in LISTS.into_iter().chain(["nowhere", "runs/selection?action=cancel"]) {
        browser.open(&format!("{}/ui/{list}", daemon.url));
        found.extend(faults(&browser, &format!("empty-{}", list.split('?').next().unwrap())));
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn every_busy_page_fits_and_has_no_serious_violation() {
    let (backend, site) = shop();
    let _third = backend.hold("/prices/3");
    let daemon = site.serve();
    let orders = [50, 50, 500, 50, 500].map(|cents| order(&daemon, 4100 + cents, cents, "eu"));
    let deploy = |commit| {
        let run = daemon.send("github", "push", json!({"ref": "refs/heads/main", "after": commit}));
        daemon.wait_run(&run, "paused");
        daemon.call_as(
            &site.token("on-call"),
            http::Method::POST,
            &format!("/runs/{run}/approve"),
            Some(&json!({"reason": "staging looks good"})),
        );
        daemon.wait_run(&run, "failed");
        wait_until("the hook", || daemon.get(&format!("/runs/{run}"))["deliveries"][0]["attempts"] == 1);
        run
    };
    let failed = deploy("77ab3d2");
    daemon.post("/principals/bot/disable", json!({})).expect(200);
    deploy("90c1e5f");
    daemon.post("/principals/bot/enable", json!({})).expect(200);
    daemon.post("/connections/deployer/pause", json!({})).expect(200);
    daemon.send("github", "push", json!({"after": "c04d11e"}));
    let gate = run_until(&daemon, "shop/refund", json!({"order": 4150}), "paused");
    let [map, queued] = [(); 2].map(|()| daemon.start_run("shop/restock", json!({})));
    let event = daemon.post("/events/app/order.placed", json!({"id": 4, "cents": 0})).expect(202)["event_id"].take();
    daemon.post("/events/ap/order.placed", json!({})).expect(404);
    daemon.call_as(&daemon.token_for("ada"), http::Method::GET, "/status", None).expect(403);

    let browser = open_as(&site, &daemon, "on-call", &daemon.url, true);
    let runs = [("deploy", &failed), ("order", &orders[2]), ("gate", &gate), ("map", &map), ("queued", &queued)];
    let others = [
        ("calls", format!("runs/{failed}/calls?failed=true")),
        ("selection", "runs/selection?action=redrive&scope=all".into()),
        ("event", format!("events/{}", text(&event))),
    ];
    let plain =
        ["workflows/shop/order", "workflows/shop/refund", "hooks/tell-the-team", "hooks/page-on-call", "revisions/1"];
    let pages = LISTS.into_iter().chain(plain).map(|path| (path, path.to_owned()));
    let mut found = Vec::new();
    for (name, path) in pages.chain(runs.map(|(name, id)| (name, format!("runs/{id}")))).chain(others) {
        browser.open(&format!("{}/ui/{path}", daemon.url));
        if name == "order" {
            browser.evaluate("document.querySelectorAll('details.way').forEach(it => it.open = true)");
        }
        found.extend(faults(&browser, &format!("busy-{name}")));
    }
    browser.press("Replay…");
    browser.wait_to_see("Nothing to start");
    found.extend(faults(&browser, "busy-replay"));
    browser.open(&format!("{}/ui/runs/{gate}", daemon.url));
    browser.press("Approve");
    browser.press("Cancel run");
    found.extend(faults(&browser, "busy-question"));
    assert_eq!(found, [""; 0]);
}

#[test]
fn the_pages_of_trees_fit_and_have_no_serious_violation() {
    let repo = two_teams();
    let daemon = repo.follow();
    repo.commit("lead", &[("teams/south/b.yaml", BROKEN.1)]);
    sync(&daemon);
    let browser = open_as(&repo, &daemon, "owner", &daemon.url, true);
    let mut found = Vec::new();
    for page in ["", "trees", "trees/root", "trees/north", "trees/south", "revisions"] {
        browser.open(&format!("{}/ui/{page}", daemon.url));
        found.extend(faults(&browser, &format!("teams-{page}")));
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn gates_are_decided_by_keyboard_alone_and_an_older_tab_signs_out() {
    let (backend, site) = team();
    let daemon = site.serve();
    (0..2).for_each(|_| _ = run_until(&daemon, "ops/release", json!({}), "paused"));
    let browser = open_as(&site, &daemon, "lead", &format!("{}/ui/approvals", daemon.url), true);
    let tab_to = |label: &str| {
        let presses = (1..20).find(|_| {
            browser.type_keys(&[TAB]);
            browser.focused() == label
        });
        browser.type_keys(&[ENTER]);
        presses.unwrap_or_else(|| panic!("the keyboard does not reach {label}"))
    };
    assert_eq!(tab_to("Skip to the content"), 1);
    assert_eq!(tab_to("For you"), 1);
    tab_to("Approve");
    browser.wait_to_see("The step ship is approved.");
    wait_until("the notice to have the focus", || browser.focused().starts_with("The step ship is approved."));
    tab_to("Decide on ship…");
    tab_to("Reject");
    browser.wait_to_see("The step ship is rejected.");
    assert_eq!((backend.wait("/ship", 1).len(), browser.complaints()), (1, Vec::<Value>::new()));

    // As when someone has signed in again in another tab.
    browser.evaluate("document.querySelector('.account [name=form_key]').remove()");
    browser.press("Sign out");
    browser.wait_to_see("Token");
    assert_eq!(daemon.request(http::Method::GET, "/").send().unwrap().status(), 404);
}
