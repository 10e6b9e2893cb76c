//! A server's own list of tools. It says what exists and what the arguments are called, and never
//! how much harm a tool can do.

use serde_json::Value;

use super::{Argument, Privilege, Tool, ToolConfig, ValueType};
use crate::{Error, Result};

impl ToolConfig {
    /// This file with an MCP server's list of tools.
    pub fn with_offered(&self, tools: Value) -> Result<Self> {
        let mut file: Value = self.json.parse().map_err(Error::input)?;
        file["offered"] = tools;
        Self::parse(&file.to_string())
    }

    pub(super) fn take_in(&mut self, offered: &Value) -> Result<(), &'static str> {
        let mut names = Vec::new();
        for listed in offered.as_array().ok_or("expected a list")? {
            let name = listed["name"].as_str().ok_or("a tool has no `name`")?;
            let arguments = arguments_in(&listed["inputSchema"]);
            match self.tools.iter_mut().find(|tool| tool.name == name) {
                Some(ours) if ours.arguments.is_empty() => ours.arguments = arguments,
                Some(_) => {}
                None => self.tools.push(Tool {
                    name: name.into(),
                    description: String::new(),
                    privilege: Privilege::Unknown,
                    result_by_hash: false,
                    failure: None,
                    lowerings: Vec::new(),
                    arguments,
                }),
            }
            names.push(name.into());
        }
        self.offered = Some(names);
        Ok(())
    }
}

fn arguments_in(schema: &Value) -> Vec<Argument> {
    let is_required =
        |name: &str| schema["required"].as_array().into_iter().flatten().any(|r| r == name);
    let argument = |name: &String| Argument {
        name: name.clone(),
        description: String::new(),
        value_type: ValueType::Any,
        required: is_required(name),
        aliases: Vec::new(),
        role: None,
        format: None,
    };
    schema["properties"].as_object().into_iter().flat_map(|all| all.keys()).map(argument).collect()
}
