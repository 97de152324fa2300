//! The trees that the root declares, and the name by which each resource knows its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Key, Kind, Literal, Name, is_yes, one_or_many, one_or_many_schema, yes};
use crate::base::string_form;
use crate::lang::Text;

const ROOT: &str = "root";
const NETWORK_SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];

/// The default is the root: the tree that `serve` names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeName(Option<Arc<str>>);

impl TreeName {
    pub const ROOT: Self = Self(None);

    /// That of the tree which the key declares.
    pub fn of(key: &Key) -> Self {
        Self(Some(key.name.clone()))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_none()
    }

    /// That of its declaration.
    pub fn key(&self) -> Key {
        Key::new(Kind::Tree, self)
    }

    /// As it is called in a sentence.
    pub fn title(&self) -> String {
        if self.is_root() { "the root tree".into() } else { format!("the tree {self}") }
    }

    /// What a command needs after it to be about this tree.
    pub fn flag(&self) -> String {
        if self.is_root() { String::new() } else { format!(" --tree {self}") }
    }
}

impl FromStr for TreeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<Name>().map(|_| Self((text != ROOT).then(|| text.into())))
    }
}

impl Deref for TreeName {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_deref().unwrap_or(ROOT)
    }
}

impl fmt::Display for TreeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

string_form!(TreeName, {"type": "string", "pattern": "^[A-Za-z0-9_.-]{1,128}$"});

/// A team's own config, which syncs, fails and recovers apart from the rest.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// Its repository. Without one it lies in the root's own folder or repository, and the root skips its `paths`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// The branch, tag or commit of that repository. Default: `main`, or `master` if there is none.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// Its subfolders, from the top of the folder or repository. Its files and links stay inside them.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub paths: BTreeSet<String>,
    /// A token or password that may read its repository over HTTP, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Text>,
    /// The user to fetch as, which may be a secret. Default: `x-access-token` over HTTP, and `git` over SSH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<Text>,
    /// A private key without a passphrase that may read its repository over SSH, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_key: Option<Text>,
    /// A service account whose permissions are the most that the tree can do.
    pub principal: Name,
    /// Whether a commit's signer must hold what a change needs, as well as the principal. Default: true.
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub signatures: bool,
    /// The commit from which signers are judged. In the root's repository, the default is the one that declared the tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust_root: Option<String>,
    /// Variables that it gets. It sees no others of the root's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, Literal>,
}

impl Tree {
    /// The fields that may hold a secret, by name.
    pub fn texts(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        let fields = [("token", &self.token), ("username", &self.username), ("ssh_key", &self.ssh_key)];
        fields.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?)))
    }

    /// The folders of the root's source that it takes.
    pub fn paths_in_root(&self) -> impl Iterator<Item = &String> {
        self.paths.iter().filter(|_| self.git.is_none())
    }

    /// Whatever is not plainly an address on the network counts, so that no spelling gets at the daemon's disk.
    pub fn reads_local_repository(&self) -> bool {
        self.git.as_ref().is_some_and(|url| match url.split_once("://") {
            Some((scheme, _)) => !NETWORK_SCHEMES.contains(&scheme),
            None => url.split_once(':').is_none_or(|(host, _)| host.contains('/')),
        })
    }

    /// Whether it has folders, or all of a repository, of which `other` has only part or nothing.
    pub fn reaches_beyond(&self, other: &Self) -> bool {
        let is_new = |path: &String| !other.paths.iter().any(|folder| is_within(path, folder));
        !other.paths.is_empty() && (self.paths.is_empty() || self.paths.iter().any(is_new))
    }

    /// Whether the commits that were applied for one say nothing about those of the other.
    pub fn lies_elsewhere_than(&self, other: &Self) -> bool {
        (&self.git, &self.reference, &self.paths, &self.trust_root)
            != (&other.git, &other.reference, &other.paths, &other.trust_root)
    }
}

/// Whether `path` is the folder, or lies in it. The empty path is the top.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The path without empty segments and `.`.
pub fn tidy_path(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}
