//! Reads a test file, and remembers where each of its parts stands.

use super::case::Document;
use crate::config::decode::decode;
use crate::config::diagnostic::{Position, Report, SourceFile};
use crate::config::yaml::{self, Node, Shape};
use crate::config::{self, Diagnostic, Diagnostics, Files, Room};
use crate::model::Limits;

pub struct TestFile {
    source: SourceFile,
    documents: Vec<(Document, Node)>,
    overgrowth: usize,
}

impl TestFile {
    /// Those among a tree's files, up to the one for which there is no room.
    pub fn read_all(files: &Files, limits: &Limits, found: &mut Diagnostics) -> Vec<Self> {
        let (mut all, mut room) = (Vec::new(), Room::new(limits));
        for (path, bytes) in files.iter().filter(|(path, _)| config::is_test_file(path)) {
            let file = Self::read(path, bytes, limits, found);
            if let Err(refusal) = room.take(file.overgrowth, &file.source) {
                found.errors.push(refusal);
                break;
            }
            all.push(file);
        }
        all
    }

    /// A file with an error has no documents.
    pub fn read(path: &str, bytes: &[u8], limits: &Limits, found: &mut Diagnostics) -> Self {
        let source = SourceFile::new(path, bytes);
        let mut report = Report::new(&source);
        let mut documents: Vec<(Document, Node)> = Vec::new();
        for mut node in yaml::parse(&mut report, limits).unwrap_or_default() {
            if let Shape::Map(fields) = &mut node.shape {
                fields.retain(|field| !field.key.starts_with("x-"));
            }
            documents.extend(decode(&mut node, &mut report).map(|document| (document, node)));
        }
        if !report.found.errors.is_empty() {
            documents.clear();
        } else if documents.iter().all(|(document, _)| document.tests.is_empty()) {
            report.warning(Position::START, "this file has no cases; list them under tests");
        }
        let overgrowth = report.overgrowth();
        found.extend(report.found);
        Self { source, documents, overgrowth }
    }

    pub fn documents(&self) -> impl Iterator<Item = (&Document, Spot<'_>)> {
        self.documents.iter().map(|(document, node)| (document, Spot { source: &self.source, node, heading: node.at }))
    }
}

/// A part of a test file. Asking for a part that a shorthand leaves out gives the one around it.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    source: &'a SourceFile,
    node: &'a Node,
    /// Its key, or its start if it has none.
    heading: Position,
}

impl Spot<'_> {
    pub fn key(self, key: &str) -> Self {
        let field = self.node.fields().iter().find(|field| field.key == key);
        field.map_or(self, |field| Self { node: &field.value, heading: field.at, ..self })
    }

    pub fn index(self, index: usize) -> Self {
        let Shape::List(items) = &self.node.shape else { return self };
        items.get(index).map_or(self, |node| Self { node, heading: node.at, ..self })
    }

    /// Points at a scalar itself, and at the key of anything else.
    pub fn says(self, message: impl Into<String>) -> Diagnostic {
        self.source.diagnostic(if self.node.text().is_some() { self.node.at } else { self.heading }, message.into())
    }

    pub fn key_says(self, message: impl Into<String>) -> Diagnostic {
        self.source.diagnostic(self.heading, message.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_bounded_in_all_files_together() {
        let limits = Limits { max_file_bytes: 100_000, ..Limits::default() };
        let doubling =
            (1..11).fold("x-0: &a0 x".to_owned(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
        let errors = |count: usize| {
            let files = (0..count).map(|number| (format!("f{number}.test.yaml"), doubling.as_bytes().into())).collect();
            let mut found = Diagnostics::default();
            TestFile::read_all(&files, &limits, &mut found);
            found.errors
        };
        assert_eq!(errors(3), []);
        let errors = errors(10_000);
        assert!(errors.len() == 1 && errors[0].message.contains("more than a tree may hold"), "{errors:?}");
    }
}
