use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use clap::value_parser;
use serde_json::json;

use super::gate_options::{self, PolicyOptions, TOKEN_VARIABLE};
use super::{Context, Exit};
use crate::api::{GateOptions, files};
use crate::server::http::{Limits, Tokens, serve};
use crate::server::signals;
use crate::{Error, Result};

/// Decide on live agents' tool calls over HTTP, and record each before answering
#[derive(clap::Args)]
#[command(after_help = "Callers need a bearer token: GATELEDGER_TOKEN, or one from --tokens.\n\n\
    Example: gateledger serve --approvals approvals.csv --tools network-tools.json")]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7379")]
    listen: SocketAddr,
    /// A TOML file with a line `caller = "token"` for each caller, in place of GATELEDGER_TOKEN
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// The largest request
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20, value_parser = value_parser!(u32).range(1024..=16 << 20))]
    max_body: u32,
    /// The largest request to /v1/traces or /v1/logs, packed or unpacked
    #[arg(long, value_name = "BYTES", default_value_t = 20 << 20, value_parser = value_parser!(u32).range(1024..=64 << 20))]
    max_otlp_body: u32,
    /// The most requests under way at once
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u16).range(1..))]
    max_in_flight: u16,
    #[command(flatten)]
    policy: PolicyOptions,
}

pub fn execute(args: Args, Context { ledger, out }: &mut Context) -> Result<Exit> {
    signals::ignore_hangups()?;
    let tokens = match (&args.tokens, gate_options::token()) {
        (Some(path), _) => files::named_file(path, |_, text| Tokens::parse(text))?,
        (None, Some(token)) => {
            Tokens::single(token).map_err(|error| error.within(TOKEN_VARIABLE))?
        }
        (None, None) => {
            return Err(Error::input("there is no token for callers to show")
                .with_hint(format!("set {TOKEN_VARIABLE}, or name a file with --tokens")));
        }
    };
    let limits = Limits {
        body_bytes: args.max_body as usize,
        otlp_body_bytes: args.max_otlp_body as usize,
        in_flight: args.max_in_flight.into(),
    };
    let cannot_listen =
        |cause| Error::io(cause).within(format_args!("cannot listen on {}", args.listen));
    let listener = TcpListener::bind(args.listen).map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
    if !args.listen.ip().is_loopback() {
        crate::support::observer::warn(
            "this is plain HTTP: put TLS in front of it, or tokens cross the network in the clear",
        );
    }
    let options = GateOptions::from(args.policy);
    let gate = ledger.gate(&options)?;
    let served = serve(&gate, listener, tokens, limits, || {
        let mode = if options.shadow { "Shadowing" } else { "Enforcing" };
        out.value(&json!({"url": url, "run": options.run, "enforced": !options.shadow}));
        out.line(format_args!("{mode} {} at {url}, into the run {}", gate.defense, options.run));
        out.finish()
    });
    if let Some(cause) = gate.handle().health().ledger {
        return Err(Error::io(cause)
            .within("the gate cannot record, so it has stopped")
            .with_hint(
                "remove the cause and start it again; every call that it answered is kept",
            ));
    }
    served.and(gate.close()).map(|()| Exit::Done)
}
