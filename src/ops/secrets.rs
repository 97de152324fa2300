//! Secrets: those that commands set, and what must hold for those of a tree.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Page, Paging, Removal, Service};
use crate::base::{Error, Result, Time};
use crate::config::{Diagnostic, Diagnostics, Draft};
use crate::lang::SecretRef;
use crate::model::sops::LONGEST_SECRET;
use crate::model::{Key, Kind, Permission, State};
use crate::plan::Change;
use crate::runtime::{SecretSource, Snapshot, read_age_key};
use crate::store::StoredSecret;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    #[schemars(length(min = 1))]
    pub value: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Secret")]
pub struct SecretView {
    pub name: String,
    /// Where its value comes from. Null if it is not set.
    pub source: Option<SecretSource>,
    /// Set for one in the store.
    pub updated_by: Option<String>,
    pub updated_at: Option<Time>,
    /// The resources that name it.
    pub used_by: BTreeSet<Key>,
    /// Whether it is not set, and one of those has no default for it.
    pub missing: bool,
}

/// Every secret that is set or used.
fn views(snapshot: &Snapshot, stored: Vec<StoredSecret>) -> BTreeMap<String, SecretView> {
    fn view<'a>(all: &'a mut BTreeMap<String, SecretView>, name: &str) -> &'a mut SecretView {
        all.entry(name.into()).or_insert_with(|| SecretView { name: name.into(), ..SecretView::default() })
    }
    let mut all = BTreeMap::new();
    snapshot.secrets.sources().for_each(|(name, source)| view(&mut all, name).source = Some(source));
    // They are listed even if their key is lost.
    for StoredSecret { name, updated_by, updated_at, .. } in stored {
        let view = view(&mut all, &name);
        (view.source, view.updated_by, view.updated_at) =
            (Some(SecretSource::Store), Some(updated_by), Some(updated_at));
    }
    for (key, entry) in &snapshot.state().entries {
        for SecretRef { name, default } in entry.definition.secrets() {
            let view = view(&mut all, name);
            view.used_by.insert(key.clone());
            view.missing |= view.source.is_none() && default.is_none();
        }
    }
    all
}

/// Why each of these has no value that has none.
pub(super) fn lacking_secrets<'a>(snapshot: &Snapshot, secrets: impl Iterator<Item = &'a SecretRef>) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(secrets.filter_map(|secret| snapshot.secrets.value_of(secret).err())))
}

/// Of the resources of `declared`, which is all of `state` or one tree of it.
pub(super) fn unset_secrets(snapshot: &Snapshot, declared: &State, state: &State) -> Vec<Diagnostic> {
    if let Some(locked) = &snapshot.secrets.locked {
        return vec![Diagnostic::new(&locked.message)];
    }
    let mut first_users = BTreeMap::new();
    for (key, entry) in &declared.entries {
        let others = entry.definition.secrets().filter(|secret| state.named(Kind::Secret, &secret.name).is_none());
        for problem in others.filter_map(|secret| snapshot.secrets.lack_beside_tree(secret)) {
            first_users.entry((problem, &entry.tree)).or_insert(key);
        }
    }
    first_users.into_iter().map(|((problem, _), key)| Diagnostic::about(key, problem)).collect()
}

impl Service {
    pub fn secrets(&self, caller: &Caller, paging: &Paging) -> Result<Page<SecretView>> {
        self.require_in_person(caller, [Permission::everything()], "list secrets")?;
        let views = views(&self.snapshot(), self.store.read(|tx| tx.secrets())?);
        Ok(paging.of_sorted(views.into_values(), |secret| secret.name.clone()))
    }

    pub fn set_secret(&self, caller: &Caller, name: String, NewSecret { value }: NewSecret) -> Result<SecretView> {
        self.require_in_person(
            caller,
            [self.snapshot().state().right_to_set(&name)],
            format_args!("set the secret {name}"),
        )?;
        if !SecretRef::is_name(&name) {
            return Err(Error::invalid(format!("{name:?} is not a valid name; use ASCII letters, digits, _, - and .")));
        }
        if !(1..=LONGEST_SECRET).contains(&value.len()) {
            return Err(Error::invalid(format!(
                "a secret is from 1 to {LONGEST_SECRET} bytes long, and this has {}",
                value.len()
            )));
        }
        let (updated_by, wanted) = (caller.actor.to_string(), name.clone());
        let stored = self.writer.write(move |work| work.set_secret(&name, &value, updated_by.clone())).wait()?;
        let view = views(&self.snapshot(), vec![stored]).remove(&wanted).unwrap_or_default();
        let may_read_config = caller.actor.holds(&Permission::sync("read"));
        Ok(SecretView { used_by: if may_read_config { view.used_by } else { BTreeSet::new() }, ..view })
    }

    pub fn delete_secret(&self, caller: &Caller, name: String) -> Result<Removal> {
        self.require_in_person(
            caller,
            [self.snapshot().state().right_to_set(&name)],
            format_args!("delete the secret {name}"),
        )?;
        let removal = Removal { name: name.clone(), deleted: true };
        self.writer.write(move |work| work.delete_secret(&name)).wait()?;
        // A tree that declares it may have waited for this. If no daemon is syncing, there is nobody to tell.
        drop(self.wake_sync(None, false));
        Ok(removal)
    }

    /// Which secrets of a tree would be unset in `target`, and which of its own cannot be taken.
    pub(super) fn check_secrets(
        &self,
        snapshot: &Snapshot,
        draft: &Draft,
        (target, changes): (&State, &[Change]),
        only_plan: bool,
    ) -> Result<Diagnostics> {
        let mut found = Diagnostics { errors: Vec::new(), warnings: unset_secrets(snapshot, &draft.state, target) };
        let changed =
            Vec::from_iter(changes.iter().filter(|it| it.key.kind == Kind::Secret && it.tree() == draft.tree));
        let first = draft.state.of_kind(Kind::Secret).next().map(|(key, _)| key);
        if !draft.has_files() || first.is_none() && changed.is_empty() {
            return Ok(found);
        }
        for StoredSecret { name, .. } in self.store.read(|tx| tx.secrets())? {
            let key = Key::new(Kind::Secret, &name);
            let problem =
                format!("it is in the store too; to take it from the tree, run `hookwright secret delete {name}`");
            found.errors.extend(draft.state.get(&key).map(|_| Diagnostic::about(&key, problem)));
        }
        let mut age_key = match read_age_key(self.settings.secrets.age_key_file.as_deref()) {
            Ok(key) => key,
            Err(problem) => {
                let about = changed.iter().find(|it| it.after.is_some()).map(|it| &it.key).or(first);
                let finding = about.filter(|_| !changed.is_empty()).map(|key| Diagnostic::about(key, problem));
                match only_plan {
                    false => found.errors.extend(finding),
                    true => found.warnings.extend(finding.filter(|_| self.public_url.is_some())),
                }
                return Ok(found);
            }
        };
        let mut faults = draft.verify_secrets(&mut age_key);
        if faults.is_empty() {
            // Those that `export` has written stand in no SOPS file.
            let new = changed.iter().filter_map(|it| Some((&it.key, it.after.as_ref()?.entry.definition.secret()?)));
            faults.extend(
                new.filter_map(|(key, it)| Some(Diagnostic::about(key, age_key.decrypt(&key.name, it).err()?))),
            );
        }
        found.errors.extend(faults);
        Ok(found)
    }
}
