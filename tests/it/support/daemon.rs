//! A running `hookwright serve`, and a client for its routes.

use std::fs::File;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};

use http::{HeaderMap, Method};
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{PATIENCE, Site, items, text, wait_for};

pub static HTTP: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    // Daemons come and go on the same ports, so a kept connection could lead to a dead one.
    builder.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});

/// It is killed when dropped, and its log is printed if the test has failed.
pub struct Daemon<'a> {
    pub url: String,
    site: &'a Site,
    arguments: Vec<String>,
    child: Child,
    name: String,
    token: OnceLock<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        Self { status: response.status().as_u16(), headers: response.headers().clone(), text: response.text().unwrap() }
    }

    /// The JSON body of an answer that must have this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }
}

impl<'a> Daemon<'a> {
    #[track_caller]
    pub(super) fn start(site: &'a Site, arguments: &[&str]) -> Self {
        let listen: &[&str] = if arguments.contains(&"--listen") { &[] } else { &["--listen", "127.0.0.1:0"] };
        let arguments = [&["serve"], arguments, listen].concat();
        Self::spawn(site, site.command(&arguments), &arguments)
    }

    /// For a command that becomes the daemon, such as a shell that sets limits first. `arguments` are for a restart.
    #[track_caller]
    pub fn spawn(site: &'a Site, mut command: Command, arguments: &[&str]) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(".daemon-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let [out, log] = ["out", "log"].map(|kind| File::create(site.path(format!("{name}.{kind}"))).unwrap());
        let child = command.stdout(out).stderr(log).spawn().unwrap();
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut daemon = Self { url: String::new(), site, arguments, child, name, token: OnceLock::new() };
        let listening = regex::Regex::new(r#"listening.*?(127\.0\.0\.1|0\.0\.0\.0):(\d+)\D"#).unwrap();
        daemon.url = wait_for("the daemon to listen", || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "the daemon has exited");
            Some(format!("http://127.0.0.1:{}", &listening.captures(&daemon.log())?[2]))
        });
        daemon
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.site.read(&format!("{}.log", self.name))
    }

    pub fn stdout(&self) -> String {
        self.site.read(&format!("{}.out", self.name))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit status, once it has ended by itself.
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the daemon to exit", || self.child.try_wait().unwrap()).code()
    }

    /// SIGTERM, after which it must exit 0.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code(), Some(0));
    }

    /// SIGKILL, and then the same command again, on another port unless it named one.
    #[track_caller]
    pub fn crash_and_restart(self) -> Self {
        let (site, arguments, token) = (self.site, self.arguments.clone(), self.token.get().cloned());
        drop(self);
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let daemon = Self::spawn(site, site.command(&arguments), &arguments);
        token.map(|token| daemon.token.set(token));
        daemon
    }

    /// A token for `owner`, made on first use.
    pub fn token(&self) -> &str {
        self.token.get_or_init(|| self.site.token("owner"))
    }

    /// A new token, made by `owner`.
    #[track_caller]
    pub fn token_for(&self, subject: &str) -> String {
        self.token_made_with(self.token(), subject)
    }

    #[track_caller]
    pub fn token_made_with(&self, maker: &str, subject: &str) -> String {
        let made = self.call_as(maker, Method::POST, "/tokens", Some(&json!({"subject": subject})));
        text(&made.expect(201)["token"]).into()
    }

    /// A request with no token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        HTTP.request(method, format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn call_as(&self, token: &str, method: Method, path: &str, body: Option<&Value>) -> Answer {
        let request = self.request(method, path).bearer_auth(token);
        Answer::to(body.into_iter().fold(request, RequestBuilder::json))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call_as(self.token(), Method::GET, path, None).expect(200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call_as(self.token(), Method::POST, path, Some(&body))
    }

    /// Sends an event that must start exactly one run, and returns that run's id.
    #[track_caller]
    pub fn send(&self, source: &str, r#type: &str, payload: Value) -> String {
        let accepted = self.post(&format!("/events/{source}/{type}"), payload).expect(202);
        assert_eq!(items(&accepted["runs"]).len(), 1, "{accepted}");
        text(&accepted["runs"][0]).into()
    }

    /// `workflow` is `NS/NAME`.
    #[track_caller]
    pub fn start_run(&self, workflow: &str, input: Value) -> String {
        text(&self.post(&format!("/workflows/{workflow}/runs"), input).expect(202)["run_id"]).into()
    }

    /// The run, once it has this status. It fails at once if the run ends otherwise.
    #[track_caller]
    pub fn wait_run(&self, id: &str, status: &str) -> Value {
        wait_for(&format!("run {id} to be {status}"), || {
            let run = self.get(&format!("/runs/{id}"));
            assert!(run["status"] == status || run["ended_at"].is_null(), "expected {status}: {run:#}");
            (run["status"] == status).then_some(run)
        })
    }

    /// The runs of a workflow that have a status, newest first, once there are at least `count`.
    #[track_caller]
    pub fn wait_runs(&self, workflow: &str, status: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} {status} runs of {workflow}"), || {
            let runs = self.get(&format!("/runs?workflow={workflow}&status={status}&limit=1000"));
            (items(&runs).len() >= count).then(|| items(&runs).to_vec())
        })
    }

    /// `GET /status`, once it satisfies the condition.
    #[track_caller]
    pub fn wait_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.get("/status")).filter(&holds))
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("The end of the daemon's log:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
