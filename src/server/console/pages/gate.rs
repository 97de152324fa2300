//! One gate: what it asks, what approving will do, and the form that decides it.

use maud::{Markup, html};

use super::calls;
use crate::base::{Error, Result, count, unmasked};
use crate::engine::Run;
use crate::model::{Literal, Permission};
use crate::ops::{Gates, PendingGate, Sequel};
use crate::server::console::data::{self, Values};
use crate::server::console::parts::{self, hidden, moment, run_path};
use crate::server::console::{Fields, Viewer};

pub(super) struct Gate<'a> {
    pub viewer: &'a Viewer,
    pub fields: &'a Fields,
    pub run: &'a Run,
    pub gate: &'a PendingGate,
    pub values: &'a Values,
    /// The page that it is on.
    pub back: &'a str,
}

/// The whole body of a request that approving will send.
pub fn gate_request(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let (visit, position): (u32, usize) = (fields.required("visit")?, fields.required("position")?);
    let gates =
        viewer.service.pending_gates(&viewer.caller, &viewer.run(fields.text("id"))?, Gates::Visit(visit), 1)?;
    let request = gates.items.first().and_then(|gate| gate.sequel.requests.get(position));
    let body = request.and_then(|request| request.as_ref().ok()?.request_body.as_ref());
    body.map(data::whole).ok_or_else(|| Error::not_found("the run does not wait at that gate"))
}

impl Gate<'_> {
    /// Each wait is another element, so that an update never turns one gate's form into the next one's.
    pub fn id(&self) -> String {
        format!("gate-{}-{}", self.run.id, self.gate.asked_in)
    }

    pub fn place(&self) -> Markup {
        parts::place(&self.gate.step, self.gate.item.as_deref())
    }

    pub fn times(&self) -> Markup {
        html! {
            span.quiet {
                @if let Some(at) = self.gate.asked_at { "Asked " (moment(at)) }
                @if let Some(until) = self.gate.expires { ", expires " (moment(until)) }
            }
        }
    }

    pub fn body(&self) -> Markup {
        let PendingGate { terms, payload, asked_in, sequel, .. } = self.gate;
        html! {
            @if let Some(message) = &terms.message { p.message.asking { (unmasked(message)) } }
            @if terms.count > 1 {
                p {
                    (terms.approved_by.len()) " of " (terms.count) " approvals"
                    @if !terms.approved_by.is_empty() { ", by " (terms.approved_by.join(" and ")) }
                }
            }
            @if let Some(Literal(values)) = &terms.values { p { "With the fields " code { (unmasked(&values.to_string())) } } }
            (self.sequel(sequel))
            @if let Some(payload) = payload {
                @let has_body = sequel.requests.iter().flatten().any(|request| request.request_body.is_some());
                (self.values.show("Payload", payload, &format!("{}/data/{asked_in}", run_path(self.run.id)), !has_body))
            }
            (self.form())
        }
    }

    fn sequel(&self, sequel: &Sequel) -> Markup {
        let Sequel { requests, items, steps, child, notifies, hides_bodies, assumes_fields } = sequel;
        let whole = |position| format!("{}/gates/{}/{position}", run_path(self.run.id), self.gate.visit);
        let does_anything = !requests.is_empty() || !steps.is_empty() || items.is_some();
        html! {
            @if !requests.is_empty() {
                p.quiet {
                    "Approving sends"
                    @if let Some(items) = items.filter(|items| *items > requests.len()) {
                        " " strong { (count(items, "request")) } ", starting with"
                    }
                }
            } @else if *items == Some(0) {
                p.quiet { "The step has no items." }
            }
            @for (position, request) in requests.iter().enumerate() {
                @match request {
                    Ok(request) => (calls::request(request, self.values, &whole(position), position == 0)),
                    Err(why) => p.callout.waiting {
                        "With what is known before the approval, this request cannot be made: " (parts::prose(why))
                    },
                }
            }
            @if *hides_bodies && !requests.is_empty() { p.quiet { "The step is sensitive, so no body that it sends is shown." } }
            @if !steps.is_empty() && *items != Some(0) {
                p.quiet {
                    "Approving runs " @for step in steps { code { (step) } " " }
                    @if let Some(items) = items { "for " strong { (count(*items, "item")) } }
                }
            }
            @if let Some(child) = child { p.quiet { "Approving starts " (parts::workflow_link(self.viewer, child)) } }
            @if *notifies { p.quiet { "Approving sends the step’s notice, which is not shown since it has the token that answers it." } }
            @if *assumes_fields && does_anything {
                p.quiet { "That is with the defaults of the fields below. What you fill in can change it." }
            }
        }
    }

    fn form(&self) -> Markup {
        let Self { viewer, fields, run, gate: gate @ PendingGate { step, terms, objection, .. }, back, .. } = self;
        if let Some(lacking) = parts::lacking(viewer, "Deciding", [Permission::approve(&run.workflow, step)]) {
            return lacking;
        }
        let decide = |verb| format!("{}/steps/{step}/{verb}", run_path(run.id));
        let typed = Some(*fields).filter(|fields| {
            fields.typed("id") == Some(&run.id.to_string())
                && fields.typed("asked_in") == Some(&gate.asked_in.to_string())
        });
        let form = html! {
            // Enter in a field presses a form's first button. It must not approve what was about to be rejected.
            button disabled hidden {}
            (hidden("visit", gate.visit)) (hidden("asked_in", gate.asked_in))
            @if gate.sequel.assumes_fields && objection.is_none() {
                (hidden("sets_fields", true))
                .fields.wide { @for field in &terms.fields { (parts::param_field(field, typed)) } }
            }
            input.grow name="reason" aria-label="Reason" placeholder="Reason (optional)" maxlength="1000" autocomplete="off"
                value=[typed.and_then(|fields| fields.typed("reason"))];
            @if objection.is_none() { button.primary { "Approve" } }
            button.danger formaction=(decide("reject")) { "Reject" }
        };
        let item = gate.item.as_ref().map(|it| format!(" {} {it}", parts::within(it))).unwrap_or_default();
        // Once someone has set the fields it asks for something else, and so is another form.
        let version = if terms.values.is_some() { "agree" } else { "decide" };
        let (id, is_open) = (format!("{}-{version}", self.id()), !fields.follows_action || typed.is_some());
        html! {
            @if let Some(objection) = objection { p.quiet.lacking { "You cannot approve this: " (objection) "." } }
            (parts::offer(&id, &format!("Decide on {step}{item}…"), is_open, parts::form(viewer, &decide("approve"), back, form)))
        }
    }
}
