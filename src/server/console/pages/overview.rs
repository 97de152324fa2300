//! What someone on call looks at first.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{connections, deliveries, hooks, revisions, runs, sync, trees};
use crate::base::Result;
use crate::model::{Permission, RunStatus};
use crate::ops::{HookQuery, HookState, Paging, RunQuery, Status, TreeQuery};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Tone, card, moment, run_path};
use crate::server::console::{Fields, HOME, Viewer};
use crate::store::RunSummary;

const ROWS: u32 = 6;

pub fn overview(viewer: &Viewer, _: &Fields) -> Result<Page> {
    let (reads_config, reads_runs) = (viewer.may_read_config(), viewer.may_read_some_runs());
    let (reads_deliveries, dead) = (viewer.may_read_deliveries(), hooks::dead_counts(viewer)?);
    let status = viewer.may_read_some_tree().then(|| viewer.service.status(&viewer.caller, &TreeQuery::default()));
    let status = status.transpose()?;
    // A team's own tree stands where the root would.
    let first = status
        .as_ref()
        .and_then(|it| if reads_config { Some(it) } else { it.trees.first().filter(|_| it.trees.len() == 1) });
    let body = html! {
        header.heading { h1 { "Overview" } }
        @if let Some(first) = first { (sync::card(viewer, first, HOME)?) }
        @if reads_runs { (counts(viewer)?) }
        .pairs {
            @if reads_runs { (approvals(viewer)?) (failures(viewer)?) }
            @if status.is_some() || viewer.may(&Permission::hook("*", "read")) { (out_of_order(viewer, status.as_ref(), &dead)?) }
            @if reads_deliveries { (dead_deliveries(viewer, dead.values().sum())?) }
            @if status.is_some() { (refusals(viewer)?) }
        }
        @if !(status.is_some() || reads_runs || reads_deliveries) {
            .card { p.empty { (viewer.subject()) " may read no runs, deliveries or revisions. The role viewer allows all three." } }
        }
    };
    Ok(Page::new(Section::Overview, "Overview", body))
}

fn counts(viewer: &Viewer) -> Result<Markup> {
    Ok(html! {
        .tiles {
            @for status in [RunStatus::Running, RunStatus::Paused, RunStatus::Queued] {
                a.card.tile.(Tone::of(status).class()) href={ "/ui/runs?status=" (status) } {
                    strong { (viewer.service.count_live_runs(&viewer.caller, status)?) } " " span { (status) }
                }
            }
        }
    })
}

fn run_row(run: &RunSummary, detail: Markup, aside: Markup) -> Markup {
    html! { li id={ "run-" (run.id) } { div { (runs::name(run)) p.quiet { (detail) } } (aside) } }
}

/// The newest few, and whether there may be more.
fn newest(viewer: &Viewer, query: &RunQuery) -> Result<(Vec<RunSummary>, bool)> {
    let found = viewer.service.readable_runs(&viewer.caller, query, &Paging::first(ROWS))?;
    Ok((found.items, found.next.is_some()))
}

fn approvals(viewer: &Viewer) -> Result<Markup> {
    let (waiting, has_more) = newest(viewer, &RunQuery { needs_approval: true, ..RunQuery::default() })?;
    let mut rows = Vec::new();
    for summary in &waiting {
        // It may have gone on, or gone, since it was listed.
        let Some(run) = viewer.readable_run(summary.id) else { continue };
        let Some(step) = viewer.service.first_gate(&run, None)? else { continue };
        let detail =
            html! { "Before " strong { (step) } " · " span.id { (run.id) } " · started " (moment(run.created_at)) };
        let may_decide = viewer.may(&Permission::approve(&run.workflow, &step));
        let review = html! { @if may_decide { a.button.small href=(run_path(run.id)) { "Review" } } };
        rows.push(run_row(summary, detail, review));
    }
    let none = if has_more { "None of the newest runs is yours to read." } else { "No run waits for approval." };
    Ok(card("Waiting for approval", Some("/ui/approvals?all=true"), parts::rows(rows, none)))
}

