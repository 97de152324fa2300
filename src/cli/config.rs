//! `validate`, `plan`, `apply` and `rollback`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::args::{Consent, Format, PlanArgs, SourceArgs, Surroundings};
use super::client::{Route, route};
use super::screen::{Screen, style};
use super::{Context, Exit, offline, plan_view, print_json, sources};
use crate::base::{Error, ErrorKind, Result, count};
use crate::config::{Diagnostic, Diagnostics};
use crate::model::TreeName;
use crate::ops::{ApplyOptions, Report, SyncInfo, TreeRequest, Upload};
use crate::tree::offline::Offline;
use crate::tree::{Address, SourceError, SourceId, shell_word};

/// What `plan --out` writes.
#[derive(Serialize, Deserialize)]
struct SavedPlan {
    hookwright_plan: u32,
    request: TreeRequest,
}

/// With paths that lead from the working folder to the files, so that a terminal or an editor can open them.
fn print_findings(context: &Context, errors: &[Diagnostic], warnings: &[Diagnostic]) {
    let from_here = |finding: &Diagnostic| {
        let path = context.folder.as_ref().zip(finding.file.as_ref()).map(|(folder, file)| folder.join(file));
        Diagnostic { file: path.map(|path| path.display().to_string()).or(finding.file.clone()), ..finding.clone() }
    };
    let [errors, warnings] = [errors, warnings].map(|list| list.iter().map(from_here).collect::<Vec<_>>());
    plan_view::findings(&errors, &warnings).to_stderr();
}

fn sync_info(context: &mut Context, tree: Option<&TreeName>) -> Result<SyncInfo> {
    match context.client.get(route("/sync/source").query("tree", tree)) {
        // Someone who may change config but not read it can still upload.
        Err(error) if error.kind == ErrorKind::Forbidden && tree.is_none_or(TreeName::is_root) => {
            Ok(SyncInfo::default())
        }
        info => info,
    }
}

/// For the source that the arguments name, or with only a tree for that tree's own.
fn named_request(
    context: &mut Context,
    source: &SourceArgs,
    tree: Option<TreeName>,
    keep_files: bool,
) -> Result<TreeRequest> {
    let named = sources::address(context, source);
    if tree.is_none() {
        named.clone()?;
    }
    let info = sync_info(context, tree.as_ref())?;
    let address = match (named, &info.declaration, info.own_source.as_ref().or(info.source.as_ref())) {
        (Ok(named), Some(declaration), _) => {
            let (address, top) = sources::locate(&named, declaration);
            context.folder = top.or(context.folder.take());
            address
        }
        (Err(_), _, Some(own)) if source.reference.is_some() && !own.is_git() => {
            return Err(Error::invalid(format!("{own} is a folder, and has no refs; leave out --ref")));
        }
        (Err(_), _, Some(own)) => Address::from(own.clone()).at(source.reference.clone()),
        (named, ..) => named?,
    };
    request_with(context, &address, tree, &info, keep_files)
}

pub fn request(context: &mut Context, address: &Address, tree: Option<TreeName>) -> Result<TreeRequest> {
    let info = sync_info(context, tree.as_ref())?;
    request_with(context, address, tree, &info, false)
}

/// With `keep_files`, a folder is uploaded even if it is the daemon's own, so that the request can be saved.
fn request_with(
    context: &mut Context,
    address: &Address,
    tree: Option<TreeName>,
    info: &SyncInfo,
    keep_files: bool,
) -> Result<TreeRequest> {
    let is_own = info.own_source.as_ref().is_some_and(|own| own.is_same(&address.id));
    let declared = tree.as_ref().zip(info.declaration.as_ref());
    let read = (!is_own || (keep_files && !address.id.is_git()))
        .then(|| sources::read(context, address, declared, Some(info)));
    let read = read.transpose()?.map(|(tree, _)| tree);
    let mut unread = read.iter().filter(|_| tree.is_none()).flat_map(|read| &read.unread);
    if let Some((name, error)) = unread.find(|(_, error)| !matches!(error, SourceError::Missing(_))) {
        return Err(Error::invalid(format!("{}: {error}", name.key())));
    }
    Ok(TreeRequest {
        source: address.id.clone(),
        tree,
        upload: read.map(Upload::new),
        commit: None,
        options: ApplyOptions::default(),
        resume: false,
        replay: None,
    })
}

