//! Holds what happened in a case against what it expects.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::Value;
use url::Position;

use super::backend::Sent;
use super::case::Case;
use super::compare::{self, Mistake};
use super::expect::{ExpectedCall, ExpectedRun, RunFacts, Span};
use super::file::Spot;
use super::forms::Tally;
use super::names::find_workflow;
use super::record::{FailedCleanup, Played, Record};
use crate::base::Json;
use crate::config::Diagnostic;
use crate::engine::Caption;
use crate::model::{Literal, RunStatus, State};
use crate::types::{self, Apis};

const MOST_REASONS: usize = 10;

pub fn judge(state: &State, case: &Case, record: &Record, spot: Spot) -> Vec<Mistake> {
    let full_name = |name: &String| find_workflow(state, name).map_or(name.clone(), |(name, _)| name.to_string());
    let runs_of = |name: &str| record.runs.iter().filter(|run| *run.workflow == *name).collect::<Vec<_>>();
    let sent_by = |key: &str| record.sent.iter().filter(|sent| sent.place.is_called(key)).collect::<Vec<_>>();
    let (expect, at) = (&case.expect, if case.expect.is_empty() { spot.key("name") } else { spot.key("expect") });

    let mut mistakes = Vec::new();
    let completes = RunFacts { status: Some(RunStatus::Completed), ..RunFacts::default() };
    let facts = if expect.is_empty() { completes } else { expect.of_run() };
    if facts != RunFacts::default() {
        match main_run(case, case.workflow.as_ref().map(full_name), record, spot) {
            Ok(played) => mistakes.extend(run("the run", facts, played, at)),
            Err(mistake) => return vec![*mistake],
        }
    }
    for (key, Literal(body)) in &expect.requests {
        let check = |what: &str, body: &Value, sent: &Sent, spot: Spot| {
            compare::values(what, body, &sent.body.to_value(), spot)
        };
        let subject = Subject { noun: "request", owner: key, spot: at.key("requests").key(key) };
        mistakes.extend(subject.every(body, &sent_by(key), check));
    }
    for (key, tally) in &expect.calls {
        let subject = Subject { noun: "call", owner: key, spot: at.key("calls").key(key) };
        mistakes.extend(subject.tally(tally, &sent_by(key), call));
    }
    for (name, tally) in &expect.runs {
        let subject = Subject { noun: "run", owner: name, spot: at.key("runs").key(name) };
        let check = |what: &str, expected: &ExpectedRun, played: &Played, spot: Spot| {
            run(what, expected.of_run(), played, spot)
        };
        mistakes.extend(subject.tally(tally, &runs_of(&full_name(name)), check));
    }
    if let Some(hooks) = &expect.hooks {
        mistakes.extend(set(hooks, record.hooks().collect(), ["fired", "did not fire"], at.key("hooks")));
    }
    if let Some(started) = &expect.started {
        let (expected, actual) = (started.iter().map(full_name), record.started().map(|run| &*run.workflow));
        mistakes.extend(set(
            &Vec::from_iter(expected),
            actual.collect(),
            ["started", "did not start"],
            at.key("started"),
        ));
    }
    match (&expect.reply, record.replies.first()) {
        (Some(expected), Some(reply)) => {
            mistakes.extend(compare::values("the reply", expected, &reply.to_value(), at.key("reply")))
        }
        (Some(_), None) => mistakes.push(with_reasons(at.key("reply").key_says("no event got a reply"), record, None)),
        (None, _) => {}
    }
    mistakes.extend(cleanups(expect.failed_cleanups.as_deref().unwrap_or_default(), record, at.key("failed_cleanups")));
    mistakes.sort_by_key(|mistake| (mistake.diagnostic.line, mistake.diagnostic.column));
    mistakes
}

/// The requests that do not fit their operations. Each fault of a step is told once.
pub fn misfits(apis: &Apis, record: &Record, spot: Spot) -> Vec<Mistake> {
    let (mut told, mut mistakes) = (BTreeSet::new(), Vec::new());
    for Sent { place, method, url, headers, body, has_body, held_to } in &record.sent {
        let Some((api, encoding)) = held_to.as_ref().and_then(|(name, it)| Some((apis.get(&**name)?, *it))) else {
            continue;
        };
        let sent = types::Sent { method: *method, url, headers, body: has_body.then_some(body), encoding };
        for error in
            api.errors_in(&sent).into_iter().filter(|it| told.insert((&place.workflow, &place.step, it.clone())))
        {
            let lines = [format!("+ {method} {url}")].into_iter().chain(has_body.then(|| format!("+ {}", body.text())));
            mistakes.push(Mistake::showing(
                spot.key("name").says(format!("the request of {place} does not fit: {error}")),
                lines,
            ));
        }
    }
    mistakes
}