fn failures(viewer: &Viewer) -> Result<Markup> {
    let (failed, has_more) = newest(viewer, &RunQuery { status: Some(RunStatus::Failed), ..RunQuery::default() })?;
    let rows = failed.iter().map(|summary| {
        let detail = html! {
            @if let Some(step) = viewer.readable_run(summary.id).and_then(|run| run.state.failed_step) { strong { (step) } ": " }
            (parts::excerpt(summary.error.as_deref().unwrap_or_default(), 140))
        };
        run_row(summary, detail, html! { span.quiet { (moment(summary.ended_at.unwrap_or(summary.created_at))) } })
    });
    let none = if has_more { "None of the newest failures is yours to read." } else { "No run has failed." };
    Ok(card("Recent failures", Some("/ui/runs?status=failed"), parts::rows(rows, none)))
}

/// The trees, hooks, connections, workflows and principals that are not doing their work.
fn out_of_order(viewer: &Viewer, status: Option<&Status>, dead: &BTreeMap<String, u64>) -> Result<Markup> {
    let (Viewer { service, caller, .. }, mut rows) = (viewer, Vec::new());
    rows.extend(status.into_iter().flat_map(|status| trees::troubled_rows(viewer, status)));
    if viewer.may(&Permission::hook("*", "read")) {
        let all = service.hooks(caller, &HookQuery::default(), &Paging::default())?.items;
        let troubled = all
            .iter()
            .filter(|it| it.state() == HookState::Stopped || !it.warnings.is_empty() || dead.contains_key(&it.name));
        rows.extend(troubled.map(|hook| {
            html! {
                li id={ "hook-" (hook.name) } {
                    div {
                        span.quiet { "hook" } " " span.name { (parts::hook_link(viewer, &hook.name)) }
                        @for fault in hooks::faults(hook) { p.quiet { (fault) } }
                        @if hook.state() == HookState::Stopped { p.quiet { "It matches nothing. Enable it on its page." } }
                    }
                    (hooks::state(hook, dead))
                }
            }
        }));
    }
    if viewer.may_read_config() {
        for connection in service.connections(caller, &Paging::default())?.items {
            let ((tone, word), name) = (connections::state(&connection), &connection.standing.name);
            rows.extend((tone != Tone::Idle).then(|| {
                html! {
                    li id={ "connection-" (name) } {
                        div {
                            span.quiet { "connection" } " " a.name href={ "/ui/connections#connection-" (name) } { (name) }
                            @for warning in &connection.warnings { p.quiet { (parts::prose(warning)) } }
                            @if connection.warnings.is_empty() { p.quiet { "Calls that wait: " (connection.queued) ". Resume it on its page." } }
                        }
                        (parts::badge(tone, word))
                    }
                }
            }));
        }
        let snapshot = service.snapshot();
        let stops = snapshot.state().stops.iter().filter(|key| snapshot.state().entries.contains_key(key));
        rows.extend(stops.filter_map(|key| sync::stop_row(viewer, key)));
    }
    let rest = rows.split_off(rows.len().min(ROWS as usize));
    Ok(card(
        "Not working, stopped or paused",
        None,
        html! {
            (parts::rows(rows, "No hook, connection or workflow is."))
            @if !rest.is_empty() { details.rest { summary { (rest.len()) " more" } (parts::rows(rest, "")) } }
        },
    ))
}

fn dead_deliveries(viewer: &Viewer, total: u64) -> Result<Markup> {
    let dead = viewer.service.dead_deliveries(&viewer.caller, &Paging::first(ROWS))?.items;
    let title = if total == 0 { "Dead deliveries".into() } else { format!("Dead deliveries ({total})") };
    Ok(card(&title, Some(deliveries::DEAD), deliveries::dead_rows(viewer, &dead, HOME)))
}

fn refusals(viewer: &Viewer) -> Result<Markup> {
    let refused = viewer.service.refusals(&viewer.caller, &TreeQuery::default(), &Paging::first(ROWS))?;
    Ok(card("Recent refusals", Some("/ui/refusals"), revisions::refusal_list(&refused.items)))
}
