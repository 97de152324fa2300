//! Wake-ups for changes in a folder. They only say "look again": the poll covers any that are lost.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::entries::MAX_LINK_HOPS;
use super::ignore_rules::IGNORE_FILE;

#[cfg(test)]
mod tests;

pub struct Watch {
    root: PathBuf,
    wake: Arc<dyn Fn(Vec<String>) + Send + Sync>,
    /// Set when folders may have come or gone since the watcher was armed.
    stale: Arc<AtomicBool>,
    armed: Option<(Route, RecommendedWatcher)>,
    warned: bool,
}

impl Watch {
    /// `wake` is given the paths from the root that have changed, as far as those are known.
    pub fn new(root: &Path, wake: impl Fn(Vec<String>) + Send + Sync + 'static) -> Watch {
        let root = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
        let mut watch = Watch { root, wake: Arc::new(wake), stale: Arc::default(), armed: None, warned: false };
        watch.refresh();
        watch
    }

    /// Catches up with new and replaced folders. Call it before each read, so that no change falls in between.
    pub fn refresh(&mut self) {
        let stale = self.stale.swap(false, Ordering::SeqCst);
        let route = Route::to(&self.root);
        if !stale && self.armed.as_ref().is_some_and(|(armed, _)| *armed == route) {
            return;
        }
        let result = self.arm(route);
        if let (Err(error), false) = (&result, self.warned) {
            tracing::warn!(folder = ?self.root, %error, "cannot watch all of the folder; changes may wait for the next poll");
        }
        self.warned = result.is_err();
    }

    /// Watches folder by folder, because a recursive watch would also descend into `.git` and the store.
    fn arm(&mut self, route: Route) -> notify::Result<()> {
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(self.handler(route.clone()), config)?;
        let (route, watcher) = self.armed.insert((route, watcher));
        let mut outcome = Ok(());
        let mut add = |folder: &Path| {
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive)
                && folder.exists()
            {
                outcome = Err(error);
            }
        };
        route.anchors.iter().filter_map(|anchor| anchor.parent()).for_each(&mut add);
        let mut folders = Vec::from_iter(route.folder.clone());
        while let Some(folder) = folders.pop() {
            add(&folder);
            // Reading the tree reports a folder that cannot be listed.
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let subfolders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(subfolders.map(|entry| entry.path()).filter(|path| !is_hidden(path)));
        }
        if *route != Route::to(&self.root) {
            // It changed again before the watches were in place.
            (self.wake)(Vec::new());
        }
        outcome
    }

    fn handler(&self, route: Route) -> impl FnMut(notify::Result<Event>) + Send + 'static {
        let (wake, stale) = (self.wake.clone(), self.stale.clone());
        move |event| {
            let (only_content, paths) = match event {
                Ok(event) if !event.need_rescan() => {
                    if !event.paths.iter().any(|path| route.is_affected_by(path)) {
                        return;
                    }
                    let inside = event.paths.iter().filter_map(|path| path.strip_prefix(route.folder.as_ref()?).ok());
                    let paths = inside.map(|path| path.to_string_lossy().into()).collect();
                    (matches!(event.kind, EventKind::Modify(ModifyKind::Data(_))), paths)
                }
                _ => (false, Vec::new()),
            };
            stale.fetch_or(!only_content, Ordering::SeqCst);
            wake(paths);
        }
    }
}

/// How the root's path leads to a folder at present.
#[derive(Clone, Default, PartialEq)]
struct Route {
    /// Each link on the way, then the folder itself or the first name that is missing.
    anchors: Vec<PathBuf>,
    folder: Option<PathBuf>,
    /// Tells the folder from another that took its place.
    created: Option<SystemTime>,
}

impl Route {
    fn to(root: &Path) -> Route {
        let mut route = Route::default();
        let mut here = PathBuf::new();
        let mut ahead = root.to_owned();
        while route.anchors.len() <= MAX_LINK_HOPS {
            let mut components = ahead.components();
            match components.next() {
                None => {
                    route.created = here.metadata().and_then(|metadata| metadata.created()).ok();
                    route.folder = Some(here.clone());
                    break;
                }
                Some(Component::ParentDir) => _ = here.pop(),
                Some(Component::CurDir) => {}
                Some(component) => here.push(component),
            }
            ahead = components.as_path().to_owned();
            if let Ok(target) = here.read_link() {
                route.anchors.push(here.clone());
                here.pop();
                ahead = target.join(ahead);
            } else if !here.as_os_str().is_empty() && !here.is_dir() {
                break;
            }
        }
        route.anchors.push(here);
        route
    }

    fn is_affected_by(&self, path: &Path) -> bool {
        let inside = self.folder.as_ref().is_some_and(|folder| path.starts_with(folder));
        // A hidden link, such as a ConfigMap's `..data`, can decide what the visible names hold.
        self.anchors.iter().any(|anchor| anchor.starts_with(path))
            || inside && (!is_hidden(path) || path.ends_with(IGNORE_FILE) || path.is_symlink())
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
