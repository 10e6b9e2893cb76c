//! Receiving OpenTelemetry's traces beside a gate.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Gate;
use crate::gate::GateHandle;
use crate::gate::wire::{GateResult, Refusal};
use crate::record::import::otel::{Receipt, Receiver, RecorderAccess, Signal, WireFormat, Work};
use crate::{Error, Result};

/// Threads can share it. Its methods block, and one works at a time.
#[derive(Clone)]
pub struct TraceReceiver {
    receiver: Arc<Mutex<Receiver>>,
    gate: GateHandle,
}

impl RecorderAccess for GateHandle {
    fn run(&self, work: Work) -> Result<()> {
        self.ask_and_wait(|gate| Ok(work(gate.recorder()))).map_err(Error::io)?
    }
}

impl Gate {
    /// There may be only one for a gate.
    pub(crate) fn trace_receiver(&self) -> Result<TraceReceiver> {
        let receiver =
            Receiver::new(Box::new(self.handle().clone()), &self.run, self.handle().tools())?;
        Ok(TraceReceiver { receiver: Arc::new(Mutex::new(receiver)), gate: self.handle().clone() })
    }
}

impl TraceReceiver {
    /// Takes the body of a request. What it does not reject is durable when it returns.
    pub fn receive(
        &self,
        caller: &str,
        signal: Signal,
        format: WireFormat,
        body: &[u8],
    ) -> GateResult<Receipt> {
        let receipt = Receipt::of_request(signal, format, body);
        let mut receipt = receipt.map_err(|cause| Refusal::new(Refusal::BAD_REQUEST, cause))?;
        let received = self.lock().receive(caller, &mut receipt);
        received.map_err(|cause| Refusal::new(Refusal::UNAVAILABLE, cause))?;
        Ok(receipt)
    }

    /// To be called about once a second.
    pub fn tick(&self) -> Result<()> {
        self.lock().tick()
    }

    /// To be called before the gate is closed.
    pub fn finish(&self) -> Result<()> {
        self.lock().finish()
    }

    fn lock(&self) -> MutexGuard<'_, Receiver> {
        let mut receiver = self.receiver.lock().unwrap_or_else(PoisonError::into_inner);
        receiver.use_tools(self.gate.tools());
        receiver
    }
}
