use std::ffi::OsString;

use super::gate_options::{self, PolicyOptions, TOKEN_VARIABLE};
use super::{Context, Exit};
use crate::api::random;
use crate::server::mcp::{Connection, RemoteGate, proxy};
use crate::support::http;
use crate::{Error, ErrorKind, Result};

/// Wrap a stdio MCP server, and gate and record its tool calls
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger mcp --approvals approvals.csv --tools tools.json -- python server.py"
)]
pub struct Args {
    /// Have a running `serve` decide and record, with the token in GATELEDGER_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "policy")]
    gate: Option<String>,
    /// The trial to record in [default: a new one for this connection]
    #[arg(long, value_name = "NAME")]
    trial: Option<String>,
    /// The model behind the client, for the record
    #[arg(long)]
    model: Option<String>,
    /// The operator's task, for the record and for taint rules
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// The server's command line
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyOptions,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    // Standard output is the client's.
    context.out.json = false;
    let Args { gate, trial, model, task, command, policy } = args;
    let fresh = format!(
        "mcp-{}-{}",
        chrono::Utc::now().format("%Y%m%d-%H%M%S"),
        hex::encode(random::<4>()?)
    );
    let connection = Connection { trial: trial.unwrap_or(fresh), model, task };
    if let Some(url) = gate {
        let token = gate_options::token()
            .ok_or_else(|| Error::input(format!("--gate needs a token in {TOKEN_VARIABLE}")))?;
        let url = http::base_url(&url).map_err(|error| error.within("--gate"))?;
        return proxy(&mut RemoteGate::new(url, token)?, connection, &command).map(|()| Exit::Done);
    }
    let gate = context.ledger.gate_for_mcp(&policy.into()).map_err(|error| match error.kind() {
        ErrorKind::Locked => {
            error.with_hint("for several proxies, run one `gateledger serve` and give each --gate")
        }
        _ => error,
    })?;
    let proxied = proxy(&mut gate.handle().clone(), connection, &command);
    proxied.and(gate.close()).map(|()| Exit::Done)
}
