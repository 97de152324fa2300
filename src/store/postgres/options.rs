//! libpq's options, gathered as it gathers them: from the address, then its service, then the `PG` variables.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

use super::uri::{ADVICE, Uri};
use crate::base::suggestion;

/// Each keyword, and the variable that stands in for it.
const KEYWORDS: [(&str, &str); 50] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    // These are refused if they ask for something that the driver cannot do.
    ("gssencmode", "PGGSSENCMODE"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
    ("oauth_issuer", ""),
    ("oauth_client_id", ""),
    ("oauth_client_secret", ""),
    ("oauth_scope", ""),
    // These have no effect here, and no bearing on safety. Sessions have names of our own, and speak UTF-8.
    ("application_name", ""),
    ("fallback_application_name", ""),
    ("client_encoding", ""),
    ("max_protocol_version", ""),
    ("sslcompression", ""),
    ("sslkeylogfile", ""),
    ("krbsrvname", ""),
    ("gsslib", ""),
    ("gssdelegation", ""),
];

/// Where Debian's and Ubuntu's libpq looks.
const SYSTEM_FOLDER: &str = "/etc/postgresql-common";

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.iter().any(|(keyword, _)| *keyword == word)
}

/// No error quotes a value, which may be a stray part of a password.
pub struct Options {
    values: HashMap<String, OsString>,
    home: Option<PathBuf>,
}

impl Options {
    pub fn gather(
        uri: Uri,
        variable: &dyn Fn(&str) -> Option<OsString>,
        home: Option<PathBuf>,
    ) -> Result<Self, String> {
        if let Some(position) = uri.options.iter().position(|(keyword, _)| !is_keyword(keyword)) {
            let keyword = &uri.options[position].0;
            let hint = suggestion(keyword, KEYWORDS.map(|(keyword, _)| keyword));
            return Err(match position >= uri.first_in_doubt {
                true => format!("it has an unknown option, which may be a part of the password ({ADVICE}){hint}"),
                false => format!("it has the unknown option {keyword:?}{hint}"),
            });
        }
        let mut options = Self { values: uri.options.into_iter().collect(), home };
        if let Some(service) = options.values.get("service").cloned().or_else(|| variable("PGSERVICE")) {
            let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| options.in_home(".pg_service.conf"));
            let system =
                PathBuf::from(variable("PGSYSCONFDIR").unwrap_or(SYSTEM_FOLDER.into())).join("pg_service.conf");
            let files = own.into_iter().filter(|file| variable("PGSERVICEFILE").is_some() || file.exists());
            options.fill(super::service::find(
                &service,
                files.chain(Some(system).filter(|file| file.exists())),
                is_keyword,
            )?);
        }
        let named = KEYWORDS.into_iter().filter(|(_, name)| !name.is_empty());
        options.fill(named.filter_map(|(keyword, name)| Some((keyword.into(), variable(name)?))));
        let requires_tls = variable("PGREQUIRESSL").is_some_and(|value| value.as_encoded_bytes().starts_with(b"1"));
        options.fill(requires_tls.then(|| ("sslmode".into(), "require".into())));
        Ok(options)
    }

    fn fill(&mut self, defaults: impl IntoIterator<Item = (String, OsString)>) {
        for (keyword, value) in defaults {
            self.values.entry(keyword).or_insert(value);
        }
    }

    /// An empty value counts as none, though it has kept a variable from applying.
    pub fn get(&self, keyword: &str) -> Option<&OsStr> {
        self.values.get(keyword).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, keyword: &str) -> Result<Option<&str>, String> {
        self.get(keyword)
            .map(|value| value.to_str().ok_or_else(|| format!("{} is not UTF-8", name(keyword))))
            .transpose()
    }

    pub fn number<T: FromStr>(&self, keyword: &str) -> Result<Option<T>, String> {
        let parse = |text: &str| text.trim().parse().map_err(|_| format!("{} must be a whole number", name(keyword)));
        self.text(keyword)?.map(parse).transpose()
    }

    /// What one of a few words means. Here an empty value is an error, since it may be a variable that was not filled in.
    pub fn choice<T: Copy>(&self, keyword: &str, meanings: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.values.get(keyword) else { return Ok(None) };
        let meaning = meanings.iter().find(|(word, _)| value == word).map(|(_, meaning)| Some(*meaning));
        meaning.ok_or_else(|| {
            let words: Vec<&str> = meanings.iter().map(|(word, _)| *word).collect();
            format!("{} can only be {}", name(keyword), words.join(" or "))
        })
    }

    pub fn path(&self, keyword: &str) -> Option<PathBuf> {
        self.get(keyword).map(PathBuf::from)
    }

    pub fn in_home(&self, file: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(file))
    }
}

/// A keyword as an error names it: with its variable, since the value may come from there.
pub fn name(keyword: &str) -> String {
    match KEYWORDS.iter().find(|(known, variable)| *known == keyword && !variable.is_empty()) {
        Some((_, variable)) => format!("{keyword} (or {variable})"),
        None => keyword.into(),
    }
}
