//! What the steps of a body may do and name, by the bodies that stand around it.

use std::collections::HashSet;
use std::rc::Rc;

use super::yaml::Node;
use crate::model::BodyKind;

#[derive(Clone, Default)]
pub(super) struct Nesting<'a> {
    /// How many bodies there are, the workflow's own not counted.
    pub depth: usize,
    pub has_item: bool,
    /// The `as` of each map.
    pub aliases: Vec<&'a str>,
    pub has_outcome: bool,
    /// Whether one of them is an `undo` or a `finally`.
    pub is_cleanup: bool,
    /// The callback steps of each that can still take a callback.
    callbacks: Vec<(BodyKind, Rc<HashSet<String>>)>,
}

impl<'a> Nesting<'a> {
    /// That of the workflow's own steps.
    pub fn outermost(steps: &[Node]) -> Self {
        Self { depth: 0, ..Self::default().inside(BodyKind::Steps, steps) }
    }

    /// That of a body of a step that is nested so.
    pub fn inside(&self, kind: BodyKind, steps: &[Node]) -> Self {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        if kind != BodyKind::Steps {
            inner.is_cleanup = true;
            inner.has_outcome |= kind == BodyKind::Finally;
            inner.callbacks.retain(|(kind, _)| *kind != BodyKind::Steps);
        }
        let names = steps.iter().filter(|step| is_callback(step)).filter_map(|step| step.get("name")?.text());
        inner.callbacks.push((kind, Rc::new(names.map(Into::into).collect())));
        inner
    }

    /// That of the call or the steps of a map that is nested so.
    pub fn for_item(&self, alias: Option<&'a str>) -> Self {
        let mut inner = Self { has_item: true, ..self.clone() };
        inner.aliases.extend(alias);
        inner
    }

    pub fn has_callback(&self, name: &str) -> bool {
        self.callbacks.iter().any(|(_, names)| names.contains(name))
    }
}

pub(super) fn is_callback(step: &Node) -> bool {
    step.get("type").and_then(Node::text) == Some("callback")
}
