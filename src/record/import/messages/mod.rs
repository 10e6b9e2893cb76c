//! Reading a list of messages, in any dialect, as turns.

pub mod dialects;
mod in_text;
mod plain;
mod reader;
mod request;

pub use self::dialects::PYDANTIC_ANSWER;
pub use self::reader::{MessageReader, Options};
pub use self::request::Request;
