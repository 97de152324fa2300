//! `eval`: tries an expression on a file, or on the record of a run.

use std::io::Read;
use std::path::PathBuf;

use super::client::run_route;
use super::screen::Screen;
use super::{Context, Exit, print_json};
use crate::base::{Error, Json, Result, Time};
use crate::engine::variables::{Recollection, RunFacts, by_step};
use crate::engine::{WaitingFor, looks_redacted};
use crate::lang::{Budget, Event, Expr, Flaw, Found, Root, Scope, Template, Value, Variable};
use crate::model::TaskEvent;
use crate::ops::RunDetail;

struct Sample {
    input: Json,
    /// `None` if the record does not have it.
    payload: Option<Json>,
    run: Option<RunDetail>,
    recollection: Recollection,
    now: Time,
    budget: Budget,
}

pub fn eval(context: &mut Context, source: &str, input: Option<PathBuf>, run: Option<String>) -> Result<Exit> {
    let template = template_of(source).map_err(Error::invalid)?;
    let input = input.map_or_else(|| Ok(Json::object([])), |path| read_input(context, path))?;
    let (now, budget) = (crate::runtime::now(), context.settings.limits.budget());
    let mut sample =
        Sample { payload: Some(input.clone()), input, run: None, recollection: Recollection::default(), now, budget };
    if let Some(id) = run {
        sample.read_run(context, id)?;
        if sample.recollection.steps.values().chain([&sample.input]).any(looks_redacted) {
            Screen::new()
                .line("The record has redacted values, and what is computed from those differs from the run's.")
                .to_stderr();
        }
    }
    Ok(print_json(&template.render(&sample).map_err(Error::invalid)?.node()))
}

fn template_of(source: &str) -> std::result::Result<Template, String> {
    let template = match source.parse().or_else(|_| Expr::condition(source)) {
        Ok(expr) if expr.unknown_name(&[]).is_none() => Template::of_expr(expr),
        Err(_) if source.contains("{{") => source.parse()?,
        outcome => {
            return Err(Expr::flaw_in(source, &[]).map(|it| pointed(source, it)).or(outcome.err()).unwrap_or_default());
        }
    };
    if let Some(secret) = template.texts().into_iter().flat_map(|text| text.secrets()).next() {
        return Err(format!("${{{}}} has no value here, since eval reads neither variables nor secrets", secret.name));
    }
    let mut programs = template.exprs().into_iter().filter_map(Expr::as_program);
    let flaw = programs.find_map(|it| it.unknown_name(&[]).or_else(|| it.unknown_fields().next()));
    flaw.map_or(Ok(template), |flaw| Err(flaw.message))
}

/// The message, and under it the line of the expression that is wrong, with a mark at the place.
fn pointed(source: &str, Flaw { span, message }: Flaw) -> String {
    let source = source.trim();
    let start = source[..span.start].rfind('\n').map_or(0, |at| at + 1);
    let (indent, width) =
        (source[start..span.start].chars().count(), source[span].lines().next().unwrap_or(" ").chars().count());
    let pointer =
        source[start..].lines().next().map(|it| format!("\n  {it}\n  {}{}", " ".repeat(indent), "^".repeat(width)));
    message + &pointer.filter(|it| it.len() < 1000).unwrap_or_default()
}

fn read_input(context: &Context, path: PathBuf) -> Result<Json> {
    if path.as_os_str() == "-" {
        return context.parse(&context.read_stdin()?, "standard input");
    }
    let (mut bytes, most) = (Vec::new(), context.settings.limits.body_bytes() as u64 + 1);
    std::fs::File::open(&path)
        .and_then(|file| file.take(most).read_to_end(&mut bytes))
        .map_err(Error::io("read", &path))?;
    context.parse(&bytes, &path.to_string_lossy())
}

