//! Whether a merge was made into the branch that is followed.
//!
//! A forge signs "Update branch" as it signs "Merge pull request", and a commit does not record its branch. The two
//! even have the same shape: two lines of commits that meet. So a merge counts only if its first parent is known to
//! have been the branch's head, and its message does not speak of another branch.

use std::collections::HashSet;

use super::Claims;

pub struct Branch {
    name: String,
    /// Commits that are known to have been its head.
    heads: HashSet<String>,
}

impl Branch {
    pub fn new(reference: &str, heads: impl IntoIterator<Item = String>) -> Self {
        let name = reference.strip_prefix("refs/heads/").unwrap_or(reference).into();
        Self { name, heads: heads.into_iter().collect() }
    }

    pub(super) fn received(&self, merge: &Claims) -> bool {
        matches!(merge.parents, [first, _] if self.heads.contains(first)) && !self.is_denied_by(merge.subject)
    }

    pub(super) fn moved_to(&mut self, commit: &str) {
        self.heads.insert(commit.into());
    }

    /// A message can only count against a merge, since a fork's branch may have any name.
    fn is_denied_by(&self, subject: &str) -> bool {
        let words: Vec<&str> = subject.split_whitespace().collect();
        match words[..] {
            // GitLab quotes both names.
            ["Merge", "branch", _, "into", target] if target.starts_with('\'') => unquoted(target) != self.name,
            // GitHub's and Gitea's "Update branch". A fork's `main` is updated from `main`, or from `owner:main`.
            ["Merge", "branch", source, "into", target] => {
                target != self.name || unquoted(source).rsplit(':').next() == Some(&self.name)
            }
            // Gitea's merge of a pull request.
            ["Merge", "pull", "request", .., "from", _, "into", target] => target != self.name,
            _ => false,
        }
    }
}

fn unquoted(name: &str) -> &str {
    name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')).unwrap_or(name)
}
