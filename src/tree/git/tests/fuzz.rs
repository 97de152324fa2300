use std::fs;

use serde_json::json;
use ssh_key::PublicKey;
use ssh_key::known_hosts::Entry;
use ssh_key::private::Ed25519Keypair;
use url::Url;

use crate::base::testing::fuzz;
use crate::config::{self, Files};
use crate::model::{Limits, Tree};
use crate::tree::git::address::{Address, Transport};
use crate::tree::git::known_hosts::install;

#[test]
fn an_address_keeps_its_host_and_loses_its_password() {
    let samples =
        ["https://me:hunter@git.example:8443/a.git?x#y", "ssh://git:hunter@[::1]:2222/a/", "http://me:hunter@h"];
    fuzz(4000, &samples, |text| {
        let address = Address::parse(text);
        let (Ok(url), Some((host, _))) = (Url::parse(text), address.server()) else { return false };
        if ["https://", "http://", "ssh://"].iter().any(|scheme| text.starts_with(scheme)) {
            let has_password =
                url.password().is_some_and(|it| it.contains("hunter")) && text.matches("hunter").count() == 1;
            assert!(!has_password || !address.url.contains("hunter"), "{}", address.url);
            // Otherwise what a URL takes for its host may be a part of the password.
            if text.matches('@').count() == 1 && !text.split('@').next().unwrap().contains(['?', '#', '\\']) {
                assert_eq!(url.host_str().unwrap_or_default().trim_matches(['[', ']']), host);
            }
        }
        true
    });
}

#[test]
fn no_tree_reads_the_disk_without_saying_so() {
    fuzz(1000, &["git@git.example:a.git", "[git@h:22]:a", "u:p@h/a", "ssh://h/a", "file:///a", "./a:b"], |text| {
        let declared = json!({"git": text, "principal": "p"});
        let is_local = Address::parse(text).transport == Transport::Local;
        if is_local && !serde_json::from_value::<Tree>(declared.clone()).unwrap().reads_local_repository() {
            let file = json!({"trees": {"t": declared}}).to_string();
            let loaded = config::load(&Files::from([("a.yaml".into(), file.as_bytes().into())]), &Limits::default());
            assert!(loaded.diagnostics.errors.iter().any(|error| !error.message.contains("\"p\"")));
        }
        !is_local
    });
}

#[test]
fn known_hosts() {
    let [good, revoked] =
        [1, 2].map(|seed| PublicKey::from(Ed25519Keypair::from_seed(&[seed; 32]).public).to_openssh().unwrap());
    let hashed = "|1|JfKTdBh7rNbXkVAQCRp4OQoPfmI=|USECr3SWf1JUPsms5AqfD5QfxkM=";
    let samples =
        [format!("*.example,!a?.* {good} note\ngit.example {revoked}"), format!("{hashed} {good}\n{hashed} {revoked}")];
    let (home, address) = (tempfile::tempdir().unwrap(), Address::parse("ssh://git.example:2222/a"));
    let (file, installed) = (home.path().join("given"), home.path().join(".ssh/known_hosts"));
    fuzz(150, &samples, |text| {
        fs::write(&file, format!("{text}\n@revoked * {revoked}\n")).unwrap();
        install(&file, &address, home.path()).unwrap();
        let trusted = fs::read_to_string(&installed).unwrap();
        for line in trusted.lines() {
            assert!(line.starts_with("[git.example]:2222 ") || line.starts_with("|1|"), "{line}");
            assert!(!line.parse::<Entry>().unwrap().public_key().to_openssh().unwrap().starts_with(&revoked));
        }
        trusted.contains(&good)
    });
}
