//! What a recorded attempt can say to a call that may have changed.
//!
//! A refusal is on record whole, and is judged again. Of any other response there is only the step's result, which is
//! its body unless `result` or `pages` has made something else of that.

use super::script::Take;
use crate::base::{Duration, Json};
use crate::calls::{Attempt, Prepared, Response, Unread};
use crate::engine::{self, CallRecord, Cursor, FailureRecord, NextPage, looks_redacted};
use crate::lang::{Condition, Expr, Template, Variable};
use crate::model::{Action, Call, Connection, ErrorType, Failure, Repeat, State};
use crate::rehearsal::case::{Answer, Silence};
use crate::rehearsal::recording::result_of;
use crate::rehearsal::rig::Reply;

pub struct Answered {
    pub took: Duration,
    pub reply: Reply,
    /// Set if its result is not on record, since its step did not complete.
    pub is_made_up: bool,
    /// What the call's terms read beside the response, if what they made of that is taken from the record.
    pub context: Option<String>,
}

/// What a call makes of a response.
struct Terms<'a> {
    succeed_if: Option<&'a Condition>,
    call: &'a Call,
}

impl<'a> Terms<'a> {
    fn of(call: &'a Call, through: Option<&'a Connection>) -> Self {
        Self { succeed_if: call.succeed_if(through), call }
    }

    fn until(&self) -> Option<&'a Condition> {
        if let Some(Repeat::Poll(poll)) = &self.call.repeat { Some(&poll.until) } else { None }
    }

    fn templates(&self) -> impl Iterator<Item = Option<&'a Template>> {
        let pages =
            self.call.pages().into_iter().flat_map(|it| [it.items.as_ref(), it.query.as_ref().map(|query| &query.0)]);
        [self.call.result.as_ref()].into_iter().chain(pages)
    }

    fn exprs(&self) -> impl Iterator<Item = &'a Expr> {
        let conditions = self.succeed_if.into_iter().chain(self.until()).flat_map(Condition::exprs);
        conditions.chain(self.templates().flatten().flat_map(Template::exprs))
    }

    /// Whether it gives for a response what `old` gave.
    fn agrees_with(&self, old: &Self, status: Option<u16>) -> bool {
        let takes_any = self.succeed_if.is_none() && status.is_none_or(|status| status < 300);
        (takes_any || self.succeed_if == old.succeed_if)
            && self.until() == old.until()
            && self.templates().eq(old.templates())
    }

    fn keeps_the_body(&self) -> bool {
        self.call.result.is_none() && self.call.pages().is_none()
    }

    fn reads_headers(&self) -> bool {
        let reads = |expr: &Expr| {
            expr.uses().iter().any(|it| ["headers", "links"].iter().any(|field| it.reaches(Variable::Response, field)))
        };
        self.exprs().any(reads) || self.call.pages().is_some_and(|pages| pages.query.is_none())
    }

    fn context(&self, attempt: &Attempt) -> String {
        let (data, mut read) = (&attempt.data, Vec::new());
        for expr in self.exprs() {
            read.extend(expr.path().map(|_| &data.payload));
            for used in expr.uses() {
                read.extend((used.variable == Variable::Payload).then_some(&data.payload));
                read.extend(
                    data.kept.steps.iter().filter(|(name, _)| used.reaches(Variable::Steps, name)).map(|(_, it)| it),
                );
            }
        }
        read.into_iter().map(Json::text).collect()
    }
}

