//! `hookwright test`, on cases that do not hold or cannot be meant. In each row, `»` marks where the report points.

use super::shop;
use crate::support::{Value, assert_has, assert_lacks, items, text};

const REJECTED: &str = "event: {source: app, type: order.created, payload: {id: 7, tags: [a, b], code: '7'}}, steps: {charge: 402, report: echo, post: 200}";

const LEASED: &str = "workflow: lease, steps: {reserve: 200, boot: 200, sweep: 200, release: {status: 404, after: 9s}}";

/// A file with one case on each line from the second on, and the line and column of each mark.
fn file(rows: impl Iterator<Item = &'static str>) -> (String, Vec<(u64, u64)>) {
    let rows = rows.map(|row| row.replace("REJECTED", REJECTED).replace("LEASED", LEASED));
    let lines: Vec<String> = rows.map(|row| format!("- {{{row}}}")).collect();
    let lines = lines
        .iter()
        .map(|line| if line.contains("name:") { line.clone() } else { line.replacen('{', "{name: n, ", 1) });
    let lines: Vec<String> = lines.collect();
    let marks = (2..).zip(&lines).map(|(number, line)| (number, line.find('»').unwrap() as u64 + 1));
    (format!("tests:\n{}\n", lines.join("\n").replace('»', "")), marks.collect())
}

#[track_caller]
fn assert_points(finding: &Value, mark: (u64, u64), message: &str) {
    assert_has(text(&finding["message"]), message);
    assert_eq!(finding["file"], "shop.test.yaml");
    assert_eq!((finding["line"].as_u64().unwrap(), finding["column"].as_u64().unwrap()), mark, "{finding:#}");
}

