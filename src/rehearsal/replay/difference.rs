//! The first thing in which two plays of a run differ, in words.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::player::{Outcome, Ran, place};
use super::script::{Script, Spot};
use super::{Finding, Judged, Verdict};
use crate::base::{Json, number, shortened};
use crate::engine::{REDACTED, RecordedEvent, Redactor};
use crate::model::{ErrorType, Name, RunStatus, TaskEvent};
use crate::rehearsal::backend::Sent;
use crate::rehearsal::compare::field_path;

const LONGEST_VALUE: usize = 120;
/// The headers that differ from one attempt to the next, or follow from the body.
const PASSING_HEADERS: [&str; 5] =
    ["x-hookwright-", "webhook-id", "webhook-timestamp", "content-length", "traceparent"];

/// The steps that were entered, by the branch or item that they were for, so that it does not matter which was faster.
fn paths(events: &[RecordedEvent]) -> BTreeMap<Option<&str>, Vec<&str>> {
    let (mut paths, mut visits) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for event in events.iter().filter(|event| event.task().is_some_and(|it| it != TaskEvent::Skipped)) {
        if let Some(step) = event.step.as_deref().filter(|_| visits.insert(event.visit)) {
            paths.entry(event.item.as_deref()).or_default().push(step);
        }
    }
    paths
}

/// The step at which they part, and what the second does there.
fn parting(old: &[RecordedEvent], new: &[RecordedEvent]) -> Option<(Spot, String)> {
    let (old, new, none) = (paths(old), paths(new), Vec::new());
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().find_map(|item| {
        let [old, new] = [&old, &new].map(|paths| paths.get(item).unwrap_or(&none));
        let shared = old.iter().zip(new).take_while(|(then, now)| then == now).count();
        let (step, text) = match (old.get(shared), new.get(shared)) {
            (None, None) => return None,
            (Some(then), Some(now)) if !new[shared..].contains(then) && !old[shared..].contains(now) => {
                (now, format!("it comes to {now} in place of {then}"))
            }
            (Some(then), _) if !new[shared..].contains(then) => (then, format!("it no longer comes to {then}")),
            (Some(then), Some(now)) => (now, format!("it now comes to {now} before {then}")),
            (_, now) => (now?, format!("it now goes on to {}", now?)),
        };
        Some(((step.to_string(), item.map(Into::into)), text))
    })
}

/// How it has ended, and with what type of error.
fn ending(events: &[RecordedEvent]) -> Option<(RunStatus, Option<ErrorType>)> {
    events.last().and_then(|last| Some((last.end()?, last.error_type)))
}

/// Whether the first play has gone as the run did.
pub fn check_faithful(script: &Script, played: &Outcome) -> Judged {
    for Ran { run, take, events } in &played.runs {
        let Some(recorded) = take.map(|take| &script.takes[take].recording.events) else {
            return Err(Finding::unknown(format!("its child run of {} is no longer on record", run.workflow)));
        };
        let parted = parting(recorded, events).map(|(spot, _)| spot);
        if parted.is_some() || ending(recorded) != ending(events) {
            let spot = run.state.failed_step.clone().map(|step| (step, None)).or(parted);
            let text = "what is on record does not take it the way that it went";
            return Err(Finding::new(Verdict::Unknown, spot.map(|it| place(script, &run.workflow, &it)), text));
        }
    }
    Ok(())
}

