//! `pass`: calls nothing, and has its `input` as its result.

use super::{Exit, Machine, Progress};
use crate::lang::Template;
use crate::model::{Failure, Sensitivity, Step};

pub(super) fn start<'a>(machine: &mut Machine, step: &Step, input: Option<&Template>) -> Progress<'a> {
    let result = machine.render(input, &machine.data.payload)?;
    // What else it has computed from the parts that turn out to be sensitive is sensitive too.
    if matches!(step.sensitive, Sensitivity::Parts(_)) {
        machine.learn_from(step, &result).map_err(Failure::data)?;
        machine.render(input, &machine.data.payload)?;
    }
    Ok(Exit::Result(Some(result)))
}
