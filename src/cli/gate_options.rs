//! The options that `serve` and `mcp` share.

use std::path::PathBuf;
use std::time::Duration;

use super::options;
use crate::api::{DefenseChoice, GateOptions};
use crate::support::input::Zone;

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
    #[arg(long, requires = "approvals", allow_hyphen_values = true, value_parser = options::checked::<Zone>)]
    zone: Option<String>,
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

impl From<PolicyOptions> for GateOptions {
    fn from(options: PolicyOptions) -> Self {
        let PolicyOptions { approvals, mapping, zone, max_age, defense, tools, shadow, name } =
            options;
        let max_age = max_age.map(Duration::from_secs);
        let defense = DefenseChoice::named(defense);
        Self { approvals, mapping, zone, max_age, defense, tools, shadow, run: name }
    }
}

pub const TOKEN_VARIABLE: &str = "GATELEDGER_TOKEN";

pub fn token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE)
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}
