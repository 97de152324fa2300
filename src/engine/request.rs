//! A call, with its placeholders filled and its secrets still only named.
//!
//! It is never stored. A run's data stays the same while a step's calls are under way, so each attempt makes it anew.

use serde_json::json;

use super::confinement::host_of;
use super::scope::RunScope;
use crate::base::Json;
use crate::lang::{Filled, FilledUrl, Found, Scope, Text, cost};
use crate::model::{Action, Call, Step};

/// Servers refuse far less.
const MAX_HEADER_BYTES: usize = 64 * 1024;

pub struct Request<'a> {
    pub url: FilledUrl,
    /// As JSON.
    pub query: Option<Filled>,
    pub headers: Vec<(&'a str, Filled)>,
    pub body: Option<Body>,
}

/// As JSON.
pub enum Body {
    Value(Json),
    Filled(Filled),
}

impl<'a> Request<'a> {
    /// That of one branch or item of the run's current step.
    pub fn of(step: &'a Step, item: u32, scope: &RunScope) -> Result<Self, String> {
        let call = step.call(item).ok_or("the step has no url")?;
        let request = scope.for_item(step, item, |scope| Self::fill(call, scope))??;
        if let Action::Callback { .. } = step.action { request.into_notification(step, scope) } else { Ok(request) }
    }

    pub(super) fn fill(call: &'a Call, scope: &RunScope) -> Result<Self, String> {
        let body = match (&call.input, scope.item) {
            _ if !call.has_body() => None,
            (Some(template), _) => Some(Body::Filled(template.fill(scope)?)),
            (None, item) => {
                let body = match item {
                    Some((_, item)) => Found::Borrowed(item).read(scope.budget)?.to_json(),
                    None => scope.payload.clone(),
                };
                check_confinement(&body, call, scope)?;
                Some(Body::Value(body))
            }
        };
        let headers = call.headers.iter().map(|(name, text)| Ok((&**name, header(name, text, scope)?)));
        let query = call.query.as_ref().map(|query| query.0.fill(scope)).transpose()?;
        Ok(Self { headers: headers.collect::<Result<_, String>>()?, url: call.url.fill(scope)?, query, body })
    }

    /// The step's `input`, or else the payload, goes under `payload`.
    fn into_notification(self, step: &Step, scope: &RunScope) -> Result<Self, String> {
        let run = &scope.at.run;
        let fields = json!({
            "callback_token": scope.at.callback_token(&step.name).to_string(),
            "callback_url": scope.callback_url(&step.name),
            "workflow": run.workflow,
            "step": step.name,
            "run_id": run.id,
        });
        let opening = format!("{},\"payload\":", fields.to_string().trim_end_matches('}'));
        let payload = match self.body {
            None => "null".to_owned().into(),
            Some(Body::Filled(filled)) => filled,
            Some(Body::Value(json)) => {
                scope.budget.spend(json.size() * cost::SCAN).map(|()| json.text().into_owned().into())?
            }
        };
        Ok(Self { body: Some(Body::Filled(payload.between(&opening, "}"))), ..self })
    }

    /// About how many bytes it comes to.
    pub(super) fn size(&self) -> usize {
        let body = self.body.as_ref().map_or(0, |body| match body {
            Body::Value(json) => json.size(),
            Body::Filled(filled) => filled.text.len(),
        });
        let texts = self.headers.iter().map(|(_, value)| value).chain(&self.query);
        self.url.size() + texts.map(|filled| filled.text.len()).sum::<usize>() + body
    }
}

fn check_confinement(body: &Json, call: &Call, scope: &RunScope) -> Result<(), String> {
    let budget = scope.budget();
    if let Some(known) = scope.sensitive.known(budget)
        && budget.allows(body.size() * 8 * cost::SCAN)
        && known.bars(body, &host_of(call, scope.context))
    {
        let advice = "write input, with what that host is to get";
        return Err(format!("this would send a sensitive value to a host that did not give it; {advice}"));
    }
    budget.spend(0)
}

fn header(name: &str, text: &Text, scope: &RunScope) -> Result<Filled, String> {
    // Every run that lacks a value would send the same header, and a backend takes calls with one key for one call.
    let value = text.fill_with(scope.budget, |expr| match expr.present_text(scope)? {
        None => Err(format!("the header {name} needs {}, which is missing", expr.quoted())),
        Some(text) if text.is_empty() && name.to_ascii_lowercase().ends_with("idempotency-key") => {
            Err(format!("the header {name} needs {}, which is empty", expr.quoted()))
        }
        Some(text) => Ok(text),
    })?;
    if value.text.len() > MAX_HEADER_BYTES {
        return Err(format!("the header {name} would be longer than {MAX_HEADER_BYTES} bytes"));
    }
    if value.text.contains(|c: char| c.is_ascii_control() && c != '\t') {
        return Err(format!("the header {name} would hold a line break or another control character"));
    }
    Ok(value)
}
