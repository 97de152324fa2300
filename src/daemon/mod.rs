//! Wires the parts together for `serve`, and takes them apart again on a signal.

mod chores;
mod replica;
mod server;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::base::{Error, Result};
use crate::ops::{Service, Syncing, start_syncing};
use crate::runtime::{SecretFolder, Vault, read_age_key};
use crate::server::console::Console;
use crate::settings::{Secrets, Settings};
use crate::store::{Beacon, Duty, Location, Lock, Store};
use crate::tree::Address;
use replica::Replica;

/// How long calls in flight may take to finish after a signal.
const GRACE: Duration = Duration::from_secs(30);
const REQUEST_GRACE: Duration = Duration::from_secs(5);
/// How long to wait for a command, or a daemon that is shutting down, to let go of the store.
const LOCK_PATIENCE: Duration = Duration::from_secs(40);

pub struct Options {
    pub store: Location,
    pub settings: Arc<Settings>,
    pub source: Option<Address>,
    /// Whose permissions the source is applied with. Without it that is `owner` for a folder, and each commit's
    /// signer for a repository.
    pub subject: Option<String>,
    pub trust_root: Option<String>,
}

/// Who may write the store now.
pub enum Access {
    Ours(Lock),
    Daemon(Beacon),
}

/// Takes the store's lock, or finds the daemon that has it.
pub fn access(store: &Path) -> Result<Access> {
    Store::check(store)?;
    let began = Instant::now();
    while began.elapsed() < LOCK_PATIENCE {
        if let Some(beacon) = Beacon::find(store) {
            return Ok(Access::Daemon(beacon));
        }
        if let Some(lock) = Lock::try_take(store)? {
            return Ok(Access::Ours(lock));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::conflict(format!("another hookwright process is holding {}", store.display())))
}

/// The address at which this machine reaches a listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

fn already_running(store: &Path, Beacon { pid, url, .. }: Beacon) -> Error {
    Error::conflict(format!("a daemon is already running on {}: process {pid}, at {url}", store.display()))
}

/// Runs until SIGTERM or SIGINT. `ready` is called with the daemon's address once it serves.
pub fn serve(options: Options, runtime: &Handle, ready: impl FnOnce(&Service, &Console, &str)) -> Result<()> {
    let Options { store, settings, source, .. } = &options;
    let _in_runtime = runtime.enter();
    let listen = |kind| signal(kind).map_err(|error| Error::internal(format!("cannot listen for signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);

    // All that can be refused is, before anything is created.
    if let Some((path, beacon)) = store.file().and_then(|path| Some((path, Beacon::find(path)?))) {
        return Err(already_running(path, beacon));
    }
    let is_new = !store.exists()?;
    if let Some(folder) = source.as_ref().filter(|source| !source.id.is_git() && is_new) {
        let folder = Path::new(&folder.id.location);
        std::fs::read_dir(folder).map_err(Error::io("read the folder", folder))?;
    }
    let wanted = &settings.server.listen;
    let cannot_listen = |cause| {
        Error::invalid(format!(
            "cannot listen on {wanted}: {cause}; name another address with --listen, such as 127.0.0.1:8889"
        ))
    };
    let listener = runtime.block_on(server::listen(wanted)).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let url = local_url(address);

    // Otherwise a mistake in these would show only when a secret is needed.
    let Secrets { age_key_file, dir } = &settings.secrets;
    dir.as_ref().map(|folder| SecretFolder::read(folder, &SecretFolder::default())).transpose()?;
    age_key_file.as_ref().map(|file| read_age_key(Some(file))).transpose().map_err(Error::invalid)?;

    let opened = match store {
        Location::Postgres(address) => Store::connect(address)?,
        Location::File(path) => match access(path)? {
            Access::Ours(lock) => Store::open(lock)?,
            Access::Daemon(beacon) => return Err(already_running(path, beacon)),
        },
    };
    // The lease comes before the first call is taken.
    let (cluster, duties) = (opened.0.cluster().cloned(), source.iter().map(|_| Duty::Sync).chain([Duty::Chores]));
    let membership =
        cluster.as_ref().map(|it| it.join(settings.replicas.lease.into(), duties.collect())).transpose()?;
    let public_url = settings.server.public_url.as_ref().unwrap_or(&url).trim_end_matches('/').to_owned();
    let mut service = Service::open(
        opened,
        settings.clone(),
        Vault::from_environment(store.file(), &settings.secrets),
        Some(public_url),
        runtime.clone(),
    )?;
    let (syncing, wakes) =
        Syncing::new(source.clone(), store.git_cache(), options.subject.clone(), options.trust_root.clone())?;
    service.syncing = Some(syncing);
    let service = Arc::new(service);
    let replica = membership.map(|membership| Replica::start(&service, membership)).transpose()?;
    start_syncing(&service, wakes)?;
    chores::start(&service);

    let beacon = Beacon { url: url.clone(), token: service.owner_token.to_string(), pid: std::process::id() };
    let beacon = store.file().map(|path| beacon.light(path)).transpose()?;
    let console = Console::new(service.clone());
    let mut router = crate::server::api::router(service.clone(), address.ip().is_loopback()).merge(console.router());
    if let Some(cluster) = cluster {
        router = replica::keeping_up(router, service.clone(), cluster)?;
    }
    tracing::info!(%address, "listening");
    ready(&service, &console, &url);
    runtime.block_on(async {
        let signalled = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        let connections = server::accept(&listener, router, &settings.limits, signalled).await;
        drop((beacon, listener));
        tracing::info!(calls_in_flight = service.writer.calls_in_flight(), "shutting down");
        let finish = async {
            tokio::join!(service.writer.wind_down(), tokio::time::timeout(REQUEST_GRACE, connections.shutdown()))
        };
        tokio::select! {
            _ = finish => {}
            () = tokio::time::sleep(GRACE) => tracing::warn!("calls still in flight will be made again"),
            _ = interrupt.recv() => {}
        }
        service.close().await;
    });
    replica.into_iter().for_each(Replica::leave);
    Ok(())
}