impl Sample {
    fn read_run(&mut self, context: &mut Context, mut id: String) -> Result<()> {
        let (mut after, mut has_moved, mut at_gate) = (None, false, None);
        let run = loop {
            let run: RunDetail = context.client.get(run_route(&id)?.query("after", after))?;
            for event in &run.events {
                self.recollection.add(event);
                match event.r#type.parse() {
                    Ok(TaskEvent::AwaitingApproval) => at_gate = event.value.clone(),
                    Ok(TaskEvent::Completed | TaskEvent::Failed) if event.step.is_some() => has_moved = true,
                    _ => {}
                }
            }
            (id, after) = (run.summary.id.to_string(), run.more_after);
            if after.is_none() {
                break run;
            }
        };
        self.input = run.input.clone().unwrap_or_else(Json::null);
        let at_gate = at_gate.filter(|_| run.position.waiting_for == Some(WaitingFor::Approval));
        self.payload = run.output.clone().or(at_gate).or_else(|| (!has_moved).then(|| self.input.clone()));
        self.run = Some(run);
        Ok(())
    }

    fn payload(&self) -> std::result::Result<&Json, String> {
        let problem = "the record has a run's payload only at its start, at a gate and at its end; use input and steps";
        self.payload.as_ref().ok_or_else(|| problem.into())
    }

    fn run(&self) -> std::result::Result<&RunDetail, String> {
        self.run.as_ref().ok_or_else(|| "there is no run; name one with --run".into())
    }

    fn event(&self) -> Event<'_> {
        self.run
            .as_ref()
            .map(|run| run.first_trigger().event(run.event_type.as_deref(), run.event_request.as_ref()))
            .unwrap_or_default()
    }
}

impl Scope for Sample {
    fn root(&self, root: &Root) -> std::result::Result<Found<'_>, String> {
        match root {
            Root::Current | Root::Payload => Found::open(self.payload()?, &self.budget),
            Root::Input => Found::open(&self.input, &self.budget),
            Root::EventType => Ok(Found::of(&self.event().r#type)),
            Root::RunId => Ok(Found::of(&self.run()?.summary.id)),
            Root::RunWorkflow => Ok(Found::of(&self.run()?.summary.workflow)),
            Root::RunPrincipal => Ok(Found::of(&self.run()?.summary.principal)),
            Root::Index => Err("$$.index has a value only in a map's request or steps".into()),
            Root::RunToken | Root::CallbackUrl(_) | Root::CallbackToken(_) => Err("eval shows no tokens".into()),
        }
    }

    fn variable(&self, variable: Variable) -> std::result::Result<Value<'_>, String> {
        let (Recollection { steps, approvals, error, .. }, budget) = (&self.recollection, &self.budget);
        match variable {
            Variable::Input => Value::open(&self.input, budget),
            Variable::Payload => Value::open(self.payload()?, budget),
            Variable::Steps => self.run().and_then(|_| by_step(steps, budget)),
            Variable::Approvals => self.run().and_then(|_| by_step(approvals, budget)),
            Variable::Error => error.as_ref().map_or(Ok(Value::Null), |error| Value::open(error, budget)),
            Variable::Event => self.event().value(budget),
            Variable::Now => Ok(self.now.into()),
            Variable::Run => {
                let run @ RunDetail { summary, .. } = self.run()?;
                let facts = RunFacts {
                    id: summary.id,
                    workflow: &summary.workflow,
                    url: run.url.clone(),
                    started_at: summary.created_at,
                    started_by: run.first_trigger().subject(),
                    principal: summary.principal.as_deref(),
                    revision: summary.revision,
                    commit: run.commit.as_deref(),
                };
                facts.value(budget)
            }
            Variable::Item | Variable::Index | Variable::Response | Variable::Outcome | Variable::Incoming => {
                let place = match variable {
                    Variable::Response => "a call",
                    Variable::Outcome => "a finally",
                    Variable::Incoming => "a match",
                    _ => "a map",
                };
                Err(format!(
                    "{variable} has a value only inside {place}; give an example of it as --input, and write input"
                ))
            }
        }
    }

    fn current(&self) -> Variable {
        Variable::Payload
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }
}
