//! OpenPGP keys. The `pgp` crate does the mathematics, and leaves expiry, revocation and subkey binding to us.

use std::io::{BufReader, Read};
use std::sync::OnceLock;

use pgp::armor::Dearmor;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{PacketHeader, Signature, SignatureType, SubpacketData};
use pgp::types::{EcdsaPublicParams, EddsaLegacyPublicParams, Fingerprint, KeyDetails, KeyId, PublicParams, Tag};

use super::{MISMATCH, SEVERAL_KEYS, Unsupported};

#[derive(Debug)]
pub struct Certificate {
    key: SignedPublicKey,
    /// The primary key, then the subkeys.
    signers: Vec<Signer>,
}

#[derive(Debug)]
struct Signer {
    fingerprint: Fingerprint,
    id: KeyId,
    /// Worked out on first use, because checking self-signatures is slow and most keys sign nothing in a sync.
    standing: OnceLock<Standing>,
}

/// The Unix time until which a key may sign, or why it never may.
type Standing = Result<i64, &'static str>;

const NEVER: i64 = i64::MAX;

impl Certificate {
    pub fn parse(text: &str) -> Result<Certificate, String> {
        const UNREADABLE: &str = "this OpenPGP key cannot be read; give the whole output of `gpg --armor --export`, \
                                  in a YAML block (`|`) so that its lines are kept";
        if text.matches("-----BEGIN PGP").count() > 1 {
            return Err(SEVERAL_KEYS.into());
        }
        if !text.starts_with("-----BEGIN PGP") || !text.ends_with("-----END PGP PUBLIC KEY BLOCK-----") {
            return Err(UNREADABLE.into());
        }
        let (mut keys, _) = SignedPublicKey::from_string_many(text).map_err(|_| UNREADABLE)?;
        let unreadable = || unparsable_kind(text).map_or(UNREADABLE.into(), |kind| unsupported("key", &kind));
        let key = keys.next().and_then(Result::ok).ok_or_else(unreadable)?;
        if let Some(second) = keys.next() {
            return Err(if second.is_ok() { SEVERAL_KEYS } else { UNREADABLE }.into());
        }
        let subkeys = key.public_subkeys.iter().map(|subkey| Signer::new(&subkey.key));
        let signers = std::iter::once(Signer::new(&key.primary_key)).chain(subkeys).collect();
        Ok(Certificate { key, signers })
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.signers.iter().map(|signer| hex::encode_upper(signer.fingerprint.as_bytes())).collect()
    }

    pub fn unsupported(&self) -> Option<Unsupported> {
        if let Some(kind) = unverifiable_kind(&self.key.primary_key) {
            return Some(Unsupported::Key(unsupported("key", &kind)));
        }
        // A subkey for encryption may be of any kind.
        let signing = self.key.public_subkeys.iter().filter(|it| it.signatures.iter().any(|it| it.key_flags().sign()));
        let kind = signing.filter_map(|subkey| unverifiable_kind(&subkey.key)).next()?;
        Some(Unsupported::Subkey(unsupported("signing subkey", &kind)))
    }

    /// `None` if the signature is by another key.
    pub fn check(&self, signature: &Signature, data: &[u8], now: i64) -> Option<Result<(), String>> {
        let (index, signer) = self.signers.iter().enumerate().find(|(_, signer)| signer.is_issuer_of(signature))?;
        let subkey = index.checked_sub(1).and_then(|index| self.key.public_subkeys.get(index));
        Some(self.verify(signer, subkey, signature, data, now))
    }

    fn verify(
        &self,
        signer: &Signer,
        subkey: Option<&SignedPublicSubKey>,
        signature: &Signature,
        data: &[u8],
        now: i64,
    ) -> Result<(), String> {
        let kind = unverifiable_kind(&self.key.primary_key).or_else(|| unverifiable_kind(&subkey?.key));
        if let Some(kind) = kind {
            return Err(unsupported("key", &kind));
        }
        // The other types cover keys or nothing, and not the data that they are checked against.
        if !matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text)) {
            return Err(MISMATCH.into());
        }
        if let Some(hash @ (HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)) = signature.hash_alg()
        {
            return Err(format!("the signature uses the weak hash {hash}; sign with SHA-256 or better"));
        }
        let expiry = (*signer.standing.get_or_init(|| standing(&self.key, subkey)))?;
        if expiry <= now {
            let date = jiff::Timestamp::from_second(expiry).map_or_else(|_| expiry.to_string(), |it| it.to_string());
            return Err(format!("the key expired at {date}; extend it, and export it again into the principal's keys"));
        }
        if signature_expiry(signature) <= now {
            return Err("the signature has expired".into());
        }
        let verified = match subkey {
            Some(subkey) => signature.verify(&subkey.key, data),
            None => signature.verify(&self.key.primary_key, data),
        };
        verified.map_err(|_| MISMATCH.into())
    }
}

impl Signer {
    fn new(key: &impl KeyDetails) -> Signer {
        Signer { fingerprint: key.fingerprint(), id: key.legacy_key_id(), standing: OnceLock::new() }
    }

    /// Short ids can be made to collide, so they count only where there is no fingerprint.
    fn is_issuer_of(&self, signature: &Signature) -> bool {
        match signature.issuer_fingerprint().first() {
            Some(fingerprint) => **fingerprint == self.fingerprint,
            None => signature.issuer_key_id().first() == Some(&&self.id),
        }
    }
}

fn unsupported(what: &str, kind: &str) -> String {
    format!("this OpenPGP {what} uses {kind}, which is not supported; use Ed25519, RSA, or ECDSA on a NIST curve")
}

