//! The time of an event.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::support::input::{self, Zone};

/// A moment, to the microsecond. It parses from text such as `2026-03-01` or `2026-03-01T09:30+01:00`,
/// as UTC unless that says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub(crate) i64);

impl Time {
    /// By the system's clock.
    pub fn now() -> Self {
        Utc::now().into()
    }

    pub(crate) fn after(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(wait.as_micros().try_into().unwrap_or(i64::MAX)))
    }

    /// Zero if `earlier` is not.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// Cut to the millisecond, so that its text says all of it.
    pub(crate) fn as_printed(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }

    /// A time beyond the calendar is its earliest, which lies in no window.
    pub(crate) fn to_utc(self) -> DateTime<Utc> {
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

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        DateTime::<Utc>::from(time).into()
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        input::parse_time(text, Some(Zone::UTC)).map(Self::from).map_err(Error::input)
    }
}
