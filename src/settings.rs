//! The daemon's own settings: `hookwright.toml`, overridden by variables. They never come from the watched tree.

mod deny_list;
#[cfg(test)]
mod fuzz;
mod variables;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use config::{Config, Environment, File, FileFormat, Map, Value};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

pub use self::deny_list::{Denied, DenyList};
use crate::base::{Duration, Error, Result, words};
use crate::model::Limits;

pub const DEFAULT_FILE: &str = "hookwright.toml";
/// JSON and YAML are walked recursively, and a thread's stack has to hold that.
const DEEPEST: usize = 500;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub server: Server,
    pub sync: Sync,
    pub steps: Steps,
    pub secrets: Secrets,
    pub hooks: Hooks,
    pub retention: Retention,
    pub replicas: Replicas,
    pub limits: Limits,
    pub log: Log,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: String,
    pub public_url: Option<String>,
}

impl Default for Server {
    fn default() -> Self {
        Self { listen: "127.0.0.1:8888".into(), public_url: None }
    }
}

/// Each credential is given as a file, or as the name of a secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sync {
    pub poll_interval: Duration,
    pub fetch_timeout: Duration,
    pub username: Option<String>,
    pub token_file: Option<PathBuf>,
    pub token_secret: Option<String>,
    pub ssh_key_file: Option<PathBuf>,
    pub ssh_passphrase_file: Option<PathBuf>,
    pub ssh_passphrase_secret: Option<String>,
    pub known_hosts_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub webhook_secret_file: Option<PathBuf>,
    pub webhook_secret: Option<String>,
}

