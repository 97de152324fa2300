//! What the store holds, read out: `revisions`, `export` and `backup`.

use std::path::Path;

use super::args::{History, RevisionsCommand};
use super::client::route;
use super::screen::{self, cell, moment, optional};
use super::{Context, Exit, plan_view};
use crate::base::{Error, Result};
use crate::model::TreeName;
use crate::ops::{Export, RevisionDetail};
use crate::store::{Refusal, Revision};

pub fn revisions(context: &mut Context, command: RevisionsCommand) -> Result<Exit> {
    match command {
        RevisionsCommand::List(History { limit, tree }) => {
            let revisions: Vec<Revision> =
                context.client.list(route("/revisions").query("tree", tree.name), limit.limit)?;
            context.show(&revisions, |screen, revisions| {
                let rows = revisions.iter().map(|it| {
                    let changes = cell(format_args!("+{} ~{} -{}", it.created, it.updated, it.deleted));
                    let commit = optional(it.commit.as_ref().and_then(|commit| commit.get(..12)));
                    [cell(it.revision), cell(moment(it.created_at)), cell(&it.actor), changes, commit, cell(&it.source)]
                });
                match revisions.iter().all(|it| it.tree.is_root()) {
                    true => screen.table(
                        ["REVISION", "APPLIED", "BY", "CHANGES", "COMMIT", "SOURCE"],
                        rows,
                        "No revisions.",
                    ),
                    false => {
                        let rows = rows.zip(revisions).map(|([number, at, by, changes, commit, source], it)| {
                            [number, at, cell(&it.tree), by, changes, commit, source]
                        });
                        screen.table(["REVISION", "APPLIED", "TREE", "BY", "CHANGES", "COMMIT", "SOURCE"], rows, "");
                    }
                }
            })
        }
        RevisionsCommand::Show { revision } => {
            let detail: RevisionDetail = context.client.get(route("/revisions").segment(revision))?;
            context.show(&detail, |screen, RevisionDetail { summary, changes }| {
                screen.field("Revision", cell(summary.revision)).field("Applied", cell(moment(summary.created_at)));
                if !summary.tree.is_root() {
                    screen.field("Tree", cell(&summary.tree));
                }
                screen.field("By", cell(&summary.actor)).field("Source", cell(&summary.source));
                screen.field("Commit", optional(summary.commit.as_ref())).end();
                plan_view::changes(screen, changes);
            })
        }
        RevisionsCommand::Refusals(History { limit, tree }) => {
            let refusals: Vec<Refusal> =
                context.client.list(route("/refusals").query("tree", tree.name), limit.limit)?;
            context.show(&refusals, |screen, refusals| {
                let rows = refusals.iter().map(|it| {
                    [cell(moment(it.created_at)), cell(&it.actor), cell(&it.action), cell(it.missing.join(", "))]
                });
                match refusals.iter().flat_map(|it| &it.tree).all(TreeName::is_root) {
                    true => screen.table(["REFUSED", "ACTOR", "ACTION", "MISSING"], rows, "No refusals."),
                    false => {
                        let rows = rows.zip(refusals).map(|([at, actor, action, missing], it)| {
                            [at, optional(it.tree.as_ref()), actor, action, missing]
                        });
                        screen.table(["REFUSED", "TREE", "ACTOR", "ACTION", "MISSING"], rows, "");
                    }
                }
            })
        }
    }
}

pub fn export(context: &mut Context, tree: Option<TreeName>) -> Result<Exit> {
    context.client.mention_missing_store();
    let export: Export = context.client.get(route("/export").query("tree", tree))?;
    // It has escapes for all that a terminal would obey.
    context.show(&export, |_, export| screen::print_raw(&export.yaml))
}

/// The copy gets its name only once it is whole and on disk, and never replaces a file.
pub fn backup(context: &mut Context, file: &Path) -> Result<Exit> {
    if file.exists() {
        return Err(Error::conflict(format!("{} exists already; name a new file", file.display())));
    }
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(Error::io("write in", folder))?;
    context.client.download(route("/backup"), &mut draft)?;
    let kept = draft.as_file().sync_all().and_then(|()| Ok(draft.persist_noclobber(file)?));
    kept.and_then(|_| std::fs::File::open(folder)?.sync_all()).map_err(Error::io("write", file))?;
    let sentence = format!("Wrote {}. The key to its secrets is not in it; keep that separately.", file.display());
    context.tell(&serde_json::json!({"file": file.to_string_lossy()}), sentence)
}
