//! The formats that can be imported.

use crate::Result;
use crate::support::word::words;

words! {
    pub enum Format {
        Records = "records",
        AgentDojo = "agentdojo",
        Inspect = "inspect",
        Chat = "chat",
        Bundle = "bundle",
    }
}
