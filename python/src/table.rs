//! A table as a stream of Arrow's C interface.

use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use gateledger::ArrowTable;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// How far the ledger is read ahead of the stream's reader.
const BATCHES_AHEAD: usize = 2;

type Batch = Result<RecordBatch, ArrowError>;

#[pyclass(frozen, module = "gateledger._native")]
pub struct Table(pub ArrowTable);

#[pymethods]
impl Table {
    fn columns(&self) -> Vec<String> {
        self.0.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let table = self.0.clone();
        // Some readers open a stream only for its columns, so the work begins with the first batch.
        let batches = std::iter::once_with(|| read_in_thread(table)).flatten();
        let reader = RecordBatchIterator::new(batches, self.0.schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

/// The thread never takes the interpreter's lock, which the reader may hold while it waits.
fn read_in_thread(table: ArrowTable) -> Receiver<Batch> {
    let (sender, receiver) = sync_channel(BATCHES_AHEAD);
    std::thread::spawn(move || {
        let read = || table.each_batch(|batch| sender.send(Ok(batch)).is_ok());
        // A stream that merely ended would pass for the whole table.
        let cause = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string().replace('\0', "\u{fffd}"),
            Err(_) => "gateledger failed while it read the table".into(),
        };
        // If the reader has gone, there is nobody to tell.
        let _ = sender.send(Err(ArrowError::ExternalError(cause.into())));
    });
    receiver
}
