//! A `postgres://` address, with the meaning that it has for `psql`.

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use super::options::{self, Options, name};
use super::tls::Tls;
use super::uri;
use crate::base::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may leave what was sent to it unacknowledged.
const SILENCE: Duration = Duration::from_secs(10);
/// Where the packages of Debian and Red Hat put the server's socket.
pub(super) const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// It is displayed without its password.
#[derive(Clone)]
pub struct Address {
    /// What holds for all of the hosts.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    pub(super) is_shuffled: bool,
    /// For one host's whole handshake.
    pub(super) timeout: Option<Duration>,
    pub(super) passfile: Option<PathBuf>,
    pub(super) tls: Tls,
    /// Its names may be parts of the password, so neither they nor what a server says of them can be shown.
    pub(super) is_ambiguous: bool,
}

#[derive(Clone)]
pub(super) struct Host {
    /// A DNS name, an IP address, or the folder of a socket.
    pub name: String,
    /// Where to connect, in place of what the name says.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.name.starts_with(['/', '@'])
    }
}

impl Address {
    pub fn is_one(text: &str) -> bool {
        uri::after_scheme(text).is_some()
    }

    /// Whether it is in libpq's other form, `host=db user=app`.
    pub fn is_list_of_options(text: &str) -> bool {
        text.split_once('=').is_some_and(|(word, _)| options::is_keyword(word.trim()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, &|name| std::env::var_os(name), std::env::home_dir())
            .map_err(|problem| Error::invalid(format!("the PostgreSQL address is unfit: {problem}")))
    }

    fn read(text: &str, variable: &dyn Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Unfit<Self> {
        let uri = uri::parse(text)?;
        let is_ambiguous = uri.is_ambiguous;
        let options = Options::gather(uri, variable, home)?;
        let hosts = hosts(&options)?;
        forbid_unsupported(&options, &hosts)?;
        let timeout = positive(&options, "connect_timeout")?.map(|seconds| Duration::from_secs(seconds.max(2).into()));
        let mut config = session(&options)?;
        config.connect_timeout(timeout.unwrap_or(CONNECT_TIMEOUT));
        watch_socket(&options, &mut config)?;
        Ok(Self {
            config,
            hosts,
            is_shuffled: options.choice("load_balance_hosts", &[("disable", false), ("random", true)])? == Some(true),
            timeout,
            passfile: options.path("passfile").or_else(|| options.in_home(".pgpass")),
            tls: Tls::new(&options)?,
            is_ambiguous,
        })
    }
}

type Unfit<T> = std::result::Result<T, String>;

fn hosts(options: &Options) -> Unfit<Vec<Host>> {
    let list = |keyword| Unfit::Ok(options.text(keyword)?.map_or(Vec::new(), |list| list.split(',').collect()));
    let (names, ips, ports) = (list("host")?, list("hostaddr")?, list("port")?);
    let count = names.len().max(ips.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&ips.len()) {
        return Err(format!("{} needs one entry for each host", name("hostaddr")));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(format!("{} needs one entry, or one for each host", name("port")));
    }
    let host = |index: usize| {
        let [host, ip, port] = [names.get(index), ips.get(index), ports.get(index).or(ports.first())]
            .map(|entry| entry.copied().filter(|entry| !entry.is_empty()));
        let port = port.map_or(Some(5432), |port| port.trim().parse().ok().filter(|port| *port > 0));
        Ok(Host {
            name: host.or(ip).unwrap_or(SOCKET_FOLDER).into(),
            ip: ip.map(str::parse).transpose().map_err(|_| format!("{} must be an IP address", name("hostaddr")))?,
            port: port.ok_or_else(|| format!("{} must be from 1 to 65535; {}", name("port"), uri::ADVICE))?,
        })
    };
    (0..count).map(host).collect()
}

/// To pass over one of these would give less safety than was asked for, or another session.
fn forbid_unsupported(options: &Options, hosts: &[Host]) -> Unfit<()> {
    options.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
    options.choice("min_protocol_version", &[("3.0", ())])?;
    options.choice("replication", &["0", "false", "off", "no"].map(|word| (word, ())))?;
    let keywords = ["require_auth", "scram_client_key", "scram_server_key", "oauth_issuer", "oauth_client_id"];
    let of_sockets = hosts.iter().any(Host::is_socket).then_some("requirepeer");
    match keywords.into_iter().chain(of_sockets).find(|keyword| options.get(keyword).is_some()) {
        Some(keyword) => Err(format!("{} is not supported", name(keyword))),
        None => Ok(()),
    }
}

fn session(options: &Options) -> Unfit<Config> {
    let user = match options.text("user")? {
        Some(user) => user.into(),
        None => whoami::username().map_err(|cause| format!("it names no user, and this process has none: {cause}"))?,
    };
    let mut config = Config::new();
    config.dbname(options.text("dbname")?.unwrap_or(&user)).user(user);
    if let Some(password) = options.get("password") {
        config.password(password.as_encoded_bytes());
    }
    if let Some(settings) = options.text("options")? {
        config.options(settings);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    config.channel_binding(options.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
    // The other words ask for a server that cannot be written to.
    let kinds = [
        ("any", TargetSessionAttrs::Any),
        ("read-write", TargetSessionAttrs::ReadWrite),
        ("primary", TargetSessionAttrs::ReadWrite),
    ];
    config.target_session_attrs(options.choice("target_session_attrs", &kinds)?.unwrap_or(TargetSessionAttrs::Any));
    Ok(config)
}

fn watch_socket(options: &Options, config: &mut Config) -> Unfit<()> {
    config.keepalives(options.number::<i32>("keepalives")? != Some(0));
    if let Some(seconds) = positive(options, "keepalives_idle")? {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = positive(options, "keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive(options, "keepalives_count")? {
        config.keepalives_retries(count);
    }
    let silence = positive(options, "tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into()));
    config.tcp_user_timeout(silence.unwrap_or(SILENCE));
    Ok(())
}

/// Zero or less asks for the default.
fn positive(options: &Options, keyword: &str) -> Unfit<Option<u32>> {
    Ok(options.number::<i32>(keyword)?.filter(|number| *number > 0).map(i32::unsigned_abs))
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]:{}", self.name, self.port),
            false => write!(f, "{}:{}", self.name.replace('/', "%2F"), self.port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_ambiguous {
            return f.write_str("the PostgreSQL database");
        }
        let hosts: Vec<String> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, variables: &[(&str, &str)]) -> Unfit<Address> {
        let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
        Address::read(text, &variable, None)
    }

    #[test]
    fn the_query_beats_the_rest_of_the_address_and_that_beats_the_variables() {
        let variables = [("PGHOST", "other"), ("PGPORT", "7"), ("PGDATABASE", "spare"), ("PGUSER", "app")];
        for (text, shown) in [
            ("postgres://", "postgres://other:7/spare"),
            ("postgresql://app:hunter2@db:6432/work", "postgres://db:6432/work"),
            ("postgres://db:1/work?host=a,b&port=2&dbname=x%2Fy&", "postgres://a:2,b:2/x/y"),
            ("postgres://[::1]:1,db/work#1", "postgres://[::1]:1,db:5432/work#1"),
            ("postgres://%2Ftmp?dbname=", "postgres://%2Ftmp:7/app"),
            ("postgres:///work?host=&port=", "postgres://%2Fvar%2Frun%2Fpostgresql:5432/work"),
        ] {
            assert_eq!(read(text, &variables).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn times_are_in_the_units_of_libpq() {
        let config = read("postgres://app@db?tcp_user_timeout=1500&keepalives_idle=30", &[]).unwrap().config;
        assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
        assert_eq!(config.get_keepalives_idle(), Duration::from_secs(30));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for option in [
            "gssencmode=require",
            "require_auth=scram-sha-256",
            "sslcertmode=require",
            "requirepeer=postgres&host=/tmp",
            "min_protocol_version=3.2",
            "replication=database",
            "target_session_attrs=standby",
            "oauth_issuer=x",
            "sslmode=",
            "sslmode=require&sslrootcert=system",
            "sslnegotiation=direct",
            "colour=red",
        ] {
            let problem = read(&format!("postgres://app:hunter2@db/work?{option}"), &[]).err().unwrap();
            assert!(problem.contains(option.split('=').next().unwrap()), "{option}: {problem}");
        }
        assert!(read("postgres://app@db", &[("PGREQUIREAUTH", "md5")]).err().unwrap().contains("PGREQUIREAUTH"));
    }
}
