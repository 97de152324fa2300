//! What the backend must have seen, however often the daemon was killed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::load::Edits;
use super::{DEBOUNCE, IN_FLIGHT, PAGES_A_SECOND, number, order};
use crate::support::backend::Request;
use crate::support::{Value, json};

/// Each path that every order calls, and under how many idempotency keys.
const COMMON: [(&str, usize); 10] = [
    ("/a-first", 1),
    ("/b-branch", 2),
    ("/c-item", 3),
    ("/d-flaky", 1),
    ("/e-page", 3),
    ("/f-deploy/0", 1),
    ("/f-deploy/1", 1),
    ("/f-deploy/2", 1),
    ("/i-report", 1),
    ("/j-note", 1),
];

/// A dead daemon's last request may reach the backend after the next one's first, so they are put in order by life.
fn by_order<'a>(calls: impl Iterator<Item = &'a Request>, orders: usize) -> Vec<Vec<&'a Request>> {
    let mut lists = vec![Vec::new(); orders];
    calls.for_each(|call| lists[number(call, "x-order")].push(call));
    lists.iter_mut().for_each(|list| list.sort_by_key(|call| number(call, "x-life")));
    lists
}

fn distinct<'a>(calls: impl IntoIterator<Item = &'a &'a Request>, header: &str) -> usize {
    calls.into_iter().map(|call| call.header(header)).collect::<BTreeSet<_>>().len()
}

fn is_edit(call: &Request) -> bool {
    call.path.starts_with("/saved/")
}

/// Every step was called under one key, with the right data, and never after a later one.
pub fn check_orders(calls: &[Request], orders: usize) {
    for (n, calls) in by_order(calls.iter().filter(|call| !is_edit(call)), orders).iter().enumerate() {
        let steps: Vec<(&str, &str)> = calls.iter().map(|call| (&*call.path, &*call.query)).collect();
        assert!(steps.is_sorted(), "order {n} repeated a step after it had moved on: {steps:?}");
        let at = |path: &str| Vec::from_iter(calls.iter().filter(|call| call.path == path));
        let keys: BTreeMap<_, _> =
            steps.iter().map(|(path, _)| (*path, distinct(at(path), "idempotency-key"))).collect();
        let (outcome, own): (_, &[_]) = match order(n)["fails"] == true {
            true => ("failed", &["/g-undo/0", "/g-undo/1", "/g-undo/2"]),
            false => ("completed", &["/h-last"]),
        };
        assert_eq!(keys, own.iter().map(|path| (*path, 1)).chain(COMMON).collect(), "order {n}");
        assert_eq!(distinct(calls, "x-hookwright-run"), 3, "order {n} should have a run, a child and a hook's run");

        let has_sent = |path, body: Value| at(path).iter().all(|call| call.json() == body);
        let (placed, paid) = (order(n), json!({"n": n, "receipt": format!("r{n}")}));
        let items = &placed["items"];
        let payload =
            json!({"x": placed, "y": placed, "mapped": items, "child": placed, "listed": items, "paid": paid});
        let report = json!({"n": n, "outcome": outcome});
        assert!(at("/j-note").iter().all(|call| call.json()["event"]["value"] == report), "order {n}");
        assert!(has_sent("/h-last", payload) && has_sent("/i-report", report), "order {n}");
    }
}

/// Only what was in flight was made again. Returns how many calls were.
pub fn check_repeats(calls: &[Request]) -> usize {
    let (mut attempts, mut unsaved) = (BTreeMap::<_, Vec<usize>>::new(), BTreeMap::<usize, usize>::new());
    for call in calls {
        let attempt = (call.header("idempotency-key"), call.header("x-hookwright-attempt"));
        attempts.entry(attempt).or_default().push(number(call, "x-life"));
    }
    for lives in attempts.values_mut() {
        lives.sort();
        assert!(lives.is_sorted_by(|a, b| a < b), "one daemon made the same attempt twice");
        lives.iter().rev().skip(1).for_each(|life| *unsaved.entry(*life).or_default() += 1);
    }
    assert!(unsaved.values().all(|count| *count <= IN_FLIGHT), "more was repeated than was in flight: {unsaved:?}");
    assert!(!unsaved.is_empty(), "no kill met a call in flight, so the load was too light");
    unsaved.values().sum()
}

/// The second edit was saved once, after its quiet period. The first was saved only if a kill kept the second away
/// for that long. Returns how many of the first were not.
pub fn check_edits(calls: &[Request], edits: &[Edits]) -> usize {
    // The daemon's clock counts whole milliseconds.
    let (period, mut replaced) = (DEBOUNCE - Duration::from_millis(2), 0);
    for (n, calls) in by_order(calls.iter().filter(|call| is_edit(call)), edits.len()).iter().enumerate() {
        let Edits { first_sent, both_accepted } = edits[n];
        let [first, second] = [0, 1].map(|version| {
            let saved = Vec::from_iter(calls.iter().filter(|call| call.path == format!("/saved/{version}")));
            assert!(saved.iter().all(|call| call.at >= first_sent[version] + period), "edit {n} was saved too soon");
            distinct(saved, "idempotency-key")
        });
        let may_be_saved = both_accepted >= first_sent[0] + period;
        assert!(first <= usize::from(may_be_saved) && second == 1, "edit {n} was saved {first} and {second} times");
        replaced += 1 - first;
    }
    assert!(replaced > 0, "no edit replaced another");
    replaced
}

/// A busy machine delays requests, so a window begins with a daemon's life and counts those of that life and later
/// ones: all of them were sent within it. Returns the most that any window had.
pub fn check_rate(calls: &[Request], births: &[Instant]) -> usize {
    let pages = calls.iter().filter(|call| call.path == "/e-page");
    let pages = Vec::from_iter(pages.map(|call| (number(call, "x-life"), call.at)));
    let counts = births.iter().enumerate().map(|(first, birth)| {
        pages.iter().filter(|(life, at)| *life >= first && *at < *birth + Duration::from_secs(1)).count()
    });
    let most = counts.max().unwrap();
    assert!(most <= PAGES_A_SECOND, "{most} requests in a second");
    most
}
