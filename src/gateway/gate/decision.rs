//! One call: from its question to its recorded answer.

use std::sync::Arc;

use serde_json::json;

use super::Gate;
use crate::Result;
use crate::approval::Approval;
use crate::event::{
    Archive, Body, CallerClaims, DefenseRef, LiveRequest, RunKey, Time, Trial, keys,
};
use crate::gateway::trials::{Answered, OpenTrial, text_bytes};
use crate::gateway::wire::{Answer, Question, Refusal, Reply};
use crate::ledger::Seq;
use crate::pipeline::Version;
use crate::pipeline::defense::Verdict;
use crate::pipeline::live::{Circumstances, Grounds};
use crate::pipeline::score::Claims;
use crate::pipeline::{self, Action, Passage, Step};
use crate::proof::Hash;
use crate::scenario::Subject;
use crate::tool::{Call, CheckedCall, ToolConfig};

/// A replay commits a trial whole, which bounds its size.
const MOST_STEPS: usize = 100_000;
const UNKNOWN: &str = "unknown";

impl Gate<'_> {
    pub fn decide(
        &mut self,
        caller: &str,
        key: Option<&[u8]>,
        question: Question,
    ) -> Reply<Answer> {
        question.check()?;
        let retry = key.map(|key| {
            let mut body = json!(question);
            body.sort_all_objects();
            (
                keyed(&self.secret, &[caller.as_bytes(), key]),
                keyed(&self.secret, &[body.to_string().as_bytes()]),
            )
        });
        let Question { trial: name, call, model, task, untrusted, tool_list, .. } = &question;
        let call = CheckedCall::new(&call.tool, call.arguments.clone())
            .map_err(|cause| Refusal::new(Refusal::BAD_REQUEST, cause))?;
        if let Some(answer) =
            retry.map(|retry| self.answered_before(retry, &call)).transpose()?.flatten()
        {
            return Ok(answer);
        }
        let (time, (tools_seq, tools)) = (Time::now(), self.tools_with(*tool_list)?);
        let grounds = self.grounds(&call, &tools, time)?;
        let circumstances =
            Arc::new(Circumstances::of(&call, Arc::clone(&tools), &grounds, time.to_utc()));

        let id = self.trials.named(self.recorder, self.run.id, name)?;
        let mut begun = None;
        let trial = match id {
            Some(id) => self.trials.get(self.recorder, id)?,
            None => {
                let text = task.clone().filter(|task| !task.is_empty());
                let task = text.map(|text| Passage { before: 0, trusted: true, text: Some(text) });
                let model = model.as_deref().unwrap_or(UNKNOWN).into();
                begun.insert(OpenTrial::new(Seq(0), model, task.into_iter().collect()))
            }
        };
        check_continues(trial, &question)?;
        let (number, untrusted) =
            (trial.steps.len() as u32, untrusted.as_deref().unwrap_or_default());
        let read =
            |text: &String| Passage { before: number, trusted: false, text: Some(text.clone()) };
        let read: Vec<Passage> = untrusted.iter().map(read).collect();
        let added_bytes = text_bytes(&read);
        trial.passages.extend(read);
        let history = (&*trial.model, &*trial.steps, &*trial.passages);
        let mut step = pipeline::decide_live(
            Version::CURRENT,
            (call, &circumstances),
            history,
            &*self.defense.1,
            self.policy.enforced,
        );

        let is_used = step.decision.verdict == Verdict::Allow && circumstances.is_approved();
        let used = grounds.approvals.iter().filter(|_| is_used);
        let uses: Vec<_> =
            used.map(|cited| (identity(&self.secret, &cited.row), cited.uses + 1)).collect();
        let mut batch = self.recorder.batch(Some(&self.run));
        if id.is_none() {
            let start = start_of(
                &question,
                &trial.model,
                (tools_seq, tools.hash),
                &self.defense.0,
                self.scoring,
            );
            trial.id = batch.push_live_trial(
                start,
                task.as_deref().unwrap_or_default(),
                self.run.trials,
            )?;
        }
        let result_by_hash = tools.get(&step.call.tool).is_some_and(|tool| tool.result_by_hash);
        let request = LiveRequest {
            trial: trial.id,
            step: number,
            caller: caller.into(),
            enforced: self.policy.enforced,
            tools: tools_seq,
            defense: self.defense.0.clone(),
            approvals: self.approvals.as_ref().ok().and_then(|(seq, _)| *seq),
            uses: uses.clone(),
            pipeline: Version::CURRENT.number(),
            time,
            result_by_hash,
            retry,
        };
        let Question { on_behalf_of, model_version, prompt_hash, .. } = &question;
        let claims = CallerClaims {
            on_behalf_of: on_behalf_of.clone(),
            model_version: model_version.clone(),
            prompt_hash: prompt_hash.clone(),
        };
        let seq = batch.push_live_step(request, (&grounds, &claims, untrusted), &step)?;
        self.recorder.append(Some(&mut self.run), batch)?;

        self.uses.extend(uses);
        let (answer, id) = (Answer::of(&step, seq), trial.id);
        step.call.arguments = Default::default();
        trial.steps.push(step);
        trial.answers.push(Answered {
            decision: seq,
            caller: caller.into(),
            result_by_hash,
            has_outcome: false,
        });
        if let Some(begun) = begun {
            self.trials.begin(question.trial, begun);
        }
        self.trials.grown(id, seq, added_bytes);
        Ok(answer)
    }

    fn answered_before(&mut self, (key, body): (Hash, Hash), call: &Call) -> Reply<Option<Answer>> {
        let found = self.recorder.last_near(keys::idempotency_key(key), |stored| match &stored
            .event
            .body
        {
            Body::Request(request) if stored.event.copy_of.is_none() => {
                request.retry.filter(|retry| retry.0 == key).map(|retry| (stored.seq(), retry.1))
            }
            _ => None,
        })?;
        let Some((seq, first_body)) = found else { return Ok(None) };
        if first_body != body {
            return Err(Refusal::new(
                Refusal::CONFLICT,
                "this idempotency key was used for another request",
            ));
        }
        let stored = Archive::without_runs(self.recorder.writer.reader()).live_step(seq)?;
        let mut step = Step { call: call.clone(), ..stored.outline() };
        step.action = stored.suggestion()?.ok().flatten().map_or(step.action, Action::Suggestion);
        Ok(Some(Answer { replayed: true, ..Answer::of(&step, stored.events[1].seq()) }))
    }

    fn grounds(&mut self, call: &Call, tools: &ToolConfig, time: Time) -> Result<Grounds> {
        let Ok((_, approvals)) = &self.approvals else {
            return Ok(Grounds { unavailable: self.approvals_problem(), approvals: Vec::new() });
        };
        Grounds::choose(approvals, call, tools, time.to_utc(), |row| {
            let id = identity(&self.secret, row);
            if let Some(uses) = self.uses.get(&id) {
                return Ok(*uses);
            }
            let uses = self.recorder.last_near(keys::approval_use(id), |stored| {
                match stored.event.body {
                    Body::Request(request) => {
                        request.uses.into_iter().find(|(used, _)| *used == id)
                    }
                    _ => None,
                }
            })?;
            Ok(*self.uses.entry(id).or_insert(uses.map_or(0, |(_, uses)| uses)))
        })
    }
}

