//! OpenTelemetry's traces as trials, from files or from a running agent's exporter.
//!
//! 1. `json` and `protobuf` give each span or log as a `Record`, whatever its encoding.
//! 2. `conventions` make a `Span` of it, whichever instrumentation wrote it.
//! 3. `trace` gathers the spans of one trace, `tree` relates them, and each conversation gets an `excerpt`.
//! 4. `moments` puts a conversation's spans in order, and `timeline` takes each message from them once.

mod assembly;
mod calls_seen;
mod conventions;
mod decode;
mod excerpt;
mod files;
mod json;
mod likeness;
mod moments;
mod protobuf;
mod receiver;
mod record;
mod secrets;
mod span;
mod spool;
mod timeline;
mod trace;
mod tree;

pub use self::decode::{Signal, WireFormat};
pub use self::files::{Conversations, SpanCollector, TracedTrial};
pub use self::receiver::{Receipt, Receiver, RecorderAccess, Work};
