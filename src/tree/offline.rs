//! Checks the trees of a source with no store, among the others that are at hand.

use super::SourceError;
use crate::config::{self, Diagnostic, Diagnostics, Draft, Files, Loaded};
use crate::model::{State, TreeName};
use crate::plan::Shortfall;
use crate::plan::trees::{self, Part};

/// What one folder or repository holds.
#[derive(Default)]
pub struct Held {
    pub drafts: Vec<Draft>,
    pub files: Files,
    /// The trees in it that gave no files.
    pub unread: Vec<(TreeName, SourceError)>,
}

pub struct Offline {
    /// Of the trees that the command is about.
    pub files: Files,
    /// The first of those.
    pub tree: TreeName,
    pub resources: usize,
    /// Its findings are about those too. Its state has the other trees as well.
    pub loaded: Loaded,
    /// Those of the other trees, and then their own.
    pub drafts: Vec<Draft>,
}

/// As a first revision of all the trees would be checked. Whether a principal may do it all is only a warning, since
/// that depends on what the store has by then.
pub fn check(mut own: Held, mut others: Vec<Draft>, notes: Vec<Diagnostic>) -> Offline {
    config::check_together(own.drafts.iter_mut().chain(&mut others));
    let (nothing, mut found) = (State::default(), Diagnostics { errors: Vec::new(), warnings: notes });
    let parts = others.iter().chain(&own.drafts).map(|it| Part { tree: &it.tree, wanted: &it.state, actor: None });
    let (target, reviews) = match &own.drafts[..] {
        [only] if others.is_empty() => (only.state.clone(), vec![Default::default()]),
        _ => {
            let joint = trees::plan(&nothing, &Vec::from_iter(parts), &[]);
            (joint.target, joint.reviews)
        }
    };
    for (draft, review) in own.drafts.iter().zip(reviews.into_iter().skip(others.len())) {
        let shortfalls = review.shortfalls.iter().filter(|_| target.has_tree(&draft.tree)).map(Shortfall::finding);
        let mut between = Diagnostics { errors: review.conflicts, warnings: shortfalls.collect() };
        draft.locate(between.iter_mut());
        found.extend(draft.check(&nothing, &target));
        found.extend(between);
    }
    let mut unread = Vec::from_iter(own.unread.iter().map(|(name, error)| Diagnostic::about(&name.key(), error)));
    own.drafts.iter().for_each(|draft| draft.locate(&mut unread));
    found.errors.extend(unread);
    for draft in others.iter().filter(|draft| !draft.is_sound()) {
        found
            .warnings
            .push(Diagnostic::new(format!("{} has errors, so some of it may be missing", draft.tree.title())));
    }
    let is_given = |name: &TreeName| others.iter().chain(&own.drafts).any(|draft| draft.tree == *name);
    let absent = target.trees().filter(|(name, tree)| tree.git.is_some() && !is_given(name));
    let absent = Vec::from_iter(absent.map(|(name, _)| name.to_string())).join(", ");
    for error in found.errors.iter_mut().filter(|it| !absent.is_empty() && it.message.ends_with(config::NOWHERE)) {
        error.message += &format!(" that was read; if it is in {absent}, give that with --with DIR");
    }
    let resources = own.drafts.iter().map(|draft| draft.state.entries.len()).sum();
    let loaded = Loaded { state: found.errors.is_empty().then_some(target), diagnostics: found };
    let tree = own.drafts.first().map(|draft| draft.tree.clone()).unwrap_or_default();
    Offline { tree, files: own.files, resources, loaded, drafts: others.into_iter().chain(own.drafts).collect() }
}
