//! Values that have been replaced, which a backend may yet echo to an older run.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Vault, Work};
use crate::base::{Id, Result, is_default};
use crate::store::Tx;

const REMEMBERED: &str = "remembered_secrets";

/// A value that is kept only so that it can be redacted.
#[derive(Serialize, Deserialize)]
pub(super) struct Remembered {
    pub name: String,
    /// Under the store's key, or for one of the tree, its definition.
    pub sealed: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_of_tree: bool,
    /// The runs before this id may have sent it. `None` while a variable or a file still gives it.
    until: Option<Id>,
}

pub(super) fn remembered(tx: &mut Tx) -> Result<Vec<Remembered>> {
    tx.meta(REMEMBERED).map(Option::unwrap_or_default)
}

/// Variables and files can change while no daemon runs, so each daemon leaves their values for the next. It makes a
/// key file for that if it may, which is while nothing stored needs another key.
pub(super) fn remember_outside(
    tx: &mut Tx,
    vault: &Vault,
    mut new: HashMap<String, String>,
    next_id: Id,
) -> Result<()> {
    let (mut all, mut has_changed) = (remembered(tx)?, false);
    for old in all.iter_mut().filter(|it| it.until.is_none()) {
        if new.get(&old.name).is_some_and(|value| vault.unseal(&old.name, &old.sealed).as_ref() == Some(value)) {
            new.remove(&old.name);
        } else {
            (old.until, has_changed) = (Some(next_id), true);
        }
    }
    let may_create_key = !tx.has_sealed_values()?;
    for (name, value) in new {
        if let Ok(sealed) = vault.seal(&name, &value, may_create_key) {
            all.push(Remembered { name, sealed, is_of_tree: false, until: None });
            has_changed = true;
        }
    }
    if has_changed { tx.set_meta(REMEMBERED, &all) } else { Ok(()) }
}

impl Work<'_> {
    /// Each is a name and what was sealed.
    pub(super) fn remember(
        &mut self,
        replaced: impl IntoIterator<Item = (String, String)>,
        is_of_tree: bool,
    ) -> Result<()> {
        let (mut all, until) = (remembered(&mut self.tx)?, Some(self.new_id()));
        let before = all.len();
        all.extend(replaced.into_iter().map(|(name, sealed)| Remembered { name, sealed, is_of_tree, until }));
        if all.len() > before { self.keep_those_needed(all) } else { Ok(()) }
    }

    pub(super) fn forget_former_secrets(&mut self) -> Result<()> {
        let all = remembered(&mut self.tx)?;
        if all.iter().any(|it| it.until.is_some()) { self.keep_those_needed(all) } else { Ok(()) }
    }

    fn keep_those_needed(&mut self, mut all: Vec<Remembered>) -> Result<()> {
        let oldest = self.tx.oldest_unfinished_run()?.unwrap_or(Id::MAX);
        all.retain(|it| it.until.is_none_or(|until| oldest < until));
        self.tx.set_meta(REMEMBERED, &all)
    }
}
