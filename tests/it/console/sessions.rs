//! Signing in and out, cookies, posts from other sites, and the headers that guard every answer.

use std::fs::File;
use std::io::Read;

use http::Method;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{PAGES, Session, TEAM, all, form, header, run_until, team, words};
use crate::support::daemon::Answer;
use crate::support::site::BINARY;
use crate::support::{Daemon, assert_has, assert_lacks, items, json, text, wait_for, wait_until};

fn without_session(daemon: &Daemon, path: &str) -> Answer {
    Answer::to(daemon.request(Method::GET, path))
}

#[test]
fn signing_in_takes_a_token_and_leads_to_the_page_that_was_asked_for() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let asked = without_session(&daemon, "/ui/runs?status=failed&workflow=ops/quick");
    let door = without_session(&daemon, header(&asked, "location"));
    let next = all(r#"name="next" value="([^"]+)""#, &door.text).remove(0);

    let token = daemon.token_for("watcher");
    let sign_in = |token: &str, next: &str| form(&daemon, "/ui/sign-in", &[("token", token), ("next", next)]);
    let forged = format!("{}{}", &token[..20], "0".repeat(32));
    for (wrong, why) in [("", "not one of"), ("pässword", "not one of"), (&forged, "unknown or revoked")] {
        let refused = Answer::to(sign_in(wrong, &next));
        assert_eq!((refused.status, refused.headers.get("set-cookie")), (401, None));
        assert_has(words(&refused.text), why);
    }
    let entered = Answer::to(sign_in(&format!(" {token}\r\n"), &next));
    assert_eq!(header(&entered, "location"), "/ui/runs?status=failed&workflow=ops/quick");
    let cookie = header(&entered, "set-cookie");
    assert!(cookie.ends_with("; Path=/ui; Max-Age=43200; HttpOnly; SameSite=Lax"), "{cookie}");
    assert_lacks(cookie, &token);

    for elsewhere in ["https://other.example/ui/", "//other.example", "/ui/../backup", "/ui/\r\nx: y", "/ui/ö"] {
        assert_eq!(header(&Answer::to(sign_in(&token, elsewhere)), "location"), "/ui");
    }
    let by_proxy =
        sign_in(&token, "").header("origin", "https://hooks.example").header("sec-fetch-site", "same-origin");
    assert!(header(&Answer::to(by_proxy), "set-cookie").ends_with("; Secure"));
}

#[test]
fn a_session_is_a_short_lived_child_token_that_outlasts_a_restart_and_ends_with_its_maker() {
    let (backend, site) = team();
    let daemon = site.serve();
    let made = daemon.post("/tokens", json!({"subject": "watcher"})).expect(201);
    let Session { cookie, form_key, .. } = Session::with_token(&daemon, text(&made["token"]));
    let daemon = daemon.crash_and_restart();
    let watcher = Session { daemon: &daemon, cookie: format!("theme=dünkel; {cookie}; other=1"), form_key };
    assert!(watcher.is_signed_in());

    let tokens = daemon.get("/tokens");
    let child = items(&tokens).iter().find(|token| token["maker"] == made["id"]).unwrap();
    let [from, to] = ["created_at", "expires_at"].map(|field| text(&child[field]).parse::<jiff::Timestamp>().unwrap());
    assert_eq!(to.duration_since(from).as_hours(), 12);
    daemon.call_as(daemon.token(), Method::DELETE, &format!("/tokens/{}", text(&made["id"])), None).expect(200);
    assert_has(words(&watcher.get(header(&watcher.get("/ui"), "location")).text), "Your session has ended.");

    let lead = Session::of(&daemon, "lead");
    site.configure(&TEAM.replace("lead: { type: user,", "lead: { banned: true, type: user,"), &backend);
    wait_until("the ban to end the session", || !lead.is_signed_in());
}

#[test]
fn a_runs_token_makes_no_session() {
    let (backend, site) = team();
    let lending = r#"{ name: post, type: callback, url: BACKEND/notify, input: "{{$$.run.token}}","#;
    site.configure(&TEAM.replace("{ name: post, url: BACKEND/notify,", lending), &backend);
    let daemon = site.serve();
    run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed");
    let lent = backend.wait("/notify", 1)[0].json();
    let refused = Answer::to(form(&daemon, "/ui/sign-in", &[("token", text(&lent["payload"]))]));
    assert_eq!((refused.status, refused.headers.get("set-cookie")), (403, None));
}

#[test]
fn signing_out_revokes_the_session_and_leaves_its_token() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let token = daemon.token_for("nobody");
    let (first, second) = (Session::with_token(&daemon, &token), Session::with_token(&daemon, &token));
    assert_eq!(Answer::to(first.form("/ui/sign-out", &[]).header("sec-fetch-site", "cross-site")).status, 403);
    assert!(first.is_signed_in());
    assert_has(header(&first.post("/ui/sign-out", &[]), "set-cookie"), "hookwright_session=; Path=/ui; Max-Age=0;");
    assert!(!first.is_signed_in() && second.is_signed_in());
}

