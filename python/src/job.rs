//! Running the library's work with the interpreter's lock released, while Python hears how it goes.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use gateledger::{Observer, Progress};
use pyo3::prelude::*;

/// Taking the interpreter's lock can mean waiting for another thread, so it is not done for each trial.
const INTERVAL: Duration = Duration::from_millis(100);

/// Says yes at most once in each [`INTERVAL`].
struct Throttle(Mutex<Instant>);

impl Throttle {
    fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    fn is_due(&self) -> bool {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = last.elapsed() >= INTERVAL;
        if is_due {
            *last = Instant::now();
        }
        is_due
    }
}

struct Relay {
    /// A `gateledger._watcher.Watcher`.
    watcher: Py<PyAny>,
    caller: ThreadId,
    progress: Throttle,
    signals: Throttle,
    /// What Ctrl-C, or the watcher, has raised. It cancels the work.
    raised: OnceLock<PyErr>,
}

impl Relay {
    fn attach(&self, call: impl FnOnce(Python<'_>) -> PyResult<()>) {
        if let Err(raised) = Python::attach(call) {
            self.raised.get_or_init(|| raised);
        }
    }
}

impl Observer for Relay {
    fn warning(&self, text: &str) {
        self.attach(|py| self.watcher.call_method1(py, "warning", (text,)).map(drop));
    }

    fn progress(&self, &Progress { unit, done, total, is_over, .. }: &Progress) {
        if is_over || self.progress.is_due() {
            let arguments = (unit, done, total, is_over);
            self.attach(|py| self.watcher.call_method1(py, "progress", arguments).map(drop));
        }
    }

    fn is_cancelled(&self) -> bool {
        // Python handles signals only on its main thread, which can be none of the library's own.
        if std::thread::current().id() == self.caller && self.signals.is_due() {
            self.attach(|py| py.check_signals());
        }
        self.raised.get().is_some()
    }
}

/// The outer result has what Python raised meanwhile, which comes before what the work made of that.
pub fn run<T: Send>(
    watcher: &Bound<'_, PyAny>,
    work: impl FnOnce(Arc<dyn Observer>) -> gateledger::Result<T> + Send,
) -> PyResult<gateledger::Result<T>> {
    let relay = Arc::new(Relay {
        watcher: watcher.clone().unbind(),
        caller: std::thread::current().id(),
        progress: Throttle::new(),
        signals: Throttle::new(),
        raised: OnceLock::new(),
    });
    let py = watcher.py();
    let result = py.detach(|| work(relay.clone()));
    relay.raised.get().map_or(Ok(result), |raised| Err(raised.clone_ref(py)))
}
