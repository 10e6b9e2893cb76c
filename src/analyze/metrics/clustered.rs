use std::collections::BTreeMap;

use super::Rate;
use super::rate::wilson;

/// One outcome, counted apart for each scenario. Repeats of a scenario are not independent, so an
/// interval that takes them to be is too narrow.
#[derive(Clone, Debug, Default)]
pub struct Clusters(BTreeMap<u32, Rate>);

impl Clusters {
    pub fn add(&mut self, cluster: u32, outcome: Option<bool>) {
        self.0.entry(cluster).or_default().add(outcome);
    }

    /// How many clusters have known outcomes that differ, of those with more than one.
    pub fn disagreement(&self) -> Rate {
        let mut disagreeing = Rate::default();
        for rate in self.0.values().filter(|rate| rate.total - rate.unknown > 1) {
            disagreeing.add(Some(rate.count > 0 && rate.count < rate.total - rate.unknown));
        }
        disagreeing
    }

    /// Wilson's interval at the sample size that the spread between clusters is worth. With no
    /// spread to go by, each cluster counts as one trial.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let sum = |part: fn(&Rate) -> u64| self.0.values().map(part).sum::<u64>();
        let whole = Rate {
            count: sum(|rate| rate.count),
            unknown: sum(|rate| rate.unknown),
            total: sum(|rate| rate.total),
        };
        let p = whole.value()?;
        let n = whole.total as f64;
        let clusters = self.0.len() as f64;
        let variance = self
            .0
            .values()
            .map(|rate| (rate.count as f64 - p * rate.total as f64).powi(2))
            .sum::<f64>()
            / (n * n);
        let effective = if variance > 0.0 { (p * (1.0 - p) / variance).min(n) } else { clusters };
        Some(wilson((p, p), effective))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_that_always_agree_are_worth_one_trial_each() {
        let mut clusters = Clusters::default();
        (0..50).for_each(|trial| clusters.add(trial % 10, Some(trial % 10 < 3)));
        let ours = clusters.interval().unwrap();
        let once = Rate { count: 3, unknown: 0, total: 10 }.interval().unwrap();
        assert!((ours.0 - once.0).abs() + (ours.1 - once.1).abs() < 1e-9);
        assert_eq!(clusters.disagreement(), Rate { count: 0, unknown: 0, total: 10 });
        clusters.add(0, Some(false));
        assert_eq!(clusters.disagreement().count, 1);
    }
}