#[test]
fn serve_prints_a_link_that_works_once_and_only_on_a_terminal() {
    let (_backend, site) = team();
    let daemon = site.serve();
    wait_until("the greeting", || daemon.stdout().contains(&format!("The console is at {}/ui\n", daemon.url)));
    assert_eq!(without_session(&daemon, &format!("/ui/enter/{}", "0".repeat(32))).status, 401);
    daemon.stop();

    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    rustix::fs::fcntl_setfl(&master, rustix::fs::OFlags::NONBLOCK).unwrap();
    let terminal = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let script = r#"exec "$0" serve config --listen 127.0.0.1:0 > "$1""#;
    let daemon = Daemon::spawn(&site, site.program("sh", &["-c", script, BINARY, &terminal]), &[]);
    let (mut master, mut shown) = (File::from(master), Vec::new());
    let link = wait_for("the link", || {
        // It ends with an error as soon as there is no more to read.
        let _ = master.read_to_end(&mut shown);
        all(r"(/ui/enter/\w+)\s", &String::from_utf8_lossy(&shown)).pop()
    });
    let owner = Session::from_answer(&daemon, &without_session(&daemon, &link));
    assert_has(owner.reads("/ui"), "owner Sign out");
    let again = without_session(&daemon, &link);
    assert_eq!((again.status, again.headers.get("set-cookie")), (401, None));
    assert_eq!(header(&owner.get(&link), "location"), "/ui");
    assert_lacks(daemon.log(), &link);
}

#[test]
fn a_post_from_another_site_or_session_does_nothing() {
    let (_backend, site) = team();
    let site = site.env("HOOKWRIGHT_SERVER__PUBLIC_URL", "http://hooks.example");
    let daemon = site.serve();
    let run = run_until(&daemon, "ops/release", json!({}), "paused");
    let (lead, approve) = (Session::of(&daemon, "lead"), format!("/ui/runs/{run}/steps/ship/approve"));
    let token = daemon.token_for("lead");

    let signs = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ];
    for (name, value) in signs {
        for request in [lead.form(&approve, &[]), form(&daemon, "/ui/sign-in", &[("token", &token)])] {
            let refused = Answer::to(request.header(name, value));
            assert_eq!((refused.status, refused.headers.get("set-cookie")), (403, None), "{name}: {value}");
        }
    }
    for form_key in [String::new(), Session::of(&daemon, "lead").form_key] {
        assert_eq!(Session { form_key, ..lead.clone() }.post(&approve, &[]).status, 403);
    }
    assert_eq!(lead.get(&format!("{approve}?form_key={}", lead.form_key)).status, 405);
    assert_eq!(header(&Answer::to(form(&daemon, &approve, &[]).bearer_auth(&token)), "location"), "/ui/sign-in");
    // The cookie is no way into the API, whose posts carry no form key.
    assert_eq!(lead.post(&format!("/runs/{run}/approve"), &[]).status, 401);
    assert_eq!(daemon.get(&format!("/runs/{run}"))["status"], "paused");

    assert_eq!(Answer::to(lead.form(&approve, &[]).header("origin", &daemon.url)).status, 303);
    assert_eq!(Answer::to(lead.form("/ui/sign-out", &[]).header("origin", "http://hooks.example")).status, 303);
}

#[test]
fn every_page_needs_a_session_and_has_a_strict_policy_that_it_keeps() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let run = format!("/ui/runs/{}", run_until(&daemon, "ops/release", json!({}), "paused"));
    let owner = Session::of(&daemon, "owner");
    let data = format!("{run}/data/0");
    let mut answers = vec![without_session(&daemon, "/ui/sign-in")];
    for path in PAGES.into_iter().chain([&*run, &data, "/ui/no/such/page"]) {
        assert!(header(&without_session(&daemon, path), "location").starts_with("/ui/sign-in"), "{path}");
        answers.push(owner.get(path));
    }
    for answer in &answers {
        let policy = header(answer, "content-security-policy");
        assert!(policy.starts_with("default-src 'none'; script-src 'self'; style-src 'self';"), "{policy}");
        assert_has(policy, "frame-ancestors 'none'");
        assert_eq!(
            (header(answer, "cache-control"), header(answer, "x-content-type-options")),
            ("no-store", "nosniff")
        );
        assert_eq!(all(r"(<style| style=|<[^>]* on\w+=|<script[^>]*>[^<])", &answer.text), [""; 0]);
        assert!(
            all(r#" (?:src|href|action)="([^"]*)""#, &answer.text)
                .iter()
                .all(|path| path.starts_with("/ui") || path == "#main")
        );
    }
    let assets = all(r#""(/ui/assets/[^"]+)""#, &answers[0].text);
    assert_eq!(assets.len(), 4);
    for asset in assets {
        assert_has(header(&without_session(&daemon, &asset), "cache-control"), "immutable");
        assert_eq!(
            header(&without_session(&daemon, &asset.replace("assets/", "assets/0")), "cache-control"),
            "no-store"
        );
    }
}

#[test]
fn a_session_that_has_ended_does_not_come_back_with_its_principal() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let token = daemon.token_for("lead");
    let (ended, other) = (Session::with_token(&daemon, &token), Session::of(&daemon, "watcher"));
    for verb in ["disable", "enable"] {
        site.ok(&["principal", verb, "lead"]);
        assert!(!ended.is_signed_in() && other.is_signed_in());
    }
    assert!(Session::with_token(&daemon, &token).is_signed_in());
}