/// What makes a key one whose signatures the `pgp` crate cannot check.
fn unverifiable_kind(key: &impl KeyDetails) -> Option<String> {
    match key.public_params() {
        PublicParams::ECDSA(EcdsaPublicParams::Unsupported { curve, .. })
        | PublicParams::EdDSALegacy(EddsaLegacyPublicParams::Unsupported { curve, .. }) => Some(match curve.name() {
            name if name.starts_with("brainpool") => format!("the Brainpool curve {name}"),
            _ => format!("the curve with the OID {}", curve.oid_str()),
        }),
        PublicParams::Elgamal(_) => Some("Elgamal".into()),
        PublicParams::Unknown { .. } => Some(format!("the algorithm number {}", u8::from(key.algorithm()))),
        _ => None,
    }
}

/// What makes a key one that the `pgp` crate passes over, as told by the start of its first packet (RFC 9580, 5.5.2).
fn unparsable_kind(armored: &str) -> Option<String> {
    const RSA: u8 = 1;
    const MAX_RSA_BITS: u16 = 8192;
    let (mut packets, mut start) = (BufReader::new(Dearmor::new(armored.as_bytes())), [0; 8]);
    PacketHeader::try_from_reader(&mut packets).ok().filter(|header| header.tag() == Tag::PublicKey)?;
    packets.read_exact(&mut start).ok()?;
    match start {
        [5, ..] => Some("the version 5 format (GnuPG's for Ed448)".into()),
        [version @ 7..=u8::MAX, ..] => Some(format!("the version {version} format")),
        [4, _, _, _, _, RSA, high, low] if u16::from_be_bytes([high, low]) > MAX_RSA_BITS => {
            Some(format!("more than {MAX_RSA_BITS} bits of RSA"))
        }
        _ => None,
    }
}

/// Revocations count without being verified: one by a designated revoker could not be, and refusing is the safe side.
fn standing(key: &SignedPublicKey, subkey: Option<&SignedPublicSubKey>) -> Standing {
    if !key.details.revocation_signatures.is_empty() {
        return Err("the key is revoked");
    }
    let primary = &key.primary_key;
    let direct = newest(key.details.direct_signatures.iter().filter(|it| it.verify_key(primary).is_ok()));
    let certification = newest(key.details.users.iter().filter_map(|user| {
        let own = user.signatures.iter().filter(|it| it.verify_certification(primary, Tag::UserId, &user.id).is_ok());
        newest(own).filter(|it| it.typ() != Some(SignatureType::CertRevocation))
    }));
    let self_signatures = || direct.into_iter().chain(certification);
    let expiry =
        self_signatures().map(|it| key_expiry(primary, it)).min().ok_or("the key has no valid self-signature")?;
    match subkey {
        Some(subkey) => Ok(expiry.min(subkey_standing(key, subkey)?)),
        // Keys from before there were flags may do anything.
        None if self_signatures().find(|it| has_flags(it)).is_none_or(|it| it.key_flags().sign()) => Ok(expiry),
        None => Err("the key is not meant for signing"),
    }
}

fn subkey_standing(key: &SignedPublicKey, subkey: &SignedPublicSubKey) -> Standing {
    if subkey.signatures.iter().any(|it| it.typ() == Some(SignatureType::SubkeyRevocation)) {
        return Err("the subkey is revoked");
    }
    let bindings =
        subkey.signatures.iter().filter(|it| it.verify_subkey_binding(&key.primary_key, &subkey.key).is_ok());
    let binding = newest(bindings).ok_or("the subkey is not bound to its primary key")?;
    if !binding.key_flags().sign() {
        return Err("the subkey is not meant for signing");
    }
    // Without this, anyone could attach another's subkey to their own key and claim its commits.
    binding
        .embedded_signature()
        .filter(|back| back.verify_primary_key_binding(&subkey.key, &key.primary_key).is_ok())
        .ok_or("the subkey has no valid back-signature")?;
    Ok(key_expiry(&subkey.key, binding))
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()))
}

fn has_flags(signature: &Signature) -> bool {
    let mut subpackets = signature.config().into_iter().flat_map(|config| config.hashed_subpackets());
    subpackets.any(|subpacket| matches!(subpacket.data, SubpacketData::KeyFlags(_)))
}

fn key_expiry(key: &impl KeyDetails, binding: &Signature) -> i64 {
    let lifetime = binding.key_expiration_time().and_then(|lifetime| lifetime.as_secs());
    end_of(key.created_at().as_secs(), lifetime).min(signature_expiry(binding))
}

fn signature_expiry(signature: &Signature) -> i64 {
    let lifetime = signature.signature_expiration_time().and_then(|lifetime| lifetime.as_secs());
    end_of(signature.created().map_or(0, |time| time.as_secs()), lifetime)
}

fn end_of(start: u32, lifetime: Option<u32>) -> i64 {
    lifetime.map_or(NEVER, |seconds| i64::from(start) + i64::from(seconds))
}

/// Like Git, refuses a block with several signatures: a commit has one signer.
pub fn parse_signature(armored: &[u8]) -> Option<Signature> {
    let (mut signatures, _) = DetachedSignature::from_armor_many(armored).ok()?;
    let first = signatures.next()?.ok()?;
    signatures.next().is_none().then_some(first.signature)
}

pub fn key_hint(signature: &Signature) -> String {
    let fingerprint = signature.issuer_fingerprint().first().map(|it| hex::encode_upper(it.as_bytes()));
    let issuer = fingerprint.or_else(|| signature.issuer_key_id().first().map(hex::encode_upper));
    issuer.map_or_else(|| "an OpenPGP signature that names no key".into(), |issuer| format!("OpenPGP key {issuer}"))
}