#[test]
fn a_wrong_expectation_is_pointed_at_with_its_diff() {
    #[rustfmt::skip]
    let rows = [
        ("REJECTED, expect: {status: »failed}", "the status of the run differs", "- failed\n+ completed"),
        ("REJECTED, expect: {path: [charge, »refund]}", "has report in place of refund", "  charge\n- refund\n+ report"),
        ("REJECTED, expect: {»path: [charge]}", "goes on to report", "  charge\n+ report"),
        ("REJECTED, expect: {path: [charge, report, »x]}", "ends before x", "  charge\n  report\n- x"),
        ("REJECTED, expect: {requests: {report: {tags: [a, »c]}}}", "of report differs at $.tags[1]", "- \"c\"\n+ \"b\""),
        ("REJECTED, expect: {requests: {report: {»tags: [a]}}}", "length is 2, not 1", "- [\"a\"]\n+ [\"a\",\"b\"]"),
        ("REJECTED, expect: {output: {code: »7}}", "put the expected value in quotes", "- 7\n+ \"7\""),
        ("REJECTED, expect: {output: {»id: null}}", "differs at $.id", "- null\n+ 7"),
        ("REJECTED, expect: {requests: {charge: {»tag: a}}}", "has no $.tag; did you mean \"tags\"?", "- {\"tag\":\"a\"}\n+ {\"id\":7,\"tags\":[\"a\",\"b\"],\"code\":\"7\"}"),
        ("REJECTED, expect: {requests: {»scan: {}}}", "there was no request of scan", ""),
        ("REJECTED, expect: {calls: {charge: »2}}", "the number of calls of charge", "- 2\n+ 1"),
        ("REJECTED, expect: {runs: {order: »'0'}}", "the number of runs of order", "- 0\n+ 1"),
        ("REJECTED, expect: {calls: {charge: [{url: »/charges/8}]}}", "the url of the call", "- /charges/8\n+ /charges/7"),
        ("REJECTED, expect: {calls: {charge: {method: »PUT}}}", "the method", "- PUT\n+ POST"),
        ("REJECTED, expect: {calls: {charge: {headers: {X-Id: »7}}}}", "the header X-Id", "- 7\n+ (none)"),
        ("REJECTED, expect: {error: »declined}", "does not contain", "- declined\n+ (none)"),
        ("REJECTED, expect: {error_type: »4xx}", "error type", "- 4xx\n+ (none)"),
        ("REJECTED, expect: {elapsed: {min: »1h}}", "took less time", "- at least 1h\n+ 0ms (0s)"),
        ("REJECTED, expect: {»hooks: []}", "page-on-call fired, and is not listed", "+ page-on-call"),
        ("REJECTED, expect: {hooks: [page-on-call, »tell-again]}", "tell-again did not fire", "  page-on-call\n- tell-again"),
        ("REJECTED, expect: {started: [»audit]}", "handlers/audit did not start", "- handlers/audit\n+ shop/order"),
        ("REJECTED, expect: {runs: {tell: {status: »paused}}}", "the status of the run of tell", "- paused\n+ completed"),
        ("REJECTED, workflow: »trial", "shop/trial did not run", ""),
        ("workflow: trial, expect: {»output: {}}", "has no output: its status is failed", ""),
        ("name: »n, workflow: trial", "the status of the run differs", "- completed\n+ failed"),
        ("»event: {source: app, type: other}", "starts no run", "  shop/order on other: it takes order.created, and this is other\n  handlers/audit on other: it takes user.*, and this is other\n  handlers/welcome on other: it takes user.created, and this is other"),
        ("REJECTED, workflow: »handlers/audit", "did not run", "  handlers/audit on order.created: it takes user.*, and this is order.created"),
        ("REJECTED, expect: {»reply: thanks}", "no event got a reply", "  handlers/audit on order.created: it takes user.*, and this is order.created\n  handlers/welcome on order.created: it takes user.created, and this is order.created"),
        ("»event: {source: app, type: user.created}, steps: {deliver: 200}", "handlers/audit and handlers/welcome", ""),
        ("workflow: order, input: {id: 7}, »steps: {report: 200}", "shop/order/charge makes a call that has no answer", "+ POST https://pay.example/charges/7\n+ {\"id\":7}"),
        ("workflow: review, approvals: {gate: {decision: approve, by: »intern}}", "lacks workflow:shop:review:task:gate:approve", ""),
        ("LEASED, cancel: {at: hold}, »expect: {status: cancelled}", "undo release failed; if it should, list release", "+ fleet/lease/release: HTTP 404 Not Found"),
        ("LEASED, cancel: {at: hold}, expect: {»failed_cleanups: []}", "undo release failed", "+ fleet/lease/release: HTTP 404 Not Found"),
        ("LEASED, expect: {failed_cleanups: [»sweep]}", "nothing failed to clean up at sweep", ""),
        ("LEASED, expect: {path: [attempt, reserve, boot, »sweep, hold]}", "has finally sweep in place of sweep", "  attempt\n  reserve\n  boot\n- sweep\n+ finally sweep\n  hold"),
        ("LEASED, »cancel: {after: 2h}", "this cancels nothing: the run is completed by then", ""),
        ("LEASED, »cancel: {at: release}", "no run waited at that step", ""),
        ("LEASED, »cancel: {after: 5m}, stop_after: 1m", "the clock stopped first", ""),
        ("LEASED, cancel: [{at: hold}, »{at: release}]", "only force cuts its cleaning up short", ""),
        ("event: {source: app, type: user.created, after: 1h}, »cancel: {after: 1m}", "there is no run yet", ""),
        ("event: {source: app, type: user.created}, steps: {deliver: 200}, »cancel: {at: deliver}", "say which is meant", ""),
    ];
    let (cases, marks) = file(rows.iter().map(|row| row.0));
    let report = shop(cases).run(&["test", "config", "--format", "json"]).exits(1).json();
    assert_eq!(report["failed"], rows.len(), "{}", report["errors"]);
    for ((case, mark), (row, message, diff)) in items(&report["cases"]).iter().zip(marks).zip(rows) {
        let [failure] = items(&case["failures"]) else { panic!("{row}: {case:#}") };
        assert_points(failure, mark, message);
        assert_eq!(failure["diff"], diff, "{row}");
    }
}

