use std::path::{Path, PathBuf};

use super::{Context, Exit, options};
use crate::Result;
use crate::analyze::export::{self, Dataset, Exported};
use crate::ledger::Reader;
use crate::store::{Archive, Selection, keys};
use crate::support::progress::warn;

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
    let exported = write(context, &args.select.into(), &args.out)?;
    context.out.value(&exported);
    Ok(Exit::Done)
}

pub fn write(context: &mut Context, selection: &Selection, dir: &Path) -> Result<Exported> {
    let key = context.keyring.find(&context.layout.read_identity()?)?;
    let reader =
        super::signed_part(Reader::open_caught_up(&context.layout, keys::of_body, key.as_ref())?);
    let exported =
        export::export(&Archive::new(&reader)?, selection, &Dataset::at(dir)?, key.as_ref())?;
    if !exported.signed {
        warn("the manifest is unsigned, since this user lacks the ledger's signing key");
    }
    let rows: Vec<_> =
        export::TABLES.iter().map(|table| format!("{} {table}", exported.rows[table])).collect();
    context.out.line(format_args!("Wrote {} to {}", rows.join(", "), dir.display()));
    Ok(exported)
}
