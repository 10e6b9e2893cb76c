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
        if let Body::CarriedAnswer(carried) = &stored.event.body {
            return Ok(Some(FirstAnswer::carried(carried, &stored)?.again(call)));
        }
        let step = Archive::without_runs(self.recorder.writer.reader()).live_step(stored.seq())?;
        let hold = self.notice_after(&step)?;
        Ok(Some(DecisionResponse { hold, ..FirstAnswer::of_step(&step)?.again(call) }))
    }
}
