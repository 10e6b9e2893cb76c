//! What to do with each message. It has no socket and no process, only lines in and lines out.
//!
//! Two things always hold. A call reaches the server only as it was decided and recorded. And an
//! answer reaches the client only if it is the first to a request that is open, and is on record.

mod from_client;
mod from_server;
mod held;
mod state;

pub use state::Proxy;
