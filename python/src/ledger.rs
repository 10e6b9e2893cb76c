//! The methods of a ledger. Each takes the watcher of its warnings and progress, and gives JSON.

use std::path::PathBuf;

use gateledger::Functions;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::exception;
use crate::functions::{Raised, Recorded};
use crate::job;
use crate::options::{self, Given};
use crate::table::Table;

type Watcher<'a, 'py> = &'a Bound<'py, PyAny>;

#[pyclass(frozen, module = "gateledger._native")]
pub struct Ledger(gateledger::Ledger);

fn json(result: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(result).map_err(|cause| PyRuntimeError::new_err(cause.to_string()))
}

impl Ledger {
    fn run<T: Send>(
        &self,
        watcher: Watcher<'_, '_>,
        work: impl FnOnce(gateledger::Ledger) -> gateledger::Result<T> + Send,
    ) -> PyResult<T> {
        job::run(watcher, |observer| work(self.0.clone().with_observer(observer)))?
            .map_err(exception)
    }
}

#[pymethods]
impl Ledger {
    #[staticmethod]
    fn create(py: Python<'_>, path: PathBuf, keys: PathBuf, origin: &str) -> PyResult<Self> {
        py.detach(|| gateledger::Ledger::create(path, keys, origin)).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn open(path: PathBuf, keys: PathBuf) -> PyResult<Self> {
        gateledger::Ledger::open(path, keys).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn open_bundle(py: Python<'_>, path: PathBuf, key: Option<&str>) -> PyResult<Self> {
        py.detach(|| gateledger::Ledger::open_bundle(path, key)).map(Self).map_err(exception)
    }

    fn with_threads(&self, threads: usize) -> Self {
        Self(self.0.clone().with_threads(threads))
    }

    fn with_encoding(&self, label: &str) -> PyResult<Self> {
        self.0.clone().with_encoding(label).map(Self).map_err(exception)
    }

    fn verifier_key(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.verifier_key()).map_err(exception)
    }

    fn runs(&self, watcher: Watcher<'_, '_>) -> PyResult<String> {
        json(&self.run(watcher, |ledger| ledger.runs())?)
    }

    fn import_(
        &self,
        watcher: Watcher<'_, '_>,
        paths: Vec<PathBuf>,
        given: Given<'_, '_>,
    ) -> PyResult<String> {
        let options = options::import(given)?;
        json(&self.run(watcher, |ledger| ledger.import_with(&paths, &options))?)
    }

    fn replay(
        &self,
        watcher: Watcher<'_, '_>,
        given: Given<'_, '_>,
        functions: (Option<Recorded>, Option<Recorded>),
        workers: usize,
        is_dry_run: bool,
    ) -> PyResult<String> {
        let options = options::replay(given)?;
        let (defense, scorer) = functions;
        let raised = Raised::default();
        let functions = Functions {
            defense: defense.map(|defense| raised.defense(defense)),
            scorer: scorer.map(|scorer| raised.scorer(scorer)),
            workers,
        };
        let replayed = job::run(watcher, |observer| {
            let ledger = self.0.clone().with_observer(observer);
            Ok(match is_dry_run {
                true => json(&ledger.dry_run_functions(&options, functions)?),
                false => json(&ledger.replay_functions(&options, functions)?),
            })
        })?;
        replayed.map_err(|error| raised.exception(watcher.py(), error))?
    }

    fn diff(
        &self,
        watcher: Watcher<'_, '_>,
        before: &str,
        after: &str,
        methods: Vec<String>,
    ) -> PyResult<String> {
        json(&self.run(watcher, |ledger| ledger.diff(before, after, &methods))?)
    }

    /// Its JSON and its text.
    fn compare(
        &self,
        watcher: Watcher<'_, '_>,
        given: Given<'_, '_>,
    ) -> PyResult<(String, String)> {
        let options = options::compare(given)?;
        let comparison = self.run(watcher, |ledger| ledger.compare(&options))?;
        Ok((json(&comparison)?, comparison.render().map_err(exception)?))
    }

    /// Its JSON and its policy.
    fn learn(&self, watcher: Watcher<'_, '_>, given: Given<'_, '_>) -> PyResult<(String, String)> {
        let options = options::learn(given)?;
        let learned = self.run(watcher, |ledger| ledger.learn(&options))?;
        Ok((json(&learned)?, learned.policy().into()))
    }

    /// Its JSON, its text, and whether it meets its requirements.
    fn report(
        &self,
        watcher: Watcher<'_, '_>,
        given: Given<'_, '_>,
    ) -> PyResult<(String, String, bool)> {
        let options = options::report(given)?;
        let (figures, text, passes) = self.run(watcher, |ledger| {
            let report = ledger.report(&options)?;
            Ok((json(&report), report.render()?, report.passes()))
        })?;
        Ok((figures?, text, passes))
    }

    fn trials(&self, watcher: Watcher<'_, '_>, given: Given<'_, '_>) -> PyResult<String> {
        let options = options::trials(given)?;
        json(&self.run(watcher, |ledger| ledger.trials(&options))?)
    }

    fn show(&self, watcher: Watcher<'_, '_>, given: Given<'_, '_>) -> PyResult<String> {
        let query = options::show(given)?;
        self.run(watcher, |ledger| ledger.show_json(query))
    }

    fn table(&self, watcher: Watcher<'_, '_>, name: &str, given: Given<'_, '_>) -> PyResult<Table> {
        let selection = options::selection(given)?;
        self.run(watcher, |ledger| ledger.arrow_table(name, selection)).map(Table)
    }

    fn audit(&self, watcher: Watcher<'_, '_>, given: Given<'_, '_>) -> PyResult<Vec<u8>> {
        let options = options::audit(given)?;
        let mut listed = Vec::new();
        self.run(watcher, |ledger| ledger.audit(&options)?.write_json(&mut listed))?;
        Ok(listed)
    }

    fn write_evidence(
        &self,
        watcher: Watcher<'_, '_>,
        path: PathBuf,
        given: Given<'_, '_>,
    ) -> PyResult<String> {
        let options = options::audit(given)?;
        json(&self.run(watcher, |ledger| ledger.write_evidence(path, &options))?)
    }

    fn export(
        &self,
        watcher: Watcher<'_, '_>,
        place: PathBuf,
        given: Given<'_, '_>,
    ) -> PyResult<String> {
        let options = options::export(given)?;
        json(&self.run(watcher, |ledger| ledger.export(place, &options))?)
    }

    fn publish(
        &self,
        watcher: Watcher<'_, '_>,
        path: PathBuf,
        given: Given<'_, '_>,
    ) -> PyResult<String> {
        let options = options::publish(given)?;
        json(&self.run(watcher, |ledger| ledger.publish(path, &options))?)
    }
}

#[pyfunction]
pub fn verify(watcher: Watcher<'_, '_>, path: PathBuf, given: Given<'_, '_>) -> PyResult<String> {
    let options = options::verify(given)?;
    let verified =
        job::run(watcher, |observer| gateledger::verify_observed(path, &options, observer))?;
    json(&verified.map_err(exception)?)
}
