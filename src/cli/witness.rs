use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, options};
use crate::api::{Cosigned, Witness, files};
use crate::server;
use crate::support::http;
use crate::{Error, ErrorKind, Result};

/// Collect witnesses' cosignatures, or be a witness
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger witness collect --witness https://witness.example.com witness.vkey"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have the present checkpoint cosigned
    #[command(
        after_help = "Example: gateledger witness collect --witness https://witness.example.com witness.vkey"
    )]
    Collect {
        #[command(flatten)]
        witnesses: Remotes,
        /// Write the cosigned checkpoint here and not into the ledger, which works beside a writer
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Cosign the checkpoints of the given ledgers, as long as each extends the last
    #[command(
        after_help = "Example: gateledger witness serve --name example.com/witness --state witness --log ledger.vkey"
    )]
    Serve {
        /// The witness's name in its cosignatures
        #[arg(long)]
        name: String,
        /// The folder for its key and its memory of each ledger
        #[arg(long, value_name = "DIR")]
        state: PathBuf,
        /// A ledger's verifier key, or a file that holds it; may be repeated
        #[arg(long = "log", value_name = "VKEY", required = true, value_parser = options::log_key)]
        logs: Vec<String>,
        /// Where to listen
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7380")]
        listen: SocketAddr,
    },
}

#[derive(clap::Args)]
pub struct Remotes {
    /// A witness's address and its verifier key, or a file that holds the key; may be repeated
    #[arg(long, num_args = 2, value_names = ["URL", "VKEY"])]
    witness: Vec<String>,
}

impl Remotes {
    pub fn pairs(&self) -> Vec<(String, String)> {
        options::pairs(&self.witness)
    }
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    match args.command {
        Command::Collect { witnesses, out } => collect(&witnesses.pairs(), out, context),
        Command::Serve { name, state, logs, listen } => http::runtime()?.block_on(async {
            let logs = logs.iter().map(|key| files::log_key(key)).collect::<Result<_>>()?;
            let witness = Witness::open(&state, &name, logs)?;
            let cannot_listen =
                |cause| Error::io(cause).within(format_args!("cannot listen on {listen}"));
            let listener = tokio::net::TcpListener::bind(listen).await.map_err(cannot_listen)?;
            let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
            context.out.value(&json!({"url": url, "vkey": witness.key().to_string()}));
            context.out.line(format_args!("Witness at {url} with the key {}", witness.key()));
            context.out.finish()?;
            server::witness::serve(witness, listener).await.map(|()| Exit::Done)
        }),
    }
}

fn collect(
    witnesses: &[(String, String)],
    out: Option<PathBuf>,
    context: &mut Context,
) -> Result<Exit> {
    if witnesses.is_empty() {
        return Err(Error::input("name a witness with --witness URL VKEY"));
    }
    let Cosigned { checkpoint, mut failures } =
        context.ledger.collect_cosignatures(witnesses, out.as_deref())?;
    let cosigned = witnesses.len() - failures.len();
    let failed: Vec<_> = failures.iter().map(ToString::to_string).collect();
    context.out.value(&json!({"ok": failed.is_empty(), "cosigned": cosigned, "failures": failed, "checkpoint": checkpoint.to_string()}));
    context.out.line(format_args!(
        "{cosigned} of {} witnesses cosigned {}",
        witnesses.len(),
        checkpoint.head
    ));
    // A refusal is graver than an outage, so it decides the exit code.
    failures.sort_by_key(|failure| failure.kind() == ErrorKind::Damaged);
    let gravest = failures.pop();
    failures.into_iter().for_each(crate::support::observer::warn);
    gravest.map_or(Ok(Exit::Done), Err)
}
