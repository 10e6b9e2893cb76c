//! A list of the pairs of trials that differ, small enough to hold millions.

use crate::ledger::Seq;
use crate::support::codec;

/// `scenario` and `group` are numbers of values in a [`super::Diff`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChangedPair {
    pub before: Seq,
    pub after: Seq,
    pub scenario: u32,
    pub group: u32,
    pub repeat: u32,
}

/// Pairs come mostly in order, so each is kept as its distance from the last, in about six bytes.
#[derive(Debug, Default)]
pub struct ChangedPairs {
    bytes: Vec<u8>,
    count: usize,
    last: ChangedPair,
}

impl ChangedPairs {
    pub fn push(&mut self, pair: ChangedPair) {
        let last = std::mem::replace(&mut self.last, pair);
        let before = pair.before.0.wrapping_sub(last.before.0).cast_signed();
        let after = pair.after.0.wrapping_sub(last.after.0).cast_signed();
        let scenario = i64::from(pair.scenario) - i64::from(last.scenario);
        codec::encode_into(&mut self.bytes, &(before, after, scenario, pair.group, pair.repeat));
        self.count += 1;
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ChangedPair> {
        let mut rest = &self.bytes[..];
        let mut pair = ChangedPair::default();
        (0..self.count).map(move |_| {
            let encoded: (i64, i64, i64, u32, u32);
            (encoded, rest) = codec::decode_prefix(rest).expect("`push` wrote it");
            let (before, after, scenario, group, repeat) = encoded;
            pair = ChangedPair {
                before: Seq(pair.before.0.wrapping_add_signed(before)),
                after: Seq(pair.after.0.wrapping_add_signed(after)),
                scenario: (i64::from(pair.scenario) + scenario) as u32,
                group,
                repeat,
            };
            pair
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn pairs_come_back_as_they_were_given(numbers: Vec<(u64, u64, u32, u32, u32)>) {
            let mut given = Vec::new();
            let mut list = ChangedPairs::default();
            for (before, after, scenario, group, repeat) in numbers {
                let pair =
                    ChangedPair { before: Seq(before), after: Seq(after), scenario, group, repeat };
                given.push(pair);
                list.push(pair);
            }
            prop_assert_eq!(Vec::from_iter(list.iter()), given);
        }
    }
}
