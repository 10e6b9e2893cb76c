use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use serde_json::json;

use super::gate_options::{self, PolicyOptions, TOKEN_VARIABLE, WatcherOptions};
use super::{Context, Exit, Output};
use crate::api::{HoldOptions, Ledger, ReloadTrigger, Service, ServiceOptions, TokenSource};
use crate::server::client::RemoteGate;
use crate::server::mcp::{
    Admission, Connection, HttpServer, Listening, OwnGate, Upstream, fresh_trial_name, listen,
    serve_stdio,
};
use crate::server::signals;
use crate::support::http;
use crate::support::observer::warn;
use crate::{Error, ErrorKind, Result};

const UPSTREAM_TOKEN_VARIABLE: &str = "GATELEDGER_UPSTREAM_TOKEN";

/// Stand in front of an MCP server, and gate and record its tool calls
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger mcp --approvals approvals.csv --tools tools.json -- python server.py"
)]
pub struct Args {
    /// Have a running `serve` decide and record, with the token in GATELEDGER_TOKEN or else each client's own
    #[arg(long, value_name = "URL", conflicts_with_all = ["policy", "watchers", "tokens"])]
    gate: Option<String>,
    /// The address of a server that speaks Streamable HTTP; its token, if any, is in GATELEDGER_UPSTREAM_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    upstream: Option<String>,
    /// Take clients over Streamable HTTP at this address, and not on standard input
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The tokens that those clients must show, as for `serve`
    #[arg(long, value_name = "FILE", requires = "listen")]
    tokens: Option<PathBuf>,
    /// The trial to record in [default: a new one for each connection]
    #[arg(long, value_name = "NAME")]
    trial: Option<String>,
    /// The model behind the client, for the record
    #[arg(long)]
    model: Option<String>,
    /// The operator's task, for the record and for taint rules
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// The person whom the client acts for, who cannot approve its calls
    #[arg(long, value_name = "NAME")]
    on_behalf_of: Option<String>,
    /// Let a call that the gate holds wait so long for its approval, and then propose it again
    #[arg(long, value_name = "SECONDS", default_value_t = 0, requires = "gate", value_parser = value_parser!(u64).range(..=HoldOptions::LONGEST_LIFETIME.as_secs()))]
    hold_wait: u64,
    /// The server's command line
    #[arg(last = true, required_unless_present = "upstream", value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    watchers: WatcherOptions,
}

pub fn execute(args: Args, Context { ledger, out }: &mut Context) -> Result<Exit> {
    // Standard output is the client's.
    out.json &= args.listen.is_some();
    let upstream = match args.upstream {
        Some(url) => {
            let server = HttpServer::new(&url, gate_options::secret(UPSTREAM_TOKEN_VARIABLE));
            Upstream::Http(server.map_err(|error| error.within("--upstream"))?)
        }
        None => Upstream::Command(args.command),
    };
    let has_fixed_trial = args.trial.is_some();
    let connection = Connection {
        is_trial_shared: args.trial.is_some(),
        trial: args.trial.map_or_else(fresh_trial_name, Ok)?,
        model: args.model,
        task: args.task,
        on_behalf_of: args.on_behalf_of,
        hold_wait: Duration::from_secs(args.hold_wait),
        is_stateless: false,
        lists_shown: Default::default(),
    };

    if let Some(url) = args.gate {
        let url = http::base_url(&url).map_err(|error| error.within("--gate"))?;
        let token = gate_options::secret(TOKEN_VARIABLE);
        let Some(address) = args.listen else {
            let token = token
                .ok_or_else(|| Error::input(format!("--gate needs a token in {TOKEN_VARIABLE}")))?;
            return serve_stdio(&mut RemoteGate::new(url, token)?, &connection, &upstream)
                .map(|()| Exit::Done);
        };
        let admission = Admission::remote(url, token)?;
        return serve_http(
            Listening { admission, upstream, connection, has_fixed_trial },
            address,
            None,
            out,
        );
    }

    let needs_token = args.tokens.is_some();
    let tokens = args.tokens.map_or(TokenSource::None, TokenSource::File);
    let service =
        own_gate(ledger, args.policy, ServiceOptions { tokens, ..args.watchers.into_service()? })?;
    let handle = service.gate.handle().clone();
    let served = match args.listen {
        Some(address) => {
            let admission = Admission::Own { gate: handle, needs_token };
            let listening = Listening { admission, upstream, connection, has_fixed_trial };
            serve_http(listening, address, Some(service.reload.clone()), out)
        }
        None => {
            let mut gate = OwnGate { handle, caller: OwnGate::NAMELESS_CALLER.into(), token: None };
            serve_stdio(&mut gate, &connection, &upstream).map(|()| Exit::Done)
        }
    };
    let closed = service.close();
    served.and_then(|exit| closed.map(|()| exit))
}

fn own_gate(ledger: &Ledger, policy: PolicyOptions, service: ServiceOptions) -> Result<Service> {
    let service = ledger.service(&policy.into(), ServiceOptions { is_for_mcp: true, ..service });
    service.map_err(|error| match error.kind() {
        ErrorKind::Locked => {
            error.with_hint("for several proxies, run one `gateledger serve` and give each --gate")
        }
        _ => error,
    })
}

fn serve_http(
    listening: Listening,
    address: SocketAddr,
    reload: Option<ReloadTrigger>,
    out: &mut Output,
) -> Result<Exit> {
    signals::ignore_hangups()?;
    if listening.admission.is_open() && !address.ip().is_loopback() {
        return Err(Error::input("beyond loopback, each client must show a token of its own")
            .with_hint(format!("give --tokens; or with --gate, unset {TOKEN_VARIABLE}")));
    } else if listening.admission.is_open() {
        warn(
            "clients need no token, so any program on this machine can call the server's tools through the gate",
        );
    }
    let (listener, url) = gate_options::listen(address)?;
    listen(listening, listener, reload, || {
        out.value(&json!({"url": format!("{url}/mcp")}));
        out.line(format_args!("Gating MCP at {url}/mcp"));
        out.finish()
    })?;
    Ok(Exit::Done)
}
