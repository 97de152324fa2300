//! The HTTP clients that steps use, and the networks that they may not reach.

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, Identity};
use url::{Host, Url};

use crate::base::{Error, Result};
use crate::model::{ErrorType, Failure};
use crate::settings::{Denied, DenyList, Settings};

const MOST_HEADERS: usize = 1000;

pub struct Network {
    pub(super) http: Client,
    /// Speaks HTTP/2 from the first byte, as gRPC does without TLS.
    pub(super) grpc: Client,
    deny: DenyList,
    /// Those of `steps.ca_file`.
    roots: Vec<Certificate>,
}

/// A connection's own TLS.
#[derive(Clone, PartialEq)]
pub(super) struct Pem {
    pub ca: Option<String>,
    /// The client's certificate and its key.
    pub identity: Option<String>,
}

/// The addresses that are checked are the ones that are used, so a name cannot change in between.
impl Resolve for DenyList {
    fn resolve(&self, name: Name) -> Resolving {
        let list = self.clone();
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            let allowed: Vec<_> = found.iter().copied().filter(|address| list.check(address.ip()).is_ok()).collect();
            if let Some(first) = found.first().filter(|_| allowed.is_empty()) {
                list.check(first.ip())?;
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

impl Network {
    pub fn new(settings: &Settings) -> Result<Self> {
        let deny = DenyList::new(&settings.steps.deny_networks);
        let mut roots = Vec::new();
        if let Some(path) = &settings.steps.ca_file {
            roots = Certificate::from_pem_bundle(&std::fs::read(path).map_err(Error::io("read steps.ca_file", path))?)
                .unwrap_or_default();
            if roots.is_empty() {
                return Err(Error::invalid(format!("steps.ca_file {} holds no PEM certificate", path.display())));
            }
        }
        Self::with(deny, roots, None).map_err(Error::invalid)
    }

    /// One that also trusts a connection's authorities, and shows its certificate. It is slow to make.
    pub(super) fn with_tls(&self, pem: &Pem) -> std::result::Result<Self, String> {
        let mut roots = self.roots.clone();
        if let Some(ca) = &pem.ca {
            let found = Certificate::from_pem_bundle(ca.as_bytes()).ok().filter(|found| !found.is_empty());
            roots.extend(found.ok_or("tls.ca holds no PEM certificate")?);
        }
        let identity = pem.identity.as_ref().map(|pem| Identity::from_pem(pem.as_bytes()));
        let unfit = |_| "tls.certificate and tls.key are not a certificate and an unencrypted key, in PEM";
        Self::with(self.deny.clone(), roots, identity.transpose().map_err(unfit)?)
    }

    fn with(deny: DenyList, roots: Vec<Certificate>, identity: Option<Identity>) -> std::result::Result<Self, String> {
        let build = |protocol: fn(ClientBuilder) -> ClientBuilder| {
            let builder = || {
                let builder = protocol(Client::builder()).user_agent(concat!("hookwright/", env!("CARGO_PKG_VERSION")));
                let builder = identity.iter().cloned().fold(builder, ClientBuilder::identity);
                builder.redirect(reqwest::redirect::Policy::none()).dns_resolver(deny.clone())
            };
            // A machine without root certificates can still call plain HTTP.
            let built = builder().tls_certs_merge(roots.clone()).build().or_else(|error| {
                builder().tls_certs_only(roots.clone()).build().inspect(|_| {
                    tracing::warn!("HTTPS calls will fail until ca-certificates is installed: {}", causes(&error));
                })
            });
            built.map_err(|error| format!("cannot set up HTTP: {}", causes(&error)))
        };
        // An answer that is refused over its headers has still taken effect, and would be retried.
        let http = build(|builder| {
            builder
                .http1_allow_obsolete_multiline_headers_in_responses(true)
                .http1_allow_spaces_after_header_name_in_responses(true)
                .http1_ignore_invalid_headers_in_responses(true)
                .http1_max_headers(MOST_HEADERS)
        })?;
        let grpc = build(ClientBuilder::http2_prior_knowledge)?;
        Ok(Self { http, grpc, deny, roots })
    }

    /// An address that is written as such is never resolved, so it needs a check of its own.
    pub(super) fn check_literal(&self, url: &Url) -> std::result::Result<(), Failure> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        self.deny.check(address).map_err(|denied| Failure::data(denied.to_string()))
    }
}

fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |cause| cause.source())
}

/// The innermost cause, which is the telling one. The error itself would quote the URL, and so perhaps a secret.
pub fn causes(error: &reqwest::Error) -> String {
    chain(error).last().map_or("the request failed".into(), ToString::to_string)
}

pub(super) fn transport_failure(error: &reqwest::Error) -> Failure {
    if error.is_builder() || chain(error).any(|cause| cause.is::<Denied>()) {
        return Failure::data(causes(error));
    }
    let stage = if error.is_connect() { "cannot connect" } else { "the connection failed" };
    Failure::new(ErrorType::Network, format!("{stage}: {}", causes(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_list_denies_metadata_addresses_however_they_are_written() {
        let network = Network::new(&Settings::default()).unwrap();
        let is_denied = |host: &str| network.check_literal(&format!("http://{host}/").parse().unwrap()).is_err();
        for host in [
            "169.254.169.254",
            "2852039166",
            "0xa9.254.0.1",
            "[::ffff:169.254.169.254]",
            "[64:ff9b::169.254.169.254]",
            "[fe80::1]",
            "[fd00:ec2::254]",
        ] {
            assert!(is_denied(host), "{host}");
        }
        for host in ["127.0.0.1", "169.255.0.1", "[fd00:ec2::255]"] {
            assert!(!is_denied(host), "{host}");
        }
    }

    #[test]
    fn the_unspecified_address_counts_as_loopback() {
        let list = DenyList::new(&["127.0.0.0/8".parse().unwrap()]);
        assert!(list.check("0.0.0.0".parse().unwrap()).is_err());
    }
}
