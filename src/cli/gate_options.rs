//! The options that `serve` and `mcp` share.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use super::options;
use crate::api::{DefenseChoice, GateOptions, ServiceOptions, Webhook};
use crate::support::input::Zone;
use crate::support::observer::warn;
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

/// Whom a gate tells what it does.
#[derive(clap::Args)]
#[group(id = "watchers")]
#[command(next_help_heading = "Webhook and witnesses")]
pub struct WatcherOptions {
    /// Post blocks, holds and changes of health here, signed with the secret in GATELEDGER_WEBHOOK_SECRET
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// A witness's address and its verifier key, or a file that holds the key; may be repeated
    #[arg(long, num_args = 2, value_names = ["URL", "VKEY"])]
    witness: Vec<String>,
    /// How often to have the witnesses cosign
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "witness", value_parser = clap::value_parser!(u64).range(1..))]
    witness_every: u64,
}

impl WatcherOptions {
    pub fn into_service(self) -> Result<ServiceOptions> {
        let webhook = |url: String| {
            let missing =
                || Error::input(format!("it needs a secret in {WEBHOOK_SECRET_VARIABLE}"));
            let webhook = secret(WEBHOOK_SECRET_VARIABLE).ok_or_else(missing);
            webhook
                .and_then(|secret| Webhook::new(&url, &secret))
                .map_err(|error| error.within("--webhook"))
        };
        Ok(ServiceOptions {
            webhook: self.webhook.map(webhook).transpose()?,
            witnesses: options::pairs(&self.witness),
            witness_every: Duration::from_secs(self.witness_every),
            ..ServiceOptions::default()
        })
    }
}

pub const TOKEN_VARIABLE: &str = "GATELEDGER_TOKEN";
const WEBHOOK_SECRET_VARIABLE: &str = "GATELEDGER_WEBHOOK_SECRET";

pub fn secret(variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The listener and its address.
pub fn listen(address: SocketAddr) -> Result<(TcpListener, String)> {
    let cannot_listen = |cause| Error::io(cause).within(format_args!("cannot listen on {address}"));
    let listener = TcpListener::bind(address).map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
    if !address.ip().is_loopback() {
        warn(
            "this is plain HTTP: put TLS in front of it, or tokens cross the network in the clear",
        );
    }
    Ok((listener, url))
}