/// `is_shown` says whether the reader may see what a connection puts into a request.
pub fn compare(script: &Script, [then, now]: [&Outcome; 2], is_shown: &dyn Fn(&str) -> bool) -> Judged {
    let different = |workflow, spot: Option<&Spot>, text| {
        Err(Finding::new(Verdict::Different, spot.map(|it| place(script, workflow, it)), text))
    };
    let is_shown_by = |name: &Option<Name>| name.as_ref().is_none_or(|name| is_shown(name));
    let failed_step = |ran: &Ran| ran.run.state.failed_step.clone().map(|step| (step, None));
    let error = |ran: &Ran| ran.run.state.error.as_ref().map(|it| it.message.clone()).unwrap_or_default();
    if let Some((old, new)) = then.runs.first().zip(now.runs.first()) {
        // What it was left waiting for did not matter then, and may now.
        if let Some(gap) = now.first_gap().filter(|_| ending(&old.events) != ending(&new.events)) {
            return Err(gap);
        }
        if (old.run.status, new.run.status) == (RunStatus::Completed, RunStatus::Failed) {
            return Err(Finding::new(Verdict::Failing, new.run.state.failed_step.clone(), error(new)));
        }
    }
    let differ = |what: &str, old: Value, new: Value, shows_values: bool| {
        // Only then is it worth taking out what differs between any two plays.
        let [old, new] =
            (old != new).then(|| [(old, then), (new, now)].map(|(value, play)| as_recorded(script, play, value)))?;
        let (path, old, new) = first_difference("$".into(), &old, &new)?;
        let at = if path == "$" { String::new() } else { format!(" at {path}") };
        Some(if shows_values {
            format!("{what}{at} is {}, and was {}", shown(new), shown(old))
        } else {
            format!("{what} differs")
        })
    };
    let earlier: HashMap<_, _> = then.requests.iter().map(|(turn, sent, through)| (turn, (sent, through))).collect();
    for (turn, new, through) in &now.requests {
        let Some((old, went_through)) = earlier.get(turn) else { continue };
        let is_open = is_shown_by(through) && is_shown_by(went_through);
        let [old_line, new_line] = [old, &new].map(|sent| json!(format!("{} {}", sent.method, sent.url)));
        let found = differ("its request", old_line, new_line, is_open)
            .or_else(|| {
                (old.body.text() != new.body.text())
                    .then(|| differ("its body", old.body.to_value(), new.body.to_value(), true))?
            })
            .or_else(|| differ("its header", headers(old), headers(new), is_open));
        if let Some(text) = found {
            return different(&new.place.workflow, Some(&turn.spot), text);
        }
    }
    let earlier: HashMap<_, _> = then.runs.iter().map(|ran| (ran.take, ran)).collect();
    let pairs = Vec::from_iter(now.runs.iter().map(|new| (earlier.get(&new.take).filter(|_| new.take.is_some()), new)));
    for (old, new) in &pairs {
        match old.map(|old| parting(&old.events, &new.events)) {
            None => return different(&new.run.workflow, None, format!("it now runs {}", new.run.workflow)),
            Some(Some((spot, text))) => return different(&new.run.workflow, Some(&spot), text),
            Some(None) => {}
        }
    }
    let made: BTreeSet<_> = now.requests.iter().map(|(turn, ..)| turn).collect();
    if let Some((turn, sent, _)) = then.requests.iter().find(|(turn, ..)| !made.contains(turn)) {
        return different(&sent.place.workflow, Some(&turn.spot), "it no longer makes this call".into());
    }
    for (old, new) in pairs.iter().filter_map(|(old, new)| Some((*(*old)?, *new))) {
        let whose = if new.take == Some(0) { "its".into() } else { format!("{}'s", new.run.workflow) };
        let [before, after] = [old, new]
            .map(|ran| ran.events.last().and_then(|it| it.value.as_ref()).map_or(Value::Null, Json::to_value));
        let found = match (old.run.status, new.run.status) {
            (RunStatus::Completed, RunStatus::Completed) => differ(&format!("{whose} output"), before, after, true),
            (RunStatus::Failed, RunStatus::Failed) => differ(&format!("{whose} error"), before, after, true),
            (was, is) => (was != is).then(|| format!("{whose} status is {is}, and was {was}")),
        };
        if let Some(text) = found {
            return different(&new.run.workflow, failed_step(new).or_else(|| failed_step(old)).as_ref(), text);
        }
    }
    Ok(())
}

fn headers(sent: &Sent) -> Value {
    let lasting = sent.headers.iter().filter(|(name, _)| !PASSING_HEADERS.iter().any(|it| name.starts_with(it)));
    // The run's own key, unlike one that a step sets, is 32 digits that depend on how many steps came before.
    let is_ours =
        |name: &str, value: &str| name == "idempotency-key" && value.len() == 32 && hex::decode(value).is_ok();
    let shown = |(name, value): (&String, &String)| {
        (name.clone(), json!(if name == "webhook-signature" || is_ours(name, value) { REDACTED } else { value }))
    };
    lasting.map(shown).collect()
}

/// With the ids of the real runs in place of those of the play, and without its tokens.
fn as_recorded(script: &Script, play: &Outcome, value: Value) -> Value {
    static TOKENS: LazyLock<Redactor> = LazyLock::new(|| Redactor::new([]));
    let ids = play.runs.iter().filter_map(|ran| Some((ran.run.id, script.takes[ran.take?].run.id)));
    let text = TOKENS.json(&value.into()).text().into_owned();
    let text = ids.fold(text, |text, (played, real)| text.replace(&played.to_string(), &real.to_string()));
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

type Difference<'a> = (String, Option<&'a Value>, Option<&'a Value>);

fn first_difference<'a>(path: String, old: &'a Value, new: &'a Value) -> Option<Difference<'a>> {
    let inside = |path, old: Option<&'a Value>, new: Option<&'a Value>| match old.zip(new) {
        Some((old, new)) => first_difference(path, old, new),
        None => Some((path, old, new)),
    };
    match (old, new) {
        (Value::Object(before), Value::Object(after)) => {
            let mut keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
            keys.find_map(|key| inside(field_path(&path, key), before.get(key), after.get(key)))
        }
        (Value::Array(before), Value::Array(after)) => (0..before.len().max(after.len()))
            .find_map(|at| inside(format!("{path}[{at}]"), before.get(at), after.get(at))),
        (Value::Number(before), Value::Number(after)) if number::compare(before.as_str(), after.as_str()).is_eq() => {
            None
        }
        _ => (old != new).then_some((path, Some(old), Some(new))),
    }
}

fn shown(value: Option<&Value>) -> String {
    value.map_or("missing".into(), |value| shortened(&value.to_string(), LONGEST_VALUE))
}
