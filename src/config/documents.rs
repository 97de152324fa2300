//! The OpenAPI documents and JSON Schemas that a tree's connections and sources name.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::diagnostic::{ORDINARY_GROWTH, Report, SourceFile};
use super::yaml::{self, Node};
use super::{ends_with_one_of, is_document_file};
use crate::base::{Json, any_value};
use crate::model::{Connection, Contract, Limits, Source};
use crate::types::{Document, Documents, split_pointer};

/// Whether a file is worth parsing for [`named_in`].
pub(super) fn may_be_named_in(text: &str) -> bool {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(openapi|payloads|schema)["']? *:"#).expect("this is a valid pattern"));
    KEY.is_match(text)
}

/// As they are written, and so before variables are put in. Their faults are reported with the file's others.
pub(super) fn named_in(file: &[Node]) -> Vec<String> {
    let mut named = Vec::new();
    for document in file {
        let resources = |section| document.fields_of(section).iter().map(|it| &it.value);
        let payloads = resources("sources").filter_map(|it| it.get("payloads")).flat_map(Node::fields);
        let nodes = (resources("connections").filter_map(|it| it.get("openapi")))
            .chain(resources("sources").filter_map(|it| it.get("schema")))
            .chain(payloads.flat_map(|it| it.value.items()));
        named.extend(nodes.filter_map(Node::text).map(String::from));
    }
    named
}

/// An error is the end of a sentence about the file.
pub(super) fn read(path: &str, bytes: &[u8], limits: &Limits) -> Result<Arc<Document>, String> {
    if bytes.len() > limits.max_file_bytes {
        return Err(format!("is larger than {} bytes (limits.max_file_bytes)", limits.max_file_bytes));
    }
    let is_json = ends_with_one_of(path, &[".json"]);
    Document::shared((bytes, is_json), || {
        if is_json {
            return Json::parse(bytes, limits.max_depth).map_err(|problem| format!("is not valid JSON: {problem}"));
        }
        let source = SourceFile::new(path, bytes);
        let mut report = Report::new(&source);
        let most = (bytes.len() * ORDINARY_GROWTH).min(limits.alias_bytes());
        let bound = (most, "a document of this size may hold; write them out");
        let documents = yaml::parse_within(&mut report, limits, bound).unwrap_or_default();
        match (report.found.errors.first(), &Vec::from_iter(documents.iter().filter(|it| !it.is_null()))[..]) {
            (Some(error), _) => Err(format!("cannot be read: {error}")),
            (_, [only]) => any_value(*only).map(Json::from).map_err(|error| format!("cannot be read: {error}")),
            (_, all) => Err(format!("has {} YAML documents, and not one", all.len())),
        }
    })
}

/// Calls `look` with the document and the pointer that a reference names, and reports whatever is wrong.
fn open<T>(
    (reference, node): (&str, &Node),
    documents: &Documents,
    report: &mut Report,
    look: impl FnOnce(&Document, &str) -> Result<T, String>,
) -> Option<T> {
    let (file, pointer) = split_pointer(reference);
    let found = match documents.get(&file) {
        _ if reference.contains("://") => Err("a document is never fetched; commit it, and give its path".into()),
        _ if !is_document_file(&file) => {
            Err(format!("{file:?} would be read as config, or not at all; name it *.json or *.openapi.yaml"))
        }
        None => Err(format!(
            "there is no file {file:?} in the config tree; give its path from the root, and do not ignore it"
        )),
        Some(read) => (read.as_ref().map_err(String::clone))
            .and_then(|document| look(document, pointer))
            .map_err(|problem| format!("{file} {problem}")),
    };
    found.map_err(|problem| report.error(node.at, problem)).ok()
}

pub(super) fn check_connection(connection: &Connection, node: &Node, documents: &Documents, report: &mut Report) {
    let Some(written) = connection.openapi.as_deref().zip(node.get("openapi")) else { return };
    open(written, documents, report, |document, pointer| match document.unfit_as_api() {
        Some(problem) => Err(problem.into()),
        None if !pointer.is_empty() => Err("is used as a whole; remove the # and what follows it".into()),
        None => Ok(()),
    });
}

/// Puts a `schema` that is in a file into the source.
pub(super) fn load_source(source: &mut Source, node: &Node, documents: &Documents, report: &mut Report) {
    for reference in node.fields_of("payloads").iter().flat_map(|it| it.value.items()) {
        let written = (reference.text().unwrap_or_default(), reference);
        open(written, documents, report, |document, pointer| document.schemas_at(pointer).map(drop));
    }
    let Some((schema, node)) = source.schema.take().zip(node.get("schema")) else { return };
    source.schema = match schema.json().node().as_str() {
        None => Some(schema.clone()),
        // That is how qhook has it.
        Some(text) if text.trim_start().starts_with('{') => {
            let parsed = Json::parse(text.as_bytes(), Limits::default().max_depth).map(|it| it.to_value().into());
            parsed.map_err(|problem| report.error(node.at, format!("this is not valid JSON: {problem}"))).ok()
        }
        Some(text) => open((&text, node), documents, report, |document, pointer| {
            document.schemas_at(pointer)?;
            if pointer.ends_with('*') && document.json.node().at_pointer(pointer).is_none() {
                return Err("has no one schema there; name one in full, since only payloads takes a *".into());
            }
            Contract::extract(document.json.node(), pointer).map_err(|problem| format!("cannot be enforced: {problem}"))
        }),
    };
    if let Some(problem) = source.schema.as_ref().and_then(Contract::fault) {
        report.error(node.at, problem);
    }
}
