//! The tree as the editor has it, and its findings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types as lsp;
use url::Url;

use super::text;
use crate::config::diagnostic::Position;
use crate::config::{Diagnostic, Diagnostics, Draft, Files, Loader};
use crate::model::{Limits, is_within};
use crate::tree::offline::{self, Held};
use crate::tree::{Address, Reader, SourceError};

struct Buffer {
    /// As the editor spells it.
    uri: Url,
    version: i32,
    text: Arc<[u8]>,
    /// The editor is answered after each edit, even if the findings are the same.
    is_edited: bool,
}

pub struct Workspace {
    root: PathBuf,
    pub limits: Limits,
    reader: Reader,
    buffers: BTreeMap<String, Buffer>,
    is_stale: bool,
    /// The root's comes first.
    pub drafts: Vec<Draft>,
    pub files: Files,
    published: BTreeMap<String, Vec<lsp::Diagnostic>>,
    problems: Vec<String>,
}

impl Workspace {
    pub fn new(root: PathBuf, paths: &[String], limits: &Limits) -> Self {
        let reader = Reader::new(&Address::folder(&root, paths), Path::new(""), limits);
        let (buffers, drafts, files, published, problems) = Default::default();
        Self { root, limits: limits.clone(), reader, buffers, is_stale: true, drafts, files, published, problems }
    }

    /// From the tree's root, with no link in it. The file, and even its folder, may not exist yet.
    pub fn path_of(&self, uri: &Url) -> Option<String> {
        let path = uri.to_file_path().ok()?;
        let real =
            path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))?;
        Some(real.strip_prefix(self.root.canonicalize().ok()?).ok()?.to_str()?.into())
    }

    pub fn uri_of(&self, path: &str) -> Option<Url> {
        let on_disk = || Url::parse(Url::from_file_path(self.root.join(path)).ok()?.as_str()).ok();
        self.buffers.get(path).map(|it| it.uri.clone()).or_else(on_disk)
    }

    /// That of the tree which has the file.
    pub fn loader_of(&self, path: &str) -> &Loader {
        let mut trees = self.drafts.first().into_iter().flat_map(|root| root.state.trees());
        let own = trees.find(|(_, tree)| tree.paths_in_root().any(|folder| is_within(path, folder)));
        own.and_then(|(name, _)| self.reader.loader.inside(&name)).unwrap_or(&self.reader.loader)
    }

    pub fn edit(&mut self, uri: Url, version: i32, text: String) {
        if let Some(path) = self.path_of(&uri) {
            self.buffers.insert(path, Buffer { uri, version, text: text.into_bytes().into(), is_edited: true });
            self.touch();
        }
    }

    pub fn close(&mut self, uri: &Url) {
        self.buffers.retain(|_, buffer| buffer.uri != *uri);
        self.touch();
    }

    pub fn touch(&mut self) {
        self.is_stale = true;
    }

    /// The findings of each file for which the editor needs them anew, and any new problem that is of no file.
    pub fn refresh(&mut self) -> (Vec<lsp::PublishDiagnosticsParams>, Vec<String>) {
        if !std::mem::take(&mut self.is_stale) {
            return Default::default();
        }
        let unread =
            |error: SourceError| Diagnostics { errors: vec![Diagnostic::new(error.to_string())], warnings: Vec::new() };
        let Diagnostics { errors, warnings } = self.check().unwrap_or_else(unread);
        let (mut found, mut problems) = (BTreeMap::<String, Vec<_>>::new(), Vec::new());
        let all = [(errors, lsp::DiagnosticSeverity::Error), (warnings, lsp::DiagnosticSeverity::Warning)];
        for (finding, severity) in
            all.into_iter().flat_map(|(list, severity)| list.into_iter().map(move |it| (it, severity)))
        {
            match finding.file.clone() {
                Some(file) => found.entry(file).or_default().push(for_editor(finding, severity)),
                None => problems.push(finding.message),
            }
        }
        let edited =
            self.buffers.iter_mut().filter_map(|(path, it)| std::mem::take(&mut it.is_edited).then(|| path.clone()));
        let mut changed = BTreeSet::from_iter(edited);
        changed.extend(
            found.keys().chain(self.published.keys()).filter(|it| found.get(*it) != self.published.get(*it)).cloned(),
        );
        let each = changed.iter().filter_map(|path| {
            let (version, diagnostics) =
                (self.buffers.get(path).map(|it| it.version), found.get(path).cloned().unwrap_or_default());
            Some(lsp::PublishDiagnosticsParams { uri: self.uri_of(path)?, version, diagnostics })
        });
        let news = (each.collect(), problems.iter().filter(|it| !self.problems.contains(it)).cloned().collect());
        (self.published, self.problems) = (found, problems);
        news
    }

    /// As `validate` does. Only the files that differ are parsed again.
    fn check(&mut self) -> Result<Diagnostics, SourceError> {
        let known = self.drafts.first().map(|root| root.state.paths_of_trees()).unwrap_or_default();
        self.reader.set_unsaved(self.buffers.iter().map(|(path, it)| (path.clone(), it.text.clone())).collect());
        let tree =
            self.reader.read((None, None), &known, || Err(SourceError::Invalid("the tree is a folder".into())))?;
        let (root, inside) = self.reader.loader.split(&tree.files, &known);
        let held = Held { drafts: [root].into_iter().chain(inside).collect(), files: tree.files, unread: tree.unread };
        let checked = offline::check(held, Vec::new(), Vec::new());
        (self.drafts, self.files) = (checked.drafts, checked.files);
        Ok(checked.loaded.diagnostics)
    }
}

fn for_editor(finding: Diagnostic, severity: lsp::DiagnosticSeverity) -> lsp::Diagnostic {
    let [line, column, width] = [finding.line, finding.column, finding.width].map(|it| it.unwrap_or(1));
    lsp::Diagnostic {
        range: text::range(finding.source_line.as_deref().unwrap_or_default(), Position { line, column, width }),
        severity: Some(severity),
        source: Some("hookwright".into()),
        message: finding.message.into(),
        ..Default::default()
    }
}
