//! One run: how it stands, what can be done about it, and how it got there.

mod buttons;
mod chain;
mod failure;
mod outline;
mod standing;
mod timeline;

use maud::{Markup, html};

use crate::base::{Error, ErrorKind, Result, unmasked};
use crate::engine::{Run, Trigger};
use crate::model::{Durability, Permission, RunStatus, Workflow};
use crate::ops::RunDetail;
use crate::server::console::data::{self, Values};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, card, fact, moment, run_path};
use crate::server::console::{Fields, Viewer, graph};
use outline::{EVENTS_PER_PAGE, Outline};
use timeline::Timeline;

const LONGEST_ERROR: usize = 2000;
/// The value of the parameter `items` with which a timeline leaves none out.
const ALL: &str = "all";

/// What the parts of the page are made from.
struct Sheet<'a> {
    viewer: &'a Viewer,
    fields: &'a Fields,
    run: &'a Run,
    detail: &'a RunDetail,
    workflow: &'a Workflow,
    values: &'a Values,
    path: &'a str,
    /// Such a run is taken up again by redriving its parent.
    has_failed_its_parent: bool,
    has_newer_definition: bool,
}

fn read(viewer: &Viewer, fields: &Fields, after: u32) -> Result<(Run, RunDetail)> {
    let run = viewer.run(fields.text("id"))?;
    let detail = viewer.service.run(&viewer.caller, &run.id.to_string(), after)?;
    // It may have moved on between the two reads.
    let run = if run.status == detail.summary.status { run } else { viewer.run(&run.id.to_string())? };
    Ok((Run { status: detail.summary.status, ..run }, detail))
}

/// The whole of a value that its run's page cuts short. Event 0 stands for the input.
pub fn run_data(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let value = match fields.required("event")? {
        0 => read(viewer, fields, u32::MAX)?.1.input,
        number => viewer.service.event_of(&viewer.run(fields.text("id"))?, number)?.and_then(|event| event.value),
    };
    value.as_ref().map(data::whole).ok_or_else(|| Error::not_found("that event has no data"))
}

pub fn run_test(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let id = viewer.run(fields.text("id"))?.id.to_string();
    let transcript = viewer.service.transcript(&viewer.caller, &id)?;
    let warning = transcript.warning.iter().map(|warning| format!("# Warning: {}\n", warning.escape_debug()));
    Ok(warning.chain([transcript.yaml.clone()]).collect())
}

/// For a transient run that was there a moment ago.
fn dropped() -> Markup {
    html! {
        header.heading { h1 { "The run has completed" } (parts::badge(Tone::Good, "completed")) }
        .card { p.empty { "It was transient, so no record of it is kept." } }
    }
}

