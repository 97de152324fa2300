//! Events that race runs, crashes and cancels. What each run must have taken follows from the event log alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::outside::{self, SECRET};
use super::scenario::Scenario;
use crate::base::{Duration, Id, Result};
use crate::config;
use crate::engine::{RecordedEvent, Run, Trigger};
use crate::model::RunStatus;
use crate::runtime::NewEvent;
use crate::settings::Settings;
use crate::store::{EventMatch, Reason, Span, Tx};

const WINDOW: Duration = Duration::seconds(20);
const PERIOD: Duration = Duration::seconds(3);
const MAX_WAIT: Duration = Duration::seconds(8);

/// A run's `tag` is its own, and its `key` is shared with others.
const CONFIG: &str = r#"
namespace: app
sources: { app: { type: event } }
x-call: &call { name: call, url: "http://host-0/{{ input.tag }}/{{ run.workflow }}", input: {}, retry: { max: 3, interval: 1 }, result_path: null }
x-report: &report [{ name: report, url: "http://host-1/{{ input.tag }}/{{ run.workflow }}", input: {}, retry: { max: 3, interval: 1 } }]
x-stop: &stop [{ source: app, events: stop, match: incoming.key == input.key }]
workflows:
  loop:
    source: app
    events: start
    cancel_on: *stop
    concurrency: { limit: 2 }
    steps:
      - *call
      - { name: exact, type: await, source: app, events: signal, match: incoming.key == input.key && incoming.n > 0, timeout: 40 }
      - { name: again, type: choice, choices: [{ when: steps.exact.n % 2 == 1, goto: exact }], default: last }
      - { name: last, type: pass, input: "{{ steps.exact.note.contains('REDACTED') }}" }
    finally: *report
  items:
    source: app
    events: start
    steps:
      - name: each
        type: map
        items: [2, 5]
        max_concurrency: WIDTH
        on_item_failure: continue
        steps:
          - { name: above, type: await, source: app, events: signal, match: incoming.key == input.key && incoming.n > item, timeout: 40 }
          - { name: more, type: pass, if: steps.above.n == 9, goto: above }
  dedupe: { source: app, events: start, dedupe: { key: "{{ input.key }}", window: 20 }, cancel_on: *stop, steps: [*call, { name: rest, type: wait, seconds: 5 }] }
  debounce: { source: app, events: signal, debounce: { key: "{{ input.key }}", period: 3, max_wait: 8 }, concurrency: { limit: 1 }, steps: [*call] }
  skip: { source: app, events: start, concurrency: { when_busy: skip }, steps: [*call] }
  replace: { source: app, events: start, concurrency: { when_busy: replace_queued }, steps: [*call] }
  cancel: { source: app, events: start, concurrency: { when_busy: cancel_running }, steps: [*call], finally: *report }
"#;

/// How often each kind of thing has happened, so that a test can tell that it has tried them all.
pub type Tally = BTreeMap<&'static str, u32>;

struct Logged {
    id: Id,
    r#type: String,
    key: String,
    n: u64,
    matches: Vec<EventMatch>,
    woke: Vec<Id>,
    cancelled: Vec<Id>,
}

/// A run, with the event that has started it.
struct Played<'a> {
    run: &'a Run,
    history: &'a [RecordedEvent],
    event: &'a Logged,
}

impl Scenario {
    pub fn with_events(seed: u64, count: u32) -> Self {
        let (mut random, mut settings) = (StdRng::seed_from_u64(seed), Settings::default());
        settings.limits.trial_cost = [0, 1000, 20_000, settings.limits.trial_cost][seed as usize % 4];
        let text = CONFIG.replace("WIDTH", &random.random_range(1..=2).to_string());
        let loaded = config::load(&[("app.yaml".to_owned(), Arc::from(text.as_bytes()))].into(), &settings.limits);
        let state = loaded.state.unwrap_or_else(|| panic!("{:?}", loaded.diagnostics.errors));
        let event = |number| {
            let r#type = ["start", "start", "start", "stop", "signal", "signal", "signal", "signal", "signal"]
                [random.random_range(0..9)];
            let (key, n, note) =
                (random.random_range(0..2), random.random_range(0..10), outside::note(random.random()));
            NewEvent::plain(
                "app",
                r#type,
                json!({"tag": format!("event-{number}"), "key": key, "n": n, "note": note}).into(),
            )
        };
        let events = (0..count).map(event).collect();
        Self {
            seed,
            is_racy: true,
            is_sequential: false,
            is_steered: true,
            is_operated: false,
            has_pauses: false,
            state,
            settings: settings.into(),
            events,
        }
    }
}

