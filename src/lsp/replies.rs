//! Completion, hover and definition, in the protocol's terms.

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::cursor::Cursor;
use super::expression::is_in_word;
use super::names::{Finder, Home, Name, Names, Sort};
use super::text;
use super::workspace::Workspace;
use crate::base::{Json, shortened};
use crate::config::diagnostic::{Position, Report, SourceFile};
use crate::config::{self, yaml};
use crate::lang::Member;
use crate::types::{ChoiceKind, split_pointer};

/// Of a description in a list of completions, which may have a thousand.
const LONGEST_SUMMARY: usize = 400;

fn names_at(
    workspace: &Workspace,
    at: &lsp::TextDocumentPositionParams,
    is_completing: bool,
) -> Option<(Names, SourceFile)> {
    let is_config =
        |path: &String| !config::is_test_file(path) && !config::is_secret_file(path) && !config::is_document_file(path);
    let path = workspace.path_of(&at.text_document.uri).filter(is_config)?;
    let source = SourceFile::new(&path, workspace.files.get(&path)?);
    let cursor = Cursor::find(&source, text::offset(&source, at.position), workspace.loader_of(&path))?;
    Some((Finder { workspace, cursor, is_completing }.names()?, source))
}

pub fn completion(workspace: &Workspace, at: &lsp::TextDocumentPositionParams) -> Value {
    let Some((Names { all, kept, typed, .. }, _)) = names_at(workspace, at, true) else { return json!([]) };
    let start = lsp::Position { character: at.position.character.saturating_sub(text::units(&typed)), ..at.position };
    let range = lsp::Range { start, end: at.position };
    json!(Vec::from_iter(all.into_iter().map(|name| item(name, &kept, range))))
}

fn item(name: Name, kept: &str, range: lsp::Range) -> lsp::CompletionItem {
    let is_a_word = name.text.chars().all(is_in_word) && !name.text.starts_with(|c: char| c.is_ascii_digit());
    let (kind, new_text) = match name.sort {
        Sort::Member if !is_a_word => (lsp::CompletionItemKind::Field, format!("`{}`", name.text)),
        Sort::Member | Sort::Typed(ChoiceKind::Field) => (lsp::CompletionItemKind::Field, name.text.clone()),
        Sort::Typed(ChoiceKind::Variable) => (lsp::CompletionItemKind::Variable, name.text.clone()),
        Sort::Typed(ChoiceKind::Value) => (lsp::CompletionItemKind::EnumMember, name.text.clone()),
        Sort::Typed(ChoiceKind::Operation) => {
            (lsp::CompletionItemKind::Method, name.text.replace('{', "{{ ").replace('}', " }}"))
        }
        Sort::Function => (lsp::CompletionItemKind::Function, name.text.clone()),
        Sort::Step | Sort::Resource | Sort::File => (lsp::CompletionItemKind::Reference, name.text.clone()),
    };
    lsp::CompletionItem {
        kind: Some(kind),
        detail: Some(name.detail).filter(|it| !it.is_empty()),
        documentation: name.description.map(|it| shortened(&it, LONGEST_SUMMARY).into()),
        tags: name.is_deprecated.then(|| vec![lsp::CompletionItemTag::Deprecated]),
        text_edit: Some(lsp::TextEdit { range, new_text }.into()),
        label: format!("{kept}{}", name.text),
        filter_text: Some(name.text).filter(|_| !kept.is_empty()),
        ..Default::default()
    }
}

fn name_at(workspace: &Workspace, at: &lsp::TextDocumentPositionParams) -> Option<(Name, SourceFile)> {
    let (Names { all, typed, rest, .. }, source) = names_at(workspace, at, false)?;
    Some((all.into_iter().find(|name| name.text.strip_prefix(&typed) == Some(&rest))?, source))
}

/// It is plain text, so that no description can put a picture or a link into the editor.
pub fn hover(workspace: &Workspace, at: &lsp::TextDocumentPositionParams) -> Value {
    let Some((name, _)) = name_at(workspace, at).filter(|(name, _)| !name.detail.is_empty()) else {
        return Value::Null;
    };
    let heading = match name.sort {
        Sort::Typed(ChoiceKind::Operation) | Sort::File => name.detail,
        _ => format!("{}: {}", name.text, name.detail),
    };
    let parts = [heading].into_iter().chain(name.is_deprecated.then(|| "Deprecated.".into())).chain(name.description);
    let contents = lsp::MarkupContent { kind: lsp::MarkupKind::PlainText, value: Vec::from_iter(parts).join("\n\n") };
    json!(lsp::Hover { contents: contents.into(), range: None })
}

pub fn definition(workspace: &Workspace, at: &lsp::TextDocumentPositionParams) -> Value {
    let location = |source: &SourceFile, at: Position| {
        Some(lsp::Location {
            uri: workspace.uri_of(&source.path)?,
            range: text::range(text::line_of(source, at.line), at),
        })
    };
    let in_document = |path: &str, keys: &[String]| {
        let source = SourceFile::new(path, workspace.files.get(path)?);
        location(&source, position_in(&source, keys, workspace).unwrap_or(Position::START))
    };
    let documents = || {
        workspace
            .drafts
            .iter()
            .flat_map(|draft| draft.documents())
            .filter_map(|(path, it)| Some((path, it.as_ref().ok()?)))
    };
    json!(name_at(workspace, at).and_then(|(name, source)| match name.home? {
        Home::Here(at) => location(&source, at),
        Home::Resource(key) =>
            workspace.drafts.iter().find_map(|draft| draft.place_of(&key)).and_then(|(file, at)| location(file, at)),
        Home::Node(address) => documents().find_map(|(path, document)| in_document(path, &document.keys_to(address)?)),
        Home::Pointer(reference) => {
            let (file, pointer) = split_pointer(&reference);
            let keys = documents()
                .find(|(path, _)| **path == file)
                .and_then(|(_, it)| it.keys_to(it.schemas_at(pointer).ok()?.first()?.addresses().start));
            in_document(&file, &keys.unwrap_or_default())
        }
    }))
}

/// In a document as it is saved, which is not always how it is kept.
fn position_in(source: &SourceFile, keys: &[String], workspace: &Workspace) -> Option<Position> {
    let Ok(json) = Json::from_text(source.text.clone()) else {
        let documents = yaml::parse(&mut Report::new(source), &workspace.limits)?;
        let (last, above) = keys.split_last()?;
        let inner = |node: &'_ yaml::Node, key: &String| {
            key.parse().map(Member::Index).ok().filter(|_| node.get(key).is_none()).unwrap_or(Member::Key(key.clone()))
        };
        let holder = above
            .iter()
            .try_fold(documents.iter().find(|it| !it.is_null())?, |node, key| node.at_member(&inner(node, key)))?;
        return Some(holder.place_of_key(last));
    };
    let node = keys.iter().try_fold(json.node(), |node, key| node.get(key).or_else(|| node.item(key.parse().ok()?)))?;
    let leading = source.text.len() - source.text.trim_ascii_start().len();
    Some(source.position_of(leading + node.addresses().start - json.node().addresses().start))
}
