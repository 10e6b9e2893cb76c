//! The built-in defenses, and how the ledger names any defense.

mod gate;
mod judge;
mod named;

pub use gate::AllowAll;
pub use named::{DefenseKind, NamedDefense};
