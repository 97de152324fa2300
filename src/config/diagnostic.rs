//! Errors and warnings, with the place in a file that they are about.

use std::collections::HashSet;
use std::fmt;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Key;

/// How much of a very long source line is kept.
const MAX_SOURCE_LINE: usize = 1000;
/// How many bytes are kept at each end of a message that quotes a very long value.
const MESSAGE_END: usize = 400;

/// Line and column count from 1, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
    pub width: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1, width: 1 };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// What is wrong and, after a semicolon, how to mend it.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_line: Option<String>,
    /// How many characters from `column` on are meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    #[serde(skip)]
    pub about: Option<Key>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn about(key: &Key, message: impl fmt::Display) -> Self {
        Self { about: Some(key.clone()), ..Self::new(format!("{key}: {message}")) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line), Some(column)) = (&self.file, self.line, self.column) {
            write!(f, "{file}:{line}:{column}: ")?;
        }
        f.write_str(&self.message)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostics {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Diagnostics {
    pub fn extend(&mut self, other: Self) {
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Diagnostic> {
        self.errors.iter_mut().chain(&mut self.warnings)
    }

    /// Orders by place. What an anchor repeats is reported once.
    pub fn sort(&mut self) {
        for list in [&mut self.errors, &mut self.warnings] {
            list.sort_by(|a, b| (&a.file, a.line, a.column, &a.message).cmp(&(&b.file, b.line, b.column, &b.message)));
            list.dedup();
        }
    }
}

pub struct SourceFile {
    pub path: String,
    /// Every line ends in `\n`, the last too: the parser panics on a block of text that ends with the file.
    pub text: String,
    /// In bytes, as it was saved.
    pub size: usize,
    pub is_text: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(path: &str, bytes: &[u8]) -> Self {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        // Files that were joined keep each part's byte order mark.
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Self { path: path.into(), text, size: bytes.len(), is_text: !malformed, line_starts: OnceLock::new() }
    }

    /// The text from the start of a line to the end of the file.
    pub fn text_from(&self, line: u32) -> &str {
        let breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
        let starts = self.line_starts.get_or_init(|| std::iter::once(0).chain(breaks).collect());
        starts.get(line as usize - 1).map_or("", |start| &self.text[*start..])
    }

    pub fn position_of(&self, offset: usize) -> Position {
        let before = &self.text[..offset];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Position { line: line as u32, column: column as u32, width: 1 }
    }

    pub fn place(&self, at: Position) -> String {
        format!("{}:{}:{}", self.path, at.line, at.column)
    }

    pub fn diagnostic(&self, at: Position, mut message: String) -> Diagnostic {
        if message.len() > 3 * MESSAGE_END {
            let middle =
                message.floor_char_boundary(MESSAGE_END)..message.floor_char_boundary(message.len() - MESSAGE_END);
            message.replace_range(middle, "…");
            message.shrink_to_fit();
        }
        Diagnostic {
            file: Some(self.path.clone()),
            line: Some(at.line),
            column: Some(at.column),
            message,
            // It may be one that someone has forgotten to encrypt.
            source_line: (!super::is_secret_file(&self.path))
                .then(|| self.text_from(at.line).chars().take_while(|c| *c != '\n').take(MAX_SOURCE_LINE).collect()),
            width: Some(at.width),
            about: None,
        }
    }
}

/// By how many times its size aliases and variables may grow any file.
pub(super) const ORDINARY_GROWTH: usize = 50;

/// Collects the findings about one file.
pub struct Report<'a> {
    pub source: &'a SourceFile,
    pub found: Diagnostics,
    /// About how many bytes aliases and variables have added to it.
    pub added: usize,
    /// Places whose fault is known, so that what follows from it need not be said.
    explained: HashSet<Position>,
}

impl<'a> Report<'a> {
    /// More than anyone reads. Without a bound, a file of garbage would make a report many times its size.
    const MOST: usize = 1000;

    pub fn new(source: &'a SourceFile) -> Self {
        Self { source, found: Diagnostics::default(), added: 0, explained: HashSet::new() }
    }

    /// What has been added beyond that which is ordinary for a file of its size.
    pub fn overgrowth(&self) -> usize {
        self.added.saturating_sub(self.source.text.len().saturating_mul(ORDINARY_GROWTH))
    }

    pub fn is_full(&self) -> bool {
        self.found.errors.len() >= Self::MOST
    }

    pub fn error(&mut self, at: Position, message: impl Into<String>) {
        if !self.is_full() && !self.explained.contains(&at) {
            self.found.errors.push(self.source.diagnostic(at, message.into()));
        }
    }

    /// For a line that may hold a secret, and so is not shown.
    pub fn error_unquoted(&mut self, at: Position, message: impl Into<String>) {
        let before = self.found.errors.len();
        self.error(at, message);
        self.found.errors[before..].iter_mut().for_each(|error| error.source_line = None);
    }

    /// An error that explains any other at the same place.
    pub fn sole_error(&mut self, at: Position, message: impl Into<String>) {
        self.error(at, message);
        self.excuse(at);
    }

    /// For a place whose fault is reported elsewhere.
    pub fn excuse(&mut self, at: Position) {
        self.explained.insert(at);
    }

    pub fn room_for_warnings(&self) -> usize {
        Self::MOST - self.found.warnings.len()
    }

    pub fn warning(&mut self, at: Position, message: impl Into<String>) {
        if self.room_for_warnings() > 0 {
            self.found.warnings.push(self.source.diagnostic(at, message.into()));
        }
    }
}
