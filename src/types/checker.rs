//! One pass over some workflows: what each gets from the resources around it, worked out once for all.

use std::cell::Cell;

use super::api::Api;
use super::document::split_pointer;
use super::finding::{Finding, Problem};
use super::flow::Flow;
use super::lookup::{Sought, operation_of};
use super::matching::Segment;
use super::memo::Memo;
use super::request::Request;
use super::schema::{Reader, Schema};
use super::select::{Listing, is_slip};
use super::shape::{Origin, Shapes, Type};
use super::variables::{self, Scope, cron_payload, envelope};
use super::world::World;
use crate::model::{Definition, EventTypes, Key, Kind, Method, Pointers, SourceType, Workflow};

/// Past so many children inside each other, an output is unknown.
const MAX_FAMILY_DEPTH: usize = 16;

pub struct Checker<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) reader: &'a Reader<'a>,
    outputs: Memo<Key, Type<'a>>,
    /// By the address of what a source lists for an event type.
    payloads: Memo<usize, Type<'a>>,
    /// By the address of the connection.
    operations: Memo<(usize, Method, Vec<Segment>), Sought<'a>>,
    /// By the address of a holder's shapes, which are kept so that no others come to have it.
    fields: Memo<(usize, &'a str), (Shapes<'a>, Option<Type<'a>>)>,
    depth: Cell<usize>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(world: &'a World<'a>, reader: &'a Reader<'a>) -> Self {
        let (outputs, payloads, operations, fields, depth) = Default::default();
        Self { world, reader, outputs, payloads, operations, fields, depth }
    }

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
        let Some(workflow) = self.workflow(key).filter(|_| self.depth.get() < MAX_FAMILY_DEPTH) else {
            return Type::Any;
        };
        self.outputs.get_or_break_circle(key.clone(), || {
            self.depth.set(self.depth.get() + 1);
            let scope = Scope { input: with_params(workflow, Type::Any), ..Scope::default() };
            let output = Flow::new(self, None).run(workflow, &scope);
            self.depth.set(self.depth.get() - 1);
            output
        })
    }

    pub(super) fn operation(&self, request: &Request<'a>, api: &'a Api) -> Sought<'a> {
        let path = request.path.iter().map(|(segment, _)| segment.clone()).collect();
        let look_up = || operation_of(request, api.document.routes(), api.root(self.reader));
        self.operations.get_or((std::ptr::from_ref(api).addr(), request.method, path), look_up)
    }

    /// The type of a field that is listed. A payload can have dozens of shapes, each with its own.
    pub(super) fn listed_field(&self, holder: &Type<'a>, name: &'a str) -> Option<Type<'a>> {
        let shapes = holder.shapes()?;
        let find = || Some(Listing::of(&shapes)).filter(|it| it.lists(name)).map(|it| it.type_of(name));
        if shapes.len() <= 2 {
            find()
        } else {
            self.fields.get_or((shapes.as_ptr().addr(), name), || (shapes.clone(), find())).1
        }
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
        let read = |Pointers(all): &Pointers| {
            let each = all.iter().map(|reference| {
                let (file, pointer) = split_pointer(reference);
                let document = documents.get(&file)?.as_ref().ok()?;
                let schemas = document.schemas_at(pointer).ok()?.into_iter();
                Some(Type::union(schemas.map(|node| Schema { reader, root: &document.json, node }.into())))
            });
            Type::union(each.map(Option::unwrap_or_default))
        };
        let described = |it: &Pointers| self.payloads.get_or(std::ptr::from_ref(it).addr(), || read(it));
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
