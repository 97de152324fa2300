//! Searching lists, and acting on what they find.

use super::{SHOP, Session, all, listed, run_until, shop, team, words};
use crate::support::{Daemon, Reply, assert_has, assert_lacks, items, json, text};

pub fn order(daemon: &Daemon, id: u32, cents: u32, region: &str) -> String {
    let input = json!({"id": id, "customer": format!("Müller <{id}>"), "cents": cents, "region": region});
    let run = daemon.send("app", "order.placed", input);
    daemon.wait_run(&run, if cents < 100 { "completed" } else { "failed" });
    run
}

#[test]
fn the_filters_are_those_of_the_api_and_an_unfit_one_keeps_what_was_typed() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let runs =
        [(1, 50, "eu"), (2, 500, "eu"), (3, 500, "us")].map(|(id, cents, region)| order(&daemon, id, cents, region));
    run_until(&daemon, "shop/complaint", json!({}), "running");
    daemon.wait_runs("shop/refund", "paused", 1);
    let reader = Session::of(&daemon, "reader");
    let queries = "search=M%C3%9CLLER+%3C2 search=declined&label=region%3Dus label=region%3Deu&status=failed since=1h \
        until=2020-01-01 top_level=true needs_approval=true workflow=shop%2Forder label=region%3Deu&label=region%3Dus";
    for (query, count) in queries.split(' ').zip([1, 1, 1, 5, 0, 4, 1, 3, 0]) {
        let expected =
            Vec::from_iter(items(&daemon.get(&format!("/runs?{query}"))).iter().map(|run| text(&run["id"]).to_owned()));
        assert_eq!((listed(&reader.page(&format!("/ui/runs?{query}"))), expected.len()), (expected, count), "{query}");
    }
    assert_has(
        reader.reads(&format!("/ui/runs?search={}", runs[1])),
        "Order 2 of Müller <2> shop/order region=eu HTTP 402",
    );
    let unfit = reader.get("/ui/runs?search=kept&since=yesterday");
    assert_eq!(unfit.status, 400);
    [r#"value="kept""#, r#"value="yesterday""#, "is not a time"]
        .into_iter()
        .for_each(|part| assert_has(&unfit.text, part));
}

#[test]
fn a_search_goes_on_from_where_its_address_says_and_names_no_run_that_is_not_the_viewers() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let [oldest, reached, found] = [1, 2, 3].map(|id| order(&daemon, id, 50, "eu"));
    let address = format!("/ui/runs?search=order&found={found}&reached={reached}");
    let page = Session::of(&daemon, "reader").page(&address);
    assert_eq!(listed(&page), [found.clone(), oldest.clone()]);
    let over = all(r#"data-live="([^"]+)""#, &page).remove(0);
    assert_has(&over, &format!("found={found}+{oldest}&reached=0000000000000000"));
    let newer = order(&daemon, 4, 50, "eu");
    assert_eq!(listed(&Session::of(&daemon, "reader").page(&over))[..2], [newer, found]);
    assert_eq!(listed(&Session::of(&daemon, "ada").page(&address)), [""; 0]);
}

#[test]
fn a_batch_is_for_the_runs_that_its_question_has_counted_and_reports_each_that_it_could_not_do() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let [done, first, second, other] =
        [(50, "eu"), (500, "eu"), (500, "eu"), (500, "us")].map(|it| order(&daemon, 1, it.0, it.1));
    let admin = Session::of(&daemon, "on-call");
    let asked = admin.reads(&format!("/ui/runs/selection?action=redrive&run={done}&run={other}"));
    assert_has(asked, "Redrive 1 run? 1 failed of shop/order Left out: 1 run with the status completed.");
    let not_theirs = Session::of(&daemon, "reader").reads("/ui/runs/selection?action=redrive&scope=all");
    assert_has(not_theirs, "No run to redrive Left out: 3 runs for which you lack workflow:shop:order:run.");

    let question = admin.page("/ui/runs/selection?action=redrive&scope=all&label=region%3Deu");
    let runs = all(r#"name="runs" value="([^"]+)""#, &question).remove(0);
    assert_eq!(runs, format!("{first} {second}"));
    let late = order(&daemon, 5, 500, "eu");
    backend.on("/charges", Reply::echo);
    daemon.post(&format!("/runs/{first}/redrive"), json!({})).expect(200);
    let fields = [("action", "redrive"), ("runs", &*runs), ("once", "1")];
    let [report, again] = [(); 2].map(|()| words(&admin.post("/ui/runs/selection", &fields).text));
    assert_has(&report, &format!("Redrove 1 of 2 runs. Not done for 1 run Back to the runs {first} run {first} is"));
    assert_has(&report, "was redriven by owner at 20");
    assert_eq!(report, again);
    daemon.wait_run(&second, "completed");
    [late, other].iter().for_each(|run| _ = daemon.wait_run(run, "failed"));
}

