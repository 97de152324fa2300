//! Makes the record of an attempt. It starts from the request before any secret was put in, so none can be missed.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::HeaderMap;
use url::Url;

use super::response::{Response, Unread};
use super::{Access, Attempt, Exchange, Prepared, address, encode};
use crate::base::{Document, Json, Time};
use crate::engine::{
    Body, CallRecord, Data, Excerpt, FailureRecord, LONGEST_BODY, NextPage, REDACTED, Request, RunScope, SENSITIVE,
    Sensitive, before_the_cut,
};
use crate::lang::{Filled, SecretRef, Text, UrlTemplate, cost};
use crate::model::webhook::holds_a_credential;
use crate::model::{Auth, AuthType, Call, Connection, Failure, Protocol};

/// What is read of a refusal: more than is kept, since the end of a text that is cut cannot be redacted.
pub(super) const REFUSAL_BYTES: usize = LONGEST_BODY + (16 << 10);
/// Comes before the marker of a secret that is the start of an address.
const STAND_IN: &str = "http://secret.invalid/";
/// A request is looked for in data of up to this many times its size, so that an item's cost does not grow with its map.
const LARGEST_HAYSTACK: usize = 32;
const SHORTEST_LOOKED_FOR: usize = 512;
/// A header's value with more than this around its secrets is more than a scheme, such as `Bearer`.
const LONGEST_SCHEME: usize = 12;

/// Takes out of a request or an answer what its run's record must not have.
pub(super) struct Recorder<'a> {
    attempt: &'a Attempt,
    scope: &'a RunScope<'a>,
    sensitive: Sensitive,
    /// Whether no body may be kept.
    is_hidden: bool,
    marker: OnceCell<String>,
    /// The sensitive values in its address and headers that are too short for the redactor.
    short_values: BTreeSet<String>,
}

impl<'a> Recorder<'a> {
    /// To be made once all is evaluated, since what was computed from sensitive values is one too.
    pub fn new(attempt: &'a Attempt, scope: &'a RunScope<'a>) -> Self {
        let mut sensitive = scope.sensitive.clone();
        let is_hidden = sensitive.learn_derived(scope.derived, scope.budget).is_err();
        let (sensitive, is_hidden) =
            (sensitive.with(&scope.data.pool).into_owned(), is_hidden || attempt.at.is_sensitive_at(attempt.step()));
        Self { attempt, scope, sensitive, is_hidden, marker: Default::default(), short_values: BTreeSet::new() }
    }

    /// Only a run that has sensitive values evaluates its placeholders again for this.
    fn find_short_values(&self) -> BTreeSet<String> {
        let Some(known) = self.sensitive.known(self.scope.budget) else { return BTreeSet::new() };
        let Call { url, query, headers, .. } = self.attempt.call();
        let exprs = headers.values().chain([url.text()]).flat_map(Text::exprs);
        let exprs = exprs.chain(query.iter().flat_map(|query| query.0.exprs()));
        let find = |scope: &RunScope| {
            exprs.filter_map(|expr| expr.text(scope).ok()).flat_map(|text| known.short_values_in(&text)).collect()
        };
        self.scope.for_item(self.attempt.step(), self.attempt.item, find).unwrap_or_default()
    }

    fn mark(&self, secret: &SecretRef) -> String {
        let marker = self.marker.get_or_init(|| format!("s{}", &self.attempt.at.idempotency_key("#", 0)[..16]));
        format!("{marker}{}x", hex::encode(&secret.name))
    }

    fn has_marker(&self, text: &str) -> bool {
        self.marker.get().is_some_and(|marker| text.contains(marker))
    }

    fn clean(&self, text: &str) -> String {
        let text = self.scope.context.redactor.text_of_run(text, &self.sensitive, self.scope.budget);
        self.short_values.iter().fold(text.into(), |text: String, value| text.replace(value, SENSITIVE))
    }

