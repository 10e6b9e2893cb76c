//! Where a model is, and how to ask it.

use std::time::Duration;

pub struct Server {
    pub endpoint: String,
    pub model: String,
    pub api_key: Option<String>,
    pub timeout: Duration,
    pub retries: u32,
    /// The model's version, if the user states one.
    pub version: Option<String>,
}
