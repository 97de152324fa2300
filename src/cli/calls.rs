//! `runs show --calls` and `--curl`.

use std::collections::BTreeMap;

use super::client::run_route;
use super::screen::{Screen, cell, moment, print_raw, style, warn};
use super::standing::step_in;
use super::{Context, Exit};
use crate::base::{Error, Json, Result, shortened};
use crate::ops::CallView;

/// Of a body: one of an attempt that has worked, and one of an attempt that has not.
const LONGEST: [usize; 2] = [200, 4000];

pub fn list(context: &mut Context, id: &str) -> Result<Exit> {
    let calls: Vec<CallView> = context.client.list(run_route(id)?.segment("calls"), u32::MAX)?;
    context.show(&calls, |screen, calls| {
        (1..).zip(calls).for_each(|(number, call)| draw(screen, number, call));
        if calls.is_empty() {
            screen.line("No call of this run is on record.");
        }
    })
}

/// `number` is as in the list.
pub fn curl(context: &mut Context, id: &str, number: Option<usize>) -> Result<Exit> {
    let calls: Vec<CallView> =
        context.client.list(run_route(id)?.segment("calls").query("curl", Some(true)), u32::MAX)?;
    let call = match number {
        Some(number) => calls.get(number.wrapping_sub(1)),
        None => calls.iter().rfind(|call| call.error.is_some()).or(calls.last()),
    };
    let call = call
        .ok_or_else(|| Error::not_found(format!("there is no such attempt; the run has {} on record", calls.len())))?;
    let why =
        || format!("the attempt of {} cannot be a command: {}", call.step, call.no_curl.as_deref().unwrap_or_default());
    let command = call.curl.as_ref().ok_or_else(|| Error::invalid(why()))?;
    if context.wants_json() {
        return context.show(call, |_, _| {});
    }
    if command.contains("REDACTED") {
        warn("parts of it are redacted; put their values in before you send it");
    }
    // A daemon writes nothing into it that a terminal would obey, but this may not be one's own.
    print_raw(&(command.replace(|it: char| it != '\n' && it.is_control(), "?") + "\n"));
    Ok(Exit::Success)
}

fn draw(screen: &mut Screen, number: usize, call: &CallView) {
    let round = if call.round > 1 { format!(", round {}", call.round) } else { String::new() };
    let heading = format!("{}{round}, attempt {}", step_in(&call.step, call.item.as_deref()), call.attempt);
    screen.field(&format!("#{number}"), (style::STRONG, format!("{heading}, at {}", moment(call.at))));
    screen.field("Request", cell(format_args!("{} {}", call.method, call.url)));
    let headers = |screen: &mut Screen, headers: &Option<BTreeMap<String, String>>| {
        headers
            .iter()
            .flatten()
            .for_each(|(name, value)| _ = screen.field("", (style::DIM, format!("{name}: {value}"))));
    };
    let body = |screen: &mut Screen, body: &Option<Json>| {
        let longest = LONGEST[usize::from(call.error.is_some())];
        body.iter().for_each(|body| _ = screen.field("", cell(shortened(&body.node().as_text(), longest))));
    };
    headers(screen, &call.request_headers);
    body(screen, &call.request_body);
    let status =
        call.status.map_or_else(|| if call.error.is_some() { "none" } else { "ok" }.into(), |it| it.to_string());
    let colour = if call.error.is_some() { style::BAD } else { style::GOOD };
    screen.field("Answer", (colour, format!("{status}, after {}", call.duration.rounded())));
    headers(screen, &call.response_headers);
    body(screen, &call.response_body);
    call.error.iter().for_each(|error| _ = screen.field("Error", (style::BAD, error.clone())));
    screen.end();
}
