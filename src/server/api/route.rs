//! One row of the route table. The server and the OpenAPI document are both made from these.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{FromRequestParts, Path, RawPathParams, Request, State};
use axum::handler::Handler;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::body::{self, Bounds, Received};
use super::{Problem, blocking};
use crate::base::{Error, Result, from_json, unknown};
use crate::model::Permission;
use crate::ops::{Caller, Page, Paging, Report, Service};

pub const ACT_AS: &str = "x-hookwright-as";
pub const NEXT_CURSOR: &str = "x-next-cursor";
/// The routes that take a whole tree.
const TAKE_TREES: [&str; 2] = ["/plan", "/apply"];
/// The routes for which acting as someone else only asks what they could do.
const ONLY_ASK: [&str; 2] = ["/plan", "/sync/source"];

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

/// Who may use a route. The operation behind it makes the check.
#[derive(Clone, Copy)]
pub enum Who {
    Anyone(&'static str),
    Holder(&'static str),
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub who: Who,
    pub status: StatusCode,
    /// Objects whose fields are the parameters of the path and the query.
    pub parameters: Vec<Describe>,
    pub body: Option<Describe>,
    pub reply: (&'static str, Describe),
    pub handler: MethodRouter<Arc<Service>>,
}

/// The parameters or the body of a route that has none.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

pub fn inline<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    T::json_schema(generator)
}

pub fn referenced<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

pub fn caller(service: &Service, headers: &HeaderMap, path: &str) -> Result<Caller> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let caller = service
        .authenticate(bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token))?;
    let Some(subject) = text(ACT_AS) else { return Ok(caller) };
    let needed = match ONLY_ASK.contains(&path) {
        // The operation checks that it may read the tree that it asks about.
        true if caller.actor.may_read_some_tree() => None,
        true => Some(Permission::sync("read")),
        false => Some(Permission::everything()),
    };
    service.act_as(caller, subject, needed)
}

/// Reads the path's parameters and the query into one value.
pub async fn parameters<P: DeserializeOwned>(parts: &mut Parts) -> Result<P> {
    let from_path =
        RawPathParams::from_request_parts(parts, &()).await.map_err(|refusal| Error::invalid(refusal.body_text()))?;
    let query = parts.uri.query().unwrap_or_default().to_owned();
    let all = form_urlencoded::Serializer::new(query).extend_pairs(&from_path).finish();
    let fields = serde_html_form::Deserializer::from_bytes(all.as_bytes());
    serde_path_to_error::deserialize(fields).map_err(|error| Error::invalid(format!("a parameter is unfit: {error}")))
}

/// Those of `P` and of paging. They are worked out on first use, so that a command does not pay for every route's.
fn parameter_names<P: Wire>() -> Arc<[String]> {
    static NAMES: Mutex<BTreeMap<TypeId, Arc<[String]>>> = Mutex::new(BTreeMap::new());
    let from_schemas = || {
        let schemas =
            [inline::<P>, inline::<Paging>].map(|describe: Describe| describe(&mut SchemaGenerator::default()));
        schemas.iter().filter_map(|it| it.get("properties")?.as_object()).flat_map(|it| it.keys()).cloned().collect()
    };
    NAMES.lock().entry(TypeId::of::<P>()).or_insert_with(from_schemas).clone()
}

/// A filter that is misspelt would otherwise widen a list, and all that is then done to it.
fn check_query<P: Wire>(query: &str) -> Result<()> {
    let names = parameter_names::<P>();
    let known = Vec::from_iter(names.iter().map(String::as_str));
    match form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known.contains(&&**name)) {
        Some((name, _)) => Err(Error::invalid(unknown("query parameter", &name, &known))),
        None => Ok(()),
    }
}

/// For a route whose query is the sender's own, and may have any names.
pub async fn path_parameters<P: DeserializeOwned + Send>(parts: &mut Parts) -> Result<P> {
    Path::from_request_parts(parts, &())
        .await
        .map(|Path(value)| value)
        .map_err(|refusal| Error::invalid(refusal.body_text()))
}

/// What every authenticated route does before its operation: who, with what parameters, and with what body.
pub async fn receive<P: Wire>(service: &Service, request: Request) -> Result<(Caller, P, Paging, Received)> {
    let (mut parts, body) = request.into_parts();
    let judge = || caller(service, &parts.headers, parts.uri.path());
    let (early, body) = body::unless_refused(judge(), &parts.headers, body)?;
    let is_whole = body.is_end_stream();
    let limits = &service.settings.limits;
    let mut bounds = Bounds::of(limits);
    bounds.has_token = true;
    if TAKE_TREES.contains(&parts.uri.path()) {
        (bounds.bytes, bounds.setting) = (limits.max_upload_bytes, "max_upload_bytes");
    }
    let bytes = bounds.read(&parts.headers, body).await?;
    // Again, or holding back the body would outlast a revocation.
    let caller = if is_whole { early } else { judge()? };
    parts.uri.query().map(check_query::<P>).transpose()?;
    Ok((caller, parameters(&mut parts).await?, parameters(&mut parts).await?, bytes))
}

