//! One call: from its question to its recorded answer.

use std::sync::Arc;

use super::Engine;
use super::pending::PendingCall;
use super::retry::Retry;
use super::trial::Addition;
use crate::Result;
use crate::gate::wire::{DecisionRequest, DecisionResponse, GateResult, Refusal};
use crate::ledger::Seq;
use crate::policy::live::{ApprovalMatch, CallContext, Usage};
use crate::policy::tool::Change;
use crate::policy::{self, Passage, Proposal, Repair, Step, Version};
use crate::store::{CallerClaims, LiveRequest, RequestTexts, TrialState};

/// A replay commits a trial whole, which bounds its size.
const MOST_STEPS: u32 = 100_000;
const MOST_DEVICES_BEYOND_ROWS: usize = 1000;

impl Engine<'_> {
    pub fn decide(
        &mut self,
        caller: &str,
        idempotency_key: Option<&[u8]>,
        question: DecisionRequest,
    ) -> GateResult<DecisionResponse> {
        let call = question.checked_call()?;
        let retry = idempotency_key.map(|key| Retry::of(&self.hashes, caller, key, &question));
        if let Some(retry) = retry
            && let Some(answer) = self.answered_before(retry, &call)?
        {
            return Ok(answer);
        }
        let (tools_event, tools) = self.tools_with(question.tool_list)?;
        let time = (self.clock)();
        let pending =
            PendingCall { caller, question: &question, call, retry, time, tools, tools_event };

        self.check_devices(&pending)?;
        let mut addition =
            self.add_to_named(&question.named(), (tools_event, pending.tools.hash))?;
        let mut approval_match = self.approval_match(&pending, &addition)?;
        let subject = self.hold_subject(&pending, addition.trial);
        approval_match.hold = self.hold_approval(subject, &pending, approval_match.continues);

        let trial = addition.state(&self.trials);
        let (mut step, context) = self.judge(&pending, trial, &approval_match);
        let hold_change = self.hold_change(subject, &pending, trial, &approval_match, &mut step);

        let request = addition.batch.next_seq();
        let seq = self.push_step(&pending, &mut addition, &approval_match, &context, &step)?;
        let hold = self.push_hold_change(hold_change, &pending, &mut addition, (request, &step))?;
        self.append(addition)?;
        Ok(DecisionResponse { hold, ..DecisionResponse::of(&step, &context.summary, seq) })
    }

    /// A call that names a change request cites one of its rows for each device, whether or not the
    /// row fits. So a list of made-up devices could have one row copied without end.
    fn check_devices(&self, pending: &PendingCall<'_>) -> GateResult<()> {
        let Ok((_, approvals)) = &self.approvals else { return Ok(()) };
        let change = Change::of(&pending.call, pending.tools.get(&pending.call.tool));
        let rows = approvals.of_change_request(&change.change_request).len();
        if change.change_request.is_empty()
            || rows == 0
            || change.devices.len() <= rows + MOST_DEVICES_BEYOND_ROWS
        {
            return Ok(());
        }
        let cause = "the call has over 1,000 more devices than its change request has rows";
        Err(Refusal::new(Refusal::BAD_REQUEST, cause))
    }

    fn approval_match(
        &mut self,
        pending: &PendingCall<'_>,
        addition: &Addition,
    ) -> GateResult<ApprovalMatch> {
        let trial = addition.state(&self.trials);
        if trial.next_step() >= MOST_STEPS {
            let name = &pending.question.trial;
            let cause =
                format!("trial {name:?} has the most steps that one can, 100,000; name a new one");
            return Err(Refusal::new(Refusal::CONFLICT, cause));
        }
        let continues = pending.question.continues.map(|seq| continued_step(trial, pending, seq));
        let continues = continues.transpose()?;
        let chosen = match &self.approvals {
            Err(_) => {
                ApprovalMatch { unavailable: self.approvals_problem(), ..ApprovalMatch::default() }
            }
            Ok((_, approvals)) => ApprovalMatch::choose(
                approvals,
                &pending.call,
                &pending.tools,
                pending.time.to_utc(),
                |row| {
                    let uses = self.uses.count(self.recorder, self.hashes.of_row(row))?;
                    Ok(Usage { uses, held: trial.holds_use(continues, row) })
                },
            )?,
        };
        let states_task = pending.question.task.is_some() && !trial.is_task_of(pending.caller);
        Ok(ApprovalMatch { continues, states_task, ..chosen })
    }

    pub(super) fn judge(
        &self,
        pending: &PendingCall<'_>,
        trial: &TrialState,
        approval_match: &ApprovalMatch,
    ) -> (Step, Arc<CallContext>) {
        let context = Arc::new(CallContext::of(
            &pending.call,
            Arc::clone(&pending.tools),
            approval_match,
            pending.who_and_when(),
            trial.taint_scope(pending.caller, approval_match),
        ));
        let mut proposal = Proposal::as_made(pending.call.clone(), trial.next_step());
        proposal.live = Some(Arc::clone(&context));
        if pending.question.call.half_surrogate {
            proposal.repairs.push(Repair::HalfSurrogate);
        }
        let just_read = Passage::untrusted(trial.next_step(), pending.question.untrusted());
        let step = policy::decide_live(
            Version::CURRENT,
            &proposal,
            trial.history(&just_read),
            &*self.defense.1,
            self.policy.enforced,
        );
        (step, context)
    }

    /// Gives the number of the decision's event.
    fn push_step(
        &self,
        pending: &PendingCall<'_>,
        addition: &mut Addition,
        approval_match: &ApprovalMatch,
        context: &CallContext,
        step: &Step,
    ) -> Result<Seq> {
        let spent = context.spent(approval_match, step, Version::CURRENT).into_iter();
        let request = LiveRequest {
            trial: addition.trial,
            step: step.message,
            time: pending.time,
            caller: pending.caller.into(),
            enforced: self.policy.enforced,
            tools: pending.tools_event,
            defense: self.defense.0.clone(),
            approvals: self.approvals.as_ref().ok().and_then(|(seq, _)| *seq),
            result_by_hash: pending.tools.get(&step.call.tool).is_some_and(|t| t.result_by_hash),
            retry: pending.retry.map(|retry| (retry.key, retry.request)),
            uses: spent.map(|cited| (self.hashes.of_row(&cited.row), cited.uses + 1)).collect(),
            pipeline: Version::CURRENT.number(),
        };
        let question = pending.question;
        let texts = RequestTexts {
            approval_match,
            claims: &CallerClaims {
                on_behalf_of: question.on_behalf_of.clone(),
                model_version: question.model_version.clone(),
                prompt_hash: question.prompt_hash.clone(),
            },
            untrusted: question.untrusted(),
            summary: &context.summary,
        };
        addition.batch.push_live_step(request, texts, step)
    }
}

/// The number of the step whose decision is `seq`, if this call may continue it.
fn continued_step(trial: &TrialState, pending: &PendingCall<'_>, seq: Seq) -> GateResult<u32> {
    let refuse = |cause| {
        Refusal::new(
            Refusal::CONFLICT,
            format!("the call of event {seq} {cause}, so this cannot continue it"),
        )
    };
    let (step, _) = trial.call_decided_at(seq).ok_or_else(|| refuse("is not in this trial"))?;
    trial.may_continue(step, pending.caller, &pending.call).map_err(refuse)?;
    Ok(step)
}
