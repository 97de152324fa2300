//! A state, written as a config file that loads back to the same state.

use std::collections::BTreeMap;

use serde_yaml::{Mapping, Value};

use crate::base::{is_deceptive, unmasked};
use crate::model::{Kind, State};

/// One document for all that has no namespace, and one for each namespace of workflows.
///
/// The YAML writer leaves deceptive characters as they are, and takes some of them for line breaks. So resources that
/// have one go in a document of JSON, which is YAML too, and has escapes.
pub fn export(state: &State) -> String {
    let mut documents: BTreeMap<(&str, bool), Mapping> = BTreeMap::new();
    for (key, entry) in &state.entries {
        let (namespace, name) =
            key.name.split_once('/').filter(|_| key.kind == Kind::Workflow).unwrap_or(("", &key.name));
        let document = documents.entry((namespace, entry.definition.json.contains(is_deceptive))).or_default();
        if !namespace.is_empty() {
            document.insert("namespace".into(), namespace.into());
        }
        let section = document.entry(key.kind.section().into()).or_insert(Value::Mapping(Mapping::new()));
        section[name] = entry.definition.to_yaml();
    }
    let texts = documents.iter().map(|((_, needs_escapes), document)| match needs_escapes {
        true => unmasked(&serde_json::to_string_pretty(document).expect("the keys are strings")) + "\n",
        false => serde_yaml::to_string(document).expect("plain values are YAML"),
    });
    texts.collect::<Vec<_>>().join("---\n")
}
