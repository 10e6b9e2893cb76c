//! The gate's thread, and the queue in front of it. Whatever is waiting is done together, and
//! shares one sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::oneshot;

use super::wire::{GateResult, Refusal};
use super::{Engine, Policy};
use crate::ledger::{Keyring, Layout};
use crate::store::Recorder;
use crate::support::observer;
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(100);
/// Bounds the wait of the first in a group.
const MOST_IN_A_GROUP: usize = 256;

/// Sends a request's answer, once it is known whether the commit held.
type Settle = Box<dyn FnOnce(&Result<()>) + Send>;
type Work = Box<dyn FnOnce(&mut Engine<'_>) -> Settle + Send>;

enum Order {
    Work(Work),
    Stop,
}

#[derive(Clone, Default, Serialize)]
pub struct Health {
    /// Why nothing is allowed.
    pub ledger: Option<String>,
    /// Why high-impact calls are blocked.
    pub approvals: Option<String>,
    /// They approve nothing, but the gate is still healthy.
    pub bad_approval_rows: usize,
}

/// The way to a running gate, from any thread.
#[derive(Clone)]
pub struct GateHandle {
    orders: mpsc::Sender<Order>,
    health: Arc<Mutex<Health>>,
}

/// The one thread that writes to the ledger while a gate runs. Dropping this stops it.
pub struct GateThread {
    pub handle: GateHandle,
    thread: Option<JoinHandle<Result<()>>>,
}

impl GateThread {
    /// Takes the ledger's lock, and returns once the gate can answer.
    pub fn start(layout: Layout, keyring: Keyring, policy: Policy) -> Result<Self> {
        let (sender, orders) = mpsc::channel();
        let handle = GateHandle { orders: sender, health: Arc::default() };
        let queue = Queue { orders, health: Arc::clone(&handle.health) };
        let (is_open, opened) = mpsc::channel();
        let run = move || {
            Recorder::for_gate(&layout, &keyring, |recorder| {
                let mut engine = Engine::open(recorder, policy)?;
                let _ = is_open.send(());
                let worked = queue.work(&mut engine);
                // A panic may have left half a step in memory, which closing the ledger would write.
                worked.inspect_err(|cause| recorder.writer.stop_writing(cause))
            })
        };
        let thread = std::thread::Builder::new().spawn(observer::inherited(run));
        let mut gate = Self { handle, thread: Some(thread.map_err(Error::io)?) };
        match opened.recv() {
            Ok(()) => Ok(gate),
            Err(_) => Err(gate.stop().err().unwrap_or_else(panicked)),
        }
    }

    /// Answers what is waiting, and closes the ledger. It fails if the gate could not record.
    pub fn stop(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        // A thread that has failed takes no more orders.
        let _ = self.handle.orders.send(Order::Stop);
        thread.join().unwrap_or_else(|_| Err(panicked()))
    }
}

impl Drop for GateThread {
    fn drop(&mut self) {
        // Every answer was durable when it was given, so a failure here loses nothing.
        let _ = self.stop();
    }
}

fn panicked() -> Error {
    Error::io("the writer panicked")
}

impl GateHandle {
    /// Has the gate do `work`, and gives its result once that is durable.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine<'_>) -> GateResult<T> + Send + 'static,
    ) -> GateResult<T> {
        let (sender, answer) = oneshot::channel();
        self.submit(work, |result| drop(sender.send(result)))?;
        answer.await.map_err(|_| self.unanswered())?
    }

    /// As [`GateHandle::ask`], for a thread that may block.
    pub fn ask_and_wait<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine<'_>) -> GateResult<T> + Send + 'static,
    ) -> GateResult<T> {
        let (sender, answer) = mpsc::channel();
        self.submit(work, move |result| drop(sender.send(result)))?;
        answer.recv().map_err(|_| self.unanswered())?
    }

    /// A caller that has gone by the time of `deliver` finds the decision again by its idempotency key.
    fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine<'_>) -> GateResult<T> + Send + 'static,
        deliver: impl FnOnce(GateResult<T>) + Send + 'static,
    ) -> GateResult<()> {
        let work: Work = Box::new(|engine| {
            let result = work(engine);
            Box::new(|committed| deliver(committed.clone().map_err(Into::into).and(result)))
        });
        self.orders.send(Order::Work(work)).map_err(|_| self.unanswered())
    }

    /// As of the gate's last look, which is at most a tick ago.
    pub fn health(&self) -> Health {
        self.health.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The refusal of a request that the gate will never work on.
    fn unanswered(&self) -> Refusal {
        match self.health().ledger {
            Some(cause) => Error::io(cause).into(),
            None => Refusal::new(Refusal::UNAVAILABLE, "the gate is stopping"),
        }
    }
}

