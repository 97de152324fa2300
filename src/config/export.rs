//! A state, written as a config file that loads back to the same state.

use std::collections::BTreeMap;
use std::ops::IndexMut;

use crate::base::{is_deceptive, unmasked};
use crate::model::{Definition, Kind, State};

type Named<'a> = (Kind, &'a str, &'a Definition);

/// One document for all that has no namespace, and one for each namespace of workflows.
///
/// The YAML writer leaves deceptive characters as they are, takes some of them for line breaks, and respells numbers. So
/// resources that it would change go in a document of JSON, which is YAML too.
pub fn export(state: &State) -> String {
    let mut documents: BTreeMap<(&str, bool), Vec<Named>> = BTreeMap::new();
    for (key, entry) in &state.entries {
        let (namespace, name) =
            key.name.split_once('/').filter(|_| key.kind == Kind::Workflow).unwrap_or(("", &key.name));
        let needs_json = entry.definition.json.contains(is_deceptive) || !entry.definition.has_exact_yaml();
        documents.entry((namespace, needs_json)).or_default().push((key.kind, name, &entry.definition));
    }
    let texts = documents.into_iter().map(|((namespace, needs_json), resources)| match needs_json {
        true => {
            let document = document(namespace, &resources, Definition::to_value);
            unmasked(&serde_json::to_string_pretty(&document).expect("the keys are strings")) + "\n"
        }
        false => {
            serde_yaml::to_string(&document(namespace, &resources, Definition::to_yaml)).expect("plain values are YAML")
        }
    });
    texts.collect::<Vec<_>>().join("---\n")
}

/// Both kinds of value become a mapping where one is indexed.
fn document<V>(namespace: &str, resources: &[Named], write: fn(&Definition) -> V) -> V
where
    V: Default + From<String> + for<'a> IndexMut<&'a str, Output = V>,
{
    let mut document = V::default();
    if !namespace.is_empty() {
        document["namespace"] = namespace.to_owned().into();
    }
    resources.iter().for_each(|(kind, name, definition)| document[&kind.section()][name] = write(definition));
    document
}
