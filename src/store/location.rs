//! What `--store` names.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{Address, beside, postgres};
use crate::base::{Error, Result};

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Postgres(Box<Address>),
}

impl Location {
    pub fn parse(given: &Path) -> Result<Self> {
        let text = given.to_string_lossy();
        if given.to_str().is_some_and(Address::is_one) {
            return Ok(Self::Postgres(Address::parse(&text)?.into()));
        }
        // It would otherwise become a file or a folder, with the password in its name.
        let has_scheme = text.contains("://") || text.starts_with("postgres:") || text.starts_with("postgresql:");
        if has_scheme || Address::is_list_of_options(&text) {
            return Err(Error::invalid("a store is a file, or a postgres:// address"));
        }
        Ok(Self::File(given.into()))
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub fn exists(&self) -> Result<bool> {
        match self {
            Self::File(path) => Ok(path.exists()),
            Self::Postgres(address) => postgres::exists(address),
        }
    }

    /// Where a daemon keeps what it has fetched.
    pub fn git_cache(&self) -> Result<PathBuf> {
        if let Self::File(path) = self {
            return Ok(beside(path, ".git-cache"));
        }
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = named.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = folder.ok_or_else(|| Error::invalid("there is no folder for the Git cache; set XDG_CACHE_HOME"));
        Ok(folder?.join("hookwright/git"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(address) => address.fmt(f),
        }
    }
}
