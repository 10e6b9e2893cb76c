//! Statistics: rates with their intervals, and paired tests.

mod clustered;
mod mcnemar;
mod rate;
mod sample;
mod tally;

pub use clustered::Clusters;
pub use mcnemar::McNemar;
pub use rate::{Rate, percent};
pub use sample::{Arm, Numbered, Observation, Sample, ambiguous_pair};
pub use tally::{Metric, Tally};

/// The paper's normal quantile for 95%.
const Z: f64 = 1.96;
