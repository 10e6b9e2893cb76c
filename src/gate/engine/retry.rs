//! Idempotency keys: a request that is sent again gets its first answer.

use serde_json::json;

use super::Engine;
use crate::gate::answer::FirstAnswer;
use crate::gate::keyed::KeyedHashes;
use crate::gate::wire::{DecisionRequest, DecisionResponse, GateResult, Refusal};
use crate::ledger::proof::Hash;
use crate::policy::tool::Call;
use crate::store::{Archive, Body, keys};

/// The keyed hashes by which a request is known again.
#[derive(Clone, Copy)]
pub(super) struct Retry {
    pub key: Hash,
    pub request: Hash,
}

impl Retry {
    pub fn of(hashes: &KeyedHashes, caller: &str, key: &[u8], question: &DecisionRequest) -> Self {
        let mut request = json!(question);
        request.sort_all_objects();
        Self {
            key: hashes.hash(&[caller.as_bytes(), key]),
            request: hashes.hash(&[request.to_string().as_bytes()]),
        }
    }
}

impl Engine<'_> {
    pub(super) fn answered_before(
        &mut self,
        retry: Retry,
        call: &Call,
    ) -> GateResult<Option<DecisionResponse>> {
        let found = self.recorder.last_near(keys::idempotency_key(retry.key), |stored| {
            let (key, request) = stored.event.body.retry()?;
            (key == retry.key && stored.event.copy_of.is_none()).then_some((stored, request))
        })?;
        let Some((stored, first_request)) = found else { return Ok(None) };
        if first_request != retry.request {
            let cause = "this idempotency key was used for another request";
            return Err(Refusal::new(Refusal::CONFLICT, cause));
        }
        let first = match &stored.event.body {
            Body::CarriedAnswer(carried) => FirstAnswer::carried(carried, &stored)?,
            _ => {
                let archive = Archive::without_runs(self.recorder.writer.reader());
                FirstAnswer::of_step(&archive.live_step(stored.seq())?)?
            }
        };
        Ok(Some(first.again(call)))
    }
}