fn read_log(tx: &mut Tx) -> Result<Vec<Logged>> {
    let (all, mut log) = (Span { after: Id::default(), before: Id::MAX, is_newest_first: false }, Vec::new());
    for event in tx.scan_events(all, |_, _| true)?.0 {
        let (payload, effects) = (tx.payload_of(&event)?, tx.effects(event.id)?);
        assert!(!payload.text().contains(SECRET) && effects.errors.is_empty(), "{payload:?} {effects:?}");
        let field = |name| payload.node().get(name).unwrap().as_text().into_owned();
        let (id, r#type, matches) = (event.id, event.r#type, event.record.matches);
        log.push(Logged {
            id,
            r#type,
            key: field("key"),
            n: field("n").parse().unwrap(),
            matches,
            woke: effects.woke,
            cancelled: effects.cancelled,
        });
    }
    Ok(log)
}

/// `is_steady` if the clock has never jumped, so that times can be judged too.
pub fn audit(tx: &mut Tx, all: &[(Run, Vec<RecordedEvent>)], is_steady: bool, tally: &mut Tally) -> Result<()> {
    let log = read_log(tx)?;
    let started = log.iter().flat_map(|event| event.matches.iter().filter_map(move |it| Some((it.run?, event))));
    let started: BTreeMap<Id, &Logged> = started.collect();
    assert_eq!(started.len(), all.len(), "the log has other runs than the store");
    let mut played: Vec<Played> =
        all.iter().map(|(run, history)| Played { run, history, event: started[&run.id] }).collect();
    played.sort_by_key(|it| it.run.id);
    for event in &log {
        let takers = match &*event.r#type {
            "start" => 6,
            "signal" => 1,
            _ => 0,
        };
        assert_eq!(event.matches.len(), takers, "an event was lost for a workflow");
    }
    for it in &played {
        assert!(matches!(it.run.state.trigger, Trigger::Event { id, .. } if id == it.event.id));
        check_awaits(it, &log, is_steady, tally);
        check_cancels(it, &log, tally);
        check_replacement(it, &played, tally);
    }
    check_dedupe(&log, &played, is_steady, tally);
    check_debounce(&played, is_steady, tally);
    let skipped = log.iter().flat_map(|event| &event.matches).filter(|it| it.reason == Reason::Busy);
    skipped.for_each(|it| count(tally, if &*it.workflow == "app/skip" { "skipped" } else { panic!("{it:?}") }));
    Ok(())
}

fn count(tally: &mut Tally, what: &'static str) {
    *tally.entry(what).or_default() += 1;
}

fn ended_by<'a>(played: &'a Played) -> Option<&'a str> {
    played.history.last()?.by.as_deref()
}

