//! Fetching through the real `git http-backend`, behind a server that wants a token.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::request::Parts;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::git::repository::*;
use crate::support::backend::RUNTIME;
use crate::support::grpc_server::authority_and_certificate;
use crate::support::site::finish;
use crate::support::*;

pub const TOKEN: &str = "right-t0ken/+";
const WRONG: &str = "wrong-t0ken";

/// Serves the repositories in a folder until it is dropped.
pub struct Forge {
    pub address: String,
    fetches: Arc<AtomicUsize>,
    server: tokio::task::AbortHandle,
}

impl Forge {
    pub fn start(repo: &Repository) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let fetches = Arc::<AtomicUsize>::default();
        let answer = async |State((root, fetches)): State<(PathBuf, Arc<AtomicUsize>)>, parts: Parts, body: Bytes| {
            let begins_one = parts.uri.path().ends_with("/info/refs") && parts.headers.contains_key("authorization");
            fetches.fetch_add(begins_one.into(), Ordering::SeqCst);
            tokio::task::spawn_blocking(move || bridge(&root, &parts, &body)).await.unwrap()
        };
        let router = axum::Router::new().fallback(answer).with_state((repo.path(""), fetches.clone()));
        Self { address, fetches, server: RUNTIME.spawn(axum::serve(listener, router).into_future()).abort_handle() }
    }

    /// How many have been made with credentials.
    pub fn fetches(&self) -> usize {
        self.fetches.load(Ordering::SeqCst)
    }

    /// Puts TLS in front, with a certificate for `name`. Gives the repository's URL, and the authority's certificate.
    fn behind_tls(&self, name: &str) -> (String, String) {
        let (authority, certificate, key) = authority_and_certificate(&[name]);
        let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![certificate.into()], key.into()).unwrap());
        let (listener, forge) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.address.clone());
        let url = format!("https://{}/repo", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let client = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
                let server = TcpStream::connect(&forge).unwrap();
                std::thread::spawn(move || relay(client, server));
            }
        });
        (url, authority)
    }
}

/// One thread takes turns at the two directions, since a TLS stream cannot be split.
fn relay(mut client: StreamOwned<ServerConnection, TcpStream>, mut server: TcpStream) {
    for socket in [&client.sock, &server] {
        socket.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
    }
    let is_open = |copied: io::Result<u64>| copied.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    while is_open(io::copy(&mut client, &mut server)) && is_open(io::copy(&mut server, &mut client)) {}
}

impl Drop for Forge {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// CGI. The body has been read whole, chunked or not, so its length is known.
fn bridge(root: &Path, parts: &Parts, body: &[u8]) -> Response {
    let header = |name| parts.headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"))) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"git\"")]).into_response();
    }
    // A pack is not text, so the answer goes through a file.
    let file = tempfile::NamedTempFile::new_in(root).unwrap();
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "git http-backend > \"$0\""]).arg(file.path()).env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", parts.method.as_str()),
        ("PATH_INFO", parts.uri.path()),
        ("QUERY_STRING", parts.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("CONTENT_LENGTH", &body.len().to_string()),
    ]);
    finish(&mut command, body);
    let output = std::fs::read(file).unwrap();
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let headers = str::from_utf8(&output[..end]).unwrap().lines().map(|line| line.split_once(": ").unwrap());
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(output[end + 4..].to_vec().into()).unwrap()
}

#[track_caller]
fn assert_no_token_is_kept(repo: &Repository, daemon: &Daemon) {
    let shown = [&["status"][..], &["revisions", "list"], &["revisions", "refusals"]].map(|command| repo.ok(command));
    assert_lacks(daemon.log() + &daemon.stdout() + &shown.concat(), "t0ken");
    finish(&mut repo.program("grep", &["-r", "t0ken", ".hookwright"]), b"").exits(1);
}

