//! Whether an expression that a run did not have may read what is redacted in its record.
//!
//! One that it had is vouched for by the first play, which went as the run did.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::player::{Outcome, place};
use super::script::Script;
use super::{Finding, Judged, Verdict, cast};
use crate::base::{Json, Node};
use crate::engine::looks_redacted;
use crate::lang::{Condition, Expr, Member, Path, Root, Variable};
use crate::model::{Step, Workflow};
use crate::rehearsal::Tree;

/// Where some values are redacted. Fields go by their names alone, since steps move them about.
#[derive(Default)]
struct Fields {
    is_whole: bool,
    redacted: HashSet<String>,
    /// Those with something redacted inside.
    holders: HashSet<String>,
}

impl Fields {
    fn add(&mut self, value: &Json) {
        self.is_whole |= value.node().count().is_none();
        self.search(value.node());
    }

    /// Returns whether anything in it is redacted.
    fn search(&mut self, node: Node) -> bool {
        let mut found = node.as_str().is_some_and(|text| looks_redacted(&Json::of(&text)));
        node.items().for_each(|item| found |= self.search(item));
        for (name, value) in node.fields() {
            if self.search(value) {
                if value.count().is_none() { &mut self.redacted } else { &mut self.holders }.insert(name.into());
                found = true;
            }
        }
        found
    }

    fn is_read(&self, keys: &[&str]) -> bool {
        self.is_whole
            || keys.iter().any(|key| self.redacted.contains(*key))
            || keys.last().is_none_or(|last| self.holders.contains(*last))
    }
}

pub struct Marks<'a> {
    script: &'a Script,
    /// By step, with `None` for the input. Only those that have something redacted are here.
    values: HashMap<Option<&'a str>, Fields>,
}

impl<'a> Marks<'a> {
    pub fn of(script: &'a Script) -> Self {
        let mut values = HashMap::<_, Fields>::new();
        let mut add = |step, value: &Json| looks_redacted(value).then(|| values.entry(step).or_default().add(value));
        add(None, &script.input);
        for recording in script.takes.iter().map(|take| &take.recording) {
            for event in recording.events.iter().filter(|event| event.step.is_some() && event.error_type.is_none()) {
                event.value.iter().for_each(|value| _ = add(event.step.as_deref(), value));
            }
            for attempt in &recording.attempts {
                let body = attempt.failure.as_ref().and_then(|failure| Json::from_text(failure.body.clone()?).ok());
                body.iter().for_each(|body| _ = add(Some(&attempt.step), body));
            }
        }
        Self { script, values }
    }

    /// `step` is the one that has the expression. In a child the input is a parent's data.
    fn is_read_by(&self, expr: &Expr, step: Option<&str>, is_child: bool) -> bool {
        let of = |step: Option<&str>, keys: &[&str]| {
            self.values.iter().any(|(its, fields)| *its == step && fields.is_read(keys))
        };
        let of_any = |keys: &[&str]| self.values.values().any(|fields| fields.is_read(keys));
        let of_input = |keys: &[&str]| if is_child { of_any(keys) } else { of(None, keys) };
        if let Some(path) = expr.path() {
            let keys = keys_of(path);
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            return match path.root() {
                Root::Input => of_input(&keys),
                Root::Current | Root::Payload if step.is_none() => of_input(&keys),
                Root::Current | Root::Payload => of_any(&keys),
                _ => false,
            };
        }
        let has_aliases = expr.as_program().is_some_and(|program| program.has_aliases());
        (has_aliases && of_any(&[]))
            || expr.uses().iter().any(|used| {
                match (used.variable, &Vec::from_iter(used.keys.iter().map(|(key, _)| *key))[..]) {
                    (Variable::Event | Variable::Run | Variable::Index | Variable::Now | Variable::Outcome, _) => false,
                    (Variable::Response, ["status", ..]) => false,
                    (Variable::Input, keys) => of_input(keys),
                    (Variable::Steps | Variable::Approvals, [name, keys @ ..]) => of(Some(name), keys),
                    (Variable::Response, [_, keys @ ..]) | (Variable::Incoming, keys) => of(step, keys),
                    (_, keys) => of_any(keys),
                }
            })
    }

