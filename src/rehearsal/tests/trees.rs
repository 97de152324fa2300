//! Random trees, each made from named choices, so that another which differs in a few is easy to make.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::config;
use crate::model::{Limits, State};

#[derive(Clone, Default)]
pub struct Recipe {
    pub seed: u64,
    /// How far some choices are moved on from what the seed makes them.
    pub shifts: BTreeMap<String, usize>,
    /// Whether it is made to allow less, in ways that the seed chooses.
    pub is_narrowed: bool,
    pub asked: RefCell<BTreeSet<String>>,
    /// Each has its own numbers in the input, so that every way through a workflow can be taken.
    pub steps: RefCell<BTreeSet<String>>,
}

fn set(target: &mut Value, fields: Value) {
    target.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
}

impl Recipe {
    fn number(&self, choice: &str, count: usize) -> usize {
        let mut hasher = DefaultHasher::new();
        (self.seed, choice).hash(&mut hasher);
        (hasher.finish() as usize % count + self.shifts.get(choice).unwrap_or(&0)) % count
    }

    fn pick<T: Clone>(&self, owner: &str, what: &str, options: &[T]) -> T {
        let choice = format!("{owner}.{what}");
        self.asked.borrow_mut().insert(choice.clone());
        options[self.number(&choice, options.len())].clone()
    }

    fn narrows(&self, owner: &str, what: &str) -> bool {
        self.is_narrowed && self.number(&format!("{owner}.less.{what}"), 2) == 0
    }

    fn condition(&self, step: &str, what: &str) -> String {
        format!("input.{step}.{what} > {}", self.pick(step, &format!("{what}.limit"), &[2, 4, 6]))
    }

    fn call(&self, name: &str) -> Value {
        self.steps.borrow_mut().insert(name.into());
        let (path, method) = (self.pick(name, "path", &["/x", "/y"]), self.pick(name, "method", &["POST", "DELETE"]));
        let mut call = json!({"name": name, "method": method, "retry": {"max": 1}, "url": path});
        match self.pick(name, "to", &["one", "two", "d0", "d1", "d2"]) {
            connection @ ("one" | "two") => call["connection"] = connection.into(),
            host => call["url"] = format!("https://{host}.example{path}").into(),
        }
        match self.pick(name, "secret", &["", "", "${S0}", "${S1}"]) {
            _ if self.narrows(name, "secret") => {}
            "" => {}
            secret => call[self.pick(name, "in", &["headers", "query", "input"])] = json!({"k": secret}),
        }
        call
    }

    fn step(&self, name: &str, later: &[String], kinds: &[&str]) -> Value {
        let (kind, mut step) = (self.pick(name, "kind", kinds), json!({"name": name}));
        let target = |what| &later[self.pick(name, what, &[0, 1, 2, 3]) % later.len()];
        self.steps.borrow_mut().insert(name.into());
        let inside = || self.body(name, &["a", "b"], &["call", "pass"]);
        let fields = match kind {
            "call" => self.call(name),
            "choice" => {
                let choice = json!({"when": self.condition(name, "when"), "goto": target("goto")});
                return json!({"name": name, "type": "choice", "choices": [choice], "default": target("default")});
            }
            "child" => json!({"type": "workflow", "workflow": "child", "input": "{{ input }}"}),
            "group" => json!({"type": "group", "steps": inside()}),
            "map" => json!({"type": "map", "items": [1], "steps": inside()}),
            "parallel" => json!({"type": "parallel", "branches": [{"name": "b", "steps": inside()}]}),
            _ => json!({"type": "pass"}),
        };
        set(&mut step, fields);
        let gate = self.pick(name, "gate", &["", "", "", "plain", "plain", "two", "if"]);
        match gate {
            "" => {}
            "if" if !self.narrows(name, "if") => step["approval"] = json!({"if": self.condition(name, "asks")}),
            _ => {
                step["approval"] = json!({"count": 1 + u8::from(gate == "two") + u8::from(self.narrows(name, "count"))})
            }
        }
        match self.pick(name, "if", &["", "", "", "", "some", "some", "never"]) {
            "some" => step["if"] = self.condition(name, "runs").into(),
            "never" => step["if"] = "1 == 2".into(),
            _ => {}
        }
        if self.pick(name, "jumps", &[false, false, false, true]) {
            step["goto"] = json!(target("goto"));
        }
        // What cannot really fail would have a way on that no run takes.
        match self.pick(name, "fails", &["", "", "", "", "5xx", "rejected", "all", "continue"]) {
            _ if kind == "pass" && gate.is_empty() => {}
            // A gate that narrowing puts inside it would open this way.
            "rejected" if gate.is_empty() => {}
            "" => step["approval"] = step.get("approval").cloned().unwrap_or(json!({"if": self.narrows(name, "gate")})),
            "continue" => step["on_failure"] = "continue".into(),
            errors => step["catch"] = json!([{"errors": [errors], "goto": target("catch")}]),
        }
        if kind == "call" && self.pick(name, "undo", &[false, false, false, true]) {
            step["undo"] = json!([self.call(&format!("{name}undo"))]);
        }
        step
    }

