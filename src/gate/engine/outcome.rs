//! How an allowed call ended.

use super::Engine;
use crate::gate::wire::{GateResult, OutcomeReport, Recorded, Refusal, kept_text};
use crate::ledger::proof::Hash;
use crate::store::{Body, CallState, OutcomeStatus};

impl Engine<'_> {
    pub fn record_outcome(&mut self, caller: &str, report: OutcomeReport) -> GateResult<Recorded> {
        let OutcomeReport { seq, mut status, result, result_sha256 } = report;
        let refuse = |status, cause: &str| Refusal::new(status, format!("event {seq} {cause}"));
        let unknown = || refuse(Refusal::NOT_FOUND, "is no decision of this gate");
        let id = self.trials.with_decision(self.recorder, self.run.id, seq)?.ok_or_else(unknown)?;
        let mut addition = self.add_to(id)?;
        let trial = addition.state(&self.trials);
        let (step, call) = trial.call_decided_at(seq).ok_or_else(unknown)?;
        if call.caller != caller {
            return Err(refuse(Refusal::FORBIDDEN, "answered another caller"));
        } else if !trial.ran(step) {
            return Err(refuse(Refusal::CONFLICT, "blocked its call, which can have no outcome"));
        }
        if let (OutcomeStatus::Ok, Some(result)) = (status, &result) {
            let tools = self.tool_files.recorded(self.recorder, call.tools)?;
            let tool = tools.as_ref().unwrap_or(&self.policy.tools).get(trial.tool_of(step));
            if tool.and_then(|tool| tool.failure.as_ref()).is_some_and(|f| f.is_match(result)) {
                status = OutcomeStatus::Failed;
            }
        }
        let (text, by_hash) = kept_text("result", result, result_sha256, call.result_by_hash)?;
        if !takes_outcome(call, status, &text) {
            return Err(refuse(Refusal::CONFLICT, "has an outcome already"));
        }
        let outcome = Body::Outcome { trial: id, step, status, by_hash };
        let seq = addition.batch.push(outcome, &[&text])?;
        self.append(addition)?;
        Ok(Recorded { seq })
    }
}

/// A call that was deferred or cancelled may yet get its result. The same report twice is a retry.
fn takes_outcome(call: &CallState, status: OutcomeStatus, text: &str) -> bool {
    match call.outcome {
        _ if call.is_continued => false,
        None => true,
        Some((earlier, _)) if earlier.is_final() => false,
        Some(earlier) => earlier != (status, Some(Hash::blake3(text.as_bytes()))),
    }
}
