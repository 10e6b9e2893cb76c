use std::path::{Path, PathBuf};

use super::{Context, Exit, options};
use crate::Result;
use crate::api::{ExportOptions, Exported};

/// Write Parquet tables and a signed manifest
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger export --out exports")]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX; other ledgers may export into it too
    #[arg(long, value_name = "DIR", default_value = "exports")]
    out: PathBuf,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let options = ExportOptions { selection: args.select.into(), s3: options::s3_variables() };
    let exported = context.ledger.export(&args.out, &options)?;
    context.out.value(&exported);
    context.out.line(summary(&exported, &args.out));
    Ok(Exit::Done)
}

pub fn summary(exported: &Exported, place: &Path) -> String {
    let rows: Vec<_> = exported.rows().map(|(table, rows)| format!("{rows} {table}")).collect();
    format!("Wrote {} to {}", rows.join(", "), place.display())
}
