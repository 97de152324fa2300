//! Principals, tokens, and acting as someone else.

use http::Method;

use super::{TEAM, apply, database, remotely, words};
use crate::support::daemon::Answer;
use crate::support::{Backend, Daemon, Site, Value, assert_has, assert_lacks, items, json, text, wait_until};

fn make(daemon: &Daemon, maker: &str, request: Value) -> Value {
    daemon.call_as(maker, Method::POST, "/tokens", Some(&request)).expect(201)
}

/// Why the token does not work, if it does not.
fn fault(daemon: &Daemon, token: &str) -> Option<String> {
    let answer = daemon.call_as(token, Method::GET, "/status", None);
    (answer.status == 401).then_some(answer.text)
}

#[test]
fn principals_are_listed_asked_about_stopped_and_started() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    assert_has(site.ok(&words("principal can bot workflow:ops:build:run")), "through the role runner");
    assert_has(site.run(&words("principal can bot workflow:*:*:run")).exits(3).stdout, "no role of bot");
    site.ok(&words("principal can olga hook:* --as olga"));
    assert_has(site.fails(1, &words("principal can bott sync:*")), "did you mean \"bot\"");
    assert_has(site.fails(1, &words("principal disable owner")), "cannot be stopped");

    assert_has(site.ok(&words("principal disable bot")), "hookwright principal enable bot");
    apply(&site, &backend, &TEAM.replace("[runner]", "[runner, worker]"));
    let bot = site.json(&words("principal list"))[0].clone();
    assert_eq!(json!([bot["subject"], bot["enabled"], bot["stopped"]]), json!(["bot", false, true]));
    assert_has(site.ok(&words("principal list")), "stopped");
    assert_has(site.run(&words("principal can bot workflow:ops:build:run")).exits(3).stdout, "bot is disabled");
    assert_has(site.fails(1, &words("token create bot")), "bot is disabled");
    site.ok(&words("principal enable bot"));
    site.ok(&words("principal can bot source:app:send"));
}

#[test]
fn a_token_never_outlives_its_maker_its_makers_grant_or_its_principal() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    let daemon = site.serve_with(&[]);
    let dana = site.json(&words("token create dana --expires 1h"));
    let for_bot = make(&daemon, text(&dana["token"]), json!({"subject": "bot", "expires": "30d"}));
    let grandchild = make(&daemon, text(&for_bot["token"]), json!({"subject": "bot"}));
    assert!(dana["expires_at"].is_string());
    assert_eq!([&for_bot["expires_at"], &grandchild["expires_at"]], [&dana["expires_at"]; 2]);
    let faults = || [&dana, &for_bot, &grandchild].map(|made| fault(&daemon, text(&made["token"])).is_some());
    assert_eq!(faults(), [false; 3]);

    for (change, expected) in [
        (TEAM.replace("[operator, deputy]", "[operator]"), [false, true, true]),
        (TEAM.replace("[operator, deputy]", "[operator, deputy], banned: true"), [true; 3]),
        (TEAM.replace("[runner]", "[runner], enabled: false"), [false, true, true]),
        (TEAM.into(), [false; 3]),
        (TEAM.replace("  dana:", "  dora:"), [true; 3]),
        (TEAM.into(), [true; 3]),
    ] {
        apply(&site, &backend, &change);
        assert_eq!(faults(), expected, "{change}");
    }

    let brief = site.ok(&words("token create olga --expires 50ms"));
    wait_until("the token to expire", || fault(&daemon, brief.trim()).is_some_and(|why| why.contains("expired")));
    let listed = site.ok(&words("token list"));
    assert_has(&listed, "(expired)");
    assert_lacks(listed + &daemon.get("/tokens").to_string(), &brief.trim()[20..]);
    assert_has(site.fails(1, &words("token create olga --expires 0")), "never work");
}

#[test]
fn revoking_takes_the_tokens_made_with_it_and_anyone_may_revoke_what_they_made() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    apply(&site, &backend, TEAM);
    let daemon = site.serve_with(&[]);
    let [dana, olga] = ["dana", "olga"].map(|subject| daemon.token_for(subject));
    let for_bot = remotely(&site, &daemon, &dana, "token create bot").exits(0).stdout.trim().to_owned();
    let child = make(&daemon, &for_bot, json!({"subject": "bot"}));
    remotely(&site, &daemon, &olga, "token create bot").exits(3);
    remotely(&site, &daemon, &dana, "token create owner").exits(3);
    remotely(&site, &daemon, &olga, &format!("token revoke {for_bot}")).exits(3);
    remotely(&site, &daemon, &for_bot, &format!("token revoke {dana}")).exits(3);
    remotely(&site, &daemon, &dana, &format!("token revoke {for_bot}")).exits(0);
    assert!(fault(&daemon, &for_bot).is_some() && fault(&daemon, text(&child["token"])).is_some());
    assert_has(remotely(&site, &daemon, &for_bot, "status").exits(1).stderr, "revoked");
    assert_eq!((fault(&daemon, &dana), items(&daemon.get("/tokens")).len()), (None, 3));

    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 10000)
        INSERT INTO tokens SELECT i, '', 'olga', NULL, 'olga', 0, NULL FROM n";
    database(&site).execute_batch(many).unwrap();
    make(&daemon, &dana, json!({"subject": "dana"}));
    assert_has(remotely(&site, &daemon, &olga, "token create olga").exits(1).stderr, "revoke some");
}

#[test]
fn acting_as_another_needs_everything_except_to_ask_for_a_plan() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    let daemon = site.serve_with(&[]);
    let dana = daemon.token_for("dana");
    let acting = |token: &str, subject: &str, path: &str| {
        Answer::to(daemon.request(Method::GET, path).bearer_auth(token).header("X-Hookwright-As", subject))
    };
    for subject in ["bot", "owner"] {
        assert_eq!(acting(&dana, subject, "/status").expect(403)["missing"], json!(["*"]));
    }
    acting(daemon.token(), "dana", "/status").expect(200);
    assert_has(acting(daemon.token(), "dana", "/secrets").expect(403).to_string(), "dana (via owner) may not");
    acting(daemon.token(), "ghost", "/status").expect(404);

    site.configure(&TEAM.replace("[operator]", "[admin]"), &backend);
    assert_has(remotely(&site, &daemon, &dana, "plan config --as olga").exits(3).stdout, "principal:olga:manage");
    remotely(&site, &daemon, &dana, "plan config --as owner").exits(0);
    remotely(&site, &daemon, &dana, "apply config --yes --as owner").exits(3);
    site.run(&words("principal can olga *")).exits(3);
}
