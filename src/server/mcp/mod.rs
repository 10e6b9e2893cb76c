//! `mcp`: carrying messages between MCP clients and their server, by way of the gate. Either side
//! may speak over standard input and output, or over Streamable HTTP.

mod content;
mod decider;
mod headers;
mod listener;
mod message;
mod pipes;
mod process;
mod proxy;
mod record;
mod requests;
mod session;
mod stdio;
mod tool_list;
mod upstream;

pub use self::decider::OwnGate;
pub use self::listener::{Admission, Listening, listen};
pub use self::session::{Connection, Upstream, fresh_trial_name};
pub use self::stdio::serve_stdio;
pub use self::upstream::HttpServer;
#[cfg(any(test, feature = "internals"))]
pub use self::{decider::Decider, proxy::Proxy};
