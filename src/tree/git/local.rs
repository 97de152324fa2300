//! Fetching from a repository on this machine.
//!
//! libgit2's own transport reads every ref, so one that dangles, as `origin/HEAD` does once the remote has renamed its
//! default branch, would fail the fetch. This reads only the refs that are wanted.

use std::io::Write;
use std::path::Path;

use git2::{Config, ErrorCode, ObjectType, Oid, PackBuilder, Repository};

use super::address::Address;
use super::cache::{LAST_FETCHED, Refspec};
use super::{Fault, failure, unreadable_format};

pub fn download(cache: &Repository, address: &Address, refspecs: &[Refspec]) -> Result<(), Fault> {
    let unreadable = |error| Fault::from(failure(address, &explain(Path::new(&address.url), &error)));
    let source = Repository::open(&address.url).map_err(unreadable)?;
    let mut found = Vec::new();
    for refspec in refspecs {
        found.extend(matches(&source, refspec).map_err(unreadable)?);
    }
    let objects = cache.odb()?;
    let new: Vec<Oid> = found.iter().map(|(_, id)| *id).filter(|id| !objects.exists(*id)).collect();
    let mut pack = pack(&source, &new, cache.refname_to_id(LAST_FETCHED).ok()).map_err(unreadable)?;
    if pack.object_count() > 0 {
        let (mut writer, mut is_written) = (objects.packwriter()?, true);
        let packed = pack.foreach(|bytes| {
            is_written = writer.write_all(bytes).is_ok();
            is_written
        });
        packed.map_err(|error| if is_written { unreadable(error) } else { error.into() })?;
        writer.commit()?;
    }
    for (name, id) in found {
        cache.reference(&name, id, true, "")?;
    }
    Ok(())
}

/// Each match's name in the cache, and what it points to once any tags are peeled off.
fn matches(source: &Repository, Refspec { from, to }: &Refspec) -> Result<Vec<(String, Oid)>, git2::Error> {
    let Some(prefix) = from.strip_suffix('*') else {
        let object = match from.parse() {
            Ok(id) if !from.contains('/') => source.find_object(id, None),
            _ => source.find_reference(from).and_then(|reference| reference.peel(ObjectType::Any)),
        };
        return match object {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(Vec::new()),
            object => Ok(vec![(to.clone(), object?.id())]),
        };
    };
    let found = source.references_glob(from)?.flatten().filter_map(|reference| {
        let name = str::from_utf8(reference.name_bytes()).ok()?.strip_prefix(prefix)?;
        Some((to.replace('*', name), reference.peel(ObjectType::Any).ok()?.id()))
    });
    Ok(found.collect())
}

/// All that `tips` need, but for what comes with the commit `known`.
fn pack<'a>(source: &'a Repository, tips: &[Oid], known: Option<Oid>) -> Result<PackBuilder<'a>, git2::Error> {
    let (mut pack, mut commits) = (source.packbuilder()?, source.revwalk()?);
    for &id in tips {
        match source.find_object(id, None)?.kind() {
            Some(ObjectType::Commit) => commits.push(id)?,
            _ => pack.insert_recursive(id, None)?,
        }
    }
    if let Some(known) = known.filter(|known| source.find_commit(*known).is_ok()) {
        commits.hide(known)?;
    }
    pack.insert_walk(&mut commits)?;
    Ok(pack)
}

fn explain(path: &Path, error: &git2::Error) -> String {
    let detail = error.message().replace(char::is_control, " ");
    if !path.exists() {
        "there is no such folder; check the path".into()
    } else if let Some(problem) = unreadable_format(&detail) {
        problem.into()
    } else if detail.contains("extensions.partialclone") || is_partial_clone(path) {
        "it is a partial clone, which lacks some of its objects; clone it without --filter, or give its remote's URL"
            .into()
    } else {
        format!("{detail}; check that the path is a repository's top folder, may be read, and passes `git fsck`")
    }
}

fn is_partial_clone(path: &Path) -> bool {
    let has_promisor = |config: Config| Ok(config.entries(Some(r"^remote\..*\.promisor$"))?.next().is_some());
    Repository::open(path).and_then(|repository| repository.config()).and_then(has_promisor).unwrap_or(false)
}
