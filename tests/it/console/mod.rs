//! The console, over plain HTTP and in a browser.

mod actions;
mod bodies;
mod lists;
mod pages;
mod run_page;
mod secrecy;
mod sessions;
#[cfg(feature = "system-tests")]
mod system;
mod trees;

use http::Method;
use regex::Regex;
use reqwest::blocking::RequestBuilder;

use crate::support::daemon::Answer;
use crate::support::{Backend, Daemon, Reply, Site, Value, items, json, text, wait_for};

const TEAM: &str = r#"
namespace: ops
sources:
  app: { type: event }
workflows:
  release:
    steps:
      - { name: ship, url: BACKEND/ship, requires_approval: true, retry: { max: 1 } }
  quick: { steps: [{ name: work, type: pass }] }
  broken: { steps: [{ name: work, type: fail, error: "{{$.why}}" }] }
  notify: { steps: [{ name: post, url: BACKEND/notify, retry: { max: 1 } }] }
hooks:
  alert: { on: "execution:ops:broken:failed", workflow: notify, principal: bot }
roles:
  runner: { permissions: ["workflow:ops:*:run"] }
  deputy: { permissions: ["principal:bot:impersonate"] }
  releasing: { permissions: ["workflow:ops:release:read", "workflow:ops:release:task:ship:approve"] }
  braking: { permissions: ["hook:*:read", "hook:*:delete"] }
principals:
  bot: { type: service_account, roles: [runner] }
  lead: { type: user, roles: [releasing] }
  watcher: { type: user, roles: [viewer] }
  operator: { type: user, roles: [operator] }
  deputy: { type: user, roles: [operator, deputy] }
  brake: { type: user, roles: [braking] }
  nobody: { type: user }
"#;
/// Those that [`TEAM`] has before anything has happened.
const PAGES: [&str; 16] = [
    "/ui",
    "/ui/runs",
    "/ui/runs/selection?action=cancel&scope=all",
    "/ui/approvals",
    "/ui/workflows",
    "/ui/workflows/ops/release",
    "/ui/events",
    "/ui/events/refused",
    "/ui/events/send",
    "/ui/connections",
    "/ui/hooks",
    "/ui/hooks/alert",
    "/ui/dead-deliveries",
    "/ui/revisions",
    "/ui/revisions/1",
    "/ui/refusals",
];
const SHOP: &str = include_str!("shop.yaml");
const MARKUP: &str = "</pre><img src=x onerror=alert(1)><script>alert(2)</script>";
const LONG_NUMBER: &str = "1234567890123456789012345";

fn team() -> (Backend, Site) {
    let backend = Backend::start();
    let site = Site::with_config(TEAM, &backend);
    (backend, site)
}

fn shop() -> (Backend, Site) {
    shop_on(Site::new())
}

/// One that has every kind of page. Its payments and its deploys to `eu` fail.
fn shop_on(site: Site) -> (Backend, Site) {
    let backend = Backend::start();
    let refusal = |status, body| Reply::raw((http::StatusCode::from_u16(status).unwrap(), axum::Json(body)));
    backend.on("/charges", move |_| refusal(402, json!({"error": "card_declined"})));
    backend.on("/regions/eu/deploy", move |_| refusal(500, json!({"error": "no healthy replica"})));
    backend.on("/builds", |_| Reply::json(json!({"image": "billing:77ab3d2"})));
    site.configure(SHOP, &backend);
    (backend, site.env("HOOKWRIGHT_SECRET_PAYMENTS_KEY", "sk_live_opensesame"))
}

#[track_caller]
fn run_until(daemon: &Daemon, workflow: &str, input: Value, status: &str) -> String {
    let id = daemon.start_run(workflow, input);
    daemon.wait_run(&id, status);
    id
}

#[track_caller]
fn wait_delivery(daemon: &Daemon, status: &str) -> Value {
    wait_for("a delivery", || items(&daemon.get(&format!("/hooks/alert/deliveries?status={status}"))).first().cloned())
}

/// The id of a delivery of `alert` that died while its principal was disabled.
#[track_caller]
fn dead_delivery(daemon: &Daemon) -> String {
    daemon.post("/principals/bot/disable", json!({})).expect(200);
    let run = run_until(daemon, "ops/broken", json!({"why": "no disk"}), "failed");
    let is_its = |delivery: &Value| text(&delivery["event_key"]).starts_with(&run);
    let id = text(&wait_for("it to die", || Some(wait_delivery(daemon, "dead")).filter(is_its))["id"]).into();
    daemon.post("/principals/bot/enable", json!({})).expect(200);
    id
}

/// The first group of each match.
fn all(pattern: &str, page: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|found| found[1].replace("&amp;", "&")).collect()
}

fn listed(page: &str) -> Vec<String> {
    all(r#"id="run-(\w+)""#, page)
}

/// What a page says, without its tags and with single spaces.
fn words(page: &str) -> String {
    let text = Regex::new("<[^>]*>").unwrap().replace_all(page, " ");
    let text = text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn header<'a>(answer: &'a Answer, name: &str) -> &'a str {
    answer.headers.get(name).unwrap_or_else(|| panic!("no {name}: {answer:?}")).to_str().unwrap()
}

fn form(daemon: &Daemon, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    daemon.request(Method::POST, path).header("content-type", "application/x-www-form-urlencoded").body(body)
}

#[derive(Clone)]
struct Session<'a> {
    daemon: &'a Daemon<'a>,
    cookie: String,
    form_key: String,
}

impl<'a> Session<'a> {
    #[track_caller]
    fn of(daemon: &'a Daemon<'a>, subject: &str) -> Self {
        Self::with_token(daemon, &daemon.token_for(subject))
    }

    #[track_caller]
    fn with_token(daemon: &'a Daemon<'a>, token: &str) -> Self {
        Self::from_answer(daemon, &Answer::to(form(daemon, "/ui/sign-in", &[("token", token)])))
    }

    #[track_caller]
    fn from_answer(daemon: &'a Daemon<'a>, answer: &Answer) -> Self {
        let cookie = header(answer, "set-cookie").split(';').next().unwrap().into();
        let session = Self { daemon, cookie, form_key: String::new() };
        Self { form_key: all(r#"name="form_key" value="(\w+)""#, &session.page("/ui")).remove(0), ..session }
    }

    fn get(&self, path: &str) -> Answer {
        Answer::to(self.daemon.request(Method::GET, path).header("cookie", self.cookie.as_bytes()))
    }

    #[track_caller]
    fn page(&self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", words(&answer.text));
        answer.text
    }

    #[track_caller]
    fn reads(&self, path: &str) -> String {
        words(&self.page(path))
    }

    fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        form(self.daemon, path, &[&[("form_key", &*self.form_key)], fields].concat()).header("cookie", &self.cookie)
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        Answer::to(self.form(path, fields))
    }

    /// The page that an action leads to, as a browser gets it.
    #[track_caller]
    fn follow(&self, answer: &Answer) -> String {
        let notice = header(answer, "set-cookie").split(';').next().unwrap();
        Self { cookie: format!("{}; {notice}", self.cookie), ..self.clone() }.page(header(answer, "location"))
    }

    /// What that page says.
    #[track_caller]
    fn acts(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.post(path, fields);
        assert_eq!(answer.status, 303, "{}", words(&answer.text));
        words(&self.follow(&answer))
    }

    fn is_signed_in(&self) -> bool {
        let answer = self.get("/ui");
        assert!(answer.status == 200 || header(&answer, "location").starts_with("/ui/sign-in"));
        answer.status == 200
    }
}
