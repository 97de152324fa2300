//! Both ends of a workload. They share the machine with the daemon, so they do as little as they can.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::{Condvar, Mutex};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Daemon, Site, Value, json};
use crate::workloads::{ANSWER, PLAIN, Workload};

pub const CONNECTIONS: usize = 64;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let user = |id| json!({"id": id, "login": format!("user-{id}"), "email": format!("user-{id}@example.com"), "admin": false});
    Value::from_iter((0..100).map(user)).to_string()
});

#[derive(Default)]
struct Arrivals {
    by_path: HashMap<String, Vec<Instant>>,
    /// Waking the waiter for each request would cost as much as answering it.
    awaited_count: usize,
}

/// Sends events, and answers the calls that they cause: `/hang` never, `/token` and `/oauth` with a new token, a path under `/jobs`
/// with a report, `/pages?N` with the first of N pages, and any other with its own body.
pub struct Rig {
    pub url: String,
    runtime: Runtime,
    arrivals: Arc<(Mutex<Arrivals>, Condvar)>,
}

impl Rig {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let rig = Self { url: format!("http://{}", listener.local_addr().unwrap()), runtime, arrivals: Arc::default() };
        let arrivals = rig.arrivals.clone();
        rig.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let arrivals = arrivals.clone();
                let service = hyper::service::service_fn(move |request| answer(arrivals.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        rig
    }

    /// Writes a file of the site's config, in which `SINK` stands for this rig's address.
    pub fn configure(&self, site: &Site, file: &str, yaml: &str) {
        site.write(&format!("config/{file}.yaml"), yaml.replace("SINK", &self.url));
    }

    /// Sends events of the plain workload, but of this type.
    pub fn send(&self, daemons: &[&Daemon], r#type: &str, count: usize) {
        self.send_events(daemons, &PLAIN, r#type, count);
    }

    fn send_events(&self, daemons: &[&Daemon], workload: &Workload, r#type: &str, count: usize) {
        let event = (r#type.to_owned(), workload.event.clone());
        self.send_each((daemons, CONNECTIONS), count, workload.has_keys, move |_| [event.clone()]);
    }

    /// For each number below `count`, one connection sends the types and bodies of `events` in order. They go to the
    /// source `app`, spread over the daemons, until all are accepted.
    pub fn send_each<const N: usize>(
        &self,
        (daemons, connections): (&[&Daemon], usize),
        count: usize,
        has_keys: bool,
        events: impl Fn(usize) -> [(String, String); N] + Clone + Send + 'static,
    ) {
        let left = Arc::new(AtomicUsize::new(count));
        let senders = daemons.iter().cycle().take(connections.min(count)).map(|daemon| {
            let (address, events) = (daemon.url.trim_start_matches("http://").to_owned(), events.clone());
            let head = format!(
                "host: {address}\r\nauthorization: Bearer {}\r\ncontent-type: application/json",
                daemon.token()
            );
            let request = move |(r#type, body): (String, String)| {
                let key = has_keys.then(|| format!("idempotency-key: {}\r\n", rand::random::<u128>()));
                let (key, length) = (key.unwrap_or_default(), body.len());
                format!("POST /events/app/{type} HTTP/1.1\r\n{head}\r\ncontent-length: {length}\r\n{key}\r\n{body}")
            };
            self.runtime.spawn(repeat(address, move |number| events(number).map(&request), left.clone()))
        });
        for sender in senders.collect::<Vec<_>>() {
            self.runtime.block_on(sender).unwrap();
        }
    }

    /// When each request to a path came, once there are at least `count`. They are then forgotten.
    pub fn take(&self, path: &str, count: usize) -> Vec<Instant> {
        let (mut arrivals, arrived) = (self.arrivals.0.lock(), &self.arrivals.1);
        arrivals.awaited_count = count;
        let so_far = |arrivals: &Arrivals| arrivals.by_path.get(path).map_or(0, Vec::len);
        while let before = so_far(&arrivals)
            && before < count
        {
            let timed_out = arrived.wait_for(&mut arrivals, LONGEST_SILENCE).timed_out();
            assert!(!timed_out || so_far(&arrivals) > before, "only {before} of {count} requests to {path} came");
        }
        arrivals.by_path.remove(path).unwrap_or_default()
    }

    /// From the first event to the last call.
    pub fn steps_per_second(&self, daemons: &[&Daemon], workload: &Workload, runs: usize) -> f64 {
        daemons.iter().for_each(|daemon| _ = daemon.token());
        let began = Instant::now();
        self.send_events(daemons, workload, "order", runs);
        let calls = workload.paths.map(|path| self.take(path, runs));
        assert!(calls.iter().all(|calls| calls.len() == runs), "a step was repeated");
        (3 * runs) as f64 / (calls[2][runs - 1] - began).as_secs_f64()
    }
}

async fn answer(
    arrivals: Arc<(Mutex<Arrivals>, Condvar)>,
    request: Request<Incoming>,
) -> hyper::Result<Response<Full<bytes::Bytes>>> {
    let path = request.uri().path();
    {
        let Arrivals { by_path, awaited_count } = &mut *arrivals.0.lock();
        let times = by_path.entry(path.into()).or_default();
        times.push(Instant::now());
        if times.len() == *awaited_count {
            arrivals.1.notify_all();
        }
    }
    if path == "/hang" {
        std::future::pending::<()>().await;
    }
    if let Some(left) = request.uri().query().filter(|_| path == "/pages").and_then(|left| left.parse::<u32>().ok()) {
        let next = format!("</pages?{}>; rel={}", left - 1, if left > 1 { "next" } else { "first" });
        return Ok(Response::builder().header("link", next).body(Full::new(PAGE.as_bytes().into())).unwrap());
    }
    let own = match path {
        "/token" => Some(format!(r#"{{"token":"{0:032x}{0:032x}","expires_in":3600}}"#, rand::random::<u128>()).into()),
        "/oauth" => Some(format!(r#"{{"access_token":"{:032x}","expires_in":3600}}"#, rand::random::<u128>()).into()),
        _ => path.starts_with("/jobs/").then(|| ANSWER.as_bytes().into()),
    };
    let body = request.into_body().collect().await?.to_bytes();
    Ok(Response::new(Full::new(own.unwrap_or(body))))
}

async fn repeat<const N: usize>(address: String, requests: impl Fn(usize) -> [String; N], left: Arc<AtomicUsize>) {
    let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
    let mut head = String::new();
    while let Ok(before) = left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)) {
        for request in requests(before - 1) {
            stream.write_all(request.as_bytes()).await.unwrap();
            head.clear();
            while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            assert!(head.starts_with("HTTP/1.1 202"), "an event was refused: {head}");
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            stream.read_exact(&mut vec![0; length.parse().unwrap()]).await.unwrap();
        }
    }
}

/// A line of `/proc/PID/status`: `VmRSS` for what is resident now, `VmHWM` for the peak.
pub fn mebibytes(daemon: &Daemon, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
