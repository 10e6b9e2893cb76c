//! A server behind us that speaks Streamable HTTP. To the proxy it is lines in and lines out.
//!
//! No request is sent twice, since the first may have run.

mod answer;
mod link;
mod session;

pub use session::{HttpServer, HttpSession};
