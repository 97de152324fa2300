//! Every step of a tree and what stands around it, for telling what a key stands for.

use crate::base::suggestion;
use crate::model::{Action, BodyKind, Items, Map, Nested, State, Step, WorkflowName};

/// What a key can be meant for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub holds: fn(&Known) -> bool,
    /// Completes "the step …", for one of which that does not hold.
    pub lack: &'static str,
    /// Whether the key may go on to a branch or an item that is one call of the step.
    pub is_per_call: bool,
}

pub struct Known<'a> {
    workflow: WorkflowName,
    pub step: &'a Step,
    /// Whether it stands in an undo or a `finally`, at any depth.
    pub is_cleanup: bool,
    /// The branches and items around it, from the outside in.
    around: Vec<Level<'a>>,
}

/// What can stand in one segment of an item path.
#[derive(Clone)]
enum Level<'a> {
    Branches(Vec<&'a str>),
    /// How many there are, if the list is spelled out.
    Items(Option<usize>),
}

pub struct Steps<'a>(Vec<Known<'a>>);

impl<'a> Steps<'a> {
    pub fn of(state: &'a State) -> Self {
        let mut steps = Self(Vec::new());
        for (name, definition) in state.runnables() {
            let bodies = definition.workflow().into_iter().flat_map(|workflow| workflow.nested());
            bodies.for_each(|body| steps.add(&name, body, false, &[]));
        }
        steps
    }

    fn add(&mut self, workflow: &WorkflowName, body: Nested<'a>, is_cleanup: bool, around: &[Level<'a>]) {
        let is_cleanup = is_cleanup || body.kind != BodyKind::Steps;
        for step in body.steps {
            self.0.push(Known { workflow: workflow.clone(), step, is_cleanup, around: around.to_vec() });
            for inner in step.nested() {
                let level = match (&step.action, inner.branch) {
                    (Action::Map(map), _) if inner.kind == BodyKind::Steps => Some(Level::of_map(map)),
                    (_, branch) => branch.map(|at| Level::Branches(vec![&*step.branches()[at].name])),
                };
                self.add(workflow, inner, is_cleanup, &Vec::from_iter(around.iter().cloned().chain(level)));
            }
        }
    }

    /// The wanted steps that `[namespace/workflow/]step[/branch or index…]` stands for. There is at least one.
    pub fn called(&self, key: &str, wanted: Wanted) -> Result<Vec<&'a Step>, String> {
        let segments: Vec<&str> = key.split('/').collect();
        // `a/b/c` can be a workflow's step, or a step's item.
        let readings = self.0.iter().flat_map(|known| known.items_in(&segments).map(move |item| (known, item)));
        let (fitting, others): (Vec<_>, Vec<_>) = readings.partition(|(known, _)| (wanted.holds)(known));
        let (mut steps, mut problem) = (Vec::new(), None);
        for (known, item) in fitting {
            match known.check_item(item, wanted.is_per_call) {
                Ok(()) => steps.push(known.step),
                Err(found) => _ = problem.get_or_insert(found),
            }
        }
        if !steps.is_empty() {
            return Ok(steps);
        }
        Err(problem.unwrap_or_else(|| match others.first() {
            Some((known, _)) => format!("the step {} {}{}", known.step.name, wanted.lack, self.inside(known, wanted)),
            None => format!("there is no step {key:?}{}", self.hint(&segments)),
        }))
    }

    /// A hint for a key that names a step in place of one inside it.
    fn inside(&self, outer: &Known, wanted: Wanted) -> String {
        let bodies = outer.step.nested().filter(|body| body.kind == BodyKind::Steps);
        let inner: Vec<&Step> = bodies.flat_map(|body| body.steps).collect();
        let is_inner = |known: &&Known| inner.iter().any(|step| std::ptr::eq(*step, known.step));
        let found = self.0.iter().filter(is_inner).find(|known| (wanted.holds)(known));
        found.map(|known| format!("; name a step inside it, such as {}", known.step.name)).unwrap_or_default()
    }

    fn hint(&self, segments: &[&str]) -> String {
        let full = |known: &Known| format!("{}/{}", known.workflow, known.step.name);
        let lacks_namespace = |known: &&Known| segments.starts_with(&[known.workflow.parts().1, &known.step.name]);
        if let Some(known) = self.0.iter().find(lacks_namespace) {
            return format!("; write the namespace too: {}", full(known));
        }
        let in_full: Vec<String> = self.0.iter().map(full).collect();
        let as_full = segments.get(..3).map(|it| suggestion(&it.join("/"), in_full.iter().map(String::as_str)));
        let as_short = || suggestion(segments[0], self.0.iter().map(|known| &*known.step.name));
        as_full.filter(|hint| !hint.is_empty()).unwrap_or_else(as_short)
    }
}

