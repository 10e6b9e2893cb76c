//! The version of the stored formats, and the first bytes by which their files are known.

use crate::Error;

/// The version of the stored formats that this crate writes. It reads no later one.
pub const FORMAT_VERSION: u64 = 1;

pub fn newer_format(version: u64) -> Error {
    Error::input(format!(
        "it is in format {version}, and this gateledger reads format {FORMAT_VERSION}"
    ))
    .with_hint("upgrade gateledger")
}

pub const BUNDLE_MAGIC: &str = "gateledger bundle ";

pub const EVIDENCE_MAGIC: &str = "gateledger evidence ";

/// Whether a file begins as a bundle or as evidence does.
pub fn is_bundle(start: &[u8]) -> bool {
    [BUNDLE_MAGIC, EVIDENCE_MAGIC].iter().any(|magic| start.starts_with(magic.as_bytes()))
}
