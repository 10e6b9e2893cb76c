//! An event: its time, its place in a run, and its body.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::body::Body;
use super::time::Time;
use crate::ledger::Seq;
use crate::support::codec::{self, DecodeError};
use crate::{Error, Result};

/// The first byte of every body. An event of another shape gets another version, or a new kind.
const EVENT_VERSION: u8 = 1;

// The stored numbers of two kinds of body.
const TRIAL_KIND: u32 = 6;
const LIVE_TRIAL_KIND: u32 = 19;

pub const SOFTWARE: &str = concat!("gateledger ", env!("CARGO_PKG_VERSION"));

/// An event's run, which is known by the number of its first event, and its place in that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub run: Seq,
    pub index: u64,
}

/// The event of another ledger that this one copies, and the import that shows it to be so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub import: Seq,
    pub seq: Seq,
}

/// One fact on record, without its texts. These are the bytes that the chain covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Time,
    pub place: Option<Place>,
    pub copy_of: Option<Original>,
    pub body: Body,
}

impl Event {
    pub fn run(&self) -> Option<Seq> {
        self.place.map(|place| place.run)
    }

    pub fn encode_into(&self, out: &mut Vec<u8>) {
        out.push(EVENT_VERSION);
        codec::encode_into(out, self);
    }

    /// Fails with [`crate::ErrorKind::Damaged`] on bytes that no version writes, and with another
    /// kind of error on an event of a later version.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let malformed = || Error::damaged("it is no event that this version of gateledger knows");
        match bytes.split_first() {
            Some((&version, _)) if version > EVENT_VERSION => {
                Err(crate::ledger::newer_format(version.into()))
            }
            Some((&EVENT_VERSION, rest)) => codec::try_decode(rest).map_err(|cause| match cause {
                DecodeError::UnknownVariant => Error::later_event(),
                DecodeError::Malformed => malformed(),
            }),
            _ => Err(malformed()),
        }
    }

    /// How many versions, kinds and words of events this build knows.
    pub fn vocabulary() -> u64 {
        static VARIANTS: LazyLock<u64> = LazyLock::new(codec::count_variants::<Event>);
        u64::from(EVENT_VERSION) + *VARIANTS
    }

    /// Whether a body may be of a `trial` or a `live_trial`, which is told without decoding all of it.
    pub fn may_begin_trial(bytes: &[u8]) -> bool {
        type Head = (u8, Time, Option<Place>, Option<Original>, u32);
        let head = codec::decode_prefix::<Head>(bytes)
            .filter(|((version, ..), _)| *version == EVENT_VERSION);
        head.is_none_or(|((.., kind), _)| matches!(kind, TRIAL_KIND | LIVE_TRIAL_KIND))
    }
}