    pub fn request(
        mut self,
        request: &Request,
        access: Option<&Access>,
        sent: &Prepared,
        now: Time,
    ) -> Result<CallRecord, String> {
        self.short_values = self.find_short_values();
        let (attempt @ Attempt { at, .. }, step) = (self.attempt, self.attempt.step());
        Ok(CallRecord {
            step: step.name.to_string(),
            item: at.item_within(step, attempt.item),
            visit: at.frame().visit,
            round: attempt.round.number,
            attempt: attempt.number,
            at: now,
            method: sent.method,
            rpc: sent.rpc.clone(),
            encoding: if let Protocol::Http { encoding, .. } = attempt.call().protocol {
                encoding
            } else {
                Default::default()
            },
            url: self.url(request, access, &sent.url),
            headers: self.headers(request, &sent.headers)?,
            body: sent.json.as_ref().filter(|_| !self.is_hidden).map(|json| self.body(request, json)).transpose()?,
            is_hidden: self.is_hidden,
            marker: self.marker.into_inner(),
            ..CallRecord::default()
        })
    }

    fn url(&self, request: &Request, access: Option<&Access>, sent: &Url) -> String {
        let (own, base) = (&self.attempt.call().url, self.attempt.connection.as_ref().map(|it| &it.url));
        let has_secret = [own].into_iter().chain(base).any(|url| url.text().secrets().next().is_some())
            || request.query.as_ref().is_some_and(|query| !query.secrets.is_empty());
        let starts_with = |url: &UrlTemplate, secret: &SecretRef| url.text().leading_secret() == Some(secret);
        let value_of = |secret: &SecretRef| {
            let is_start = [own].into_iter().chain(base).any(|url| starts_with(url, secret));
            Ok([if is_start { STAND_IN } else { "" }, &self.mark(secret)].concat())
        };
        let text = match self.attempt.round.cursor.as_ref().map(|cursor| &cursor.next) {
            _ if !has_secret => self.without_credentials(sent),
            // The service has named it, and may have repeated a secret of any length in it.
            Some(NextPage::Url(_)) => {
                let text = self.without_credentials(sent);
                access.map_or(text.clone(), |access| access.redactor([]).text(&text).into())
            }
            _ => {
                let base = base.map(|url| url.reveal(value_of)).transpose();
                let marked = base.and_then(|base| address::of_request(self.attempt, request, base.as_ref(), &value_of));
                // A secret can be a port, for which no marker can stand.
                marked.map_or_else(|_| own.to_string(), |url| self.without_credentials(&url).replacen(STAND_IN, "", 1))
            }
        };
        self.clean(&text)
    }

    fn without_credentials(&self, url: &Url) -> String {
        let mut text = url[..url::Position::AfterUsername].to_owned();
        if let Some(password) = url.password() {
            text.extend([":", if self.has_marker(password) { password } else { REDACTED }]);
        }
        text.push_str(&url[url::Position::AfterPassword..url::Position::AfterPath]);
        for (position, field) in url.query().into_iter().flat_map(|query| query.split('&')).enumerate() {
            text.push(if position == 0 { '?' } else { '&' });
            match field.split_once('=').filter(|(name, value)| holds_a_credential(name) && !self.has_marker(value)) {
                Some((name, _)) => text.extend([name, "=", REDACTED]),
                None => text.push_str(field),
            }
        }
        text
    }

    fn header(&self, name: &str, value: &Filled) -> Result<String, String> {
        let is_only_secrets = !value.secrets.is_empty() && value.text.len() <= LONGEST_SCHEME;
        if !is_only_secrets && holds_a_credential(name) {
            return Ok(REDACTED.into());
        }
        Ok(self.clean(&value.reveal(|secret| Ok(self.mark(secret)))?))
    }

    fn headers(&self, request: &Request, sent: &HeaderMap) -> Result<BTreeMap<String, String>, String> {
        let (mut headers, connection) = (BTreeMap::new(), self.attempt.connection.as_deref());
        let ours = ["idempotency-key", "traceparent"].map(|name| Some((name, sent.get(name)?.to_str().ok()?)));
        headers.extend(ours.into_iter().flatten().map(|(name, value)| (name.into(), value.into())));
        for (name, text) in connection.into_iter().flat_map(|it| &it.headers) {
            headers.insert(name.to_ascii_lowercase(), self.header(name, &text.fill(self.scope)?)?);
        }
        for (name, value) in
            request.headers.iter().filter(|(name, _)| connection.is_none_or(|it| it.reserves(name).is_none()))
        {
            headers.insert(name.to_ascii_lowercase(), self.header(name, value)?);
        }
        if let Some(Connection { auth: Some(auth), .. }) = connection {
            headers.insert("authorization".into(), self.authorization(auth)?);
        }
        headers.extend(self.attempt.call().signing_key().map(|_| ("webhook-signature".into(), REDACTED.into())));
        Ok(headers)
    }

