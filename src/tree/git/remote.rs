//! Talking to a remote: credentials, host keys, timeouts, and what to say when they fail.

use std::cell::Cell;
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use git2::{
    AutotagOption, CertificateCheckStatus, Cred, CredentialType, Direction, ErrorClass, ErrorCode, FetchOptions,
    ProxyOptions, RemoteCallbacks, RemoteRedirect, Repository,
};
use ssh_key::{Fingerprint, HashAlg};

use super::address::{Address, Transport};
use super::cache::Refspec;
use super::{Access, Confinement, Fault, failure, globals, known_hosts, local, unreadable_format};
use crate::tree::SourceError;

/// How many times the limit on silence a whole download may take.
const TIMEOUTS_IN_ALL: u32 = 10;

pub fn download(
    repository: &Repository,
    address: &Address,
    access: &Access,
    refspecs: &[Refspec],
) -> Result<(), Fault> {
    if address.transport == Transport::Local {
        if access.confinement.as_ref().is_some_and(|it| !it.may_be_local) {
            return Err(failure(address, "this is a path on the daemon's machine; write it as one").into());
        }
        return local::download(repository, address, refspecs);
    }
    let refspecs: Vec<String> = refspecs.iter().map(|Refspec { from, to }| format!("+{from}:{to}")).collect();
    // libgit2 can be stopped only while a pack arrives, so a server that drips its other answers is left to a thread.
    let (limit, given_up) = (access.timeout.saturating_mul(TIMEOUTS_IN_ALL), Arc::new(AtomicBool::new(false)));
    let (report, outcome) = mpsc::channel();
    let owned = (repository.path().to_owned(), address.clone(), access.clone(), refspecs, given_up.clone());
    let work = move || {
        let (path, address, access, refspecs, given_up) = owned;
        let Some(prepared) = globals::prepare((&address, &access), path.parent().unwrap_or(&path), limit) else {
            return;
        };
        let session = Session::new(&address, &access, &given_up);
        let downloaded = prepared.map_err(|reason| session.failure(&reason).into()).and_then(|_globals| {
            session.check()?;
            session.download(&Repository::open_bare(&path)?, &refspecs)
        });
        drop(report.send(downloaded));
    };
    let spawned = std::thread::Builder::new().name("fetch".into()).spawn(work);
    spawned.map_err(|error| failure(address, &format!("cannot start a thread: {error}")))?;
    outcome.recv_timeout(limit).unwrap_or_else(|_| {
        given_up.store(true, Ordering::Relaxed);
        let advice = "check the server and the network, or raise sync.fetch_timeout";
        Err(failure(address, &format!("timed out after {limit:?} in all; {advice}")).into())
    })
}

/// A failure under TLS is filed as the operating system's, like one of the disk.
fn is_on_the_wire(error: &git2::Error) -> bool {
    matches!(error.class(), ErrorClass::Net | ErrorClass::Http | ErrorClass::Ssh | ErrorClass::Ssl)
        || error.code() == ErrorCode::Auth
        || error.message().starts_with("SSL error")
        || is_timeout(error)
}

/// Only plain HTTP gives the code: libssh2 says it in words, and OpenSSL passes on the socket's `EAGAIN`.
fn is_timeout(error: &git2::Error) -> bool {
    let message = error.message().to_lowercase();
    error.code() == ErrorCode::Timeout
        || message.contains("timed out")
        || message.starts_with("ssl error") && message.contains("temporarily unavailable")
}

fn proxy() -> ProxyOptions<'static> {
    let mut options = ProxyOptions::new();
    options.auto();
    options
}

struct Session<'a> {
    address: &'a Address,
    access: &'a Access,
    host_key: Cell<Option<Fingerprint>>,
    sent_credentials: Cell<bool>,
    /// Set once nobody waits for the outcome.
    given_up: &'a AtomicBool,
}

impl<'a> Session<'a> {
    fn new(address: &'a Address, access: &'a Access, given_up: &'a AtomicBool) -> Self {
        Session { address, access, host_key: Cell::new(None), sent_credentials: Cell::new(false), given_up }
    }

    fn is_wanted(&self) -> bool {
        !self.given_up.load(Ordering::Relaxed)
    }

    fn download(&self, repository: &Repository, refspecs: &[String]) -> Result<(), Fault> {
        let mut remote = repository.remote_anonymous(&self.address.url).map_err(|error| self.explain(&error))?;
        let mut connection = remote
            .connect_auth(Direction::Fetch, Some(self.callbacks()), Some(proxy()))
            .map_err(|error| self.explain(&error))?;
        // The cache's lock has gone with the caller.
        if !self.is_wanted() {
            return Ok(());
        }
        let mut options = FetchOptions::new();
        options.remote_callbacks(self.callbacks()).proxy_options(proxy()).follow_redirects(RemoteRedirect::None);
        options.download_tags(AutotagOption::None).update_fetchhead(false);
        let fetched = connection.remote().fetch(refspecs, Some(&mut options), None);
        fetched.map_err(|error| if is_on_the_wire(&error) { self.explain(&error).into() } else { error.into() })
    }