#[track_caller]
fn assert_refused(rows: &[(&'static str, &str)]) {
    let (cases, marks) = file(rows.iter().map(|row| row.0));
    let report = shop(cases).run(&["test", "config", "--format", "json"]).exits(1).json();
    assert_eq!((items(&report["errors"]).len(), items(&report["cases"]).len()), (rows.len(), 0), "{report:#}");
    for ((error, mark), (_, message)) in items(&report["errors"]).iter().zip(marks).zip(rows) {
        assert_points(error, mark, message);
    }
}

#[test]
fn every_error_of_form_is_reported_in_one_pass() {
    assert_refused(&[
        ("workflow: tell, »expcet: {}", "did you mean \"expect\"?"),
        ("workflow: tell, expect: {status: »complete}", "did you mean \"completed\"?"),
        ("workflow: tell, steps: {post: [200, {»stauts: 500}]}", "did you mean \"status\"?"),
        ("workflow: tell, steps: {post: »okay}", "write a status, echo, timeout, network, refused, or a mapping"),
        ("workflow: tell, steps: {post: »[]}", "the list is empty"),
        ("workflow: tell, steps: {»post: }", "there is nothing here"),
        ("workflow: review, approvals: {gate: »yes}", "write approve, reject, expire"),
        ("workflow: tell, stop_after: »soon", "not a duration"),
    ]);
}

#[test]
fn a_name_that_means_nothing_is_an_error_before_any_case_runs() {
    assert_refused(&[
        ("name: »n", "nothing starts this case"),
        ("workflow: »shop/ordr", "did you mean \"shop/order\"?"),
        ("event: {source: »ap, type: x}", "did you mean \"app\"?"),
        ("»event: {source: app}", "needs a type"),
        ("event: {source: app, type: x}, »input: {}", "an event has a payload"),
        ("workflow: tell, now: »1969-01-01T00:00:00Z", "before 1970"),
        ("workflow: tell, steps: {»chrage: 200}", "did you mean \"charge\"?"),
        ("workflow: tell, steps: {»order/charge: 200}", "write the namespace too: shop/order/charge"),
        ("workflow: tell, steps: {»quote/see: 200}", "did you mean \"sea\"?"),
        ("workflow: tell, steps: {»three_days: 200}", "makes no call"),
        ("workflow: tell, steps: {post: »99}", "from 200 to 599"),
        ("workflow: tell, steps: {post: {error: »network, status: 200}}", "not both"),
        ("workflow: tell, approvals: {»charge: approve}", "requires no approval"),
        ("workflow: tell, callbacks: {»gate: expire}", "is not a callback step"),
        ("workflow: tell, secrets: {»PAYKEY: x}", "did you mean \"PAY_KEY\"?"),
        ("workflow: tell, expect: {calls: {»psot: 0}}", "did you mean \"post\"?"),
        ("workflow: tell, expect: {runs: {»ordre: 0}}", "did you mean \"order\"?"),
        ("workflow: tell, expect: {hooks: [»page-oncall]}", "did you mean \"page-on-call\"?"),
    ]);
}

#[test]
fn a_key_that_no_body_can_have_is_an_error() {
    assert_refused(&[
        ("workflow: upgrade, steps: {»drain/0: 200}", "has no branch or item \"0\"; write drain/eu/<index>"),
        ("workflow: upgrade, steps: {»drain/us: 200}", "has no branch or item \"us\""),
        ("workflow: upgrade, steps: {»drain/eu/2: 200}", "write an index below 2"),
        ("workflow: upgrade, steps: {»drain/eu/0/0: 200}", "\"eu/0/0\"; write drain/eu/<index>"),
        ("workflow: upgrade, steps: {»disks/eu/0/01: 200}", "write disks/eu/<index>/<index>"),
        ("workflow: upgrade, steps: {»fleet/upgrade/log/eu: 200}", "write log"),
        ("workflow: upgrade, steps: {»zones/us: 200}", "has no branch or item \"us\"; write zones/cdn"),
        ("workflow: upgrade, steps: {»hosts/eu/0: 200}", "makes no call; name a step inside it, such as drain"),
        ("workflow: upgrade, steps: {»refil/eu/0: 200}", "did you mean \"refill\"?"),
        ("workflow: upgrade, steps: {»fleet/upgrade/refil/eu: 200}", "did you mean \"fleet/upgrade/refill\"?"),
        ("workflow: upgrade, steps: {»upgrade/drain/eu: 200}", "write the namespace too: fleet/upgrade/drain"),
        ("workflow: upgrade, approvals: {»drain/eu/a: approve}", "write an index below 2"),
        ("workflow: upgrade, callbacks: {»rebooted/1: {}}", "write rebooted/eu/<index>"),
        ("workflow: upgrade, cancel: {at: »disks/eu/0/1}", "this is for the whole step; write disks/eu/<index>"),
        ("workflow: upgrade, cancel: {at: »upgraded}", "takes no time"),
        ("workflow: upgrade, »cancel: {force: true}", "needs a step in at, or some time in after"),
        ("workflow: upgrade, expect: {failed_cleanups: [»drain]}", "is not in an undo or a finally"),
    ]);
}

#[test]
fn what_happened_shows_the_cleaning_up() {
    let site = shop(format!("tests: [{{name: n, {LEASED}, cancel: {{at: boot}}}}]"));
    let happened = "\
What happened:
  fleet/lease cancelled: attempt → reserve → boot → undo give_back → undo release → finally sweep
    undo release failed: HTTP 404 Not Found
";
    assert_has(site.run(&["test", "config"]).exits(1).stdout, happened);
}

#[test]
fn a_failure_reads_well_in_a_terminal() {
    let cases = "\
tests:
  - name: a rejected card is reported
    event: { source: app, type: order.created, payload: { id: 7 } }
    steps: { charge: 402, report: 200, post: 200 }
    expect:
      requests:
        report: { id: 8, failed_step: charge }
";
    let printed = "\
FAIL  a rejected card is reported  (shop.test.yaml:2)

error: the request of report differs at $.id
 --> shop.test.yaml:7:23
  |
7 |         report: { id: 8, failed_step: charge }
  |                       ^
  - expected  + actual
  - 8
  + 7

What happened:
  shop/order completed: charge → report
  ops/tell (hook page-on-call) completed: post


1 case failed, 0 passed.
";
    assert_eq!(shop(cases).run(&["test", "config"]).exits(1).stdout, printed);
}

#[test]
fn long_values_are_cut_around_their_difference_and_stay_text() {
    let long = "é".repeat(5000);
    let answer = format!("steps: {{post: {{body: \"{long}b{long}\"}}}}");
    let site =
        shop(format!("tests:\n- name: \"\\e[2J\"\n  workflow: tell\n  {answer}\n  expect: {{output: {long}a{long}}}"));
    let printed = site.run(&["test", "config"]).exits(1).stdout;
    assert_has(&printed, "éaé");
    assert_has(&printed, "ébé");
    assert_has(&printed, "FAIL  \\u{1b}[2J");
    assert_lacks(&printed, "\u{1b}");
    assert!(printed.len() < 4000, "{printed}");
}

#[test]
fn retries_that_never_end_fail_the_case() {
    let site = shop("tests: [{name: n, workflow: stubborn, steps: {knock: 503}}]");
    let site = site.env("HOOKWRIGHT_LIMITS__MAX_STEPS_PER_RUN", 100);
    assert_has(site.run(&["test", "config"]).exits(1).stdout, "does not come to an end");
}
