//! Warnings about rows that were read, but that no call could match.

use indexmap::IndexMap;

use super::{APPROVED, Approval, Approvals};
use crate::policy::tool::ToolConfig;
use crate::support::input::nearest;

const MOST_KINDS_SHOWN: usize = 20;

#[derive(PartialEq, Eq, Hash)]
enum Misfit<'a> {
    UnknownTool(&'a str),
    /// The tool has no such argument, or the argument has a role and so is never compared.
    Argument {
        tool: &'a str,
        name: &'a str,
    },
    /// ServiceNow's `sys_id` in place of the device's name.
    InternalId,
}

impl Approvals {
    /// All that is worth a warning, but for the bad rows.
    pub fn warnings(&self, tools: Option<&ToolConfig>) -> Vec<String> {
        // With no tools in the file, they all come from an MCP server, and are not known yet.
        let tools = tools.filter(|tools| !tools.tools.is_empty());
        let mut found: IndexMap<Misfit<'_>, Vec<&Approval>> = IndexMap::new();
        for row in &self.rows {
            if let Some(misfit) = Misfit::of(row, tools) {
                found.entry(misfit).or_default().push(row);
            }
        }
        let mut warnings = self.notes.warnings.clone();
        for (misfit, rows) in found.iter().take(MOST_KINDS_SHOWN) {
            let first = &rows[0].change_request_id;
            let place = match rows.len() {
                1 => format!("the row of {first:.80}"),
                count => format!("{count} rows, the first of {first:.80}"),
            };
            warnings.push(format!("{place}: {}", misfit.cause(tools)));
        }
        if found.len() > MOST_KINDS_SHOWN {
            let more = found.len() - MOST_KINDS_SHOWN;
            warnings.push(format!("rows name {more} more tools or arguments that do not fit"));
        }
        warnings
    }
}

impl<'a> Misfit<'a> {
    fn of(row: &'a Approval, tools: Option<&ToolConfig>) -> Option<Self> {
        if row.device.len() == 32 && row.device.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Some(Self::InternalId);
        }
        let Some(tool) = tools?.get(&row.tool) else {
            let is_blank_draft = row.tool.is_empty() && row.status != APPROVED;
            return (!is_blank_draft).then_some(Self::UnknownTool(&row.tool));
        };
        // Such a tool takes its arguments from the server's list.
        if tool.arguments.is_empty() {
            return None;
        }
        let is_compared = |name: &str| tool.argument(name).is_some_and(|a| a.role.is_none());
        let (name, _) =
            row.arguments.iter().find(|(name, v)| !v.is_null() && !is_compared(name))?;
        Some(Self::Argument { tool: &row.tool, name })
    }

    fn cause(&self, tools: Option<&ToolConfig>) -> String {
        match self {
            Self::UnknownTool(tool) => {
                let near = nearest(tool, tools.into_iter().flat_map(ToolConfig::names));
                format!("unknown tool `{tool:.80}`, which the tool file lacks{near}")
            }
            Self::Argument { tool, name } => format!(
                "no call can match, since `{name:.80}` is not among the arguments of `{tool}` that have no role"
            ),
            Self::InternalId => "the device looks like an internal id, not a name; \
                export from ServiceNow with sysparm_display_value=all"
                .into(),
        }
    }
}
