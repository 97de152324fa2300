//! Generated workflows, and the events to run them on.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{outside, pacing};
use crate::config;
use crate::model::State;
use crate::runtime::NewEvent;
use crate::settings::Settings;

/// Each may run those after it as children.
const WORKFLOWS: u32 = 3;
/// How many bodies may stand around a step.
const DEEPEST: u32 = 3;
/// What the name of the last step of each body ends in.
pub const LAST: &str = "_last";
pub const ATTEMPTS: u32 = 3;
/// Each hook's name, whether it watches tasks rather than runs, and the type of event.
pub const HOOKS: [(&str, bool, &str); 3] =
    [("completed", false, "completed"), ("failed", false, "failed"), ("paused", true, "paused")];

pub struct Scenario {
    pub seed: u64,
    /// Whether the results depend on timing, so that two trials cannot be compared.
    pub is_racy: bool,
    /// Whether no two bodies of a run are ever under way together.
    pub is_sequential: bool,
    /// Whether its events come over time, and wake and cancel runs too.
    pub is_steered: bool,
    /// Whether people skip steps, go back to earlier ones, and ask for new keys.
    pub is_operated: bool,
    pub has_pauses: bool,
    pub state: State,
    pub settings: Arc<Settings>,
    pub events: Vec<NewEvent>,
}

impl Scenario {
    /// Whatever has a timeout is never answered, and all else is. So each run can go only one way.
    pub fn orderly(seed: u64, events: u32) -> Self {
        Generator::new(seed, false, false).scenario(seed, events)
    }

    /// The same, with every move made on the writer.
    pub fn without_workers(self) -> Self {
        let mut settings = Settings::clone(&self.settings);
        settings.limits.trial_cost = usize::MAX;
        Self { settings: settings.into(), ..self }
    }

    pub fn racy(seed: u64, events: u32) -> Self {
        Generator::new(seed, true, false).scenario(seed, events)
    }

    /// One of either kind whose calls to one of the two hosts go through a connection with limits.
    pub fn paced(seed: u64, events: u32, is_racy: bool) -> Self {
        Generator { is_paced: true, ..Generator::new(seed, is_racy, seed.is_multiple_of(3)) }.scenario(seed, events)
    }

    /// A racy one whose workflows are paused. Unless it has bodies, people also take liberties with its failed runs.
    pub fn operated(seed: u64, events: u32) -> Self {
        let is_nested = seed.is_multiple_of(3);
        Self {
            is_operated: !is_nested,
            has_pauses: true,
            ..Generator::new(seed, true, is_nested).scenario(seed, events)
        }
    }

    /// One of either kind that has bodies, undos and `finally`.
    pub fn nested(seed: u64, events: u32, is_racy: bool) -> Self {
        Generator::new(seed, is_racy, true).scenario(seed, events)
    }
}

struct Generator {
    random: StdRng,
    is_racy: bool,
    is_nested: bool,
    is_sequential: bool,
    is_paced: bool,
}

/// The body that steps are being made for.
#[derive(Clone, Copy)]
struct Place<'a> {
    workflow: u32,
    /// What the names of its steps start with.
    prefix: &'a str,
    depth: u32,
    is_in_map: bool,
}

impl Generator {
    fn new(seed: u64, is_racy: bool, is_nested: bool) -> Self {
        let is_sequential = !is_racy && is_nested && seed.is_multiple_of(2);
        Self { random: StdRng::seed_from_u64(seed), is_racy, is_nested, is_sequential, is_paced: false }
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.random.random_range(0..bound)
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.below(odds) == 0
    }

