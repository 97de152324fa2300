//! A tree in a repository: which commits have to be judged, and handing them to the walk.

use std::collections::{BTreeMap, BTreeSet};

use super::outcome::{Halt, Synced};
use super::reading::{Candidate, Reading};
use crate::config::{Draft, Files};
use crate::model::{OWNER, State, TreeName};
use crate::ops::offers::{Authority, Offer};
use crate::plan::depends_on_runs;
use crate::plan::walk::{Branch, Claims, Judgement, Walk};
use crate::runtime::now;
use crate::tree::SourceError;
use crate::tree::git::{Commit, Mirror};

type Read<T> = Result<T, SourceError>;

/// The commits that lead to a head.
struct Line {
    /// The one before them, which needs no signer. `None` if they begin with the repository's first.
    start: Option<String>,
    commits: Vec<String>,
}

impl Reading<'_> {
    pub fn offer_commit(&mut self, head: &str, candidate: Synced<Candidate>) -> Synced<Offer> {
        let (is_root, subject) = (self.place.tree.is_root(), self.syncing.subject.clone());
        if is_root && self.began.base_commit.is_none() {
            // An empty store has no keys to judge by, so its first commit is taken on the owner's word.
            let offer = match (self.trust_root()?, subject) {
                (Some(root), _) => self.offer_trust_root(&root)?,
                (None, Some(subject)) => self.offer_as(candidate?, Authority::Subject(subject))?,
                (None, None) => return Err(self.adviser().no_known_signer(head).into()),
            };
            let trees = offer.draft.state.trees().filter(|(_, tree)| tree.git.is_none());
            let declared_in = trees.filter_map(|(name, _)| Some((name, offer.commit.clone()?))).collect();
            return Ok(Offer { declared_in, ..offer });
        }
        let (line, candidate) = (self.line(head)?, candidate?);
        self.check(&candidate)?;
        let authority = match (self.place.declaration(), subject) {
            (None, Some(subject)) => Authority::Subject(subject),
            (Some(tree), _) if !tree.signatures => Authority::Principal,
            _ => self.judge(&line, head, &candidate.draft)?,
        };
        let declared_in = match &authority {
            Authority::Signers { signers, .. } => signers.placed_in.clone(),
            _ => self.declaring_commits(&line.commits, head, &candidate.draft)?,
        };
        let is_in_root = |name: &TreeName| candidate.draft.state.tree(name).is_some_and(|tree| tree.git.is_none());
        let declared_in = declared_in.into_iter().filter(|(name, _)| is_in_root(name)).collect();
        Ok(Offer { declared_in, ..self.checked_offer(candidate, authority) })
    }

    /// Its full id, if the tree has one.
    fn trust_root(&mut self) -> Synced<Option<String>> {
        let (named, field) = match self.place.declaration() {
            Some(tree) if !tree.signatures => return Ok(None),
            Some(tree) => (&tree.trust_root, "trust_root"),
            None => (&self.syncing.trust_root, "--trust-root"),
        };
        let Some(named) = named else { return Ok(self.began.declared_in.clone()) };
        Ok(Some(self.mirror()?.resolve(named).map_err(|error| SourceError::Unreachable(format!("{field}: {error}")))?))
    }

    fn offer_trust_root(&mut self, commit: &str) -> Synced<Offer> {
        let candidate = self.candidate(Some(commit))?;
        let is_root = self.place.tree.is_root();
        self.offer_as(candidate, if is_root { Authority::Subject(OWNER.into()) } else { Authority::Principal })
    }

    /// For a declared tree that has yet to apply any commit: its trust root, if the head goes on from that. It stands
    /// in while the head cannot be applied.
    pub fn offer_first_commit(&mut self, head: &str) -> Synced<Option<Offer>> {
        if self.place.tree.is_root() || self.began.base_commit.is_some() || self.began.applied.commit.is_some() {
            return Ok(None);
        }
        let (root, start) = (self.trust_root()?, self.line(head)?.start);
        root.filter(|root| root != head && Some(root) == start.as_ref())
            .map(|it| self.offer_trust_root(&it))
            .transpose()
    }

    /// The commits after the last applied one, if the head descends from that.
    pub fn unapplied(&mut self, head: &str) -> Read<Option<Vec<String>>> {
        let Some(base) = &self.began.base_commit else { return Ok(None) };
        self.mirror()?.since(base, head)
    }

    fn line(&mut self, head: &str) -> Synced<Line> {
        let from_base = self.unapplied(head)?.map(|commits| Line { start: self.began.base_commit.clone(), commits });
        if let Some(base) = self.began.base_commit.as_ref().filter(|_| !self.began.has_moved) {
            return from_base.ok_or_else(|| self.adviser().rewritten_history(base, head).into());
        }
        let mut lines = Vec::from_iter(from_base);
        // Giving a tree another folder does not vouch for the commits that wait in those that it had.
        let may_skip = lines.is_empty() || self.place.declaration().is_some_and(|tree| tree.trust_root.is_some());
        if let Some(root) = self.trust_root()?.filter(|_| may_skip) {
            lines.extend(self.mirror()?.since(&root, head)?.map(|commits| Line { start: Some(root), commits }));
        }
        match lines.into_iter().min_by_key(|line| line.commits.len()) {
            Some(shortest) => Ok(shortest),
            None => Ok(Line { start: None, commits: self.mirror()?.line(head)? }),
        }
    }

    fn judge(&mut self, line: &Line, head: &str, wanted: &Draft) -> Synced<Authority> {
        let (catalog, tree) = (self.catalog.clone(), &self.place.tree);
        let heads = line.start.iter().chain(&self.began.unapplied_heads).cloned();
        let followed = self.began.reference_for(&self.place.address.id).unwrap_or_default();
        let mut walk = Walk::new(&catalog.state, tree, Branch::new(&followed, heads));
        let has_trees = catalog.state.has_trees() || wanted.state.has_trees();
        let mut folders = if tree.is_root() { catalog.state.paths_of_trees() } else { BTreeSet::new() };
        let mut previous = None;
        // The store may differ from it by what the root has changed, such as a variable, and that is no signer's doing.
        if let Some(start) = line.start.as_ref().filter(|_| !tree.is_root()) {
            let files = self.files(start)?;
            files.iter().filter_map(|files| self.loadable(files)).for_each(|draft| walk.trust(&draft.state));
            previous = Some((start, files));
        }
        for id in &line.commits {
            let Commit { parents, subject, author_email, signature } = &self.mirror()?.commit(id)?;
            let claims = Claims { id, parents, subject, author_email, signature: signature.as_ref() };
            let files = self.files(id)?;
            // In a repository that holds more than this tree, most commits change nothing of it.
            let is_unchanged = match (&previous, &files) {
                (Some((_, Some(before))), Some(files)) => before == files,
                (Some((before, None)), None) => !self.is_touched_between(before, id)?,
                (None, None) => !tree.is_root() && !self.has_any_folder(id),
                _ => false,
            };
            if is_unchanged {
                walk.pass(&claims, now());
                previous = Some((id, files));
                continue;
            }
            // A team's files that the root takes over are not its signer's work, so all who follow answer for them.
            let draft = files.as_ref().and_then(|files| self.loadable(files));
            let state = draft.filter(|it| it.news_in(folders.iter(), &catalog.state).is_none()).map(|it| it.state);
            folders.extend(state.iter().flat_map(State::paths_of_trees));
            previous = (has_trees || state.is_some()).then_some((id, files));
            if walk.in_use.is_none() && state.as_ref().is_some_and(|state| depends_on_runs(&catalog.state, state)) {
                walk.in_use = Some(self.service.store.read(|tx| tx.definitions_in_use())?);
            }
            walk.step(&claims, state.as_ref(), now());
        }
        match walk.finish(&wanted.state) {
            Judgement::Granted(signers) => Ok(Authority::Signers { catalog, signers }),
            Judgement::Refused { head: wanted, objections } => {
                Err(Halt::from(self.adviser().refused_commits(head, &wanted, objections, line.start.is_none())))
            }
        }
    }

    /// For commits whose files cannot be read, and so not compared.
    fn is_touched_between(&mut self, old: &str, new: &str) -> Read<bool> {
        // After a refusal, what waits may be in folders that the tree no longer has.
        if self.began.has_moved && self.began.failure.is_some() {
            return Ok(true);
        }
        let folders =
            self.place.declaration().map_or_else(|| self.stored().paths_of_trees(), |tree| tree.paths.clone());
        let changed = self.mirror()?.differences(old, new, &folders)?;
        Ok(self.place.is_touched_by(&changed, self.stored()))
    }

    fn has_any_folder(&mut self, commit: &str) -> bool {
        self.place.address.id.paths.len() > 1 || !matches!(self.contents(Some(commit)), Err(SourceError::Missing(_)))
    }

    /// For a root whose commits are not judged: for each tree to which its head gives new folders, the commit since
    /// which it has had them.
    fn declaring_commits(
        &mut self,
        commits: &[String],
        head: &str,
        root: &Draft,
    ) -> Synced<BTreeMap<TreeName, String>> {
        let moved = root.state.trees().filter(|(name, tree)| tree.git.is_none() && self.stored().moves(name, tree));
        let mut open = Vec::from_iter(moved);
        let mut found = BTreeMap::from_iter(open.iter().map(|(name, _)| (name.clone(), head.to_owned())));
        for id in commits.iter().rev().skip(1) {
            if open.is_empty() {
                break;
            }
            let Some(earlier) = self.files(id)?.and_then(|files| self.loadable(&files)) else { continue };
            open.retain(|(name, tree)| !earlier.state.moves(name, tree));
            found.extend(open.iter().map(|(name, _)| (name.clone(), id.clone())));
        }
        Ok(found)
    }

    /// `None` if they cannot be read as they stand.
    pub fn files(&mut self, commit: &str) -> Read<Option<Files>> {
        match self.contents(Some(commit)) {
            Ok(contents) => Ok(Some(contents.files)),
            Err(SourceError::Invalid(_) | SourceError::Missing(_)) => Ok(None),
            Err(unreachable) => Err(unreachable),
        }
    }

    fn loadable(&mut self, files: &Files) -> Option<Draft> {
        Some(self.reader.loader.load(files)).filter(|draft| Offer::errors_of(draft, self.stored()).is_none())
    }

    pub fn mirror(&mut self) -> Read<&mut Mirror> {
        self.reader.mirror.as_mut().ok_or_else(|| SourceError::Invalid("the source is a folder".into()))
    }
}
