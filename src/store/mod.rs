//! Typed events on top of the ledger's bytes: what is stored (`schema`), reading it back as runs and
//! trials (`query`), and writing it (`write`).

mod query;
mod schema;
pub mod side_files;
mod write;

pub use query::*;
pub use schema::Time;
pub use schema::slot;
pub use schema::*;
pub use write::*;
