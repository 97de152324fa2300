//! What starts a sync, and the events that a sync makes.

use hmac::{Hmac, KeyInit, Mac};
use http::Method;

use super::repository::*;
use crate::support::daemon::Answer;
use crate::support::*;

const PUSH: &str = r#"{"ref":"refs/heads/main"}"#;

fn push(daemon: &Daemon, header: &str, value: &str) -> u16 {
    Answer::to(daemon.request(Method::POST, "/sync").header(header, value).body(PUSH)).status
}

fn github_signature(secret: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(PUSH);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

#[test]
fn a_push_webhook_with_the_secret_starts_a_sync() {
    let repo = Repository::new();
    repo.set("webhook_secret = 'PUSH'");
    let daemon = repo.follow();
    assert_eq!(push(&daemon, "X-Gitlab-Token", ""), 401);
    repo.run_with_input(&["secret", "set", "PUSH"], "right\n").exits(0);
    for (header, right, wrong, file) in [
        ("X-Hub-Signature-256", github_signature("right"), github_signature("wrong"), WORKFLOW),
        ("X-Gitlab-Token", "right".into(), "wrong".into(), EDITED),
    ] {
        let head = repo.commit("dev", &[file]);
        assert_eq!(push(&daemon, header, &wrong), 401);
        assert_ne!(daemon.get("/status")["applied"]["commit"], head);
        assert_eq!(push(&daemon, header, &right), 202);
        daemon.wait_status("the pushed commit", |status| status["applied"]["commit"] == head);
    }
    assert_eq!(daemon.call_as(&repo.token("ops-sa"), Method::POST, "/sync", None).status, 403);
}

#[test]
fn polling_finds_a_commit_by_itself() {
    let repo = Repository::on(Site::new().env("HOOKWRIGHT_SYNC__POLL_INTERVAL", "100ms"));
    let daemon = repo.follow();
    let head = repo.commit("dev", &[WORKFLOW]);
    daemon.wait_status("the commit", |status| status["applied"]["commit"] == head);
}

#[test]
fn sync_now_shows_the_outcome_and_needs_a_daemon() {
    let repo = Repository::new();
    assert_has(repo.fails(1, &["sync", "now"]), "no daemon");
    assert!(!repo.path(".hookwright").exists());
    let _daemon = repo.follow();
    let head = repo.commit("dev", &[WORKFLOW]);
    let shown = repo.ok(&["sync", "now"]);
    assert_has(&shown, &format!("revision 2, commit {head}"));
    assert_has(shown, "Judged as     dev");
}

#[test]
fn each_new_outcome_reaches_a_hook_once_with_the_status() {
    let (repo, backend) = (Repository::new(), Backend::start());
    let daemon = repo.follow();
    let pager = format!(
        "namespace: ops
workflows: {{ pager: {{ steps: [{{ name: call, url: '{}/page' }}] }} }}
hooks: {{ watch: {{ on: 'sync:*', workflow: pager, principal: ops-sa }} }}",
        backend.url
    );
    let mut count = 0;
    let mut expect = |outcome: &str| {
        sync(&daemon);
        sync(&daemon);
        count += 1;
        assert_eq!(items(&daemon.get("/hooks/watch/deliveries")).len(), count, "{outcome}");
        let mut envelope = backend.wait("/page", count)[count - 1].json();
        assert_eq!((text(&envelope["event"]["domain"]), text(&envelope["event"]["type"])), ("sync", outcome));
        envelope["event"]["value"].take()
    };
    let head = repo.commit("lead", &[("pager.yaml", &pager)]);
    assert_eq!(expect("applied")["applied"]["commit"], head);
    applies(&daemon, &repo.commit(UNSIGNED, &[("README.md", "No revision, so no event")]));

    let bad = repo.commit("dev", &[HOOK]);
    let status = expect("refused");
    assert_eq!((text(&status["state"]), text(&status["attempted"]["commit"])), ("refused", &*bad));
    assert_has(problems(&status), GRANT);
    repo.commit("dev", &[BROKEN]);
    expect("invalid");
    std::fs::rename(repo.path("repo"), repo.path("away")).unwrap();
    expect("unreachable");
    std::fs::rename(repo.path("away"), repo.path("repo")).unwrap();
    repo.commit("dev", &[(BROKEN.0, ""), (HOOK.0, "")]);
    assert_eq!(expect("applied")["applied"]["revision"], 2);

    repo.commit("dev", &[HOOK]);
    expect("refused");
    let daemon = daemon.crash_and_restart();
    sync(&daemon);
    assert_eq!(items(&daemon.get("/hooks/watch/deliveries")).len(), 6);
}
