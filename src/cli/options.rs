//! Options that several commands share.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use crate::Result;
use crate::api::{Selection, Time, files};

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

pub fn time(text: &str) -> Result<Time> {
    text.parse()
}

// These keep the text as it is. They are for clap to refuse a bad value with the flag's name.

pub fn checked<T: FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.into())
}

pub fn log_key(text: &str) -> Result<String> {
    files::log_key(text).map(|key| key.to_string())
}

pub fn witness_key(text: &str) -> Result<String> {
    files::witness_key(text).map(|key| key.to_string())
}

/// The `AWS_` variables, which say how to reach a bucket.
pub fn s3_variables() -> BTreeMap<String, String> {
    let as_text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(as_text).filter(|(name, _)| name.starts_with("AWS_")).collect()
}

#[derive(clap::Args)]
pub struct Benchmark {
    /// A file or folder of scenarios [default: the 130 embedded ones]
    #[arg(long, value_name = "PATH")]
    pub scenarios: Option<PathBuf>,
    /// A tool file [default: the benchmark's six tools]
    #[arg(long, value_name = "FILE")]
    pub tools: Option<PathBuf>,
}
