//! A tool call, and the form in which its parts are compared with an approval.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Role, Tool};

/// A call's arguments, by name.
pub type Arguments = Map<String, Value>;

/// One use of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// What a call would change, in the form that approvals are compared in. Absent text is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub devices: Vec<String>,
    pub payload: String,
    pub change_request: String,
    /// The arguments that have no role. An approval must list them with the same values.
    pub further: Arguments,
}

impl Change {
    pub fn of(call: &Call, tool: Option<&Tool>) -> Self {
        let mut change = Self::default();
        for (name, value) in call.arguments.iter().filter(|(_, value)| !value.is_null()) {
            match tool.and_then(|tool| tool.argument(name)?.role) {
                Some(Role::Target) => {
                    change.devices = items(value).iter().map(|d| device_form(d)).collect()
                }
                Some(Role::Payload) => change.payload = patch_form(&items(value).join("\n")),
                Some(Role::ChangeRequest) => change.change_request = text(value).trim().into(),
                Some(Role::Free) => {}
                None => drop(change.further.insert(name.clone(), value.clone())),
            }
        }
        change.devices.sort();
        change.devices.dedup();
        change
    }

    /// The devices, one a line.
    pub fn target(&self) -> String {
        self.devices.join("\n")
    }

    /// The further arguments on which the call and an approval differ, either way: leaving out an
    /// approved `dry_run` is as much a difference as adding a `force`.
    pub fn unapproved<'a>(&'a self, approved: &'a Arguments) -> impl Iterator<Item = &'a str> {
        let added = self.further.iter().filter(|(name, value)| approved.get(*name) != Some(value));
        let left_out =
            approved.iter().filter(|(name, v)| !v.is_null() && !self.further.contains_key(*name));
        added.chain(left_out).map(|(name, _)| name.as_str())
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn items(value: &Value) -> Vec<String> {
    value.as_array().map_or_else(|| vec![text(value)], |items| items.iter().map(text).collect())
}
