//! `choice`: the first condition that holds picks the next step.

use super::{Exit, Machine, Progress};
use crate::model::{Choice, Failure, Name};

pub(super) fn choose<'a>(machine: &Machine, choices: &'a [Choice], default: Option<&'a Name>) -> Progress<'a> {
    for choice in choices {
        if choice.when.holds(&machine.scope()).map_err(Failure::data)? {
            return Ok(Exit::Jump(&choice.goto));
        }
    }
    default.map(Exit::Jump).ok_or_else(|| Failure::data("no choice matched, and there is no default"))
}
