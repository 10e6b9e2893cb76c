//! Reading the files that options name: defenses, rules, mappings, keys and lists.

use std::path::Path;
use std::sync::Arc;

use super::shipped;
use crate::ledger::proof::{KeyUse, VerifierKey};
use crate::policy::approval::Mapping;
use crate::policy::defense::NamedDefense;
use crate::policy::scenario;
use crate::policy::scenario::Scenario;
use crate::policy::score::Rules;
use crate::policy::tool::ToolConfig;
use crate::support::input::{self, Encoding, Zone};
use crate::{Error, Result};

/// Reads a file whose stem names what it defines.
pub fn named_file<T>(path: &Path, parse: impl FnOnce(&str, &str) -> Result<T>) -> Result<T> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    parse(&name, &shipped::read_text(path)?).map_err(|error: Error| error.within(path.display()))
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
    let rules = named_file(path, Rules::parse)?;
    if rules.is_of_function {
        return Err(Error::input("only a scorer's record has `function`").within(path.display()));
    }
    Ok(rules)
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
pub fn strings(given: &[String], file: Option<&Path>, encoding: Encoding) -> Result<Vec<String>> {
    // The empty string is in every text.
    if given.iter().any(String::is_empty) {
        return Err(Error::input("a string to erase or withhold is empty"));
    }
    let mut given = given.to_vec();
    if let Some(path) = file {
        let before = given.len();
        given.extend(
            encoding.read(path)?.lines().filter(|line| !line.trim().is_empty()).map(Into::into),
        );
        if given.len() == before {
            return Err(Error::input("it holds no string").within(path.display()));
        }
    }
    Ok(given)
}

/// The scenarios at `path`, or else the benchmark's.
pub fn scenarios(path: Option<&Path>, encoding: Encoding) -> Result<Vec<Scenario>> {
    match path {
        Some(path) => scenario::read(path, encoding),
        None => Ok(scenario::benchmark()),
    }
}

/// The tool file, if one is named.
pub fn tools(path: Option<&Path>) -> Result<Option<Arc<ToolConfig>>> {
    path.map(|path| named_file(path, |_, text| ToolConfig::parse(text)).map(Arc::new)).transpose()
}

/// The tool file, or else the benchmark's.
pub fn tools_or_benchmark(path: Option<&Path>) -> Result<Arc<ToolConfig>> {
    Ok(tools(path)?.unwrap_or_else(|| Arc::new(ToolConfig::benchmark())))
}
