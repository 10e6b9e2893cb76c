//! Ways in for the benchmarks and the fuzz targets. They may change in any version.

pub mod fuzz;
pub mod storage;
