//! Sends a command's requests: to a remote daemon, to the local one, or to the same routes in this process.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, Request, Response};
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tower::ServiceExt;

use super::args::Global;
use super::screen::{Screen, style};
use crate::base::{Error, Result, STACK_BYTES, from_json};
use crate::calls::causes;
use crate::daemon::{self, Access};
use crate::lang::percent_encode;
use crate::model::{Name, WorkflowName};
use crate::ops::{Report, Service};
use crate::runtime::{Secrets, Vault};
use crate::server::api::{self, ACT_AS, NEXT_CURSOR, Problem};
use crate::settings::Settings;
use crate::store::{Location, Store};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a slow fetch or a large backup.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
enum Link {
    Daemon { http: reqwest::Client, url: String, token: Option<String> },
    InProcess { service: Arc<Service>, router: Router },
}

pub struct Client {
    runtime: Runtime,
    settings: Arc<Settings>,
    store: Location,
    server_url: Option<String>,
    subject: Option<Name>,
    link: Option<Link>,
    /// Only a command that can be the first to write sets this. For others a missing store is an empty one.
    creates_store: bool,
}

/// A path with its query. Users' text goes in through [`Route::segment`] and [`Route::query`].
#[derive(Clone)]
pub struct Route(String);

pub fn route(fixed: &str) -> Route {
    Route(fixed.into())
}

impl Route {
    pub fn segment(self, text: impl ToString) -> Self {
        Self(format!("{}/{}", self.0, percent_encode(&text.to_string())))
    }

    pub fn query(self, name: &str, value: Option<impl ToString>) -> Self {
        let Some(value) = value else { return self };
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{name}={}", self.0, percent_encode(&value.to_string())))
    }
}

pub fn run_route(id: &str) -> Result<Route> {
    // These would not stay one segment of a URL.
    if matches!(id, "" | "." | "..") {
        return Err(Error::not_found(format!("there is no run {id:?}")));
    }
    Ok(route("/runs").segment(id))
}

pub fn workflow_route(workflow: &WorkflowName) -> Route {
    let (namespace, name) = workflow.parts();
    route("/workflows").segment(namespace).segment(name)
}

pub fn with_key(key: Option<String>) -> Result<HeaderMap> {
    let key = key.map(|key| http::HeaderValue::from_bytes(key.as_bytes())).transpose();
    let key = key.map_err(|_| Error::invalid("the idempotency key holds a control character"))?;
    Ok(HeaderMap::from_iter(key.map(|key| (http::HeaderName::from_static("idempotency-key"), key))))
}

pub fn runtime(mut builder: tokio::runtime::Builder) -> Result<Runtime> {
    let built = builder.thread_stack_size(STACK_BYTES).enable_all().build();
    built.map_err(|error| Error::internal(format!("cannot start: {error}")))
}

impl Client {
    pub fn new(global: &Global, settings: &Arc<Settings>) -> Result<Self> {
        Ok(Self {
            runtime: runtime(tokio::runtime::Builder::new_current_thread())?,
            settings: settings.clone(),
            store: Location::parse(&global.store)?,
            server_url: global.server_url.clone().filter(|url| !url.is_empty()),
            subject: global.subject.clone(),
            link: None,
            creates_store: false,
        })
    }

    pub fn may_create_store(&mut self) {
        if !std::mem::replace(&mut self.creates_store, true) && self.is_without_store() {
            self.release();
        }
    }

    /// Lets go of the store, if this process has it.
    pub fn release(&mut self) {
        if let Some(Link::InProcess { service, .. }) = self.link.take() {
            self.runtime.block_on(service.close());
        }
    }

    pub fn has_daemon(&mut self) -> Result<bool> {
        match self.link()? {
            Link::Daemon { .. } => Ok(true),
            Link::InProcess { service, .. } => service.has_daemon(),
        }
    }

    pub fn is_without_store(&self) -> bool {
        self.server_url.is_none() && self.store.exists().is_ok_and(|exists| !exists)
    }

