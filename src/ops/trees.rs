//! Planning and applying a whole tree: one that is uploaded, or the daemon's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::offers::{Authority, NoteByHand, Offer, Offers};
use super::{Basis, Caller, Proposal, Report, Service, SyncRecord, git_access};
use crate::base::{Duration, Error, Result};
use crate::config::{self, Diagnostic, Diagnostics, Draft, Files, Loader};
use crate::model::{Permission, State, TreeName, is_within};
use crate::tree::git::is_commit_id;
use crate::tree::{Address, Place, SourceError, SourceId, Tree};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApplyOptions {
    /// Only plan.
    pub dry_run: bool,
    pub allow_mass_delete: bool,
    /// The `basis` of a plan. The apply is refused as stale unless it would do exactly that plan.
    pub expect: Option<Basis>,
}

/// A tree that the client has read.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// Each file's bytes in base64, by path.
    pub files: BTreeMap<String, String>,
    /// The commit that it is. Only someone who holds `*` is believed.
    pub commit: Option<String>,
    /// Whether that commit does not descend from the last applied one.
    #[serde(default)]
    pub rewrites_history: bool,
    /// The paths of the submodules that were not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<String>,
}

impl Upload {
    pub fn new(Tree { files, submodules, commit, rewrites_history, .. }: Tree) -> Self {
        let files = files.iter().filter(|(path, _)| !config::is_test_file(path));
        Self {
            files: files.map(|(path, bytes)| (path.clone(), BASE64_STANDARD.encode(bytes))).collect(),
            commit,
            rewrites_history,
            submodules,
        }
    }

    fn files(&self) -> Result<Files> {
        let decode = |(path, text): (&String, &String)| match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Ok((path.clone(), bytes.into())),
            Err(error) => Err(Error::invalid(format!("the file {path:?} is not base64: {error}"))),
        };
        self.files.iter().map(decode).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TreeRequest {
    pub source: SourceId,
    /// The one tree that the source is for. Without it, that is the root with the trees that lie in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeName>,
    /// Needed for any source but the daemon's own. No caller can make the daemon fetch a URL or read a folder.
    #[serde(default)]
    pub upload: Option<Upload>,
    /// The commit of the daemon's own source to take, if not the one that the ref now names.
    #[serde(default)]
    pub commit: Option<String>,
    #[serde(default)]
    pub options: ApplyOptions,
    /// End the pause in the same transaction.
    #[serde(default)]
    pub resume: bool,
    /// Match the stored events of this period against the old and the new config, and play its finished runs on the new.
    #[serde(default)]
    pub replay: Option<Duration>,
}

impl Service {
    pub fn plan_tree(&self, caller: &Caller, mut request: TreeRequest) -> Result<Report> {
        request.options.dry_run = true;
        self.propose_tree(caller, request, false)
    }

    pub fn apply_tree(&self, caller: &Caller, request: TreeRequest) -> Result<Report> {
        let approves = request.source.is_git();
        self.propose_tree(caller, request, approves)
    }

