//! What a workflow's types come from: the resources around it, and the documents that those name.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::api::{Api, Apis};
use super::document::{Documents, split_pointer};
use super::finding::{Finding, Place, Problem};
use super::flow::Flow;
use super::inquiry::{Choice, Inquiry, Question};
use super::schema::{Reader, Schema};
use super::select::{Listing, is_slip};
use super::shape::{Origin, Type};
use super::variables::{self, Scope, cron_payload, envelope};
use crate::model::{Definition, EventTypes, Key, Kind, Pointers, SourceType, Workflow};

/// Past so many children inside each other, an output is unknown.
const MAX_FAMILY_DEPTH: usize = 16;

#[derive(Default)]
pub struct World<'w> {
    resources: HashMap<&'w Key, (&'w Definition, &'w Documents)>,
    apis: Apis,
    hooked: HashSet<Key>,
    children: HashSet<&'w Key>,
}

/// One pass over some workflows, which keeps what it has read.
pub struct Checker<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) reader: &'a Reader<'a>,
    outputs: RefCell<HashMap<Key, Type<'a>>>,
    depth: Cell<usize>,
}

impl<'w> World<'w> {
    /// `documents` are those of its tree.
    pub fn add(&mut self, key: &'w Key, definition: &'w Definition, documents: &'w Documents) {
        self.resources.insert(key, (definition, documents));
        self.hooked.extend(definition.hook().map(|hook| Key::runnable(&hook.workflow)));
        if let Some(connection) = definition.connection()
            && let Some(Ok(document)) = connection.openapi.as_ref().and_then(|it| documents.get(&split_pointer(it).0))
        {
            self.apis
                .insert(key.name.to_string(), Api { connection: connection.clone(), document: Arc::clone(document) });
        }
    }

    /// For one that some workflow runs.
    pub fn add_child(&mut self, key: &'w Key) {
        self.children.insert(key);
    }

    /// Adds all of a resource that the findings about others can rest on.
    pub fn hash_if_shared(&self, key: &Key, definition: &Definition, hasher: &mut impl Hasher) {
        definition.hook().iter().for_each(|hook| (*hook.workflow).hash(hasher));
        if matches!(key.kind, Kind::Source | Kind::Connection) || self.children.contains(key) {
            let (openapi, payloads) =
                (definition.connection().map(|it| &it.openapi), definition.source().map(|it| &it.payloads));
            (key, &definition.hash, openapi, payloads).hash(hasher);
        }
        // Only one of the two is checked.
        self.resources
            .get(key)
            .filter(|(known, _)| !std::ptr::eq(*known, definition))
            .iter()
            .for_each(|_| key.hash(hasher));
    }

    pub fn into_apis(self) -> Apis {
        self.apis
    }

    pub fn checking<T>(&self, work: impl for<'a> FnOnce(&Checker<'a>) -> T) -> T {
        let reader = Reader::default();
        work(&Checker { world: self, reader: &reader, outputs: RefCell::default(), depth: Cell::new(0) })
    }

    /// What could stand at a place in a resource, which need not be as this world has it.
    pub fn ask(&self, (key, definition): (&Key, &Definition), place: Place, question: &Question) -> Vec<Choice> {
        let reader = Reader::default();
        let checker = Checker { world: self, reader: &reader, outputs: RefCell::default(), depth: Cell::new(0) };
        let mut flow = Flow::new(&checker, Some(Inquiry { place, question, answer: None }));
        flow.resource(key, definition);
        flow.inquiry.and_then(|it| it.answer).unwrap_or_default()
    }
}

impl<'a> Checker<'a> {
    /// It knows only one of two that have the same name.
    pub fn knows(&self, key: &Key, definition: &Definition) -> bool {
        self.world.resources.get(key).is_some_and(|(known, _)| std::ptr::eq(*known, definition))
    }

