//! Which sources can newly start each workflow: by themselves, or by way of parents and hooks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::side::Side;
use super::{Comparison, ReachKind, title};
use crate::engine::hooks::possible_keys;
use crate::model::{Hook, Key, Kind, Workflow};

fn source_of(workflow: &Workflow) -> Option<Key> {
    workflow.source.as_ref().map(|name| Key::new(Kind::Source, name))
}

fn is_public(side: &Side, source: &Key) -> bool {
    side.get(source).and_then(|it| it.source()).is_some_and(|it| it.public)
}

fn children<'a>(side: &Side<'a>, key: &Key) -> Vec<&'a Key> {
    let flow = side.flow(key);
    let children = flow.reached.iter().filter_map(|(step, _)| side.workflow(&Key::runnable(step.child()?)));
    children.map(|(key, _)| key).collect()
}

/// The workflows and hooks that a workflow or a hook can start.
fn started<'a>(side: &Side<'a>, key: &Key) -> BTreeSet<&'a Key> {
    if let Some(hook) = side.hook(key) {
        return side.workflow(&Key::runnable(&hook.workflow)).map(|(key, _)| key).into_iter().collect();
    }
    let watched = side
        .workflow(key)
        .filter(|_| side.has_hooks())
        .and_then(|(_, it)| Some(possible_keys(&key.workflow_name()?, it)));
    let hooks = watched.iter().flatten().flat_map(|event| side.hooks_on(event));
    hooks.chain(children(side, key)).collect()
}

/// The workflows whose runs can trigger a hook.
fn watched<'a>(side: &Side<'a>, hook: &Hook) -> Vec<&'a Key> {
    let mut found = Vec::new();
    for (selector, segments) in hook.on.iter().flat_map(|it| it.expansions().map(move |segments| (it, segments))) {
        let [domain, namespace, name, .., event] = segments[..] else { continue };
        let candidates = match format!("{namespace}/{name}").parse() {
            Ok(name) => Vec::from_iter(side.workflow(&Key::runnable(&name))),
            Err(_) => side.all().filter_map(|(key, it)| Some((key, &**it.workflow()?))).collect(),
        };
        // Any run can have these, which spares listing the events of each workflow under a wildcard.
        let is_usual = domain == "execution" && matches!(event, "*" | "completed" | "failed");
        let watches = |(key, workflow): &(&Key, &Workflow)| {
            key.workflow_name().is_some_and(|own| {
                [(namespace, own.parts().0), (name, own.parts().1)].iter().all(|(it, own)| it == own || *it == "*")
                    && (is_usual || possible_keys(&own, workflow).iter().any(|event| selector.matches(event)))
            })
        };
        found.extend(candidates.into_iter().filter(watches).map(|(key, _)| key));
    }
    found
}

/// Goes against the direction in which runs start each other.
struct Upstream<'a> {
    side: &'a Side<'a>,
    starters: HashMap<&'a Key, Vec<&'a Key>>,
}

impl<'a> Upstream<'a> {
    /// Each with the parent or the hook that it starts the workflow through, unless it does so itself.
    fn sources(&mut self, key: &'a Key) -> BTreeMap<Key, Option<&'a Key>> {
        let (side, mut sources) = (self.side, BTreeMap::new());
        let (mut pending, mut seen) = (VecDeque::from([(key, None)]), HashSet::from([key]));
        while let Some((at, through)) = pending.pop_front() {
            if let Some(source) = side.workflow(at).and_then(|(_, workflow)| source_of(workflow)) {
                sources.entry(source).or_insert(through);
            }
            let starters = self.starters.entry(at).or_insert_with(|| match side.hook(at) {
                Some(hook) => watched(side, hook),
                None => {
                    let starts_it = |user: &&Key| side.hook(user).is_some() || children(side, user).contains(&at);
                    side.users_of(at).iter().copied().filter(starts_it).collect()
                }
            });
            pending.extend(starters.iter().filter(|it| seen.insert(**it)).map(|it| (*it, through.or(Some(*it)))));
        }
        sources
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn compare_entries(&mut self, changed: &[&'a Key]) {
        let [mut before, mut after] = [self.before, self.after].map(|side| Upstream { side, starters: HashMap::new() });
        for key in self.newly_started(changed).into_iter().filter(|key| key.kind != Kind::Hook) {
            let had = if self.before.get(key).is_some() { before.sources(key) } else { BTreeMap::new() };
            for (source, through) in after.sources(key) {
                let is_open = is_public(self.after, &source);
                // A parent may have had a gate that the source now goes past.
                let had_it = had.get(&source).is_some_and(|old| old.is_none() || through.is_some());
                if !had_it || (is_open && !is_public(self.before, &source)) {
                    let (public, through) =
                        (if is_open { "public " } else { "" }, through.map(|it| format!(", through {}", title(it))));
                    let message = format!(
                        "{} can now be started by the {public}{source}{}",
                        title(key),
                        through.unwrap_or_default()
                    );
                    self.note(ReachKind::Entry, key, message);
                }
            }
        }
    }

    /// What a change gives a new way in, and all that this can start in turn.
    fn newly_started(&self, changed: &[&'a Key]) -> BTreeSet<&'a Key> {
        let (before, after, mut pending) = (self.before, self.after, Vec::new());
        for &key in changed {
            match key.kind {
                Kind::Workflow | Kind::Handler => {
                    let [old, new] = [before, after].map(|side| side.workflow(key).map(|(_, it)| &it.source));
                    match old == new {
                        true => pending.extend(started(after, key).difference(&started(before, key))),
                        false => pending.extend(new.map(|_| key)),
                    }
                }
                Kind::Source if is_public(after, key) && !is_public(before, key) => pending.extend(after.users_of(key)),
                Kind::Hook => pending.push(key),
                _ => {}
            }
        }
        let mut found = BTreeSet::new();
        while let Some(key) = pending.pop() {
            if found.insert(key) {
                pending.extend(started(after, key));
            }
        }
        found
    }
}
