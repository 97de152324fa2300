//! Posts to the address of a `callback` step.

use bytes::Bytes;

use super::{Service, parse};
use crate::base::{Error, Result};
use crate::engine::{Input, Instance};
use crate::model::StepType;
use crate::model::token::Token;

impl Service {
    /// An empty body counts as `{}`, so that a bare POST can be the signal.
    pub async fn receive_callback(&self, token: &str, body: Bytes) -> Result<()> {
        let unknown = || Error::not_found("the callback token is unknown, used or expired");
        let token: Token = token.parse().map_err(|()| unknown())?;
        let (snapshot, max_depth) = (self.snapshot(), self.settings.limits.max_depth);
        let reading = self.writer.workers.run("/callback", move |budget| {
            let body = parse(if body.is_empty() { b"{}" } else { &body }, max_depth, budget)?;
            snapshot.secrets.redactor.json_with(&body, &Default::default(), budget);
            Ok(body)
        });
        let body = reading.await?;
        let taken = self.writer.write_value(body.size(), move |work| {
            let id = work.tx.locate_frame(token.id)?;
            // A body that is ending will not come to the step.
            let is_open = |at: &Instance| at.is_live() && at.frame().ending.is_none();
            let Some(at) = work.current(id)?.filter(is_open) else { return Ok(false) };
            let workflow = work.workflow_of(&at.run)?;
            let mut callbacks =
                at.steps(&workflow).into_iter().flatten().filter(|it| it.r#type() == StepType::Callback);
            let Some(step) = callbacks.find(|step| at.callback_token(&step.name).is(&token)) else { return Ok(false) };
            if work.tx.has_callback(id.frame, &step.name)? {
                return Ok(false);
            }
            work.feed(id, Input::Callback { step: step.name.to_string(), body: body.clone() }).map(|()| true)
        });
        taken.done().await?.then_some(()).ok_or_else(unknown)
    }
}