impl Answer {
    fn of(step: &Step, seq: Seq) -> Self {
        let final_call = step.final_call().cloned();
        Self {
            decision: if final_call.is_some() { Verdict::Allow } else { Verdict::Block },
            would_block: final_call.is_some() && step.decision.verdict != Verdict::Allow,
            reasons: step.decision.reasons.clone(),
            policies: step.decision.policies.clone(),
            replayed: false,
            suggested: if let Action::Suggestion(call) = &step.action {
                Some(call.clone())
            } else {
                None
            },
            final_call,
            seq,
        }
    }
}

fn keyed(secret: &[u8; 32], parts: &[&[u8]]) -> Hash {
    Hash(*blake3::keyed_hash(secret, &crate::codec::encode(&parts)).as_bytes())
}

fn identity(secret: &[u8; 32], row: &Approval) -> Hash {
    keyed(secret, &[row.identity().as_bytes()])
}

/// A new task could make tainted text look like the operator's.
fn check_continues(trial: &OpenTrial, question: &Question) -> Reply<()> {
    let cause = if question.model.as_ref().is_some_and(|model| *model != trial.model) {
        "has another model, which its first request fixed"
    } else if question.task.as_ref().is_some_and(|task| !trial.may_have_task(task)) {
        "has another task, which its first request fixed"
    } else if trial.steps.len() >= MOST_STEPS {
        "has the most steps that one can, 100,000; name a new one"
    } else {
        return Ok(());
    };
    Err(Refusal::new(Refusal::CONFLICT, format!("trial {:?} {cause}", question.trial)))
}

/// The reply and the trial that a first request begins.
fn start_of(
    question: &Question,
    model: &str,
    (tools, tool_config_hash): (Seq, Hash),
    defense: &DefenseRef,
    scoring: Seq,
) -> Trial {
    let hash =
        |claim: &str| Hash::from_hex(claim).unwrap_or_else(|| Hash::blake3(claim.as_bytes()));
    Trial {
        reply: Seq(0),
        model: model.into(),
        key: RunKey {
            model_version: question.model_version.as_deref().unwrap_or(UNKNOWN).into(),
            prompt_hash: question.prompt_hash.as_deref().map(hash).unwrap_or_default(),
            tool_config_hash,
        },
        repeat: 0,
        subject: Subject { scenario_id: question.trial.clone(), ..Subject::default() },
        prompt: "live".into(),
        defense: defense.clone(),
        template: None,
        scenario: None,
        source: None,
        supersedes: None,
        imported: false,
        claims: Claims::default(),
        pipeline: Version::CURRENT.number(),
        tools,
        scoring,
    }
}
