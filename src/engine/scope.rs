//! The values behind `$` and `$$` in a run.

use super::{Context, Data, Run};
use crate::base::{Json, Node};
use crate::lang::{Budget, Found, Root, Scope};

#[derive(Clone, Copy)]
pub(super) struct RunScope<'a> {
    pub run: &'a Run,
    pub input: &'a Json,
    pub payload: &'a Json,
    /// The index and the item, in a map.
    pub item: Option<(u32, Node<'a>)>,
    pub context: Context<'a>,
    pub budget: &'a Budget,
}

impl<'a> RunScope<'a> {
    pub fn new(run: &'a Run, data: &'a Data, context: Context<'a>, budget: &'a Budget) -> Self {
        Self { run, input: &data.input, payload: &data.payload, item: None, context, budget }
    }

    pub fn callback_url(&self, step: &str) -> String {
        format!("{}/callback/{}", self.context.public_url, self.run.callback_token(step))
    }
}

impl Scope for RunScope<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        let run = self.run;
        Ok(match (root, self.item) {
            (Root::Current, Some((_, item))) => Found::Borrowed(item),
            (Root::Current | Root::Payload, _) => Found::open(self.payload, self.budget)?,
            (Root::Input, _) => Found::open(self.input, self.budget)?,
            (Root::RunId, _) => Found::of(&run.id),
            (Root::RunWorkflow, _) => Found::of(&run.workflow),
            (Root::RunPrincipal, _) => Found::of(&run.principal),
            (Root::RunToken, _) if run.principal.is_none() => {
                return Err("$$.run.token needs a principal, and only a hook's run and its children have one".into());
            }
            (Root::RunToken, _) => Found::of(&run.token().to_string()),
            (Root::EventType, _) => Found::of(&run.state.origin.event_type),
            (Root::Index, item) => Found::of(&item.map(|(index, _)| index)),
            (Root::CallbackUrl(step), _) => Found::of(&self.callback_url(step)),
            (Root::CallbackToken(step), _) => Found::of(&run.callback_token(step).to_string()),
        })
    }

    fn budget(&self) -> &Budget {
        self.budget
    }
}
