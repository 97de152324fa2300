//! One run: how it stands, what can be done about it, and how it got there.

mod chain;
mod drawing;
mod story;
mod timeline;
mod trail;

use maud::{Markup, html};

use crate::base::{Error, ErrorKind, Result};
use crate::config::graph::Flow;
use crate::engine::hooks::DeliveryStatus;
use crate::engine::{Run, Trigger, WaitingFor};
use crate::model::{Permission, RunStatus, TaskEvent};
use crate::ops::RunDetail;
use crate::server::console::data::Values;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, card, fact, moment, run_path};
use crate::server::console::request::{Fields, Viewer, address};
use trail::Trail;

const EVENTS_PER_PAGE: usize = 1000;
const LONGEST_ERROR: usize = 2000;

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

    let shown = &detail.events[..detail.events.len().min(EVENTS_PER_PAGE)];
    let is_cut = shown.len() < detail.events.len() || detail.more_after.is_some();
    let next = shown.last().filter(|_| is_cut).map(|event| event.id.to_string());
    let flow = Flow::of(workflow);
    let trail = Trail::of(&flow, &story::tell(&detail.events), after == 0);
    let body = html! {
        header.heading {
            h1 { a href=(address("/ui/runs", &[("workflow", &run.workflow)])) { (run.workflow) } }
            span #status role="status" { (parts::run_badge(status)) }
            .actions { (buttons(viewer, fields, &run)) }
        }
        .card { (facts(viewer, &detail)) }
        (standing(viewer, fields, &run, &detail, &values))
        (retries(&detail))
        .columns {
            .stack {
                (card("Timeline", None, timeline::render(&detail, shown, is_cut, workflow, &values)))
                (Listing { path: &path, filters: &[] }.pager(after == 0, next.as_deref()))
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
            (fact("Started by", cause))
            (fact("Started", moment(run.created_at)))
            @if let Some(end) = run.ended_at { (fact("Took", html! { ((end - run.created_at).rounded()) })) }
            @if let Some(principal) = &run.principal { (fact("Runs as", html! { (principal) })) }
            (fact("Definition", parts::revision_link(viewer, run.revision)))
        }
    }
}

/// Such a run is taken up again by redriving its parent.
fn has_failed_its_parent(viewer: &Viewer, run: &Run) -> bool {
    viewer.service.has_failed_its_parent(run).unwrap_or(false)
}

fn buttons(viewer: &Viewer, fields: &Fields, run: &Run) -> Markup {
    let (path, may_run) = (run_path(run.id), viewer.may(&Permission::workflow(&run.workflow, "run")));
    let has_grant = run.principal.as_ref().is_none_or(|principal| viewer.may(&Permission::impersonate(principal)));
    let snapshot = viewer.service.snapshot();
    let has_changed = snapshot.state().runnable(&run.workflow).is_some_and(|current| current.hash != run.definition);
    html! {
        @if may_run && !run.status.has_ended() {
            (parts::guarded(viewer, &format!("{path}/cancel"), &path, "Cancel run",
                "The run and its child runs end here, and cannot be redriven. Calls that were made are not undone."))
        } @else if may_run && has_grant && run.status == RunStatus::Failed && !has_failed_its_parent(viewer, run) {
            @let form = parts::form(viewer, &format!("{path}/redrive"), &path, html! {
                input type="hidden" name="events" value=(run.state.events);
                @if has_changed { button #latest name="latest" value="true" { "Redrive on the current definition" } }
                button.primary #redrive { "Redrive" }
            });
            (parts::offer(&format!("failure-{}", run.state.events), "Redrive…", fields, form))
        }
    }
}

/// What the run waits for, or why it failed.
fn standing(viewer: &Viewer, fields: &Fields, run: &Run, detail: &RunDetail, values: &Values) -> Markup {
    let step = detail.position.step.as_deref().unwrap_or_default();
    let expiry = html! { @if let Some(at) = detail.position.waiting_until { span.quiet { "Expires " (moment(at)) } } };
    html! {
        @match (detail.position.waiting_for, &detail.error) {
            (Some(WaitingFor::Approval), _) => section.panel.waiting {
                header { h2 { "Waiting for approval before " code { (step) } } (expiry) }
                (approval(viewer, fields, run, detail, step, values))
            },
            (Some(WaitingFor::Callback), _) => section.panel.waiting {
                header { h2 { "Waiting for a callback at " code { (step) } } (expiry) }
                @if let Some(url) = &detail.position.callback_url { p { code { "POST " (url) } } }
            },
            (Some(WaitingFor::Time), _) => section.panel.waiting {
                header {
                    h2 { "Waiting at " code { (step) } }
                    @if let Some(at) = detail.position.waiting_until { span.quiet { "Goes on " (moment(at)) } }
                }
            },
            (_, Some(error)) => section.panel.bad {
                header {
                    h2 { "Failed" @if let Some(step) = &detail.failed_step { " at " code { (step) } } }
                    @if let Some(r#type) = detail.error_type { span.quiet { "Error type " code { (r#type) } } }
                }
                p.message { (parts::excerpt(error, LONGEST_ERROR)) }
                @if has_failed_its_parent(viewer, run) { p.quiet { "Redriving its parent takes this run up again." } }
            },
            _ => {},
        }
    }
}

fn retries(detail: &RunDetail) -> Markup {
    html! {
        @for round in &detail.position.rounds {
            section.panel.waiting {
                header {
                    h2 { (round.title()) " of " (detail.position.step.as_deref().unwrap_or_default()) }
                    span.quiet { @if let Some(due) = round.due { "Due " (moment(due)) } @else { "Under way" } }
                }
            }
        }
        @for retry in &detail.position.retries {
            section.panel.waiting {
                header {
                    h2 { "Attempt " (retry.attempt.saturating_sub(1)) " failed" }
                    span.quiet { "The next is due " (moment(retry.due)) }
                }
                p.message { (parts::excerpt(&retry.error, LONGEST_ERROR)) }
            }
        }
    }
}

fn approval(viewer: &Viewer, fields: &Fields, run: &Run, detail: &RunDetail, step: &str, values: &Values) -> Markup {
    let (path, needed) = (run_path(detail.summary.id), Permission::approve(&detail.summary.workflow, step));
    let newest = detail.events.iter().rfind(|event| event.r#type == TaskEvent::AwaitingApproval.as_str());
    let asked = newest.filter(|_| detail.more_after.is_none());
    let decide = |verb| format!("{path}/steps/{step}/{verb}");
    let visit = asked.and_then(|event| event.visit).unwrap_or(run.state.root.visit);
    // Each wait is another element, so that an update never turns one gate's form into the next one's.
    let id = format!("gate-{step}-{visit}-{}", asked.map_or(0, |event| event.id));
    html! {
        @if let Some((event, payload)) = asked.and_then(|event| Some((event.id, event.value.as_ref()?))) {
            (values.show("Payload", payload, event, true))
        }
        @if viewer.may(&needed) {
            @let form = parts::form(viewer, &decide("approve"), &path, html! {
                // Enter in the field presses a form's first button. It must not approve what was about to be rejected.
                button disabled hidden {}
                input type="hidden" name="visit" value=(visit);
                input name="reason" aria-label="Reason" placeholder="Reason (optional)" maxlength="1000" autocomplete="off";
                button.primary #approve { "Approve" }
                button.danger #reject formaction=(decide("reject")) { "Reject" }
            });
            (parts::offer(&id, &format!("Decide on {step}…"), fields, form))
        } @else {
            p.quiet { "Deciding needs " code { (needed) } ", which you do not hold." }
        }
    }
}