/// Each step of each item takes the events that are for it in order, from the run's own on, and leaves none out.
fn check_awaits(Played { run, history, event: own }: &Played, log: &[Logged], is_steady: bool, tally: &mut Tally) {
    for (step, item, least) in [("exact", None, 0), ("above", Some("0"), 2), ("above", Some("1"), 5)] {
        let mut due = log
            .iter()
            .filter(|it| it.id > own.id && it.r#type == "signal" && it.key == own.key && it.n > least)
            .peekable();
        let (mut began, mut has_paused) = (None, false);
        for line in history.iter().filter(|it| it.step.as_deref() == Some(step) && it.item.as_deref() == item) {
            match &*line.r#type {
                "started" => (began, has_paused) = (line.at, false),
                "paused" => has_paused = true,
                "completed" => {
                    let event = due.next().unwrap_or_else(|| panic!("a run was woken by nothing: {history:?}"));
                    assert_eq!(line.event_id, Some(event.id), "an event was skipped or taken twice: {history:?}");
                    assert!(event.woke.contains(&run.id), "the log does not say whom an event has woken");
                    count(tally, if has_paused { "woken" } else { "came early" });
                }
                "failed" => {
                    let expiry = began.unwrap() + Duration::seconds(40);
                    let missed = due.peek().filter(|event| is_steady && event.id.time() <= expiry);
                    assert!(missed.is_none(), "a step has timed out though its event had come: {history:?}");
                    count(tally, "timed out");
                }
                _ => {}
            }
        }
    }
    let last = history.iter().find(|it| it.step.as_deref() == Some("last") && it.r#type == "completed");
    assert!(last.is_none_or(|it| it.value.as_ref().unwrap().text() == "false"), "a run has got a redacted event");
}

/// The first `stop` with its key cancels a run, unless that has got to its end by then.
fn check_cancels(played @ Played { run, history, event: own }: &Played, log: &[Logged], tally: &mut Tally) {
    let by: Vec<Id> = log.iter().filter(|event| event.cancelled.contains(&run.id)).map(|event| event.id).collect();
    let listens = matches!(&*run.workflow, "app/loop" | "app/dedupe");
    let first = log.iter().find(|it| listens && it.id > own.id && it.r#type == "stop" && it.key == own.key);
    let was_redriven = history.iter().filter(|it| it.step.is_none() && it.r#type == "failed").count() > 0;
    if let Some(event) = by.first() {
        assert_eq!(by.len(), 1, "a run was cancelled twice");
        assert!(was_redriven || first.is_some_and(|first| first.id == *event), "the wrong event has cancelled a run");
        assert_eq!(run.status, RunStatus::Cancelled);
        assert!(
            ended_by(played).is_some_and(|by| by.contains(&event.to_string()) || by == outside::FORCE),
            "{history:?}"
        );
        count(tally, "cancelled by an event");
    } else if let Some(first) = first.filter(|_| !was_redriven) {
        // An event's id and the time of a line are read from one clock, but an id never goes back with that.
        let went_on =
            history.iter().any(|it| it.r#type == "started" && it.body.is_none() && it.at > Some(first.id.time()));
        assert!(!went_on, "a run has gone on after the event {} that cancels it: {history:?}", first.id);
    }
}

/// A run is replaced only by a newer one of its workflow, and under `replace_queued` only before it has begun.
fn check_replacement(played: &Played, all: &[Played], tally: &mut Tally) {
    let Some(by) = ended_by(played).and_then(|by| by.strip_prefix("run ")?.strip_suffix(", which replaces it")) else {
        return;
    };
    let (run, newer) =
        (played.run, all.iter().find(|it| it.run.id.to_string() == by).expect("a run names one that is not there"));
    assert!(newer.run.id > run.id && newer.run.workflow == run.workflow, "{run:?}");
    let mut since_queued = played.history.iter().rev().take_while(|it| it.r#type != "queued");
    match &*run.workflow {
        "app/cancel" => count(tally, "cancelled for a newer run"),
        "app/replace" if !since_queued.any(|it| it.r#type == "running") => count(tally, "replaced in the queue"),
        "app/debounce" if played.history.len() == 2 && newer.event.key == played.event.key => count(tally, "debounced"),
        _ => panic!("{run:?} must not have been replaced: {:?}", played.history),
    }
}

fn check_dedupe(log: &[Logged], played: &[Played], is_steady: bool, tally: &mut Tally) {
    let mut holders = BTreeMap::<&str, &Played>::new();
    for event in log {
        let Some(outcome) = event.matches.iter().find(|it| &*it.workflow == "app/dedupe") else { continue };
        let holder = holders.get(&*event.key);
        let is_within = holder.is_some_and(|it| event.id.time() < it.run.created_at + WINDOW);
        let stop = holder.and_then(|it| log.iter().find(|stop| stop.cancelled.contains(&it.run.id)));
        match outcome.run {
            None => {
                assert!(holder.is_some() && (is_within || !is_steady), "an event was dropped for nothing: {outcome:?}");
                assert!(stop.is_none_or(|stop| stop.id > event.id), "a cancelled run has kept its key");
                count(tally, "dropped as a repeat");
            }
            Some(run) => {
                let is_free = !is_within || holder.is_some_and(|it| it.run.status == RunStatus::Cancelled);
                assert!(is_free || !is_steady, "two runs have started within one window");
                holders.insert(&event.key, played.iter().find(|it| it.run.id == run).unwrap());
            }
        }
    }
}

/// The last event of a burst is never lost, and its run starts no earlier than it should.
fn check_debounce(played: &[Played], is_steady: bool, tally: &mut Tally) {
    for key in BTreeSet::from_iter(played.iter().map(|it| &it.event.key)) {
        let mut since = None;
        for it in played.iter().filter(|it| &*it.run.workflow == "app/debounce" && it.event.key == *key) {
            let end = (it.run.created_at + PERIOD).min(*since.get_or_insert(it.run.created_at) + MAX_WAIT);
            if ended_by(it).is_some_and(|by| by.contains("replaces")) {
                assert!(
                    !is_steady || it.run.ended_at < Some(end + Duration::millis(2)),
                    "a run was replaced after its time"
                );
                continue;
            }
            since = None;
            if let Some(began) = it.history.iter().find(|line| line.r#type == "running") {
                assert!(!is_steady || began.at >= Some(end), "a run has started before its key was quiet");
                count(tally, "started after a burst");
            }
        }
    }
}
