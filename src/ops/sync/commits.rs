//! Syncing a repository: reads the commits since the last applied one, and hands them to the walk.

use std::time::Duration;

use super::advice;
use super::syncer::{Candidate, Halt, Synced, Syncer, valid};
use crate::model::OWNER;
use crate::ops::{Authority, SyncRecord, git_access};
use crate::plan::depends_on_runs;
use crate::plan::walk::{Branch, Claims, Judgement, Walk};
use crate::runtime::now;
use crate::tree::git::{Commit, Mirror};
use crate::tree::{Contents, DefaultBranch, Selection, SourceError};

type Read<T> = Result<T, SourceError>;

impl Syncer<'_> {
    /// Gives the head. If no ref is named, the first fetch chooses the branch for good.
    pub(super) fn fetch(&self, record: &SyncRecord) -> Synced<String> {
        let source = &self.syncing.source;
        let access = git_access(&self.service.settings.sync, &self.service.snapshot().secrets)?;
        self.with_mirror(|mirror, _| mirror.compact())?;
        if let Some(reference) = record.reference_for(source) {
            return Ok(self.with_mirror(|mirror, _| mirror.fetch(Some(&reference), &access))?);
        }
        let choice = self.with_mirror(|mirror, _| mirror.choose(record.base_commit.as_deref(), &access))?;
        let Some(name) = choice.branch else { return Ok(choice.commit) };
        self.check_turn()?;
        let branch = DefaultBranch { location: source.location.clone(), name: name.into() };
        self.service.update_sync(move |record, _| {
            record.default_branch = Some(branch.clone());
            Ok(())
        })?;
        tracing::info!(branch = name, "following this branch until --ref names another");
        Err(Halt::Later(Duration::ZERO))
    }

    pub(super) fn apply_commits(&mut self, began: &SyncRecord, head: &str) -> Synced {
        let source = &self.syncing.source;
        let commits = match (&began.base_commit, self.trust_root.clone()) {
            (Some(base), _) => {
                let commits = self.with_mirror(|mirror, _| mirror.since(base, head))?;
                commits.ok_or_else(|| Halt::SyncFailure(advice::rewritten_history(source, base, head)))?
            }
            (None, Some(root)) => return self.apply_trust_root(began, &root),
            (None, None) if self.subject.is_some() => Vec::new(),
            (None, None) => return Err(Halt::SyncFailure(advice::no_known_signer(source, head))),
        };
        let Some(subject) = self.subject.clone() else { return self.judge(began, &commits, head) };
        let candidate = self.load(head)?;
        self.apply(began, Some(head), &candidate, &Authority::Subject(subject))
    }

    /// An empty store has no keys to judge by, so its first commit is taken on the owner's word.
    fn apply_trust_root(&mut self, began: &SyncRecord, root: &str) -> Synced {
        let resolved = self.with_mirror(|mirror, _| mirror.resolve(root));
        let root = resolved.map_err(|error| SourceError::Unreachable(format!("--trust-root: {error}")))?;
        let candidate = self.load(&root)?;
        self.apply(began, Some(&root), &candidate, &Authority::Subject(OWNER.into()))?;
        Err(Halt::Later(Duration::ZERO))
    }

    fn judge(&mut self, began: &SyncRecord, commits: &[String], head: &str) -> Synced {
        let catalog = self.service.snapshot().catalog.clone();
        let heads = began.base_commit.iter().chain(&began.unapplied_heads).cloned();
        let followed = began.reference_for(&self.syncing.source).unwrap_or_default();
        let mut walk = Walk::new(&catalog.state, Branch::new(&followed, heads));
        // Those of the commit before, if they loaded.
        let mut previous = None;
        for id in commits {
            let Commit { parents, subject, author_email, signature } =
                &self.with_mirror(|mirror, _| mirror.commit(id))?;
            let claims = Claims { id, parents, subject, author_email, signature: signature.as_ref() };
            let files = match self.contents(id).map(|contents| contents.files) {
                // In a repository that holds more than config, most commits change none.
                Ok(files) if previous.as_ref() == Some(&files) => {
                    walk.pass(&claims, now());
                    continue;
                }
                Ok(files) => Some(files),
                Err(SourceError::Invalid(_)) => None,
                Err(unreachable) => return Err(unreachable.into()),
            };
            let tree = files.as_ref().and_then(|files| self.loader.load(files).state);
            previous = files.filter(|_| tree.is_some());
            if walk.in_use.is_none() && tree.as_ref().is_some_and(|tree| depends_on_runs(&catalog.state, tree)) {
                walk.in_use = Some(self.service.store.read(|tx| tx.definitions_in_use())?);
            }
            walk.step(&claims, tree.as_ref(), now());
        }
        let candidate = self.load(head)?;
        match walk.finish(valid(&candidate.loaded, Some(head))?) {
            Judgement::Granted(signers) => {
                self.apply(began, Some(head), &candidate, &Authority::Signers { revision: catalog.revision, signers })
            }
            Judgement::Refused { head: wanted, objections } => {
                let states = (&catalog.state, &wanted);
                Err(Halt::SyncFailure(advice::refused_commits(&self.syncing.source, head, states, objections)))
            }
        }
    }

    fn load(&mut self, commit: &str) -> Synced<Candidate> {
        let Contents { files, submodules } = self.contents(commit).map_err(|error| Halt::at(Some(commit), &error))?;
        Ok(Candidate { loaded: self.loader.load(&files), submodules })
    }

    fn contents(&self, commit: &str) -> Read<Contents> {
        self.with_mirror(|mirror, selection| mirror.contents(commit, selection))
    }

    /// The lock is taken for each read, so that a plan of the same source need not wait for a long walk.
    fn with_mirror<T>(&self, read: impl FnOnce(&mut Mirror, &Selection) -> Read<T>) -> Read<T> {
        let reader = &mut *self.syncing.reader.lock();
        let mirror = reader.mirror.as_mut().ok_or_else(|| SourceError::Invalid("the source is a folder".into()))?;
        read(mirror, &reader.selection)
    }
}
