//! What stands between a browser and its daemons: a slow line, TLS, or a load balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use crate::support::Daemon;
use crate::support::backend::RUNTIME;
use crate::support::grpc_server::authority_and_certificate;

pub const SLOW: Duration = Duration::from_millis(120);

pub struct Proxy {
    pub url: String,
    line: Arc<Line>,
}

struct Line {
    daemons: Vec<String>,
    /// Of each answer, so that a post has acted by the time that it is sent again.
    latency: Duration,
    client: reqwest::Client,
    /// Of what a person opens or sends, and of the rest. Each kind goes to the daemons in turn, so that a post's page
    /// comes from another.
    turns: [AtomicUsize; 2],
    posts: AtomicUsize,
}

impl Proxy {
    pub fn start(daemons: &[&Daemon], latency: Duration, has_tls: bool) -> Self {
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        let daemons = Vec::from_iter(daemons.iter().map(|daemon| daemon.url.clone()));
        let (turns, posts) = Default::default();
        let line = Arc::new(Line { daemons, latency, client: client.build().unwrap(), turns, posts });
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http{}://{}", if has_tls { "s" } else { "" }, listener.local_addr().unwrap());
        let (tls, shared) = (has_tls.then(acceptor), line.clone());
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, line) = (tls.clone(), shared.clone());
                let service = hyper::service::service_fn(move |request| tokio::spawn(line.clone().forward(request)));
                tokio::spawn(async move {
                    let http = http1::Builder::new();
                    match tls {
                        Some(tls) => {
                            http.serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service).await.ok()
                        }
                        None => http.serve_connection(TokioIo::new(stream), service).await.ok(),
                    }
                });
            }
        });
        Self { url, line }
    }

    pub fn posts(&self) -> usize {
        self.line.posts.load(Ordering::Relaxed)
    }
}

fn acceptor() -> TlsAcceptor {
    let (_, certificate, key) = authority_and_certificate(&["127.0.0.1"]);
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![certificate.into()], key.into()).unwrap()).into()
}

impl Line {
    async fn forward(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let is_page = head.headers.get("sec-fetch-mode").is_some_and(|mode| mode == "navigate");
        self.posts.fetch_add(usize::from(head.method == Method::POST), Ordering::Relaxed);
        let turn = self.turns[usize::from(is_page)].fetch_add(1, Ordering::Relaxed);
        let address = format!("{}{}", self.daemons[turn % self.daemons.len()], head.uri);
        let body = body.collect().await.map(|it| it.to_bytes()).unwrap_or_default();
        let Ok(answer) = self.client.request(head.method, address).headers(head.headers).body(body).send().await else {
            return Response::builder().status(502).body(Full::default()).unwrap();
        };
        tokio::time::sleep(self.latency).await;
        let mut response = Response::builder().status(answer.status());
        *response.headers_mut().unwrap() = answer.headers().clone();
        response.body(answer.bytes().await.unwrap_or_default().into()).unwrap()
    }
}