/// No body at all counts as `{}`.
pub fn or_empty_object(body: &Received) -> &[u8] {
    if body.bytes.is_empty() { b"{}" } else { &body.bytes }
}

fn parse<B: DeserializeOwned>(service: &Service, body: &Received) -> Result<B> {
    let json = service.parse_body(or_empty_object(body))?;
    from_json(&json.text()).map_err(|error| Error::invalid(format!("the body is unfit: {error}")))
}

/// A route before its operation is given.
pub struct Head {
    method: Method,
    path: &'static str,
    summary: &'static str,
    who: Who,
    status: StatusCode,
}

pub fn route(method: Method, path: &'static str, summary: &'static str, who: Who) -> Head {
    Head { method, path, summary, who, status: StatusCode::OK }
}

pub trait Wire: DeserializeOwned + JsonSchema + Send + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Wire for T {}

impl Head {
    pub fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// For a handler that reads the request itself. `P`, `B` and `R` only describe it.
    pub fn raw<P: JsonSchema, B: JsonSchema, R: JsonSchema, T: 'static>(
        self,
        handler: impl Handler<T, Arc<Service>>,
    ) -> Route {
        let Self { method, path, summary, who, status } = self;
        let filter = MethodFilter::try_from(method.clone()).expect("the table uses standard methods");
        let body = (B::schema_name() != Nothing::schema_name()).then_some(referenced::<B> as Describe);
        let (parameters, reply) = (vec![inline::<P> as Describe], ("application/json", referenced::<R> as Describe));
        Route { method, path, summary, who, status, parameters, body, reply, handler: on(filter, handler) }
    }

    pub fn responding<P: Wire, B: Wire, R: JsonSchema>(
        self,
        respond: impl Fn(&Service, &Caller, P, Paging, B) -> Result<Response> + Copy + Send + Sync + 'static,
    ) -> Route {
        self.raw::<P, B, R, _>(move |State(service): State<Arc<Service>>, request: Request| async move {
            let (caller, parameters, paging, bytes) = receive(&service, request).await?;
            blocking(move || respond(&service, &caller, parameters, paging, parse(&service, &bytes)?)).await
        })
    }

    pub fn json<P: Wire, B: Wire, R: Serialize + JsonSchema + 'static>(
        self,
        operation: fn(&Service, &Caller, P, B) -> Result<R>,
    ) -> Route {
        let status = self.status;
        self.responding::<P, B, R>(move |service, caller, parameters, _, body| {
            Ok((status, axum::Json(operation(service, caller, parameters, body)?)).into_response())
        })
    }

    /// For one that takes no token and no parameters.
    pub fn open(self, operation: fn(&Service) -> Result<serde_json::Value>) -> Route {
        self.raw::<Nothing, Nothing, crate::base::Json, _>(move |State(service): State<Arc<Service>>| {
            blocking(move || Ok(axum::Json(operation(&service)?).into_response()))
        })
    }

    pub fn list<P: Wire, R: Serialize + JsonSchema + 'static>(
        self,
        operation: fn(&Service, &Caller, &P, &Paging) -> Result<Page<R>>,
    ) -> Route {
        let mut route = self.responding::<P, Nothing, Vec<R>>(move |service, caller, parameters, paging, _| {
            let Page { items, next } = operation(service, caller, &parameters, &paging)?;
            Ok((next.map(|cursor| [(NEXT_CURSOR, cursor)]), axum::Json(items)).into_response())
        });
        route.parameters.push(inline::<Paging>);
        route
    }

    pub fn report<P: Wire, B: Wire>(self, operation: fn(&Service, &Caller, P, B) -> Result<Report>) -> Route {
        self.responding::<P, B, Report>(move |service, caller, parameters, _, body| {
            let mut report = operation(service, caller, parameters, body)?;
            Ok(match report.failure.take() {
                Some(failure) => Problem { report: Some(report), ..failure.into() }.into_response(),
                None => axum::Json(report).into_response(),
            })
        })
    }
}

impl Route {
    pub fn content_type(mut self, content_type: &'static str) -> Self {
        self.reply.0 = content_type;
        self
    }
}
