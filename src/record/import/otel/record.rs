//! A span or a log record, apart from its encoding.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::ledger::proof::to_base64;

pub type Attributes = Map<String, Value>;

pub const TRACE_ID_BYTES: usize = 16;
pub const SPAN_ID_BYTES: usize = 8;

#[derive(Default)]
pub struct Record {
    pub is_log: bool,
    // In hex, and empty where there is none.
    pub trace: String,
    pub span: String,
    pub parent: String,
    /// A span's name, or a log's event name.
    pub name: String,
    // In nanoseconds from 1970, and 0 where that is not known.
    pub start: i64,
    pub end: i64,
    pub attributes: Attributes,
    pub events: Vec<Event>,
    /// The message of a status that says that it failed.
    pub error: Option<String>,
    /// Of a log.
    pub body: Value,
    pub resource: Arc<Attributes>,
}

pub struct Event {
    pub name: String,
    pub attributes: Attributes,
}

impl Record {
    /// The attribute under the first of `keys` that it has.
    pub fn first<'a>(&'a self, keys: &[&'a str]) -> Option<(&'a str, &'a Value)> {
        keys.iter().find_map(|key| Some((*key, self.get(key)?)))
    }

    /// A null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.attributes.get(key).filter(|value| !value.is_null())
    }

    /// The text under the first of `keys` that has any.
    pub fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key)?.as_str().filter(|text| !text.is_empty()))
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.attributes.keys().any(|key| key.starts_with(prefix))
    }

    /// How to find it in its file.
    pub fn place(&self) -> String {
        let what = if self.is_log { "the log of span" } else { "span" };
        format!("{what} {:.40} ({:.60})", self.span, self.name)
    }
}

/// An id in hex. One of zeros is none.
pub fn hex_id(bytes: &[u8]) -> String {
    if bytes.iter().all(|byte| *byte == 0) { String::new() } else { hex::encode(bytes) }
}

/// Bytes that are text stay text, since a model may have read them so.
pub fn of_bytes(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).unwrap_or_else(|other| to_base64(other.as_bytes())).into()
}
