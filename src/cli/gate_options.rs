//! The options that `serve` and `mcp` share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::options;
use crate::gate::{ApprovalsFile, Policy, TOKEN_VARIABLE};
use crate::policy::defense::DefenseKind;
use crate::policy::tool::ToolConfig;
use crate::support::input::{Encoding, Zone};
use crate::{Error, Result};

#[derive(clap::Args)]
#[group(id = "policy")]
#[command(next_help_heading = "Policy")]
pub struct PolicyOptions {
    /// A CSV or JSON file of approvals, read again whenever it changes [default: nothing is approved]
    #[arg(long, value_name = "FILE")]
    approvals: Option<PathBuf>,
    /// A TOML file that names the approvals file's columns, and the values that must hold
    #[arg(long, value_name = "FILE", requires = "approvals")]
    mapping: Option<PathBuf>,
    /// The zone of the file's times that state none, such as UTC or Europe/Berlin
    #[arg(long, requires = "approvals", allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// Block high-impact calls while the file is older than this
    #[arg(long, value_name = "SECONDS", requires = "approvals", value_parser = clap::value_parser!(u64).range(1..))]
    max_age: Option<u64>,
    /// none, static-allowlist, policy-gate or a .cedar file
    #[arg(long, value_name = "NAME|FILE", default_value = "policy-gate")]
    defense: String,
    /// A tool file [default: the benchmark's six tools for serve, and none for mcp]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Record what would have been blocked, and block nothing
    #[arg(long)]
    shadow: bool,
    /// The run to record in, which goes on across restarts
    #[arg(long, default_value = "live")]
    name: String,
}

impl PolicyOptions {
    pub fn read(self, default_tools: fn() -> ToolConfig, encoding: Encoding) -> Result<Policy> {
        let tools = self.tools.as_deref().map_or_else(|| Ok(default_tools()), ToolConfig::read)?;
        let defense = options::defense(&self.defense, None)?;
        if defense.kind == DefenseKind::Judge {
            return Err(Error::input("the judge needs a model, which the live gate never calls"));
        }
        // Only a warning, since an MCP server may have tools that the file does not list.
        defense.misfit(&tools).into_iter().for_each(crate::support::progress::warn);
        let mapping = options::mapping(self.mapping.as_deref(), self.zone, encoding)?;
        let open = |path| ApprovalsFile::open(path, mapping, self.max_age.map(Duration::from_secs));
        let tools = Arc::new(tools);
        let approvals = self.approvals.map(open).transpose()?;
        let approvals = approvals.map(|file| file.checked_against(Arc::clone(&tools)));
        Ok(Policy { run: self.name, tools, enforced: !self.shadow, defense, approvals })
    }
}

pub fn token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE)
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}
