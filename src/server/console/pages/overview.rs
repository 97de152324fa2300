//! What someone on call looks at first.

use maud::{Markup, html};

use super::{hooks, revisions};
use crate::base::Result;
use crate::config::Diagnostic;
use crate::model::{Kind, Permission, RunStatus};
use crate::ops::{Paging, RunQuery, Status, SyncState};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Tone, card, empty, fact, moment, run_path};
use crate::server::console::request::{Fields, Viewer};
use crate::store::RunSummary;

const ROWS: u32 = 6;
const MOST_PROBLEMS: usize = 20;

fn few() -> Paging {
    Paging { limit: Some(ROWS), cursor: None }
}

pub fn overview(viewer: &Viewer, _: &Fields) -> Result<Page> {
    let (reads_config, reads_runs) = (viewer.may(&Permission::sync("read")), viewer.may_read_some_runs());
    let reads_deliveries = viewer.may(&Permission::hook("deliveries", "read"));
    let body = html! {
        header.heading { h1 { "Overview" } }
        @if reads_config { (sync(viewer, &viewer.service.status(&viewer.caller)?)) }
        @if reads_runs { (counts(viewer)?) }
        .pairs {
            @if reads_runs { (approvals(viewer)?) (failures(viewer)?) }
            @if reads_deliveries { (dead_deliveries(viewer)?) }
            @if reads_config { (refusals(viewer)?) }
        }
        @if !(reads_config || reads_runs || reads_deliveries) {
            .card { p.empty { (viewer.caller.actor.subject) " may read no runs, deliveries or revisions. The role viewer allows all three." } }
        }
    };
    Ok(Page::new(Section::Overview, "Overview", body).live(true))
}

fn sync(viewer: &Viewer, status: &Status) -> Markup {
    let Status { applied, source, .. } = status;
    let (tone, meaning) = match status.state {
        SyncState::Synced if applied.revision == 0 => (Tone::Idle, "Nothing has been applied yet."),
        SyncState::Synced => (Tone::Good, ""),
        SyncState::Paused => (Tone::Waiting, "Changes to the source are not applied."),
        SyncState::Refused => (Tone::Bad, "The latest change was refused. The last good state keeps running."),
        SyncState::Invalid => (Tone::Bad, "The latest change has errors. The last good state keeps running."),
        SyncState::Unreachable => (Tone::Bad, "The source cannot be read. The last good state keeps running."),
    };
    html! {
        section.card #sync {
            header { h2 { "Sync" } (parts::badge(tone, status.state)) span.quiet.meaning { (meaning) } }
            dl.facts {
                (fact("Source", html! {
                    @if let Some(source) = source {
                        (source) @if let Some(reference) = &source.reference { " at " code { (reference) } }
                    } @else { "None" }
                }))
                @if applied.revision > 0 {
                    (fact("Applied", html! {
                        (parts::revision_link(viewer, applied.revision))
                        @if let Some(at) = applied.at { span.quiet { ", " (moment(at)) } }
                    }))
                }
                @if let Some(commit) = &applied.commit { (fact("Commit", parts::commit(commit))) }
                @if let Some(by) = &applied.by { (fact("Judged as", html! { (by) })) }
                @if let Some(attempted) = &status.attempted {
                    (fact("Not applied", html! {
                        @if let Some(commit) = &attempted.commit { (parts::commit(commit)) }
                        @else { "Revision " (attempted.revision) }
                        span.quiet { ", " (moment(attempted.at)) }
                    }))
                }
                @if let Some(pause) = &status.paused {
                    (fact("Paused by", html! { (pause.by) span.quiet { ", " (moment(pause.at)) } }))
                }
                @if !status.stops.is_empty() {
                    (fact("Stopped", html! {
                        @for key in &status.stops {
                            div {
                                (key.kind) " "
                                @if key.kind == Kind::Hook { (parts::hook_link(viewer, &key.name)) } @else { (&*key.name) }
                            }
                        }
                    }))
                }
            }
            @if !status.problems.is_empty() {
                .problems {
                    @for found in status.problems.iter().take(MOST_PROBLEMS) { (problem(found)) }
                    @if status.problems.len() > MOST_PROBLEMS { p.quiet { code { "hookwright status" } " lists more." } }
                }
            }
        }
    }
}

