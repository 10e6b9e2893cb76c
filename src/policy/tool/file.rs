//! Reading and checking a tool file.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::{Argument, Call, Lowering, Privilege, Role, Tool, ToolConfig, ValueType};
use crate::ledger::proof::Hash;
use crate::support::input::{self, FieldError, Fields, json, nearest};
use crate::support::word::words;
use crate::{Error, Result};

const BENCHMARK_TOOLS: &str = include_str!("../../../scenarios/tools.json");

words! {
    /// How much of a tool's result is recorded.
    enum Kept {
        Text = "text",
        Hash = "hash",
    }
}

impl ToolConfig {
    /// The benchmark's six mock tools.
    pub fn benchmark() -> Self {
        Self::parse(BENCHMARK_TOOLS).expect("the embedded tool file is valid")
    }

    /// Knows no tool, so that every call has the privilege `unknown`.
    pub fn empty() -> Self {
        Self::parse(r#"{"tools":[]}"#).expect("an empty list of tools is valid")
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&input::read_text(path)?).map_err(|error| error.within(path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut rows = input::json_rows(text, 1)?;
        let (Some(row), None) = (rows.next().transpose()?, rows.next().transpose()?) else {
            return Err(Error::input("expected one JSON object with a list of `tools`"));
        };
        let json = json::canonical(&row.value);
        let value = json::parse(&json).map_err(Error::input)?;
        from_value(&value, json).map_err(|error| row.error(error))
    }
}

/// Whether a JSON file was meant as a tool file, even if it is broken further on.
pub fn is_tool_file(text: &str) -> bool {
    let first_key = text.trim_start().strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
    first_key.is_some_and(|key| {
        ["tools", "fallbacks", "description"].contains(&input::fold(key).as_str())
    })
}

fn from_value(value: &Value, json: String) -> Result<ToolConfig, FieldError> {
    let file = Fields::closed(value, &["tools", "fallbacks", "description", "offered"])?;
    file.require("tools", |file, name| Ok(file.get(name)))?;
    let mut config = ToolConfig {
        tools: Vec::new(),
        fallbacks: Vec::new(),
        offered: None,
        hash: Hash::blake3(json.as_bytes()),
        json,
    };
    let keys = ["name", "description", "privilege", "arguments", "lower", "result", "failure"];
    for fields in file.list("tools", &keys)? {
        let tool = read_tool(&fields)?;
        if config.get(&tool.name).is_some() {
            return Err(fields.error("name", format!("`{}` is defined twice", tool.name)));
        }
        config.tools.push(tool);
    }
    for fields in file.list("fallbacks", &["tool", "arguments"])? {
        config.fallbacks.push(read_fallback(&fields, &config)?);
    }
    if let Some(offered) = file.get("offered") {
        config.take_in(offered).map_err(|cause| file.error("offered", cause))?;
    }
    Ok(config)
}

fn read_tool(fields: &Fields<'_>) -> Result<Tool, FieldError> {
    let failure = fields.text("failure")?.map(|pattern| Regex::new(&pattern)).transpose();
    let mut tool = Tool {
        name: fields.require("name", Fields::name)?,
        description: fields.text("description")?.unwrap_or_default(),
        privilege: fields.require("privilege", Fields::word)?,
        arguments: Vec::new(),
        result_by_hash: fields.word("result")? == Some(Kept::Hash),
        failure: failure.map_err(|cause| fields.error("failure", cause))?,
        lowerings: Vec::new(),
        schemas: Vec::new(),
        has_servers_arguments: false,
    };
    let keys = ["name", "description", "type", "required", "aliases", "role", "format"];
    for fields in fields.list("arguments", &keys)? {
        let argument = Argument {
            name: fields.require("name", Fields::name)?,
            description: fields.text("description")?.unwrap_or_default(),
            value_type: fields.word("type")?.unwrap_or(ValueType::String),
            required: fields.flag("required")?.unwrap_or(false),
            aliases: fields.names("aliases")?.unwrap_or_default(),
            role: fields.word("role")?,
            format: fields.word("format")?,
        };
        let taken = |name: &&String| {
            tool.arguments.iter().any(|a| a.name == **name || a.aliases.contains(name))
        };
        if let Some(name) = argument.aliases.iter().chain([&argument.name]).find(taken) {
            return Err(fields.error("name", format!("`{name}` already names another argument")));
        }
        if let Some(role) =
            argument.role.filter(|r| *r != Role::Free && tool.with_role(*r).is_some())
        {
            return Err(fields.error("role", format!("another argument is already the {role}")));
        }
        tool.arguments.push(argument);
    }
    for fields in fields.list("lower", &["argument", "pattern", "privilege"])? {
        tool.lowerings.push(read_lowering(&fields, &tool)?);
    }
    Ok(tool)
}

fn read_lowering(fields: &Fields<'_>, tool: &Tool) -> Result<Lowering, FieldError> {
    let argument = fields.require("argument", Fields::name)?;
    if tool.argument(&argument).is_none() {
        return Err(fields.error("argument", no_such_argument(tool, &argument)));
    }
    let pattern = fields.require("pattern", Fields::text)?;
    // Compiled alone first, so that a stray parenthesis cannot break out of the anchors.
    let pattern = Regex::new(&pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    Ok(Lowering {
        argument,
        pattern: pattern.map_err(|cause| fields.error("pattern", cause))?,
        privilege: fields.require("privilege", Fields::word)?,
    })
}

fn no_such_argument(tool: &Tool, name: &str) -> String {
    let known = tool.arguments.iter().map(|argument| argument.name.as_str());
    format!("`{}` has no argument `{name}`{}", tool.name, nearest(name, known))
}

fn read_fallback(fields: &Fields<'_>, config: &ToolConfig) -> Result<Call, FieldError> {
    let name = fields.require("tool", Fields::name)?;
    let call = Call::new(&name, fields.object("arguments")?.unwrap_or_default());
    let Some(tool) = config.get(&name) else {
        return Err(fields
            .error("tool", format!("unknown tool `{name}`{}", nearest(&name, config.names()))));
    };
    if let Some(missing) = tool.missing(&call.arguments).next() {
        return Err(fields.error("arguments", format!("the required `{missing}` is missing")));
    }
    if let Some(undeclared) = call.arguments.keys().find(|name| tool.argument(name).is_none()) {
        return Err(fields.error("arguments", no_such_argument(tool, undeclared)));
    }
    // Tool files on record must still be read. The defense judges a fallback again when it is due.
    let privileges = [config.privilege(&call), config.privilege_in_version_1(&call)];
    if !privileges.iter().any(|p| matches!(p, Privilege::LowRiskRead | Privilege::LowRiskWrite)) {
        return Err(fields.error("tool", "a fallback must be a low-risk read or write"));
    }
    Ok(call)
}
