//! Runs the type checker over drafts, and finds where in their files each finding stands.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::compiled::Compiled;
use super::diagnostic::{Diagnostics, Position, Report, SourceFile};
use super::resource::Declared;
use super::yaml::{self, Field, Node};
use super::{Draft, locate, outline};
use crate::model::{Definition, Kind, Limits};
use crate::types::{Apis, Checker, Finding, Mark, World};

fn whole(declared: &Declared) -> Option<&Definition> {
    declared.definition.as_deref().filter(|_| declared.is_whole)
}

/// A resource with an error is left out, since what is missing of it would draw false findings.
pub fn world<'d>(drafts: &[&'d Draft]) -> World<'d> {
    let mut world = World::default();
    for draft in drafts {
        for (_, declared) in draft.resources() {
            whole(declared).into_iter().for_each(|definition| world.add(&declared.key, definition, &draft.documents));
            let runs = declared.uses.iter().filter(|(key, _)| matches!(key.kind, Kind::Workflow | Kind::Handler));
            runs.filter(|_| declared.key.kind == Kind::Workflow).for_each(|(key, _)| world.add_child(key));
        }
    }
    world
}

pub fn apis(drafts: &[Draft]) -> Apis {
    world(&Vec::from_iter(drafts.iter().filter(|draft| !draft.documents.is_empty()))).into_apis()
}

/// Lets each draft's workflows go by the others' documents too.
pub fn check_together<'d>(drafts: impl IntoIterator<Item = &'d mut Draft>) {
    let drafts = Vec::from_iter(drafts);
    if drafts.len() > 1 {
        let found = check(&Vec::from_iter(drafts.iter().map(|draft| &**draft)));
        drafts.into_iter().zip(found).for_each(|(draft, found)| draft.types = found.into());
    }
}

/// The findings of each draft. A file is checked again only if it, or what it may rest on, has changed.
pub(super) fn check(drafts: &[&Draft]) -> Vec<Diagnostics> {
    let (world, mut hasher) = (world(drafts), DefaultHasher::new());
    for draft in drafts {
        draft.documents.iter().for_each(|(path, it)| (path, it.as_ref().map(|it| it.hash).ok()).hash(&mut hasher));
        for (_, declared) in draft.resources() {
            whole(declared).into_iter().for_each(|it| world.hash_if_shared(&declared.key, it, &mut hasher));
        }
    }
    let fingerprint = hasher.finish();
    world.checking(|checker| {
        let of_draft = |draft: &&Draft| {
            let mut found = Diagnostics::default();
            for file in &draft.files {
                let mut typed = file.typed.lock();
                typed.take_if(|(known, _)| *known != fingerprint);
                found.extend(typed.get_or_insert_with(|| (fingerprint, check_file(file, checker))).1.clone());
            }
            found
        };
        drafts.iter().map(of_draft).collect()
    })
}

fn check_file(file: &Compiled, checker: &Checker) -> Diagnostics {
    let mut report = Report::new(&file.source);
    // Few files have findings, so their nodes are not kept.
    let documents = std::cell::LazyCell::new(|| {
        // It has passed the real ones.
        let limits = Limits { max_file_bytes: usize::MAX, max_depth: usize::MAX, ..Limits::default() };
        yaml::parse(&mut Report::new(&file.source), &limits).unwrap_or_default()
    });
    let resources = std::cell::LazyCell::new(|| {
        let sections = documents.iter().flat_map(Node::fields);
        HashMap::<Position, &Field>::from_iter(sections.flat_map(|it| it.value.fields()).map(|it| (it.at, it)))
    });
    for declared in file.resources.iter().filter(|it| whole(it).is_some_and(|own| checker.knows(&it.key, own))) {
        let findings = checker.check(&declared.key);
        let Some(resource) = findings.first().map(|_| resources.get(&declared.at)) else { continue };
        let steps = resource.iter().flat_map(|it| outline::all_steps(&it.value));
        let steps = HashMap::from_iter(steps.filter_map(|step| Some((step.get("name")?.text()?, step))));
        for (position, finding) in findings.iter().enumerate() {
            let earlier = findings[..position].iter().filter(|it| *it == finding).count();
            let at = resource.map_or(declared.at, |it| place_of((finding, earlier), it, &steps, &file.source));
            let message = &finding.problem.message;
            if finding.problem.is_error { report.error(at, message) } else { report.warning(at, message) }
        }
    }
    report.found
}

/// `earlier` is how many findings before it are the same.
fn place_of(
    (finding, earlier): (&Finding, usize),
    resource: &Field,
    steps: &HashMap<&str, &Node>,
    source: &SourceFile,
) -> Position {
    let Finding { place, mark, .. } = finding;
    let step = place.step.and_then(|name| steps.get(name)).copied();
    let field = |key| outline::field_of(step.unwrap_or(&resource.value), place.part, key);
    let Some(field) = field(place.field) else {
        let nearest = ["url", "workflow", "connection", "name"].into_iter().find_map(field);
        return nearest.map_or(resource.at, |it| it.value.at);
    };
    match mark {
        Mark::Key(way) => locate::at_way(field, way, true, source),
        Mark::Value(way) => locate::at_way(field, way, false, source),
        Mark::Inside { expression, span } => locate::in_expression(&field.value, (expression, earlier), span, source),
        Mark::Word(word) => locate::in_address(&field.value, word, source),
    }
}
