//! The formats that can be imported.

use super::messages::dialects;
use crate::Result;
use crate::support::word::{Word, words};

words! {
    pub enum Format {
        Records = "records",
        AgentDojo = "agentdojo",
        Inspect = "inspect",
        Chat = "chat",
        Otel = "otel",
        Atif = "atif",
        SweAgent = "swe-agent",
        ClaudeCode = "claude-code",
        Bundle = "bundle",
    }
}

impl Format {
    /// By its own name, or by that of a provider or a framework whose messages it reads.
    pub fn named(name: &str) -> Result<Self, String> {
        let is = |other: &str| other.eq_ignore_ascii_case(name.trim());
        match Self::parse(name) {
            Err(_) if dialects::names().any(is) => Ok(Self::Chat),
            Err(_) if is("otlp") => Ok(Self::Otel),
            found => found,
        }
    }

    /// Whether a conversation goes on in its file, so that a later import may find more of it.
    pub(super) fn is_ongoing(self) -> bool {
        self == Self::ClaudeCode
    }

    /// Whether `--messages-key` or `--calls-in-text` can change what is read.
    pub(super) fn has_dialects(self) -> bool {
        !matches!(self, Self::Records | Self::AgentDojo | Self::Inspect | Self::Bundle)
    }
}
