use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use super::*;
use crate::base::testing::{fuzz, fuzz_bytes, parse};

/// A key, and its signature of `message.txt`.
fn pairs() -> [(String, String); 3] {
    let ssh = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
    let signature = ssh.sign("git", HashAlg::Sha512, fixture("message.txt").as_bytes()).unwrap();
    let openpgp = |name| (fixture(&format!("{name}.asc")), fixture(&format!("{name}.sig")));
    let ssh = (ssh.public_key().to_openssh().unwrap() + " laptop", signature.to_pem(LineEnding::LF).unwrap());
    [ssh, openpgp("ed25519"), openpgp("subkey")]
}

/// Changes the text, and then the bytes under its armor, which a change of the text seldom gets through to.
fn fuzz_armored(cases: u64, armored: &str, mut accepts: impl FnMut(&str) -> bool) {
    fuzz(cases, &[armored], &mut accepts);
    let lines = Vec::from_iter(armored.lines());
    let [begin, inside @ .., end] = &lines[..] else { return };
    let bytes = BASE64_STANDARD.decode(String::from_iter(inside.iter().copied().filter(|it| !it.starts_with('='))));
    let (width, gap) = if begin.contains("PGP") { (64, "\n") } else { (70, "") };
    fuzz_bytes(cases, &[bytes.unwrap()], |bytes| {
        let text = BASE64_STANDARD.encode(bytes);
        let lines = Vec::from_iter(text.as_bytes().chunks(width).map(String::from_utf8_lossy));
        accepts(&format!("{begin}\n{gap}{}\n{end}\n", lines.join("\n")))
    });
}

#[test]
fn keys() {
    for (key, signature) in pairs() {
        let signature = Signature::new(signature.into(), fixture("message.txt").into());
        let genuine: PublicKey = key.parse().unwrap();
        fuzz_armored(300, &key, |text| {
            let Some(key) = parse::<PublicKey>(text) else { return false };
            let is_its_own = key.fingerprints().starts_with(genuine.fingerprints());
            assert!(is_its_own || signature.check(&key, EARLY) != Verdict::Valid);
            key.unsupported().is_none()
        });
    }
}

#[test]
fn signatures() {
    for (key, signature) in pairs() {
        let key: PublicKey = key.parse().unwrap();
        fuzz_armored(300, &signature, |text| {
            let signature = Signature::new(text.into(), b"another message".into());
            assert_ne!(signature.check(&key, EARLY), Verdict::Valid);
            !signature.key_hint().contains("unreadable") && !signature.key_hint().contains("neither")
        });
    }
}
