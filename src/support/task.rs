//! Long work that a gate must not wait for, and that any other command simply does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use super::observer::{Observer, Surroundings};
use crate::{Error, Result};

/// Where a [`Task`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// On the caller's thread, before [`Task::start`] returns.
    Foreground,
    /// On one thread of its own.
    Background,
}

/// Work whose result is picked up later. Dropping it cancels the work and waits for it to stop, so
/// nothing is written once its owner has let go of the ledger.
pub enum Task<T> {
    Done(Result<T>),
    Running(Worker<T>),
}

pub struct Worker<T> {
    thread: Option<JoinHandle<Result<T>>>,
    watcher: Arc<Watcher>,
}

/// Passes warnings on, but not progress, and cancels on its own account.
struct Watcher {
    outer: Option<Arc<dyn Observer>>,
    is_cancelled: AtomicBool,
}

impl Observer for Watcher {
    fn warning(&self, text: &str) {
        if let Some(outer) = &self.outer {
            outer.warning(text);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl<T: Send + 'static> Task<T> {
    pub fn start(pace: Pace, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        if pace == Pace::Foreground {
            return Self::Done(work());
        }
        let outer = Surroundings::current().observer;
        let watcher = Arc::new(Watcher { outer, is_cancelled: AtomicBool::new(false) });
        let surroundings = Surroundings::new(Some(watcher.clone()), Some(1));
        let spawned = std::thread::Builder::new().spawn(move || {
            let _entered = surroundings.enter();
            work()
        });
        match spawned {
            Ok(thread) => Self::Running(Worker { thread: Some(thread), watcher }),
            Err(cause) => Self::Done(Err(Error::io(cause))),
        }
    }

    pub fn is_done(&self) -> bool {
        match self {
            Self::Done(_) => true,
            Self::Running(worker) => worker.thread.as_ref().is_none_or(JoinHandle::is_finished),
        }
    }

    pub fn wait(self) -> Result<T> {
        match self {
            Self::Done(result) => result,
            Self::Running(mut worker) => match worker.thread.take().map(JoinHandle::join) {
                Some(Ok(result)) => result,
                _ => Err(Error::io("a background thread panicked")),
            },
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.watcher.is_cancelled.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            // Nobody wants its result any more.
            let _ = thread.join();
        }
    }
}
