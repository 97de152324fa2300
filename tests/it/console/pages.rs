//! What the overview and the lists show, and to whom.

use std::collections::BTreeSet;

use http::Method;

use super::{MARKUP, Session, TEAM, all, dead_delivery, listed, run_until, team, words};
use crate::git::repository::{GRANT, HOOK, Repository, WORKFLOW, applies, refuses};
use crate::support::{assert_has, assert_lacks, items, json, wait_for, wait_until};

#[test]
fn the_overview_shows_what_needs_attention() {
    let (backend, site) = team();
    let config = TEAM.replace("  quick:", "  nap: { steps: [{ name: doze, type: wait, seconds: 1d }] }\n  quick:");
    site.configure(&config, &backend);
    let daemon = site.serve();
    let watcher = Session::of(&daemon, "watcher");
    let calm = watcher.reads("/ui");
    for part in ["Sync synced", "Revision 1", "No run waits", "No run has failed", "No delivery is dead", "0 paused"] {
        assert_has(&calm, part);
    }

    dead_delivery(&daemon);
    run_until(&daemon, "ops/release", json!({}), "paused");
    run_until(&daemon, "ops/nap", json!({"phase": {"approval": 1}}), "paused");
    daemon.call_as(&daemon.token_for("nobody"), Method::GET, "/status", None).expect(403);
    site.write("config/more.yaml", "workflows:\n  odd: { stepz: <b>bold</b> }\n");
    let busy = wait_for("the error", || Some(watcher.reads("/ui")).filter(|page| page.contains("Sync invalid")));
    let parts = [
        "more.yaml:2",
        "odd: { stepz: <b>bold</b> }",
        "2 paused",
        "Waiting for approval See all ops/release Before ship",
        "ops/broken work : no disk",
        "Dead deliveries (1) See all alert the principal bot is disabled",
        "nobody may not read the status Missing sync:*:read",
    ];
    parts.into_iter().for_each(|part| assert_has(&busy, part));
    assert_lacks(&busy, "ops/nap");
    assert_lacks(&busy, "Review");

    let narrow = Session::of(&daemon, "lead").reads("/ui");
    ["1 paused", "Review"].into_iter().for_each(|part| assert_has(&narrow, part));
    ["Sync", "ops/broken", "alert", "nobody"].into_iter().for_each(|part| assert_lacks(&narrow, part));
}