    fn check(&self) -> Result<(), SourceError> {
        if let Some(file) = self.access.ssh_key_file.as_ref().filter(|_| self.address.transport == Transport::Ssh) {
            std::fs::File::open(file)
                .map_err(|error| self.failure(&format!("cannot read the SSH key {file:?}: {error}")))?;
        }
        let Some(Confinement { denied, .. }) = &self.access.confinement else { return Ok(()) };
        let server = self.address.server().ok_or_else(|| self.failure("the address has no host"))?;
        // libgit2 takes any of them. A name that has none here may be one that only a proxy knows.
        let mut found = server.to_socket_addrs().into_iter().flatten();
        found.try_for_each(|address| denied.check(address.ip())).map_err(|denied| self.failure(&denied.to_string()))
    }

    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let mut callbacks = RemoteCallbacks::new();
        callbacks.transfer_progress(|_| self.is_wanted()).sideband_progress(|_| self.is_wanted());
        let mut tried = false;
        callbacks.credentials(move |_, url_user, wanted| {
            let user = url_user.or(self.access.username.as_deref()).unwrap_or("git");
            if wanted.contains(CredentialType::USERNAME) {
                return Cred::username(user);
            }
            // libgit2 asks again after each rejection, without end.
            let credentials = if std::mem::replace(&mut tried, true) { None } else { self.credentials(user, wanted) };
            self.sent_credentials.set(self.sent_credentials.get() || credentials.is_some());
            credentials
                .unwrap_or_else(|| Err(git2::Error::new(ErrorCode::Auth, ErrorClass::Net, "no credentials left")))
        });
        callbacks.certificate_check(|certificate, _| {
            let key = certificate.as_hostkey().and_then(|key| ssh_key::PublicKey::from_bytes(key.hostkey()?).ok());
            self.host_key.set(key.map(|key| key.fingerprint(HashAlg::Sha256)));
            Ok(CertificateCheckStatus::CertificatePassthrough)
        });
        callbacks
    }

    fn credentials(&self, user: &str, wanted: CredentialType) -> Option<Result<Cred, git2::Error>> {
        let (access, address) = (self.access, self.address);
        if address.transport == Transport::Ssh {
            return match (&access.ssh_key, &access.ssh_key_file) {
                _ if !wanted.contains(CredentialType::SSH_KEY) => None,
                (Some(key), _) => Some(Cred::ssh_key_from_memory(user, None, key, None)),
                (_, Some(file)) => Some(Cred::ssh_key(user, None, file, access.ssh_passphrase.as_deref())),
                _ => access.confinement.is_none().then(|| Cred::ssh_key_from_agent(user)),
            };
        }
        let password = address.password.as_deref().or(access.token.as_deref());
        // A user in the URL with no password anywhere is a token.
        let password = password.or(address.username.as_ref().map(|_| ""))?;
        let user = address.username.as_deref().or(access.username.as_deref()).unwrap_or("x-access-token");
        wanted.contains(CredentialType::USER_PASS_PLAINTEXT).then(|| Cred::userpass_plaintext(user, password))
    }

    fn explain(&self, error: &git2::Error) -> SourceError {
        let detail = self.redact(error.message());
        if let Some(problem) = unreadable_format(&detail) {
            return self.failure(problem);
        }
        let ssh = self.address.transport == Transport::Ssh;
        let unauthorised = error.code() == ErrorCode::Auth || ssh && detail.to_lowercase().contains("authenticat");
        self.failure(&match (error.code(), self.host_key.get()) {
            _ if is_timeout(error) => {
                format!("timed out after {:?} of silence; check the server and the network", self.access.timeout)
            }
            (ErrorCode::Certificate, Some(key)) => format!(
                "the host key {key} is not trusted for this host by {:?}; check it with the server's owner, \
                 then add the output of `ssh-keyscan` to that file",
                known_hosts::file(self.access)
            ),
            // libgit2 reports an early end if it is given an IP address and the certificate has only names.
            _ if detail.contains("hostname does not match") || detail.starts_with("SSL error: received early EOF") => {
                format!("{detail}; check that the server has a certificate for the host in the address")
            }
            _ if error.class() == ErrorClass::Ssl && detail.contains("certificate") => {
                format!("{detail}; if a private authority signed the certificate, set sync.ca_file")
            }
            _ if unauthorised && ssh && self.access.confinement.is_some() => match self.access.ssh_key {
                Some(_) => "authentication with the tree's ssh_key failed; check the user, that the key has no \
                            passphrase, and that it may read the repository"
                    .into(),
                None => "authentication is required, but there are no credentials; give the tree an ssh_key".into(),
            },
            _ if unauthorised && ssh => match &self.access.ssh_key_file {
                Some(file) => format!(
                    "authentication with the SSH key {file:?} failed; check the user, the passphrase, \
                     and that the key may read the repository"
                ),
                None => "authentication through the SSH agent failed; add a key to it, or set sync.ssh_key_file".into(),
            },
            _ if unauthorised && self.sent_credentials.get() => {
                "authentication failed: the server rejected the credentials; check the user name and the token".into()
            }
            _ if unauthorised && self.access.confinement.is_some() => {
                "authentication is required, but there are no credentials; give the tree a token".into()
            }
            _ if unauthorised => {
                "authentication is required, but there are no credentials; set sync.token_file or sync.token_secret"
                    .into()
            }
            _ => format!("{detail}; check the address, and that the repository is there and may be read"),
        })
    }

    /// A server's words may echo a credential, or hold terminal escapes.
    fn redact(&self, message: &str) -> String {
        let Address { username, password, transport, .. } = self.address;
        let user_as_token = username.as_ref().filter(|_| password.is_none() && *transport != Transport::Ssh);
        let secrets = [password.as_ref(), self.access.token.as_ref(), user_as_token];
        let secrets = secrets.into_iter().flatten().filter(|secret| !secret.is_empty());
        let message = secrets.fold(message.to_owned(), |text, secret| text.replace(secret, "[REDACTED]"));
        message.replace(char::is_control, " ").trim().to_owned()
    }

    fn failure(&self, reason: &str) -> SourceError {
        failure(self.address, reason)
    }
}
