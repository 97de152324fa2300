//! `runs to-test`: a test file that plays a recorded run again.
//!
//! The file is played once before it is handed out. What then comes out otherwise in a request, such as an id or a
//! time, is left out of what it expects.

mod scripts;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::backend::Sent;
use super::check::Checker;
use super::file::TestFile;
use super::path::path;
use super::record::Record;
use super::recording::Archive;
use super::{Tree, judge, stage};
use crate::base::{Error, Result, unmasked};
use crate::config::Diagnostics;
use crate::engine::{RecordedEvent, Run, Trigger};
use crate::model::{Kind, RunStatus, State};
use scripts::{CheckRead, Request, Scripts};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    /// A `*.test.yaml` file.
    pub yaml: String,
    /// Set if its case does not pass with the config that the run was on, with the first reason.
    pub warning: Option<String>,
}

/// It is of the run up to its first end, and so without any redrive.
pub fn transcribe(archive: Archive, run: &Run, check_read: CheckRead) -> Result<Transcript> {
    let state = archive.store.read(|tx| tx.state_at(run.revision))?;
    let mut scripts = Scripts::new(archive, check_read, &state, &run.workflow);
    let events = scripts.add(run)?;
    let Some(status) = events.last().and_then(RecordedEvent::end) else {
        return Err(Error::conflict(format!("run {} is {}; wait for its end", run.id, run.status)));
    };
    let workflow = state.runnable(&run.workflow).and_then(|definition| definition.workflow());
    let workflow = workflow.ok_or_else(|| Error::internal("a run's workflow is not in its revision"))?;
    let mut case = opening(archive, run, &state, &mut scripts)?;
    if status == RunStatus::Cancelled {
        case["cancel"] = scripts.cancel(run, &events);
    }
    let hint = match Vec::from_iter(scripts.redacted.iter().map(|key| &**key)).join(", ") {
        keys if keys.is_empty() => keys,
        keys => format!("; make up what is redacted in the answers to {keys}"),
    };
    let (failed_cleanups, requests) = (std::mem::take(&mut scripts.failed_cleanups), scripts.write_into(&mut case));
    case["expect"] = json!({"status": status, "path": path(workflow, &events)});
    if !failed_cleanups.is_empty() {
        case["expect"]["failed_cleanups"] = json!(failed_cleanups);
    }
    if let Some(RecordedEvent { error_type: Some(r#type), .. }) = events.last() {
        case["expect"]["error_type"] = json!(r#type);
    }
    let warning = match play(&yaml(&case), &Tree::new(state.clone(), Default::default(), archive.settings.clone())?)? {
        Err(problem) => Some(problem),
        Ok((record, mistake)) => {
            expect_requests(&mut case["expect"], &requests, &record);
            mistake
        }
    };
    let warning = warning.map(|why| {
        format!("this case does not pass as it stands, since not all that the run met is on record: {why}{hint}")
    });
    Ok(Transcript { yaml: yaml(&case), warning })
}

fn opening(archive: Archive, run: &Run, state: &State, scripts: &mut Scripts) -> Result<Value> {
    let input = archive.input(run)?.map(|input| input.to_value());
    let name = format!("run {} of {}", run.id, run.workflow);
    let mut case = json!({"name": name, "workflow": run.workflow, "isolated": true, "now": run.created_at});
    let listens_to = state.runnable(&run.workflow).and_then(|it| it.workflow()?.source.as_ref());
    match &run.state.trigger {
        Trigger::Event { source, .. } if listens_to.is_some_and(|it| **it == **source) => {
            let mut event = event(state, source, run.state.origin.event_type.as_deref(), input.unwrap_or_default());
            for (field, part) in
                run.state.origin.request.iter().flat_map(|it| [("query", &it.query), ("headers", &it.headers)])
            {
                let part = archive.redactor.json(part);
                part.node().fields().for_each(|(name, value)| event[field][&*name] = value.as_text().into());
            }
            scripts.events.insert(0, event);
        }
        _ => case["input"] = input.unwrap_or_default(),
    }
    Ok(case)
}

fn event(state: &State, source: &str, r#type: Option<&str>, payload: Value) -> Value {
    let mut event = json!({"source": source, "type": r#type, "payload": payload});
    if state.named(Kind::Source, source).and_then(|it| it.source()).is_some_and(|it| it.split.is_some()) {
        event["split"] = false.into();
    }
    event
}

type Played = std::result::Result<(Record, Option<String>), String>;

/// What happened, and the first mistake. An error says why it cannot be played.
fn play(text: &str, tree: &Tree) -> Result<Played> {
    let (mut found, mut checker) = (Diagnostics::default(), Checker::new(&tree.catalog.state));
    let file = TestFile::read("run.test.yaml", text.as_bytes(), &tree.settings.limits, &mut found);
    file.documents().for_each(|(document, spot)| checker.document(document, spot));
    let Some((document, spot)) = file.documents().next().filter(|_| checker.errors.is_empty()) else {
        return Ok(Err(found
            .errors
            .iter()
            .chain(&checker.errors)
            .next()
            .map(|it| it.message.clone())
            .unwrap_or_default()));
    };
    let (case, spot) = (&document.tests[0], spot.key("tests").index(0));
    let (record, halt) = stage::play(tree, document, case, spot)?;
    let mistake = halt.or_else(|| judge::judge(&tree.catalog.state, case, &record, spot).into_iter().next());
    Ok(Ok((record, mistake.map(|it| it.diagnostic.message))))
}

fn expect_requests(expect: &mut Value, requests: &BTreeMap<String, Vec<Request>>, played: &Record) {
    for (key, recorded) in requests {
        let sent = Vec::from_iter(played.sent.iter().filter(|sent| sent.place.is_called(key)));
        let bodies = recorded.iter().map(|it| it.body.as_ref()).chain(sent.iter().map(|it| Some(&it.body)));
        if let Some(body) =
            bodies.map(|body| Some(body?.to_value())).reduce(|one, other| common(one?, other?)).flatten()
        {
            expect["requests"][key] = body;
        }
        let addresses = sent.iter().map(|Sent { method, url, .. }| json!({"method": method, "url": url.as_str()}));
        let addresses = recorded.iter().map(|it| json!({"method": it.method, "url": it.url})).chain(addresses);
        if let Some(address) = addresses.map(Some).reduce(|one, other| common(one?, other?)).flatten() {
            expect["calls"][key] = address;
        }
    }
}

/// What both would match as an expectation, if anything.
fn common(one: Value, other: Value) -> Option<Value> {
    match (one, other) {
        (one, other) if one == other => Some(one),
        (Value::Object(one), Value::Object(mut other)) => {
            let shared =
                |(name, value): (String, Value)| Some((name.clone(), common(value, other.swap_remove(&name)?)?));
            Some(Map::from_iter(one.into_iter().filter_map(shared))).filter(|it| !it.is_empty()).map(Value::Object)
        }
        _ => None,
    }
}

/// Values are written as JSON, which YAML reads as it is, with every digit.
fn yaml(case: &Value) -> String {
    /// Each field in `blocks` has a line for each of its own.
    fn write(fields: &Map<String, Value>, blocks: &[&str], indent: usize, out: &mut String) {
        for (name, value) in fields {
            let is_plain =
                name.starts_with(char::is_alphabetic) && !matches!(&*name.to_lowercase(), "null" | "true" | "false");
            out.extend([" ".repeat(indent), if is_plain { name.clone() } else { json!(name).to_string() }, ":".into()]);
            match value {
                Value::Object(inner) if blocks.contains(&&**name) => {
                    out.push('\n');
                    write(inner, if name == "expect" { &["requests", "calls"] } else { &[] }, indent + 2, out);
                }
                _ => out.extend([" ", &unmasked(&value.to_string()), "\n"]),
            }
        }
    }
    let mut text = String::new();
    case.as_object()
        .into_iter()
        .for_each(|fields| write(fields, &["steps", "approvals", "callbacks", "expect"], 4, &mut text));
    format!("tests:\n  - {}", text.trim_start())
}