    /// Says why there is nothing to show, if that is because the store does not exist.
    pub fn mention_missing_store(&self) {
        if self.is_without_store() {
            let note = format!("note: there is no store at {} yet; --store names another", self.store);
            Screen::new().styled(style::DIM, note).end().to_stderr();
        }
    }

    /// The secrets that this process can read, for a remote's credentials. A daemon never hands its own out.
    pub fn secrets(&mut self, opens_store: bool) -> Result<Arc<Secrets>> {
        Ok(match opens_store.then(|| self.link()).transpose()? {
            Some(Link::InProcess { service, .. }) => service.snapshot().secrets.clone(),
            _ => Arc::new(Secrets::outside(&Vault::from_environment(None, &self.settings.secrets))),
        })
    }

    fn link(&mut self) -> Result<Link> {
        let link = self.link.take().map_or_else(|| self.connect(), Ok)?;
        Ok(self.link.insert(link).clone())
    }

    fn connect(&self) -> Result<Link> {
        let remote = |url: String, token, builder: reqwest::ClientBuilder| {
            let builder = if url.starts_with("https:") { builder } else { builder.tls_certs_only([]) };
            let builder = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
            let http = builder.redirect(reqwest::redirect::Policy::none()).build();
            let http = http.map_err(|error| Error::invalid(format!("cannot set up HTTP: {}", causes(&error))))?;
            Ok(Link::Daemon { http, url, token })
        };
        if let Some(url) = &self.server_url {
            if !url.starts_with("http://") && !url.starts_with("https://") {
                return Err(Error::invalid("--server-url must start with http:// or https://"));
            }
            let token = std::env::var("HOOKWRIGHT_TOKEN")
                .ok()
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty());
            return remote(url.trim_end_matches('/').into(), token, reqwest::Client::builder());
        }
        let opened = match &self.store {
            store if !self.creates_store && !store.exists()? => Store::in_memory()?,
            Location::Postgres(address) => Store::connect(address)?,
            Location::File(path) => match daemon::access(path)? {
                Access::Ours(lock) => Store::open(lock)?,
                Access::Daemon(beacon) => {
                    return remote(beacon.url, Some(beacon.token), reqwest::Client::builder().no_proxy());
                }
            },
        };
        let vault = Vault::from_environment(self.store.file(), &self.settings.secrets);
        let service =
            Arc::new(Service::open(opened, self.settings.clone(), vault, None, self.runtime.handle().clone())?);
        Ok(Link::InProcess { router: api::router(service.clone(), false), service })
    }

    fn exchange(
        &mut self,
        method: Method,
        Route(path): Route,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response<Body>> {
        let link = self.link()?;
        let (base, token) = match &link {
            Link::Daemon { url, token, .. } => (url.as_str(), token.clone()),
            Link::InProcess { service, .. } => ("", Some(service.owner_token.to_string())),
        };
        let mut request =
            Request::builder().method(method).uri(format!("{base}{path}")).header(CONTENT_TYPE, "application/json");
        let optional = [
            (AUTHORIZATION.as_str(), token.map(|token| format!("Bearer {token}"))),
            (ACT_AS, self.subject.as_ref().map(Name::to_string)),
        ];
        for (name, value) in optional.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request = request.header(name, value);
        }
        let mut request =
            request.body(body).map_err(|error| Error::invalid(format!("cannot make the request: {error}")))?;
        request.headers_mut().extend(headers);
        self.runtime.block_on(async {
            match &link {
                Link::InProcess { router, .. } => {
                    router.clone().oneshot(request.map(Body::from)).await.map_err(|never| match never {})
                }
                Link::Daemon { http, .. } => {
                    let unreachable = |error| {
                        Error::unavailable(format!(
                            "cannot reach a daemon at {base}: {}; is it running{}?",
                            causes(&error),
                            if base.starts_with("https:") { ", behind a proxy with TLS" } else { "" }
                        ))
                    };
                    let response = http.execute(request.try_into().map_err(unreachable)?).await.map_err(unreachable)?;
                    Ok(Response::from(response).map(Body::new))
                }
            }
        })
    }

    fn drain(&self, mut body: Body, into: &mut impl Write) -> Result<()> {
        while let Some(frame) = self.runtime.block_on(body.frame()) {
            let frame = frame.map_err(|error| Error::unavailable(format!("the answer broke off: {error}")))?;
            into.write_all(frame.data_ref().map_or(&[], |data| data))
                .map_err(|cause| Error::invalid(format!("cannot write: {cause}")))?;
        }
        Ok(())
    }

    fn parse<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T> {
        let (status, mut bytes) = (response.status(), Vec::new());
        self.drain(response.into_body(), &mut bytes)?;
        from_json(&String::from_utf8_lossy(&bytes)).map_err(|error| {
            Error::invalid(format!("the answer (HTTP {status}) is not a hookwright daemon's: {error}; --server-url takes the address that `serve` prints, with no /ui"))
        })
    }

    fn succeeded(&self, response: Response<Body>) -> Result<Response<Body>> {
        if response.status().is_success() { Ok(response) } else { Err(Self::failure(&self.parse(response)?)) }
    }

    fn failure(problem: &Problem) -> Error {
        let mut error = problem.to_error();
        if error.kind == crate::base::ErrorKind::Unauthenticated {
            error.message += "; check HOOKWRIGHT_TOKEN";
        }
        error
    }

    pub fn send_bytes<T: DeserializeOwned>(
        &mut self,
        method: Method,
        route: Route,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<T> {
        let response = self.exchange(method, route, headers, body)?;
        self.parse(self.succeeded(response)?)
    }

    pub fn send<T: DeserializeOwned>(&mut self, method: Method, route: Route, body: &impl Serialize) -> Result<T> {
        self.send_bytes(method, route, HeaderMap::new(), to_bytes(body))
    }

    pub fn call<T: DeserializeOwned>(&mut self, method: Method, route: Route) -> Result<T> {
        self.send_bytes(method, route, HeaderMap::new(), Vec::new())
    }

    pub fn get<T: DeserializeOwned>(&mut self, route: Route) -> Result<T> {
        self.call(Method::GET, route)
    }

    /// Follows cursors until there are `limit` items or no more.
    pub fn list<T: DeserializeOwned>(&mut self, route: Route, limit: u32) -> Result<Vec<T>> {
        self.mention_missing_store();
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page = route.clone().query("limit", Some(limit - items.len() as u32)).query("cursor", cursor);
            let response = self.exchange(Method::GET, page, HeaderMap::new(), Vec::new())?;
            cursor = response.headers().get(NEXT_CURSOR).and_then(|value| value.to_str().ok()).map(String::from);
            items.extend(self.parse::<Vec<T>>(self.succeeded(response)?)?);
            if cursor.is_none() || items.len() >= limit as usize {
                if cursor.is_some() {
                    let note = format!("note: the list is cut at {limit}; --limit shows more");
                    Screen::new().styled(style::DIM, note).end().to_stderr();
                }
                return Ok(items);
            }
        }
    }

    /// A plan or an apply. One that did not get through has its `failure` set.
    pub fn report(&mut self, route: Route, body: &impl Serialize) -> Result<Report> {
        let response = self.exchange(Method::POST, route, HeaderMap::new(), to_bytes(body))?;
        if response.status().is_success() {
            return self.parse(response);
        }
        let mut problem: Problem = self.parse(response)?;
        let failure = Self::failure(&problem);
        problem.report.take().map(|report| Report { failure: Some(failure.clone()), ..report }).ok_or(failure)
    }

    pub fn download(&mut self, route: Route, into: &mut impl Write) -> Result<()> {
        let response = self.exchange(Method::GET, route, HeaderMap::new(), Vec::new())?;
        self.drain(self.succeeded(response)?.into_body(), into)
    }
}

fn to_bytes(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("our types have string keys only")
}

impl Drop for Client {
    fn drop(&mut self) {
        self.release();
    }
}
