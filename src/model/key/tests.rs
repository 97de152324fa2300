mod fuzz;

use base64::prelude::{BASE64_STANDARD, Engine};
use pgp::composed::{Deserializable, SignedPublicKey};

use super::{PublicKey, Signature, Unsupported, Verdict};
use crate::tree::testing::{signature_fixture as fixture, ssh_signed};

/// 2024-01-10. The fixtures that expire do so on 2024-01-31.
const EARLY: i64 = 1_704_844_800;
const LATE: i64 = EARLY + 365 * 86_400;

fn key(name: &str) -> PublicKey {
    fixture(&format!("{name}.asc")).parse().unwrap()
}

fn signature(name: &str) -> Signature {
    Signature::new(fixture(&format!("{name}.sig")).into(), fixture("message.txt").into())
}

#[track_caller]
fn assert_rejected(verdict: Verdict, expected: &str) {
    assert!(matches!(&verdict, Verdict::Rejected(reason) if reason.contains(expected)), "{verdict:?}");
}

#[test]
fn an_openpgp_signature_is_valid_for_its_own_key_and_data_only() {
    for name in ["ed25519", "rsa", "subkey"] {
        assert_eq!(signature(name).check(&key(name), LATE), Verdict::Valid, "{name}");
        assert_eq!(signature(name).check(&key("expired"), EARLY), Verdict::OtherKey);
        assert_eq!(signature(name).key_hint(), format!("OpenPGP key {}", key(name).fingerprints().last().unwrap()));
        let tampered = Signature::new(fixture(&format!("{name}.sig")).into(), b"Something else\n".into());
        assert_rejected(tampered.check(&key(name), LATE), "does not match");
    }
    assert_eq!(key("subkey").fingerprints().len(), 2);
}

#[test]
fn expiry_is_judged_at_the_time_of_the_check() {
    for name in ["expired", "expired-subkey", "expired-primary"] {
        assert_eq!(signature(name).check(&key(name), EARLY), Verdict::Valid, "{name}");
        assert_rejected(signature(name).check(&key(name), LATE), "expired at 2024-01-31");
    }
    assert_eq!(signature("expired").check(&key("extended"), LATE), Verdict::Valid);
    assert_eq!(signature("short-lived").check(&key("ed25519"), EARLY), Verdict::Valid);
    assert_rejected(signature("short-lived").check(&key("ed25519"), LATE), "signature has expired");
}

#[test]
fn revoked_keys_weak_hashes_and_subkeys_for_other_uses_are_rejected() {
    assert_rejected(signature("revoked").check(&key("revoked"), EARLY), "the key is revoked");
    assert_rejected(signature("revoked-subkey").check(&key("revoked-subkey"), EARLY), "the subkey is revoked");
    assert_rejected(signature("sha1").check(&key("rsa"), EARLY), "weak hash");
    assert_rejected(signature("subkey").check(&key("authentication-subkey"), EARLY), "not meant for signing");
}

#[test]
fn a_subkey_counts_only_when_it_and_its_primary_key_have_signed_each_other() {
    let read = |name| SignedPublicKey::from_string(&fixture(name)).unwrap().0;
    let check = |key: SignedPublicKey| {
        signature("subkey").check(&key.to_armored_string(Default::default()).unwrap().parse().unwrap(), EARLY)
    };
    let grafted = SignedPublicKey { public_subkeys: read("subkey.asc").public_subkeys, ..read("ed25519.asc") };
    assert_rejected(check(grafted), "not bound");

    let mut one_sided = read("subkey.asc");
    while one_sided.public_subkeys[0].signatures[0].unhashed_subpacket_remove(0).is_ok() {}
    assert_rejected(check(one_sided), "back-signature");
}

#[test]
fn indented_armor_with_crlf_has_the_same_normal_form() {
    let indented: String = fixture("subkey.asc").lines().map(|line| format!("    {line}\r\n")).collect();
    let normal = indented.parse::<PublicKey>().unwrap().to_string();
    assert_eq!(normal, fixture("subkey.asc").trim());
    assert_eq!(normal.parse::<PublicKey>().unwrap().to_string(), normal);
}