pub fn validate(context: &mut Context, source: &SourceArgs, around: &Surroundings) -> Result<Exit> {
    let (found, resources) = match sources::address(context, source).and_then(|it| offline::load(context, &it, around))
    {
        Ok(Offline { files, resources, mut loaded, .. }) => {
            let is_empty = "the tree has no .yaml or .yml file; `hookwright init` writes some to start from";
            loaded.diagnostics.warnings.extend(files.is_empty().then(|| Diagnostic::new(is_empty)));
            (loaded.diagnostics, resources)
        }
        Err(error) => (Diagnostics { errors: vec![Diagnostic::new(error.message)], warnings: Vec::new() }, 0),
    };
    print_findings(context, &found.errors, &found.warnings);
    context.show(&found, |screen, found| {
        if found.errors.is_empty() {
            let (resources, warnings) = (count(resources, "resource"), count(found.warnings.len(), "warning"));
            screen.styled(style::GOOD, "Valid: ").line(format_args!("{resources}, {warnings}."));
        }
    })?;
    Ok(if found.errors.is_empty() { Exit::Success } else { Exit::Failure })
}

/// Any failure as a report, so that `--format json` always prints one shape.
pub fn failed(error: Error) -> Report {
    Report {
        errors: vec![Diagnostic::new(&error.message)],
        missing: error.missing.clone(),
        failure: Some(error),
        ..Report::default()
    }
}

fn print(context: &Context, report: &Report) {
    match context.global.format {
        Format::Json => drop(print_json(report)),
        Format::Markdown => super::screen::print_raw(&plan_view::markdown(report)),
        Format::Simple => plan_view::plan(report).to_stdout(),
    }
    print_findings(context, &report.errors, &report.warnings);
}

pub fn plan(context: &mut Context, args: &PlanArgs) -> Result<Exit> {
    let mut plan = || {
        let request = named_request(context, &args.source, args.tree.name.clone(), args.out.is_some())?;
        let mut request = TreeRequest { replay: args.replay, ..request };
        let report = context.client.report(route("/plan"), &request)?;
        if let Some(path) = args.out.as_ref().filter(|_| report.failure.is_none()) {
            pin(&mut request, &report);
            let saved = SavedPlan { hookwright_plan: 1, request: TreeRequest { replay: None, ..request } };
            std::fs::write(path, crate::base::Json::of(&saved).text().as_bytes()).map_err(Error::io("write", path))?;
        }
        Ok(report)
    };
    let report = plan().unwrap_or_else(failed);
    print(context, &report);
    if let Some(path) = args.out.as_ref().filter(|_| report.failure.is_none()) {
        let file = shell_word(&path.to_string_lossy());
        Screen::new().line(format_args!("Saved. To apply exactly this plan: hookwright apply {file}")).to_stderr();
    }
    Ok(match &report.failure {
        _ if context.global.subject.is_some() && !report.missing.is_empty() => Exit::Refused,
        Some(failure) if report.changes.is_empty() || failure.kind == ErrorKind::Forbidden => failure.into(),
        Some(_) => Exit::Failure,
        None if args.detailed_exitcode && !report.changes.is_empty() => Exit::ChangesPending,
        None => Exit::Success,
    })
}

/// Makes the request one for exactly the plan that was reported.
fn pin(request: &mut TreeRequest, plan: &Report) {
    request.options.expect = Some(plan.basis.clone());
    request.commit = plan.commit.clone();
}

fn saved_plan(context: &mut Context, path: &Path) -> Result<TreeRequest> {
    match serde_json::from_slice(&std::fs::read(path).map_err(Error::io("read", path))?) {
        Ok(SavedPlan { hookwright_plan: 1, request: saved }) if saved.upload.is_some() => Ok(saved),
        // The daemon that read the commit for the plan may be gone.
        Ok(SavedPlan { hookwright_plan: 1, request: saved }) => {
            let source = SourceId { reference: saved.commit.clone(), ..saved.source.clone() };
            Ok(TreeRequest { upload: request(context, &source.into(), saved.tree.clone())?.upload, ..saved })
        }
        _ => Err(Error::invalid(format!(
            "{} is not a plan that `plan --out` saved; to apply YAML, name its folder",
            path.display()
        ))),
    }
}

