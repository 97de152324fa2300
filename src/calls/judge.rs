//! Reads a whole response into a step's result, or into the failure that it stands for.

use std::sync::Arc;

use prost::Message;

use super::record::Recorder;
use super::response::{READING, SWELLING, unfit};
use super::terms::Terms;
use super::{Attempt, Exchange, HttpResponse, Response, Unread};
use crate::base::{Json, Time};
use crate::engine::{Answer, CallEnd, CallError, CallRecord, Context, Derived, RunScope, SENSITIVE, call_prefix};
use crate::lang::Budget;
use crate::model::proto::qhook;
use crate::model::{Connection, ErrorType, Failure, Protocol};

/// A result has been searched for secrets, and an error is redacted.
pub fn judge(attempt: &Attempt, exchange: &Exchange, context: Context, now: Time, budget: &Budget) -> CallEnd {
    let Exchange { response, derived, credentials, record } = exchange;
    let all_derived = Derived::default();
    let scope = RunScope::new((&attempt.at, &attempt.data), now, &all_derived, context, budget);
    let outcome = match response {
        _ if let Some(Err(problem)) = derived.as_ref().map(|it| all_derived.add_json(&it.text())) => {
            Err(Failure::data(problem).into())
        }
        Response::Http(response) => of_http(attempt, response, exchange, &scope),
        Response::Message(None) => Ok(Answer::Last(None)),
        Response::Message(Some(message)) => {
            let result = decode(attempt, message, context.limits.max_depth, budget);
            result.map(|json| Answer::Last(json.map(|json| exchange.without_credentials(json))))
        }
        Response::None(unread) => Err(unread.failure(attempt.timeout()).into()),
    };
    let is_refused = outcome.as_ref().is_err_and(|error| error.failure.r#type == ErrorType::Condition);
    // If no request can be made now, none could be before.
    let was_sent = !matches!(response, Response::None(Unread::Failed(Failure { r#type: ErrorType::Data, .. })));
    let may_have_effect =
        outcome.is_ok() || (attempt.is_repeat && was_sent) || (response.may_have_effect() && !is_refused);
    let outcome = outcome.map_err(|mut error| {
        let is_cut = matches!(response, Response::Http(response) if response.is_cut_in_errors());
        if let Some(credentials) = credentials {
            error.failure.message = credentials.text(&error.failure.message).into();
        }
        CallError { failure: redacted(error.failure, is_cut, attempt, &scope), ..error }
    });
    outcome.iter().filter_map(Answer::value).for_each(|value| drop(context.redactor.json(value)));
    // It holds other workflows' calls too, so this step has no say in how long.
    let hold = |connection: &Connection| {
        Some(response.hold(now)?.min(connection.retry.clone().unwrap_or_default().max_interval))
    };
    let record = record.as_deref().map(|request| CallRecord {
        status: response.status(),
        duration: now - request.at,
        failure: outcome.as_ref().err().map(|it| Recorder::new(attempt, &scope).failure(exchange, &it.failure).into()),
        ..request.clone()
    });
    CallEnd {
        record: record.map(Arc::new),
        outcome,
        derived: all_derived.to_json(),
        may_have_effect,
        hold: attempt.connection.as_deref().and_then(hold),
    }
}

fn of_http(
    attempt: &Attempt,
    response: &HttpResponse,
    exchange: &Exchange,
    scope: &RunScope,
) -> Result<Answer, CallError> {
    let call = attempt.call();
    let read = || {
        let body = response.read(attempt.timeout(), scope.context.limits.max_depth, scope.budget)?;
        Ok(body.map(|body| exchange.without_credentials(body)))
    };
    match response.status.is_success() {
        false if !attempt.reads_refusals() => Err(response.refusal(scope.now)),
        true if attempt.succeed_if().is_none() && call.result.is_none() && call.repeat.is_none() => {
            attempt.unless_discarded(read()).map(Answer::Last)
        }
        _ => {
            let terms = Terms { attempt, response, exchange, body: read() };
            scope.for_item(attempt.step(), attempt.item, |scope| terms.apply(scope)).map_err(Failure::data)?
        }
    }
}

/// The error as it may be stored.
fn redacted(mut failure: Failure, is_cut: bool, attempt: &Attempt, scope: &RunScope) -> Failure {
    let (step, redactor, mut sensitive) = (attempt.step(), scope.context.redactor, scope.sensitive.clone());
    // What it holds is as secret as a result, and is never learnt.
    let is_hidden = attempt.at.is_sensitive_at(step) || sensitive.learn_derived(scope.derived, scope.budget).is_err();
    if let Some(status) = failure.status.filter(|_| is_hidden) {
        failure.message = format!("HTTP {status}: {SENSITIVE}");
    }
    let sensitive = sensitive.with(&scope.data.pool);
    let body = failure.body.take().filter(|_| !is_hidden).and_then(|body| Json::from_text(body).ok());
    failure.body = body.map(|body| redactor.json_with(&body, &sensitive, scope.budget).text().into_owned());
    failure.message.insert_str(0, &call_prefix(step, attempt.item, attempt.round.number));
    let is_cut = is_cut && !is_hidden && failure.status.is_some();
    redactor.partial_failure(failure, is_cut, &sensitive, scope.budget)
}

fn decode(attempt: &Attempt, message: &[u8], max_depth: usize, budget: &Budget) -> Result<Option<Json>, CallError> {
    if !budget.allows(message.len() * READING * SWELLING) {
        return Ok(None);
    }
    if let Protocol::Grpc(Some(method)) = &attempt.call().protocol {
        let text = method.rpc().and_then(|rpc| rpc.decode(message, budget.max_bytes)).map_err(Failure::data);
        let json = text.and_then(|text| Json::parse(text.as_bytes(), max_depth).map_err(unfit));
        return attempt.unless_discarded(json.map(Some));
    }
    match qhook::Response::decode(message).map_err(unfit)? {
        qhook::Response { success: true, message } => {
            Ok(Some(serde_json::json!({"success": true, "message": message}).into()))
        }
        qhook::Response { message, .. } => {
            Err(Failure::status(500, format!("the receiver answered success: false: {message}")).into())
        }
    }
}