/// The run that `expect` is about.
fn main_run<'a>(
    case: &Case,
    workflow: Option<String>,
    record: &'a Record,
    spot: Spot,
) -> Result<&'a Played, Box<Mistake>> {
    if let Some(name) = workflow {
        let missing =
            || Box::new(with_reasons(spot.key("workflow").says(format!("{name} did not run")), record, Some(&name)));
        return record.runs.iter().find(|run| *run.workflow == *name).ok_or_else(missing);
    }
    let started: BTreeSet<&str> = record.started().map(|run| &*run.workflow).collect();
    let message = match record.started().next() {
        Some(first) if started.len() == 1 => return Ok(first),
        Some(_) => format!("this starts {}; say which is meant with workflow", Vec::from_iter(started).join(" and ")),
        None => "this starts no run; if it should not, expect started: []".into(),
    };
    let said = spot.key(if case.sync.is_some() { "sync" } else { "event" }).key_says(message);
    Err(Box::new(if record.started().next().is_none() {
        with_reasons(said, record, None)
    } else {
        Mistake::plain(said)
    }))
}

fn with_reasons(diagnostic: Diagnostic, record: &Record, only: Option<&str>) -> Mistake {
    let reasons = record.reasons.iter().filter(|(name, _)| only.is_none_or(|only| *only == **name));
    Mistake::showing(diagnostic, reasons.take(MOST_REASONS).map(|(name, why)| format!("  {name} {why}")))
}

/// The calls of a step, or the runs of a workflow.
struct Subject<'a> {
    noun: &'static str,
    owner: &'a str,
    spot: Spot<'a>,
}

impl Subject<'_> {
    fn describe(&self, index: usize, among: usize) -> String {
        let Self { noun, owner, .. } = self;
        if among == 1 { format!("the {noun} of {owner}") } else { format!("{noun} {} of {owner}", index + 1) }
    }

    /// Only the first that differs is reported, since retries would say the same again.
    fn every<E, A>(
        &self,
        expected: &E,
        all: &[&A],
        check: impl Fn(&str, &E, &A, Spot) -> Vec<Mistake>,
    ) -> Vec<Mistake> {
        if all.is_empty() {
            return vec![Mistake::plain(self.spot.key_says(format!("there was no {} of {}", self.noun, self.owner)))];
        }
        let mut checked =
            all.iter().enumerate().map(|(index, it)| check(&self.describe(index, all.len()), expected, it, self.spot));
        checked.find(|mistakes| !mistakes.is_empty()).unwrap_or_default()
    }

    fn tally<E, A>(
        &self,
        tally: &Tally<E>,
        all: &[&A],
        check: impl Fn(&str, &E, &A, Spot) -> Vec<Mistake>,
    ) -> Vec<Mistake> {
        let (count, each) = match tally {
            Tally::Every(expected) => return self.every(expected, all, check),
            Tally::Count(count) => (*count, &[][..]),
            Tally::Each(each) => (each.len() as u64, &each[..]),
        };
        let what = format!("the number of {}s of {}", self.noun, self.owner);
        let mut mistakes = Vec::from_iter(differs(&what, count, all.len(), self.spot));
        for (index, (expected, actual)) in each.iter().zip(all).enumerate() {
            mistakes.extend(check(&self.describe(index, all.len()), expected, actual, self.spot.index(index)));
        }
        mistakes
    }
}

fn differs(what: &str, expected: impl Display, actual: impl Display, spot: Spot) -> Option<Mistake> {
    let (expected, actual) = (expected.to_string(), actual.to_string());
    (expected != actual).then(|| Mistake::between(spot.says(format!("{what} differs")), expected, actual))
}

fn or_none(value: Option<impl Display>) -> String {
    value.map_or("(none)".into(), |value| value.to_string())
}

