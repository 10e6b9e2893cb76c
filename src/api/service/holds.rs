//! Reading holds for approvers, away from the gate's own thread.

use crate::api::Ledger;
use crate::gate::GateHandle;
use crate::gate::wire::{GateResult, Refusal};
use crate::ledger::Seq;
use crate::store::{Archive, Inputs, Time};
use crate::trust::audit::HoldView;

/// Its methods block.
#[derive(Clone)]
pub struct HoldReader {
    ledger: Ledger,
    gate: GateHandle,
}

impl HoldReader {
    pub(super) fn new(ledger: Ledger, gate: GateHandle) -> Self {
        Self { ledger, gate }
    }

    /// Oldest first.
    pub fn pending(&self) -> GateResult<Vec<HoldView>> {
        self.views(&self.gate.ask_and_wait(|gate| Ok(gate.pending_holds()))?)
    }

    /// The hold must be one that the gate has spoken of.
    pub fn view(&self, id: Seq) -> GateResult<HoldView> {
        let missing = || Refusal::new(Refusal::NOT_FOUND, format!("there is no hold {id}"));
        self.views(&[id])?.pop().ok_or_else(missing)
    }

    fn views(&self, ids: &[Seq]) -> GateResult<Vec<HoldView>> {
        let read = || -> crate::Result<_> {
            let reader = self.ledger.read_all()?;
            let archive = Archive::without_runs(&reader);
            let inputs = Inputs::new(&archive);
            let holds = ids.iter().filter_map(|id| archive.hold(*id).transpose());
            holds.map(|hold| HoldView::of(&inputs, &hold?, Time::now())).collect()
        };
        read().map_err(|error| Refusal::new(Refusal::UNAVAILABLE, error))
    }
}
