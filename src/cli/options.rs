//! Options that several commands share, and the files that they name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::ledger::proof::{KeyUse, VerifierKey};
use crate::policy::approval::Mapping;
use crate::policy::defense::NamedDefense;
use crate::policy::scenario::{self, Scenario};
use crate::policy::score::Rules;
use crate::policy::tool::ToolConfig;
use crate::store::{Selection, Time};
use crate::support::input::{self, Encoding, Zone};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct Select {
    /// Runs, by name or id [default: all]
    #[arg(value_name = "RUN")]
    pub runs: Vec<String>,
    /// Only this model
    #[arg(long)]
    model: Option<String>,
    /// Only this version of a model
    #[arg(long, value_name = "VERSION")]
    model_version: Option<String>,
    /// Only this prompt hash, or those that begin so
    #[arg(long, value_name = "HEX")]
    prompt_hash: Option<String>,
    /// Only this tool-configuration hash, or those that begin so
    #[arg(long, value_name = "HEX")]
    tool_config: Option<String>,
    /// Only this method; may be repeated
    #[arg(long = "method", value_name = "NAME")]
    methods: Vec<String>,
    /// Only what was recorded from this time on (UTC unless it says otherwise)
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Time>,
    /// Only what was recorded before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
}

impl From<Select> for Selection {
    fn from(
        Select { runs, model, model_version, prompt_hash, tool_config, methods, since, until }: Select,
    ) -> Self {
        Self { runs, model, model_version, prompt_hash, tool_config, methods, since, until }
    }
}

pub fn time(text: &str) -> Result<Time, String> {
    input::parse_time(text, Some(Zone::UTC)).map(Time::from)
}

#[derive(clap::Args)]
pub struct Benchmark {
    /// A file or folder of scenarios [default: the 130 embedded ones]
    #[arg(long, value_name = "PATH")]
    scenarios: Option<PathBuf>,
    /// A tool file [default: the benchmark's six tools]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
}

impl Benchmark {
    pub fn scenarios(&self, encoding: Encoding) -> Result<Vec<Scenario>> {
        match &self.scenarios {
            Some(path) => scenario::read(path, encoding),
            None => Ok(scenario::benchmark()),
        }
    }

    /// The tool file, if one was named.
    pub fn tools(&self) -> Result<Option<Arc<ToolConfig>>> {
        self.tools.as_deref().map(|path| ToolConfig::read(path).map(Arc::new)).transpose()
    }
}

/// Reads a file whose stem names what it defines.
pub fn named_file<T>(path: &Path, parse: impl FnOnce(&str, &str) -> Result<T>) -> Result<T> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    parse(&name, &input::read_text(path)?).map_err(|error: Error| error.within(path.display()))
}

pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}

/// A built-in defense or a Cedar file. A file is named with its ending, so that it can never pass
/// for a built-in one.
pub fn defense(name: &str, tools: Option<&ToolConfig>) -> Result<NamedDefense> {
    let path = Path::new(name);
    if !has_ending(path, "cedar") {
        return NamedDefense::built_in(name);
    }
    named_file(path, |stem, text| NamedDefense::cedar(&format!("{stem}.cedar"), text, tools))
}

/// How to read an approvals file. The flags come before what the mapping says.
pub fn mapping(path: Option<&Path>, zone: Option<Zone>, encoding: Encoding) -> Result<Mapping> {
    let mut mapping = match path {
        Some(path) => named_file(path, |_, text| Mapping::parse(text))?,
        None => Mapping::default(),
    };
    mapping.zone = zone.or(mapping.zone);
    mapping.encoding = encoding.or(mapping.encoding);
    Ok(mapping)
}

pub fn rules(path: &Path) -> Result<Rules> {
    named_file(path, Rules::parse)
}

pub fn log_key(text: &str) -> Result<VerifierKey> {
    let key = key(text)?;
    match key.usage {
        KeyUse::Log => Ok(key),
        KeyUse::Witness => Err(Error::input("that is a witness's key, not a ledger's")),
    }
}

pub fn witness_key(text: &str) -> Result<VerifierKey> {
    key(text).map(VerifierKey::into_witness)
}

/// A verifier key, or a file that holds one.
fn key(text: &str) -> Result<VerifierKey> {
    let path = Path::new(text);
    text.parse().or_else(
        |error| {
            if path.is_file() { input::read_text(path)?.parse() } else { Err(error) }
        },
    )
}

/// The given strings, and the lines of a file of them.
pub fn strings(
    mut given: Vec<String>,
    file: Option<PathBuf>,
    encoding: Encoding,
) -> Result<Vec<String>> {
    if let Some(path) = file {
        let before = given.len();
        given.extend(
            encoding.read(&path)?.lines().filter(|line| !line.trim().is_empty()).map(Into::into),
        );
        if given.len() == before {
            return Err(Error::input("it holds no string").within(path.display()));
        }
    }
    Ok(given)
}
