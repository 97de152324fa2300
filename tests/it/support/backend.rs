//! A loopback HTTP server that records its requests, and echoes their bodies unless told otherwise.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::wait_for;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: String,
    /// How many requests to the same path came before.
    pub earlier: usize,
    pub at: Instant,
}

impl Request {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {:?}", self.body))
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| str::from_utf8(value.as_bytes()).unwrap())
    }
}

/// Holds answers back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

pub struct Reply {
    response: Response,
    gate: Option<Gate>,
}

impl Reply {
    /// Any response that axum can make, such as `(status, headers, body)` or a stream.
    pub fn raw(response: impl IntoResponse) -> Self {
        Self { response: response.into_response(), gate: None }
    }

    pub fn json(body: Value) -> Self {
        Self::raw(axum::Json(body))
    }

    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self::raw((StatusCode::from_u16(status).unwrap(), body.into()))
    }

    pub fn echo(request: &Request) -> Self {
        let r#type = request.headers.get(CONTENT_TYPE).map(|value| [(CONTENT_TYPE, value.clone())]);
        Self::raw((r#type, request.body.clone()))
    }

    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    counts: HashMap<String, usize>,
    responders: HashMap<String, Responder>,
}

pub struct Backend {
    pub url: String,
    log: Arc<Mutex<Log>>,
    server: AbortHandle,
}

impl Backend {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Log>>::default());
        let router = axum::Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable());
        let server = RUNTIME.spawn(axum::serve(listener, router.with_state(log.clone())).into_future());
        Self { url, log, server: server.abort_handle() }
    }

    /// Replaces how a path is answered. The responder must not block: a [`Gate`] holds an answer back.
    pub fn on(&self, path: &str, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.log.lock().responders.insert(path.into(), Arc::new(responder));
    }

    /// Echoes a path's requests, but only once the returned gate is opened.
    pub fn hold(&self, path: &str) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        self.on(path, move |request| Reply::echo(request).after(&held));
        gate
    }

    /// In the order of their arrival.
    pub fn all(&self) -> Vec<Request> {
        self.log.lock().requests.clone()
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.log.lock().requests.iter().filter(|request| request.path == path).cloned().collect()
    }

    pub fn count(&self, path: &str) -> usize {
        self.log.lock().counts.get(path).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.log.lock().requests.len()
    }

    /// A path's requests, once there are at least `count`.
    #[track_caller]
    pub fn wait(&self, path: &str, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests to {path}"), || (self.count(path) >= count).then(|| self.requests(path)))
    }
}

async fn answer(State(log): State<Arc<Mutex<Log>>>, parts: Parts, body: Bytes) -> Response {
    let (request, responder) = {
        let (mut log, path) = (log.lock(), parts.uri.path());
        let count = log.counts.entry(path.into()).or_default();
        let request = Request {
            method: parts.method.to_string(),
            path: path.into(),
            query: parts.uri.query().unwrap_or_default().into(),
            headers: parts.headers.clone(),
            body: String::from_utf8_lossy(&body).into(),
            earlier: std::mem::replace(count, *count + 1),
            at: Instant::now(),
        };
        log.requests.push(request.clone());
        (request, log.responders.get(path).cloned())
    };
    let Reply { response, gate } = responder.map_or_else(|| Reply::echo(&request), |respond| respond(&request));
    if let Some(gate) = gate {
        let _ = gate.0.subscribe().wait_for(|is_open| *is_open).await;
    }
    response
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.server.abort();
    }
}
