//! The credentials that settings or a tree's declaration name. They are read each time, so rotation needs no restart.

use std::path::PathBuf;

use crate::lang::Text;
use crate::model::Tree;
use crate::runtime::Secrets;
use crate::settings::{DenyList, Settings};
use crate::tree::SourceError;
use crate::tree::git::{Access, Confinement};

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

/// For the root's repository, or with `remote` for a tree's own, which gets none of the root's credentials.
pub fn git_access(settings: &Settings, remote: Option<&Tree>, secrets: &Secrets) -> Result<Access, SourceError> {
    let sync = &settings.sync;
    let anonymous = Access {
        username: None,
        token: None,
        ssh_key_file: None,
        ssh_key: None,
        ssh_passphrase: None,
        known_hosts_file: sync.known_hosts_file.clone(),
        ca_file: sync.ca_file.clone(),
        timeout: sync.fetch_timeout.into(),
        confinement: None,
    };
    let Some(tree) = remote else {
        let read = |file, secret| credential(file, secret, secrets).map_err(SourceError::Unreachable);
        return Ok(Access {
            username: sync.username.clone(),
            token: read(&sync.token_file, &sync.token_secret)?,
            ssh_key_file: sync.ssh_key_file.clone(),
            ssh_passphrase: read(&sync.ssh_passphrase_file, &sync.ssh_passphrase_secret)?,
            ..anonymous
        });
    };
    let reveal = |text: &Option<Text>| {
        let value = text.as_ref().map(|text| text.reveal(|secret| secrets.value_of(secret)));
        value.transpose().map(|value| value.map(|it| it.trim().to_owned())).map_err(SourceError::Unreachable)
    };
    let denied = DenyList::new(&settings.steps.deny_networks);
    Ok(Access {
        username: reveal(&tree.username)?,
        token: reveal(&tree.token)?,
        // libssh2 wants its last line ended.
        ssh_key: reveal(&tree.ssh_key)?.map(|key| key.replace("\r\n", "\n") + "\n"),
        confinement: Some(Confinement { denied, may_be_local: tree.reads_local_repository() }),
        ..anonymous
    })
}
