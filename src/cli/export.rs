use std::path::PathBuf;

use super::{Context, Exit, options};
use crate::Result;
use crate::api::ExportOptions;

/// Write Parquet tables and a signed manifest
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger export --out exports")]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX; other ledgers may export into it too
    #[arg(long, value_name = "DIR", default_value = "exports")]
    out: PathBuf,
    /// Also write the table `messages`, which has the conversations
    #[arg(long)]
    messages: bool,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let options = ExportOptions {
        selection: context.select(args.select),
        messages: args.messages,
        s3: options::s3_variables(),
    };
    let exported = context.ledger.export(&args.out, &options)?;
    context.out.value(&exported);
    let rows: Vec<_> = exported.rows().map(|(table, rows)| format!("{rows} {table}")).collect();
    context.out.line(format_args!("Wrote {} to {}", rows.join(", "), args.out.display()));
    Ok(Exit::Done)
}