    /// Applying a commit by hand `approves` it. Whoever only asks what a change needs is not asking to do that.
    fn propose_tree(&self, caller: &Caller, request: TreeRequest, approves: bool) -> Result<Report> {
        let (snapshot, tree) = (self.snapshot(), request.tree.clone().unwrap_or_default());
        let (state, TreeRequest { source, options, resume, .. }) = (snapshot.state(), &request);
        let real = caller.real(state);
        let own = self.place_of(&tree, state).filter(|place| place.address.id.is_same(source));
        let has_say = if tree.is_root() { real.actor.has_say_in_config() } else { real.actor.may_read(&tree) };
        if options.dry_run {
            self.require_on(&tree, &real, Permission::read_tree(&tree), "make a plan")?;
        } else if !has_say || (own.is_some() && source.is_git()) || *resume {
            self.require_on(&tree, caller, Permission::steer_tree(&tree), &format!("apply {source}"))?;
        }
        let record = self.declared_record(&tree)?;
        let followed = self.followed_source(&tree, &record)?;
        let exclusive = followed.clone().filter(|followed| !followed.is_same(source) && !options.dry_run);
        check_turn(&tree, &record, exclusive.as_ref(), *resume)?;
        let (files, loader) = self.obtain(&request, own.as_ref(), &record, &real)?;
        let rewritten = record.base_commit.filter(|_| files.rewrites_history);

        let mut report = match self.offers_in(&files, loader, &request, state, &real)? {
            Err(found) => Report::unloadable(found),
            Ok((mut offers, left_out)) => {
                let by_hand = ByHand {
                    caller: caller.clone(),
                    tree: tree.clone(),
                    exclusive,
                    is_followed: followed.is_some(),
                    resumes: *resume,
                };
                offers.note_by_hand = Some(by_hand.noter());
                let steering = offers.asked.iter().map(|offer| Permission::steer_tree(offer.tree()));
                let needs = steering.chain(rewritten.as_ref().map(|_| Permission::everything())).filter(|_| approves);
                let proposal = Proposal { source: source.to_string(), needs: needs.collect(), ..options.proposal() };
                let (mut replay, mut replayed_runs) = (None, None);
                let mut report = self.enact(caller, &proposal, |snapshot, caller| {
                    let planned = self.plan_offers(&offers, snapshot, caller, options.dry_run)?;
                    if let Some(period) = request.replay {
                        replay = Some(self.count_firings(&real, &planned.plan.changes, period)?);
                        replayed_runs = Some(self.replay_runs(&real, snapshot, &planned.plan, period)?);
                    }
                    Ok(planned)
                })?;
                report.warnings.extend(left_out);
                if let Some(base) = rewritten.filter(|_| !report.applied) {
                    report.warnings.push(Diagnostic::new(format!(
                        "this does not descend from the last applied commit {base}, so it may undo later changes, and \
                         applying it needs *; merge that commit in first, unless history was rewritten on purpose"
                    )));
                }
                Report { replay, replayed_runs, ..report }
            }
        };
        if own.is_some() && !real.actor.may_read(&tree) {
            // They would quote the daemon's files to someone who may not read the config.
            report.errors.iter_mut().chain(&mut report.warnings).for_each(|finding| finding.source_line = None);
        }
        if report.applied && followed.is_some_and(|followed| followed.is_same(source)) {
            self.wake_sync(Some(&tree), false)?;
        }
        Ok(report)
    }

    /// `own` is the tree's place, if the request names that. What is read from there comes with the reader's loader.
    fn obtain(
        &self,
        request: &TreeRequest,
        own: Option<&Place>,
        record: &SyncRecord,
        real: &Caller,
    ) -> Result<(Tree, Option<Loader>)> {
        // What claims to be the daemon's source is read from it, or a forged upload could pass for a commit. Only a
        // saved plan of a paused folder is taken as it was saved.
        let prefers_upload = request.upload.is_some() && !request.source.is_git() && record.pause.is_some();
        if let Some((place, syncing)) = own.zip(self.syncing.as_ref()).filter(|_| !prefers_upload) {
            let named = if request.source.reference.is_some() { &request.source } else { &place.address.id };
            let reference = request.commit.clone().or_else(|| record.reference_for(named));
            let (snapshot, mut reader) = (self.snapshot(), syncing.reader(place, &self.settings.limits)?);
            let access = || git_access(&self.settings, place.remote(), &snapshot.secrets);
            let commits = (reference.as_deref(), record.base_commit.as_deref());
            return Ok((reader.read(commits, &snapshot.state().paths_of_trees(), access)?, Some(reader.loader)));
        }
        let not_ours = || {
            Error::invalid(format!("{} is not the daemon's own source, so its files must be uploaded", request.source))
        };
        let upload = request.upload.as_ref().ok_or_else(not_ours)?;
        let commit =
            upload.commit.clone().filter(|_| real.actor.holds(&Permission::everything()) || request.options.dry_run);
        let (submodules, rewrites_history) = (upload.submodules.clone(), upload.rewrites_history);
        Ok((Tree { files: upload.files()?, submodules, commit, rewrites_history, unread: Vec::new() }, None))
    }