    pub fn check(&self, key: &Key) -> Vec<Finding<'a>> {
        let mut flow = Flow::new(self, None);
        if let Some((definition, _)) = self.world.resources.get(key) {
            flow.resource(key, definition);
        }
        flow.found
    }

    pub(super) fn api(&self, connection: &str) -> Option<&'a Api> {
        self.world.apis.get(connection)
    }

    pub(super) fn workflow(&self, key: &Key) -> Option<&'a Workflow> {
        Some(self.world.resources.get(key)?.0.workflow()?)
    }

    /// That of a child, whatever it is given.
    pub(super) fn output(&self, key: &Key) -> Type<'a> {
        if let Some(known) = self.outputs.borrow().get(key) {
            return known.clone();
        }
        let Some(workflow) = self.workflow(key).filter(|_| self.depth.get() < MAX_FAMILY_DEPTH) else {
            return Type::Any;
        };
        self.outputs.borrow_mut().insert(key.clone(), Type::Any);
        self.depth.set(self.depth.get() + 1);
        let output =
            Flow::new(self, None).run(workflow, &Scope { input: with_params(workflow, Type::Any), ..Scope::default() });
        self.depth.set(self.depth.get() - 1);
        self.outputs.borrow_mut().insert(key.clone(), output.clone());
        output
    }

    /// What the workflow's source sends it, and what its runs start with, whatever starts them.
    pub(super) fn inputs(&self, key: &Key, workflow: &'a Workflow) -> [Type<'a>; 2] {
        let event = workflow.source.as_ref().map(|source| self.payload(source, &workflow.events));
        let others =
            [self.world.hooked.contains(key).then(envelope), self.world.children.contains(key).then_some(Type::Any)];
        let all = Type::union(event.iter().cloned().chain(others.into_iter().flatten()));
        [event.unwrap_or_default(), with_params(workflow, all)]
    }

    /// Each of these types that has no schema, and is a slip away from one that has.
    pub(super) fn doubtful_events(&self, source: &str, events: &EventTypes) -> Vec<Problem> {
        let found = self.world.resources.get(&Key::new(Kind::Source, source)).and_then(|(it, _)| it.source());
        let listed = || found.iter().flat_map(|it| it.payloads.keys());
        let others = events
            .patterns()
            .filter(|it| !listed().any(|own| EventTypes::covers(own, it) || EventTypes::covers(it, own)));
        let each = others.filter_map(|it| Some((it, listed().find(|own| is_slip(it, own))?)));
        each.map(|(it, meant)| {
            Problem::new(false, format!("{source} has no payload for {it:?}; did you mean {meant:?}?"))
        })
        .collect()
    }

    pub(super) fn payload(&self, source: &str, events: &EventTypes) -> Type<'a> {
        let found = self.world.resources.get(&Key::new(Kind::Source, source));
        let Some((source, documents)) = found.and_then(|(it, documents)| Some((it.source()?, *documents))) else {
            return Type::Any;
        };
        if source.r#type == SourceType::Cron {
            return cron_payload();
        }
        let reader = self.reader;
        let contract =
            source.schema.as_ref().map(|it| Schema { reader, root: it.json(), node: it.json().node() }.into());
        let described = |Pointers(all): &Pointers| {
            let each = all.iter().map(|reference| {
                let (file, pointer) = split_pointer(reference);
                let document = documents.get(&file)?.as_ref().ok()?;
                let schemas = document.schemas_at(pointer).ok()?.into_iter();
                Some(Type::union(schemas.map(|node| Schema { reader, root: &document.json, node }.into())))
            });
            Type::union(each.map(Option::unwrap_or_default))
        };
        Type::union(events.patterns().flat_map(|pattern| {
            let covering = source.payloads.iter().filter(|(own, _)| EventTypes::covers(own, pattern));
            let nearest = covering.max_by_key(|(own, _)| (*own == pattern, own.len())).map(|(_, it)| described(it));
            let inside = source.payloads.iter().filter(|(own, _)| *own != pattern && EventTypes::covers(pattern, own));
            Vec::from_iter(
                inside.map(|(_, it)| described(it)).chain([nearest.or(contract.clone()).unwrap_or_default()]),
            )
        }))
    }
}

/// An input may have more than its `params`. Where a document describes one of them too, that says more.
fn with_params<'a>(workflow: &'a Workflow, input: Type<'a>) -> Type<'a> {
    let (shapes, params) = (input.shapes().unwrap_or_default(), variables::params(&workflow.params, Origin::Tree));
    let listed = Listing::of(&shapes);
    let own = workflow.params.iter().filter(|it| !listed.lists(&it.name));
    let own = Vec::from_iter(own.map(|it| (&*it.name, params.fields[&*it.name].clone())));
    if own.is_empty() { input } else { input.with_fields(&own) }
}
