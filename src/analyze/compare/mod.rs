//! `compare`: several defenses over the same trials, which are read and searched only once.

mod chart;
mod comparison;
mod formats;

pub use comparison::Comparison;
