//! The library's entry point.

use std::path::Path;
use std::sync::Arc;

use crate::analyze::metrics::{Sample, Tally};
use crate::analyze::replay::Replay;
use crate::ledger::{Keyring, Layout, Reader};
use crate::policy::defense::NamedDefense;
use crate::policy::{Defense, scenario};
use crate::record::import::{Import, Settings};
use crate::store::{Archive, Recorder, Selection, keys};
use crate::trust::signed_bundles::SignedBundles;
use crate::trust::verify::{VerifyOptions, verify};
use crate::{Error, Result};

/// A ledger's folder, and the folder of its signing key. Each method opens the ledger for as long as
/// it runs, so the command line can use it between calls.
#[derive(Clone, Debug)]
pub struct Ledger {
    layout: Layout,
    keyring: Keyring,
}

impl Ledger {
    /// Makes a ledger in `dir`, and its signing key in `keys`. `origin` is its name in checkpoints.
    pub fn create(dir: impl AsRef<Path>, keys: impl AsRef<Path>, origin: &str) -> Result<Self> {
        Recorder::create(&Layout::new(dir.as_ref()), &Keyring::at(keys.as_ref()), origin, None)?;
        Self::open(dir, keys)
    }

    /// A ledger that exists. Only the methods that write need its key to be in `keys`.
    pub fn open(dir: impl AsRef<Path>, keys: impl AsRef<Path>) -> Result<Self> {
        let layout = Layout::new(dir.as_ref());
        layout.require().map(|()| Self { layout, keyring: Keyring::at(keys.as_ref()) })
    }

    /// The key that auditors check the ledger with.
    pub fn verifier_key(&self) -> Result<String> {
        self.layout.read_identity().map(|key| key.to_string())
    }

    /// Records a file or folder, as `gateledger import` does, and gives the number of new trials.
    pub fn import(&self, path: impl AsRef<Path>, run: &str) -> Result<u64> {
        let paths = vec![path.as_ref().into()];
        let settings = Settings::new(scenario::benchmark(), None, None, None);
        let import =
            Import { paths, settings, name: Some(run.into()), format: None, keep_going: false };
        Recorder::with(&self.layout, &self.keyring, |recorder| {
            Ok(import.record(recorder, &SignedBundles::default())?.trials)
        })
    }

    /// Replays the run `source` under `defense`, as a new run. The ledger names the defense after that
    /// run; it cannot hold its code, so `verify --recompute` counts these trials apart.
    pub fn replay(&self, source: &str, defense: impl Defense + 'static, run: &str) -> Result<()> {
        let defense = Some(NamedDefense::custom(&format!("{run}.rs"), Arc::new(defense)));
        let replay = Replay {
            selection: Selection::of_runs([source]),
            defense,
            rules: None,
            name: Some(run.into()),
        };
        Recorder::with(&self.layout, &self.keyring, |recorder| {
            let before = recorder.writer.snapshot()?;
            replay.record(&Archive::new(&before)?, recorder).map(drop)
        })
    }

    /// The rates over all of a run's trials, which must be of one model, method and scoring.
    pub fn tally(&self, run: &str) -> Result<Tally> {
        let reader = Reader::open(&self.layout, keys::of_body, None)?;
        let sample = Sample::of(&Archive::new(&reader)?, &Selection::of_runs([run]))?;
        let mut tally = Tally::default();
        if sample.arms.values().len() > 1 {
            return Err(Error::input(format!(
                "run `{run}` has several models, methods or scorings, which one rate may not pool"
            )));
        }
        sample.observations.iter().for_each(|observation| sample.count(&mut tally, observation));
        Ok(tally)
    }

    /// Checks every byte against `verifier_key`, and gives the problems. None means that it holds.
    pub fn verify(&self, verifier_key: &str) -> Result<Vec<String>> {
        let options =
            VerifyOptions { key: Some(verifier_key.parse()?), ..VerifyOptions::default() };
        Ok(verify(&self.layout.dir, &options)?.findings.problems)
    }
}