#[test]
fn a_token_is_read_anew_for_each_fetch_and_shown_nowhere() {
    let repo = Repository::on(Site::on_sqlite().env("HOOKWRIGHT_LOG__LEVEL", "trace"));
    let forge = Forge::start(&repo);
    let url = format!("http://{}/repo", forge.address);
    assert_has(repo.fails(1, &["validate", "--git", &url]), "no credentials; set sync.token_file");

    repo.set("token_file = 'token'");
    let daemon = repo.follow_at(&url);
    ends(&daemon, "unreachable", &["cannot read token"]);
    repo.write("token", format!("{TOKEN}\r\n"));
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    repo.write("token", WRONG);
    let head = repo.commit("dev", &[EDITED]);
    ends(&daemon, "unreachable", &["rejected the credentials"]);
    assert_no_token_is_kept(&repo, &daemon);

    repo.write("token", TOKEN);
    applies(&daemon, &head);
    assert_has(repo.fails(1, &["validate", "--git", &format!("{url}-missing")]), "404");
    repo.git("commit --amend -m rewritten");
    repo.obey(&refuses(&daemon, &["does not descend"]), "apply", &["--yes"]).exits(0);
}

#[test]
fn a_token_can_be_a_stored_secret() {
    let repo = Repository::on(Site::on_sqlite());
    let forge = Forge::start(&repo);
    repo.set("token_secret = 'GIT_TOKEN'");
    repo.run_with_input(&["secret", "set", "GIT_TOKEN"], TOKEN).exits(0);
    let url = format!("http://{}/repo", forge.address);
    repo.ok(&["apply", "--git", &url, "--yes"]);
    let daemon = repo.serve_with(&["--git", &url]);
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    assert_no_token_is_kept(&repo, &daemon);
}

#[test]
fn a_token_in_the_url_is_used_but_is_no_part_of_the_source() {
    let repo = Repository::on(Site::on_sqlite());
    let forge = Forge::start(&repo);
    let url = |token: &str| format!("http://x-access-token:{}@{}/repo", token.replace('/', "%2F"), forge.address);
    let refusal = repo.fails(1, &["plan", "--git", &url(WRONG)]);
    assert_has(&refusal, "rejected the credentials");
    repo.ok(&["plan", "--git", &url(TOKEN), "--out", "saved"]);
    assert_lacks(refusal + &repo.read("saved"), "t0ken");

    let daemon = repo.follow_at(&url(TOKEN));
    repo.commit("dev", &[HOOK]);
    repo.obey(&refuses(&daemon, &[GRANT]), "apply", &["--yes"]).exits(0);
    assert_no_token_is_kept(&repo, &daemon);
}

#[test]
fn https_needs_a_trusted_certificate_for_the_right_name() {
    let repo = Repository::new();
    let forge = Forge::start(&repo);
    let ((url, authority), (misnamed, its_authority)) =
        (forge.behind_tls("127.0.0.1"), forge.behind_tls("git.example"));
    repo.write("token", TOKEN);
    repo.set("token_file = 'token'");
    assert_has(repo.fails(1, &["validate", "--git", &url]), "set sync.ca_file");

    repo.set("ca_file = 'ca.pem'");
    repo.write("ca.pem", "junk");
    assert_has(repo.fails(1, &["validate", "--git", &url]), "it must be PEM");
    repo.write("ca.pem", its_authority);
    assert_has(repo.fails(1, &["validate", "--git", &misnamed]), "a certificate for the host");
    repo.write("ca.pem", authority);
    let daemon = repo.follow_at(&url);
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
}

#[test]
fn a_remote_with_sha_256_ids_is_named() {
    let repo = Repository::new();
    repo.git("init -b main --object-format=sha256 ../long-ids");
    repo.git("-C ../long-ids commit --allow-empty -m first");
    repo.write("token", TOKEN);
    repo.set("token_file = 'token'");
    let forge = Forge::start(&repo);
    assert_has(repo.fails(1, &["validate", "--git", &format!("http://{}/long-ids", forge.address)]), "SHA-256");
}
