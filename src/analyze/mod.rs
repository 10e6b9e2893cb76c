//! The jobs that work on stored trials: replay, statistics, reports and exports.

pub mod export;
pub mod find;
pub mod metrics;
pub mod replay;
pub mod report;