    fn scenario(mut self, seed: u64, events: u32) -> Scenario {
        let workflows: Value = (0..WORKFLOWS).map(|number| (format!("w{number}"), self.workflow(number))).collect();
        let hooks = HOOKS.map(|(name, is_task, r#type)| {
            let on = if is_task { format!("task:app:*:*:{type}") } else { format!("execution:app:*:{type}") };
            (name, json!({"on": on, "workflow": "ops/note", "principal": "bot", "max_attempts": 1000}))
        });
        let note = json!({
            "name": "post",
            "url": "http://host-0/{{$.hook}}/{{$.event.workflow_name}}",
            "input": ["{{$.event.value}}"],
            "retry": {"max": ATTEMPTS},
        });
        let app = json!({"namespace": "app", "sources": {"app": {"type": "event"}}, "workflows": workflows});
        let ops = json!({
            "namespace": "ops",
            "workflows": {"note": {"steps": [note]}},
            "hooks": Value::from_iter(hooks),
            "principals": {"bot": {"type": "service_account", "roles": ["operator"]}},
        });
        let mut settings = Settings::default();
        settings.limits.max_steps_per_run = 8;
        settings.limits.trial_cost = [0, 1000, 20_000, settings.limits.trial_cost][seed as usize % 4];
        settings.steps.max_per_host = 1 + self.below(4);
        settings.steps.max_in_flight = 1 + self.below(12);
        settings.hooks.drain_batch_size = 1 + self.below(3);
        let connection = json!({
            "url": "http://host-0",
            "auth": {"type": "bearer", "token": "${KEY}"},
            "rate_limit": format!("{}/m", pacing::REQUESTS_A_MINUTE),
            "max_concurrency": pacing::AT_ONCE,
        });
        let files = [("app.yaml", app), ("ops.yaml", ops), ("api.yaml", json!({"connections": {"api": connection}}))];
        let start = if self.is_paced { r#""connection":"api","url":"/"# } else { r#""url":"http://host-0/"# };
        let write = |file: Value| file.to_string().replace(r#""url":"http://host-0/"#, start);
        let files = files.map(|(name, file)| (name.to_owned(), Arc::from(write(file).as_bytes())));
        let loaded = config::load(&files.into(), &settings.limits);
        let state = loaded.state.unwrap_or_else(|| panic!("seed {seed}: {:?}", loaded.diagnostics.errors));
        let event = |number| {
            let items: Vec<u32> = (0..self.below(5)).collect();
            let payload = json!({"tag": format!("event-{number}"), "n": self.below(10), "items": items, "note": outside::note(self.below(10).into())});
            NewEvent::plain("app", "go", payload.into())
        };
        let events = (0..events).map(event).collect();
        Scenario {
            seed,
            is_racy: self.is_racy,
            is_sequential: self.is_sequential,
            is_steered: false,
            is_operated: false,
            has_pauses: false,
            state,
            settings: Arc::new(settings),
            events,
        }
    }

    fn workflow(&mut self, number: u32) -> Value {
        let (count, place) = (2 + self.below(4), Place { workflow: number, prefix: "s", depth: 0, is_in_map: false });
        let mut workflow = json!({"steps": self.body(place, count)});
        if self.is_nested && !self.one_in(3) {
            workflow["finally"] = self.finally(place, "finally");
        }
        if number == 0 || self.one_in(3) {
            workflow["source"] = "app".into();
        }
        if self.one_in(3) {
            workflow["concurrency"] = json!({"limit": 1 + self.below(2)});
        }
        if self.is_racy && self.one_in(2) {
            workflow["timeout"] = (1 + self.below(60)).into();
        }
        workflow
    }

    fn body(&mut self, place: Place, count: u32) -> Value {
        let last = self.is_nested.then(|| json!({"name": format!("{}{LAST}", place.prefix), "type": "pass"}));
        (0..count).map(|position| self.step(place, position, count)).chain(last).collect()
    }

    fn inner_body(&mut self, place: Place, prefix: &str, is_item: bool) -> Value {
        let count = 1 + self.below(2);
        self.body(Place { prefix, depth: place.depth + 1, is_in_map: place.is_in_map || is_item, ..place }, count)
    }

    fn cleanup_call(&mut self, place: Place, name: &str, input: Value) -> Value {
        let retry = json!({"max": ATTEMPTS, "interval": 1 + self.below(5)});
        json!({"name": name, "url": url(self.below(2), place, name), "input": input, "retry": retry})
    }

    fn finally(&mut self, place: Place, name: &str) -> Value {
        json!([self.cleanup_call(place, name, json!(["{{ outcome }}", "{{ error }}"]))])
    }

    fn undo(&mut self, place: Place, step: &str) -> Value {
        let item = place.is_in_map.then_some("{{ item }}");
        let input = json!({"has_result": format!("{{{{ has(steps.{step}) }}}}"), "item": item});
        let call = self.cleanup_call(place, &format!("{step}_undo"), input);
        let rest = self.one_in(4).then(|| json!({"name": format!("{step}_rest"), "type": "wait", "seconds": 2}));
        [call].into_iter().chain(rest).collect()
    }

    /// Where the order of two bodies' ends would show, only a racy scenario has them side by side.
    fn step_with_bodies(&mut self, place: Place, name: &str) -> Value {
        let goes_on = self.one_in(2);
        let is_wide = self.is_racy || (goes_on && !self.is_sequential);
        let on_item_failure = if goes_on { "continue" } else { "stop" };
        match self.below(3) {
            0 if is_wide => {
                let branches = [
                    json!({"name": "a", "steps": self.inner_body(place, &format!("{name}a"), false)}),
                    json!({"name": "b", "url": url(0, place, name), "retry": {"max": ATTEMPTS, "interval": 1}}),
                    json!({"name": "c", "steps": self.inner_body(place, &format!("{name}c"), false)}),
                ];
                json!({"type": "parallel", "branches": branches, "on_item_failure": on_item_failure})
            }
            1 => json!({
                "type": "map",
                "items": if place.is_in_map { json!([7, "{{ index }}"]) } else { "{{ input.items }}".into() },
                "input": {"n": "{{ item }}"},
                "max_concurrency": if is_wide { 1 + self.below(3) } else { 1 },
                "on_item_failure": on_item_failure,
                "steps": self.inner_body(place, &format!("{name}i"), true),
                "result_path": "$.mapped",
            }),
            _ => {
                let mut group = json!({"type": "group", "steps": self.inner_body(place, &format!("{name}g"), false)});
                if self.one_in(2) {
                    group["finally"] = self.finally(place, &format!("{name}_finally"));
                }
                if self.one_in(3) {
                    group["retry"] = json!({"max": 2, "interval": 1 + self.below(5), "errors": ["all", "data"]});
                }
                if self.is_racy && self.one_in(3) {
                    group["timeout"] = (1 + self.below(20)).into();
                }
                group
            }
        }
    }

    fn step(&mut self, place: Place, position: u32, count: u32) -> Value {
        let (workflow, name) = (place.workflow, format!("{}{position}", place.prefix));
        let url = |host: u32| url(host, place, &name);
        let [anywhere, elsewhere] = [(); 2].map(|()| format!("{}{}", place.prefix, self.below(count)));
        let result_path = [json!("$"), json!("$.result"), Value::Null][self.below(3) as usize].clone();
        let errors: &[&str] = if self.one_in(2) { &["all"] } else { &["5xx", "network", "timeout"] };
        let retry = json!({"max": ATTEMPTS, "errors": errors, "interval": 1 + self.below(5)});
        let host = self.below(2);
        let mut step = match self.below(14) {
            _ if self.is_nested && place.depth < DEEPEST && self.one_in(3 + place.depth + workflow) => {
                self.step_with_bodies(place, &name)
            }
            _ if self.is_nested && self.one_in(3) => json!({"type": "http", "url": url(host), "retry": retry}),
            0 => json!({"type": "choice", "choices": [{"when": "$.n >= 5", "goto": anywhere}], "default": elsewhere}),
            1 => json!({"type": "pass", "input": {"n": "{{$.result.n}}", "was": "{{$.error_type}}"}}),
            2 => json!({"type": "wait", "seconds": 1 + self.below(20)}),
            3 => json!({"type": "callback", "result_path": result_path, "callback_timeout": 1 + self.below(20)}),
            4 => json!({"type": "callback", "result_path": result_path, "url": url(host), "retry": retry}),
            5 | 6 => {
                let branches = (0..3).map(|branch| json!({"name": format!("b{branch}"), "url": url(branch % 2)}));
                json!({"type": "parallel", "branches": Value::from_iter(branches), "retry": retry})
            }
            7 | 8 => json!({
                "type": "map",
                "items_path": "$$.input.items",
                "max_concurrency": 1 + self.below(3),
                "url": url(host),
                "retry": retry,
                "result_path": "$.mapped",
            }),
            9..12 if workflow + 1 < WORKFLOWS => json!({
                "type": "workflow",
                "workflow": format!("w{}", workflow + 1 + self.below(WORKFLOWS - workflow - 1)),
                "input": {"tag": "{{$$.input.tag}}.child", "items": "{{$$.input.items}}", "n": "{{ input.n }}"},
                "result_path": result_path,
            }),
            12 if position > 0 && self.one_in(2) => json!({"type": "fail"}),
            _ => json!({"type": "http", "url": url(host), "retry": retry, "result_path": result_path}),
        };
        let calls_once = step["type"] == "http" || (step["type"] == "map" && step["url"].is_string());
        if let Some(call) = if calls_once { Some(&mut step) } else { step.pointer_mut("/branches/1") } {
            self.add_terms(call, position);
        }
        step["name"] = name.clone().into();
        let has_result = ["choice", "wait", "fail"].iter().all(|other| step["type"] != *other);
        if self.is_nested && has_result && self.one_in(2) {
            step["undo"] = self.undo(place, &name);
        }
        if self.is_nested && step["type"] == "map" && step["url"].is_string() && self.one_in(3) {
            step["on_item_failure"] = "continue".into();
        }
        if self.is_racy && step["type"] == "callback" && self.one_in(2) {
            step["callback_timeout"] = (1 + self.below(10)).into();
        }
        // A number that one body hides is hidden in what another records later, and not in what it has before.
        let may_hide = !self.is_nested || self.is_racy || self.is_sequential;
        if (step["url"].is_string() || step["type"] == "workflow" || step["steps"].is_array())
            && may_hide
            && self.one_in(8)
        {
            step["sensitive"] = true.into();
        }
        if self.one_in(6) {
            step["approval"] = json!({"count": 1 + position % 2, "message": "{{ input.note }}"});
            if self.one_in(3) {
                step["approval_timeout"] = (1 + self.below(20)).into();
            }
        }
        let moves_on = step["type"] != "choice" && step["type"] != "fail";
        match self.below(12) {
            // A loop around bodies would take too long.
            0 | 1 | 5 if self.is_nested && (step["steps"].is_array() || self.one_in(2)) => {}
            0 | 1 => step["catch"] = json!([{"goto": elsewhere}]),
            2..5 => step["on_failure"] = "continue".into(),
            5 if moves_on => step["goto"] = anywhere.into(),
            6 if moves_on && self.is_nested => step["goto"] = format!("{}{LAST}", place.prefix).into(),
            6 if moves_on && position > 0 => step["end"] = true.into(),
            7 | 8 => step["if"] = format!("(input.n + size(steps) + {position}) % 3 != 0").into(),
            _ => {}
        }
        step
    }

    fn add_terms(&mut self, call: &mut Value, position: u32) {
        // Of several calls only one may fail for good, or it would depend on timing which is first.
        let rounds = if call["type"] == "http" || self.is_racy { 3 } else { 4 };
        match self.below(8) {
            0 | 1 => {
                call["poll"] = json!({"until": "response.body.next == null", "interval": self.below(3), "max": rounds})
            }
            2 | 3 => {
                let items = "{{ [{'page': response.body.round, 'note': base64.encode(response.body.note)}] }}";
                call["pages"] = json!({"items": items, "query": {"page": "{{ response.body.next }}"}});
            }
            4 if position > 0 => {
                call["input"] = json!(["{{ steps }}", "{{ error }}", "{{ approvals }}", "{{ payload }}"])
            }
            _ => {}
        }
    }
}

fn url(host: u32, place: Place, step: &str) -> String {
    format!("http://host-{host}/{{{{$$.input.tag}}}}/w{}/{step}", place.workflow)
}
