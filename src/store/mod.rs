//! Typed events: writing them, and reading them back as runs and trials.

mod archive;
mod assembler;
mod body;
mod documents;
mod erased_strings;
mod inputs;
pub mod keys;
mod live;
mod live_inputs;
mod logged;
mod open_run;
mod recorder;
mod redacted;
mod references;
mod scan;
mod scope;
mod search;
mod selection;
mod stored;
mod superseded;
mod text_filter;
mod trial;
mod trial_state;
mod versions;

use std::sync::LazyLock;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::support::codec::{self, DecodeError};
use crate::{Error, Result};

pub use archive::{Archive, Run};
pub use assembler::{Part, TrialAssembler};
pub use body::*;
pub use inputs::{Inputs, Unavailable};
pub use live::{CallerClaims, LiveStep, RequestTexts};
pub use live_inputs::Particulars;
pub use logged::Logged;
pub use open_run::OpenRun;
pub use recorder::{Batch, Recorder};
pub use redacted::Redacted;
pub use selection::Selection;
pub use stored::Stored;
pub use superseded::Superseded;
pub use text_filter::TextFilter;
pub use trial::{StoredStep, StoredTrial, name_in_clear};
pub use trial_state::{CallState, TrialState};
pub use versions::FirstUses;

/// The first byte of every body. An event of another shape gets another version, or a new kind.
const EVENT_VERSION: u8 = 1;

pub const SOFTWARE: &str = concat!("gateledger ", env!("CARGO_PKG_VERSION"));

/// Microseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Utc::now().into()
    }

    /// A time beyond the calendar is its earliest, which lies in no window.
    pub fn to_utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or(DateTime::<Utc>::MIN_UTC)
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match DateTime::from_timestamp_micros(self.0) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true)),
            None => write!(f, "{} microseconds from 1970", self.0),
        }
    }
}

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
                Err(crate::newer_format(version.into()))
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
    fn may_begin_trial(bytes: &[u8]) -> bool {
        type Head = (u8, Time, Option<Place>, Option<Original>, u32);
        let head = codec::decode_prefix::<Head>(bytes)
            .filter(|((version, ..), _)| *version == EVENT_VERSION);
        head.is_none_or(|((.., kind), _)| matches!(kind, 6 | 19))
    }
}
