//! The library's errors as the exceptions of `gateledger.errors`.

use gateledger::{Error, ErrorKind};
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Input => "InputError",
        ErrorKind::Io => "StorageError",
        ErrorKind::Locked => "LockedError",
        ErrorKind::Damaged => "DamagedError",
        ErrorKind::Remote => "RemoteError",
        _ => "Error",
    };
    Python::attach(|py| instance(py, class, &error).map_or_else(|other| other, PyErr::from_value))
}

/// For a replay that stopped because a function raised `cause`.
pub fn of_function(py: Python<'_>, error: &Error, trial: u64, cause: PyErr) -> PyResult<PyErr> {
    let instance = instance(py, "FunctionError", error)?;
    instance.setattr("trial", trial)?;
    let exception = PyErr::from_value(instance);
    exception.set_cause(py, Some(cause));
    Ok(exception)
}

fn instance<'py>(py: Python<'py>, class: &str, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let class = py.import("gateledger.errors")?.getattr(class)?;
    class.call1((error.cause(), error.place(), error.hint()))
}
