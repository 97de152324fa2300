//! libpq's service files, which give names to sets of options.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// The options of a service, from the first of the files that has it.
pub fn find(
    service: &OsStr,
    files: impl Iterator<Item = PathBuf>,
    is_keyword: fn(&str) -> bool,
) -> Result<Vec<(String, OsString)>, String> {
    let heading = format!("[{}]", service.display());
    for file in files {
        let text =
            std::fs::read_to_string(&file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        let mut lines =
            text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        if !lines.any(|(line, _)| line.starts_with(&heading)) {
            continue;
        }
        let options = lines.take_while(|(line, _)| !line.starts_with('[')).map(|(line, number)| {
            let option = line.split_once('=').filter(|(keyword, _)| is_keyword(keyword) && *keyword != "service");
            let option = option.filter(|(_, value)| !value.contains('\0'));
            let option = option.map(|(keyword, value)| (keyword.into(), value.into()));
            option.ok_or_else(|| format!("line {number} of {} is not an option of a service", file.display()))
        });
        return options.collect();
    }
    Err("no service file has the service that it or PGSERVICE names".into())
}