fn run(what: &str, expected: RunFacts, run: &Played, spot: Spot) -> Vec<Mistake> {
    let of = |part: &str| format!("the {part} of {what}");
    let mut mistakes = Vec::new();
    mistakes.extend(expected.status.and_then(|status| differs(&of("status"), status, run.status, spot.key("status"))));
    mistakes.extend(expected.path.and_then(|path| compare::sequences(&of("path"), path, &run.path, spot.key("path"))));
    match expected.output {
        Some(output) if run.status == RunStatus::Completed => {
            let actual = run.output.clone().unwrap_or_else(Json::null);
            mistakes.extend(compare::values(&of("output"), output, &actual.to_value(), spot.key("output")));
        }
        // A wrong status explains it already.
        Some(_) if expected.status != Some(RunStatus::Completed) => {
            mistakes.push(Mistake::plain(
                spot.key("output").key_says(format!("{what} has no output: its status is {}", run.status)),
            ));
        }
        _ => {}
    }
    let Caption { title, labels } = &run.caption;
    mistakes
        .extend(expected.title.and_then(|it| differs(&of("title"), it, or_none(title.as_ref()), spot.key("title"))));
    for (name, value) in expected.labels.into_iter().flatten() {
        let (what, spot) = (of(&format!("label {name}")), spot.key("labels").key(name));
        mistakes.extend(differs(&what, value, or_none(labels.get(name)), spot));
    }
    if let Some(part) = expected.error.filter(|part| !run.error.as_ref().is_some_and(|error| error.contains(part))) {
        let diagnostic = spot.key("error").says(format!("{} does not contain this", of("error")));
        mistakes.push(Mistake::between(diagnostic, part, or_none(run.error.as_ref())));
    }
    let error_type = or_none(run.error_type);
    mistakes
        .extend(expected.error_type.and_then(|it| differs(&of("error type"), it, error_type, spot.key("error_type"))));
    if let Some(Span { min, max }) = expected.elapsed {
        let short = min.filter(|min| run.elapsed < *min).map(|min| ("min", "less", format!("at least {min}")));
        let long = max.filter(|max| run.elapsed > *max).map(|max| ("max", "more", format!("at most {max}")));
        mistakes.extend(short.or(long).map(|(field, word, bound)| {
            let diagnostic = spot.key("elapsed").key(field).says(format!("{what} took {word} time"));
            Mistake::between(diagnostic, bound, format!("{} ({})", run.elapsed.rounded(), run.elapsed))
        }));
    }
    mistakes
}

fn call(what: &str, expected: &ExpectedCall, sent: &Sent, spot: Spot) -> Vec<Mistake> {
    let of = |part: &str| format!("the {part} of {what}");
    let mut mistakes = Vec::new();
    if let Some(url) = expected.url.as_ref().filter(|url| url.parse().as_ref() != Ok(&sent.url)) {
        let actual = if url.starts_with('/') { &sent.url[Position::BeforePath..] } else { sent.url.as_str() };
        mistakes.extend(differs(&of("url"), url, actual, spot.key("url")));
    }
    mistakes.extend(expected.method.and_then(|method| differs(&of("method"), method, sent.method, spot.key("method"))));
    for (name, value) in &expected.headers {
        let (value, actual) = (or_none(value.as_ref()), or_none(sent.headers.get(&name.to_lowercase())));
        mistakes.extend(differs(&of(&format!("header {name}")), value, actual, spot.key("headers").key(name)));
    }
    mistakes.extend(
        expected
            .body
            .iter()
            .flat_map(|body| compare::values(&of("body"), body, &sent.body.to_value(), spot.key("body"))),
    );
    mistakes
}

/// A run's status does not show an undo that has failed, so one that is not listed is a mistake in any case.
fn cleanups(expected: &[String], record: &Record, spot: Spot) -> Vec<Mistake> {
    let failed: Vec<&FailedCleanup> = record.runs.iter().flat_map(|run| &run.failed_cleanups).collect();
    let absent = expected.iter().enumerate().filter(|(_, key)| !failed.iter().any(|it| it.place.is_called(key)));
    let absent = absent
        .map(|(index, key)| Mistake::plain(spot.index(index).says(format!("nothing failed to clean up at {key}"))));
    let unlisted: Vec<_> = failed.iter().filter(|it| !expected.iter().any(|key| it.place.is_called(key))).collect();
    let unlisted = unlisted.first().map(|FailedCleanup { body, step, .. }| {
        let message = format!("{body} {step} failed; if it should, list {step} under failed_cleanups in expect");
        Mistake::showing(spot.says(message), unlisted.iter().map(|it| format!("+ {}: {}", it.place, it.error)))
    });
    absent.chain(unlisted).collect()
}

/// The two phrases say that a name did and did not do what the list is about.
fn set(expected: &[String], actual: BTreeSet<&str>, [did, did_not]: [&str; 2], spot: Spot) -> Option<Mistake> {
    let wanted: BTreeSet<&str> = expected.iter().map(String::as_str).collect();
    let diagnostic = match expected.iter().position(|name| !actual.contains(name.as_str())) {
        Some(index) => spot.index(index).says(format!("{} {did_not}", expected[index])),
        None => spot.says(format!("{} {did}, and is not listed", actual.difference(&wanted).next()?)),
    };
    let line = |name: &&str| match (wanted.contains(name), actual.contains(name)) {
        (true, true) => format!("  {name}"),
        (true, false) => format!("- {name}"),
        (false, _) => format!("+ {name}"),
    };
    Some(Mistake::showing(diagnostic, wanted.union(&actual).map(line)))
}
