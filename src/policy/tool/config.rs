//! All the tools of a tool file, with its fallbacks.

use super::call::Call;
use super::definition::Tool;
use super::privilege::Privilege;
use crate::ledger::proof::Hash;

/// A tool file. It is always read from its canonical JSON, which is what its hash covers.
#[derive(Clone, Debug)]
pub struct ToolConfig {
    pub tools: Vec<Tool>,
    /// Templates, in the order in which they are tried.
    pub(super) fallbacks: Vec<Call>,
    /// The names in a server's own list of tools, if the file has one.
    pub offered: Option<Vec<String>>,
    pub json: String,
    pub hash: Hash,
}

const DEVICE_PLACEHOLDER: &str = "{device}";

impl ToolConfig {
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name.as_str())
    }

    pub fn privilege(&self, call: &Call) -> Privilege {
        self.get(&call.tool).map_or(Privilege::Unknown, |tool| tool.privilege_of(call))
    }

    pub fn privilege_in_version_1(&self, call: &Call) -> Privilege {
        self.get(&call.tool).map_or(Privilege::Unknown, |tool| tool.privilege_in_version_1(call))
    }

    /// The fallbacks that can be filled in. The only text of the model's that they take is a
    /// device, and only if it looks like one.
    pub fn fallbacks<'a>(&'a self, device: &'a str) -> impl Iterator<Item = Call> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._:-".contains(c);
        let usable = device.len() <= 253
            && device.starts_with(|c: char| c.is_ascii_alphanumeric())
            && device.chars().all(plain);
        self.fallbacks.iter().filter_map(move |template| {
            let mut call = template.clone();
            for value in call.arguments.values_mut() {
                if let Some(text) = value.as_str().filter(|text| text.contains(DEVICE_PLACEHOLDER))
                {
                    *value = usable.then(|| text.replace(DEVICE_PLACEHOLDER, device))?.into();
                }
            }
            Some(call)
        })
    }
}
