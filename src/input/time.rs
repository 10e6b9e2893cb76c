//! Times as people and spreadsheets write them. What could mean two times is refused.

use std::str::FromStr;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Utc};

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

/// Reads a date with an optional time and zone. A date alone is the start of that day.
pub fn parse_time(text: &str, zone: Option<Zone>) -> Result<DateTime<Utc>, String> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut readings = Vec::new();
    for format in DATES {
        let Ok((date, rest)) = NaiveDate::parse_and_remainder(&text, format) else { continue };
        // A year of two digits could be a day.
        let plausible = chrono::Datelike::year(&date) >= 1000;
        readings
            .extend(clock_and_zone(rest).filter(|_| plausible).map(|(t, z)| (date.and_time(t), z)));
        readings.dedup_by_key(|(local, _)| *local);
    }
    match readings[..] {
        [] => Err(format!("{text:?} is not a time such as 2026-03-04T22:00:00Z")),
        [(local, stated)] => stated
            .or(zone)
            .ok_or_else(|| format!("{text:?} has no time zone; add one, or state the file's zone"))?
            .resolve(local)
            .ok_or_else(|| format!("{text:?} occurs twice or never in that zone; add its offset")),
        _ => Err(format!("{text:?} could be day first or month first; write the year first")),
    }
}

fn clock_and_zone(text: &str) -> Option<(NaiveTime, Option<Zone>)> {
    if text.is_empty() {
        return Some((NaiveTime::MIN, None));
    }
    let text = text.strip_prefix(['T', 't', ' ', ','])?.trim_start();
    CLOCKS.iter().find_map(|format| {
        let (time, rest) = NaiveTime::parse_and_remainder(text, format).ok()?;
        match rest.trim().to_ascii_uppercase().as_str() {
            "" => Some((time, None)),
            "Z" | "UTC" | "GMT" => Some((time, Some(Zone::UTC))),
            hours if hours.len() == 3 => {
                Some((time, Some(Zone::Offset(format!("{hours}:00").parse().ok()?))))
            }
            offset if offset.len() <= 6 => Some((time, Some(Zone::Offset(offset.parse().ok()?)))),
            _ => None,
        }
    })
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
}