    /// What the files come to, with a warning for each tree in them that is left out. Or else their errors.
    fn offers_in(
        &self,
        files: &Tree,
        loader: Option<Loader>,
        request: &TreeRequest,
        stored: &State,
        real: &Caller,
    ) -> Result<std::result::Result<(Offers, Vec<Diagnostic>), Diagnostics>> {
        let (limits, tree) = (&self.settings.limits, request.tree.clone().unwrap_or_default());
        let (mut first, mut inside) = match stored.tree(&tree) {
            Some(declaration) => (
                loader.unwrap_or_else(|| Loader::of_tree(limits, &tree, &declaration.vars)).load(&files.files),
                Vec::new(),
            ),
            None => loader.unwrap_or_else(|| Loader::new(limits)).split(&files.files, &stored.paths_of_trees()),
        };
        config::check_together([&mut first].into_iter().chain(&mut inside));
        let (first, mut inside) =
            (Arc::new(first), BTreeMap::from_iter(inside.into_iter().map(|it| (it.tree.clone(), it))));
        let (declaring, root) =
            (if tree.is_root() { &first.state } else { stored }, Address::from(request.source.clone()));
        let folders = declaring.paths_of_trees();
        let offer = |draft: Arc<Draft>, source: &SourceId| -> Result<Offer> {
            let is_own = |path: &&String| match declaring.tree(&draft.tree) {
                Some(own) => draft.tree == tree || own.paths.iter().any(|folder| is_within(path, folder)),
                None => !folders.iter().any(|folder| is_within(path, folder)),
            };
            Ok(Offer {
                source: Some(source.clone()),
                commit: files.commit.clone(),
                submodules: files.submodules.iter().filter(is_own).cloned().collect(),
                authority: Authority::Caller,
                declaration: declaring.get(&draft.tree.key()).cloned(),
                began: self.sync_record(&draft.tree)?,
                declared_in: BTreeMap::new(),
                draft,
            })
        };
        let mut offers = Offers { asked: vec![offer(first.clone(), &request.source)?], ..Offers::default() };
        let (mut found, mut left_out, mut unapplied) = (Diagnostics::default(), Vec::new(), Vec::new());
        let released = stored.dependencies(&tree, &first.state);
        for (name, declared) in first.state.trees().filter(|(_, declared)| declared.git.is_none()) {
            let is_moved = stored.moves(&name, declared);
            // A first commit is taken on the caller's word. Later, a new tree begins only with what a plan has shown.
            if let Some(commit) = files.commit.as_ref().filter(|_| offers.asked[0].began.base_commit.is_none()) {
                offers.asked[0].declared_in.insert(name.clone(), commit.clone());
            }
            let is_covered = request.tree.is_none() && (is_moved || real.actor.may_read(&name));
            let mut leave_out = |why: &dyn std::fmt::Display| {
                left_out.extend(
                    is_covered.then(|| Diagnostic::about(&name.key(), format!("it is left as it is, since {why}"))),
                );
            };
            let unread = files.unread.iter().find(|(other, _)| *other == name).map(|(_, error)| error);
            let Some((draft, address)) = inside.remove(&name).zip(Address::of_tree(declared, Some(&root))) else {
                match unread {
                    Some(SourceError::Missing(_)) | None => leave_out(&"this source has no files of it"),
                    Some(error) => found.errors.extend(is_covered.then(|| Diagnostic::about(&name.key(), error))),
                }
                continue;
            };
            let offer = offer(draft.into(), &address.id)?;
            if offer.began.pause.is_some() {
                leave_out(&"its syncing is paused");
                unapplied.push(offer);
            } else if is_covered || is_moved && released.iter().any(|key| offer.draft.may_declare(key)) {
                offers.asked.push(offer);
            } else if is_moved && offer.draft.is_sound() {
                offers.companions.push(offer);
            }
        }
        let check = |Offer { draft, began, submodules, .. }: &Offer| {
            let errors = began.check_submodules(submodules, stored, draft).into_iter().collect();
            Offer::errors_of(draft, stored).unwrap_or(Diagnostics { errors, warnings: Vec::new() })
        };
        // The trees in it let go of things too.
        let released = offers.asked.iter().flat_map(|it| stored.dependencies(it.tree(), &it.draft.state)).collect();
        offers
            .keepers
            .extend(unapplied.iter().filter_map(|it: &Offer| Offer::keeping(stored, &it.draft, &released, &it.began)));
        if found.errors.is_empty() && offers.asked.iter().all(|offer| check(offer).errors.is_empty()) {
            self.add_waiting_companions(&mut offers)?;
            return Ok(Ok((offers, left_out)));
        }
        // With each other's resources, or every reference between them would be an error too.
        let target = offers.asked.iter().fold(stored.clone(), |all, it| all.with_tree(it.tree(), &it.draft.state));
        for Offer { draft, began, submodules, .. } in &offers.asked {
            found.extend(draft.check(stored, &target));
            found.errors.extend(began.check_submodules(submodules, stored, draft).filter(|_| draft.is_sound()));
        }
        Ok(Err(found))
    }
}

impl ApplyOptions {
    pub(super) fn proposal(&self) -> Proposal {
        let Self { dry_run, allow_mass_delete, expect } = self.clone();
        Proposal { only_plan: dry_run, allow_mass_delete, expect, ..Proposal::default() }
    }
}

/// `exclusive` is the daemon's source, if another is being applied.
fn check_turn(tree: &TreeName, record: &SyncRecord, exclusive: Option<&SourceId>, resumes: bool) -> Result<()> {
    match exclusive {
        Some(own) if record.pause.is_none() || resumes => Err(Error::conflict(format!(
            "the daemon syncs from {own}, and would undo this; run `hookwright sync pause{}` first",
            tree.flag()
        ))),
        _ => Ok(()),
    }
}

/// How an apply by hand bears on syncing.
struct ByHand {
    caller: Caller,
    /// The one that was named.
    tree: TreeName,
    exclusive: Option<SourceId>,
    is_followed: bool,
    resumes: bool,
}

impl ByHand {
    fn noter(self) -> NoteByHand {
        Arc::new(move |landing, made, work| {
            let tree = landing.offer.tree();
            SyncRecord::update(work, tree, |record, work| {
                let is_named = *tree == self.tree;
                check_turn(tree, record, self.exclusive.as_ref().filter(|_| is_named), self.resumes)?;
                // Applying no change needs no permission, so it must not clear what the status reports.
                if landing.made(made).is_none() && !self.caller.actor.holds(&Permission::steer_tree(tree)) {
                    return Ok(());
                }
                if tree.is_root() && !self.is_followed && (record.pause.is_none() || record.source.is_none()) {
                    record.source = source_to_follow(&landing.offer, record.source.as_ref());
                }
                landing.note(record, made, work)?;
                record.pause.take_if(|_| self.resumes && is_named);
                Ok(())
            })
        })
    }
}

/// A commit's id says what to apply once, and does not replace the branch that `sync resume` goes back to.
fn source_to_follow(offer: &Offer, before: Option<&SourceId>) -> Option<SourceId> {
    let (source, commit) = (offer.source.as_ref()?, &offer.commit);
    let named_id = source.reference.as_ref().filter(|it| is_commit_id(it)).map(|it| it.to_ascii_lowercase());
    let names_commit = commit.as_ref().zip(named_id).is_some_and(|(id, named)| id.starts_with(&named));
    let branch = before.filter(|before| before.is_same(source)).and_then(|before| before.reference.clone());
    Some(SourceId { reference: if names_commit { branch } else { source.reference.clone() }, ..source.clone() })
}
