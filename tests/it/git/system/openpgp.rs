//! Commits that the real `gpg` has signed.

use crate::git::repository::*;
use crate::support::assert_has;

/// The keyring in the site's home folder. Its agent is ended when it is dropped.
struct Keyring<'a>(&'a Repository);

impl Keyring<'_> {
    fn gpg(&self, arguments: &str) -> String {
        let common = ["--batch", "--pinentry-mode", "loopback", "--passphrase", ""];
        self.0.tool("gpg", &common.into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
    }

    /// Gives the fingerprint.
    fn generate(&self, usage_and_lifetime: &str) -> String {
        let status = self.gpg(&format!("--status-fd 1 --quick-generate-key release ed25519 {usage_and_lifetime}"));
        status.lines().find(|line| line.contains("KEY_CREATED")).unwrap().split(' ').nth(3).unwrap().into()
    }

    /// An admin's commit that gives the principal `release` the key as it now stands.
    fn publish(&self) -> String {
        let key = self.gpg("--armor --export");
        let principal = format!("principals: {{ release: {{ type: user, roles: [operator], keys: [{key:?}] }} }}");
        self.0.commit("lead", &[("release.yaml", &principal)])
    }

    fn commit(&self, file: (&str, &str)) -> String {
        self.0.stage(&[file]);
        self.0.make(UNSIGNED, "commit --gpg-sign=release -m change")
    }
}

impl Drop for Keyring<'_> {
    fn drop(&mut self) {
        self.0.tool("gpgconf", &["--kill", "all"]);
    }
}

#[test]
fn a_signing_subkey_counts_once_the_principals_key_has_it() {
    let repo = Repository::new();
    let (daemon, keyring) = (repo.follow(), Keyring(&repo));
    let primary = keyring.generate("cert never");
    applies(&daemon, &keyring.publish());
    keyring.gpg(&format!("--quick-add-key {primary} rsa2048 sign never"));
    keyring.commit(WORKFLOW);
    refuses(&daemon, &["no principal has the signer's key: OpenPGP key"]);

    repo.git("reset --hard HEAD~");
    keyring.publish();
    assert_eq!(applies(&daemon, &keyring.commit(WORKFLOW))["applied"]["by"], "lead, release");
    keyring.commit(HOOK);
    refuses(&daemon, &["judged as release", GRANT]);
}

#[test]
fn an_expired_key_cannot_be_used_by_setting_the_clock_back() {
    let repo = Repository::new();
    let (daemon, keyring) = (repo.follow(), Keyring(&repo));
    repo.write(".gnupg/gpg.conf", "faked-system-time 20240101T000000!");
    let key = keyring.generate("sign 30d");
    applies(&daemon, &keyring.publish());
    keyring.commit(WORKFLOW);
    refuses(&daemon, &["a key of release", "expired at 2024-01-31"]);

    repo.git("reset --hard HEAD~");
    repo.write(".gnupg/gpg.conf", "");
    keyring.gpg(&format!("--quick-set-expire {key} 1y"));
    keyring.publish();
    applies(&daemon, &keyring.commit(WORKFLOW));
}

#[test]
fn a_revoked_key_counts_for_nothing_from_the_commit_that_says_so() {
    let repo = Repository::new();
    let (daemon, keyring) = (repo.follow(), Keyring(&repo));
    let key = keyring.generate("sign never");
    keyring.publish();
    applies(&daemon, &keyring.commit(WORKFLOW));

    // Whoever stole the key has a keyring from before the revocation.
    repo.write("stolen", std::fs::read(repo.path(".gnupg/pubring.kbx")).unwrap());
    repo.write("revocation", repo.read(&format!(".gnupg/openpgp-revocs.d/{key}.rev")).replace(":-----", "-----"));
    keyring.gpg("--import revocation");
    keyring.publish();
    std::fs::rename(repo.path("stolen"), repo.path(".gnupg/pubring.kbx")).unwrap();
    std::fs::remove_file(repo.path(".gnupg/trustdb.gpg")).unwrap();
    keyring.commit(EDITED);
    refuses(&daemon, &["a key of release: the key is revoked"]);
}

#[test]
fn a_brainpool_key_is_named_where_it_is_declared() {
    let repo = Repository::new();
    let (daemon, keyring) = (repo.follow(), Keyring(&repo));
    keyring.gpg("--quick-generate-key release brainpoolP256r1 sign never");
    keyring.publish();
    ends(&daemon, "invalid", &["this OpenPGP key uses the Brainpool curve brainpoolP256r1, which is not supported"]);
    assert_has(repo.fails(1, &["validate", "repo"]), "release.yaml:1");
}

#[test]
fn a_brainpool_subkey_matters_only_if_it_signs() {
    let repo = Repository::new();
    let (daemon, keyring) = (repo.follow(), Keyring(&repo));
    let primary = keyring.generate("sign never");
    keyring.gpg(&format!("--quick-add-key {primary} brainpoolP256r1 encr never"));
    keyring.publish();
    assert_has(repo.ok(&["validate", "repo"]), "0 warnings");
    applies(&daemon, &keyring.commit(WORKFLOW));

    keyring.gpg(&format!("--quick-add-key {primary} brainpoolP384r1/ecdsa sign never"));
    applies(&daemon, &keyring.publish());
    assert_has(repo.run(&["validate", "repo"]).exits(0).stderr, "signing subkey uses the Brainpool curve");
    keyring.commit(EDITED);
    refuses(&daemon, &["a key of release", "brainpoolP384r1, which is not supported"]);
}
