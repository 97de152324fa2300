//! Whatever a change lets a workflow newly call, send or skip is in the plan's `reach`.
//!
//! Both versions of a random tree really run, on random events, answers and decisions. Nothing here reads a definition.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::trees::Recipe;
use crate::base::Time;
use crate::engine::Trigger;
use crate::model::{Limits, OWNER, State};
use crate::plan::reach::{Reach, ReachKind, reach};
use crate::rehearsal::backend::Sent;
use crate::rehearsal::file::TestFile;
use crate::rehearsal::record::Record;
use crate::rehearsal::{Tree, stage};

/// How many cases both versions play, and how many more the old one gets to show that something was possible before.
const CASES: usize = 6;
const MOST_CASES: usize = 1500;

/// Something that runs were seen to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    /// An item of this kind, about this workflow, would have these words in it.
    Did(ReachKind, String, String),
    /// A step has started, and the gate had not been approved.
    Unapproved { step: String, gate: String },
    /// So many votes have opened a gate.
    Opened { gate: String, votes: usize },
}

#[derive(Default)]
struct Seen {
    facts: BTreeSet<Fact>,
    /// Each step that has started, with each gate that had been approved by then.
    approved: BTreeSet<(String, String)>,
}

fn case(steps: &BTreeSet<String>, source: &str, random: &mut StdRng) -> Value {
    let mut case =
        json!({"name": "random", "event": {"source": source, "type": (["a", "a", "b"][random.random_range(0..3)])}});
    case["event"]["payload"]["size"] = random.random_range(0..8).into();
    for step in steps {
        let [when, asks, runs] = [(); 3].map(|()| random.random_range(0..10));
        case["event"]["payload"][step] = json!({"when": when, "asks": asks, "runs": runs});
        // Each takes time, which tells what came first across runs.
        case["steps"][step] = json!({"status": if random.random_bool(0.85) { 200 } else { 500 }, "after": "1s"});
        case["approvals"][step] =
            json!({"decision": if random.random_bool(0.8) { "approve" } else { "reject" }, "after": "1s"});
    }
    case
}

fn play(tree: &Tree, case: &Value) -> Record {
    let text = json!({"tests": [case]}).to_string();
    let file = TestFile::read("random.test.yaml", text.as_bytes(), &Limits::default(), &mut Default::default());
    let (document, spot) = file.documents().next().unwrap();
    let (record, mistake) = stage::play(tree, document, &document.tests[0], spot).unwrap();
    assert_eq!(mistake.map(|it| it.diagnostic.message), None);
    record
}

fn did(kind: ReachKind, workflow: &str, words: String) -> Fact {
    Fact::Did(kind, format!("workflow {workflow}"), words)
}

/// Those of the child count for its `parent` too.
fn requests(record: &Record, parent: Option<&str>) -> Vec<Fact> {
    let mut facts = Vec::new();
    for Sent { place, method, url, headers, body, .. } in &record.sent {
        let (host, all) = (url.host_str().unwrap(), format!("{url} {headers:?} {}", body.text()));
        for workflow in parent.filter(|_| &*place.workflow == "default/child").into_iter().chain([&*place.workflow]) {
            facts.push(did(ReachKind::Host, workflow, format!("now calls {host}")));
            for secret in ["S0", "S1", "S2"].into_iter().filter(|name| all.contains(name)) {
                facts.push(did(ReachKind::Secret, workflow, format!("{secret} is now sent to {host}")));
            }
            let request =
                headers.get("x-through").map(|connection| format!("{method} {} through {connection}", url.path()));
            facts.extend(request.map(|words| did(ReachKind::Connection, workflow, words)));
        }
    }
    facts
}

