//! One workflow: what starts it, what it does, how its runs have gone, and a form that starts one.

use maud::{Markup, html};

use super::workflows;
use crate::base::{Error, Result, unmasked};
use crate::model::{Definition, Key, Kind, Permission, State, TreeName, Workflow, WorkflowName};
use crate::ops::{Paging, RunQuery};
use crate::plan::yaml_of;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Question, Tone, card, fact, moment};
use crate::server::console::{Fields, Viewer, address, graph};
use crate::store::Outcome;

const CHARTED: u32 = 50;
const LISTED: u32 = 8;
/// Of the chart, in its own units.
const BAR: usize = 12;
const HEIGHT: u64 = 72;

const PAUSE: Question = Question::new(
    "Pause workflow",
    "New runs wait in the queue, and live ones before their next step, until it is resumed. Cleaning up goes on.",
);

pub fn workflow_named(fields: &Fields) -> Result<WorkflowName> {
    Ok(WorkflowName::new(&fields.required("namespace")?, &fields.required("name")?))
}

pub fn workflow(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (name, snapshot) = (workflow_named(fields)?, viewer.service.snapshot());
    // Whoever may start it has to know its parameters.
    if !viewer.may(&Permission::workflow(&name, "run")) {
        viewer.needs(&Permission::workflow(&name, "read"))?;
    }
    let (state, reads) = (snapshot.state(), viewer.may_read(&name));
    let declared = state.runnable(&name).and_then(|definition| Some((&**definition, definition.workflow()?)));
    if declared.is_none() && !viewer.service.known_workflows(&viewer.caller)?.contains(&name) {
        return Err(Error::not_found(format!("there is no {}", Key::runnable(&name))));
    }
    let body = html! {
        header.heading {
            h1 { (name) }
            @if declared.is_some() {
                (workflows::state(state.is_paused(&name)))
                .actions { (switch(viewer, &name, state.is_paused(&name))) }
            } @else {
                (parts::badge(Tone::Idle, "deleted"))
            }
        }
        @if let Some(text) = declared.and_then(|(_, it)| it.description.as_ref()) { p.message { (unmasked(text)) } }
        @if state.is_paused(&name) { p.callout.waiting { "Its runs start no further step until it is resumed." } }
        .columns {
            .stack {
                @if reads { (history(viewer, &name)?) }
                @if let Some((definition, workflow)) = declared {
                    (card("Start a run", None, html! { .padded { (start_form(viewer, fields, &name, workflow)) } }))
                    @if reads {
                        (card("Triggers", None, triggers(viewer, state, &name, workflow)))
                        (card("Definition", None, source_text(viewer, &state.tree_of(&Key::runnable(&name)).cloned().unwrap_or_default(), definition)))
                    }
                }
            }
            @if let Some((_, workflow)) = declared.filter(|_| reads) { (card("Graph", None, graph::of_workflow(workflow))) }
        }
    };
    Ok(Page::new(Section::Workflows, name.to_string(), body))
}

fn switch(viewer: &Viewer, name: &WorkflowName, is_paused: bool) -> Markup {
    let (path, needs) = (parts::workflow_path(name), ["run", "register"].map(|it| Permission::workflow(name, it)));
    parts::lacking(viewer, if is_paused { "Resuming" } else { "Pausing" }, needs).unwrap_or_else(|| match is_paused {
        true => {
            let question = Question::new("Resume workflow", "The runs that the pause has held go on.");
            parts::guarded(
                viewer,
                &format!("{path}/resume"),
                &path,
                Question { id: "resume", is_dangerous: false, ..question },
            )
        }
        false => parts::guarded(viewer, &format!("{path}/pause"), &path, PAUSE),
    })
}

fn start_form(viewer: &Viewer, fields: &Fields, name: &WorkflowName, workflow: &Workflow) -> Markup {
    let (path, input) = (parts::workflow_path(name), fields.typed("input"));
    let form = html! {
        @if workflow.params.is_empty() {
            (parts::json_field("Input, as JSON (optional)", "input", input))
        } @else {
            .fields.wide { @for param in &workflow.params { (parts::param_field(param, Some(fields))) } }
            details.way.wide open[input.is_some()] { summary { "More input" } (parts::json_field("A JSON object", "input", input)) }
        }
        button.primary { "Start" }
    };
    let lacking = parts::lacking(viewer, "Starting one", [Permission::workflow(name, "run")]);
    lacking.unwrap_or_else(|| parts::form(viewer, &format!("{path}/start"), &path, form))
}