    fn finding(step: Option<String>, expr: &Expr) -> Finding {
        Finding::new(Verdict::Unknown, step, format!("{} may read what is redacted in its record", expr.quoted()))
    }

    pub fn check_filter(&self, workflow: &Workflow) -> Judged {
        let mut exprs = workflow.filter.iter().flat_map(Condition::exprs);
        exprs.find(|expr| self.is_read_by(expr, None, false)).map_or(Ok(()), |expr| Err(Self::finding(None, expr)))
    }

    /// Goes through the steps that the second play has come to.
    pub fn check_unread(&self, [old, new]: [&Tree; 2], [then, now]: [&Outcome; 2]) -> Judged {
        if self.values.is_empty() {
            return Ok(());
        }
        let steps = |outcome: &'_ Outcome| {
            let visits = outcome
                .runs
                .iter()
                .flat_map(|ran| ran.events.iter().filter_map(|it| Some((ran.run.workflow.clone(), it.step.clone()?))));
            BTreeSet::from_iter(visits)
        };
        let visited = steps(then);
        for visit @ (workflow, name) in &steps(now) {
            let [before, after] =
                [old, new].map(|cast| exprs(cast, cast::workflow(cast, workflow).and_then(|it| it.step(name))));
            let is_vouched_for = |expr: &&&Expr| visited.contains(visit) && before.contains(expr);
            let is_child = *workflow != self.script.takes[0].run.workflow;
            if let Some(expr) =
                after.iter().find(|expr| !is_vouched_for(expr) && self.is_read_by(expr, Some(name), is_child))
            {
                return Err(Self::finding(Some(place(self.script, workflow, &(name.clone(), None))), expr));
            }
        }
        Ok(())
    }

    /// For a first play that has not gone as the run did.
    pub fn explain(&self, finding: Finding) -> Finding {
        match self.values.is_empty() {
            true => finding,
            false => Finding { text: format!("part of its record is redacted, and {}", finding.text), ..finding },
        }
    }
}

/// The fields that a path goes through. From its first wildcard, slice or filter on, every word counts as one.
fn keys_of(path: &Path) -> Vec<String> {
    let keys = path.members().iter().filter_map(|it| if let Member::Key(key) = it { Some(&**key) } else { None });
    let query = path.split_at_query().map(|(_, query)| query.to_string()).unwrap_or_default();
    let words = query.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    keys.chain(words.filter(|word| word.contains(char::is_alphabetic))).map(Into::into).collect()
}

/// With those that its connections lend it.
fn exprs<'a>(cast: &'a Tree, step: Option<&'a Step>) -> Vec<&'a Expr> {
    let calls = step.into_iter().flat_map(Step::calls);
    let lent =
        calls.filter_map(|call| call.succeed_if(Some(cast.catalog.state.connection(call.connection.as_ref()?)?)));
    step.into_iter().flat_map(Step::sites).map(|site| site.expr).chain(lent.flat_map(Condition::exprs)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::REDACTED;

    #[test]
    fn a_path_reads_what_is_redacted_however_its_keys_are_written() {
        let mut fields = Fields::default();
        fields.add(&json!({"api key": REDACTED, "42": REDACTED, "users": [{"token": REDACTED, "name": "a"}]}).into());
        let is_read = |path: &str| {
            let keys = keys_of(&path.parse().unwrap());
            fields.is_read(&Vec::from_iter(keys.iter().map(String::as_str)))
        };
        for path in ["$", "$$.payload", "$$.input", "$['api key']", "$['42']", "$.users[0]", "$.users[*].token"] {
            assert!(is_read(path), "{path}");
        }
        for path in ["$.api", "$.users[0].name", "$$.payload.users[*].name"] {
            assert!(!is_read(path), "{path}");
        }
    }
}
