//! Planning and applying a whole tree: one that is uploaded, the daemon's own, or an earlier revision's.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Basis, Caller, Proposal, Report, Service, SyncRecord, for_the_record, git_access};
use crate::base::{Duration, Error, Result};
use crate::config::{self, Diagnostic, Diagnostics, Files, Loaded};
use crate::model::{Kind, Permission};
use crate::plan::plan;
use crate::runtime::Work;
use crate::tree::{SourceId, Tree};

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
    pub fn new(Tree { files, submodules, commit, rewrites_history }: Tree) -> Self {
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
    /// Match the stored events of this period against the old and the new config.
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
        let real = caller.real(self.snapshot().state());
        let TreeRequest { source, options, resume, .. } = &request;
        let record = self.sync_record()?;
        let is_own = self.syncing.as_ref().is_some_and(|syncing| syncing.source.is_same(source));
        if options.dry_run {
            self.require(&real, [Permission::sync("read")], "make a plan")?;
        } else if !real.actor.has_say_in_config() || (is_own && source.is_git()) || *resume {
            self.require(caller, [Permission::sync("manage")], format_args!("apply {source}"))?;
        }
        let followed = self.followed_source(&record)?;
        let exclusive = followed.clone().filter(|followed| !followed.is_same(source) && !options.dry_run);
        check_turn(&record, exclusive.as_ref(), *resume)?;
        let Tree { files, submodules, commit, rewrites_history } = self.obtain(&request, is_own, &record, &real)?;
        let mut loaded = config::load(&files, &self.settings.limits);
        if is_own && !real.actor.holds(&Permission::sync("read")) {
            // They would quote the daemon's files to someone who may not read the config.
            let found = &mut loaded.diagnostics;
            found.errors.iter_mut().chain(&mut found.warnings).for_each(|finding| finding.source_line = None);
        }
        let Some(tree) = &loaded.state else { return Ok(Report::unloadable(loaded.diagnostics)) };
        if let Some(error) = record.check_submodules(&submodules, self.snapshot().state(), tree) {
            return Ok(Report::unloadable(Diagnostics { errors: vec![error], ..loaded.diagnostics }));
        }

        let needs =
            [approves.then(|| Permission::sync("manage")), (approves && rewrites_history).then(Permission::everything)];
        let landing = Landing::new(source, commit.clone(), (&loaded, &submodules), caller.actor.to_string());
        let (resume, keeps_source) = (*resume, followed.is_some());
        let steers_syncing = caller.actor.holds(&Permission::sync("manage"));
        let proposal = Proposal {
            source: source.to_string(),
            commit,
            loaded: Some(&loaded),
            needs: needs.into_iter().flatten().collect(),
            afterwards: Some(Arc::new(move |work, made| {
                SyncRecord::update(work, |record, work| {
                    check_turn(record, exclusive.as_ref(), resume)?;
                    // Applying no change needs no permission, so it must not clear what the status reports.
                    if made.is_none() && !steers_syncing {
                        return Ok(());
                    }
                    if !keeps_source && (record.pause.is_none() || record.source.is_none()) {
                        record.source = Some(landing.source_to_follow(record.source.as_ref()));
                    }
                    landing.note(record, made, work);
                    record.pause.take_if(|_| resume);
                    Ok(())
                })
            })),
            ..options.proposal()
        };
        let mut replay = None;
        let mut report = self.enact(caller, &proposal, |catalog, caller| {
            let plan = plan(&catalog.state, catalog.state.with_tree(tree), &caller.actor);
            replay = request.replay.map(|period| self.replay(&real, &plan.changes, period)).transpose()?;
            Ok(plan)
        })?;
        if let Some(base) = record.base_commit.filter(|_| rewrites_history && !report.applied) {
            report.warnings.push(Diagnostic::new(format!(
                "this does not descend from the last applied commit {base}, so it may undo later changes, and \
                 applying it needs *; merge that commit in first, unless history was rewritten on purpose"
            )));
        }
        if report.applied && followed.is_some_and(|followed| followed.is_same(source)) {
            self.wake_sync(None)?;
        }
        Ok(Report { replay, ..report })
    }

    fn obtain(&self, request: &TreeRequest, is_own: bool, record: &SyncRecord, real: &Caller) -> Result<Tree> {
        // What claims to be the daemon's source is read from it, or a forged upload could pass for a commit. Only a
        // saved plan of a paused folder is taken as it was saved.
        let prefers_upload = request.upload.is_some() && !request.source.is_git() && record.pause.is_some();
        if let Some(syncing) = self.syncing.as_ref().filter(|_| is_own && !prefers_upload) {
            let named = if request.source.reference.is_some() { &request.source } else { &syncing.source };
            let reference = request.commit.clone().or_else(|| record.reference_for(named));
            let access = || git_access(&self.settings.sync, &self.snapshot().secrets);
            return Ok(syncing.reader.lock().read(reference.as_deref(), record.base_commit.as_deref(), access)?);
        }
        let not_ours = || {
            Error::invalid(format!("{} is not the daemon's own source, so its files must be uploaded", request.source))
        };
        let upload = request.upload.as_ref().ok_or_else(not_ours)?;
        let commit =
            upload.commit.clone().filter(|_| real.actor.holds(&Permission::everything()) || request.options.dry_run);
        let (submodules, rewrites_history) = (upload.submodules.clone(), upload.rewrites_history);
        Ok(Tree { files: upload.files()?, submodules, commit, rewrites_history })
    }

    /// Applies revision `number`'s managed resources, and pauses syncing so that the source does not undo it.
    pub fn rollback(&self, caller: &Caller, number: u64, options: ApplyOptions) -> Result<Report> {
        self.require(caller, [Permission::sync("manage")], format_args!("roll back to revision {number}"))?;
        let revision = self.stored_revision(number)?;
        let mut tree = self.store.read(|tx| tx.state_at(number))?;
        let (by, commit) = (caller.actor.to_string(), revision.commit.clone());
        let proposal = Proposal {
            source: format!("rollback to revision {number}"),
            commit: revision.commit,
            afterwards: Some(Arc::new(move |work, made| {
                SyncRecord::update(work, |record, work| {
                    record.pause(&by, work.now);
                    let commit = if made.is_some() { commit.clone() } else { record.applied.commit.clone() };
                    record.note_applied(made, commit, &by, work.now);
                    Ok(())
                })
            })),
            ..options.proposal()
        };
        self.enact(caller, &proposal, |catalog, caller| {
            // A hook that is unmanaged now is left alone. One that was then, and has since been adopted, goes back.
            tree.entries.retain(|key, then| {
                let is_restored = catalog.state.entries.get(key).map_or(then.managed, |now| now.managed);
                then.managed = true;
                is_restored
            });
            // An old value may have been replaced because it had leaked.
            tree.entries.retain(|key, _| key.kind != Kind::Secret);
            tree.entries.extend(catalog.state.of_kind(Kind::Secret).map(|(key, entry)| (key.clone(), entry.clone())));
            Ok(plan(&catalog.state, catalog.state.with_tree(&tree), &caller.actor))
        })
    }
}

