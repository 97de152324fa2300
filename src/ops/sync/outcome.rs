//! Writing down what a sync came to: the tree that it applies, or why it applies nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::config::{Diagnostic, Diagnostics, Loaded};
use crate::model::{Actor, OWNER, State, SyncOutcome};
use crate::ops::caller::record_refusal;
use crate::ops::trees::Landing;
use crate::ops::{Caller, Proposal, Report, Service, SyncRecord};
use crate::plan::plan;
use crate::plan::walk::Signers;
use crate::tree::SourceId;

/// On whose word a synced tree is applied.
pub enum Authority {
    /// This subject must hold what the changes need.
    Subject(String),
    /// At this revision, the signers of the commits were found to hold all that is needed.
    Signers { revision: u64, signers: Signers },
}

/// A sync that did not get through.
#[derive(Clone)]
pub struct SyncFailure {
    pub outcome: SyncOutcome,
    pub commit: Option<String>,
    pub problems: Vec<Diagnostic>,
    /// These are recorded only the first time.
    pub refusals: Vec<RefusedChange>,
}

/// Part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedChange {
    pub signer: String,
    pub action: String,
    pub missing: Vec<String>,
}

impl SyncFailure {
    pub fn new(outcome: SyncOutcome, commit: Option<&str>, problems: Vec<Diagnostic>) -> Self {
        Self { outcome, commit: commit.map(Into::into), problems, refusals: Vec::new() }
    }
}

impl SyncRecord {
    /// A sync's finding is void if someone paused, or applied a tree by hand, after it `began`.
    fn check_still(&self, began: &Self) -> Result<()> {
        let is_still = self.pause.is_none() && self.applied == began.applied && self.base_commit == began.base_commit;
        if is_still { Ok(()) } else { Err(overtaken()) }
    }
}

fn overtaken() -> Error {
    Error::conflict("the store changed during the sync")
}

impl Service {
    /// Applies what the sync loop has read. `began` is the record from which it started.
    pub fn apply_synced(
        &self,
        began: &SyncRecord,
        (source, commit): (&SourceId, Option<&str>),
        (loaded, tree, submodules): (&Loaded, &State, &[String]),
        authority: &Authority,
    ) -> Result<Report> {
        if let Some(error) = began.check_submodules(submodules, self.snapshot().state(), tree) {
            return Ok(Report::unloadable(Diagnostics { errors: vec![error], warnings: Vec::new() }));
        }
        let actor = match authority {
            Authority::Subject(subject) if subject != OWNER => {
                Actor { via: Some(OWNER.into()), ..Actor::nobody(subject) }
            }
            _ => Actor::nobody(OWNER),
        };
        let by = match authority {
            Authority::Subject(_) => actor.to_string(),
            Authority::Signers { signers, .. } => Vec::from_iter(signers.all.iter().map(String::as_str)).join(", "),
        };
        let (began, landing) =
            (began.clone(), Landing::new(source, commit.map(Into::into), (loaded, submodules), by.clone()));
        let proposal = Proposal {
            source: source.to_string(),
            commit: commit.map(Into::into),
            loaded: Some(loaded),
            on_behalf_of: Some(by),
            afterwards: Some(Arc::new(move |work, made| {
                SyncRecord::update(work, |record, work| {
                    record.check_still(&began)?;
                    landing.note(record, made, work);
                    record.unapplied_heads.clear();
                    Ok(())
                })
            })),
            ..Proposal::default()
        };
        self.enact(&Caller::internal(actor), &proposal, |catalog, caller| {
            let mut plan = plan(&catalog.state, catalog.state.with_tree(tree), &caller.actor);
            match authority {
                Authority::Signers { revision, .. } if *revision != catalog.revision => return Err(overtaken()),
                Authority::Signers { signers, .. } => plan.changes.iter_mut().for_each(|change| {
                    change.judged_as = signers.by_resource.get(&change.key).cloned().unwrap_or_default();
                }),
                Authority::Subject(_) => {}
            }
            Ok(plan)
        })
    }

    pub fn note_failure(&self, began: &SyncRecord, failure: &SyncFailure) -> Result<()> {
        let (began, failure) = (began.clone(), failure.clone());
        let written = self.writer.write(move |work| {
            SyncRecord::update(work, |record, work| {
                record.check_still(&began)?;
                let news = record.note_failure(&failure, work);
                news.iter().try_for_each(|it| record_refusal(work, &it.signer, &it.action, &it.missing))
            })
        });
        written.wait()
    }
}