#[test]
fn an_ssh_signature_is_valid_for_its_own_key_and_data_only() {
    let stranger: PublicKey = ssh_signed("ed25519", "git")[1].parse().unwrap();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let [_, public, armored] = ssh_signed(kind, "git");
        let signer: PublicKey = public.parse().unwrap();
        let signature = Signature::new(armored.clone().into(), b"data".into());
        assert_eq!(signature.check(&signer, LATE), Verdict::Valid, "{kind}");
        assert_eq!(signature.check(&stranger, LATE), Verdict::OtherKey);
        assert_eq!(signature.check(&key("rsa"), LATE), Verdict::OtherKey);
        assert_eq!(signature.key_hint(), format!("SSH key {}", signer.fingerprints()[0]));
        assert_rejected(Signature::new(armored.into(), b"other".into()).check(&signer, LATE), "does not match");
        let renamed: PublicKey = public.replace(" laptop", " another comment").parse().unwrap();
        assert_eq!(renamed.fingerprints(), signer.fingerprints());
    }
}

#[test]
fn an_ssh_signature_for_another_purpose_is_rejected() {
    let [_, public, armored] = ssh_signed("ed25519", "file");
    assert_rejected(Signature::new(armored.into(), b"data".into()).check(&public.parse().unwrap(), LATE), "namespace");
}

#[test]
fn mistakes_in_a_key_are_named() {
    let [private, public, _] = ssh_signed("ed25519", "git");
    let armor = fixture("ed25519.asc");
    for (text, expected) in [
        (private, "private key"),
        (armor.replace("PUBLIC", "PRIVATE"), "private key"),
        (public.repeat(2), "more than one"),
        (public.replace('\n', " ").repeat(2), "more than one"),
        (armor.repeat(2), "more than one"),
        (fixture("two-keys.asc"), "more than one"),
        (armor.replace('\n', " "), "YAML block"),
        (public[..40].to_owned(), "not a public key"),
        (String::new(), "not a public key"),
    ] {
        let error = text.parse::<PublicKey>().unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_key_that_cannot_be_checked_still_loads_from_a_store_and_names_its_kind() {
    let stored: PublicKey = serde_json::from_value(fixture("brainpool.asc").into()).unwrap();
    assert!(matches!(stored.unsupported(), Some(Unsupported::Key(problem)) if problem.contains("Brainpool")));
    assert_rejected(signature("brainpool").check(&stored, EARLY), "brainpoolP256r1");
    assert!(key("subkey").unsupported().is_none());
}

#[test]
fn a_kind_of_key_that_cannot_be_parsed_is_named() {
    let long_rsa = [&[4, 0, 0, 0, 0, 1, 0x40, 0][..], &[0xff; 2048], &[0, 17, 1, 0, 1]].concat();
    let version_5 = [&[5, 0, 0, 0, 0, 22, 0, 0, 0, 63, 3, 0x2b, 0x65, 0x71, 1, 0xc8][..], &[0xff; 57]].concat();
    for (body, kind) in [(long_rsa, "more than 8192 bits of RSA"), (version_5, "version 5")] {
        let packet = BASE64_STANDARD.encode([&[0x99][..], &(body.len() as u16).to_be_bytes(), &body].concat());
        let armor = format!("-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{packet}\n-----END PGP PUBLIC KEY BLOCK-----");
        let error = armor.parse::<PublicKey>().unwrap_err();
        assert!(error.contains(kind), "{error}");
    }
}

#[test]
fn an_unreadable_signature_belongs_to_no_key() {
    for (armored, hint) in [
        (&fixture("rsa.sig")[..100], "unreadable OpenPGP"),
        ("-----BEGIN SSH SIGNATURE-----\n!", "unreadable SSH"),
        ("-----BEGIN SIGNED MESSAGE-----", "neither"),
    ] {
        let signature = Signature::new(armored.into(), Vec::new());
        assert!(signature.key_hint().contains(hint), "{}", signature.key_hint());
        assert_eq!(signature.check(&key("rsa"), EARLY), Verdict::OtherKey);
    }
}
