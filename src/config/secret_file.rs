//! A `*.sops.yaml` file to the secrets that it declares. That needs no key, and no finding quotes a value.

use std::sync::Arc;

use super::compiled::{Compiled, Seal};
use super::diagnostic::{Diagnostic, Position, Report, SourceFile};
use super::resource::Declared;
use super::yaml::{self, Field, Node, Shape};
use crate::lang::SecretRef;
use crate::model::sops::{AgeKey, Ciphertext, EncryptedSecret, LONGEST_SECRET, Mac};
use crate::model::{Definition, Key, Kind, Limits, Resource};

/// Each secret is stored with its file's data keys, so these two bound what a file can come to.
const MOST_SECRETS: usize = 1000;
const MOST_DATA_KEY_BYTES: usize = 64 * 1024;
const ENCRYPT: &str = "run `sops encrypt --in-place` on it, and replace any value that has been committed";

/// Whether a section of an ordinary file holds secrets, other than as `export` writes them.
pub(super) fn is_misplaced(Field { key, value, .. }: &Field) -> bool {
    let is_exported =
        matches!(value.shape, Shape::Map(_)) && value.fields().iter().all(|it| it.value.get("encrypted").is_some());
    key == "secrets" && !is_exported && !value.is_null()
}

pub(super) fn compile(source: &Arc<SourceFile>, limits: &Limits) -> Compiled {
    let mut report = Report::new(source);
    let documents = yaml::parse(&mut report, limits).filter(|_| report.found.errors.is_empty());
    for error in report.found.errors.iter_mut().filter(|error| error.message.contains(['"', '&', '!'])) {
        error.message = "this is not valid YAML; edit the file with sops".into();
    }
    let read = documents.and_then(|documents| match &documents[..] {
        [document] => read(document, &mut report),
        _ => {
            report.error(Position::START, "a file of secrets is one YAML document, with the one mapping secrets");
            None
        }
    });
    let (resources, seal) = read.unzip();
    let (resources, unread) = (resources.unwrap_or_default(), Vec::new());
    Compiled {
        source: source.clone(),
        resources,
        overgrowth: report.overgrowth(),
        diagnostics: report.found,
        unread,
        has_vars: false,
        seal,
        typed: Default::default(),
    }
}

fn read(document: &Node, report: &mut Report) -> Option<(Vec<Declared>, Seal)> {
    let Some(metadata) = document.get("sops") else {
        report.error(Position::START, format!("this file is not encrypted; {ENCRYPT}"));
        return None;
    };
    for field in document.fields().iter().filter(|field| !matches!(&*field.key, "secrets" | "sops")) {
        report.error(field.at, "a file of secrets has only the mapping secrets; indent each name under that");
    }
    let at = document.place_of_key("sops");
    let seal = seal(metadata, at).map_err(|problem| report.error(at, problem)).ok()?;
    let secrets = document.get("secrets").filter(|it| !it.is_null());
    if let Some(other) = secrets.filter(|it| !matches!(it.shape, Shape::Map(_))) {
        report.error(other.at, "secrets is a mapping from names to values");
    }
    let secrets = secrets.map_or(&[][..], Node::fields);
    if let Some(excess) = secrets.get(MOST_SECRETS) {
        report.error(excess.at, format!("a file holds at most {MOST_SECRETS} secrets; split it"));
        return None;
    }
    let declare = |field: &Field| {
        let encrypted = ciphertext(field, report).map_err(|problem| report.error(field.at, problem)).ok()?;
        let resource = Resource::Secret(EncryptedSecret { encrypted, data_keys: seal.data_keys.clone() });
        Some(Declared::plain(Key::new(Kind::Secret, &field.key), field.at, Definition::new(resource)))
    };
    Some((secrets.iter().filter_map(declare).collect(), seal))
}

fn seal(metadata: &Node, at: Position) -> Result<Seal, String> {
    let text = |key| metadata.get(key).and_then(Node::text);
    let recipients = match metadata.items_of("key_groups") {
        [] => metadata.items_of("age"),
        [group] => group.items_of("age"),
        _ => return Err("the key of this file is split between several key groups; use one group".into()),
    };
    let data_keys: Vec<String> = recipients.iter().filter_map(|it| Some(it.get("enc")?.text()?.into())).collect();
    if data_keys.is_empty() {
        return Err("this file is not encrypted to an age key; encrypt it with `sops encrypt --age RECIPIENT`".into());
    }
    if data_keys.iter().map(String::len).sum::<usize>() > MOST_DATA_KEY_BYTES {
        return Err(format!("the keys of this file's recipients have over {MOST_DATA_KEY_BYTES} bytes; list fewer"));
    }
    let mac = text("mac").and_then(|mac| mac.parse().ok()).zip(text("lastmodified"));
    let (encrypted, last_modified) = mac.ok_or("the mac or the lastmodified that sops wrote is damaged; restore it")?;
    let covers_only_encrypted = text("mac_only_encrypted") == Some("true");
    Ok(Seal { at, data_keys, mac: Mac { encrypted, last_modified: last_modified.into(), covers_only_encrypted } })
}

fn ciphertext(Field { key: name, at, value }: &Field, report: &mut Report) -> Result<Ciphertext, String> {
    if !SecretRef::is_name(name) {
        return Err("this is not a valid name for a secret; use ASCII letters, digits, _, - and .".into());
    }
    let text = match &value.shape {
        Shape::Scalar { .. } => value.text().filter(|text| !text.is_empty()).ok_or(format!("{name} has no value"))?,
        _ => return Err(format!("the value of {name} is not text; write it as one string")),
    };
    let encrypted: Ciphertext = text.parse().map_err(|_| match text.starts_with("ENC[") {
        true => format!("the encrypted value of {name} is damaged; restore it, or set it with sops"),
        false => format!("{name} is not encrypted; set it with sops, to a new value if this one has been committed"),
    })?;
    let quote = "put quotes around it in `sops edit`";
    match &*encrypted.r#type {
        _ if encrypted.plain_length() > LONGEST_SECRET => {
            return Err(format!("{name} is longer than {LONGEST_SECRET} bytes"));
        }
        "str" | "bool" => {}
        "int" => report.warning(*at, format!("sops took {name} for a number, so a 0 at its start is lost; {quote}")),
        _ => return Err(format!("sops took {name} for a number or a time, and may have respelt it; {quote}")),
    }
    Ok(encrypted)
}

/// The first fault of a SOPS file.
pub(super) fn verify(file: &Compiled, key: &mut AgeKey) -> Option<Diagnostic> {
    let Seal { at, data_keys, mac } = file.seal.as_ref()?;
    let secrets = file.resources.iter().filter_map(|it| Some((&*it.key.name, it.definition.as_ref()?.secret()?)));
    Some(match key.verify(secrets, data_keys, mac).err()? {
        (Some(position), why) => {
            let Declared { key, at, .. } = &file.resources[position];
            file.source.diagnostic(*at, format!("{key}: {why}"))
        }
        (None, why) => file.source.diagnostic(*at, format!("this file cannot be used: {why}")),
    })
}