pub fn apply(
    context: &mut Context,
    source: &SourceArgs,
    tree: Option<TreeName>,
    consent: Consent,
    dry_run: bool,
) -> Result<Exit> {
    let request = match source.folder.as_ref().filter(|path| path.is_file()) {
        Some(_) if !source.paths.is_empty() => Err(Error::invalid("a saved plan has its paths; leave out --path")),
        Some(path) => saved_plan(context, path).and_then(|saved| match tree {
            Some(tree) if saved.tree.as_ref() != Some(&tree) => Err(Error::invalid(format!(
                "this plan was not made with --tree {tree}; leave that out, or make another"
            ))),
            _ => Ok(saved),
        }),
        None => named_request(context, source, tree, false),
    };
    apply_tree(context, request, consent, dry_run)
}

pub fn apply_tree(
    context: &mut Context,
    request: Result<TreeRequest>,
    consent: Consent,
    dry_run: bool,
) -> Result<Exit> {
    let report = request.and_then(|mut request| {
        let saved = request.options.expect.clone();
        // A tree that does not load must not leave an empty store behind, so a first apply is planned first.
        let plans_first = context.client.is_without_store();
        carry_out(context, consent, dry_run, plans_first, |context, options, plan| {
            plan.into_iter().for_each(|plan| pin(&mut request, plan));
            request.options = ApplyOptions { expect: saved.clone().or(options.expect), ..options };
            context.client.report(route("/apply"), &request)
        })
    });
    conclude(context, report, dry_run)
}

pub fn rollback(context: &mut Context, revision: u64, tree: Option<TreeName>, consent: Consent) -> Result<Exit> {
    let route: Route = route("/revisions").segment(revision).segment("rollback").query("tree", tree.as_ref());
    let report =
        carry_out(context, consent, false, false, |context, options, _| context.client.report(route.clone(), &options));
    let exit = conclude(context, report, false)?;
    if exit == Exit::Success {
        Screen::new()
            .line(format_args!("Syncing is paused until `hookwright sync resume{}`.", tree.unwrap_or_default().flag()))
            .to_stderr();
    }
    Ok(exit)
}

/// Plans, asks, and then applies exactly what was shown. Returns the report, and whether it has been shown.
fn carry_out(
    context: &mut Context,
    consent: Consent,
    dry_run: bool,
    plans_first: bool,
    mut send: impl FnMut(&mut Context, ApplyOptions, Option<&Report>) -> Result<Report>,
) -> Result<(Report, bool)> {
    let options = ApplyOptions { allow_mass_delete: consent.allow_mass_delete, ..ApplyOptions::default() };
    if consent.yes && !dry_run && !plans_first {
        return Ok((send(context, options, None)?, false));
    }
    let plan = send(context, ApplyOptions { dry_run: true, ..options.clone() }, None)?;
    if dry_run || plan.failure.is_some() {
        return Ok((plan, false));
    }
    // What will be refused is not asked about. It is still sent, so that the refusal is recorded.
    let asks = !consent.yes && !plan.changes.is_empty() && plan.missing.is_empty();
    if asks {
        let screen = plan_view::plan(&plan);
        if context.wants_json() {
            screen.to_stderr()
        } else {
            screen.to_stdout()
        }
        print_findings(context, &[], &plan.warnings);
        if let Err(error) = context.confirm("Apply these changes?") {
            return Ok((
                Report { reach: plan.reach, changes: plan.changes, warnings: plan.warnings, ..failed(error) },
                true,
            ));
        }
    }
    context.client.may_create_store();
    let expect = (!consent.yes).then(|| plan.basis.clone());
    Ok((send(context, ApplyOptions { expect, ..options }, Some(&plan))?, asks))
}

fn conclude(context: &Context, outcome: Result<(Report, bool)>, dry_run: bool) -> Result<Exit> {
    let is_shown = matches!(outcome, Ok((_, true)));
    let report = outcome.map_or_else(failed, |(report, _)| report);
    if is_shown && !context.wants_json() {
        print_findings(context, &report.errors, &[]);
    } else {
        print(context, &report);
    }
    if !context.wants_json() && report.failure.is_none() {
        match report.revision {
            Some(revision) => Screen::new()
                .styled(style::GOOD.bold(), format_args!("Applied as revision {revision}."))
                .end()
                .to_stdout(),
            None if dry_run => Screen::new().line("This was a dry run: nothing was changed.").to_stdout(),
            None => {}
        }
    }
    Ok(report
        .failure
        .as_ref()
        .map_or(if report.missing.is_empty() { Exit::Success } else { Exit::Refused }, Exit::from))
}
