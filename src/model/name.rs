//! Names of resources, steps and namespaces.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use crate::base::string_form;

/// The namespace of the workflows that handlers stand for.
pub const HANDLERS: &str = "handlers";
const MAX_LENGTH: usize = 128;

/// Safe as it is in a permission, a selector, a URL and a header.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    /// For names that the program itself supplies.
    pub fn fixed(name: &'static str) -> Self {
        Self(name.into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!(
                "a name has at most {MAX_LENGTH} characters, and this one has {}",
                text.chars().count()
            ));
        }
        // A URL cannot carry `.` or `..` as a segment.
        let unfit = matches!(text, "" | "." | "..");
        if unfit || !text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')) {
            return Err(format!("{text:?} is not a valid name; use ASCII letters, digits, _, - and ."));
        }
        Ok(Self(text.into()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

string_form!(Name, {"type": ["string", "integer"], "pattern": "^([A-Za-z0-9_.-]{1,128}|.*\\$\\{.*)$"});

/// `namespace/name`. Written without a namespace, it means `default`; the loader first puts in the document's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkflowName(String);

impl WorkflowName {
    pub fn new(namespace: &Name, name: &Name) -> Self {
        Self(format!("{namespace}/{name}"))
    }

    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}

impl FromStr for WorkflowName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
        Ok(Self::new(&namespace.parse()?, &name.parse()?))
    }
}

impl Deref for WorkflowName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for WorkflowName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

string_form!(WorkflowName, {
    "type": "string",
    "pattern": "^(([A-Za-z0-9_.-]{1,128}/)?[A-Za-z0-9_.-]{1,128}|.*\\$\\{.*)$",
});
