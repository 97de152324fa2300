//! The values behind `$` and `$$` in a run.

use std::borrow::Cow;

use serde_json::Value;

use super::Run;
use crate::base::Json;
use crate::lang::{Root, Scope};

#[derive(Clone, Copy)]
pub(super) struct RunScope<'a> {
    pub run: &'a Run,
    pub input: &'a Json,
    pub payload: &'a Json,
    /// The index and the item, in a map.
    pub item: Option<(u32, &'a Value)>,
    pub public_url: &'a str,
}

impl RunScope<'_> {
    pub fn callback_url(&self, step: &str) -> String {
        format!("{}/callback/{}", self.public_url, self.run.callback_token(step))
    }
}

impl Scope for RunScope<'_> {
    fn root(&self, root: &Root) -> Result<Cow<'_, Value>, String> {
        let run = self.run;
        Ok(Cow::Owned(match root {
            Root::Current => {
                return Ok(Cow::Borrowed(self.item.map_or_else(|| self.payload.value(), |(_, item)| item)));
            }
            Root::Payload => return Ok(Cow::Borrowed(self.payload.value())),
            Root::Input => return Ok(Cow::Borrowed(self.input.value())),
            Root::RunId => run.id.to_string().into(),
            Root::RunWorkflow => run.workflow.to_string().into(),
            Root::RunPrincipal => run.principal.clone().into(),
            Root::RunToken if run.principal.is_none() => {
                return Err("$$.run.token needs a principal, and only a hook's run and its children have one".into());
            }
            Root::RunToken => run.token().to_string().into(),
            Root::EventType => run.state.origin.event_type.clone().into(),
            Root::Index => self.item.map(|(index, _)| index).into(),
            Root::CallbackUrl(step) => self.callback_url(step).into(),
            Root::CallbackToken(step) => run.callback_token(step).to_string().into(),
        }))
    }
}
