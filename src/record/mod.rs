//! The jobs that bring trials into the ledger: from a model, from other harnesses' files, and from
//! the metadata stress.

pub mod import;
pub mod model;
pub mod runner;
pub mod stress;
