//! One run: how it stands, what can be done about it, and how it got there.

mod buttons;
mod chain;
mod drawing;
mod outline;
mod standing;
mod story;
mod timeline;
mod trail;

use maud::{Markup, html};

use crate::base::{Error, ErrorKind, Result, unmasked};
use crate::config::graph::Flow;
use crate::engine::hooks::DeliveryStatus;
use crate::engine::{Run, Trigger};
use crate::model::Permission;
use crate::ops::RunDetail;
use crate::server::console::data::Values;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, card, fact, moment, run_path};
use crate::server::console::request::{Fields, Viewer, address};
use outline::Outline;
use standing::Standing;
use timeline::Timeline;
use trail::Trail;

const LONGEST_ERROR: usize = 2000;
/// The value of the parameter `items` with which a timeline leaves none out.
const ALL: &str = "all";

fn is_index(item: &str) -> bool {
    item.bytes().all(|byte| byte.is_ascii_digit())
}

/// What comes before an event's `item`. A bare number would not say what it counts.
fn within(item: &str) -> &'static str {
    if is_index(item) { "in item" } else { "in" }
}

fn read(viewer: &Viewer, fields: &Fields, after: u32) -> Result<(Run, RunDetail)> {
    let run = viewer.service.find_run(fields.text("id")).map_err(|error| match error.kind {
        ErrorKind::NotFound => Error::not_found(format!(
            "{error}; a transient run is dropped when it completes, and any other after the retention period"
        )),
        _ => error,
    })?;
    viewer.needs(&Permission::workflow(&run.workflow, "read"))?;
    let detail = viewer.service.run(&viewer.caller, &run.id.to_string(), after)?;
    // It may have moved on between the two reads, and the page of an ended run is not fetched again.
    let run = if run.status == detail.summary.status { run } else { viewer.service.find_run(&run.id.to_string())? };
    Ok((Run { status: detail.summary.status, ..run }, detail))
}

/// The whole of a value that its run's page cuts short.
pub fn run_data(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let number: u32 = fields.required("event")?;
    let (_, detail) = read(viewer, fields, number.saturating_sub(1))?;
    let event = detail.events.into_iter().find(|event| event.id == number);
    let value = if number == 0 { detail.input } else { event.and_then(|event| event.value) };
    value.map(|value| value.text().into()).ok_or_else(|| Error::not_found(format!("event {number} has no data")))
}

pub fn run(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let after = fields.optional("cursor")?.unwrap_or(0);
    let (run, detail) = read(viewer, fields, after)?;
    let definition = viewer.service.definition_of(&run)?;
    let workflow = definition.workflow().ok_or_else(|| Error::internal("a run's definition is not a workflow"))?;
    let (path, status) = (run_path(run.id), detail.summary.status);
    let values = Values::new(path.clone());

    let items = if fields.text("items") == ALL { ALL } else { "" };
    let outline = Outline::of(&detail, items == ALL);
    let next = outline.next.map(|event| event.to_string());
    let whole = address(&path, &[("items", ALL), ("cursor", fields.text("cursor"))]);
    let timeline = Timeline { run: &detail, outline: &outline, workflow, values: &values, whole: &whole };
    let standing = Standing { viewer, fields, run: &run, detail: &detail, values: &values };
    let flow = Flow::of(workflow);
    let trail = Trail::of(&flow, &story::tell(&detail.events), after == 0);
    let body = html! {
        header.heading {
            h1 { a href=(address("/ui/runs", &[("workflow", &run.workflow)])) { (run.workflow) } }
            span #status role="status" {
                (parts::run_badge(status))
                @if detail.outcome.is_some() { " " (parts::badge(Tone::Busy, "cleaning up")) }
                @if detail.has_failed_to_clean_up() { " " (parts::badge(Tone::Bad, "not cleaned up")) }
            }
            .actions { (buttons::heading(viewer, fields, &run, &detail, workflow)) }
        }
        .card { (facts(viewer, &detail)) }
        (standing.render()?)
        .columns {
            .stack {
                (card("Timeline", None, timeline.render()))
                (Listing { path: &path, filters: &[("items", items)] }.pager(after == 0, next.as_deref()))
                (chain::render(viewer, &detail))
            }
            .stack {
                (card("Workflow", None, html! {
                    figure.flow { (drawing::draw(&flow, &trail)) }
                    @if after > 0 || detail.more_after.is_some() {
                        p.empty { "The path shown is that of this part of the history." }
                    }
                }))
            }
        }
    };
    let is_delivering = detail.deliveries.iter().any(|delivery| delivery.status == DeliveryStatus::Pending);
    let is_live = !status.has_ended() || is_delivering || chain::has_live_hook_run(viewer, &detail);
    Ok(Page::new(Section::Runs, format!("{} · {status}", run.workflow), body).live(is_live))
}

fn facts(viewer: &Viewer, detail: &RunDetail) -> Markup {
    let run = &detail.summary;
    let cause = html! {
        @match &detail.trigger {
            Trigger::Event { source, .. } => {
                code { (detail.event_type.as_deref().unwrap_or("event")) } " from " (source)
            }
            Trigger::Hook { name, delivery, .. } => {
                @if delivery.is_some() { "Hook " } @else { "A test of hook " } (parts::hook_link(viewer, name))
            }
            Trigger::Parent(parent) => { "Parent " (parts::run_link(*parent)) }
            Trigger::Manual { by, .. } => (by),
        }
    };
    html! {
        dl.facts {
            (fact("Run", html! { span.id { (run.id) } }))
            @if let Some(title) = &run.caption.title { (fact("Title", html! { (unmasked(title)) })) }
            @if !run.caption.labels.is_empty() {
                (fact("Labels", html! { @for (name, value) in &run.caption.labels { div { code { (name) "=" (unmasked(value)) } } } }))
            }
            (fact("Started by", cause))
            @if !detail.reruns.is_empty() { (fact("Rerun as", html! { @for id in &detail.reruns { div { (parts::run_link(*id)) } } })) }
            @if let Trigger::Manual { rerun_of: Some(first), .. } = detail.trigger {
                (fact("Rerun of", parts::run_link(first)))
            }
            (fact("Started", moment(run.created_at)))
            @if let Some(end) = run.ended_at { (fact("Took", html! { ((end - run.created_at).rounded()) })) }
            @if let Some(principal) = &run.principal { (fact("Runs as", html! { (principal) })) }
            (fact("Definition", parts::revision_link(viewer, run.revision)))
        }
    }
}
