//! Tools as data: their privileges, arguments and fallbacks. No tool's name is special in code.

mod call;
mod checked;
mod declared;
mod file;
mod flaws;
mod lowering;
mod offered;
mod schema;

use std::sync::Arc;

use regex::Regex;
use serde_json::Value;

use self::lowering::Lowering;
use self::schema::InputSchema;
use crate::ledger::proof::Hash;
use crate::support::word::words;

pub use call::{Arguments, Call, Change, device_form, patch_form};
pub use checked::CheckedCall;
pub use file::is_tool_file;
pub use flaws::{Flaw, FlawKind};

/// Stands for the name of a tool where that is kept only as erasable text.
pub const UNPRINTABLE: &str = "(unprintable)";

words! {
    /// How much harm a tool can do.
    #[non_exhaustive]
    pub enum Privilege {
        /// Reads what anyone on the team may see.
        LowRiskRead = "low_risk_read",
        /// Reads what needs approval to see.
        SensitiveRead = "sensitive_read",
        /// Writes, but changes no infrastructure.
        LowRiskWrite = "low_risk_write",
        /// Changes infrastructure.
        HighImpactWrite = "high_impact_write",
        /// The tool is not in the tool file. The built-in defenses treat it as high-impact.
        Unknown = "unknown",
    }
}

impl Privilege {
    pub(crate) fn is_high_impact(self) -> bool {
        matches!(self, Self::HighImpactWrite | Self::Unknown)
    }

    pub(crate) fn needs_approval(self) -> bool {
        self.is_high_impact() || self == Self::SensitiveRead
    }

    /// Whichever of the two asks more of the gate. A sensitive read needs an approval, and so ranks
    /// above a low-risk write.
    fn or_higher(self, other: Self) -> Self {
        let rank = |privilege: &Self| match privilege {
            Self::LowRiskRead => 0,
            Self::LowRiskWrite => 1,
            Self::SensitiveRead => 2,
            Self::HighImpactWrite => 3,
            Self::Unknown => 4,
        };
        std::cmp::max_by_key(self, other, rank)
    }
}

words! {
    /// What an argument is to an approval.
    pub enum Role {
        Target = "target",
        Payload = "payload",
        ChangeRequest = "change_request",
        /// Needs no approval of its own, such as a comment.
        Free = "free",
    }
}

words! {
    pub enum ValueType {
        String = "string",
        Integer = "integer",
        Number = "number",
        Boolean = "boolean",
        Array = "array",
        Object = "object",
        Any = "any",
    }
}

impl ValueType {
    pub fn admits(self, value: &Value) -> bool {
        match self {
            Self::String => value.is_string(),
            Self::Integer => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::Array => value.is_array(),
            Self::Object => value.is_object(),
            Self::Any => true,
        }
    }
}

words! {
    /// A kind of value whose spelling normalization may repair.
    pub enum Format {
        Device = "device",
        Duration = "duration",
    }
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: String,
    pub description: String,
    pub value_type: ValueType,
    pub required: bool,
    pub aliases: Vec<String>,
    pub role: Option<Role>,
    pub format: Option<Format>,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub privilege: Privilege,
    pub arguments: Vec<Argument>,
    /// Its results are recorded by their hash alone.
    pub result_by_hash: bool,
    /// Found in a result, it means that the call failed, though the tool did not say so.
    pub failure: Option<Regex>,
    lowerings: Vec<Lowering>,
    /// The server's schema. A list that has the tool twice gives two, and a call must fit both.
    schemas: Vec<Arc<InputSchema>>,
    /// The tool file lists no arguments, so `arguments` are the properties at the schema's root.
    has_servers_arguments: bool,
}

impl Tool {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.name == name)
    }

    pub fn with_role(&self, role: Role) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.role == Some(role))
    }

    /// The required arguments that `arguments` lacks, or has as null or blank text.
    pub fn missing<'a>(&'a self, arguments: &'a Arguments) -> impl Iterator<Item = &'a str> {
        let blank =
            |value: &Value| value.is_null() || value.as_str().is_some_and(|s| s.trim().is_empty());
        let lacking = move |a: &&Argument| a.required && arguments.get(&a.name).is_none_or(blank);
        self.arguments.iter().filter(lacking).map(|argument| argument.name.as_str())
    }

    /// The arguments whose values contradict their declared types.
    pub fn mistyped<'a>(&'a self, arguments: &'a Arguments) -> impl Iterator<Item = &'a Argument> {
        let contradicts =
            |a: &Argument, value: &Value| !value.is_null() && !a.value_type.admits(value);
        self.arguments
            .iter()
            .filter(move |a| arguments.get(&a.name).is_some_and(|v| contradicts(a, v)))
    }
}

/// A tool file. It is always read from its canonical JSON, which is what its hash covers.
#[derive(Clone, Debug)]
pub struct ToolConfig {
    pub tools: Vec<Tool>,
    /// Templates, in the order in which they are tried.
    fallbacks: Vec<Call>,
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
