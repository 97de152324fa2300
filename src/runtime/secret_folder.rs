//! The secrets in `secrets.dir`, one a file.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use crate::base::{Error, Result};
use crate::lang::{SecretRef, without_final_newline};
use crate::model::sops::LONGEST_SECRET;

/// Each value by name, or why its file gives none.
#[derive(Clone, Default, PartialEq)]
pub struct SecretFolder(pub(super) BTreeMap<String, std::result::Result<String, String>>);

impl SecretFolder {
    /// A file that is half written, and so is empty or cannot be read, keeps the value that it had `before`.
    pub fn read(folder: &Path, before: &Self) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(folder).map_err(Error::io("read secrets.dir", folder))? {
            let path = entry.map_err(Error::io("read secrets.dir", folder))?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            // Kubernetes keeps the real files in folders whose names start with dots.
            if let Some(name) = name.filter(|name| SecretRef::is_name(name) && !name.starts_with('.') && path.is_file())
            {
                let earlier = |problem| before.0.get(name).cloned().filter(|it| it.is_ok()).unwrap_or(Err(problem));
                files.insert(name.into(), value_of(&path).or_else(earlier));
            }
        }
        Ok(Self(files))
    }
}

fn value_of(path: &Path) -> std::result::Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(2 * LONGEST_SECRET as u64).read_to_end(&mut bytes));
    read.map_err(|cause| format!("cannot be read: {cause}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    match without_final_newline(&text) {
        "" => Err("is empty".into()),
        value if value.len() > LONGEST_SECRET => Err(format!("is longer than {LONGEST_SECRET} bytes")),
        _ if is_malformed => Err("is not UTF-8 text".into()),
        value => Ok(value.into()),
    }
}
