//! A call as an approval describes it: its devices, its patch and its change request.

use serde_json::Value;

use super::call::{Arguments, Call, device_form, patch_form};
use super::{Role, Tool};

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