/// `visit` has the positions of the attempts of one call, and `position` is one of those. `state` is the config that
/// they were made on. An error says what is missing.
pub fn answer(
    (take, state): (&Take, &State),
    (visit, position): (&[usize], usize),
    attempt: &Attempt,
    request: &Prepared,
) -> Result<Answered, &'static str> {
    let (attempts, name) = (&take.recording.attempts, attempt.step().item_name(attempt.item));
    let record = &attempts[position];
    let step = take.workflow.step(&record.step).ok_or(NO_ANSWER)?;
    let item = step.branches().iter().position(|branch| *branch.name == *name).unwrap_or(0);
    let call = step.call(item as u32).ok_or(NO_ANSWER)?;
    let through = call.connection.as_ref().and_then(|name| state.connection(name)).map(|it| &**it);
    let (old, new) = (Terms::of(call, through), Terms::of(attempt.call(), attempt.connection.as_deref()));
    let agrees = new.agrees_with(&old, record.status.filter(|_| record.failure.is_none()));
    let judged = |answer: Answer| {
        let (took, reply) = Reply::of(&Answer { after: Some(record.duration), ..answer }, attempt, request);
        Answered { took, reply, is_made_up: false, context: None }
    };
    if let Some(failure) = &record.failure {
        return match failure.r#type {
            ErrorType::Timeout if record.status.is_none() && request.timeout > call.timeout(through) => {
                Err("its call timed out, and what would have come after that is not on record")
            }
            ErrorType::Timeout if record.status.is_none() => {
                Ok(judged(Answer { error: Some(Silence::Timeout), ..Answer::default() }))
            }
            ErrorType::Redirect if attempt.call().follows_redirects && !call.follows_redirects => Err(NO_ANSWER),
            _ if failure.headers.is_some() && (!failure.is_cut || agrees) => Ok(judged(refusal(record, failure))),
            _ if record.status.is_some() && new.succeed_if != old.succeed_if => Err(NO_RESPONSE),
            _ => {
                Ok(Answered { took: record.duration, reply: failed(record, failure), is_made_up: false, context: None })
            }
        };
    }
    if record.duration > request.timeout {
        return Ok(judged(Answer::default()));
    }
    let completion = take.completions.get(&record.visit).map(|at| &take.recording.events[*at]);
    let of_visit = attempts.iter().filter(|other| other.visit == record.visit);
    let result = completion
        .and_then(|event| result_of(step, record, event.value.as_ref()?.node(), of_visit))
        .map(|it| it.to_json());
    // A sensitive step's result is one mark for all of its calls.
    let result = result.or_else(|| completion?.value.clone().filter(|whole| step.fans_out() && looks_redacted(whole)));
    let is_notice = matches!(step.action, Action::Callback { .. });
    let is_cut_short = completion.is_none() && call.repeat.is_some() && !step.fans_out();
    let goes_on = is_cut_short || visit.iter().any(|other| attempts[*other].round > record.round);
    let is_plain = new.exprs().next().is_none() && new.call.repeat.is_none();
    if agrees && !is_plain {
        let most = match &new.call.repeat {
            Some(Repeat::Poll(poll)) => poll.max,
            Some(Repeat::Pages(pages)) => pages.max,
            None => 1,
        };
        // All items come with the last page, whose own address is not compared.
        let cursor = new.call.pages().map(|_| Cursor { next: NextPage::Query(Vec::new()), now: attempt.began });
        let answer = match goes_on {
            true if record.round + 1 >= most => {
                return Err("it took more rounds than it now may, and those are not on record");
            }
            true => engine::Answer::Again { items: cursor.as_ref().map(|_| Json::array([])), cursor },
            false => engine::Answer::Last(result.or_else(|| new.call.pages().map(|_| Json::array([])))),
        };
        let (is_made_up, context) = (completion.is_none() && !is_notice, Some(new.context(attempt)));
        return Ok(Answered { took: record.duration, reply: Reply::Result(answer), is_made_up, context });
    }
    let has_body = old.keeps_the_body() && !goes_on && completion.is_some() && !is_notice;
    if !agrees && (!has_body || new.reads_headers()) {
        return Err(NO_RESPONSE);
    }
    let answer = Answer { status: record.status, body: result.map(|it| it.to_value()), ..Answer::default() };
    Ok(Answered { is_made_up: completion.is_none() && !is_notice, ..judged(answer) })
}

pub const NO_ANSWER: &str = "it makes a call that has no recorded answer";
const NO_RESPONSE: &str = "it now reads more of the response than is on record";

fn refusal(record: &CallRecord, failure: &FailureRecord) -> Answer {
    let mut headers = failure.headers.clone().unwrap_or_default();
    // The body is on record unpacked, and as UTF-8.
    headers.retain(|name, _| !matches!(&**name, "content-encoding" | "content-type"));
    let body = failure.body.as_ref().and_then(|body| serde_json::from_str(body).ok());
    Answer { status: record.status, headers, body, ..Answer::default() }
}

fn failed(record: &CallRecord, FailureRecord { r#type, message, is_unsent, .. }: &FailureRecord) -> Reply {
    let failure = Failure { status: record.status, ..Failure::new(*r#type, message) };
    Reply::Response(Response::None(if *is_unsent { Unread::Unsent(failure) } else { Unread::Failed(failure) }))
}
