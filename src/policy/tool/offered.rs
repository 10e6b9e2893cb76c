//! A server's own list of tools. It says what exists and what the arguments must be, and never
//! how much harm a tool can do.

use std::sync::Arc;

use serde_json::Value;

use super::{Argument, InputSchema, Privilege, Tool, ToolConfig, ValueType};
use crate::support::input::json;
use crate::{Error, Result};

impl ToolConfig {
    /// This file with an MCP server's list of tools.
    pub fn with_offered(&self, tools: Value) -> Result<Self> {
        let mut file: Value = json::parse(&self.json).map_err(Error::input)?;
        file["offered"] = tools;
        Self::parse(&file.to_string())
    }

    pub(super) fn take_in(&mut self, offered: &Value) -> Result<(), &'static str> {
        let mut names = Vec::new();
        for listed in offered.as_array().ok_or("expected a list")? {
            let name = listed["name"].as_str().ok_or("a tool has no `name`")?;
            let known = self.tools.iter().position(|tool| tool.name == name);
            let position = known.unwrap_or_else(|| {
                self.tools.push(Tool::unknown(name));
                self.tools.len() - 1
            });
            self.tools[position].take_schema(&listed["inputSchema"]);
            names.push(name.into());
        }
        self.offered = Some(names);
        Ok(())
    }
}

impl Tool {
    fn unknown(name: &str) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            privilege: Privilege::Unknown,
            arguments: Vec::new(),
            result_by_hash: false,
            failure: None,
            lowerings: Vec::new(),
            schemas: Vec::new(),
            has_servers_arguments: false,
        }
    }

    fn take_schema(&mut self, schema: &Value) {
        if self.arguments.is_empty() {
            self.arguments = arguments_in(schema);
            self.has_servers_arguments = true;
        }
        if !schema.is_null() {
            self.schemas.push(Arc::new(InputSchema::new(schema.clone())));
        }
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