impl<'a> Known<'a> {
    /// What follows its name, for each way in which a key begins with that.
    fn items_in<'k>(&self, key: &'k [&'k str]) -> impl Iterator<Item = &'k [&'k str]> + use<'k> {
        let (namespace, workflow) = self.workflow.parts();
        let rest = |name: &[&str]| key.split_at_checked(name.len()).filter(|(it, _)| *it == name).map(|(_, rest)| rest);
        [rest(&[&self.step.name]), rest(&[namespace, workflow, &self.step.name])].into_iter().flatten()
    }

    /// That of its calls, if it makes one for each branch or item.
    fn own_level(&self) -> Option<Level<'a>> {
        let calling = self.step.branches().iter().filter(|branch| branch.task.call().is_some());
        let names: Vec<&str> = calling.map(|branch| &*branch.name).collect();
        match &self.step.action {
            Action::Map(map) => map.task.call().map(|_| Level::of_map(map)),
            _ => (!names.is_empty()).then_some(Level::Branches(names)),
        }
    }

    /// A path may stop short, and then stands for all that is inside.
    fn check_item(&self, item: &[&str], is_per_call: bool) -> Result<(), String> {
        let own = self.own_level().filter(|_| is_per_call);
        let levels: Vec<&Level> = self.around.iter().chain(&own).collect();
        let Some(wrong) = (0..item.len()).find(|&at| !levels.get(at).is_some_and(|level| level.has(item[at]))) else {
            return Ok(());
        };
        let (name, written) = (&self.step.name, item[..=wrong].join("/"));
        let longest = levels.iter().fold(name.to_string(), |key, level| key + "/" + &level.pattern());
        let hint = match levels.get(wrong) {
            None if self.step.fans_out() && !is_per_call => {
                return Err(format!("this is for the whole step; write {longest}"));
            }
            Some(Level::Branches(names)) => suggestion(item[wrong], names.iter().copied()),
            Some(Level::Items(Some(count))) => format!("; write an index below {count}"),
            _ => String::new(),
        };
        let hint = if hint.is_empty() { format!("; write {longest}") } else { hint };
        Err(format!("the step {name} has no branch or item {written:?}{hint}"))
    }
}

impl Level<'_> {
    fn of_map(map: &Map) -> Self {
        Self::Items(match &map.items {
            Items::Template(template) => template.outline().as_array().map(Vec::len),
            Items::Expr(_) => None,
        })
    }

    fn has(&self, segment: &str) -> bool {
        match self {
            Self::Branches(names) => names.contains(&segment),
            Self::Items(count) => segment
                .parse::<usize>()
                .is_ok_and(|index| index.to_string() == segment && count.is_none_or(|count| index < count)),
        }
    }

    fn pattern(&self) -> String {
        match self {
            Self::Branches(names) if names.len() == 1 => names[0].into(),
            Self::Branches(names) => format!("<{}>", names.join(" or ")),
            Self::Items(_) => "<index>".into(),
        }
    }
}
