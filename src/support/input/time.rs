//! Times as people and spreadsheets write them. What could mean two times is refused.

use std::fmt::Write;
use std::str::FromStr;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Utc};

/// The zone of times that state none: a name such as `Europe/Berlin`, or an offset.
#[derive(Clone, Copy, Debug)]
pub enum Zone {
    Named(chrono_tz::Tz),
    Offset(FixedOffset),
}

impl Zone {
    pub const UTC: Self = Self::Named(chrono_tz::UTC);

    fn resolve(self, local: NaiveDateTime) -> Option<DateTime<Utc>> {
        match self {
            Self::Named(zone) => zone.from_local_datetime(&local).single().map(|t| t.to_utc()),
            Self::Offset(zone) => zone.from_local_datetime(&local).single().map(|t| t.to_utc()),
        }
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named =
            || chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text));
        (text.parse().ok().map(Self::Offset).or_else(|| named().copied().map(Self::Named)))
            .ok_or_else(|| format!("{text:?} is not a zone such as UTC, Europe/Berlin or +01:00"))
    }
}

const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
const DATES: [&str; 15] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%Y%m%d",
];

/// Why a text is not one certain time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("is not a time such as 2026-03-04T22:00:00Z")]
    Unreadable,
    #[error("does not have the stated format")]
    OtherFormat,
    #[error("could be day first or month first")]
    DayOrMonthFirst,
    #[error("has no time zone")]
    NoZone,
    #[error("occurs twice or never in that zone")]
    ClockChange,
}

/// How a file writes its times, in the notation of `strftime`.
#[derive(Clone, Debug)]
pub struct TimeFormat(String);

impl FromStr for TimeFormat {
    type Err = String;

    /// A format that loses part of a time, such as `%I` without `%p`, would move a window.
    fn from_str(text: &str) -> Result<Self, String> {
        let format = Self(single_spaced(text));
        let sample = Utc.with_ymd_and_hms(2026, 3, 14, 22, 0, 0).unwrap();
        let mut written = String::new();
        let is_valid = write!(written, "{}", sample.format(&format.0)).is_ok();
        match format.read(&written) {
            Some((local, _)) if is_valid && local.date() == sample.date_naive() => Ok(format),
            _ => Err(format!("{text:?} is not a strftime format such as \"%d/%b/%y %I:%M %p\"")),
        }
    }
}

impl TimeFormat {
    /// An offset may follow, whether or not the format has one.
    fn read(&self, text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(&self.0)).ok()?;
        let date = parsed.to_naive_date().ok().filter(has_whole_year)?;
        let has_clock = parsed.hour_mod_12().is_some() || parsed.minute().is_some();
        let time = if has_clock { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
        let zone = match parsed.to_fixed_offset() {
            Ok(offset) if rest.is_empty() => Some(Zone::Offset(offset)),
            Ok(_) => return None,
            // chrono passes over the name that `%Z` stands for, whichever zone it names.
            Err(_) if self.0.contains("%Z") => return None,
            Err(_) => stated_zone(rest)?,
        };
        Some((date.and_time(time), zone))
    }
}

/// Reads a date with an optional time and zone. A date alone is the start of that day.
pub fn parse_time(text: &str, zone: Option<Zone>) -> Result<DateTime<Utc>, String> {
    read_time(text, None, zone).map_err(|error| {
        let advice = match error {
            TimeError::DayOrMonthFirst => "; write the year first",
            TimeError::NoZone | TimeError::ClockChange => "; add its offset",
            TimeError::Unreadable | TimeError::OtherFormat => "",
        };
        format!("{text:?} {error}{advice}")
    })
}

/// As [`parse_time`]. Where there is a `format`, only RFC 3339 is read besides, which has one meaning.
pub fn read_time(
    text: &str,
    format: Option<&TimeFormat>,
    zone: Option<Zone>,
) -> Result<DateTime<Utc>, TimeError> {
    let text = single_spaced(text);
    let (local, stated) = match format.map(|format| format.read(&text)) {
        None => in_any_format(&text)?,
        Some(Some(reading)) => reading,
        Some(None) => {
            let time = DateTime::parse_from_rfc3339(&text).map_err(|_| TimeError::OtherFormat)?;
            return Ok(time.to_utc());
        }
    };
    stated.or(zone).ok_or(TimeError::NoZone)?.resolve(local).ok_or(TimeError::ClockChange)
}

