//! `gateledger._native`: the library for Python. Options come as dicts and results leave as JSON.
//! The package's Python files give both their types.

#![forbid(unsafe_code)]

mod errors;
mod functions;
mod job;
mod ledger;
mod options;
mod table;

use pyo3::prelude::*;

/// Reading and replaying make many small allocations, on several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{functions::Conversation, ledger::Ledger, ledger::verify, table::Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| gateledger::cli::run(arguments))
    }

    #[pyfunction]
    fn keys_folder() -> Option<PathBuf> {
        gateledger::cli::keys_folder()
    }
}
