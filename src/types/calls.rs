//! A step's call: its request against what the service takes, and its answer through to its result.

use super::address::Address;
use super::api::Api;
use super::finding::Place;
use super::fit::Fitting;
use super::flow::Flow;
use super::lookup::Found;
use super::operation::Body;
use super::proto::Message;
use super::request::Request;
use super::shape::{Kind, Origin, Others, Type};
use super::steps::Outcome;
use super::variables::Scope;
use crate::lang::Text;
use crate::model::{Call, Encoding, GrpcMethod, Protocol, Repeat};

impl<'a> Flow<'_, 'a> {
    /// What a callback step sends is made of more than its `input`, so with `is_notice` the body is unknown.
    pub fn call(&mut self, call: &'a Call, scope: &Scope<'a>, at: Place<'a>, is_notice: bool) -> Outcome<'a> {
        let api = call.connection.as_ref().and_then(|name| self.checker.api(name));
        let described = match &call.protocol {
            Protocol::Http { encoding, .. } => api.map(|api| (api, *encoding)),
            Protocol::Grpc(_) => None,
        };
        self.exprs(call.headers.values().flat_map(Text::exprs), scope, at.field("headers"));
        let (mut request, mut operation) = (None, None);
        match (described, &call.protocol) {
            (Some((api, encoding)), _) => {
                request = self.request(call, (api, encoding), scope, at);
                if let Some(request) = &mut request {
                    request.body = request.body.take().map(|body| if is_notice { Type::Any } else { body });
                    operation = self.operation(request, api, at);
                }
            }
            (None, protocol) => {
                self.exprs(call.url.text().exprs(), scope, at.field("url"));
                self.exprs(call.query.iter().flat_map(|it| it.0.exprs()), scope, at.field("query"));
                match protocol {
                    Protocol::Grpc(Some(method)) => return (self.grpc(call, method, scope, at), false),
                    _ => self.exprs(call.input.iter().flat_map(|it| it.exprs()), scope, at.field("input")),
                }
            }
        }

        let accept = call.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("accept"));
        let accept = accept.map(|(_, value)| value.as_literal().unwrap_or_default());
        let answer = |errors| operation.as_ref().map_or((Type::Any, true), |(it, _)| it.answer(accept, errors));
        let takes_errors = call.succeed_if(api.map(|it| &*it.connection)).is_some();
        let answered = |body| Scope { answer: Some(body), ..scope.clone() };
        for (field, condition) in [("retry", &call.retry(None).r#if), ("succeed_if", &call.succeed_if)] {
            if let Some(condition) = condition {
                self.conditions([condition], &answered(answer(Some(Others::Unlisted)).0), at.field(field));
            }
        }
        let (body, may_be_empty) = answer(takes_errors.then_some(Others::None));
        let scope = answered(body.clone());
        let outcome = match (&call.repeat, &call.result) {
            (Some(Repeat::Pages(pages)), _) => {
                let at = at.field("pages");
                let next = pages.query.as_ref().map(|query| (Some("pages"), self.template(&query.0, &scope, at)));
                request.iter_mut().for_each(|request| request.queries.extend(next.clone()));
                let item = match &pages.items {
                    Some(items) => {
                        let items = self.template(items, &scope, at);
                        self.item_of(&items, at, "a page's items are")
                    }
                    None => self.item_of(&body, at, "pages needs items here, since the answer is"),
                };
                (Type::plain(Kind::list(item)), false)
            }
            (_, Some(result)) => (self.template(result, &scope, at.field("result")), false),
            (_, None) => (body, may_be_empty),
        };
        if let Some(Repeat::Poll(poll)) = &call.repeat {
            self.conditions([&poll.until], &scope, at.field("poll"));
        }
        if let Some((request, (operation, found))) = request.zip(operation) {
            for (field, misfit) in request.misfits(operation, &found) {
                self.report(at.field(field), misfit.mark, misfit.problem);
            }
        }
        outcome
    }

    /// `None` if its address comes from the data.
    fn request(
        &mut self,
        call: &'a Call,
        (api, encoding): (&'a Api, Encoding),
        scope: &Scope<'a>,
        at: Place<'a>,
    ) -> Option<Request<'a>> {
        let (base, own) = (api.base(), Address::of(&call.url, |expr| self.expr(expr, scope, at.field("url"))));
        let query = call.query.as_ref().map(|query| (Some("query"), self.template(&query.0, scope, at.field("query"))));
        let body = self.given(&call.input, scope, at);
        let headers = api.connection.headers.iter().chain(&call.headers);
        let request = Request {
            method: call.method(),
            base: base.path.len(),
            is_base_hidden: base.is_start_hidden,
            path: base.path.into_iter().chain(own.path).collect(),
            queries: [(None, base.query), (Some("url"), own.query)].into_iter().chain(query).collect(),
            headers: headers.map(|(name, value)| (&**name, value.as_literal())).collect(),
            body: call.has_body().then_some(body),
            is_body_written: call.input.is_some(),
            encoding,
            has_credentials: api.connection.auth.is_some(),
        };
        self.answer_with_paths(api, &request, at.field("url"));
        (!own.is_start_hidden).then_some(request)
    }

    fn operation(&mut self, request: &Request<'a>, api: &'a Api, at: Place<'a>) -> Option<Found<'a>> {
        let found = self.checker.operation(request, api);
        let (operation, found) = found.map_err(|misfit| self.report_all(at.field("url"), [misfit])).ok()??;
        if self.inquiry.is_some() {
            self.answer_with(operation, at.field("url"));
            self.answer_about(
                &Type::new(Kind::Object(operation.parameters("query")), Origin::Document),
                at.field("query"),
            );
            let bodies = Encoding::all().map(|it| operation.body(it, None));
            if let Some(body) =
                bodies.filter_map(|it| if let Body::Taken(body) = it { Some(body) } else { None }).next()
            {
                self.answer_about(&body, at.field("input"));
            }
        }
        Some((operation, found))
    }

    fn grpc(&mut self, call: &'a Call, method: &'a GrpcMethod, scope: &Scope<'a>, at: Place<'a>) -> Type<'a> {
        let given = self.given(&call.input, scope, at);
        let Ok(rpc) = method.rpc() else { return Type::Any };
        let wanted = Type::Message(Message { descriptor: rpc.method().input(), is_request: true });
        self.answer_about(&wanted, at.field("input"));
        let misfits = Fitting::new(&method.name, ["its request", "field"], false).fit(&given, &wanted);
        self.report_all(at.field("input"), misfits);
        Type::Message(Message { descriptor: rpc.method().output(), is_request: false })
    }
}
