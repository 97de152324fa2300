//! What a workflow's types come from: the resources around it, and the documents that those name.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::api::{Api, Apis};
use super::checker::Checker;
use super::document::{Documents, split_pointer};
use super::finding::Place;
use super::flow::Flow;
use super::inquiry::{Choice, Inquiry, Question};
use super::schema::Reader;
use crate::model::{Definition, Key, Kind};

#[derive(Default)]
pub struct World<'w> {
    pub(super) resources: HashMap<&'w Key, (&'w Definition, &'w Documents)>,
    pub(super) apis: Apis,
    pub(super) hooked: HashSet<Key>,
    pub(super) children: HashSet<&'w Key>,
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
        work(&Checker::new(self, &reader))
    }

    /// What could stand at a place in a resource, which need not be as this world has it.
    pub fn ask(&self, (key, definition): (&Key, &Definition), place: Place, question: &Question) -> Vec<Choice> {
        let reader = Reader::default();
        let checker = Checker::new(self, &reader);
        let mut flow = Flow::new(&checker, Some(Inquiry { place, question, answer: None }));
        flow.resource(key, definition);
        flow.inquiry.and_then(|it| it.answer).unwrap_or_default()
    }
}
