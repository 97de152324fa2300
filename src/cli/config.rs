//! `validate`, `plan`, `apply` and `rollback`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::args::{Consent, Format, PlanArgs, SourceArgs};
use super::client::{Route, route};
use super::screen::{Screen, style};
use super::{Context, Exit, plan_view, print_json};
use crate::base::{Error, ErrorKind, Result, count};
use crate::config::{self, Diagnostic, Diagnostics};
use crate::ops::{ApplyOptions, Report, SyncInfo, TreeRequest, Upload, git_access};
use crate::tree::{Address, Reader, SourceId, Tree, shell_word};

/// What `plan --out` writes.
#[derive(Serialize, Deserialize)]
struct SavedPlan {
    hookwright_plan: u32,
    request: TreeRequest,
}

fn address(context: &mut Context, source: &SourceArgs) -> Result<Address> {
    context.tree = source.folder.clone().filter(|folder| folder != ".");
    source.address().ok_or_else(|| Error::invalid("name a source: a folder, such as . for this one, or --git URL"))
}

/// With paths that lead from the working folder to the files, so that a terminal or an editor can open them.
fn print_findings(context: &Context, errors: &[Diagnostic], warnings: &[Diagnostic]) {
    let from_here = |finding: &Diagnostic| {
        let path = context.tree.as_ref().zip(finding.file.as_ref()).map(|(tree, file)| tree.join(file));
        Diagnostic { file: path.map(|path| path.display().to_string()).or(finding.file.clone()), ..finding.clone() }
    };
    let [errors, warnings] = [errors, warnings].map(|list| list.iter().map(from_here).collect::<Vec<_>>());
    plan_view::findings(&errors, &warnings).to_stderr();
}

/// Reads a source in this process, for the store that `store` describes, if any. A fetch leaves nothing on disk.
pub fn read(context: &mut Context, address: &Address, store: Option<&SyncInfo>) -> Result<Tree> {
    let sync = &context.settings.sync;
    let names_a_secret = address.id.is_git() && (sync.token_secret.is_some() || sync.ssh_passphrase_secret.is_some());
    let secrets = context.client.secrets(names_a_secret)?;
    let cache = address
        .id
        .is_git()
        .then(tempfile::tempdir)
        .transpose()
        .map_err(Error::io("write in", &std::env::temp_dir()))?;
    let mut reader = Reader::new(
        address,
        cache.as_ref().map_or(Path::new(""), |cache| cache.path()),
        context.settings.limits.max_file_bytes,
    );
    let reference = address.id.reference_or(store.and_then(|store| store.default_branch.as_ref()));
    let applied = store.and_then(|store| store.base_commit.as_deref());
    Ok(reader.read(reference.as_deref(), applied, || git_access(sync, &secrets))?)
}

/// With `keep_files`, a folder is uploaded even if it is the daemon's own, so that the request can be saved.
pub fn request(context: &mut Context, address: &Address, keep_files: bool) -> Result<TreeRequest> {
    let info = match context.client.get::<SyncInfo>(route("/sync/source")) {
        // Someone who may change config but not read it can still upload.
        Err(error) if error.kind == ErrorKind::Forbidden => SyncInfo::default(),
        info => info?,
    };
    let is_own = info.own_source.as_ref().is_some_and(|own| own.is_same(&address.id));
    let upload = (!is_own || (keep_files && !address.id.is_git())).then(|| read(context, address, Some(&info)));
    Ok(TreeRequest {
        source: address.id.clone(),
        upload: upload.transpose()?.map(Upload::new),
        commit: None,
        options: ApplyOptions::default(),
        resume: false,
        replay: None,
    })
}

pub fn validate(context: &mut Context, source: &SourceArgs) -> Result<Exit> {
    let (found, resources) = match address(context, source).and_then(|address| read(context, &address, None)) {
        Ok(tree) => {
            let mut loaded = config::load(&tree.files, &context.settings.limits);
            let is_empty = "the tree has no .yaml or .yml file; `hookwright init` writes some to start from";
            loaded.diagnostics.warnings.extend(tree.files.is_empty().then(|| Diagnostic::new(is_empty)));
            (loaded.diagnostics, loaded.state.map_or(0, |state| state.entries.len()))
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
        let address = address(context, &args.source)?;
        let mut request = TreeRequest { replay: args.replay, ..request(context, &address, args.out.is_some())? };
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
        Some(failure) if report.changes.is_empty() => failure.into(),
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
            Ok(TreeRequest { upload: request(context, &source.into(), false)?.upload, ..saved })
        }
        _ => Err(Error::invalid(format!(
            "{} is not a plan that `plan --out` saved; to apply YAML, name its folder",
            path.display()
        ))),
    }
}

pub fn apply(context: &mut Context, source: &SourceArgs, consent: Consent, dry_run: bool) -> Result<Exit> {
    let request = match source.folder.as_ref().filter(|path| path.is_file()) {
        Some(_) if !source.paths.is_empty() => Err(Error::invalid("a saved plan has its paths; leave out --path")),
        Some(path) => saved_plan(context, path),
        None => address(context, source).and_then(|address| request(context, &address, false)),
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

pub fn rollback(context: &mut Context, revision: u64, consent: Consent) -> Result<Exit> {
    let route: Route = route("/revisions").segment(revision).segment("rollback");
    let report =
        carry_out(context, consent, false, false, |context, options, _| context.client.report(route.clone(), &options));
    let exit = conclude(context, report, false)?;
    if exit == Exit::Success {
        Screen::new().line("Syncing is paused until `hookwright sync resume`.").to_stderr();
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
            return Ok((Report { changes: plan.changes, warnings: plan.warnings, ..failed(error) }, true));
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
