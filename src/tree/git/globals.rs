//! libgit2's timeouts, certificates and home folder are the whole process's. Fetches that agree on them run together.

use std::ffi::{CString, c_int};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use sha2::{Digest, Sha256};

use super::address::{Address, Transport};
use super::{Access, known_hosts};

/// As they are set. Each fetch holds this for reading.
static CURRENT: RwLock<Option<Globals>> = RwLock::new(None);
/// Two fetches that begin together must not both find a change due, or the second would wait for all of the first.
static PREPARING: Mutex<()> = Mutex::new(());

#[derive(PartialEq)]
pub struct Globals {
    timeout: Duration,
    /// The file, and what it holds.
    authorities: Option<(PathBuf, Option<Vec<u8>>)>,
    home: PathBuf,
}

/// They stay as the fetch needs them until the guard is dropped. `None` if others were in the way for all of `patience`.
pub fn prepare(
    (address, access): (&Address, &Access),
    cache_dir: &Path,
    patience: Duration,
) -> Option<Result<RwLockReadGuard<'static, Option<Globals>>, String>> {
    let hosts = known_hosts::file(access);
    let wanted = Globals {
        timeout: access.timeout,
        authorities: access.ca_file.as_ref().map(|file| (file.clone(), std::fs::read(file).ok())),
        home: cache_dir
            .join(format!("home-{}", hex::encode(&Sha256::digest(hosts.as_os_str().as_encoded_bytes())[..8]))),
    };
    let _turn = PREPARING.try_lock_for(patience)?;
    if address.transport == Transport::Ssh
        && let Err(error) = known_hosts::install(&hosts, address, &wanted.home)
    {
        return Some(Err(format!("cannot load the host keys in {hosts:?}: {error}")));
    }
    if CURRENT.read().as_ref() == Some(&wanted) {
        return Some(Ok(CURRENT.read()));
    }
    let mut current = CURRENT.try_write_for(patience)?;
    *current = None;
    Some(set(&wanted, &current).map(|()| {
        *current = Some(wanted);
        RwLockWriteGuard::downgrade(current)
    }))
}

fn set(Globals { timeout, authorities, home }: &Globals, _: &RwLockWriteGuard<Option<Globals>>) -> Result<(), String> {
    // Zero would mean no timeout.
    let millis = c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX).max(1);
    // SAFETY: only network transports read these globals, and the guard keeps those from running.
    unsafe {
        git2::opts::set_server_connect_timeout_in_milliseconds(millis)
            .and_then(|()| git2::opts::set_server_timeout_in_milliseconds(millis))
            .map_err(|error| error.message().to_owned())?;
    }
    if let Some((file, _)) = authorities {
        // SAFETY: as above.
        unsafe { git2::opts::set_ssl_cert_file(file) }
            .map_err(|error| format!("cannot load the CA file {file:?}: {}; it must be PEM", error.message()))?;
    }
    let home = CString::new(home.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: git2 has no wrapper for this option. It takes one C string, and copies it. libgit2 is initialised.
    let status = unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_SET_HOMEDIR as c_int, home.as_ptr()) };
    if status < 0 { Err(git2::Error::last_error(status).message().into()) } else { Ok(()) }
}
