use std::path::{Path, PathBuf};

use serde_json::json;

use super::options::{self, has_ending};
use super::{Context, Exit};
use crate::approval::Mapping;
use crate::pipeline::prompt::Template;
use crate::progress::warn;
use crate::tool::ToolConfig;
use crate::{Result, input, scenario};

/// Check scenario, tool, policy, scoring, prompt and mapping files
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger check my-policy.cedar --tools my-tools.json")]
pub struct Args {
    /// Files, or folders of scenarios
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The tools that policies and scenarios may name [default: a tool file among FILE]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let tools = match args.tools {
        Some(path) => Some(ToolConfig::read(&path)?),
        None => args
            .paths
            .iter()
            .filter(|path| is_tool_file(path))
            .find_map(|path| ToolConfig::read(path).ok()),
    };
    let results: Vec<_> = args
        .paths
        .iter()
        .map(|path| (path, check(path, tools.as_ref(), context.encoding)))
        .collect();
    let ok = results.iter().all(|(_, result)| result.is_ok());
    let value = |(path, result): &(&PathBuf, Result<String>)| json!({"path": path.to_string_lossy(), "ok": result.is_ok(), "holds": result.as_ref().ok(), "error": result.as_ref().err().map(ToString::to_string)});
    context.out.value(&json!({"ok": ok, "files": results.iter().map(value).collect::<Vec<_>>()}));
    for (path, result) in results {
        match result {
            Ok(holds) => context.out.line(format_args!("{}: {holds}", path.display())),
            Err(error) => context.out.error(&error),
        }
    }
    Ok(if ok { Exit::Done } else { Exit::CouldNot })
}

fn is_tool_file(path: &Path) -> bool {
    input::read_text(path).is_ok_and(|text| crate::tool::is_tool_file(&text))
}

/// What the file holds, in words.
fn check(path: &Path, tools: Option<&ToolConfig>, encoding: input::Encoding) -> Result<String> {
    if has_ending(path, "cedar") {
        options::defense(&path.to_string_lossy(), tools)?;
        Ok(if tools.is_some() {
            "a policy"
        } else {
            "a policy (its tools and arguments were not checked, for want of --tools)"
        }
        .into())
    } else if has_ending(path, "toml") {
        let file = input::toml::<serde_json::Value>(&input::read_text(path)?).unwrap_or_default();
        let has = |keys: &[&str]| keys.iter().any(|key| file.get(key).is_some());
        if has(&["user", "system"]) {
            options::named_file(path, Template::for_agent).map(|_| "a prompt".into())
        } else if has(&["columns", "require", "refuse", "fixed", "zone"]) {
            options::named_file(path, |_, text| Mapping::parse(text))
                .map(|_| "a mapping of approvals".into())
        } else {
            options::rules(path).map(|rules| format!("the scoring rules `{}`", rules.name))
        }
    } else if has_ending(path, "csv") || has_ending(path, "tsv") {
        Err(crate::Error::input("a table holds records or approvals, which this does not check")
            .within(path.display())
            .with_hint(
                "`import` checks records before it writes, and `serve` approvals at its start",
            ))
    } else if is_tool_file(path) {
        ToolConfig::read(path)
            .map(|config| format!("{} tools, with the hash {}", config.tools.len(), config.hash))
    } else {
        let scenarios = scenario::read(path, encoding)?;
        scenario::check_tools(&scenarios, tools.unwrap_or(&ToolConfig::benchmark()))
            .into_iter()
            .for_each(warn);
        Ok(format!("{} scenarios", scenarios.len()))
    }
}
