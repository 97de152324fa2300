//! `graph`.

use std::path::Path;

use super::args::Surroundings;
use super::screen::print_raw;
use super::{Context, Exit, offline, plan_view, print_json};
use crate::base::{Error, Result};
use crate::config::Diagnostic;
use crate::config::graph::{Chart, Flow};
use crate::model::WorkflowName;
use crate::rehearsal::find_workflow;
use crate::tree::Address;

pub fn graph(
    context: &mut Context,
    dir: &Path,
    paths: &[String],
    around: &Surroundings,
    workflow: Option<WorkflowName>,
) -> Result<Exit> {
    let loaded = offline::load(context, &Address::folder(dir, paths), around)?.loaded;
    let Some(state) = loaded.state else {
        plan_view::findings(&loaded.diagnostics.errors, &[]).to_stderr();
        return Ok(Exit::Failure);
    };
    let chart = match workflow {
        None => Chart::of_tree(&state),
        Some(name) => {
            // The argument's parser has put `default/` before a bare name.
            let written = name.strip_prefix("default/").unwrap_or(&name);
            Chart::of_flow(&Flow::of(find_workflow(&state, written).map_err(Error::not_found)?.1))
        }
    };
    if let Some(limit) = chart.excess() {
        let message = format!("by default Mermaid draws at most {limit}; raise that, or draw a part of the tree");
        plan_view::findings(&[], &[Diagnostic::new(message)]).to_stderr();
    }
    if context.wants_json() {
        return Ok(print_json(&serde_json::json!({"mermaid": chart.mermaid()})));
    }
    print_raw(&chart.mermaid());
    Ok(Exit::Success)
}