#[test]
fn runs_are_filtered_and_paged() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let waiting = run_until(&daemon, "ops/release", json!({}), "paused");
    let mut quick: Vec<String> = (0..52).map(|_| daemon.start_run("ops/quick", json!({}))).collect();
    daemon.wait_runs("ops/quick", "completed", 52);
    quick.reverse();
    let watcher = Session::of(&daemon, "watcher");

    let first = watcher.page("/ui/runs?workflow=ops%2Fquick&status=");
    let second = watcher.page(&all(r#"rel="next" href="([^"]+)""#, &first)[0]);
    assert_eq!([listed(&first), listed(&second)], [&quick[..50], &quick[50..]]);
    assert_lacks(second, "Next page");
    for filter in ["status=paused&workflow=", "needs_approval=true", "needs_approval=true&workflow=ops/release"] {
        assert_eq!(listed(&watcher.page(&format!("/ui/runs?{filter}"))), [&*waiting]);
    }
    assert_has(watcher.reads("/ui/runs?needs_approval=true&workflow=ops/quick"), "No run matches");

    let own = Session::of(&daemon, "lead").page("/ui/runs");
    assert_eq!(listed(&own), [waiting]);
    assert_lacks(own, "ops/quick");
}

#[test]
fn following_every_link_finds_no_broken_one_and_records_no_refusal() {
    let (_backend, site) = team();
    let daemon = site.serve();
    dead_delivery(&daemon);
    run_until(&daemon, "ops/release", json!({}), "paused");
    let failed = run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed");
    daemon.wait_runs("ops/notify", "completed", 1);

    for (subject, least) in [("operator", 45), ("watcher", 40), ("lead", 15), ("nobody", 1)] {
        let session = Session::of(&daemon, subject);
        let (mut seen, mut pending) = (BTreeSet::new(), vec!["/ui".to_owned()]);
        while let Some(path) = pending.pop() {
            if seen.insert(path.clone()) {
                pending.extend(all(r##"<a [^>]*href="(/[^"#]+)"##, &session.page(&path)));
            }
        }
        assert!(seen.len() >= least, "{subject}: {seen:?}");
    }
    let nobody = Session::of(&daemon, "nobody");
    assert_eq!(nobody.get(&format!("/ui/runs/{failed}")).status, 404);
    let closed = "runs runs?workflow=ops/quick runs/selection?action=cancel approvals workflows workflows/ops/quick \
        events events/refused events/1 connections hooks hooks/alert dead-deliveries revisions revisions/1 refusals";
    for path in closed.split(' ') {
        let answer = nobody.get(&format!("/ui/{path}"));
        assert_eq!(answer.status, 403, "{path}");
        assert_has(words(&answer.text), "which nobody does not hold");
    }
    // Refusals are written in order, so any from above would be there once this one is.
    nobody.post("/ui/hooks/alert/stop", &[]);
    wait_until("the record", || !items(&daemon.get("/refusals")).is_empty());
    assert_eq!(items(&daemon.get("/refusals")).len(), 1);
}

#[test]
fn a_revision_shows_its_diff_and_a_deleted_hook_its_deliveries() {
    let (backend, site) = team();
    let daemon = site.serve();
    let delivery = dead_delivery(&daemon);
    let config = TEAM.replace("{{$.why}}", MARKUP).replace("  alert: {", "  renamed: {");
    site.configure(&config, &backend);
    daemon.wait_status("the change", |status| status["applied"]["revision"] == 4);
    let watcher = Session::of(&daemon, "watcher");
    assert_has(watcher.reads("/ui/revisions"), "Revision 4 1 created 1 updated 1 deleted owner");
    let page = watcher.page("/ui/revisions/4");
    assert_has(all("<del>(.*?)</del>", &page).concat(), "{{$.why}}");
    assert_has(words(&all("<ins>(.*?)</ins>", &page).concat()), MARKUP);
    assert_lacks(page, "<script>");
    assert_has(watcher.reads("/ui/hooks"), "renamed enabled execution:ops:broken:failed ops/notify bot");
    assert_has(watcher.reads("/ui/hooks/alert"), "alert deleted");
    assert_has(watcher.reads("/ui/hooks/alert?status=dead"), &delivery);
    assert_lacks(watcher.reads("/ui/hooks/alert?status=pending"), &delivery);
}

#[test]
fn an_unfit_address_gets_a_page_that_says_why() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let watcher = Session::of(&daemon, "watcher");
    let cases = [
        ("runs?status=faild", 400, "failed"),
        ("runs?workflow=%3Cb%3E", 400, "\"<b>\" is not a valid name"),
        ("runs?cursor=x", 400, "The cursor is not one of this list"),
        ("runs/%3Cb%3E", 404, "There is no run \"<b>\""),
        ("runs/%FF", 400, "UTF-8"),
        ("hooks/a%00b", 400, "not a valid name"),
        ("hooks/other", 404, "other"),
        ("revisions/0", 404, "There is no revision 0"),
        ("revisions/18446744073709551615", 404, "There is no revision"),
        ("revisions/-1", 400, "number"),
        ("revisions/1?cursor=18446744073709551615", 200, "First page"),
        ("hooks?cursor=zzz", 200, "There are no more."),
        ("events/replay", 405, "only takes a form"),
        ("elsewhere", 404, "no such page"),
    ];
    for (path, status, message) in cases {
        let answer = watcher.get(&format!("/ui/{path}"));
        assert_eq!(answer.status, status, "{path}: {}", words(&answer.text));
        assert_has(words(&answer.text), message);
        assert_lacks(answer.text, "<b>");
    }
}

#[test]
fn the_overview_names_the_applied_commit_and_its_signer_and_why_the_next_was_refused() {
    let repository = Repository::new();
    let daemon = repository.follow();
    let applied = repository.commit("dev", &[WORKFLOW]);
    applies(&daemon, &applied);
    let refused = repository.commit("dev", &[HOOK]);
    refuses(&daemon, &[GRANT]);
    let page = Session::of(&daemon, "lead").reads("/ui");
    assert_has(&page, &format!("Commit {} Judged as dev Not applied {}", &applied[..12], &refused[..12]));
    ["Sync refused", GRANT].into_iter().for_each(|part| assert_has(&page, part));
}
