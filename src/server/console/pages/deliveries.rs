//! The deliveries of one hook, and the dead ones of all.

use maud::{Markup, html};

use crate::base::{Id, Result};
use crate::engine::hooks::{Delivery, DeliveryStatus, why_silent};
use crate::model::{Key, Kind, Permission};
use crate::ops::DeliveryQuery;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, hook_path, moment};
use crate::server::console::{Fields, Viewer};

pub const DEAD: &str = "/ui/dead-deliveries";

pub(super) fn badge(status: DeliveryStatus) -> Markup {
    let tone = match status {
        DeliveryStatus::Pending => Tone::Busy,
        DeliveryStatus::Delivered => Tone::Good,
        DeliveryStatus::Dead => Tone::Bad,
    };
    parts::badge(tone, status)
}

pub(super) fn of_hook(viewer: &Viewer, name: &str, fields: &Fields) -> Result<Markup> {
    let (query, path) = (DeliveryQuery { name: name.into(), status: fields.optional("status")? }, hook_path(name));
    let found = viewer.service.deliveries(&viewer.caller, &query, &fields.paging()?)?;
    let listing = Listing::new(&path, fields, &["status"]);
    let rows = found
        .items
        .iter()
        .map(|it| row(viewer, it, html! { span.id { (it.id) } " " (badge(it.status)) }, &listing.here()));
    let none = query
        .status
        .map_or("No deliveries yet. Each event that matches makes one.".into(), |it| format!("No delivery is {it}."));
    Ok(html! {
        .filters { h2 { "Deliveries" } (parts::tabs("Status", listing.status_tabs(DeliveryStatus::WORDS))) }
        .card #deliveries { (parts::rows(rows, listing.none(&none))) }
        (listing.pager(found.next.as_deref()))
    })
}

pub(super) fn dead_rows(viewer: &Viewer, dead: &[Delivery], back: &str) -> Markup {
    let name = |it: &Delivery| html! { a.name href={ (hook_path(&it.hook)) "?status=dead" } { (it.hook) } };
    parts::rows(dead.iter().map(|it| row(viewer, it, name(it), back)), "No delivery is dead.")
}

pub fn dead_deliveries(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::hook("deliveries", "read"))?;
    let (found, listing) =
        (viewer.service.dead_deliveries(&viewer.caller, &fields.paging()?)?, Listing::new(DEAD, fields, &[]));
    let total: u64 = viewer.service.count_dead_deliveries(&viewer.caller)?.values().sum();
    let body = html! {
        header.heading { h1 { "Dead deliveries" } span.quiet { (total) " in all" } }
        .card { (dead_rows(viewer, &found.items, &listing.here())) }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Hooks, "Dead deliveries", body))
}

fn row(viewer: &Viewer, delivery: &Delivery, name: Markup, back: &str) -> Markup {
    let cause = delivery.event_key.split(':').next().and_then(|run| run.parse::<Id>().ok());
    let retry = (delivery.status == DeliveryStatus::Dead).then(|| retry_button(viewer, delivery, back));
    html! {
        li id={ "delivery-" (delivery.id) } {
            div {
                (name)
                p {
                    @if let Some(run) = delivery.run_id { "Started " (parts::run_link(run)) }
                    @else { (parts::prose(delivery.error.as_deref().unwrap_or_default())) }
                }
                p.quiet {
                    "For " @if let Some(run) = cause { (parts::run_link(run)) } @else { "a sync" } ", " (moment(delivery.created_at))
                    @if delivery.attempts > 1 { ", " (delivery.attempts) " attempts" }
                    @if let Some(at) = delivery.next_attempt_at { ", next " (moment(at)) }
                }
                @if let Some(Err(why_not)) = &retry { (why_not) }
            }
            @if let Some(Ok(button)) = &retry { (button) }
        }
    }
}

/// Or why there is none.
fn retry_button(viewer: &Viewer, delivery: &Delivery, back: &str) -> std::result::Result<Markup, Markup> {
    let (snapshot, key) = (viewer.service.snapshot(), Key::new(Kind::Hook, &delivery.hook));
    let hook = snapshot.state().get(&key).and_then(|it| it.hook()).filter(|_| snapshot.state().is_firing(&key));
    let silent =
        || html! { p.quiet.lacking { "It cannot be retried, since " (why_silent(snapshot.state(), &key)) "." } };
    let (grant, own) =
        (Permission::impersonate(&hook.ok_or_else(silent)?.principal), Permission::hook("deliveries", "retry"));
    // The grant names the hook's principal, which a reader of deliveries need not know.
    let is_told = viewer.may(&own) || viewer.may(&Permission::hook(&delivery.hook, "read"));
    if let Some(lacking) = parts::lacking(viewer, "Retrying", [own].into_iter().chain(is_told.then_some(grant))) {
        return Err(lacking);
    }
    let action = format!("{}/deliveries/{}/retry", hook_path(&delivery.hook), delivery.id);
    Ok(parts::form(viewer, &action, back, html! { button.small { "Retry" } }))
}
