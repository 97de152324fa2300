//! The SSH host keys to trust.
//!
//! libgit2 checks host keys itself, and asks the server for a type of key that it knows, but only from
//! `.ssh/known_hosts` in its home folder. So it gets a home of its own, with what it can use of the chosen file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use regex::Regex;
use ssh_key::Algorithm;
use ssh_key::known_hosts::{Entry, HostPatterns, KnownHosts, Marker};

use super::Access;
use super::address::{Address, SSH_PORT};

pub fn file(access: &Access) -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_else(|| "~".into()).join(".ssh/known_hosts");
    access.known_hosts_file.clone().unwrap_or_else(default)
}

/// Fetches from other hosts may be about to read it, so it is written for those too, and replaced whole.
pub fn install(file: &Path, address: &Address, home: &Path) -> io::Result<()> {
    let read = |file: &Path| match fs::read(file) {
        // Nothing is trusted then, and the refusal shows the key that the server offered.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
    };
    let installed = home.join(".ssh/known_hosts");
    let (text, before) = (read(file)?, read(&installed)?);
    let others = before.lines().filter_map(|line| line.split(' ').next()).filter(|name| !name.starts_with('|'));
    let others = others.map(|name| {
        let with_port = name.strip_prefix('[').and_then(|rest| rest.rsplit_once("]:"));
        with_port.map_or((name.into(), SSH_PORT), |(host, port)| (host.into(), port.parse().unwrap_or(SSH_PORT)))
    });
    let servers = BTreeSet::from_iter(others.chain(address.server()));
    let lines: String = servers.iter().map(|(host, port)| trusted_lines(&text, host, *port)).collect();
    fs::create_dir_all(home.join(".ssh"))?;
    let draft = tempfile::NamedTempFile::new_in(home)?;
    fs::write(&draft, lines)?;
    Ok(draft.persist(installed).map(drop)?)
}

/// libssh2 knows neither wildcards nor `@revoked`, and gives up on the whole file at one line that it cannot parse.
fn trusted_lines(text: &str, host: &str, port: u16) -> String {
    let name = if port == SSH_PORT { host.to_owned() } else { format!("[{host}]:{port}") };
    let entries: Vec<Entry> = KnownHosts::new(text).flatten().collect();
    let revoked = entries.iter().filter(|entry| entry.marker() == Some(&Marker::Revoked));
    let revoked: Vec<_> = revoked.map(|entry| entry.public_key().key_data()).collect();
    let is_trusted = |entry: &&Entry| {
        let key = entry.public_key().key_data();
        let supported = matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. });
        supported && entry.marker().is_none() && !revoked.contains(&key)
    };
    let for_this_host = |entry: &Entry| match entry.host_patterns() {
        // As in OpenSSH, a key that is listed without a port is good for any.
        HostPatterns::Patterns(patterns) if covers(patterns, &name) || covers(patterns, host) => {
            Some(format!("{name} {}\n", entry.public_key().to_openssh().ok()?))
        }
        HostPatterns::Patterns(_) => None,
        HostPatterns::HashedName { .. } => Some(entry.to_string() + "\n"),
    };
    entries.iter().filter(is_trusted).filter_map(for_this_host).collect()
}

/// `*` and `?` are wildcards, and a pattern after `!` excludes a name whatever else matches it.
fn covers(patterns: &[String], name: &str) -> bool {
    let matches = |pattern: &str| {
        if !pattern.contains(['*', '?']) {
            return pattern.eq_ignore_ascii_case(name);
        }
        let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
        Regex::new(&format!("(?i)^{expression}$")).is_ok_and(|expression| expression.is_match(name))
    };
    patterns.iter().any(|pattern| matches(pattern))
        && !patterns.iter().any(|pattern| pattern.strip_prefix('!').is_some_and(matches))
}

#[cfg(test)]
mod tests {
    use super::trusted_lines;
    use crate::tree::testing::run;

    fn key() -> String {
        let folder = tempfile::tempdir().unwrap();
        run(folder.path(), "ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", "key"]);
        std::fs::read_to_string(folder.path().join("key.pub")).unwrap().trim().to_owned()
    }

    #[test]
    fn revoked_keys_authorities_comments_and_unreadable_lines_are_not_trusted() {
        let (good, revoked) = (key(), key());
        let text = format!(
            "junk\nc {revoked}\n@cert-authority c {good}\n#a,c {good}\n [c]:2222\t{good}\r\n@revoked\t*  {revoked}\n"
        );
        assert_eq!(trusted_lines(&text, "c", 2222), format!("[c]:2222 {good}\n"));
    }

    #[test]
    fn patterns_match_as_in_openssh() {
        let key = key();
        for (patterns, port, is_trusted) in [
            ("other,Git.Example", 22, true),
            ("*.example", 22, true),
            ("g?t.example", 22, true),
            ("[*.example]:2222", 2222, true),
            ("git.example", 2222, true),
            ("[git.example]:2222", 22, false),
            ("*.example,!git.*", 22, false),
            ("!other", 22, false),
            ("*.exampl", 22, false),
            ("g.t.*", 22, false),
        ] {
            let lines = trusted_lines(&format!("{patterns} {key}"), "git.example", port);
            assert_eq!(!lines.is_empty(), is_trusted, "{patterns}");
        }
    }
}
