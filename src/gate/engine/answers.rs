//! Approvers' answers to holds, and questions about them.

use std::sync::Arc;

use super::Engine;
use crate::gate::tokens::Caller;
use crate::gate::wire::{AnswerRequest, GateResult, Refusal};
use crate::ledger::Seq;
use crate::policy::live::HoldStatement;
use crate::store::{Archive, Body, HeldCall, Hold, HoldAnswer, HoldState, keys};
use crate::support::ssh::SshKey;

const MOST_REASON_BYTES: usize = 4000;

impl Engine<'_> {
    pub fn pending_holds(&self) -> Vec<Seq> {
        self.holds.pending((self.clock)()).map(|hold| hold.id).collect()
    }

    pub fn hold_state(&mut self, id: Seq) -> GateResult<HoldState> {
        Ok(self.hold(id)?.state((self.clock)()))
    }

    fn hold(&mut self, id: Seq) -> GateResult<Hold> {
        if let Some(hold) = self.holds.get(id) {
            return Ok(hold.clone());
        }
        self.recorder.writer.write_out(keys::hold(id))?;
        let archive = Archive::without_runs(self.recorder.writer.reader());
        match archive.hold(id)? {
            Some(hold) if archive.get(id)?.event.run() == Some(self.run.id) => Ok(hold),
            _ => Err(Refusal::new(Refusal::NOT_FOUND, format!("there is no hold {id}"))),
        }
    }

    /// The same answer again changes nothing, so it is safe to retry.
    pub fn answer_hold(
        &mut self,
        approver: &str,
        id: Seq,
        approves: bool,
        AnswerRequest { reason, signature }: AnswerRequest,
    ) -> GateResult<HoldState> {
        let reason = reason.unwrap_or_default();
        if reason.len() > MOST_REASON_BYTES {
            return Err(Refusal::new(Refusal::BAD_REQUEST, "the reason is over 4,000 bytes"));
        }
        let time = (self.clock)();
        let hold = self.hold(id)?;
        let state = hold.state(time);
        let is_retry = hold.has_answer(approver, approves);
        if !hold.is_open(time) || self.holds.get(id).is_none() {
            // A late approval must not be answered as if it stood.
            if is_retry && (state.used || !approves) {
                return Ok(state);
            }
            let end = if state.used { "used".into() } else { state.status.to_string() };
            return Err(Refusal::new(Refusal::CONFLICT, format!("hold {id} is {end} already")));
        }
        let tokens = Arc::clone(&self.policy.tokens);
        let Some(entry) = tokens.approvers().find(|entry| entry.name == approver) else {
            return Err(Refusal::new(Refusal::FORBIDDEN, format!("`{approver}` is no approver")));
        };
        let token_mark = entry.token_mark(&self.hashes);
        // An entry can be renamed while a hold is open, and its owner is still one person.
        if let Some(name) = hold.other_name_of(approver, &token_mark).filter(|_| approves) {
            let cause = format!("`{approver}` has approved already, as `{name}`");
            return Err(Refusal::new(Refusal::FORBIDDEN, cause));
        }
        self.check_answer(&hold, entry, approves, signature.as_deref())?;
        if is_retry {
            return Ok(state);
        }
        let trial = hold.asked.trial;
        let approver = approver.into();
        let answer = HoldAnswer { trial, hold: id, time, approver, token_mark, approves };
        let mut addition = self.add_to(trial)?;
        let texts = [&*reason, signature.as_deref().unwrap_or_default()];
        addition.batch.push(Body::HoldAnswer(Box::new(answer)), &texts)?;
        self.append(addition)?;
        Ok(self.hold(id)?.state(time))
    }

    fn check_answer(
        &mut self,
        hold: &Hold,
        Caller { name: approver, key, .. }: &Caller,
        approves: bool,
        signature: Option<&str>,
    ) -> GateResult<()> {
        let forbidden = |cause: String| Err(Refusal::new(Refusal::FORBIDDEN, cause));
        self.recorder.writer.write_out(keys::live_trial(hold.asked.trial))?;
        let archive = Archive::without_runs(self.recorder.writer.reader());
        let Ok(held) = HeldCall::of(&archive.live_step(hold.asked.request)?)? else {
            // The call can still be proposed again, so it must still be possible to stop it.
            if !approves && signature.is_none() {
                return Ok(());
            }
            let cause =
                "the held call has been erased, so it can only be rejected, with no signature";
            return Err(Refusal::new(Refusal::CONFLICT, cause));
        };
        if approves && held.is_own_call_of(approver) {
            return forbidden(format!(
                "the call is made by or for `{approver}`, who cannot approve it"
            ));
        }
        let (key, signature) = match (key, signature) {
            (None, None) => return Ok(()),
            (Some(key), Some(signature)) => (key, signature),
            (Some(_), None) => return forbidden(format!("`{approver}` has a key, and must sign")),
            (None, Some(_)) => {
                return forbidden(format!(
                    "`{approver}` has no `key` to check a signature against"
                ));
            }
        };
        let start = archive.get(hold.asked.trial)?;
        let trial = start.event.body.begun_trial().map_or("", |trial| &trial.subject.scenario_id);
        let statement = held.statement(hold, &archive.reader.key().to_string(), trial, approves);
        match SshKey::that_signed(&statement, HoldStatement::NAMESPACE, signature) {
            Ok(signer) if signer == *key => self.check_key_is_new(hold, key, &statement),
            Ok(signer) => forbidden(format!(
                "it is signed with {}, which is not the key of `{approver}`",
                signer.fingerprint()
            )),
            Err(cause) => forbidden(format!("the signature is refused: {cause}")),
        }
    }

    /// One key is one person, under whatever name and token.
    fn check_key_is_new(&self, hold: &Hold, key: &SshKey, statement: &str) -> GateResult<()> {
        let owner = self.policy.tokens.approvers().find(|entry| entry.key.as_ref() == Some(key));
        for answer in &hold.answers {
            let signature = answer.signature.as_deref().unwrap_or_default();
            let signer = SshKey::that_signed(statement, HoldStatement::NAMESPACE, signature);
            if signer.as_ref() == Ok(key)
                && owner.is_some_and(|it| it.name != answer.given.approver)
            {
                let cause =
                    format!("this key has approved already, as `{}`", answer.given.approver);
                return Err(Refusal::new(Refusal::FORBIDDEN, cause));
            }
        }
        Ok(())
    }
}
