//! Finds the server of an address: each host in turn, each of its IP addresses, and with TLS or without.

use std::error::Error;
use std::time::Duration;

use postgres_openssl::TlsStream;
use rand::seq::SliceRandom;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Connection, Socket};

use super::address::{Address, Host, SOCKET_FOLDER};
use super::{passfile, uri};

/// The driver's own text names only the kind of an error.
pub fn describe(error: &tokio_postgres::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

type Session = (Client, Connection<Socket, TlsStream<Socket>>);

/// `patience` bounds each attempt, so that a silent host leaves time for the next. An error gives every reason.
pub async fn dial(address: &Address, name: &str, patience: Duration) -> Result<Session, String> {
    let patience = address.timeout.map_or(patience, |timeout| timeout.min(patience));
    let mut dialer = Dialer { address, name, patience, problems: Vec::new(), is_turned_down: false };
    let mut hosts: Vec<&Host> = address.hosts.iter().collect();
    dialer.shuffle(&mut hosts);
    for host in hosts {
        if let Some(session) = dialer.try_host(host).await {
            return Ok(session);
        }
    }
    Err(match address.is_ambiguous {
        true => format!("its address can be read in two ways, so the reason might show the password; {}", uri::ADVICE),
        false => dialer.problems.join("; "),
    })
}

struct Dialer<'a> {
    address: &'a Address,
    name: &'a str,
    patience: Duration,
    problems: Vec<String>,
    /// A server that is up has refused the user. As in libpq, no other is then tried.
    is_turned_down: bool,
}

impl Dialer<'_> {
    async fn try_host(&mut self, host: &Host) -> Option<Session> {
        if self.is_turned_down {
            return None;
        }
        let mut config = self.address.config.clone();
        config.application_name(self.name).port(host.port);
        if config.get_password().is_none()
            && let Some(password) = self.stored_password(host)
        {
            config.password(password);
        }
        if host.is_socket() {
            config.host_path(host.name.strip_prefix('@').map_or(host.name.clone(), |name| format!("\0{name}")));
            return self.try_server(host, config, &[SslMode::Disable]).await;
        }
        let mut ips = match host.ip {
            Some(ip) => vec![ip],
            None => match timeout(self.patience, tokio::net::lookup_host((&*host.name, host.port))).await {
                Ok(Ok(found)) => found.map(|socket| socket.ip()).collect(),
                Ok(Err(cause)) => return self.fail(host, cause.to_string()),
                Err(_) => return self.fail(host, "the name was not resolved in time".into()),
            },
        };
        self.shuffle(&mut ips);
        config.host(&host.name).ssl_negotiation(self.address.tls.negotiation);
        for ip in ips {
            let mut config = config.clone();
            config.hostaddr(ip);
            let session = self.try_server(host, config, self.address.tls.ways()).await;
            if session.is_some() || self.is_turned_down {
                return session;
            }
        }
        None
    }

    async fn try_server(&mut self, host: &Host, mut config: Config, ways: &[SslMode]) -> Option<Session> {
        for way in ways {
            let tls = match self.address.tls.connector(&host.name, *way) {
                Ok(tls) => tls,
                Err(problem) => return self.fail(host, problem),
            };
            let error = match timeout(self.patience, config.ssl_mode(*way).connect(tls)).await {
                Ok(Ok(session)) => return Some(session),
                Ok(Err(error)) => error,
                Err(_) => {
                    return self.fail(host, format!("PostgreSQL has not answered in {} s", self.patience.as_secs()));
                }
            };
            let is_away = error.source().is_some_and(|cause| cause.is::<std::io::Error>())
                || error.code() == Some(&SqlState::CANNOT_CONNECT_NOW);
            self.is_turned_down = !is_away && error.code().is_some();
            self.fail::<()>(host, error.as_db_error().map_or_else(|| describe(&error), |it| it.message().into()));
            if is_away {
                break;
            }
        }
        None
    }

    /// The file is read each time, so that a new password needs no restart.
    fn stored_password(&mut self, host: &Host) -> Option<Vec<u8>> {
        let Address { config, passfile, .. } = self.address;
        let name = if host.name == SOCKET_FOLDER { "localhost" } else { &host.name };
        let found = passfile::find(
            passfile.as_ref()?,
            [name, &host.port.to_string(), config.get_dbname()?, config.get_user()?],
        );
        found.unwrap_or_else(|problem| self.fail(host, problem))
    }

    fn shuffle<T>(&self, items: &mut [T]) {
        if self.address.is_shuffled {
            items.shuffle(&mut rand::rng());
        }
    }

    fn fail<T>(&mut self, host: &Host, problem: String) -> Option<T> {
        let problem = if self.address.hosts.len() > 1 { format!("{host}: {problem}") } else { problem };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
        None
    }
}