    /// It ends in a call, so that it can fail, and every `undo` can run.
    fn body(&self, owner: &str, names: &[&str], kinds: &[&str]) -> Vec<Value> {
        let names = names.iter().map(|name| format!("{owner}{name}"));
        let names = names.filter(|name| self.pick(name, "exists", &[true, true, true, false]));
        let names = Vec::from_iter(names.chain([format!("{owner}z")]));
        let step = |(at, name): (usize, &String)| match &names[at + 1..] {
            [] => self.call(name),
            later => self.step(name, later, kinds),
        };
        names.iter().enumerate().map(step).collect()
    }

    fn connection(&self, name: &str) -> Value {
        let url = format!("https://{}.example", self.pick(name, "host", &["c0", "c1", "d0"]));
        let mut connection = json!({"url": url, "headers": {"x-through": name}});
        let token = self.pick(name, "token", &["", "${S1}", "${S2}"]);
        if !token.is_empty() && !self.narrows(name, "token") {
            connection["auth"] = json!({"type": "bearer", "token": token});
        }
        connection
    }

    pub fn text(&self) -> String {
        let kinds = ["call", "call", "pass", "pass", "choice", "choice", "group", "map", "parallel", "child", "child"];
        let events = self.pick("main", "events", &[&["a"][..], &["a", "b"], &["a", "b"]]);
        let mut main = json!({
            "source": self.pick("main", "source", &["app", "form"]),
            "events": &events[..if self.narrows("main", "events") { 1 } else { events.len() }],
            "filter": format!("input.size > {}", self.pick("main", "filter", &[-1, 0]) + i32::from(self.narrows("main", "filter"))),
            "steps": self.body("main", &["0", "1", "2", "3"], &kinds),
        });
        if self.pick("main", "finally", &[false, true]) && !self.narrows("main", "finally") {
            main["finally"] = json!([self.call("finally")]);
        }
        let on = self.pick("hook", "on", &["execution:default:main:completed", "execution:default:child:completed"]);
        let is_enabled = self.pick("hook", "enabled", &[true, false]) && !self.narrows("hook", "enabled");
        let tree = json!({
            "sources": {"app": {"type": "event"}, "form": {"type": "event"}},
            "connections": {"one": self.connection("one"), "two": self.connection("two")},
            "principals": {"bot": {"type": "service_account", "roles": ["operator"]}},
            "hooks": {"tell": {"on": on, "workflow": "notify", "principal": "bot", "enabled": is_enabled}},
            "workflows": {
                "main": main,
                "child": {"steps": self.body("child", &["0", "1"], &kinds[..6])},
                "notify": {"steps": [self.call("notify")]},
            },
        });
        tree.to_string()
    }

    /// `None` if the loader refuses it, as it does some jumps.
    pub fn state(&self) -> Option<State> {
        config::load(&[("main.yaml".into(), self.text().as_bytes().into())].into(), &Limits::default()).state
    }
}
