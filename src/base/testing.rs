//! A seeded mutation fuzzer for the parsers. `HOOKWRIGHT_TEST_FUZZ_CASES` sets how many inputs a quick parser gets, and
//! the others get their share of that. `HOOKWRIGHT_TEST_FUZZ_SEED` sets which.

use std::fmt::{Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;

use http::{HeaderMap, HeaderName, HeaderValue};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// The default of `HOOKWRIGHT_TEST_FUZZ_CASES`, at which each test gets the number that it names.
const USUAL_CASES: u64 = 4000;
const MOST_FAULTS: usize = 5;

/// Pieces of syntax, each followed by `¦`, that are put into the samples.
const PIECES: &str = "$¦$$¦.¦..¦[¦]¦(¦)¦'¦\"¦\\¦{¦}¦{{¦}}¦{{$.a}}¦{{'{{'}}¦${¦$${¦${A}¦:-¦:¦: ¦,¦ ¦\t¦\n¦\n  ¦\r¦*¦?¦@¦/¦#¦ #¦%¦\
    %2e¦-¦- ¦!¦!!str ¦&a ¦*a¦<<: ¦|¦>¦---¦==¦<¦ in ¦not ¦null¦~¦true¦0¦-1¦1.10¦e999¦9999999999999999999¦a¦ü¦😀¦\u{85}¦\u{a0}¦\
    \u{2028}¦\u{feff}¦\\u0024¦\\n¦\\ud800¦$serde_json::private::Number¦;¦=¦&¦+¦\0¦%00¦%ff¦/..¦://¦65536¦4294967295";

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn mutate(samples: &[&[u8]], pieces: &[&str], random: &mut StdRng) -> Vec<u8> {
    let mut input = samples.choose(random).unwrap().to_vec();
    let span = |random: &mut StdRng, length: usize| {
        let start = random.random_range(0..=length);
        start..length.min(start + random.random_range(0..8))
    };
    for _ in 0..random.random_range(0..=4).max(1) {
        let (place, other) = (span(random, input.len()), samples.choose(random).unwrap());
        let (piece, borrowed) = (pieces.choose(random).unwrap().as_bytes(), &other[span(random, other.len())]);
        let (place, new) = match random.random_range(0..20) {
            0 => (place.start..input.len(), Vec::new()),
            1..4 => (place, Vec::new()),
            4..6 => (place.start..place.start, input[place].to_vec()),
            6..8 => (place, borrowed.to_vec()),
            8..10 if !place.is_empty() => {
                (place.start..place.start + 1, vec![input[place.start] ^ (1 << random.random_range(0..8))])
            }
            8..13 => (place, piece.to_vec()),
            _ => (place.start..place.start, piece.to_vec()),
        };
        input.splice(place, new);
    }
    input
}

/// `accepts` asserts what must hold of an input, and says whether it was valid.
#[track_caller]
pub fn fuzz_bytes(cases: u64, samples: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&[u8]) -> bool) {
    let cases = (cases * setting("HOOKWRIGHT_TEST_FUZZ_CASES").unwrap_or(USUAL_CASES) / USUAL_CASES).max(cases);
    let mut random = StdRng::seed_from_u64(setting("HOOKWRIGHT_TEST_FUZZ_SEED").unwrap_or(1));
    let (samples, pieces) = (Vec::from_iter(samples.iter().map(AsRef::as_ref)), Vec::from_iter(PIECES.split('¦')));
    let mut valid = 0;
    let faults = (0..cases).map(|_| mutate(&samples, &pieces, &mut random)).filter_map(|input| {
        let outcome = catch_unwind(AssertUnwindSafe(|| valid += u64::from(accepts(&input))));
        outcome.err().map(|_| format!("on b\"{}\"", input.escape_ascii()))
    });
    let faults = Vec::from_iter(faults.take(MOST_FAULTS));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{valid} of {cases} inputs are valid");
    assert!(valid > 0 && valid < cases);
}

#[track_caller]
pub fn fuzz(cases: u64, samples: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&str) -> bool) {
    fuzz_bytes(cases, samples, |input| accepts(&String::from_utf8_lossy(input)));
}

/// Parses, and checks that the normal form is its own normal form.
pub fn parse<T: FromStr<Err: Debug> + Display>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().unwrap().to_string(), value.to_string());
    Some(value)
}

/// The headers and the body of an HTTP message whose lines end in `\n`. A line that is no header is left out.
pub fn message(input: &[u8]) -> (HeaderMap, &[u8]) {
    let end = memchr::memmem::find(input, b"\n\n").unwrap_or(input.len());
    let headers = input[..end].split(|byte| *byte == b'\n').filter_map(|line| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
    });
    (headers.collect(), input.get(end + 2..).unwrap_or_default())
}

/// What serde_json makes of it, unless it may have one of the keys that serde_json takes for its own.
pub fn plain_json(input: &[u8]) -> Option<serde_json::Value> {
    serde_json::from_slice(input).ok().filter(|_| memchr::memmem::find(input, b"serde_json").is_none())
}
