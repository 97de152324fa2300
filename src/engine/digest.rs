//! What a run's keys and tokens are derived with. It is part of the store's format.

use sha2::{Digest, Sha256};

/// 128 bits that depend on every part.
pub(super) fn digest(parts: &[&str]) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_bytes());
        hasher.update([0]);
    }
    hasher.finalize()[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}
