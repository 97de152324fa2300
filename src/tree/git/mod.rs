//! A config tree in a Git repository, read from a bare cache and never from a work tree.

mod address;
mod cache;
pub mod checkout;
mod globals;
mod history;
mod known_hosts;
mod local;
mod objects;
mod refs;
mod remote;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::{Oid, Repository};

use self::address::Address;
pub use self::address::display_url;
use self::cache::Cache;
use self::objects::Objects;
pub use self::refs::{DEFAULT_BRANCHES, is_commit_id};
use super::{Contents, Selection, SourceError};
use crate::model::key::Signature;
use crate::settings::DenyList;

/// How to reach a remote. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct Access {
    pub username: Option<String>,
    pub token: Option<String>,
    /// With neither, the SSH agent is asked, unless there is a confinement.
    pub ssh_key_file: Option<PathBuf>,
    pub ssh_key: Option<String>,
    pub ssh_passphrase: Option<String>,
    /// `~/.ssh/known_hosts` by default.
    pub known_hosts_file: Option<PathBuf>,
    /// Authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// How long the server may stay silent. A whole download may take ten times as long.
    pub timeout: Duration,
    /// Set for a repository that config names, and not whoever runs the program.
    pub confinement: Option<Confinement>,
}

#[derive(Clone)]
pub struct Confinement {
    pub denied: DenyList,
    /// Whether it was declared as one on this machine, with the permission for that.
    pub may_be_local: bool,
}

impl Access {
    /// How the user has named the ref.
    fn ref_field(&self) -> &'static str {
        if self.confinement.is_some() { "the tree's ref" } else { "--ref" }
    }
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub parents: Vec<String>,
    /// The first line of its message.
    pub subject: String,
    pub author_email: String,
    pub signature: Option<Signature>,
}

/// What is followed when no ref is named.
#[derive(Debug, PartialEq)]
pub struct Choice {
    pub commit: String,
    /// `None` if no default branch holds the last applied commit, so that there is nothing to remember yet.
    pub branch: Option<&'static str>,
}

/// Tells what a fresh cache might mend from what it would not.
enum Fault {
    Source(SourceError),
    Damaged(git2::Error),
}

impl From<SourceError> for Fault {
    fn from(error: SourceError) -> Self {
        Fault::Source(error)
    }
}

impl From<git2::Error> for Fault {
    fn from(error: git2::Error) -> Self {
        Fault::Damaged(error)
    }
}

fn failure(address: &Address, reason: &str) -> SourceError {
    SourceError::Unreachable(format!("cannot fetch {}: {reason}", address.url))
}

/// Names a kind of repository that libgit2 cannot read, which it tells only in words.
fn unreadable_format(detail: &str) -> Option<&'static str> {
    if detail.contains("object format") || detail.contains("extensions.compatobjectformat") {
        Some("its object format is SHA-256, which is not supported; use a SHA-1 repository")
    } else if detail.contains("extensions.refstorage") {
        Some(
            "it keeps its refs in the reftable format, which is not supported; run `git refs migrate \
             --ref-format=files` in it, or reach it over SSH or HTTP",
        )
    } else {
        None
    }
}

/// A local copy of one remote. Whichever call finds it damaged fetches it anew and carries on.
pub struct Mirror {
    address: Address,
    cache: Cache,
    objects: Objects,
    /// What a rebuild has to repeat.
    last_fetch: Option<(Option<String>, Access)>,
}

impl Mirror {
    pub fn new(cache_dir: &Path, url: &str) -> Mirror {
        let address = Address::parse(url);
        Mirror { cache: Cache::new(cache_dir, &address.url), address, objects: Objects::default(), last_fetch: None }
    }

    /// Fetches a branch, tag, full ref or commit, and gives the commit's full id.
    /// The default is `main`, or `master` if there is no such branch.
    pub fn fetch(&mut self, reference: Option<&str>, access: &Access) -> Result<String, SourceError> {
        self.fetch_and(reference, access, |_, head| Ok(head.to_string()))
    }

    /// Fetches `main` and `master`, and picks the one that goes on from `applied`, a full id.
    pub fn choose(&mut self, applied: Option<&str>, access: &Access) -> Result<Choice, SourceError> {
        let applied = applied.and_then(|id| id.parse().ok());
        self.fetch_and(None, access, |repository, head| {
            Ok(refs::choose(repository, applied, access)?
                .unwrap_or_else(|| Choice { commit: head.to_string(), branch: None }))
        })
    }

    fn fetch_and<T>(
        &mut self,
        reference: Option<&str>,
        access: &Access,
        read: impl Fn(&Repository, Oid) -> Result<T, Fault>,
    ) -> Result<T, SourceError> {
        self.share_fetch(reference, access);
        let _lock = self.cache.lock()?;
        // Open files would hide that the cache was removed or rebuilt meanwhile.
        self.cache.close();
        let attempt = |mirror: &mut Mirror| {
            let head = mirror.download(reference, access)?;
            read(mirror.cache.open()?, head)
        };
        let mut outcome = attempt(self);
        if let Err(Fault::Damaged(error)) = &outcome {
            self.discard(error)?;
            outcome = attempt(self);
        }
        outcome.map_err(|fault| self.give_up(fault))
    }

