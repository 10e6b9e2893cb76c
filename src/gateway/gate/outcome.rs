//! How an allowed call ended.

use super::Gate;
use crate::event::Body;
use crate::gateway::wire::{Recorded, Refusal, Reply, Report};
use crate::pipeline::Passage;
use crate::proof::Hash;

impl Gate<'_> {
    pub fn record_outcome(&mut self, caller: &str, report: Report) -> Reply<Recorded> {
        let Report { seq, status, result, result_sha256 } = report;
        let refuse = |status, cause: &str| Refusal::new(status, format!("event {seq} {cause}"));
        let unknown = || refuse(Refusal::NOT_FOUND, "is no decision of this gate");
        let id = self.trials.with_decision(self.recorder, self.run.id, seq)?.ok_or_else(unknown)?;
        let trial = self.trials.get(self.recorder, id)?;
        let step =
            trial.answers.binary_search_by_key(&seq, |a| a.decision).map_err(|_| unknown())?;
        let (ran, answered) = (trial.ran(step), &mut trial.answers[step]);
        if answered.caller != caller {
            return Err(refuse(Refusal::FORBIDDEN, "answered another caller"));
        } else if !ran {
            return Err(refuse(Refusal::CONFLICT, "blocked its call, which can have no outcome"));
        } else if answered.has_outcome {
            return Err(refuse(Refusal::CONFLICT, "has an outcome already"));
        }
        let (text, by_hash) = match (result, result_sha256) {
            (Some(_), Some(_)) => {
                return Err(Refusal::new(
                    Refusal::BAD_REQUEST,
                    "give `result` or `result_sha256`, not both",
                ));
            }
            (Some(text), None) if answered.result_by_hash => {
                (Hash::sha256(text.as_bytes()).to_string(), true)
            }
            (None, Some(hash)) => (hash.to_string(), true),
            (text, None) => (text.unwrap_or_default(), false),
        };
        let body = Body::Outcome { trial: id, step: step as u32, status, by_hash };
        let recorded =
            self.recorder.record(Some(&mut self.run), |batch| batch.push(body, &[&text]))?;
        let (before, bytes) = (trial.steps.len() as u32, text.len());
        answered.has_outcome = true;
        trial.passages.push(Passage { before, trusted: false, text: (!by_hash).then_some(text) });
        self.trials.grown(id, seq, bytes);
        Ok(Recorded { seq: recorded })
    }
}
