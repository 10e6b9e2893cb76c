//! The gate's thread. Whatever is waiting in its queue is done together, and shares one sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::handle::{GateHandle, Order, Settle, Work};
use super::jobs::JobServer;
use super::{Engine, Policy};
use crate::ledger::{Keyring, Layout};
use crate::store::OwnRecorder;
use crate::support::observer;
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(100);
/// Bounds the wait of the first in a group.
const MOST_IN_A_GROUP: usize = 256;

/// The one thread that writes to the ledger while a gate runs. Dropping this stops it.
pub struct GateThread {
    pub handle: GateHandle,
    thread: Option<JoinHandle<Result<()>>>,
}

impl GateThread {
    /// Takes the ledger's lock, and returns once the gate can answer.
    pub fn start(layout: Layout, keyring: Keyring, policy: Policy) -> Result<Self> {
        let (handle, orders) = GateHandle::new();
        let queue = Queue { orders, handle: handle.clone() };
        let (is_open, opened) = mpsc::channel();
        let run = move || {
            OwnRecorder::for_gate(&layout, &keyring, |recorder| {
                let mut jobs = JobServer::listen(&recorder.writer, queue.handle.clone());
                let mut engine = Engine::open(recorder, policy)?;
                queue.handle.publish(&engine);
                let _ = is_open.send(());
                let worked = queue.work(&mut engine, &mut jobs);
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
        self.handle.order_stop();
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

struct Queue {
    orders: mpsc::Receiver<Order>,
    handle: GateHandle,
}

impl Queue {
    /// Works until it is told to stop, or until the gate cannot record. Requests that are then
    /// waiting, and all later ones, are refused.
    fn work(self, engine: &mut Engine<'_>, jobs: &mut JobServer) -> Result<()> {
        let worked = catch_unwind(AssertUnwindSafe(|| self.take_orders(engine, jobs)))
            .unwrap_or_else(|_| Err(panicked()));
        self.report(&worked);
        self.handle.note_end();
        worked
    }

    fn take_orders(&self, engine: &mut Engine<'_>, jobs: &mut JobServer) -> Result<()> {
        loop {
            let first = self.orders.recv_timeout(TICK).ok();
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
            jobs.accept();
        }
    }

    fn work_on(&self, engine: &mut Engine<'_>, group: Vec<Work>) -> Result<()> {
        // The file is looked at after the requests came, so a row removed before one is revoked.
        engine.read_approvals();
        let noted = engine.record_health();
        let waiting: Vec<Settle> = group.into_iter().map(|work| work(engine)).collect();
        let committed = noted.and_then(|()| engine.commit());
        // Whoever gets an answer must find the health as it was then.
        if committed.is_ok() {
            self.handle.publish(engine);
        }
        self.report(&committed);
        waiting.into_iter().for_each(|settle| settle(&committed));
        committed
    }

    fn report(&self, written: &Result<()>) {
        if let Err(error) = written {
            self.handle.health_mut().ledger = Some(error.to_string());
        }
    }
}
