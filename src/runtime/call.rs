//! What a run has done away from the writer once its transaction has committed: an attempt at a call, or a move.

use super::Permit;
use super::slots::Slot;
use crate::base::{Id, Result, Time};
use crate::calls::Attempt;
use crate::engine::{self, CallEnd, Context, Evaluated, World};
use crate::store::{Provenance, StoredCall};

pub struct Call {
    pub stored: StoredCall,
    pub attempt: Attempt,
    /// For its first request, under a rate limit.
    pub permit: Option<Permit>,
    /// Set if it is to have an identity token.
    pub(super) provenance: Option<Provenance>,
    /// For a child that the move may start, or for the attempt's record.
    pub(super) spare_id: Id,
    /// Held until the outcome is being saved, which bounds how many calls a crash can repeat.
    pub(super) slot: parking_lot::Mutex<Option<Slot>>,
}

#[derive(Clone)]
pub enum End {
    Answered(CallEnd),
    Evaluated(Box<Evaluated>),
}

impl Call {
    pub fn is_evaluation(&self) -> bool {
        self.attempt.at.frame().is_evaluating
    }

    pub fn evaluate(&self, context: Context, now: Time) -> Result<End> {
        let Attempt { at, data, workflow, .. } = &self.attempt;
        let mut world = World { context, now, new_id: &mut || self.spare_id, fuel: &mut 1 };
        engine::evaluate(at.clone(), data.clone(), workflow, &mut world).map(|it| End::Evaluated(it.into()))
    }
}

impl End {
    /// About how many bytes saving it can take.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Answered(end) => end.size(),
            Self::Evaluated(evaluated) => evaluated.size(),
        }
    }
}
