//! A config tree in a folder.

use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entries::{Entry, Kind, Listing, Target, Tree, name_from, sorted};
use super::walk::walk;
use super::{Contents, Selection, SourceError};
use crate::config::Files;

const MAX_GITMODULES_BYTES: u64 = 1 << 20;

pub fn read(root: &Path, selection: &Selection) -> Result<Contents, SourceError> {
    // Resolved once, so that a link to the root that is swapped meanwhile cannot mix two versions.
    let root = root.canonicalize().map_err(|error| unreadable(root, &error))?;
    walk(Folder { root: &root, unsaved: &selection.unsaved }, root.clone(), selection)
}

fn unreadable(path: &Path, error: &io::Error) -> SourceError {
    let advice = match error.kind() {
        io::ErrorKind::NotADirectory => "name the folder that holds the config files",
        _ => "check that it exists and that this user may read it",
    };
    SourceError::Unreachable(format!("cannot read {path:?}: {error}; {advice}"))
}

/// Git leaves an empty folder for a submodule that is not checked out.
fn is_absent_submodule(folder: &Path) -> bool {
    let is_listed_in = |work_tree: &Path| {
        let (list, mut text) = (work_tree.join(".gitmodules"), String::new());
        let is_read = list.is_file()
            && File::open(list).and_then(|file| file.take(MAX_GITMODULES_BYTES).read_to_string(&mut text)).is_ok();
        let mut paths = text.lines().filter_map(|line| line.split_once('=')).filter(|(key, _)| key.trim() == "path");
        is_read && paths.any(|(_, path)| work_tree.join(path.trim().trim_matches('"')) == folder)
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) && folder.ancestors().any(is_listed_in)
}

struct Folder<'a> {
    root: &'a Path,
    unsaved: &'a Files,
}

impl Folder<'_> {
    fn entry(&self, entry: &DirEntry) -> io::Result<Entry<PathBuf>> {
        let kind = match entry.file_type()? {
            kind if kind.is_file() => Kind::File(entry.path()),
            kind if kind.is_dir() && is_absent_submodule(&entry.path()) => Kind::Submodule,
            kind if kind.is_dir() => Kind::Folder(entry.path()),
            kind if kind.is_symlink() => Kind::Link(self.target(&fs::read_link(entry.path())?)),
            _ => Kind::Special,
        };
        Ok(Entry { name: name_from(entry.file_name().as_encoded_bytes()), kind })
    }

    fn target(&self, target: &Path) -> Target {
        let text = |path: &Path| name_from(path.as_os_str().as_encoded_bytes());
        if target.is_relative() {
            return Target::Relative(text(target));
        }
        let real = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        real.strip_prefix(self.root).map_or(Target::Outside, |inside| Target::FromRoot(text(inside)))
    }
}

impl Tree for Folder<'_> {
    type Node = PathBuf;
    type Error = SourceError;

    fn list(&mut self, folder: &PathBuf) -> Result<Listing<PathBuf>, SourceError> {
        let on_disk = fs::read_dir(folder).and_then(|entries| entries.map(|entry| self.entry(&entry?)).collect());
        let below = |path: &String| Some(self.root.join(path).strip_prefix(folder).ok()?.to_owned());
        let unsaved = Vec::from_iter(self.unsaved.keys().filter_map(below));
        let mut entries: Vec<_> = match on_disk {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !unsaved.is_empty() => Vec::new(),
            read => read.map_err(|error| unreadable(folder, &error))?,
        };
        for path in &unsaved {
            let name = path.iter().next().map(|it| name_from(it.as_encoded_bytes()));
            if let Some(name) = name.filter(|name| entries.iter().all(|entry| entry.name != *name)) {
                let kind = if path.iter().count() > 1 { Kind::Folder } else { Kind::File };
                entries.push(Entry { kind: kind(folder.join(&name)), name });
            }
        }
        Ok(sorted(entries))
    }

    fn read(&mut self, file: &PathBuf, limit: usize) -> Result<Option<Arc<[u8]>>, SourceError> {
        let path = || file.strip_prefix(self.root).ok()?.to_str();
        if let Some(content) = (!self.unsaved.is_empty()).then(path).flatten().and_then(|it| self.unsaved.get(it)) {
            return Ok((content.len() <= limit).then(|| content.clone()));
        }
        let mut content = Vec::new();
        File::open(file)
            .and_then(|file| file.take((limit as u64).saturating_add(1)).read_to_end(&mut content))
            .map_err(|error| unreadable(file, &error))?;
        Ok((content.len() <= limit).then(|| content.into()))
    }

    fn is_link_to_file(&self, real_path: &str) -> bool {
        fs::metadata(self.root.join(real_path)).is_ok_and(|target| !target.is_dir())
    }
}
