//! Loads a source with no store, for `validate`, `test` and `graph`: the trees in it, among those that `--with` gives.

use std::collections::BTreeSet;
use std::path::Path;

use super::Context;
use super::args::Surroundings;
use super::sources::{locate, read};
use crate::base::{Error, Result, suggestion};
use crate::config::{Diagnostic, Loader};
use crate::model::{State, TreeName, is_within};
use crate::tree::Address;
use crate::tree::git::checkout::is_in_clone_of;
use crate::tree::offline::{Held, Offline, check};

pub fn load(context: &mut Context, address: &Address, around: &Surroundings) -> Result<Offline> {
    let addresses = Vec::from_iter(around.with.iter().map(|folder| Address::folder(folder, &[])));
    // The source itself may be a tree whose files a root could not read, or be more than its tree's paths.
    let own = as_root(context, address);
    let mut others = Vec::from_iter(addresses.iter().map(|other| as_root(context, other)));
    let is_root = |held: &Result<Held>| held.as_ref().is_ok_and(|held| held.drafts[0].state.has_trees());
    let root_at = others.iter().position(is_root);
    let declaring = root_at.map_or(&own, |at| &others[at]).as_ref().map(|held| held.drafts[0].state.clone());
    let declaring = declaring.unwrap_or_default();
    let mut notes = Vec::new();

    let names = match (&around.tree, root_at) {
        (Some(name), _) if !declaring.has_tree(name) && (own.is_ok() || root_at.is_some()) => {
            let known = Vec::from_iter(declaring.trees().map(|(name, _)| name));
            let hint = match suggestion(name, known.iter().map(|name| &**name)) {
                _ if known.is_empty() => "; give the root that declares it with --with DIR".into(),
                hint => hint,
            };
            return Err(Error::invalid(format!("there is no tree {:?}{hint}", &**name)));
        }
        (Some(name), _) => vec![name.clone()],
        (None, Some(at)) => identify(address, &declaring, &addresses[at], &[]),
        (None, None) => Vec::new(),
    };
    let mut own = match root_at {
        None => own?,
        Some(_) if names.is_empty() => {
            let problem =
                "it is not known which of the root's trees this is, so it gets no variables; name it with --tree";
            notes.push(Diagnostic::new(problem));
            as_unknown(context, address, own?)
        }
        Some(_) => as_trees(context, address, &names, &declaring, true)?,
    };
    let mut taken = names.clone();
    for (at, other) in addresses.iter().enumerate().filter(|(at, _)| Some(*at) != root_at) {
        let found = identify(other, &declaring, root_at.map_or(address, |at| &addresses[at]), &taken);
        others[at] = match std::mem::replace(&mut others[at], Ok(Held::default())) {
            held if found.is_empty() => held.map(|held| as_unknown(context, other, held)),
            _ => as_trees(context, other, &found, &declaring, false),
        };
        taken.extend(found);
    }
    let others = others.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flat_map(|held| held.drafts);
    let mut others = Vec::from_iter(others.filter(|draft| !names.contains(&draft.tree)));
    if let Some(name) = around.tree.as_ref().filter(|_| root_at.is_none()) {
        others.extend(own.drafts.extract_if(.., |draft| draft.tree != *name));
        own.unread.retain(|(other, _)| other == name);
        let folders = declaring.tree(name).map_or_else(|| declaring.paths_of_trees(), |tree| tree.paths.clone());
        own.files.retain(|file, _| folders.iter().any(|folder| is_within(file, folder)) != name.is_root());
        if declaring.tree(name).is_some_and(|tree| tree.git.is_some()) {
            return Err(Error::invalid(format!(
                "{} is in a repository of its own; name that, and this with --with",
                name.title()
            )));
        }
    }
    Ok(check(own, others, notes))
}

fn as_root(context: &mut Context, address: &Address) -> Result<Held> {
    let (tree, mut loader) = read(context, address, None, None)?;
    let (root, inside) = loader.split(&tree.files, &BTreeSet::new());
    Ok(Held { drafts: [root].into_iter().chain(inside).collect(), files: tree.files, unread: tree.unread })
}

fn as_trees(
    context: &mut Context,
    address: &Address,
    names: &[TreeName],
    declaring: &State,
    is_own: bool,
) -> Result<Held> {
    let mut held = Held::default();
    for (name, tree) in declaring.trees().filter(|(name, _)| names.contains(name)) {
        let (address, top) = locate(address, tree);
        context.folder = top.filter(|_| is_own).or(context.folder.take());
        let (own, mut loader) = read(context, &address, Some((&name, tree)), None)?;
        held.drafts.push(loader.load(&own.files));
        held.files.extend(own.files);
    }
    Ok(held)
}

/// One that no root is known to declare goes by the name of its folder.
fn as_unknown(context: &Context, address: &Address, held: Held) -> Held {
    let name = folder_name(address).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = format!("in-{name:.100}").parse().unwrap_or_default();
    let draft = Loader::of_tree(&context.settings.limits, &name, &Default::default()).load(&held.files);
    Held { drafts: vec![draft], ..held }
}

fn folder_name(address: &Address) -> String {
    let path = Path::new(&address.id.location);
    path.canonicalize().as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy().into()
}

/// Which of the declared trees a source holds: by its place in the root, its repository, or its folder's name, or else
/// the only one that is left.
fn identify(address: &Address, declaring: &State, root: &Address, taken: &[TreeName]) -> Vec<TreeName> {
    let real = |path: &Path| path.canonicalize().ok();
    let folder = real(Path::new(&address.id.location)).filter(|_| !address.id.is_git());
    let open = Vec::from_iter(declaring.trees().filter(|(name, _)| !taken.contains(name)));
    let remote = open.iter().filter(|(_, tree)| tree.git.is_some());
    let by_place =
        open.iter().filter(|(_, tree)| match (Address::of_tree(tree, None).zip(tree.git.as_ref()), &folder) {
            (Some((_, url)), Some(folder)) => is_in_clone_of(url, folder),
            (Some((its, _)), None) => its.id.location == address.id.location,
            (None, _) => {
                folder.is_some() && tree.paths.iter().any(|it| real(&Path::new(&root.id.location).join(it)) == folder)
            }
        });
    let by_name = remote.clone().filter(|(name, _)| **name == folder_name(address));
    let only = remote.clone().filter(|_| remote.clone().count() == 1);
    let ways = [Vec::from_iter(by_place), by_name.collect(), only.collect()];
    ways.into_iter().find(|found| !found.is_empty()).into_iter().flatten().map(|(name, _)| name.clone()).collect()
}