struct Queue {
    orders: mpsc::Receiver<Order>,
    health: Arc<Mutex<Health>>,
}

impl Queue {
    /// Works until it is told to stop, or until the gate cannot record. Requests that are then
    /// waiting, and all later ones, are refused.
    fn work(self, engine: &mut Engine<'_>) -> Result<()> {
        let worked = catch_unwind(AssertUnwindSafe(|| self.take_orders(engine)))
            .unwrap_or_else(|_| Err(panicked()));
        self.report(&worked);
        worked
    }

    fn take_orders(&self, engine: &mut Engine<'_>) -> Result<()> {
        loop {
            let first = match self.orders.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                first => first.ok(),
            };
            let mut group = Vec::new();
            let mut is_last = false;
            for order in first.into_iter().chain(self.orders.try_iter()).take(MOST_IN_A_GROUP) {
                match order {
                    Order::Work(work) => group.push(work),
                    Order::Stop => is_last = true,
                }
            }
            self.work_on(engine, group)?;
            if is_last {
                return Ok(());
            }
            engine.tick()?;
        }
    }

    fn work_on(&self, engine: &mut Engine<'_>, group: Vec<Work>) -> Result<()> {
        // The file is looked at after the requests came, so a row removed before one is revoked.
        engine.read_approvals();
        let waiting: Vec<Settle> = group.into_iter().map(|work| work(engine)).collect();
        let committed = engine.commit();
        // Whoever gets an answer must find the health as it was then.
        self.health().approvals = engine.approvals_problem();
        self.health().bad_approval_rows = engine.bad_approval_rows();
        self.report(&committed);
        waiting.into_iter().for_each(|settle| settle(&committed));
        committed
    }

    fn report(&self, written: &Result<()>) {
        if let Err(error) = written {
            self.health().ledger = Some(error.to_string());
        }
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::defense::NamedDefense;
    use crate::policy::tool::ToolConfig;

    #[test]
    fn a_panic_ends_the_writer_and_refuses_every_job() {
        let dir = tempfile::tempdir().unwrap();
        let layout = Layout::new(dir.path().join("ledger"));
        let keyring = Keyring::at(dir.path().join("keys"));
        Recorder::create(&layout, &keyring, "example.com/test", None).unwrap();
        let policy = Policy {
            run: "live".into(),
            defense: NamedDefense::built_in("none").unwrap(),
            tools: Arc::new(ToolConfig::benchmark()),
            approvals: None,
            enforced: true,
        };
        let mut gate = GateThread::start(layout, keyring, policy).unwrap();

        assert!(gate.handle.ask_and_wait(|_| Ok(())).is_ok());
        let panicked = gate.handle.ask_and_wait::<()>(|_| panic!("a bug in the gate"));
        assert_eq!(panicked.unwrap_err().status, 503);
        assert_eq!(gate.stop().unwrap_err().to_string(), "the writer panicked");
        let later = gate.handle.ask_and_wait(|_| Ok(())).unwrap_err();
        assert_eq!(later.status, 503);
        assert!(later.cause.contains("the writer panicked"), "{}", later.cause);
        assert!(gate.handle.health().ledger.is_some());
    }
}
