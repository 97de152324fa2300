//! What a call's own expressions make of an answer: `succeed_if`, `retry.if`, `result`, `poll` and `pages`.

use super::links::links;
use super::{Attempt, Exchange, HttpResponse, address};
use crate::base::{Json, JsonType};
use crate::engine::{Answer, CallError, Cursor, Derived, NextPage, RunScope, Sensitive, sensitive_parts};
use crate::lang::{Budget, Condition, Template};
use crate::model::{ErrorType, Failure, OnItemFailure, Pages, Poll, Repeat, Sensitivity};

/// A larger body is not kept for `error.body`.
const LARGEST_ERROR_BODY: usize = 64 * 1024;

pub struct Terms<'a> {
    pub attempt: &'a Attempt,
    pub response: &'a HttpResponse,
    pub exchange: &'a Exchange,
    /// That it cannot be read matters only to what reads it.
    pub body: Result<Option<Json>, Failure>,
}

impl Terms<'_> {
    pub fn apply(&self, scope: &RunScope) -> Result<Answer, CallError> {
        let body = self.body.clone().ok().map(|body| body.unwrap_or_else(Json::null));
        let mut response = self.exchange.without_credentials(self.response.head(scope.budget));
        body.into_iter().for_each(|body| response.put(&["body"], body));
        let (scope, call) = (&RunScope { response: Some(&response), ..*scope }, self.attempt.call());
        let is_2xx = self.response.status.is_success();
        let has_succeeded = match self.attempt.succeed_if().map(|condition| self.holds("succeed_if", condition, scope))
        {
            // A proxy's error page does not have the fields of the API behind it.
            Some(Err(_)) if !is_2xx && !scope.budget.is_spent() => false,
            verdict => verdict.unwrap_or(Ok(is_2xx))?,
        };
        match &call.repeat {
            _ if !has_succeeded => Err(self.refusal(scope)),
            Some(Repeat::Pages(pages)) => Ok(self.page(pages, scope)?),
            Some(Repeat::Poll(poll)) if !self.holds("poll.until", &poll.until, scope)? => self.next_round(poll),
            _ => match &call.result {
                Some(result) => Ok(Answer::Last(Some(self.render_result("result", result, scope)?))),
                None => self.attempt.unless_discarded(self.body.clone()).map(Answer::Last),
            },
        }
    }

    fn refusal(&self, scope: &RunScope) -> CallError {
        let (mut error, retry) = (self.response.refusal(scope.now), self.attempt.retry());
        let body = self.body.iter().flatten().find(|body| body.size() <= LARGEST_ERROR_BODY);
        error.failure.body = body.filter(|_| self.attempt.keeps_error_body()).map(|body| body.text().into_owned());
        let is_retried = retry.delay(&error.failure, self.attempt.number, None, 0.0).is_some();
        match retry.r#if.as_ref().filter(|_| is_retried).map(|condition| self.holds("retry.if", condition, scope)) {
            Some(Err(Failure { r#type, message, .. })) => {
                let message = format!("HTTP {}, and {message}", self.response.status);
                Failure { body: error.failure.body, ..Failure::new(r#type, message) }.into()
            }
            verdict => CallError { is_final: verdict == Some(Ok(false)), ..error },
        }
    }

    fn next_round(&self, poll: &Poll) -> Result<Answer, CallError> {
        if self.attempt.round.number + 1 - self.attempt.round.first < poll.max {
            return Ok(Answer::Again { items: None, cursor: None });
        }
        let message = format!("{} did not hold in {} rounds (poll.max)", poll.until, poll.max);
        Err(CallError { is_final: true, ..Failure::new(ErrorType::Timeout, message).into() })
    }

    fn page(&self, pages: &Pages, scope: &RunScope) -> Result<Answer, Failure> {
        let items = match &pages.items {
            Some(items) => Some(self.render_result("pages.items", items, scope)?),
            None => self.body.clone()?,
        };
        // Go writes an empty list as null.
        let items = items.filter(|items| !items.node().is_null()).unwrap_or_else(|| Json::array([]));
        if !items.node().is(JsonType::Array) {
            return Err(Failure::data(match pages.items {
                Some(_) => "pages.items is not a list",
                None => "the page is not a list; say where its items are, as in items: \"{{ response.body.data }}\"",
            }));
        }
        match self.next_page(pages, scope)? {
            None => Ok(Answer::Last(Some(items))),
            Some(_) if self.attempt.round.number + 1 >= pages.max => {
                Err(Failure::data(format!("there are more than {} pages (pages.max)", pages.max)))
            }
            Some(next) => {
                Ok(Answer::Again { items: Some(items), cursor: Some(Cursor { next, now: self.attempt.now() }) })
            }
        }
    }

    fn next_page(&self, pages: &Pages, scope: &RunScope) -> Result<Option<NextPage>, Failure> {
        let Some(query) = &pages.query else {
            // Not that of the variable, from which credentials are taken out.
            let HttpResponse { headers, url, .. } = self.response;
            let next = (!scope.budget.is_spent()).then(|| links(headers, url).remove("next")).flatten();
            let check = |next: &str| address::resolve(&self.response.url, next, "the next page").map_err(Failure::data);
            return next.map(|next| check(&next).map(|_| NextPage::Url(next.clone()))).transpose();
        };
        let pairs = address::pairs(self.render("pages.query", &query.0, scope)?.node()).map_err(Failure::data)?;
        let has_more = pairs.iter().flat_map(|(_, values)| values).any(|value| !value.is_empty());
        Ok(has_more.then_some(NextPage::Query(pairs)))
    }

    fn holds(&self, field: &str, condition: &Condition, scope: &RunScope) -> Result<bool, Failure> {
        self.evaluate(field, scope, |scope| condition.holds(scope))
    }

    fn render(&self, field: &str, template: &Template, scope: &RunScope) -> Result<Json, Failure> {
        let (value, max_depth) =
            (self.evaluate(field, scope, |it| template.render(it))?, scope.context.limits.max_depth);
        if scope.budget.open(&value).is_ok() && value.depth() > max_depth {
            return Err(Failure::data(format!("{field} nests more than {max_depth} levels deep (limits.max_depth)")));
        }
        Ok(value)
    }

    /// What else it computes from the parts that turn out to be sensitive is sensitive too.
    fn render_result(&self, field: &str, template: &Template, scope: &RunScope) -> Result<Json, Failure> {
        let value = self.render(field, template, scope)?;
        if let Sensitivity::Parts(paths) = &self.attempt.step().sensitive {
            let parts = sensitive_parts(paths, &self.as_result_of_step(&value), scope.budget).map_err(Failure::data)?;
            let sensitive = knowing(scope.sensitive, &parts, scope.budget)?;
            self.render(field, template, &RunScope { sensitive: &sensitive, ..*scope })?;
        }
        Ok(value)
    }

    /// The step's result if this call were its only one, which is what the paths under `sensitive` go into.
    fn as_result_of_step(&self, value: &Json) -> Json {
        let step = self.attempt.step();
        match step.branches().get(self.attempt.item as usize) {
            _ if step.on_item_failure == OnItemFailure::Continue => {
                let succeeded = Json::array([Json::object([("result", value.node())]).node()]);
                Json::object([("succeeded", succeeded.node())])
            }
            Some(branch) => Json::object([(&*branch.name, value.node())]),
            None if step.fans_out() => Json::array([value.node()]),
            None => value.clone(),
        }
    }

    fn evaluate<T>(
        &self,
        field: &str,
        scope: &RunScope,
        run: impl Fn(&RunScope) -> Result<T, String>,
    ) -> Result<T, Failure> {
        scope.budget.refill();
        let mut problem = match run(scope) {
            Ok(value) => return Ok(value),
            Err(problem) => problem,
        };
        match (&self.body, scope.response) {
            _ if scope.budget.is_spent() => {}
            (Err(unread), _) => return Err(unread.clone()),
            // The message may list keys that are data. It is worded again, with all of the answer known as sensitive.
            (_, Some(response)) if self.attempt.at.is_sensitive_at(self.attempt.step()) => {
                let sensitive = knowing(scope.sensitive, response, scope.budget)?;
                let again = run(&RunScope { sensitive: &sensitive, derived: &Derived::default(), ..*scope });
                problem = again.err().unwrap_or_default();
            }
            _ => {}
        }
        Err(Failure::data(format!("{field}: {problem}")))
    }
}

fn knowing(sensitive: &Sensitive, more: &Json, budget: &Budget) -> Result<Sensitive, Failure> {
    let mut sensitive = sensitive.clone();
    sensitive.change(more.size(), budget, |draft| draft.learn(more, None)).map_err(Failure::data)?;
    Ok(sensitive)
}
