//! Clicks on the buttons of a gate, from a Slack source that vouches for its users.

use serde_json::json;

use crate::base::{Error, ErrorKind, Id, Json, Node, Result};
use crate::lang::Budget;
use crate::model::{Person, TaskEvent};
use crate::ops::caller::record_refusal;
use crate::ops::lookup::gone;
use crate::ops::voting::Vote;
use crate::ops::{Caller, Decision, Service};
use crate::runtime::{Accepted, NewEvent};

#[derive(Clone)]
pub(super) struct Click {
    approves: bool,
    /// The `approval` of an envelope.
    asking: String,
    user: String,
}

impl Click {
    /// `None` for anything else that Slack sends.
    pub fn of(payload: &Json) -> Option<Self> {
        let text = |node: Option<Node>| node.and_then(|it| it.as_str()).unwrap_or_default().into_owned();
        let action =
            payload.node().get("actions")?.item(0).filter(|_| text(payload.node().get("type")) == "block_actions")?;
        let approves = match &*text(action.get("action_id")) {
            "hookwright.approve" => true,
            "hookwright.reject" => false,
            _ => return None,
        };
        let user = text(payload.node().get("user").and_then(|user| user.get("id")));
        Some(Self { approves, asking: text(action.get("value")), user })
    }
}

/// As against a fault of the store, after which the click has to be made again.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Conflict)
}

impl Service {
    fn vote_of(&self, click: &Click, subject: Option<&str>) -> Result<Vote> {
        let unknown = || Error::new(ErrorKind::Forbidden, format!("no principal has the Slack account {}", click.user));
        let caller = Caller::internal(self.snapshot().state().actor(subject.ok_or_else(unknown)?));
        let named = click
            .asking
            .split_once('.')
            .and_then(|(run, event)| Some((run.parse::<Id>().ok()?, event.parse::<u32>().ok()?)));
        let (run, event) =
            named.ok_or_else(|| Error::invalid("the button's value is not the approval of an envelope"))?;
        let events = self.store.read(|tx| tx.gate_events(run))?;
        let askings = || events.iter().filter(|it| it.r#type == TaskEvent::AwaitingApproval.as_str());
        let asked = askings().find(|it| it.id == event);
        let asked = asked.ok_or_else(|| Error::not_found(format!("there is no approval {}", click.asking)))?;
        if askings().any(|it| it.id > event && it.visit == asked.visit) {
            return Err(Error::conflict(format!("run {run} has asked again since this button was made")));
        }
        let decision = Decision { visit: asked.visit, ..Decision::default() };
        self.vote(&caller, self.find_run(run)?.ok_or_else(|| gone(run))?, asked.step.clone(), click.approves, decision)
    }

    /// The decision and the event that tells of it are one transaction, so a click that is sent again does nothing.
    pub(super) async fn take_click(&self, click: Click, event: NewEvent) -> Result<Accepted> {
        let subject = self.snapshot().state().subject_of(&Person::account("slack", &click.user)).map(String::from);
        let vote = match tokio::task::block_in_place(|| self.vote_of(&click, subject.as_deref())) {
            Err(error) if !is_refusal(&error) => return Err(error),
            vote => vote,
        };
        let taken = self.writer.write_value(event.payload.size(), move |work| {
            if let Some(first) = work.first_like(&event)? {
                return Ok(Accepted { event_id: Some(first), duplicate: true, ..Accepted::default() });
            }
            let outcome = match vote.as_ref().map(|vote| (vote, vote.cast(work))) {
                Ok((_, Err(error))) if !is_refusal(&error) => return Err(error),
                Ok((vote, Err(error))) if error.kind == ErrorKind::Forbidden => {
                    record_refusal(work, None, subject.as_deref().unwrap_or_default(), &vote.action(&error), &[])?;
                    Err(error.message)
                }
                Ok((_, outcome)) => outcome.map_err(|error| error.message),
                Err(error) => Err(error.message.clone()),
            };
            let mut event = event.clone();
            event.r#type = if outcome.is_ok() { "approval.decided" } else { "approval.refused" }.into();
            let decision = json!({
                "approved": click.approves,
                "by": subject,
                "run": vote.as_ref().ok().map(Vote::run),
                "approvals_needed": outcome.as_ref().ok(),
            });
            event.payload.put(&["decision"], decision.into());
            event.payload.put(&["reason"], Json::of(&outcome.err()));
            work.accept(&[event], &Budget::on_the_writer())
        });
        taken.done().await
    }
}
