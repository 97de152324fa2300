//! Which variables are settings, and which were only meant to be.

use std::sync::LazyLock;

use config::Map;
use regex::Regex;
use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::{Hooks, Limits, Log, Replicas, Retention, Secrets, Server, Steps, Sync};

const PREFIX: &str = "HOOKWRIGHT_";
/// Those that are read elsewhere, without the prefix.
const OTHERS: [&str; 4] = ["STORE", "SERVER_URL", "TOKEN", "KEY"];
const FREE_PREFIXES: [&str; 2] = ["SECRET_", "TEST_"];

/// So many letters of a name are no chance.
const TELLING_START: usize = 9;

/// The section and the key of each setting.
static SETTINGS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let sections = [
        ("server", keys::<Server>()),
        ("sync", keys::<Sync>()),
        ("steps", keys::<Steps>()),
        ("secrets", keys::<Secrets>()),
        ("hooks", keys::<Hooks>()),
        ("retention", keys::<Retention>()),
        ("replicas", keys::<Replicas>()),
        ("limits", keys::<Limits>()),
        ("log", keys::<Log>()),
    ];
    sections.into_iter().flat_map(|(section, keys)| keys.iter().map(move |key| (section, *key))).collect()
});

/// Keeps the variables that have the form of a setting. One that is nearly a setting is an error, since whoever set
/// it would otherwise go on believing that it applies.
pub fn settings_among(variables: impl Iterator<Item = (String, String)>) -> Result<Map<String, String>, String> {
    let mut settings = Map::new();
    for (name, value) in variables {
        let rest = name.strip_prefix(PREFIX).unwrap_or_default();
        if !SETTINGS.iter().any(|(section, key)| rest.eq_ignore_ascii_case(&format!("{section}__{key}"))) {
            let is_free = OTHERS.contains(&rest) || FREE_PREFIXES.iter().any(|prefix| rest.starts_with(prefix));
            if is_free || (name.starts_with(PREFIX) && is_of_a_service(&name, &value)) {
                continue;
            }
            if let Some(meant) = meant_by(&name) {
                return Err(format!("there is none of that name; did you mean {PREFIX}{meant}?"));
            }
        }
        if rest.contains("__") {
            settings.insert(name, value);
        }
    }
    Ok(settings)
}

/// Kubernetes gives each pod such variables for every Service of its namespace, and starts them with its name.
fn is_of_a_service(name: &str, value: &str) -> bool {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_[0-9]+_(TCP|UDP|SCTP)(_.+)?)$").expect("it is valid")
    });
    ENDING.is_match(name) || (name.ends_with("_PORT") && value.contains("://"))
}

/// The variable that `name` is but for its case, its underscores, a few letters, or a missing section or end.
fn meant_by(name: &str) -> Option<String> {
    let letters = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_uppercase();
    let (given, program) = (letters(name), letters(PREFIX));
    // Most variables are other programs', and this spares them the rest.
    if strsim::osa_distance(given.get(..program.len())?, &program) > program.len() / 2 {
        return None;
    }
    let settings = SETTINGS.iter().flat_map(|(section, key)| {
        let variable = format!("{section}__{key}").to_uppercase();
        [(letters(&variable), variable.clone()), (letters(key), variable)]
    });
    let others =
        OTHERS.map(|other| (other, other)).into_iter().chain([("STORE_URL", "STORE"), ("STORE_PATH", "STORE")]);
    let spellings = others.map(|(spelling, other)| (letters(spelling), other.to_owned())).chain(settings);
    let near = spellings.filter_map(|(spelling, variable)| {
        let whole = format!("{program}{spelling}");
        let (edits, is_its_start) = (strsim::osa_distance(&given, &whole), whole.starts_with(&given));
        (edits <= (spelling.len() / 4).max(1) || (is_its_start && given.len() >= program.len() + TELLING_START))
            .then_some((edits, variable))
    });
    let secret = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_prefix("SECRETS_"));
    let secret = secret.map(|secret| format!("SECRET_{}", secret.trim_start_matches('_')));
    near.min_by_key(|(edits, _)| *edits).map(|(_, variable)| variable).or(secret)
}

/// The keys of a section, which its derived `Deserialize` tells any deserializer.
fn keys<'de, T: Deserialize<'de>>() -> &'static [&'static str] {
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            visitor.visit_unit()
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    drop(T::deserialize(Listener(&mut keys)));
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_section_is_listed() {
        let mut sections: Vec<&str> = SETTINGS.iter().map(|(section, _)| *section).collect();
        sections.dedup();
        assert_eq!(sections, keys::<crate::settings::Settings>());
    }
}
