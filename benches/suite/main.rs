//! The benchmarks behind `docs/performance.md`. `cargo bench` runs them all, and `cargo bench -- NAME` one.

mod awaits;
mod backlog;
mod baseline;
mod bodies;
mod connections;
mod console;
mod expressions;
mod git;
mod latency;
mod load;
mod loops;
mod map;
mod neighbours;
mod people;
mod plan;
#[cfg(feature = "system-tests")]
mod postgres;
mod replay;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod teams;
mod throughput;
mod types;
mod workloads;

use std::time::Instant;

const BENCHMARKS: &[(&str, fn())] = &[
    ("workloads", workloads::measure),
    ("baseline", baseline::measure),
    ("neighbours", neighbours::measure),
    ("expressions", expressions::measure),
    ("hooks", throughput::with_idle_hooks),
    ("history", throughput::with_a_long_history),
    ("latency", latency::measure),
    ("backlog", backlog::measure),
    ("awaits", awaits::measure),
    ("connections", connections::measure),
    ("people", people::measure),
    ("console", console::measure),
    ("map", map::measure),
    ("bodies", bodies::measure),
    ("loops", loops::measure),
    ("plan", plan::measure),
    ("types", types::measure),
    ("replay", replay::measure),
    ("git", git::measure),
    ("teams", teams::measure),
    #[cfg(feature = "system-tests")]
    ("postgres", postgres::measure),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the benchmarks are {names:?}");
    for (name, measure) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("{name}");
            measure();
        }
    }
}

fn report(what: &str, figure: f64, unit: &str) {
    let decimals = if figure.abs() < 100.0 { 2 } else { 0 };
    println!("  {what:<64}{figure:>10.decimals$} {unit}");
}

fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// A figure for each of two sides in each round. They take turns at going first, so that a busy spell of the machine
/// slows both. `measure` is given the side and the round.
fn in_turns(rounds: usize, measure: impl Fn(usize, usize) -> f64) -> Vec<[f64; 2]> {
    Vec::from_iter((0..rounds).map(|round| {
        let mut figures = [0.0; 2];
        [round % 2, 1 - round % 2].into_iter().for_each(|side| figures[side] = measure(side, round));
        figures
    }))
}

/// The median of each side, and that of the second's ratio to the first.
fn report_turns(rounds: &[[f64; 2]], sides: [&str; 2], unit: &str) {
    [0, 1].into_iter().for_each(|side| report(sides[side], median(rounds.iter().map(|round| round[side])), unit));
    report("  ratio", median(rounds.iter().map(|[first, second]| second / first)), "");
}

fn millis_between(earlier: Instant, later: Instant) -> f64 {
    (later - earlier).as_secs_f64() * 1000.0
}

fn millis_of<T>(action: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    action();
    millis_between(began, Instant::now())
}
