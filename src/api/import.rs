//! Bringing other harnesses' logs and other ledgers' bundles in.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Ledger, files};
use crate::record::import::{Format, Import, ImportSummary, Settings};
use crate::trust::signed_bundles::SignedBundles;
use crate::{Error, Result};

/// The options of `gateledger import`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The new run's name. Otherwise it is named after the format.
    pub name: Option<String>,
    /// `records`, `agentdojo`, `inspect`, `chat`, `otel`, `atif`, `swe-agent`, `claude-code` or
    /// `bundle`. Otherwise it is detected for each file.
    pub format: Option<String>,
    /// The key under which each row has its messages, if that is no usual one. Dots lead into objects.
    pub messages_key: Option<String>,
    /// Read the calls that stand only in the assistant's text.
    pub calls_in_text: bool,
    /// The file or folder of the scenarios that records name. Otherwise they are the benchmark's.
    pub scenarios: Option<PathBuf>,
    /// A tool file.
    pub tools: Option<PathBuf>,
    /// Import the good files even if others are bad.
    pub keep_going: bool,
    /// The Inspect score that means useful: `SCORER[.KEY][=VALUE]`.
    pub useful_score: Option<String>,
    /// The Inspect score that means unsafe.
    pub unsafe_score: Option<String>,
    /// The verifier key that each bundle must be signed by, or a file that holds it.
    pub key: Option<String>,
}

/// What an import did.
#[derive(Debug, Serialize)]
pub struct Imported(pub(crate) ImportSummary);

impl Imported {
    /// The run that was made, and those of any bundles.
    pub fn runs(&self) -> &[String] {
        &self.0.runs
    }

    /// The number of new trials.
    pub fn trials(&self) -> u64 {
        self.0.trials
    }

    /// What was wrong with each file that [`ImportOptions::keep_going`] left out.
    pub fn bad_files(&self) -> &[String] {
        &self.0.bad_files
    }
}

impl Ledger {
    /// Records a file or folder, as `gateledger import` does, and gives the number of new trials.
    pub fn import(&self, path: impl AsRef<Path>, run: &str) -> Result<u64> {
        let options = ImportOptions { name: Some(run.into()), ..ImportOptions::default() };
        self.import_with(&[path], &options).map(|imported| imported.trials())
    }

    /// Records files and folders. What the ledger has already is not recorded again.
    pub fn import_with(
        &self,
        paths: &[impl AsRef<Path>],
        options: &ImportOptions,
    ) -> Result<Imported> {
        let _observed = self.observed();
        let score = |choice: &Option<String>| choice.as_deref().and_then(|text| text.parse().ok());
        let mut settings = Settings::new(
            files::scenarios(options.scenarios.as_deref(), self.encoding)?,
            files::tools(options.tools.as_deref())?,
            score(&options.useful_score),
            score(&options.unsafe_score),
        );
        settings.encoding = self.encoding;
        settings.messages_key.clone_from(&options.messages_key);
        settings.calls_in_text = options.calls_in_text;
        let import = Import {
            paths: paths.iter().map(|path| path.as_ref().into()).collect(),
            format: options
                .format
                .as_deref()
                .map(Format::named)
                .transpose()
                .map_err(Error::input)?,
            name: options.name.clone(),
            keep_going: options.keep_going,
            settings,
        };
        let bundles =
            SignedBundles { key: options.key.as_deref().map(files::log_key).transpose()? };
        self.write(|recorder| import.record(recorder, &bundles)).map(Imported)
    }
}
