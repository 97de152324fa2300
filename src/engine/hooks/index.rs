//! A tree of selectors, one level a segment, so that matching does not slow with the number of hooks.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{Definition, Hook, Key, Selector, State};

/// A hook's position in the index, and a selector's position in that hook.
type Place = (usize, usize);

#[derive(Default)]
struct Branch {
    /// Keyed by segment. `*` is that of a wildcard for exactly one.
    children: HashMap<Box<str>, Branch>,
    ending_here: Vec<Place>,
}

/// The hooks that are enabled and not stopped.
#[derive(Default)]
pub struct Index {
    hooks: Vec<(Key, Arc<Definition>)>,
    root: Branch,
}

pub struct Match<'a> {
    pub key: &'a Key,
    pub hook: &'a Hook,
    /// The first of the hook's selectors that matches.
    pub selector: &'a Selector,
}

impl Index {
    pub fn new(state: &State) -> Self {
        let mut index = Self::default();
        for (key, hook) in state.hooks().filter(|(key, _)| state.is_firing(key)) {
            for (position, selector) in hook.on.iter().enumerate() {
                for segments in selector.expansions() {
                    let descend = segments.into_iter();
                    let leaf = descend
                        .fold(&mut index.root, |branch, segment| branch.children.entry(segment.into()).or_default());
                    leaf.ending_here.push((index.hooks.len(), position));
                }
            }
            index.hooks.push((key.clone(), state.entries[key].definition.clone()));
        }
        index
    }

    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// One match for each hook that the event key reaches.
    pub fn matches<'a>(&'a self, event_key: &str) -> Vec<Match<'a>> {
        let mut places = Vec::new();
        self.root.collect(event_key.split(':'), &mut places);
        places.sort_unstable();
        places.dedup_by_key(|(hook, _)| *hook);
        let found = places.into_iter().filter_map(|(hook, selector)| {
            let (key, definition) = &self.hooks[hook];
            definition.hook().map(|hook| Match { key, hook, selector: &hook.on[selector] })
        });
        found.collect()
    }
}

impl Branch {
    fn collect(&self, mut segments: std::str::Split<char>, places: &mut Vec<Place>) {
        let Some(segment) = segments.next() else { return places.extend(&self.ending_here) };
        for child in [segment, "*"].into_iter().filter_map(|name| self.children.get(name)) {
            child.collect(segments.clone(), places);
        }
    }
}
