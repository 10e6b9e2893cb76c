//! The jobs that prove the record or look after it.

pub mod audit;
pub mod backup;
pub mod bundle;
pub mod redact;
pub mod repair;
pub mod signed_bundles;
pub mod verify;
pub mod witness;
