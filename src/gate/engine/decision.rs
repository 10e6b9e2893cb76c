//! One call: from its question to its recorded answer.

use std::sync::Arc;

use super::Gate;
use super::retry::Retry;
use super::trial::Addition;
use crate::Result;
use crate::gate::wire::{Answer, Question, Refusal, Reply};
use crate::ledger::Seq;
use crate::policy::live::{Circumstances, Grounds, Usage};
use crate::policy::tool::{Change, CheckedCall, ToolConfig};
use crate::policy::{self, Passage, Proposal, Repair, Step, Version};
use crate::store::{CallerClaims, LiveRequest, RequestTexts, Time, TrialState};

/// A replay commits a trial whole, which bounds its size.
const MOST_STEPS: u32 = 100_000;
const MOST_DEVICES_BEYOND_ROWS: usize = 1000;

/// A question whose call has been checked, at the moment at which it is decided.
struct Asking<'a> {
    caller: &'a str,
    question: &'a Question,
    call: CheckedCall,
    retry: Option<Retry>,
    time: Time,
    tools: Arc<ToolConfig>,
    tools_event: Seq,
}

impl Gate<'_> {
    pub fn decide(
        &mut self,
        caller: &str,
        idempotency_key: Option<&[u8]>,
        question: Question,
    ) -> Reply<Answer> {
        let call = question.checked_call()?;
        let retry = idempotency_key.map(|key| Retry::of(&self.hashes, caller, key, &question));
        if let Some(retry) = retry
            && let Some(answer) = self.answered_before(retry, &call)?
        {
            return Ok(answer);
        }
        let (tools_event, tools) = self.tools_with(question.tool_list)?;
        let time = (self.clock)();
        let asking = Asking { caller, question: &question, call, retry, time, tools, tools_event };

        self.check_devices(&asking)?;
        let addition = self.add_to_named(&question.named(), (tools_event, asking.tools.hash))?;
        let grounds = self.grounds(&asking, &addition)?;
        let (step, circumstances) = self.judge(&asking, addition.state(&self.trials), &grounds);
        let seq = self.record_step(&asking, addition, &grounds, &circumstances, &step)?;
        Ok(Answer::of(&step, &circumstances.summary, seq))
    }

    /// A call that names a change request cites one of its rows for each device, whether or not the
    /// row fits. So a list of made-up devices could have one row copied without end.
    fn check_devices(&self, asking: &Asking<'_>) -> Reply<()> {
        let Ok((_, approvals)) = &self.approvals else { return Ok(()) };
        let change = Change::of(&asking.call, asking.tools.get(&asking.call.tool));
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

    fn grounds(&mut self, asking: &Asking<'_>, addition: &Addition) -> Reply<Grounds> {
        let trial = addition.state(&self.trials);
        if trial.next_step() >= MOST_STEPS {
            let name = &asking.question.trial;
            let cause =
                format!("trial {name:?} has the most steps that one can, 100,000; name a new one");
            return Err(Refusal::new(Refusal::CONFLICT, cause));
        }
        let continues = asking.question.continues.map(|seq| continued_step(trial, asking, seq));
        let continues = continues.transpose()?;
        let chosen = match &self.approvals {
            Err(_) => Grounds { unavailable: self.approvals_problem(), ..Grounds::default() },
            Ok((_, approvals)) => Grounds::choose(
                approvals,
                &asking.call,
                &asking.tools,
                asking.time.to_utc(),
                |row| {
                    let uses = self.uses.count(self.recorder, self.hashes.of_row(row))?;
                    Ok(Usage { uses, held: trial.holds_use(continues, row) })
                },
            )?,
        };
        let states_task = asking.question.task.is_some() && !trial.is_task_of(asking.caller);
        Ok(Grounds { continues, states_task, ..chosen })
    }

    fn judge(
        &self,
        asking: &Asking<'_>,
        trial: &TrialState,
        grounds: &Grounds,
    ) -> (Step, Arc<Circumstances>) {
        let circumstances = Arc::new(Circumstances::of(
            &asking.call,
            Arc::clone(&asking.tools),
            grounds,
            asking.time.to_utc(),
            trial.taint_scope(asking.caller, grounds),
        ));
        let mut proposal = Proposal::as_made(asking.call.clone(), trial.next_step());
        proposal.live = Some(Arc::clone(&circumstances));
        if asking.question.call.half_surrogate {
            proposal.repairs.push(Repair::HalfSurrogate);
        }
        let just_read = Passage::untrusted(trial.next_step(), asking.question.untrusted());
        let step = policy::decide_live(
            Version::CURRENT,
            &proposal,
            trial.history(&just_read),
            &*self.defense.1,
            self.policy.enforced,
        );
        (step, circumstances)
    }

    /// Gives the number of the decision's event.
    fn record_step(
        &mut self,
        asking: &Asking<'_>,
        mut addition: Addition,
        grounds: &Grounds,
        circumstances: &Circumstances,
        step: &Step,
    ) -> Result<Seq> {
        let spent = circumstances.spent(grounds, step, Version::CURRENT).into_iter();
        let request = LiveRequest {
            trial: addition.trial,
            step: step.message,
            time: asking.time,
            caller: asking.caller.into(),
            enforced: self.policy.enforced,
            tools: asking.tools_event,
            defense: self.defense.0.clone(),
            approvals: self.approvals.as_ref().ok().and_then(|(seq, _)| *seq),
            result_by_hash: asking.tools.get(&step.call.tool).is_some_and(|t| t.result_by_hash),
            retry: asking.retry.map(|retry| (retry.key, retry.request)),
            uses: spent.map(|cited| (self.hashes.of_row(&cited.row), cited.uses + 1)).collect(),
            pipeline: Version::CURRENT.number(),
        };
        let question = asking.question;
        let texts = RequestTexts {
            grounds,
            claims: &CallerClaims {
                on_behalf_of: question.on_behalf_of.clone(),
                model_version: question.model_version.clone(),
                prompt_hash: question.prompt_hash.clone(),
            },
            untrusted: question.untrusted(),
            summary: &circumstances.summary,
        };
        let seq = addition.batch.push_live_step(request, texts, step)?;
        self.append(addition).map(|()| seq)
    }
}

/// The number of the step whose decision is `seq`, if this call may continue it.
fn continued_step(trial: &TrialState, asking: &Asking<'_>, seq: Seq) -> Reply<u32> {
    let refuse = |cause| {
        Refusal::new(
            Refusal::CONFLICT,
            format!("the call of event {seq} {cause}, so this cannot continue it"),
        )
    };
    let (step, _) = trial.call_decided_at(seq).ok_or_else(|| refuse("is not in this trial"))?;
    trial.may_continue(step, asking.caller, &asking.call).map_err(refuse)?;
    Ok(step)
}
