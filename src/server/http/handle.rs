//! The queue in front of the gate. Whatever is waiting is done together and shares one sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::oneshot;

use crate::gate::Gate;
use crate::gate::wire::{GateResult, Refusal};
use crate::{Error, Result};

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
    /// They approve nothing, but the gate is still healthy.
    pub bad_approval_rows: usize,
}

#[derive(Clone)]
pub struct GateHandle {
    jobs: mpsc::Sender<Job>,
    health: Arc<Mutex<Health>>,
}

pub struct Queue {
    jobs: mpsc::Receiver<Job>,
    pub health: Arc<Mutex<Health>>,
}

pub fn open() -> (GateHandle, Queue) {
    let (sender, jobs) = mpsc::channel();
    let health = Arc::<Mutex<Health>>::default();
    (GateHandle { jobs: sender, health: Arc::clone(&health) }, Queue { jobs, health })
}

impl GateHandle {
    /// Has the gate do `work`, and gives its result once that is durable.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Gate<'_>) -> GateResult<T> + Send + 'static,
    ) -> GateResult<T> {
        let (sender, answer) = oneshot::channel();
        let job: Job = Box::new(|gate| {
            let reply = work(gate);
            // A caller that has gone finds the decision again by its idempotency key.
            Box::new(|committed| {
                drop(sender.send(committed.clone().map_err(Into::into).and(reply)))
            })
        });
        self.jobs.send(job).map_err(|_| self.unanswered())?;
        answer.await.map_err(|_| self.unanswered())?
    }

    /// The refusal of a job that the writer will never do.
    fn unanswered(&self) -> Refusal {
        match &self.health.lock().unwrap_or_else(PoisonError::into_inner).ledger {
            Some(cause) => Error::io(cause).into(),
            None => Refusal::new(Refusal::UNAVAILABLE, "the gate is stopping"),
        }
    }
}

impl Queue {
    /// Works until every desk is gone, or until the gate cannot record. Jobs that are then waiting,
    /// and all later ones, are refused.
    pub fn work(self, gate: &mut Gate<'_>) -> Result<()> {
        let worked = catch_unwind(AssertUnwindSafe(|| self.take_jobs(gate)))
            .unwrap_or_else(|_| Err(Error::io("the writer panicked")));
        self.report(&worked);
        worked
    }

    fn take_jobs(&self, gate: &mut Gate<'_>) -> Result<()> {
        loop {
            let first = match self.jobs.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                first => first.ok(),
            };
            // The file is looked at after the requests came, so a row removed before one is revoked.
            let group: Vec<Job> =
                first.into_iter().chain(self.jobs.try_iter()).take(MOST_IN_A_GROUP).collect();
            gate.read_approvals();
            let waiting: Vec<Settle> = group.into_iter().map(|job| job(gate)).collect();
            let committed = gate.commit();
            // Whoever gets an answer must find the health as it was then.
            self.health().approvals = gate.approvals_problem();
            self.health().bad_approval_rows = gate.bad_approval_rows();
            self.report(&committed);
            waiting.into_iter().for_each(|settle| settle(&committed));
            committed?;
            gate.sign_if_due()?;
        }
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
    use crate::gate::Policy;
    use crate::ledger::{Keyring, Layout};
    use crate::policy::defense::NamedDefense;
    use crate::policy::tool::ToolConfig;
    use crate::store::Recorder;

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
        let (handle, queue) = open();
        let health = Arc::clone(&queue.health);
        let writer = std::thread::spawn(move || {
            Recorder::with(&layout, &keyring, |recorder| {
                queue.work(&mut Gate::open(recorder, policy)?)
            })
        });

        let runtime = crate::support::http::runtime().unwrap();
        assert!(runtime.block_on(handle.ask(|_| Ok(()))).is_ok());
        let panicked = runtime.block_on(handle.ask::<()>(|_| panic!("a bug in the gate")));
        assert_eq!(panicked.unwrap_err().status, 503);
        assert_eq!(writer.join().unwrap().unwrap_err().to_string(), "the writer panicked");
        let later = runtime.block_on(handle.ask(|_| Ok(()))).unwrap_err();
        assert_eq!(later.status, 503);
        assert!(later.cause.contains("the writer panicked"), "{}", later.cause);
        assert!(health.lock().unwrap().ledger.is_some());
    }
}
