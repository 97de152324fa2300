//! Makes one result from what is saved of a step's branches, items or rounds.

use std::collections::BTreeSet;

use super::{Exit, Machine, Progress};
use crate::base::{Json, Node};
use crate::engine::results::{Saved, result_field};
use crate::model::{Action, Failure, OnItemFailure, Step};

fn read(machine: &mut Machine, step: &Step) -> Result<Saved, String> {
    let saved = Saved::read(machine.data.results.as_deref(), &machine.budget)?;
    if step.has_bodies() {
        saved.add_learnt_to(&mut machine.data.sensitive, &machine.budget)?;
    }
    saved.add_derived_to(&machine.derived).map(|()| saved)
}

/// For a step that ends without a result. What follows may still meet the sensitive values of its calls and bodies.
pub(super) fn learn_from_parts(machine: &mut Machine, step: &Step) -> Result<(), Failure> {
    if !machine.at.frame().has_results {
        return Ok(());
    }
    let saved = read(machine, step).map_err(Failure::data)?;
    if !saved.is_empty() && step.calls().next().is_some() && machine.at.is_sensitive_at(step) {
        let partial = write(machine, step, &saved).and_then(Json::from_text);
        partial.and_then(|partial| machine.hide(step, &partial)).map_err(Failure::data)?;
    }
    Ok(())
}

pub(super) fn gather<'a>(machine: &mut Machine, step: &Step) -> Progress<'a> {
    let text = read(machine, step).and_then(|saved| write(machine, step, &saved));
    Ok(Exit::Result(Some(text.and_then(Json::from_text).map_err(Failure::data)?)))
}

fn write(machine: &Machine, step: &Step, saved: &Saved) -> Result<String, String> {
    let (scope, mut text) = (machine.scope(), String::new());
    let goes_on = step.on_item_failure == OnItemFailure::Continue;
    match &step.action {
        Action::Map(map) => {
            let items = machine.data.map_items(&map.items, &scope)?.ok_or("the map has lost its items")?;
            if goes_on {
                let items = items.read(&machine.budget)?.items();
                return Ok(sorted(saved, step, items));
            }
            for item in 0..items.node().count().unwrap_or(0) {
                text.extend((item > 0).then_some(','));
                saved.write(step, item as u32, &mut text);
            }
            Ok(format!("[{text}]"))
        }
        Action::Parallel(branches) if goes_on => {
            let names = Json::of(&Vec::from_iter(branches.iter().map(|branch| &branch.name)));
            Ok(sorted(saved, step, names.node().items()))
        }
        Action::Parallel(branches) => {
            for (name, item) in BTreeSet::from_iter(branches.iter().map(|branch| &*branch.name).zip(0..)) {
                text.extend([if text.is_empty() { "" } else { "," }, &result_field(name, "")]);
                saved.write(step, item, &mut text);
            }
            Ok(format!("{{{text}}}"))
        }
        _ => {
            saved.write(step, 0, &mut text);
            Ok(text)
        }
    }
}

/// Those that have succeeded, and those that have failed.
fn sorted<'a>(saved: &Saved, step: &Step, items: impl Iterator<Item = Node<'a>>) -> String {
    let (mut succeeded, mut failed) = (String::new(), String::new());
    for (index, item) in (0..).zip(items) {
        let name = step.item_name(index);
        let error = saved.error_of(&name).filter(|_| saved.size_of(&name).is_none());
        let list = if error.is_some() { &mut failed } else { &mut succeeded };
        list.push_str(if list.is_empty() { r#"{"item":"# } else { r#",{"item":"# });
        item.write(list);
        list.push_str(if error.is_some() { r#","error":"# } else { r#","result":"# });
        match error {
            Some(error) => error.write(list),
            None => saved.write(step, index, list),
        }
        list.push('}');
    }
    format!(r#"{{"succeeded":[{succeeded}],"failed":[{failed}]}}"#)
}