fn problem(problem: &Diagnostic) -> Markup {
    html! {
        .callout.bad {
            @if let Some(file) = &problem.file {
                span.id.place { (file) @if let Some(line) = problem.line { ":" (line) } }
            }
            (problem.message)
            @if let Some(line) = &problem.source_line { pre { (line.trim()) } }
        }
    }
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
    html! {
        li id={ "run-" (run.id) } {
            div { a.name href=(run_path(run.id)) { (run.workflow) } p.quiet { (detail) } }
            (aside)
        }
    }
}

fn approvals(viewer: &Viewer) -> Result<Markup> {
    let waiting = viewer.service.readable_runs(
        &viewer.caller,
        &RunQuery { needs_approval: true, ..RunQuery::default() },
        &few(),
    )?;
    let mut rows = Vec::new();
    for summary in &waiting.items {
        // It may have gone on, or gone, since it was listed.
        let Ok(run) = viewer.service.find_run(&summary.id.to_string()) else { continue };
        let Some(step) = viewer.service.first_gate(&run, None)? else { continue };
        let detail =
            html! { "Before " strong { (step) } " · " span.id { (run.id) } " · started " (moment(run.created_at)) };
        let may_decide = viewer.may(&Permission::approve(&run.workflow, &step));
        let review = html! { @if may_decide { a.button.small href=(run_path(run.id)) { "Review" } } };
        rows.push(run_row(summary, detail, review));
    }
    let more = waiting.next.map(|_| "/ui/runs?status=approval");
    Ok(card("Waiting for approval", more, list(rows, "No run waits for approval.")))
}

fn failures(viewer: &Viewer) -> Result<Markup> {
    let query = RunQuery { status: Some(RunStatus::Failed), ..RunQuery::default() };
    let failed = viewer.service.runs(&viewer.caller, &query, &few())?;
    let rows = failed.items.iter().map(|summary| {
        // Without its history, which can be long.
        let run = viewer.service.run(&viewer.caller, &summary.id.to_string(), u32::MAX).ok();
        let (step, error) = run.map(|run| (run.failed_step, run.error)).unwrap_or_default();
        let detail = html! {
            @if let Some(step) = step { strong { (step) } ": " }
            (parts::excerpt(&error.unwrap_or_default(), 140))
        };
        run_row(summary, detail, html! { span.quiet { (moment(summary.ended_at.unwrap_or(summary.created_at))) } })
    });
    let more = failed.next.as_ref().map(|_| "/ui/runs?status=failed");
    Ok(card("Recent failures", more, list(rows.collect(), "No run has failed.")))
}

fn dead_deliveries(viewer: &Viewer) -> Result<Markup> {
    let dead = viewer.service.dead_deliveries(&viewer.caller, ROWS)?;
    let rows = dead.iter().map(|delivery| {
        html! {
            li id={ "delivery-" (delivery.id) } {
                div {
                    a.name href={ (parts::hook_path(&delivery.hook)) "?status=dead" } { (delivery.hook) }
                    p.quiet { (parts::excerpt(delivery.error.as_deref().unwrap_or_default(), 140)) }
                }
                span.quiet { (moment(delivery.created_at)) }
                (hooks::retry_button(viewer, delivery))
            }
        }
    });
    Ok(card("Dead deliveries", None, list(rows.collect(), "No delivery is dead.")))
}

fn refusals(viewer: &Viewer) -> Result<Markup> {
    let refused = viewer.service.refusals(&viewer.caller, &few())?;
    let more = refused.next.map(|_| "/ui/refusals");
    Ok(card("Recent refusals", more, revisions::refusal_list(&refused.items, 3)))
}

fn list(rows: Vec<Markup>, otherwise: &str) -> Markup {
    if rows.is_empty() {
        empty(otherwise)
    } else {
        html! { ul.rows { @for row in rows { (row) } } }
    }
}