    fn authorization(&self, auth: &Auth) -> Result<String, String> {
        let token = auth.token.as_ref().map(|token| self.header("authorization", &token.fill(self.scope)?));
        let scheme = if auth.r#type == AuthType::Basic { "Basic" } else { "Bearer" };
        Ok(format!("{scheme} {}", token.transpose()?.as_deref().unwrap_or(REDACTED)))
    }

    fn body(&self, request: &Request, sent: &Json) -> Result<Excerpt<Arc<Document>>, String> {
        let marked = match &request.body {
            Some(Body::Filled(filled)) if !filled.secrets.is_empty() => {
                encode::revealed(filled, &|it| Ok(self.mark(it)))?
            }
            _ => sent.clone(),
        };
        let (budget, data @ Data { input, payload, kept, .. }) = (self.scope.budget, self.scope.data);
        let clean = self.scope.context.redactor.json_with(&marked, &self.sensitive, budget);
        let is_worth_it = clean.size() > SHORTEST_LOOKED_FOR
            && data.size() <= LARGEST_HAYSTACK * clean.size()
            && budget.allows(data.size() * cost::SCAN);
        let values = [input, payload].into_iter().chain(kept.steps.values()).filter(|_| is_worth_it);
        let mut sources =
            Vec::from_iter(values.flat_map(Json::documents).filter(|it| it.text().len() > SHORTEST_LOOKED_FOR));
        sources.sort_by_key(|it| Arc::as_ptr(it));
        sources.dedup_by_key(|it| Arc::as_ptr(it));
        Ok(Excerpt::of(&clean.text(), &sources))
    }

    /// `failure` is redacted.
    pub fn failure(&self, exchange: &Exchange, failure: &Failure) -> FailureRecord {
        let mut record = FailureRecord {
            r#type: failure.r#type,
            message: failure.message.clone(),
            is_unsent: matches!(exchange.response, Response::None(Unread::Unsent(_))),
            headers: None,
            body: None,
            is_cut: false,
        };
        let (Response::Http(response), false) = (&exchange.response, self.is_hidden) else { return record };
        if !self.scope.budget.allows(response.body.len().min(REFUSAL_BYTES) * 8 * cost::SCAN) {
            return record;
        }
        let redactor = self.scope.context.redactor;
        let clean =
            |json: Json| redactor.json_with(&exchange.without_credentials(json), &self.sensitive, self.scope.budget);
        let head = clean(response.head(self.scope.budget));
        let headers = head.node().get("headers").into_iter().flat_map(|headers| headers.fields());
        let mut room = LONGEST_BODY;
        let headers = headers.map_while(|(name, value)| {
            room = room.checked_sub(name.len() + value.size())?;
            Some((name.to_string(), if holds_a_credential(&name) { REDACTED.into() } else { value.as_text().into() }))
        });
        record.headers = Some(headers.collect());
        let (text, is_cut) = response.start(REFUSAL_BYTES);
        let parsed = Json::parse(text.as_bytes(), self.scope.context.limits.max_depth).ok().filter(|_| !is_cut);
        let body = clean(parsed.unwrap_or_else(|| Json::of(&text)));
        let shown = body.node().as_text();
        record.is_cut = is_cut || shown.len() > LONGEST_BODY;
        let shown = if is_cut { before_the_cut(&shown) } else { &shown };
        let body =
            if record.is_cut { Json::of(&&shown[..shown.floor_char_boundary(LONGEST_BODY)]) } else { body.clone() };
        FailureRecord { body: (!text.is_empty()).then(|| body.text().into()), ..record }
    }
}