impl Default for Sync {
    fn default() -> Self {
        Self {
            poll_interval: Duration::seconds(15),
            fetch_timeout: Duration::seconds(30),
            username: None,
            token_file: None,
            token_secret: None,
            ssh_key_file: None,
            ssh_passphrase_file: None,
            ssh_passphrase_secret: None,
            known_hosts_file: None,
            ca_file: None,
            webhook_secret_file: None,
            webhook_secret: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Steps {
    pub max_in_flight: u32,
    pub max_per_host: u32,
    #[serde(deserialize_with = "networks")]
    pub deny_networks: Vec<IpNet>,
    pub ca_file: Option<PathBuf>,
}

impl Default for Steps {
    fn default() -> Self {
        let metadata_services = ["169.254.0.0/16", "fe80::/10", "fd00:ec2::254/128"];
        let deny_networks = metadata_services.iter().filter_map(|network| network.parse().ok()).collect();
        Self { max_in_flight: 512, max_per_host: 128, deny_networks, ca_file: None }
    }
}

/// A list, or in a variable one string with commas.
fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<IpNet>, D::Error> {
    let texts: Vec<String> = crate::model::one_or_many(deserializer)?;
    let words = texts.iter().flat_map(|text| text.split([',', ' ', '[', ']', '"'])).filter(|word| !word.is_empty());
    let networks = words.map(|word| {
        let network = word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from));
        network.map_err(|_| serde::de::Error::custom(format!("{word:?} is not a network such as 10.0.0.0/8")))
    });
    networks.collect()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    pub age_key_file: Option<PathBuf>,
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub enabled: bool,
    pub hop_limit: u32,
    pub drain_batch_size: u32,
    pub snapshot_ttl_seconds: f64,
}

impl Default for Hooks {
    fn default() -> Self {
        Self { enabled: true, hop_limit: 3, drain_batch_size: 500, snapshot_ttl_seconds: 5.0 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub retention_days: f64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { retention_days: 30.0 }
    }
}

impl Retention {
    pub fn period(&self) -> Duration {
        Duration::millis((self.retention_days * Duration::days(1).as_millis() as f64) as u64)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replicas {
    pub lease: Duration,
}

impl Default for Replicas {
    fn default() -> Self {
        Self { lease: Duration::seconds(10) }
    }
}

words! {
    #[derive(Default)]
    LogFormat {
        #[default]
        Text = "text",
        Json = "json",
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: String,
}

impl Default for Log {
    fn default() -> Self {
        Self { format: LogFormat::Text, level: "info".into() }
    }
}

impl Settings {
    /// Reads the named file, or the default one if it exists, and then the environment.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(DEFAULT_FILE));
        let bytes = if named.is_some() || path.exists() {
            std::fs::read(path).map_err(Error::io("read", path))?
        } else {
            Vec::new()
        };
        let variables =
            || std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0, variables()).map_err(|problem| {
            // The library does not say which layer is at fault, so each variable is tried alone.
            let variable =
                variables().find_map(|it: (String, _)| Some((it.0.clone(), Self::parse("", [it].into_iter()).err()?)));
            Error::invalid(match variable {
                Some((name, problem)) => format!("bad setting in the variable {name}: {problem}"),
                None => format!("bad settings in {}: {problem}", path.display()),
            })
        })
    }

    fn parse(toml: &str, variables: impl Iterator<Item = (String, String)>) -> std::result::Result<Self, String> {
        let variables = variables::settings_among(variables)?;
        let environment =
            Environment::with_prefix("HOOKWRIGHT").prefix_separator("_").separator("__").source(Some(variables));
        let layers = Config::builder().add_source(File::from_str(toml, FileFormat::Toml)).add_source(environment);
        let given = layers.build().map_err(|error| error.to_string())?;
        let settings: Self = given.clone().try_deserialize().map_err(|error| error.to_string())?;
        forbid_switch_words(given)?;
        settings.check().map(|()| settings)
    }

    fn check(&self) -> std::result::Result<(), String> {
        let is_http = |url: &String| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let rules = [
            (self.steps.max_in_flight > 0, "steps.max_in_flight must be at least 1"),
            (self.steps.max_per_host > 0, "steps.max_per_host must be at least 1"),
            (self.hooks.drain_batch_size > 0, "hooks.drain_batch_size must be at least 1"),
            (self.hooks.snapshot_ttl_seconds >= 0.0, "hooks.snapshot_ttl_seconds cannot be negative"),
            (self.retention.retention_days >= 0.0, "retention.retention_days cannot be negative"),
            (self.sync.poll_interval > Duration::ZERO, "sync.poll_interval must be more than 0"),
            (self.sync.fetch_timeout > Duration::ZERO, "sync.fetch_timeout must be more than 0"),
            (
                (Duration::seconds(1)..=Duration::seconds(50)).contains(&self.replicas.lease),
                "replicas.lease must be from 1s to 50s",
            ),
            (self.limits.request_timeout > Duration::ZERO, "limits.request_timeout must be more than 0"),
            (self.limits.max_depth <= DEEPEST, "limits.max_depth is at most 500"),
            (
                self.server.public_url.as_ref().is_none_or(is_http),
                "server.public_url must start with http:// or https://",
            ),
            (self.log.level.parse::<tracing::Level>().is_ok(), "log.level must be error, warn, info, debug or trace"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }
}

/// The library reads `false` and `off` as the number 0, so `retention_days = false` would delete all history at once.
fn forbid_switch_words(given: Config) -> std::result::Result<(), String> {
    let sections: Map<String, Map<String, Value>> = given.try_deserialize().map_err(|error| error.to_string())?;
    for (section, values) in sections {
        for (key, value) in values.into_iter().filter(|(key, _)| key != "enabled") {
            if matches!(&*value.to_string().to_lowercase(), "true" | "false" | "on" | "off" | "yes" | "no") {
                return Err(format!("{section}.{key} is not a switch, so it cannot be {value}"));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(toml: &str, variables: &[(&str, &str)]) -> std::result::Result<Settings, String> {
        Settings::parse(toml, variables.iter().map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn a_variable_overrides_the_file() {
        let variables = [
            ("HOOKWRIGHT_HOOKS__HOP_LIMIT", "7"),
            ("HOOKWRIGHT_STEPS__DENY_NETWORKS", "10.0.0.0/8, 127.0.0.9"),
            ("HOOKWRIGHT_SECRET_A__B", "not a setting"),
        ];
        let settings = parse("[hooks]\nhop_limit = 2\nenabled = false\n[sync]\npoll_interval = 3", &variables).unwrap();
        assert_eq!((settings.hooks.hop_limit, settings.hooks.enabled), (7, false));
        assert_eq!(settings.sync.poll_interval, Duration::seconds(3));
        assert_eq!(format!("{:?}", settings.steps.deny_networks), "[10.0.0.0/8, 127.0.0.9/32]");
    }

    #[test]
    fn an_unknown_key_or_an_unfit_value_is_named() {
        assert!(parse("[hooks]\nhop_limt = 2", &[]).unwrap_err().contains("hop_limt"));
        assert!(parse("", &[("HOOKWRIGHT_FISH__COUNT", "2")]).unwrap_err().contains("fish"));
        assert!(parse("[steps]\nmax_per_host = 0", &[]).unwrap_err().contains("steps.max_per_host"));
    }
}
