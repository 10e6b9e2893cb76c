//! Clients that share a trial do not know of each other's ids and progress tokens. So the server gets
//! one number of ours for both, and each client gets its own back.

use serde_json::Value;

use crate::server::mcp::message::{member, member_at, with_member};

pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
const TOKEN_IN_REQUEST: [&str; 3] = ["params", "_meta", "progressToken"];

/// What a client called its request, as JSON.
pub struct ClientsNames {
    id: String,
    progress_token: Option<String>,
}

impl ClientsNames {
    /// Takes them out of a request, and puts `alias` in their place.
    pub fn replace(line: &mut String, alias: &Value) -> Option<Self> {
        let id = member(line, "id")?.into();
        let progress_token = member_at(line, &TOKEN_IN_REQUEST).filter(|token| *token != "null");
        let progress_token = progress_token.map(String::from);
        set(line, &["id"], &alias.to_string());
        if progress_token.is_some() {
            set(line, &TOKEN_IN_REQUEST, &alias.to_string());
        }
        Some(Self { id, progress_token })
    }

    pub fn restore_in_response(&self, line: &[u8]) -> Vec<u8> {
        let mut line = String::from_utf8_lossy(line).into_owned();
        set(&mut line, &["id"], &self.id);
        if line.contains("subscriptionId") {
            set(&mut line, &["result", "_meta", SUBSCRIPTION], &self.id);
        }
        line.into()
    }

    pub fn restore_in_notification(&self, line: &[u8]) -> Vec<u8> {
        let mut line = String::from_utf8_lossy(line).into_owned();
        set(&mut line, &["params", "_meta", SUBSCRIPTION], &self.id);
        if let Some(token) = &self.progress_token {
            set(&mut line, &["params", "progressToken"], token);
        }
        line.into()
    }
}

/// A line that has no such member stays as it is.
fn set(line: &mut String, path: &[&str], value: &str) {
    if let Some(changed) = with_member(line, path, value) {
        *line = changed;
    }
}
