//! The credentials that settings name, by file or by secret. They are read each time, so rotation needs no restart.

use std::path::PathBuf;

use crate::runtime::Secrets;
use crate::settings::Sync;
use crate::tree::SourceError;
use crate::tree::git::Access;

pub(in crate::ops) fn credential(
    file: &Option<PathBuf>,
    secret: &Option<String>,
    secrets: &Secrets,
) -> Result<Option<String>, String> {
    match (file, secret) {
        (Some(path), _) => {
            let bytes = std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\r', '\n']).into()))
        }
        (None, Some(name)) => secrets.value_of(&crate::lang::SecretRef { name: name.clone(), default: None }).map(Some),
        (None, None) => Ok(None),
    }
}

pub fn git_access(settings: &Sync, secrets: &Secrets) -> Result<Access, SourceError> {
    let read = |file, secret| credential(file, secret, secrets).map_err(SourceError::Unreachable);
    Ok(Access {
        username: settings.username.clone(),
        token: read(&settings.token_file, &settings.token_secret)?,
        ssh_key_file: settings.ssh_key_file.clone(),
        ssh_passphrase: read(&settings.ssh_passphrase_file, &settings.ssh_passphrase_secret)?,
        known_hosts_file: settings.known_hosts_file.clone(),
        ca_file: settings.ca_file.clone(),
        timeout: settings.fetch_timeout.into(),
    })
}