impl ApplyOptions {
    fn proposal<'a>(&self) -> Proposal<'a> {
        let Self { dry_run, allow_mass_delete, expect } = self.clone();
        Proposal { only_plan: dry_run, allow_mass_delete, expect, ..Proposal::default() }
    }
}

/// `exclusive` is the daemon's source, if another is being applied.
fn check_turn(record: &SyncRecord, exclusive: Option<&SourceId>, resumes: bool) -> Result<()> {
    match exclusive {
        Some(own) if record.pause.is_none() || resumes => Err(Error::conflict(format!(
            "the daemon syncs from {own}, and would undo this; run `hookwright sync pause` first"
        ))),
        _ => Ok(()),
    }
}

/// What is remembered of a tree once it is applied.
pub(super) struct Landing {
    source: SourceId,
    commit: Option<String>,
    hook_files: BTreeMap<String, String>,
    submodules: Vec<String>,
    warnings: Vec<Diagnostic>,
    by: String,
}

impl Landing {
    pub fn new(
        source: &SourceId,
        commit: Option<String>,
        (loaded, submodules): (&Loaded, &[String]),
        by: String,
    ) -> Self {
        let hooks = loaded.origins().filter(|(key, _)| key.kind == Kind::Hook);
        let warnings = loaded.diagnostics.warnings.iter();
        Self {
            source: source.clone(),
            commit,
            hook_files: hooks.map(|(key, file)| (key.name.to_string(), file.into())).collect(),
            submodules: submodules.to_vec(),
            // They go out with each `sync:` event, and the line that one is about may hold a credential.
            warnings: Vec::from_iter(warnings.map(|it| Diagnostic { source_line: None, ..it.clone() })),
            by,
        }
    }

    /// A commit's id says what to apply once, and does not replace the branch that `sync resume` goes back to.
    fn source_to_follow(&self, before: Option<&SourceId>) -> SourceId {
        let names_commit =
            self.commit.as_ref().zip(self.source.reference.as_ref()).is_some_and(|(id, it)| id.starts_with(it));
        let branch = before.filter(|before| before.is_same(&self.source)).and_then(|before| before.reference.clone());
        SourceId { reference: if names_commit { branch } else { self.source.reference.clone() }, ..self.source.clone() }
    }

    pub fn note(&self, record: &mut SyncRecord, made: Option<u64>, work: &Work) {
        record.note_applied(made, self.commit.clone(), &self.by, work.now);
        record.hook_files = self.hook_files.clone();
        record.submodules = self.submodules.clone();
        record.warnings = for_the_record(&self.warnings, work);
        if self.commit.is_some() && record.source.as_ref().is_some_and(|source| source.is_same(&self.source)) {
            record.base_commit = self.commit.clone();
        }
    }
}
