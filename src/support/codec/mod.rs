//! The binary encoding of events and indexes, as `docs/format.md` defines it.

mod decoder;
mod variants;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::decoder::DecodeError;
use self::decoder::Decoder;
pub use self::variants::count_variants;

pub fn encode_into(out: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, out, bincode::config::standard())
        .expect("stored types encode, and memory takes every write");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(&mut out, value);
    out
}

/// Decodes a value from the start of `bytes`, and gives the rest.
pub fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let mut decoder = Decoder(bytes);
    Some((T::deserialize(&mut decoder).ok()?, decoder.0))
}

/// Decodes a value that fills `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    try_decode(bytes).ok()
}

/// As [`decode`], with the cause of a failure.
pub fn try_decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut decoder = Decoder(bytes);
    let value = T::deserialize(&mut decoder)?;
    if decoder.0.is_empty() { Ok(value) } else { Err(DecodeError::Malformed) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    type Sample =
        (u8, u32, u64, i64, bool, Option<String>, Vec<Result<u64, ()>>, BTreeMap<u64, [u8; 2]>);

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn what_bincode_writes_reads_back_and_nothing_shorter_does(mut sample: Sample, shift in 0..64_u32) {
            sample.2 >>= shift;
            sample.3 >>= shift;
            let bytes = encode(&sample);
            prop_assert_eq!(decode::<Sample>(&bytes[..bytes.len() - 1]), None);
            prop_assert_eq!(decode(&bytes), Some(sample));
        }
    }

    #[test]
    fn a_stated_length_allocates_nothing_that_is_not_there() {
        let huge = [253, 0, 0, 0, 0, 0, 0, 0, 64, b'a'];
        assert_eq!((decode::<String>(&huge), decode::<Vec<u64>>(&huge)), (None, None));
    }
}
