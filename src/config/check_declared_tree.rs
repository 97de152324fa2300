//! One entry of `trees`.

use super::decode::decode;
use super::diagnostic::Report;
use super::vars;
use super::yaml::{Node, Shape};
use crate::model::{OWNER, Tree, tidy_path};

const ONLY_WITH_GIT: [&str; 4] = ["ref", "token", "username", "ssh_key"];

pub(super) fn load(node: &mut Node, report: &mut Report) -> Option<Tree> {
    let given = node.get_mut("vars").map(|section| {
        let given = vars::read(section, report);
        section.shape = Shape::Map(Vec::new());
        given
    });
    let mut tree: Tree = decode(node, report)?;
    tree.vars = given.into_iter().flatten().map(vars::Declaration::into_given).collect();
    for item in node.items_of("paths") {
        let path = item.text().unwrap_or_default();
        if path.starts_with('/') || path.contains('\\') || path.split('/').any(|segment| segment == "..") {
            report
                .error(item.at, "a path names a subfolder from the top; write it with /, and without .. or a first /");
        } else if tree.git.is_none() && tidy_path(path).is_empty() {
            report.error(item.at, "a tree's paths cannot have the root's own folder; name a subfolder");
        }
    }
    tree.paths = tree.paths.iter().map(|path| tidy_path(path)).collect();
    if tree.paths.contains("") {
        tree.paths.clear();
    }
    if *tree.principal == *OWNER {
        report.error(node.place_of("principal"), "owner is a user, and has no limits; name a service account");
    }
    match &tree.git {
        Some(url) => check_url(url, node, report),
        None if node.items_of("paths").is_empty() => {
            report.error(node.at, "a tree needs git or paths, to say where it is")
        }
        None => ONLY_WITH_GIT.into_iter().filter(|field| node.get(field).is_some()).for_each(|field| {
            report.error(node.place_of_key(field), format!("{field} has no effect without git; remove it"));
        }),
    }
    if tree
        .trust_root
        .as_ref()
        .is_some_and(|id| !(4..=40).contains(&id.len()) || id.contains(|c: char| !c.is_ascii_hexdigit()))
    {
        report.error(node.place_of("trust_root"), "trust_root is the id of a commit, as `git rev-parse` prints it");
    }
    for (field, text) in tree.texts() {
        if text.exprs().next().is_some() {
            report.error(node.place_of(field), "a tree is fetched outside any run, so it cannot hold a placeholder");
        } else if field != "username" && text.secrets().next().is_none() {
            let message = format!("whoever can read this file has the {field}; write ${{NAME}} for a secret");
            report.error_unquoted(node.place_of(field), message);
        }
    }
    Some(tree)
}

fn check_url(url: &str, node: &Node, report: &mut Report) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let authority = rest.split('/').next().unwrap_or_default();
    let user = authority.rsplit_once('@').map(|(user, _)| user);
    if user.is_some_and(|user| user.contains(':') || !matches!(scheme, "" | "ssh")) {
        let message = "this address cannot hold a user or a password; give those as username and token";
        report.error_unquoted(node.place_of("git"), message);
    } else if url.is_empty()
        || url.trim() != url
        || !scheme.is_empty() && authority.contains(['\\', '%', ' ', '?', '#'])
    {
        // Parsers differ on these, and the host that is checked must be the one that is reached.
        report.error(node.place_of("git"), "this is not the address of a repository");
    }
}