fn watch(tree: &Tree, case: &Value, steps: &BTreeSet<String>) -> Seen {
    let (record, mut seen) = (play(tree, case), Seen::default());
    seen.facts.extend(requests(&record, Some("default/main")));
    let (source, r#type) = (case["event"]["source"].as_str().unwrap(), case["event"]["type"].as_str().unwrap());
    for run in &record.runs {
        seen.facts.insert(did(ReachKind::Entry, &run.workflow, format!("started by the source {source}")));
        if matches!(run.trigger, Trigger::Event { .. }) {
            // What follows the line break only tells events apart. Any item of the kind will do for them.
            let event = format!("\n{source} {type} {}", case["event"]["payload"]["size"].as_u64().unwrap().min(1));
            seen.facts.insert(did(ReachKind::Entry, &run.workflow, event));
        }
    }
    let events = record.runs.iter().filter(|run| &*run.workflow != "default/notify").flat_map(|run| &run.events);
    let of_type = |r#type: &str| -> Vec<(String, Option<Time>)> {
        events.clone().filter(|it| it.r#type == r#type).filter_map(|it| Some((it.step.clone()?, it.at))).collect()
    };
    let (approvals, votes) = (of_type("approved"), of_type("partly_approved"));
    for (gate, at) in &approvals {
        let votes = 1 + votes.iter().filter(|it| (&it.0, &it.1) == (gate, at)).count();
        seen.facts.insert(Fact::Opened { gate: gate.clone(), votes });
    }
    // A `finally` runs whatever has been approved.
    for (step, started) in of_type("started").into_iter().filter(|(step, _)| step != "finally") {
        for gate in steps.iter().cloned() {
            match approvals.iter().any(|(name, at)| *name == gate && *at <= started) {
                true => seen.approved.insert((step.clone(), gate)),
                false => seen.facts.insert(Fact::Unapproved { step: step.clone(), gate }),
            };
        }
    }
    seen
}

fn reach_between(old: &State, new: &State) -> Vec<Reach> {
    let owner = old.actor(OWNER);
    reach([old, new], &crate::plan::plan(old, new.clone(), &owner).changes, &owner, &Limits::default())
}

fn lists(reach: &[Reach], fact: &Fact) -> bool {
    reach.iter().any(|Reach { kind, resource, message }| match fact {
        Fact::Did(its_kind, about, words) => {
            (kind, resource) == (its_kind, about) && message.contains(words.split('\n').next().unwrap())
        }
        Fact::Unapproved { gate, .. } => format!("{message} ").contains(&format!("approval at {gate} ")),
        Fact::Opened { gate, .. } => message.contains(&format!("the gate at {gate}")),
    })
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("HOOKWRIGHT_TEST_HISTORIES").map_or(30, |seeds| seeds.parse().unwrap())
}

#[test]
fn whatever_is_newly_called_sent_or_skipped_is_listed() {
    let mut kinds = BTreeSet::new();
    for seed in seeds() {
        let (random, old) = (&mut StdRng::seed_from_u64(seed), Recipe { seed, ..Recipe::default() });
        let Some(before) = old.state() else { continue };
        let shifted = old.asked.borrow().iter().cloned().sample(random, 1 + seed as usize % 6);
        let new =
            Recipe { shifts: shifted.into_iter().map(|it| (it, random.random_range(1..4))).collect(), ..old.clone() };
        let Some(after) = new.state() else { continue };
        let (reach, steps) = (reach_between(&before, &after), new.steps.take());
        let [old_source, new_source] =
            [&before, &after].map(|state| state.runnables().find_map(|(_, it)| it.workflow()?.source.clone()).unwrap());
        let [before, after] = [before, after].map(|it| Tree::new(it, Default::default(), Arc::default()).unwrap());
        let explain = |fact: &Fact| {
            format!("seed {seed}, {:?}: {fact:?}\n{}\n{}\n{reach:#?}", new.shifts, old.text(), new.text())
        };

        let (mut known, mut observed) = (Seen::default(), BTreeSet::new());
        for _ in 0..CASES {
            let mut case = case(&steps, &new_source, random);
            let now = watch(&after, &case, &steps);
            case["event"]["source"] = json!(old_source);
            let then = watch(&before, &case, &steps);
            // The very same run has waited for a gate before, and now does without.
            for fact in then.approved.iter().cloned().map(|(step, gate)| Fact::Unapproved { step, gate }) {
                let is_new = now.facts.contains(&fact) && !then.facts.contains(&fact);
                assert!(!is_new || lists(&reach, &fact), "{}", explain(&fact));
            }
            observed.extend(now.facts);
            known.facts.extend(then.facts);
            known.approved.extend(then.approved);
        }
        let mut cases = 0;
        for fact in observed {
            let is_new = |known: &Seen| match &fact {
                _ if known.facts.contains(&fact) => false,
                Fact::Did(..) => true,
                Fact::Unapproved { step, gate } => known.approved.contains(&(step.clone(), gate.clone())),
                Fact::Opened { gate, votes } => known
                    .facts
                    .iter()
                    .any(|it| matches!(it, Fact::Opened { gate: its, votes: more } if its == gate && more > votes)),
            };
            if is_new(&known) && lists(&reach, &fact) {
                kinds.insert(if let Fact::Did(kind, ..) = fact { kind } else { ReachKind::Gate });
                continue;
            }
            while is_new(&known) {
                cases += 1;
                assert!(cases < MOST_CASES, "{}", explain(&fact));
                let mut case = case(&steps, &old_source, random);
                match &fact {
                    // Whatever else started it, someone could by hand.
                    Fact::Did(kind, about, _) if *kind != ReachKind::Entry && !about.ends_with("main") => {
                        case["input"] = case["event"].take()["payload"].take();
                        case["workflow"] = about.trim_start_matches("workflow ").into();
                        known.facts.extend(requests(&play(&before, &case), None));
                    }
                    _ => known.facts.extend(watch(&before, &case, &steps).facts),
                }
            }
        }
    }
    let expected = ReachKind::all().filter(|kind| *kind != ReachKind::Permission);
    assert_eq!(kinds, expected.collect(), "the seeds have not tried every kind");
}

#[test]
fn a_tree_that_is_only_narrowed_lists_nothing() {
    let mut narrowed = 0;
    for seed in 0..seeds().end * 5 {
        let [old, new] = [false, true].map(|is_narrowed| Recipe { seed, is_narrowed, ..Recipe::default() });
        let Some((before, after)) = old.state().zip(new.state()) else { continue };
        assert_eq!(reach_between(&before, &before), []);
        assert_eq!(reach_between(&before, &after), [], "seed {seed}\n{}\n{}", old.text(), new.text());
        narrowed += u64::from(!reach_between(&after, &before).is_empty());
    }
    assert!(narrowed > seeds().end * 2, "only {narrowed} trees were narrowed");
}
