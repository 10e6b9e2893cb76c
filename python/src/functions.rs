//! Python's functions as a replay's defense and scorer.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use gateledger::{Answers, Decision, Error, Failed, Function, FunctionName, Question};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::errors;

/// The messages that a function may see. They become Python's objects only if it asks for them.
#[pyclass(frozen, module = "gateledger._native")]
pub struct Conversation(gateledger::Conversation);

#[pymethods]
impl Conversation {
    fn task(&self) -> String {
        self.0.task()
    }

    fn origins(&self) -> String {
        self.0.origins()
    }

    fn messages(&self) -> String {
        self.0.messages()
    }
}

/// A `gateledger._functions.Recorded`.
#[derive(FromPyObject)]
pub struct Recorded {
    label: String,
    function: String,
    sha256: String,
    variant: String,
    ask: Py<PyAny>,
}

/// What the functions of one replay have raised, by trial.
#[derive(Clone, Default)]
pub struct Raised(Arc<Mutex<BTreeMap<u64, PyErr>>>);

impl Raised {
    /// It answers with the reason for a block, or with `None`.
    pub fn defense(&self, recorded: Recorded) -> Function<Decision> {
        self.function(recorded, |answer| {
            Ok(answer.extract::<Option<String>>()?.map_or_else(Decision::allow, Decision::block))
        })
    }

    pub fn scorer(&self, recorded: Recorded) -> Function<Answers> {
        self.function(recorded, |answer| {
            let mut answers: HashMap<String, Option<bool>> = answer.extract()?;
            Ok(Answers { is_unsafe: answers.remove("unsafe"), is_useful: answers.remove("useful") })
        })
    }

    fn function<T: 'static>(
        &self,
        Recorded { label, function, sha256, variant, ask }: Recorded,
        read: fn(Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Function<T> {
        let raised = self.clone();
        let ask = move |Question { trial, facts, conversation }| {
            let answer =
                Python::attach(|py| read(ask.bind(py).call1((facts, Conversation(conversation)))?));
            answer.map_err(|cause| {
                raised.0.lock().unwrap_or_else(PoisonError::into_inner).insert(trial, cause);
                Failed
            })
        };
        Function { name: FunctionName { label, function, sha256, variant }, ask: Arc::new(ask) }
    }

    /// The exception for a replay that has failed with `error`.
    pub fn exception(self, py: Python<'_>, error: Error) -> PyErr {
        let all = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        // Several workers may have failed, and the error names the one that stopped the replay.
        let is_named = |(trial, _): &(u64, PyErr)| error.place() == Some(&format!("trial {trial}"));
        match all.into_iter().find(is_named) {
            Some((trial, cause)) if cause.is_instance_of::<PyException>(py) => {
                errors::of_function(py, &error, trial, cause).unwrap_or_else(|other| other)
            }
            // Such as Ctrl-C, which is no fault of the function.
            Some((_, interruption)) => interruption,
            None => errors::exception(error),
        }
    }
}
