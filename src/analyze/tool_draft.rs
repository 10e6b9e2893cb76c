//! `tools draft`: a first tool file, from the tools that are on record.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::ledger::Seq;
use crate::policy::tool::{Privilege, ToolConfig, ValueType};
use crate::policy::transcript::{OfferedTool, Transcript};
use crate::store::{Archive, DocumentKind, Inputs, Selection, StoredTrial, Unavailable, keys};
use crate::support::escape;
use crate::support::input::json;
use crate::support::observer::warn;
use crate::support::plural::counted;
use crate::{Error, Result};

const ADVICE: &str = "A draft. Every tool is high-impact until you lower its privilege. Give the \
    roles target and payload to the arguments that an approval names.";

#[derive(Debug, Serialize)]
pub struct ToolDraft {
    description: &'static str,
    pub tools: Vec<DraftTool>,
}

#[derive(Debug, Serialize)]
pub struct DraftTool {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    /// A server's own hints, such as `readOnlyHint`, are its word only, and lower nothing.
    privilege: Privilege,
    arguments: Vec<DraftArgument>,
}

#[derive(Debug, Serialize)]
struct DraftArgument {
    name: String,
    #[serde(rename = "type")]
    value_type: ValueType,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    required: bool,
}

/// What the record says of tools. Of two lists with one tool, the later counts.
#[derive(Default)]
struct Seen {
    listed: BTreeMap<String, OfferedTool>,
    /// Each tool that was called, with the names of the arguments that it was given.
    called: BTreeMap<String, BTreeSet<String>>,
    /// The events of tool files, which may each hold an MCP server's list.
    tool_files: BTreeSet<Seq>,
}

impl ToolDraft {
    pub fn of(archive: &Archive<'_>, selection: &Selection) -> Result<Self> {
        let mut seen = Seen::default();
        if selection.runs.is_empty() {
            // A client may have connected and called nothing, so that no trial names its list.
            for stored in archive.near(&[keys::OUTSIDE_RUNS]) {
                let stored = stored?;
                if stored.event.body.document().is_some_and(|it| it.kind == DocumentKind::Tools) {
                    seen.tool_files.insert(stored.seq());
                }
            }
        }
        let read = |stored: StoredTrial| {
            let live = stored.steps.iter().filter_map(|step| step.live.as_ref());
            let tool_files = BTreeSet::from_iter(live.map(|live| live.request.tools));
            Ok((archive.conversation(&stored)?, tool_files))
        };
        archive.each_trial(selection, read, |(conversation, tool_files)| {
            seen.take_conversation(conversation);
            seen.tool_files.extend(tool_files);
            Ok(())
        })?;
        seen.read_server_lists(&Inputs::new(archive))?;
        let tools = seen.into_tools();
        if tools.is_empty() {
            return Err(Error::input("no list of tools and no call is on record")
                .with_hint("import some traces, or connect a client through `gateledger mcp`"));
        }
        Ok(Self { description: ADVICE, tools })
    }

    /// The tool file, laid out for a person to edit.
    pub fn text(&self) -> Result<String> {
        let text = serde_json::to_string_pretty(self).map_err(Error::io)? + "\n";
        ToolConfig::parse(&text).map_err(|error| error.within("the drafted tool file"))?;
        Ok(text)
    }
}

impl Seen {
    fn take_conversation(&mut self, conversation: Transcript) {
        for made in conversation.calls() {
            let arguments = self.called.entry(made.call.tool.clone()).or_default();
            arguments.extend(made.call.arguments.keys().cloned());
        }
        self.listed.extend(conversation.tools.into_iter().map(|tool| (tool.name.clone(), tool)));
    }

    fn read_server_lists(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        for seq in &self.tool_files {
            let file = match inputs.tools(*seq) {
                Ok(file) => json::parse(&file.json).map_err(Error::input)?,
                Err(Unavailable::Failed(error)) => return Err(error),
                Err(Unavailable::Erased(_)) => {
                    warn(format_args!("the tools of event {seq} are erased, and so left out"));
                    continue;
                }
            };
            for tool in file["offered"].as_array().into_iter().flatten() {
                let name = tool["name"].as_str().unwrap_or_default().to_owned();
                let description = tool["description"].as_str().map(Into::into);
                let parameters = tool.get("inputSchema").cloned();
                self.listed.insert(name.clone(), OfferedTool { name, description, parameters });
            }
        }
        Ok(())
    }

    fn into_tools(mut self) -> Vec<DraftTool> {
        let names = BTreeSet::from_iter(self.listed.keys().chain(self.called.keys()).cloned());
        let mut tools = Vec::new();
        let mut unlisted = 0;
        for name in names {
            if !is_plain(&name) {
                warn(format_args!(
                    "left out: the tool {name:?}, whose name a tool file cannot have"
                ));
                continue;
            }
            let listed = self.listed.remove(&name);
            unlisted += u64::from(listed.is_none());
            let given = self.called.remove(&name).unwrap_or_default();
            tools.push(DraftTool::of(name, listed, given));
        }
        if unlisted > 0 {
            let unlisted = counted(unlisted, "tool");
            warn(format_args!(
                "drafted from calls alone: {unlisted} in no list. A model may have made up a name or an argument"
            ));
        }
        tools
    }
}

impl DraftTool {
    /// The arguments are the schema's, or with no schema those that calls have `given`.
    fn of(name: String, listed: Option<OfferedTool>, given: BTreeSet<String>) -> Self {
        let (description, schema) =
            listed.map_or((None, None), |it| (it.description, it.parameters));
        let schema = schema.unwrap_or_default();
        let properties: IndexMap<String, &Value> = match schema["properties"].as_object() {
            Some(properties) => properties.iter().map(|(name, it)| (name.clone(), it)).collect(),
            None => given.into_iter().map(|name| (name, &Value::Null)).collect(),
        };
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut arguments = Vec::new();
        for (argument, property) in properties {
            if !is_plain(&argument) {
                warn(format_args!("left out: the argument {argument:?} of {name}"));
                continue;
            }
            let value_type = property["type"].as_str().and_then(|word| word.parse().ok());
            arguments.push(DraftArgument {
                value_type: value_type.unwrap_or(ValueType::Any),
                required: required.iter().any(|it| *it == argument),
                name: argument,
            });
        }
        // A server wrote it, and a person will read it in an editor or a terminal.
        let description = description.unwrap_or_default();
        let description = escape::terminal(description.trim().lines().next().unwrap_or_default());
        let privilege = Privilege::HighImpactWrite;
        Self { name, description: description.into(), privilege, arguments }
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(escape::is_unsafe)
}
