//! Which files of a tree are loaded, and under which names.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use super::entries::{Entry, Kind, LEAVES, MISSING, Place, Resolved, Resolver, Tree, find, join, segments};
use super::ignore_rules::{IGNORE_FILE, IgnoreRules};
use super::{Contents, Selection, SourceError};

// A few Git objects can describe billions of paths, by naming one subtree many times.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

/// A broken link with such a name did not lead to a folder.
const NO_FOLDER_ENDINGS: [&str; 8] = [".md", ".txt", ".rst", ".json", ".toml", ".sh", ".png", ".svg"];

pub fn walk<T: Tree>(tree: T, root: T::Node, selection: &Selection) -> Result<Contents, T::Error> {
    let mut walk = Walk {
        resolver: Resolver::new(tree, root, selection),
        selection,
        files: Vec::new(),
        submodules: Vec::new(),
        loaded: None,
        visited: HashSet::new(),
        links: VecDeque::new(),
        entries: 0,
        room: selection.max_bytes,
    };
    for path in selected_paths(selection)? {
        walk.select(path)?;
    }
    // Links go last, so that a file with several routes gets its real name.
    if !walk.links.is_empty() {
        walk.loaded = Some(walk.files.iter().map(|(path, _)| path.clone()).collect());
    }
    while let Some(link) = walk.links.pop_front() {
        walk.follow(link).or_else(|error| walk.tolerate(error))?;
    }
    Ok(Contents { files: walk.files.into_iter().collect(), submodules: walk.submodules })
}

/// Sorted, so that the order of the flags does not change the result.
fn selected_paths(selection: &Selection) -> Result<Vec<String>, SourceError> {
    let mut paths = Vec::new();
    for path in &selection.paths {
        if path.starts_with('/') || segments(path).any(|segment| segment == "..") {
            return Err(SourceError::Invalid(format!(
                "--path {path:?} must name a subfolder from the tree's root, with no \"..\" and no leading \"/\""
            )));
        }
        paths.push(segments(path).collect::<Vec<_>>().join("/"));
    }
    if paths.is_empty() {
        paths.push(String::new());
    }
    paths.sort();
    Ok(paths)
}

fn invalid<V, E: From<SourceError>>(message: String) -> Result<V, E> {
    Err(SourceError::Invalid(message).into())
}

struct Walk<'a, T: Tree> {
    resolver: Resolver<'a, T>,
    selection: &'a Selection,
    files: Vec<(String, Arc<[u8]>)>,
    submodules: Vec<String>,
    /// Real paths of the files. Kept only once links make a second route possible.
    loaded: Option<HashSet<String>>,
    /// Real paths of the folders.
    visited: HashSet<String>,
    links: VecDeque<Link>,
    entries: usize,
    /// How many more bytes may be read.
    room: usize,
}

struct Link {
    path: String,
    /// Where the link itself lies.
    real_path: String,
    rules: IgnoreRules,
}

