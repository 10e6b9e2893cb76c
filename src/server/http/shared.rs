//! What the routes share.

use axum::body::Body;
use tokio::sync::{Semaphore, watch};

use super::metrics::Metrics;
use crate::api::wire::{GateResult, Refusal};
use crate::api::{GateHandle, HoldReader, TraceReceiver};
use crate::server::accept::read_up_to;
use crate::support::observer;

pub struct Shared {
    pub handle: GateHandle,
    pub metrics: Metrics,
    pub room: Semaphore,
    pub body_bytes: usize,
    pub traces: TraceReceiver,
    /// Exports are large, so only a few are read at once.
    pub room_for_traces: Semaphore,
    pub otlp_body_bytes: usize,
    pub holds: HoldReader,
    /// Agents that wait for an answer must leave the `room` to those who would give it.
    pub room_for_waiting: Semaphore,
    pub is_stopping: watch::Receiver<bool>,
}

impl Shared {
    pub async fn read(&self, body: Body) -> GateResult<Vec<u8>> {
        read_up_to(body, self.body_bytes).await?.ok_or_else(|| {
            let cause =
                format!("the body is over {} bytes, which --max-body sets", self.body_bytes);
            Refusal::new(Refusal::TOO_LARGE, cause)
        })
    }
}

/// Does work that blocks on another thread.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> GateResult<T> + Send + 'static,
) -> GateResult<T> {
    let done = tokio::task::spawn_blocking(observer::inherited(work)).await;
    done.map_err(|cause| Refusal::new(Refusal::UNAVAILABLE, cause))?
}
