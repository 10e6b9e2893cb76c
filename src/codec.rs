//! The binary encoding of events and indexes, as `docs/format.md` defines it.

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// No stated length may make the decoder allocate more than this.
const DECODE_LIMIT: usize = 128 << 20;

fn config() -> impl Config {
    config::standard().with_limit::<DECODE_LIMIT>()
}

pub fn encode_into(out: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, out, config())
        .expect("stored types encode, and memory takes every write");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(&mut out, value);
    out
}

/// Decodes a value from the start of `bytes`, and gives the rest.
pub fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, config()).ok()?;
    Some((value, &bytes[used..]))
}

/// Decodes a value that fills `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    decode_prefix(bytes).and_then(|(value, rest)| rest.is_empty().then_some(value))
}
