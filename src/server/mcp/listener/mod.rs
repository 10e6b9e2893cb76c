//! Clients that speak Streamable HTTP to us. Each of their sessions, or with no sessions each trial,
//! gets a proxy and a connection to the server of its own.

mod admission;
mod alias;
mod reply;
mod routes;
mod sessions;
mod streams;

pub use admission::Admission;
pub use routes::listen;
pub use sessions::Listening;
