//! TLS to the database. It is OpenSSL's, as libpq's is, so that both take the same certificates.

use std::fmt::Display;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Lookup, X509Store, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509Ref, X509VerifyResult};
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::{SslMode, SslNegotiation};

use super::options::{Options, name};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
const VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];
/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH`.
const HOSTNAME_MISMATCH: i32 = 62;

/// A file that an option names, or else the one in `~/.postgresql`.
#[derive(Clone)]
struct File {
    path: Option<PathBuf>,
    is_named: bool,
}

impl File {
    fn new(options: &Options, keyword: &str, default: &str) -> Self {
        let named = options.path(keyword);
        Self { is_named: named.is_some(), path: named.or_else(|| Some(options.in_home(".postgresql")?.join(default))) }
    }

    fn existing(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.exists())
    }

    /// libpq passes over a named file that is missing, and then checks less than it was asked to.
    fn named_or_existing(&self) -> Option<&Path> {
        if self.is_named { self.path.as_deref() } else { self.existing() }
    }
}

#[derive(Clone)]
pub struct Tls {
    mode: Mode,
    pub negotiation: SslNegotiation,
    /// The least and the greatest.
    versions: (SslVersion, Option<SslVersion>),
    sends_name: bool,
    has_system_roots: bool,
    roots: File,
    revoked: File,
    revoked_folder: Option<PathBuf>,
    certificate: Option<File>,
    key: File,
    key_password: Vec<u8>,
}

impl Tls {
    pub fn new(options: &Options) -> Result<Self, String> {
        let has_system_roots = options.get("sslrootcert").is_some_and(|roots| roots == "system");
        let mode = options.choice("sslmode", &MODES)?;
        let mode = mode.unwrap_or(if has_system_roots { Mode::VerifyFull } else { Mode::Prefer });
        if has_system_roots && mode != Mode::VerifyFull {
            return Err("anyone can get a certificate from a public authority, so sslrootcert=system needs \
                sslmode=verify-full"
                .into());
        }
        let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = options.choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres);
        if negotiation == SslNegotiation::Direct && mode < Mode::Require {
            return Err("sslnegotiation=direct needs sslmode=require or stronger".into());
        }
        let least = version(options, "ssl_min_protocol_version")?.unwrap_or(SslVersion::TLS1_2);
        let sends_certificate = options.choice("sslcertmode", &[("disable", false), ("allow", true)])? != Some(false);
        Ok(Self {
            mode,
            negotiation,
            versions: (least, version(options, "ssl_max_protocol_version")?),
            sends_name: options.text("sslsni")?.is_none_or(|flag| flag.starts_with('1')),
            has_system_roots,
            roots: File::new(options, "sslrootcert", "root.crt"),
            revoked: File::new(options, "sslcrl", "root.crl"),
            revoked_folder: options.path("sslcrldir"),
            certificate: sends_certificate.then(|| File::new(options, "sslcert", "postgresql.crt")),
            key: File::new(options, "sslkey", "postgresql.key"),
            key_password: options.get("sslpassword").unwrap_or_default().as_encoded_bytes().into(),
        })
    }

    /// The ways to try, each if a server has turned down the one before.
    pub fn ways(&self) -> &'static [SslMode] {
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Prefer],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    /// Reads the files each time, so that a renewed certificate needs no restart.
    pub fn connector(&self, host: &str, way: SslMode) -> Result<MakeTlsConnector, String> {
        let mut builder = self.builder().map_err(|cause| format!("cannot set up TLS: {cause}"))?;
        if way != SslMode::Disable {
            self.check_server(&mut builder, host)?;
            self.identify(&mut builder)?;
        }
        let (mut connector, sends_name) = (MakeTlsConnector::new(builder.build()), self.sends_name);
        connector.set_callback(move |connection, _| {
            connection.set_use_server_name_indication(sends_name);
            // `is_for` does that, by libpq's rules.
            connection.set_verify_hostname(false);
            Ok(())
        });
        Ok(connector)
    }

    fn builder(&self) -> Result<SslConnectorBuilder, ErrorStack> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(self.versions.0))?;
        builder.set_max_proto_version(self.versions.1)?;
        postgres_openssl::set_postgresql_alpn(&mut builder)?;
        Ok(builder)
    }

    /// As in libpq, the issuer is checked in every mode once there is a file of roots.
    fn check_server(&self, builder: &mut SslConnectorBuilder, host: &str) -> Result<(), String> {
        let file = if self.mode >= Mode::Require { self.roots.named_or_existing() } else { self.roots.existing() };
        let roots = match (file.filter(|_| !self.has_system_roots), self.mode) {
            (Some(file), _) => {
                let roots = X509::stack_from_pem(&std::fs::read(file).map_err(unreadable(file))?);
                roots
                    .ok()
                    .filter(|roots| !roots.is_empty())
                    .ok_or_else(|| unreadable(file)("it has no PEM certificate"))?
            }
            (None, Mode::VerifyFull) => {
                let roots = rustls_native_certs::load_native_certs().certs;
                roots.iter().filter_map(|root| X509::from_der(root).ok()).collect()
            }
            (None, Mode::VerifyCa) => {
                return Err("sslmode=verify-ca needs your authority in sslrootcert or ~/.postgresql/root.crt".into());
            }
            (None, _) => {
                builder.set_verify(SslVerifyMode::NONE);
                return Ok(());
            }
        };
        builder.set_cert_store(self.store(roots)?);
        let host = (self.mode == Mode::VerifyFull).then(|| host.to_owned());
        builder.set_verify_callback(SslVerifyMode::PEER, move |is_trusted, chain| {
            let leaf = chain.current_cert().filter(|_| is_trusted && chain.error_depth() == 0);
            let is_for_another = leaf.zip(host.as_ref()).is_some_and(|(leaf, host)| !is_for(leaf, host));
            if is_for_another {
                // SAFETY: it is one of OpenSSL's own codes.
                chain.set_error(unsafe { X509VerifyResult::from_raw(HOSTNAME_MISMATCH) });
            }
            is_trusted && !is_for_another
        });
        Ok(())
    }

    fn store(&self, roots: Vec<X509>) -> Result<X509Store, String> {
        let unfit = |cause| format!("cannot set up TLS: {cause}");
        let mut store = X509StoreBuilder::new().map_err(unfit)?;
        roots.into_iter().try_for_each(|root| store.add_cert(root)).map_err(unfit)?;
        let file = self.revoked.named_or_existing().filter(|_| self.revoked.is_named || self.revoked_folder.is_none());
        if let Some(file) = file {
            let lists = store.add_lookup(X509Lookup::file()).map_err(unfit)?;
            lists.load_crl_file(utf8(file)?, SslFiletype::PEM).map_err(unreadable(file))?;
        }
        if let Some(folder) = &self.revoked_folder {
            let lists = store.add_lookup(X509Lookup::hash_dir()).map_err(unfit)?;
            lists.add_dir(utf8(folder)?, SslFiletype::PEM).map_err(unreadable(folder))?;
        }
        if file.is_some() || self.revoked_folder.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL).map_err(unfit)?;
        }
        Ok(store.build())
    }

    fn identify(&self, builder: &mut SslConnectorBuilder) -> Result<(), String> {
        let Some(certificate) = self.certificate.as_ref().and_then(File::existing) else { return Ok(()) };
        builder.set_certificate_chain_file(utf8(certificate)?).map_err(unreadable(certificate))?;
        let file = self.key.path.as_deref().ok_or("sslcert needs sslkey")?;
        let metadata = file.metadata().map_err(unreadable(file))?;
        if metadata.mode() & if metadata.uid() == 0 { 0o037 } else { 0o077 } != 0 {
            return Err(format!(
                "others have access to {}; give it mode 0600, or 0640 if root owns it",
                file.display()
            ));
        }
        let bytes = std::fs::read(file).map_err(unreadable(file))?;
        let key = PKey::private_key_from_pem_passphrase(&bytes, &self.key_password)
            .or_else(|_| PKey::private_key_from_der(&bytes))
            .map_err(|_| unreadable(file)("it has no private key, or sslpassword does not open it"))?;
        builder.set_private_key(&key).and_then(|()| builder.check_private_key()).map_err(unreadable(file))
    }
}

fn version(options: &Options, keyword: &str) -> Result<Option<SslVersion>, String> {
    let Some(word) = options.text(keyword)? else { return Ok(None) };
    let version = VERSIONS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(word));
    version.map(|(_, version)| Some(version)).ok_or_else(|| format!("{} must be from TLSv1 to TLSv1.3", name(keyword)))
}

fn unreadable<E: Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("cannot read {}: {cause}", path.display())
}

/// The library panics on any other path.
fn utf8(path: &Path) -> Result<&str, String> {
    path.to_str().ok_or_else(|| unreadable(path)("its name is not UTF-8"))
}

/// The common name counts unless there is an alternative name of the host's kind, even if the host is an IP address.
fn is_for(certificate: &X509Ref, host: &str) -> bool {
    let ip = host.parse().ok().map(|ip| match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    });
    let names_host = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    let mut has_its_kind = false;
    for name in certificate.subject_alt_names().iter().flatten() {
        if name.dnsname().is_some_and(|name| names_host(name.as_bytes()))
            || (ip.is_some() && name.ipaddress() == ip.as_deref())
        {
            return true;
        }
        has_its_kind |= if ip.is_some() { name.ipaddress().is_some() } else { name.dnsname().is_some() };
    }
    let common_name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    !has_its_kind && common_name.is_some_and(|name| names_host(name.data().as_slice()))
}
