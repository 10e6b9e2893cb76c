//! The way to a running gate: a queue of work for its thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use tokio::sync::{oneshot, watch};

use super::Engine;
use super::tokens::{Caller, Tokens};
use super::wire::{GateResult, Refusal};
use crate::policy::tool::ToolConfig;
use crate::{Error, Result};

/// Sends a request's answer, once it is known whether the commit held.
pub(super) type Settle = Box<dyn FnOnce(&Result<()>) + Send>;
pub(super) type Work = Box<dyn FnOnce(&mut Engine<'_>) -> Settle + Send>;

pub(super) enum Order {
    Work(Work),
    Stop,
}

/// What is wrong with a running gate, as of its last answer.
#[derive(Clone, Default)]
pub struct Health {
    /// Why nothing is allowed.
    pub ledger: Option<String>,
    /// Why high-impact calls are blocked.
    pub approvals: Option<String>,
    /// They approve nothing, but the gate is still healthy.
    pub bad_approval_rows: usize,
    /// All that is wrong while it can still record, by its source.
    pub problems: BTreeMap<String, String>,
}

/// What is in force, for threads that must not wait for the gate's.
struct InForce {
    tokens: Arc<Tokens>,
    tools: Arc<ToolConfig>,
    /// The number of events that are durable.
    size: u64,
    is_running: bool,
}

/// The way to a running gate, from any thread.
#[derive(Clone)]
pub struct GateHandle {
    orders: mpsc::Sender<Order>,
    health: Arc<Mutex<Health>>,
    in_force: Arc<Mutex<InForce>>,
    news: watch::Sender<u64>,
}

impl GateHandle {
    /// A handle, and the queue that it fills.
    pub(super) fn new() -> (Self, mpsc::Receiver<Order>) {
        let (orders, queue) = mpsc::channel();
        let tools = Arc::new(ToolConfig::empty());
        let in_force = Arc::new(Mutex::new(InForce {
            tokens: Arc::default(),
            tools,
            size: 0,
            is_running: false,
        }));
        (Self { orders, health: Arc::default(), in_force, news: watch::Sender::new(0) }, queue)
    }

    /// Makes known how the gate stands. All that it has recorded must be durable.
    pub(super) fn publish(&self, engine: &Engine<'_>) {
        let mut health = self.health_mut();
        health.approvals = engine.approvals_problem();
        health.bad_approval_rows = engine.bad_approval_rows();
        health.problems.clone_from(engine.problems());
        let tokens = Arc::clone(engine.tokens());
        *self.in_force() = InForce {
            tokens,
            tools: Arc::clone(engine.tools()),
            size: engine.size(),
            is_running: true,
        };
        self.news.send_if_modified(|news| std::mem::replace(news, engine.news()) != engine.news());
    }

    fn in_force(&self) -> MutexGuard<'_, InForce> {
        self.in_force.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whose token this is.
    pub fn caller(&self, token: &[u8]) -> Option<Arc<Caller>> {
        let tokens = Arc::clone(&self.in_force().tokens);
        tokens.caller(token)
    }

    pub fn tools(&self) -> Arc<ToolConfig> {
        Arc::clone(&self.in_force().tools)
    }

    pub fn is_running(&self) -> bool {
        self.in_force().is_running
    }

    pub(super) fn note_end(&self) {
        self.in_force().is_running = false;
    }

    pub fn durable_events(&self) -> u64 {
        self.in_force().size
    }

    /// Changes once a block, a change to a hold or a change of health is durable.
    pub fn news(&self) -> watch::Receiver<u64> {
        self.news.subscribe()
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