    /// Says how to fetch again what another mirror of the same cache has fetched, if that is lost.
    pub fn share_fetch(&mut self, reference: Option<&str>, access: &Access) {
        self.last_fetch = Some((reference.map(String::from), access.clone()));
    }

    /// Closes its files until the next read.
    pub fn rest(&mut self) {
        self.objects.forget_folders();
        self.cache.close();
    }

    /// Empties a cache that has grown too many packs, so that the next fetch makes one of them.
    pub fn compact(&mut self) -> Result<(), SourceError> {
        let _lock = self.cache.lock()?;
        if self.cache.is_fragmented() { self.cache.discard() } else { Ok(()) }
    }

    /// Deletes its cache. Whoever still reads that fetches it again.
    pub fn delete(mut self) -> Result<(), SourceError> {
        let _lock = self.cache.lock()?;
        self.cache.discard()
    }

    /// The full id of a fetched commit.
    pub fn resolve(&mut self, commit: &str) -> Result<String, SourceError> {
        self.read(commit, |_, _, id| Ok(id.to_string()))
    }

    /// The first-parent commits of `head` that descend from `base`, a full id, oldest first.
    /// `None` if `head` does not descend from it.
    pub fn since(&mut self, base: &str, head: &str) -> Result<Option<Vec<String>>, SourceError> {
        let Ok(base) = base.parse() else { return Ok(None) };
        let line = self.read(head, |repository, _, head| Ok(history::since(repository, base, head)?))?;
        Ok(line.map(|line| line.iter().map(Oid::to_string).collect()))
    }

    /// The first-parent commits of `head`, oldest first.
    pub fn line(&mut self, head: &str) -> Result<Vec<String>, SourceError> {
        let line = self.read(head, |repository, _, head| Ok(history::line(repository, None, head)?.0))?;
        Ok(line.iter().map(Oid::to_string).collect())
    }

    /// Where two commits differ. A path goes only as deep as it takes to tell which of the folders it is in.
    pub fn differences(
        &mut self,
        old: &str,
        new: &str,
        folders: &BTreeSet<String>,
    ) -> Result<Vec<String>, SourceError> {
        self.read(new, |repository, _, new| {
            let old = old.parse().ok().and_then(|old| repository.find_commit(old).ok()).map(|old| old.tree_id());
            Ok(history::differences(repository, [old, Some(repository.find_commit(new)?.tree_id())], "", folders))
        })
    }

    pub fn commit(&mut self, id: &str) -> Result<Commit, SourceError> {
        self.read(id, |repository, _, id| Ok(history::commit(repository, id)?))
    }

    /// A file that is the same as in the previous call comes back as the same `Arc`.
    pub fn contents(&mut self, id: &str, selection: &Selection) -> Result<Contents, SourceError> {
        self.read(id, |repository, objects, id| objects.contents(repository, id, selection))
    }

    fn download(&mut self, reference: Option<&str>, access: &Access) -> Result<Oid, Fault> {
        refs::fetch(self.cache.open_or_create()?, &self.address, access, reference)
    }

    fn read<T>(
        &mut self,
        commit: &str,
        read: impl Fn(&Repository, &mut Objects, Oid) -> Result<T, Fault>,
    ) -> Result<T, SourceError> {
        let attempt = |mirror: &mut Mirror| {
            let repository = mirror.cache.open()?;
            if let Some(id) = refs::find_commit(repository, commit)? {
                return read(repository, &mut mirror.objects, id);
            }
            // A commit that was lost, and not merely never fetched, leaves a hole in the history.
            history::since(repository, Oid::ZERO_SHA1, repository.refname_to_id(cache::LAST_FETCHED)?)?;
            Err(Fault::Source(SourceError::Unreachable(format!(
                "{commit:?} is not a commit in the history fetched from {}; give the id of a commit on that ref",
                mirror.address.url
            ))))
        };
        let mut outcome = attempt(self);
        if let (Err(Fault::Damaged(_)), Some((reference, access))) = (&outcome, self.last_fetch.clone()) {
            let _lock = self.cache.lock()?;
            // Another may have been rebuilding it.
            self.cache.close();
            outcome = attempt(self);
            if let Err(Fault::Damaged(error)) = &outcome {
                self.discard(error)?;
                outcome = self.download(reference.as_deref(), &access).and_then(|_| attempt(self));
            }
        }
        outcome.map_err(|fault| self.give_up(fault))
    }

    fn discard(&mut self, damage: &git2::Error) -> Result<(), SourceError> {
        tracing::warn!(url = self.address.url, error = damage.message(), "the Git cache is damaged; rebuilding it");
        self.cache.discard()
    }

    fn give_up(&self, fault: Fault) -> SourceError {
        match fault {
            Fault::Source(error) => error,
            Fault::Damaged(error) => SourceError::Unreachable(format!(
                "cannot read {}: {:?}; check that the repository passes `git fsck` and is not a shallow clone, \
                 and that the Git cache has free space",
                self.address.url,
                error.message()
            )),
        }
    }
}
