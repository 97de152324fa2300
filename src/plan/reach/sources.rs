//! Sources that ask less of a sender, and workflows and hooks that take more events.

use std::collections::BTreeSet;

use super::conditions::Conjuncts;
use super::{Comparison, ReachKind, title};
use crate::lang::{Condition, Text};
use crate::model::webhook::{Algorithm, Scheme};
use crate::model::{Key, Listener, Source, SourceType};

/// How a filter lets more through, if it may, as the end of a sentence about its owner.
fn loosening(old: Option<&Condition>, new: Option<&Condition>) -> Option<String> {
    let (old, new) = (Conjuncts::of(old), Conjuncts::of(new)?);
    let Some(old) = old else { return Some("has a filter that can now hold".into()) };
    Some(old.beyond(&new))
        .filter(|lost| !lost.always_holds())
        .map(|lost| format!("no longer takes only events where {lost}"))
}

/// Each as the end of a sentence about the source. None quotes its `secret`, which may be spelled out.
fn concessions(old: &Source, new: &Source) -> Vec<String> {
    let mut found = Vec::from_iter(
        (new.vouches_for_users && !old.vouches_for_users).then(|| "can now decide at gates, as its users".into()),
    );
    let schema = |source: &Source| source.schema.as_ref().map(|it| serde_json::json!(it));
    found.extend(match (schema(old), schema(new)) {
        (Some(_), None) => Some("no longer holds its events to a schema".into()),
        (Some(before), Some(after)) if before != after => Some("has another schema, which may take more events".into()),
        _ => None,
    });
    if old.public || new.r#type == SourceType::Cron {
        return found;
    }
    let is_spelled_out = |secret: &Text| secret.secrets().all(|it| it.default.is_some());
    match (old.verify, new.verify) {
        _ if new.public => found.push("now takes events from anyone".into()),
        (None, None) if old.r#type == new.r#type => {}
        (_, None) => found.push("now takes events from whoever has the permission to send them".into()),
        (None, Some(scheme)) => found.push(format!("now takes events from whoever passes verify: {scheme}")),
        (Some(before), Some(after)) => {
            // A signature is a better proof of the same secret than the secret itself.
            let is_other_scheme = before != after && before != Scheme::Token;
            found.extend(is_other_scheme.then(|| format!("now has verify: {after}, not {before}")));
            found.extend(
                (new.algorithm == Algorithm::Sha1 && old.algorithm != Algorithm::Sha1)
                    .then(|| "now takes SHA-1 signatures".into()),
            );
            found.extend(new.secret.as_ref().filter(|_| old.secret != new.secret).map(|secret| {
                match is_spelled_out(secret) {
                    true => "now trusts a key that stands in the config".into(),
                    false => format!(
                        "now trusts whoever has {}",
                        Vec::from_iter(secret.secrets().map(|it| &*it.name)).join(" and ")
                    ),
                }
            }));
        }
    }
    found
}

impl Comparison<'_> {
    fn note_entries(&mut self, key: &Key, changes: impl IntoIterator<Item = String>) {
        changes.into_iter().for_each(|change| self.note(ReachKind::Entry, key, format!("{} {change}", title(key))));
    }

    pub(super) fn compare_source(&mut self, key: &Key) {
        match [self.before, self.after].map(|side| side.get(key).and_then(|it| it.source())) {
            [Some(old), Some(new)] => self.note_entries(key, concessions(old, new)),
            // A new one starts nothing by itself, and only a click needs no workflow to listen.
            [None, Some(new)] => {
                self.note_entries(key, concessions(&Source { vouches_for_users: false, ..new.clone() }, new))
            }
            _ => {}
        }
    }

    pub(super) fn compare_subscription(&mut self, key: &Key) {
        let (old, Some((_, new))) = (self.before.workflow(key).map(|(_, it)| it), self.after.workflow(key)) else {
            return;
        };
        if let Some((old, source)) = old.filter(|old| old.source == new.source).zip(new.source.as_ref()) {
            let types = Vec::from_iter(new.events.beyond(&old.events)).join(", ");
            let types = if types == "*" { "any event" } else { &types };
            self.note_entries(key, (!types.is_empty()).then(|| format!("can now be started by {types} from {source}")));
            self.note_entries(key, loosening(old.filter.as_ref(), new.filter.as_ref()));
        }
        let [had, has] = [old, Some(new)].map(|workflow| {
            let rules = workflow.into_iter().flat_map(|it| it.event_rules());
            BTreeSet::from_iter(rules.map(|(listener, rule)| (matches!(listener, Listener::Step(_)), &rule.source)))
        });
        let verb = |wakes| if wakes { "woken" } else { "cancelled" };
        self.note_entries(
            key,
            has.difference(&had).map(|(wakes, it)| format!("can now be {} by the source {it}", verb(*wakes))),
        );
    }

    pub(super) fn compare_hook(&mut self, key: &Key) {
        let Some(new) = self.after.hook(key) else { return };
        let (target, principal) = (title(&Key::runnable(&new.workflow)), &new.principal);
        let old = self.before.hook(key).filter(|old| (&old.workflow, &old.principal) == (&new.workflow, principal));
        let was_taken =
            |segments: Vec<&str>| old.into_iter().flat_map(|old| &old.on).any(|it| it.matches(&segments.join(":")));
        let selectors = new.on.iter().filter(|selector| !selector.expansions().all(was_taken));
        self.note_entries(key, selectors.map(|selector| format!("now starts {target} as {principal} on {selector}")));
        self.note_entries(key, old.and_then(|old| loosening(old.filter.as_ref(), new.filter.as_ref())));
    }
}
