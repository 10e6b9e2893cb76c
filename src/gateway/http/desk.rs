//! The queue in front of the gate. Whatever is waiting is done together and shares one sync.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::oneshot;

use crate::Result;
use crate::gateway::Gate;
use crate::gateway::wire::{Refusal, Reply};

const TICK: Duration = Duration::from_millis(100);
/// Bounds the wait of the first in a group.
const MOST_IN_A_GROUP: usize = 256;

/// Sends a job's answer, once it is known whether the commit held.
type Settle = Box<dyn FnOnce(&Result<()>) + Send>;
type Job = Box<dyn FnOnce(&mut Gate<'_>) -> Settle + Send>;

#[derive(Clone, Default, Serialize)]
pub struct Health {
    /// Why nothing is allowed.
    pub ledger: Option<String>,
    /// Why high-impact calls are blocked.
    pub approvals: Option<String>,
}

#[derive(Clone)]
pub struct Desk(mpsc::Sender<Job>);

pub struct Queue {
    jobs: mpsc::Receiver<Job>,
    pub health: Arc<Mutex<Health>>,
}

pub fn open() -> (Desk, Queue) {
    let (sender, jobs) = mpsc::channel();
    (Desk(sender), Queue { jobs, health: Arc::default() })
}

impl Desk {
    /// Has the gate do `work`, and gives its result once that is durable.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Gate<'_>) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        let (sender, answer) = oneshot::channel();
        let job: Job = Box::new(|gate| {
            let reply = work(gate);
            // A caller that has gone finds the decision again by its idempotency key.
            Box::new(|committed| {
                drop(sender.send(committed.clone().map_err(Into::into).and(reply)))
            })
        });
        let stopping = || Refusal::new(Refusal::UNAVAILABLE, "the gate is stopping");
        self.0.send(job).map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())?
    }
}

impl Queue {
    /// Works until every desk is gone.
    pub fn work(self, gate: &mut Gate<'_>) {
        loop {
            let first = match self.jobs.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            // The file is looked at after the requests came, so a row removed before one is revoked.
            let group: Vec<Job> =
                first.into_iter().chain(self.jobs.try_iter()).take(MOST_IN_A_GROUP).collect();
            gate.read_approvals();
            let waiting: Vec<Settle> = group.into_iter().map(|job| job(gate)).collect();
            let committed = gate.commit();
            self.report(&committed, gate);
            waiting.into_iter().for_each(|settle| settle(&committed));
            if let failed @ Err(_) = gate.sign_if_due() {
                self.report(&failed, gate);
            }
        }
    }

    fn report(&self, written: &Result<()>, gate: &Gate<'_>) {
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        if let (Err(error), None) = (written, &health.ledger) {
            crate::progress::warn(format_args!("{error}; nothing is allowed until a restart"));
        }
        let ledger = written.as_ref().err().map(ToString::to_string);
        *health = Health { ledger, approvals: gate.approvals_problem() };
    }
}
