//! The `.hookwrightignore` files that are in force in a folder.

use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::SourceError;
use super::entries::join;

pub const IGNORE_FILE: &str = ".hookwrightignore";

/// Outermost file first.
#[derive(Clone, Default)]
pub struct IgnoreRules(Vec<Rc<Layer>>);

struct Layer {
    /// The file's folder with a final slash, or nothing for the root.
    prefix: String,
    patterns: Gitignore,
}

impl IgnoreRules {
    pub fn add(&mut self, folder: &str, content: &[u8]) -> Result<(), SourceError> {
        let file = join(folder, IGNORE_FILE);
        let (text, _, malformed) = encoding_rs::UTF_8.decode(content);
        if malformed {
            return Err(SourceError::Invalid(format!("{file:?} is not UTF-8 text; save it as UTF-8")));
        }
        let mut builder = GitignoreBuilder::new(".");
        for (number, line) in (1..).zip(text.lines()) {
            builder.add_line(None, line).map_err(|error| {
                SourceError::Invalid(format!("{file:?}, line {number}: {error}; use gitignore syntax"))
            })?;
        }
        let patterns = builder.build().map_err(|error| SourceError::Invalid(format!("{file:?}: {error}")))?;
        self.0.push(Rc::new(Layer { prefix: join(folder, ""), patterns }));
        Ok(())
    }

    /// As in Git, the nearest file that mentions the path decides.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.0
            .iter()
            .rev()
            .filter_map(|layer| Some(layer.patterns.matched(path.strip_prefix(&layer.prefix)?, is_folder)))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}
