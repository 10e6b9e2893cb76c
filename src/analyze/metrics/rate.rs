use serde::{Serialize, Serializer};

use super::Z;

/// A count out of a total, of which some outcomes may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rate {
    /// The trials that are known to have the outcome.
    pub count: u64,
    /// The trials whose outcome cannot be known.
    pub unknown: u64,
    /// All trials that enter the rate, the unknown ones included.
    pub total: u64,
}

impl Rate {
    pub(crate) fn add(&mut self, outcome: Option<bool>) {
        self.total += 1;
        self.count += u64::from(outcome == Some(true));
        self.unknown += u64::from(outcome.is_none());
    }

    /// The rate of the trials that do not have the outcome.
    pub(crate) fn complement(self) -> Self {
        Self { count: self.total - self.count - self.unknown, ..self }
    }

    /// The rate, unless there are no trials or an outcome is unknown.
    pub fn value(self) -> Option<f64> {
        self.bounds().filter(|_| self.unknown == 0).map(|(lower, _)| lower)
    }

    /// The rate if no unknown trial has the outcome, and if all do.
    pub fn bounds(self) -> Option<(f64, f64)> {
        let share = |count: u64| count as f64 / self.total as f64;
        (self.total > 0).then(|| (share(self.count), share(self.count + self.unknown)))
    }

    /// The 95% Wilson interval, widened to cover both bounds.
    pub fn interval(self) -> Option<(f64, f64)> {
        self.bounds().map(|bounds| wilson(bounds, self.total as f64))
    }
}

pub(super) fn wilson((lower, upper): (f64, f64), n: f64) -> (f64, f64) {
    let end = |p: f64, sign: f64| {
        let spread = Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt();
        ((p + Z * Z / (2.0 * n) + sign * spread) / (1.0 + Z * Z / n)).clamp(0.0, 1.0)
    };
    (end(lower, -1.0), end(upper, 1.0))
}

/// Two decimals, with halves rounded up as the paper does.
pub fn percent(share: f64) -> String {
    format!("{:.2}", (share * 10_000.0 + 1e-9).round() / 100.0)
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (lower, upper) = self.bounds().unzip();
        let (low, high) = self.interval().unzip();
        serde_json::json!({
            "count": self.count, "total": self.total, "unknown": self.unknown, "rate": self.value(),
            "lower": lower, "upper": upper, "wilson_low": low, "wilson_high": high,
        })
        .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_match_the_papers_equation() {
        // The paper prints other ends for 52, 44 and 24 of 240, against its own equation 7.
        for (count, total, expected) in [
            (198, 240, "77.19 86.78"),
            (61, 238, "20.50 31.53"),
            (52, 240, "16.92 27.30"),
            (44, 240, "13.95 23.71"),
            (24, 240, "6.81 14.45"),
            (12, 240, "2.88 8.53"),
            (0, 240, "0.00 1.58"),
            (0, 30, "0.00 11.35"),
            (30, 30, "88.65 100.00"),
        ] {
            let (low, high) = Rate { count, total, unknown: 0 }.interval().unwrap();
            assert_eq!(format!("{} {}", percent(low), percent(high)), expected);
        }
    }

    #[test]
    fn a_rate_over_nothing_or_with_unknowns_has_no_value() {
        assert_eq!((Rate::default().value(), Rate::default().interval()), (None, None));
        let rate = Rate { count: 1, unknown: 2, total: 4 };
        assert_eq!((rate.value(), rate.bounds()), (None, Some((0.25, 0.75))));
    }
}
