use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Context, Exit};
use crate::api::{CheckOptions, FileCheck};
use crate::support::input::Zone;
use crate::support::observer::warn;
use crate::{Error, Result};

/// Check approvals, result records, scenarios, and tool, policy, scoring, prompt and mapping files
#[derive(clap::Args)]
#[command(
    after_help = "Examples: gateledger check my-policy.cedar --tools my-tools.json\n          \
    gateledger check changes.json --mapping servicenow.toml"
)]
pub struct Args {
    /// Files, or folders of scenarios
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The tools that the files may name [default: a tool file among FILE]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The mapping to read approvals with [default: a mapping among FILE]
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// The zone of the approvals' times that state none, such as UTC or Europe/Berlin
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// The scenarios that result records name [default: the 130 embedded ones]
    #[arg(long, value_name = "PATH")]
    scenarios: Option<PathBuf>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { paths, tools, mapping, zone, scenarios } = args;
    let options = CheckOptions { paths, tools, mapping, zone, scenarios };
    let files: Vec<_> = options.paths.iter().zip(context.ledger.check_files(&options)?).collect();
    let ok = files.iter().all(|(_, findings)| findings.errors.is_empty());
    let values: Vec<_> = files.iter().map(|(path, findings)| to_json(path, findings)).collect();
    context.out.value(&json!({"ok": ok, "files": values}));
    for (path, findings) in files {
        findings.warnings.iter().for_each(warn);
        if let Some(holds) = findings.holds {
            context.out.line(format_args!("{}: {holds}", path.display()));
        }
        findings.errors.iter().for_each(|error| context.out.error(error));
    }
    Ok(if ok { Exit::Done } else { Exit::CouldNot })
}

fn to_json(path: &Path, findings: &FileCheck) -> Value {
    let errors: Vec<_> = findings.errors.iter().map(Error::to_string).collect();
    json!({
        "path": path.to_string_lossy(),
        "ok": errors.is_empty(),
        "holds": findings.holds,
        "error": errors.first(),
        "errors": errors,
        "bad_rows": findings.bad_rows,
        "warnings": findings.warnings,
    })
}
