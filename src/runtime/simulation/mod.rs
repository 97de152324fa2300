//! A seeded simulation of the real engine and store, on a virtual clock, with a made-up backend and made-up people.
//!
//! `HOOKWRIGHT_TEST_SEEDS=FIRST..END` runs other seeds than the few that are quick enough for every test run.

mod audit;
mod cleanup;
mod events;
mod faults;
mod outside;
mod pacing;
mod scenario;
mod trial;

use std::ops::Range;

use cleanup::Coverage;
use faults::{Fault, Faults};
use scenario::Scenario;
use trial::Trial;

/// Names the seed and the faults if a check fails while it is alive.
struct Blame(u64, Faults);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Failed under {:?}; repeat it with HOOKWRIGHT_TEST_SEEDS={}..{}", self.1, self.0, self.0 + 1);
        }
    }
}

fn seeds(default: Range<u64>) -> Range<u64> {
    std::env::var("HOOKWRIGHT_TEST_SEEDS").map_or(default, |range| {
        let (first, end) = range.split_once("..").expect("HOOKWRIGHT_TEST_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Plays the scenario to its end and audits the store. Returns how the runs went, and the number of commits.
fn play(scenario: &Scenario, faults: Faults, expected: Option<&[String]>) -> (Vec<String>, u32) {
    let _blame = Blame(scenario.seed, faults);
    let mut trial = Trial::new(scenario, faults);
    trial.play();
    let stories = trial.audit();
    if let Some(expected) = expected {
        let lacking = |from: &[String], of: &[String]| of.iter().find(|story| !from.contains(story)).cloned();
        assert_eq!(lacking(expected, &stories), lacking(&stories, expected), "faults changed how a run went");
        assert_eq!(stories, expected);
    }
    (stories, trial.commits)
}

#[test]
fn a_crash_on_either_side_of_any_commit_changes_no_result() {
    println!("{} crash points", seeds(0..3).map(|seed| crash_everywhere(&Scenario::orderly(seed, 1))).sum::<u32>());
}

#[test]
fn a_storm_of_crashes_store_failures_and_clock_jumps_changes_no_result() {
    let (mut runs, mut commits) = (0, 0);
    for seed in seeds(0..6) {
        let scenario = Scenario::orderly(seed, 4);
        let (expected, _) = play(&scenario, Faults::None, None);
        commits += play(&scenario, Faults::Storm, Some(&expected)).1;
        runs += expected.len();
    }
    println!("{runs} runs, {commits} transactions");
}

#[test]
fn where_a_move_is_made_changes_no_result() {
    let mut evaluations = 0;
    for seed in seeds(0..8) {
        let (expected, _) = play(&Scenario::orderly(seed, 3).without_workers(), Faults::None, None);
        let scenario = Scenario::orderly(seed, 3);
        let mut trial = Trial::new(&scenario, Faults::None);
        trial.play();
        assert_eq!(trial.audit(), expected, "seed {seed}");
        evaluations += trial.ledger.evaluations;
    }
    assert!(evaluations > 0, "no move was made on a worker");
}

#[test]
fn timeouts_cancels_and_early_callbacks_that_race_in_a_storm_break_no_promise() {
    let (mut runs, mut commits) = (0, 0);
    // In seed 98, a run times out between a call's saved answer and the move that takes it in, and is redriven.
    for seed in seeds(0..10).chain([98]) {
        let (stories, count) = play(&Scenario::racy(seed, 5), Faults::Storm, None);
        (runs, commits) = (runs + stories.len(), commits + count);
    }
    println!("{runs} runs, {commits} transactions");
}

/// Plays the scenario with a crash on either side of each commit. Returns how many that were.
fn crash_everywhere(scenario: &Scenario) -> u32 {
    let (stories, commits) = play(scenario, Faults::None, None);
    for commit in 0..commits {
        for fault in [Fault::CrashBeforeCommit, Fault::CrashAfterCommit] {
            play(scenario, Faults::Once { commit, fault }, Some(&stories[..]).filter(|_| !scenario.is_racy));
        }
    }
    2 * commits
}

#[test]
fn bodies_and_their_cleaning_up_survive_a_crash_on_either_side_of_any_commit() {
    let scenarios = seeds(0..2).flat_map(|seed| [false, true].map(|is_racy| Scenario::nested(seed, 1, is_racy)));
    println!("{} crash points", scenarios.map(|scenario| crash_everywhere(&scenario)).sum::<u32>());
}

#[test]
fn a_storm_changes_no_result_of_bodies_wherever_their_moves_are_made() {
    for seed in seeds(0..8) {
        let (expected, _) = play(&Scenario::nested(seed, 2, false).without_workers(), Faults::None, None);
        play(&Scenario::nested(seed, 2, false), Faults::Storm, Some(&expected));
    }
}

#[test]
fn what_has_taken_effect_is_undone_once_and_newest_first_whatever_races() {
    let mut coverage = Coverage::default();
    for seed in seeds(0..16) {
        let (scenario, _blame) = (Scenario::nested(seed, 3, true), Blame(seed, Faults::Storm));
        let mut trial = Trial::new(&scenario, Faults::Storm);
        trial.ledger.coverage = coverage;
        trial.play();
        trial.audit();
        coverage = trial.ledger.coverage;
    }
    println!("{coverage:?}");
    let Coverage { undone, undone_in_doubt, spared, ordered, finals } = coverage;
    let is_broad = [undone, undone_in_doubt, spared, ordered, finals].iter().all(|count| *count > 0);
    assert!(is_broad || seeds(0..16).count() < 16, "the scenarios leave a promise untried: {coverage:?}");
}

#[test]
fn events_that_race_runs_crashes_and_cancels_are_neither_missed_nor_taken_twice() {
    let mut tally = events::Tally::new();
    for (seed, faults) in seeds(0..8).flat_map(|seed| [Faults::Crashes, Faults::Storm].map(|faults| (seed, faults))) {
        let (scenario, _blame) = (Scenario::with_events(seed, 24), Blame(seed, faults));
        let mut trial = Trial::new(&scenario, faults);
        trial.ledger.tally = tally;
        trial.play();
        trial.audit();
        tally = trial.ledger.tally;
    }
    println!("{tally:?}");
    assert!(tally.len() == 10 || seeds(0..8).count() < 8, "the scenarios leave a promise untried: {tally:?}");
}

#[test]
fn events_find_their_runs_after_a_crash_on_either_side_of_any_commit() {
    println!("{} crash points", seeds(0..2).map(|seed| crash_everywhere(&Scenario::with_events(seed, 6))).sum::<u32>());
}

#[test]
fn a_connection_keeps_its_limits_and_its_holds_through_crashes_and_changes_no_result() {
    let (mut holds, mut waits) = (0, 0);
    for seed in seeds(0..6) {
        let scenario = Scenario::paced(seed, 3, false);
        play(&scenario, Faults::Storm, Some(&play(&scenario, Faults::None, None).0));
        let (scenario, _blame) = (Scenario::paced(seed, 4, true), Blame(seed, Faults::Crashes));
        let mut trial = Trial::new(&scenario, Faults::Crashes);
        trial.play();
        trial.audit();
        (holds, waits) = (holds + trial.ledger.service.holds, waits + trial.ledger.service.waits);
    }
    println!("{holds} holds, {waits} requests that waited for their window");
    assert!((holds > 0 && waits > 0) || seeds(0..6).count() < 6, "the scenarios leave a promise untried");
    println!(
        "{} crash points",
        seeds(1..2).map(|seed| crash_everywhere(&Scenario::paced(seed, 1, false))).sum::<u32>()
    );
}

#[test]
fn a_panic_fails_the_run_that_met_it_and_no_other() {
    let config = "
sources: { app: { type: event } }
workflows:
  sound: { source: app, steps: [{ name: call, url: 'http://host/' }] }
  at-once: { source: app, steps: [{ name: panic, type: pass }] }
  later: { source: app, steps: [{ name: rest, type: wait, seconds: 1 }, { name: panic, type: pass }] }
";
    let mut scenario = Scenario::orderly(0, 2);
    let files = [("app.yaml".to_owned(), format!("namespace: apart{config}").into_bytes().into())];
    scenario.state = crate::config::load(&files.into(), &scenario.settings.limits).state.unwrap();
    let mut trial = Trial::new(&scenario, Faults::None);
    trial.play();
    let ends = trial.audit().into_iter().map(|story| (story.contains("apart/sound"), story.contains("given up")));
    assert_eq!(Vec::from_iter(ends), [[(false, true); 4].as_slice(), &[(true, false); 2]].concat());
}

#[test]
fn pauses_skips_and_going_back_pass_no_gate_and_strand_no_run_in_a_storm() {
    let mut told = String::new();
    for seed in seeds(0..18) {
        told.extend(play(&Scenario::operated(seed, 4), Faults::Storm, None).0);
    }
    let is_broad = ["done by hand", "partly_approved"].iter().all(|sign| told.contains(sign));
    assert!(is_broad || seeds(0..18).count() < 18, "the scenarios leave a promise untried");
}