impl<T: Tree> Walk<'_, T> {
    fn tolerate(&self, error: T::Error) -> Result<(), T::Error> {
        if self.selection.is_lenient { Ok(()) } else { Err(error) }
    }

    /// Goes down to a selected folder, gathering the ignore files on the way.
    fn select(&mut self, selected: String) -> Result<(), T::Error> {
        let mut rules = IgnoreRules::default();
        let mut folder = self.resolver.root();
        let (mut path, field) = (String::new(), self.selection.field());
        for name in segments(&selected) {
            self.add_rules(&mut rules, &folder, &path)?;
            path = join(&path, name);
            folder = match self.resolver.resolve(&path)? {
                Resolved::Folder(folder) => folder,
                Resolved::File(_) => {
                    return invalid(format!("{field} {selected:?}: {path:?} is a file; name a folder"));
                }
                Resolved::Broken(why) => {
                    let fault = if why == MISSING { SourceError::Missing } else { SourceError::Invalid };
                    return Err(
                        fault(format!("{field} {selected:?} {why}; name a subfolder from the tree's root")).into()
                    );
                }
            };
            if rules.ignores(&path, true) {
                return invalid(format!("{field} {selected:?} is excluded by {IGNORE_FILE}; change one of the two"));
            }
        }
        if folder.real_path == path {
            return self.visit(&folder, &path, rules);
        }
        if !self.selection.admits(&folder.real_path) {
            return invalid(format!("{field} {selected:?} is a link that {LEAVES}; make it a folder"));
        }
        self.links.push_back(Link { real_path: path.clone(), path, rules });
        Ok(())
    }

    fn visit(&mut self, folder: &Place<T::Node>, path: &str, mut rules: IgnoreRules) -> Result<(), T::Error> {
        if !self.visited.insert(folder.real_path.clone()) {
            return Ok(());
        }
        let listing = self.resolver.list(folder)?;
        self.entries += listing.len();
        if self.entries > MAX_ENTRIES || segments(path).count() > MAX_DEPTH {
            return invalid(format!(
                "at {path:?} the tree passes the limit of {MAX_ENTRIES} entries or {MAX_DEPTH} levels; \
                 narrow its paths, or use {IGNORE_FILE}"
            ));
        }
        self.add_rules(&mut rules, folder, path)?;
        let mut entries = Vec::from_iter(listing.iter().filter(|entry| !entry.name.starts_with('.')));
        // Files go first, so that a team's folder cannot use up the room of the one that says whose it is.
        entries.sort_by_key(|entry| matches!(entry.kind, Kind::Folder(_)));
        for entry in entries {
            let place = (join(path, &entry.name), join(&folder.real_path, &entry.name));
            if self.selection.admits(&place.1) {
                self.take(entry, place, &rules).or_else(|error| self.tolerate(error))?;
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        entry: &Entry<T::Node>,
        (path, real_path): (String, String),
        rules: &IgnoreRules,
    ) -> Result<(), T::Error> {
        match &entry.kind {
            Kind::File(node) if self.selection.wants(&path) && !rules.ignores(&path, false) => {
                self.load(node, path, real_path)?;
            }
            Kind::Folder(node) if !rules.ignores(&path, true) => {
                self.visit(&Place { node: node.clone(), real_path }, &path, rules.clone())?;
            }
            Kind::Link(_) if !rules.ignores(&path, false) || !rules.ignores(&path, true) => {
                self.links.push_back(Link { path, real_path, rules: rules.clone() });
            }
            Kind::Submodule if !rules.ignores(&path, true) => self.submodules.push(path),
            Kind::Special if self.selection.wants(&path) && !rules.ignores(&path, false) => {
                return invalid(format!("{path:?} is not a regular file; remove it, or list it in {IGNORE_FILE}"));
            }
            _ => {}
        }
        Ok(())
    }

    fn follow(&mut self, Link { path, real_path, rules }: Link) -> Result<(), T::Error> {
        let is_config = self.selection.wants(&path) && !rules.ignores(&path, false);
        let target = match self.resolver.resolve(&real_path)? {
            Resolved::Folder(folder) if !self.selection.admits(&folder.real_path) => Resolved::Broken(LEAVES),
            target => target,
        };
        match target {
            Resolved::File(file) if is_config => self.load(&file.node, path, file.real_path),
            // A link to a folder above itself is a loop, and would pull in what --path left out.
            Resolved::Folder(folder)
                if !rules.ignores(&path, true) && !Path::new(&real_path).starts_with(&folder.real_path) =>
            {
                self.visit(&folder, &path, rules)
            }
            Resolved::Broken(why) if is_config => invalid(format!(
                "the link {path:?} {why}; point it at a file in the tree, remove it, or list it in {IGNORE_FILE}"
            )),
            // Passing over a folder would delete all that it declares.
            Resolved::Broken(why) if !rules.ignores(&path, true) && self.may_be_folder(&real_path) => invalid(format!(
                "the link {path:?} {why}; point it at a folder in the tree, remove it, or list it in {IGNORE_FILE}"
            )),
            _ => Ok(()),
        }
    }

    fn may_be_folder(&self, link: &str) -> bool {
        !NO_FOLDER_ENDINGS.iter().any(|ending| link.ends_with(ending)) && !self.resolver.tree.is_link_to_file(link)
    }

    fn load(&mut self, file: &T::Node, path: String, real_path: String) -> Result<(), T::Error> {
        // A document declares nothing, so it can have several names.
        if self.loaded.as_mut().is_none_or(|loaded| loaded.insert(real_path))
            || self.selection.documents.contains(&path)
        {
            let content = self.read(file, &path)?;
            self.files.push((path, content));
        }
        Ok(())
    }

    fn read(&mut self, file: &T::Node, path: &str) -> Result<Arc<[u8]>, T::Error> {
        let Selection { max_file_bytes: limit, max_bytes, .. } = *self.selection;
        match self.resolver.tree.read(file, limit.min(self.room))? {
            Some(content) => {
                self.room = self.room.saturating_sub(content.len());
                Ok(content)
            }
            None if self.room < limit => invalid(format!(
                "with {path:?} the tree's files come to more than {max_bytes} bytes (limits.max_upload_bytes); \
                 narrow its paths, or use {IGNORE_FILE}"
            )),
            None => invalid(format!(
                "{path:?} is over the limit of {limit} bytes for a config file (limits.max_file_bytes); \
                 split it, or list it in {IGNORE_FILE}"
            )),
        }
    }

    fn add_rules(&mut self, rules: &mut IgnoreRules, folder: &Place<T::Node>, path: &str) -> Result<(), T::Error> {
        let listing = self.resolver.list(folder)?;
        let Some(entry) = find(&listing, IGNORE_FILE) else { return Ok(()) };
        let name = join(path, IGNORE_FILE);
        // One above a tree's paths holds for it too, though it is none of its files.
        match &entry.kind {
            Kind::File(node) => return Ok(rules.add(path, &self.read(node, &name)?)?),
            _ if !self.selection.admits(&folder.real_path) => return Ok(()),
            _ => {}
        }
        match self.resolver.resolve(&join(&folder.real_path, IGNORE_FILE))? {
            Resolved::File(file) => Ok(rules.add(path, &self.read(&file.node, &name)?)?),
            Resolved::Folder(_) => invalid(format!("{name:?} is a folder; make it a file of patterns")),
            Resolved::Broken(why) => invalid(format!("{name:?} {why}; make it a file of patterns")),
        }
    }
}
