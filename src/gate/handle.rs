//! The way to a running gate: a queue of work for its thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use serde::Serialize;
use tokio::sync::oneshot;

use super::Engine;
use super::wire::{GateResult, Refusal};
use crate::{Error, Result};

/// Sends a request's answer, once it is known whether the commit held.
pub(super) type Settle = Box<dyn FnOnce(&Result<()>) + Send>;
pub(super) type Work = Box<dyn FnOnce(&mut Engine<'_>) -> Settle + Send>;

pub(super) enum Order {
    Work(Work),
    Stop,
}

/// What is wrong with a running gate, as of its last answer.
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

impl GateHandle {
    /// A handle, and the queue that it fills.
    pub(super) fn new() -> (Self, mpsc::Receiver<Order>) {
        let (orders, queue) = mpsc::channel();
        (Self { orders, health: Arc::default() }, queue)
    }

    pub(super) fn order_stop(&self) {
        // A thread that has failed takes no more orders.
        let _ = self.orders.send(Order::Stop);
    }

    pub(super) fn health_mut(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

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
        self.health_mut().clone()
    }

    /// The refusal of a request that the gate will never work on.
    fn unanswered(&self) -> Refusal {
        match self.health().ledger {
            Some(cause) => Error::io(cause).into(),
            None => Refusal::new(Refusal::UNAVAILABLE, "the gate is stopping"),
        }
    }
}