pub fn run(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let after = fields.optional("cursor")?.unwrap_or(0);
    let (run, detail) = match read(viewer, fields, after) {
        Err(error) if error.kind == ErrorKind::NotFound && fields.follows_action => {
            return Ok(Page::new(Section::Runs, "Completed", dropped()).still());
        }
        read => read?,
    };
    let definition = viewer.service.definition_of(&run)?;
    let workflow = definition.workflow().ok_or_else(|| Error::internal("a run's definition is not a workflow"))?;
    let (path, status, values) = (run_path(run.id), run.status, Values::default());
    // Each of these reads the store, and only a failure's buttons ask for them.
    let has_failure = status == RunStatus::Failed || detail.error.is_some() || detail.has_failed_to_clean_up();
    let sheet = Sheet {
        viewer,
        fields,
        run: &run,
        detail: &detail,
        workflow,
        values: &values,
        path: &path,
        has_failed_its_parent: has_failure && viewer.service.has_failed_its_parent(&run)?,
        has_newer_definition: has_failure && viewer.service.has_newer_definition(&run)?,
    };

    let (listing, outline) =
        (Listing::new(&path, fields, &["items"]), Outline::of(&detail, fields.text("items") == ALL));
    let whole = listing.with(&[("items", ALL), ("cursor", fields.text("cursor"))]);
    let timeline = Timeline { run: &detail, outline: &outline, workflow, values: &values, whole: &whole };
    let last_page = run.state.events.saturating_sub(EVENTS_PER_PAGE as u32);
    let pager = listing.pager_with(
        outline.next.map(|event| event.to_string()).as_deref(),
        html! {
            @if outline.next.is_some_and(|next| next < last_page) {
                a.button href={ (listing.with(&[("cursor", &last_page.to_string())])) "#end" } { "Last page" }
            }
        },
    );
    let body = html! {
        header.heading {
            (parts::run_title(viewer, &run))
            span #status role="status" {
                (parts::run_badge(status))
                @if detail.outcome.is_some() { " " (parts::badge(Tone::Busy, "cleaning up")) }
                @if detail.has_failed_to_clean_up() { " " (parts::badge(Tone::Bad, "not cleaned up")) }
            }
            .actions { (sheet.buttons()) }
        }
        .card #facts { (facts(viewer, &detail)) }
        (sheet.failures()?)
        (sheet.standing()?)
        @if let Some(output) = detail.output.as_ref().filter(|_| outline.next.is_some()) {
            section.panel.good #output { (values.show("Output", output, &format!("{path}/data/{}", run.state.events), true)) }
        }
        .filters {
            (parts::run_tabs(&run, false))
            @if status.has_ended() { a href={ (path) "/test" } { "As a test file" } }
        }
        .columns {
            .stack {
                (card("Timeline", None, timeline.render()))
                #end { (pager) }
            }
            .stack {
                (card("Workflow", None, html! {
                    (graph::of_run(workflow, &detail.events, after == 0))
                    @if after > 0 || detail.more_after.is_some() {
                        p.empty { "The path shown is that of this part of the history." }
                    }
                }))
                (chain::render(viewer, &detail)?)
            }
        }
        @if workflow.durability == Durability::Transient && !status.has_ended() { #if-gone hidden { (dropped()) } }
    };
    Ok(Page::new(Section::Runs, format!("{} · {status}", run.workflow), body))
}

fn facts(viewer: &Viewer, detail: &RunDetail) -> Markup {
    let run = &detail.summary;
    let cause = html! {
        @match &detail.trigger {
            Trigger::Event { id, source } => {
                @let event = html! { code { (unmasked(detail.event_type.as_deref().unwrap_or("event"))) } " from " (source) };
                @if viewer.may(&Permission::source(source, "read")) { a href=(parts::event_path(*id)) { (event) } } @else { (event) }
            }
            Trigger::Hook { name, delivery, .. } => {
                @if delivery.is_some() { "Hook " } @else { "A test of hook " } (parts::hook_link(viewer, name))
            }
            Trigger::Parent(parent) => { "Parent " (parts::run_link(*parent)) }
            Trigger::Manual { by, .. } => (by),
        }
    };
    html! {
        @if let Some(title) = &run.caption.title { p.title { (unmasked(title)) } }
        dl.facts {
            (fact("Run", html! { span.id { (run.id) } }))
            (fact("Started by", cause))
            @if !detail.reruns.is_empty() { (fact("Rerun as", html! { @for id in &detail.reruns { div { (parts::run_link(*id)) } } })) }
            @if let Trigger::Manual { rerun_of: Some(first), .. } = detail.trigger {
                (fact("Rerun of", parts::run_link(first)))
            }
            (fact("Started", moment(run.created_at)))
            @if let Some(end) = run.ended_at { (fact("Took", html! { ((end - run.created_at).rounded()) })) }
            @if let Some(principal) = &run.principal { (fact("Runs as", html! { (principal) })) }
            (fact("Definition", parts::revision_link(viewer, run.revision, &Default::default())))
            @if !detail.tree.is_root() { (fact("Tree", parts::tree_link(viewer, &detail.tree))) }
            @if !run.caption.labels.is_empty() { (fact("Labels", parts::labels(&run.caption))) }
        }
    }
}