#[test]
fn calls_are_listed_by_step_and_outcome_with_their_secrets_only_named() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let run = daemon.send("github", "push", json!({"after": "77ab3d2"}));
    daemon.wait_run(&run, "paused");
    daemon.post(&format!("/runs/{run}/approve"), json!({})).expect(200);
    daemon.wait_run(&run, "failed");
    let steps = |query: &str| {
        Vec::from_iter(
            items(&daemon.get(&format!("/runs/{run}/calls?{query}")))
                .iter()
                .map(|it| format!("{}.{}", text(&it["step"]), it["attempt"])),
        )
    };
    assert_eq!(
        [steps("visit=1"), steps("failed=true"), steps("visit=1&failed=true")],
        [&["build.1"][..], &["deploy.1", "deploy.2"], &[]]
    );

    let reader = Session::of(&daemon, "reader");
    let failed = reader.reads(&format!("/ui/runs/{run}/calls?failed=true"));
    assert_has(&failed, "deploy in item 1 500 attempt 2");
    assert_lacks(failed, "/builds");
    assert_eq!(
        reader.get(&format!("/ui/runs/{run}/calls/1/answer?failed=true")).text,
        "{\n  \"error\": \"no healthy replica\"\n}\n"
    );
    assert_has(reader.page(&format!("/ui/runs/{run}/calls/last-failed/curl")), "x-hookwright-attempt: 2");
    let page = reader.reads(&format!("/ui/runs/{}/calls", order(&daemon, 1, 500, "eu")));
    assert_has(&page, "authorization : Bearer ${PAYMENTS_KEY}");
    assert_lacks(page, "opensesame");
    assert_has(reader.page(&format!("/ui/runs/{run}/test")), r#"status: "failed""#);
}

#[test]
fn a_form_that_is_sent_twice_starts_one_run_and_one_event_even_if_the_daemon_has_forgotten_it() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let send = |admin: &Session| {
        admin.acts("/ui/workflows/shop/refund/start", &[("once", "1"), ("field:order", "7")]);
        admin.acts("/ui/events/send", &[("once", "1"), ("source", "app"), ("type", "hello")]);
    };
    let admin = Session::of(&daemon, "on-call");
    send(&admin);
    let Session { cookie, form_key, .. } = admin;
    let daemon = daemon.crash_and_restart();
    send(&Session { daemon: &daemon, cookie, form_key });
    assert_eq!(["/runs", "/events"].map(|list| items(&daemon.get(list)).len()), [1, 1]);
}

#[test]
fn a_batch_leaves_out_what_it_cannot_be_for_and_notices_a_redrive_by_someone_else() {
    let (_backend, site) = team();
    let daemon = site.serve();
    let [first, second] = [(); 2].map(|()| run_until(&daemon, "ops/broken", json!({"why": "no disk"}), "failed"));
    let (owner, selection) = (Session::of(&daemon, "owner"), "/ui/runs/selection");
    let ask = |action: &str| owner.page(&format!("{selection}?action={action}&run={first}&run={second}"));
    assert_has(ask("cleanup"), "2 runs with nothing that failed to clean up");
    let ended_by = all(r#"name="ended_by" value="([^"]+)""#, &ask("redrive")).remove(0);
    daemon.post(&format!("/runs/{first}/redrive"), json!({})).expect(200);
    let fields = [("action", "redrive"), ("runs", &format!("{first} {second}")), ("ended_by", &ended_by)];
    let report = words(&owner.post(selection, &fields).text);
    assert_has(&report, "Redrove 1 of 2 runs. 1 failed again at once.");
    assert_has(report, &format!("run {first} was redriven by owner at 20"));
    assert_has(owner.acts(selection, &[("action", "rerun"), ("runs", &first)]), "Reran 1 of 1 run.");
    assert_has(words(&ask("rerun")), "Rerun 1 run? 1 failed of ops/broken Left out: 1 run with a rerun already.");
}

#[test]
fn a_replay_starts_only_what_its_question_has_shown() {
    let (backend, site) = shop();
    let daemon = site.serve();
    let admin = Session::of(&daemon, "on-call");
    [0, -1].iter().for_each(|cents| _ = daemon.post("/events/app/order.placed", json!({"cents": cents})).expect(202));
    let widen = |filter: &str, revision: u32| {
        site.configure(&SHOP.replace("input.cents > 0", filter), &backend);
        daemon.wait_status("the change", |status| status["applied"]["revision"] == revision);
    };
    widen("input.cents >= 0", 2);
    let question = admin.post("/ui/events/replay", &[("source", "app"), ("dry_run", "true")]).text;
    assert_has(&question, "Start 1 run?");
    let [events, workflows] =
        ["events", "workflows"].map(|name| all(&format!(r#"name="{name}" value="([^"]+)""#), &question).remove(0));
    widen("input.cents >= -1", 3);
    let report =
        admin.post("/ui/events/replay", &[("source", "app"), ("events", &events), ("workflows", &workflows)]).text;
    ["Started 1 run; 1 left out.", "it was not among those shown"]
        .into_iter()
        .for_each(|part| assert_has(&report, part));
    assert_eq!(items(&daemon.get("/runs")).len(), 1);
}