fn history(viewer: &Viewer, name: &WorkflowName) -> Result<Markup> {
    let query = RunQuery { workflow: Some(name.clone()), ..RunQuery::default() };
    let newest = viewer.service.readable_runs(&viewer.caller, &query, &Paging::first(LISTED))?.items;
    let outcomes = viewer.service.outcomes(&viewer.caller, name, CHARTED)?;
    let rows = newest.iter().map(|run| {
        html! {
            li id={ "run-" (run.id) } {
                div {
                    a.name href=(parts::run_path(run.id)) {
                        @if let Some(title) = &run.caption.title { (parts::excerpt(title, 120)) } @else { span.id { (run.id) } }
                    }
                    @if let Some(error) = &run.error { p.quiet { (parts::excerpt(error, 140)) } }
                }
                span.quiet { (moment(run.created_at)) }
                (parts::run_badge(run.status))
            }
        }
    });
    let all = address("/ui/runs", &[("workflow", name)]);
    Ok(card("Recent runs", Some(&all), html! { (chart(&outcomes)) (parts::rows(rows, "It has no runs.")) }))
}

/// A bar for each, oldest first, as high as it took long.
fn chart(outcomes: &[Outcome]) -> Markup {
    let mut times = Vec::from_iter(outcomes.iter().map(|outcome| outcome.took));
    times.sort();
    let Some((median, longest)) = times.get(times.len() / 2).zip(times.last()) else { return html! {} };
    let failed = workflows::count_failed(outcomes);
    html! {
        dl.facts {
            (fact("Completed", html! { (outcomes.len() - failed) " of the last " (outcomes.len()) }))
            (fact("Failed", html! { (failed) }))
            (fact("Median time", html! { (median.rounded()) }))
            (fact("Longest", html! { (longest.rounded()) }))
        }
        svg.chart viewBox={ "0 0 " (BAR * CHARTED as usize) " " (HEIGHT) } preserveAspectRatio="none" role="img"
            aria-label="How long each of these runs took" {
            @for (position, Outcome { id, status, took }) in outcomes.iter().rev().enumerate() {
                @let height = (HEIGHT * took.as_millis() / longest.as_millis().max(1)).max(4);
                rect class=(Tone::of(*status).class()) x=(position * BAR) y=(HEIGHT - height) width=(BAR - 3) height=(height) {
                    title { (id) ": " (status) " after " (took.rounded()) }
                }
            }
        }
    }
}

fn triggers(viewer: &Viewer, state: &State, name: &WorkflowName, workflow: &Workflow) -> Markup {
    let of_source = workflow.source.iter().map(|source| {
        let declared = state.named(Kind::Source, source).and_then(|it| it.source());
        html! {
            @if let Some((declared, schedule)) = declared.and_then(|it| Some((it, it.schedule.as_ref()?))) {
                "The schedule " code { (schedule) } " (" (declared.timezone.clone().unwrap_or_default()) ") of " (parts::source_link(viewer, source))
                @if let Some(tick) = workflows::next_tick(state, source) { p.quiet { "Next tick " (moment(tick)) } }
            } @else {
                @if workflow.events.is_all() { "Every event" } @else { "Events of type " code { (workflow.events) } }
                " from " (parts::source_link(viewer, source))
            }
            @if let Some(filter) = &workflow.filter { p.quiet { "If " code { (filter) } } }
            @if let Some(dedupe) = &workflow.dedupe { p.quiet { "A repeat within " (dedupe.window) " is dropped" } }
            @if let Some(debounce) = &workflow.debounce { p.quiet { "Once its events have been quiet for " (debounce.period) } }
        }
    });
    let hooks =
        state.hooks().filter(|(key, hook)| hook.workflow == *name && viewer.may(&Permission::hook(&key.name, "read")));
    let hooks = hooks.map(|(key, hook)| {
        html! { "The hook " (parts::hook_link(viewer, &key.name)) p.chips { @for selector in &hook.on { code { (selector) } } } }
    });
    let parents =
        state.runnables().filter(|(parent, it)| it.children().any(|child| child == name) && viewer.may_read(parent));
    let parents = parents.map(|(parent, _)| html! { "A step of " (parts::workflow_link(viewer, &parent)) });
    let all = Vec::from_iter(of_source.chain(hooks).chain(parents));
    html! {
        @if all.is_empty() { (parts::empty("Only by hand, as far as you may see.")) }
        @else { ul.rows { @for trigger in all { li { div { (trigger) } } } } }
    }
}

fn source_text(viewer: &Viewer, tree: &TreeName, definition: &Definition) -> Markup {
    match parts::lacking(viewer, "Reading it", [Permission::read_tree(tree)]) {
        Some(lacking) => html! { .padded { (lacking) } },
        None => html! { pre.source tabindex="0" { (unmasked(&yaml_of(definition))) } },
    }
}
