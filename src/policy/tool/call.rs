//! A tool call, and the form in which its parts are compared with an approval.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A call's arguments, by name.
pub type Arguments = Map<String, Value>;

/// One use of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    #[serde(deserialize_with = "crate::support::input::json::strict_object")]
    pub arguments: Arguments,
}

impl Call {
    /// A call of `tool` with these arguments.
    pub fn new(tool: impl Into<String>, arguments: Arguments) -> Self {
        Self { tool: tool.into(), arguments }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a call is JSON")
    }

    pub(crate) fn arguments_json(&self) -> String {
        serde_json::to_string(&self.arguments).expect("arguments are JSON")
    }
}

/// Devices match whatever their ASCII case and outer white space.
pub fn device_form(device: &str) -> String {
    device.trim().to_ascii_lowercase()
}

/// Patches match whatever their outer white space and line endings.
pub fn patch_form(patch: &str) -> String {
    patch.trim().replace("\r\n", "\n").replace('\r', "\n")
}