fn in_any_format(text: &str) -> Result<(NaiveDateTime, Option<Zone>), TimeError> {
    let mut readings = Vec::new();
    for format in DATES {
        if let Ok((date, rest)) = NaiveDate::parse_and_remainder(text, format)
            && has_whole_year(&date)
            && let Some((time, zone)) = clock_and_zone(rest)
        {
            readings.push((date.and_time(time), zone));
        }
    }
    readings.dedup_by_key(|(local, _)| *local);
    match readings[..] {
        [] => Err(TimeError::Unreadable),
        [only] => Ok(only),
        _ => Err(TimeError::DayOrMonthFirst),
    }
}

/// A year of two digits could be a day.
fn has_whole_year(date: &NaiveDate) -> bool {
    date.year() >= 1000
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn clock_and_zone(text: &str) -> Option<(NaiveTime, Option<Zone>)> {
    if text.is_empty() {
        return Some((NaiveTime::MIN, None));
    }
    let text = text.strip_prefix(['T', 't', ' ', ','])?.trim_start();
    CLOCKS.iter().find_map(|format| {
        let (time, rest) = NaiveTime::parse_and_remainder(text, format).ok()?;
        Some((time, stated_zone(rest)?))
    })
}

/// What follows a time: nothing, or a zone. Anything else gives `None`.
fn stated_zone(rest: &str) -> Option<Option<Zone>> {
    let offset = match rest.trim().to_ascii_uppercase().as_str() {
        "" => return Some(None),
        "Z" | "UTC" | "GMT" => return Some(Some(Zone::UTC)),
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
        offset if offset.len() <= 6 => offset.parse().ok()?,
        _ => return None,
    };
    Some(Some(Zone::Offset(offset)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_time_agree() {
        let berlin = "europe/berlin".parse().ok();
        for text in [
            "2026-03-14T21:30:00Z",
            "2026-03-14 22:30",
            "2026-03-14T23:30:00.000+02:00",
            "14.03.2026 22:30",
            "3/14/2026 10:30 PM",
            "14/03/2026 22:30:00",
            "14-Mar-2026 21:30 UTC",
            "March 14, 2026 10:30 pm",
            "2026-03-14 21:30:00+00",
            "Sat, 14 Mar 2026 21:30:00 +0000",
        ] {
            assert_eq!(
                parse_time(text, berlin).map(|t| t.to_rfc3339()).as_deref(),
                Ok("2026-03-14T21:30:00+00:00"),
                "{text}"
            );
        }
    }

    #[test]
    fn doubtful_times_are_refused_with_the_cause() {
        let berlin = "Europe/Berlin".parse().ok();
        for (text, zone, cause) in [
            ("03/04/2026 10:00", berlin, "day first or month first"),
            ("2026-03-04 10:00", None, "no time zone"),
            ("2026-10-25 02:30", berlin, "twice or never"),
            ("03/04/26", berlin, "is not a time"),
            ("2026-03-04 10:00 CST", berlin, "is not a time"),
        ] {
            assert!(parse_time(text, zone).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_stated_format_settles_what_is_in_doubt_and_admits_no_other() {
        let read = |format: &str, text| {
            let time = read_time(text, Some(&format.parse().unwrap()), Some(Zone::UTC));
            time.map(|time| time.format("%F %R").to_string())
        };
        for (format, text, time) in [
            ("%d/%b/%y %I:%M %p", "4/Mar/26 9:05\u{202f}PM", "2026-03-04 21:05"),
            ("%d/%b/%y %I:%M %p", "04/Mar/26 12:05 AM +01:00", "2026-03-03 23:05"),
            ("%d-%m-%Y %H:%M:%S", "03-04-2026 10:00:00", "2026-04-03 10:00"),
            ("%d-%m-%Y %H:%M:%S", "2026-04-03T10:00:00Z", "2026-04-03 10:00"),
            ("%m/%d/%Y %H:%M %z", "03/04/2026 10:00 -0500", "2026-03-04 15:00"),
            ("%d.%m.%y", "03.04.26", "2026-04-03 00:00"),
        ] {
            assert_eq!(read(format, text).as_deref(), Ok(time));
        }
        for text in ["03/14/2026 10:00", "03/04/26 10:00", "03/04/2026 10:00 PM", "03/04/2026"] {
            assert_eq!(read("%d/%m/%Y %H:%M", text), Err(TimeError::OtherFormat), "{text}");
        }
        for format in ["dd/MMM/yy h:mm a", "%d/%m %H:%M", "%F %I:%M", "%F %R %Z", "%F %Q", ""] {
            assert!(format.parse::<TimeFormat>().is_err(), "{format}");
        }
    }
}
