//! A tool's arguments, as the tool file declares them.

use serde_json::Value;

use crate::support::word::words;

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
