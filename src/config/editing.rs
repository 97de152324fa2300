//! The loader's parts, for a file that is being typed and is not loaded as a whole.

use std::sync::Arc;

pub use super::check_expr::is_bare_at;
use super::diagnostic::{Report, SourceFile};
use super::yaml::{self, Field, Node, Shape};
use super::{Loader, outline, resource};
use crate::lang::UrlTemplate;
use crate::model::{Definition, Key, Kind, Name, Resource, StepForm, StepType};

impl Loader {
    /// Its YAML documents with the tree's variables put in, if it can be read to its end.
    pub fn nodes_of(&self, source: &SourceFile) -> Option<Vec<Node>> {
        let (mut documents, mut budget) =
            (yaml::parse(&mut Report::new(source), &self.limits)?, self.limits.max_file_bytes);
        documents.iter_mut().try_for_each(|it| self.surroundings.vars.substitute(it, &mut budget)).ok()?;
        Some(documents)
    }

    /// As much of a resource as has no error, with stand-ins for what it cannot do without and has yet to get.
    pub fn declare(
        &self,
        source: &SourceFile,
        (kind, namespace): (Kind, &Name),
        mut field: Field,
    ) -> Option<(Key, Arc<Definition>)> {
        add_stand_ins(kind, &mut field.value);
        let declared = resource::declare(kind, field, namespace, &self.surroundings, &mut Report::new(source))?;
        let mut definition = declared.definition?;
        if let Resource::Workflow(form) = &definition.resource {
            let mut form = form.clone();
            form.steps.iter_mut().chain(&mut form.finally).for_each(make_whole);
            definition = Definition::new(Resource::Workflow(form));
        }
        Some((declared.key, definition))
    }
}

fn add_stand_ins(kind: Kind, resource: &mut Node) {
    fn add(holder: &mut Node, key: &str, shape: Shape) {
        if let (true, at, Shape::Map(fields)) =
            (holder.get(key).is_none_or(Node::is_null), holder.at, &mut holder.shape)
        {
            fields.retain(|field| field.key != key);
            fields.push(Field { key: key.into(), at, value: Node { at, shape } });
        }
    }
    let text = |text: &str| Shape::Scalar { text: text.into(), plain: false };
    let needed = match kind {
        Kind::Workflow => vec![("steps", Shape::List(Vec::new()))],
        Kind::Handler if resource.get("connection").is_some() => vec![("source", text("_"))],
        Kind::Handler => vec![("source", text("_")), ("url", text("https://_"))],
        Kind::Hook => vec![("on", text("*")), ("workflow", text("_")), ("principal", text("_"))],
        _ => Vec::new(),
    };
    needed.into_iter().for_each(|(key, shape)| add(resource, key, shape));
    outline::visit_mut(resource, &mut |step| {
        if let Some(Node { shape: Shape::List(choices), .. }) = step.get_mut("choices") {
            choices.iter_mut().for_each(|choice| add(choice, "goto", text("_")));
        }
    });
}

/// A step that lacks more than a call's address or a map's items becomes a `pass`.
fn make_whole(step: &mut StepForm) {
    let of_branches = step.branches.iter_mut().flat_map(|branch| &mut branch.steps);
    step.steps.iter_mut().chain(&mut step.finally).chain(&mut step.undo).chain(of_branches).for_each(make_whole);
    if step.lower().is_none() && step.steps.is_empty() {
        step.url.get_or_insert_with(UrlTemplate::default);
    }
    step.items_path = step.items_path.take().or_else(|| "dyn([])".parse().ok());
    if step.lower().is_none() {
        step.r#type = StepType::Pass;
    }
}
