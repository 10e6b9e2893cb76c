//! Transparency formats: the RFC 6962 tree and C2SP notes, checkpoints and proofs.

mod checkpoint;
mod hash;
mod inclusion;
mod key;
mod note;
pub mod tree;
#[cfg(test)]
mod vectors;

pub use checkpoint::{Checkpoint, SignedCheckpoint};
pub use hash::Hash;
pub use inclusion::InclusionProof;
pub use key::{KeyUse, SigningKey, VerifierKey};
pub use note::Note;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub fn to_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

/// A decimal with no sign and no leading zero, as the C2SP formats require.
pub fn parse_decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

/// Fills an array from the operating system's generator.
pub fn random<const N: usize>() -> crate::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| crate::Error::io(format!("no source of randomness: {cause}")))?;
    Ok(bytes)
}
