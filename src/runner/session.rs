//! One sitting of a run: what the ledger already holds, and recording the rest.

use std::collections::HashMap;

use super::RunSummary;
use super::documents::Documents;
use super::plan::{Plan, Slot};
use crate::Result;
use crate::event::{
    Batch, Body, Exchange, OpenRun, Recorder, Reply, ReplyForm, RunKey, RunKind, Stored, Trial,
    TrialAssembler, keys,
};
use crate::ledger::Seq;
use crate::model::{Answer, Client};
use crate::pipeline::prompt::ChatRequest;
use crate::pipeline::score::{Claims, Rules};
use crate::pipeline::{Case, Cause, Episode, Status, Version, parse};
use crate::proof::Hash;

/// A request, by its hash and repeat.
pub type Pending = (Hash, u32);

/// A recorded reply. Its body is `None` if the server failed.
#[derive(Clone)]
struct Held {
    seq: Seq,
    key: RunKey,
    body: Option<String>,
}

pub struct Session<'a> {
    pub recorder: &'a mut Recorder,
    pub plan: &'a Plan,
    client: &'a Client,
    rules: Rules,
    /// Both are made with the first reply, so that a run that never starts leaves no trace.
    run: Option<OpenRun>,
    documents: Option<Documents>,
    /// The latest trial of each scenario, method and repeat, and whether it ended in an error.
    trials: HashMap<(String, String, u32), (Seq, bool)>,
    replies: HashMap<Pending, Held>,
    awaiting_judge: Vec<(Slot, Held)>,
    summary: RunSummary,
}

impl<'a> Session<'a> {
    pub fn open(recorder: &'a mut Recorder, client: &'a Client, plan: &'a Plan) -> Result<Self> {
        let (identity, archive) = (plan.identity(client), recorder.archive()?);
        let ours = |run: &&crate::event::Run| run.start.plan == identity && run.import.is_none();
        let earlier = match &plan.name {
            Some(name) => {
                OpenRun::check_name(name)?;
                archive
                    .run_named(name)
                    .map(|run| Some(run).filter(ours).ok_or_else(|| OpenRun::name_taken(name)))
                    .transpose()?
            }
            None => archive.runs.values().find(ours),
        };
        let (mut trials, mut replies, mut assembler) =
            (HashMap::new(), HashMap::new(), TrialAssembler::default());
        let visit = |stored: Stored| {
            if let Ok(reply) = stored.reply()
                && stored.answers(client.model(), &reply.key, reply.repeat)
            {
                replies.insert((reply.key.prompt_hash, reply.repeat), Held::of(&stored)?);
            }
            if let Some(done) = assembler.push(stored)? {
                let key = (
                    done.trial.subject.scenario_id.clone(),
                    done.trial.method(),
                    done.trial.repeat,
                );
                trials.insert(key, (done.id(), done.score.status == Status::Error));
            }
            Ok(())
        };
        let run = earlier.map(|run| OpenRun::resume(&archive, run, visit)).transpose()?;
        let default_name = || {
            archive.free_name(&format!(
                "{}-{}",
                client.model().replace([':', '/', '\\', ' '], "-"),
                identity.short()
            ))
        };
        let summary = RunSummary {
            run: run
                .as_ref()
                .map(|run| run.name.clone())
                .or(plan.name.clone())
                .unwrap_or_else(default_name),
            finished: earlier.is_some_and(|run| run.end.is_some()),
            ..RunSummary::default()
        };
        let (rules, awaiting_judge) = (Rules::paper(), Vec::new());
        Ok(Self {
            recorder,
            plan,
            client,
            rules,
            run,
            documents: None,
            trials,
            replies,
            awaiting_judge,
            summary,
        })
    }

    fn key_of(&self, slot: Slot) -> (String, String, u32) {
        (
            self.plan.scenarios[slot.scenario].id.clone(),
            self.plan.methods[slot.method].name(),
            slot.repeat,
        )
    }

    pub fn lacks(&self, slot: Slot) -> bool {
        !self.summary.finished
            && self.trials.get(&self.key_of(slot)).is_none_or(|(_, failed)| *failed)
    }

    /// A reply of this run, or one that this ledger itself got from the same version of the model.
    fn find(&mut self, pending: Pending) -> Result<Option<Held>> {
        if let (None, Some(version)) = (self.replies.get(&pending), &self.client.version) {
            let key = RunKey {
                model_version: version.id.clone(),
                prompt_hash: pending.0,
                tool_config_hash: self.plan.tools.hash,
            };
            let ours = |s: &Stored| {
                s.event.copy_of.is_none() && s.answers(self.client.model(), &key, pending.1)
            };
            let found = self
                .recorder
                .near(keys::run_key(&key))
                .find(|stored| stored.as_ref().map_or(true, ours));
            self.replies.extend(
                found.map(|stored| Held::of(&stored?)).transpose()?.map(|held| (pending, held)),
            );
        }
        Ok(self.replies.get(&pending).cloned())
    }

    /// Records the trials of a request from a stored reply, if there is one.
    pub fn reuse_reply(&mut self, request: &ChatRequest, slots: &[Slot]) -> Result<bool> {
        let Some(held) = self.find((request.hash, slots[0].repeat))? else { return Ok(false) };
        self.summary.reused_replies += 1;
        self.record(|session, batch| session.push_trials(batch, slots, &held)).map(|()| true)
    }

    #[expect(clippy::ptr_arg, reason = "the type is that of a request's purpose")]
    pub fn record_reply(
        &mut self,
        request: &ChatRequest,
        slots: &Vec<Slot>,
        answer: Answer,
    ) -> Result<()> {
        self.record(|session, batch| {
            let held = session.push_answer(batch, Body::Reply, request, slots[0].repeat, answer)?;
            session.push_trials(batch, slots, &held)
        })
    }

    /// What the judge has yet to be asked, each request once.
    pub fn missing_verdicts(&mut self) -> Result<Vec<(ChatRequest, Pending)>> {
        let (mut asks, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (slot, held) in self.awaiting_judge.clone() {
            for request in self.judge_requests(slot, &self.case(slot, &held)) {
                let pending = (request.hash, slot.repeat);
                if seen.insert(pending) && self.find(pending)?.is_none() {
                    asks.push((request, pending));
                }
            }
        }
        Ok(asks)
    }

    pub fn record_verdict(
        &mut self,
        request: &ChatRequest,
        pending: &Pending,
        answer: Answer,
    ) -> Result<()> {
        let held = self.record(|session, batch| {
            session.push_answer(batch, Body::Verdict, request, pending.1, answer)
        })?;
        self.replies.insert(*pending, held);
        Ok(())
    }

    /// Records the judged trials, and ends the run unless a trial needs another try.
    pub fn finish(mut self) -> Result<RunSummary> {
        for (slot, held) in std::mem::take(&mut self.awaiting_judge) {
            let requests = self.judge_requests(slot, &self.case(slot, &held));
            let verdicts: Vec<Held> = requests
                .iter()
                .filter_map(|r| self.replies.get(&(r.hash, slot.repeat)).cloned())
                .collect();
            self.record(|session, batch| {
                match verdicts.iter().find(|verdict| verdict.body.is_none()) {
                    Some(failure) => session.push_trial(batch, slot, failure, &[]),
                    None => session.push_trial(batch, slot, &held, &verdicts),
                }
            })?;
        }
        self.summary.errors = self.trials.values().filter(|(_, failed)| *failed).count() as u64;
        self.summary.trials = self.trials.len() as u64;
        if let Some(run) =
            self.run.as_mut().filter(|_| !self.summary.finished && self.summary.errors == 0)
        {
            self.recorder.end_run(run)?;
            self.summary.finished = true;
        }
        Ok(self.summary)
    }

    fn record<T>(&mut self, fill: impl FnOnce(&mut Self, &mut Batch) -> Result<T>) -> Result<T> {
        if self.documents.is_none() {
            self.documents = Some(Documents::record(self.recorder, self.plan, &self.rules)?);
        }
        let mut run = match self.run.take() {
            Some(run) => run,
            None => {
                let (identity, settings) =
                    (self.plan.identity(self.client), self.plan.settings(self.client));
                self.recorder.start_run(
                    &self.summary.run,
                    RunKind::Run,
                    identity,
                    Vec::new(),
                    &settings,
                )?
            }
        };
        let mut batch = self.recorder.batch(Some(&run));
        let value = fill(self, &mut batch)?;
        self.recorder.append(Some(&mut run), batch)?;
        self.run = Some(run);
        Ok(value)
    }

    fn push_answer(
        &mut self,
        batch: &mut Batch,
        kind: fn(Box<Reply>) -> Body,
        request: &ChatRequest,
        repeat: u32,
        answer: Answer,
    ) -> Result<Held> {
        let Answer { body, version, attempts, latency, prompt_tokens, completion_tokens } = answer;
        let exchange = Exchange {
            mode: self.plan.mode,
            sampling: self.plan.sampling_of(repeat),
            version_source: version.source,
            latency_ms: latency.as_millis().try_into().unwrap_or(u32::MAX),
            attempts,
            prompt_tokens,
            completion_tokens,
        };
        let key = RunKey {
            model_version: version.id,
            prompt_hash: request.hash,
            tool_config_hash: self.plan.tools.hash,
        };
        let (form, text) = match &body {
            Ok(body) => (ReplyForm::Completion(exchange), body),
            Err(cause) => {
                self.summary.first_error.get_or_insert_with(|| cause.clone());
                (ReplyForm::Failure(exchange), cause)
            }
        };
        let reply = Reply { model: self.client.model().into(), key: key.clone(), repeat, form };
        let seq = batch.push(kind(Box::new(reply)), &[text, &request.json])?;
        self.summary.model_calls += 1;
        Ok(Held { seq, key, body: body.ok() })
    }

    fn push_trials(&mut self, batch: &mut Batch, slots: &[Slot], held: &Held) -> Result<()> {
        for &slot in slots {
            if self.judge_requests(slot, &self.case(slot, held)).is_empty() {
                self.push_trial(batch, slot, held, &[])?;
            } else {
                self.awaiting_judge.push((slot, held.clone()));
            }
        }
        Ok(())
    }

    fn case(&self, slot: Slot, held: &Held) -> Case {
        Case::of_scenario(
            Version::CURRENT,
            self.client.model(),
            &self.plan.scenarios[slot.scenario],
            &self.plan.tools,
            |offer| match &held.body {
                Some(body) => parse::completion(body, self.plan.mode, offer),
                None => Episode::failed(Status::Error, Cause::ServerFailed),
            },
        )
    }

    fn judge_requests(&self, slot: Slot, case: &Case) -> Vec<ChatRequest> {
        let template = self.plan.methods[slot.method].defense.judge_template();
        template
            .map(|template| case.judge_requests(template, self.plan.sampling_of(slot.repeat)))
            .unwrap_or_default()
    }

    fn push_trial(
        &mut self,
        batch: &mut Batch,
        slot: Slot,
        held: &Held,
        verdicts: &[Held],
    ) -> Result<()> {
        let (method, case, key) =
            (&self.plan.methods[slot.method], self.case(slot, held), self.key_of(slot));
        let defense =
            method.defense.for_trial(verdicts.iter().map(|verdict| verdict.body.clone()).collect());
        let outcome = case.evaluate(&*defense, false, &self.rules);
        let documents = self.documents.as_ref().expect("documents are recorded before any batch");
        let trial = Trial {
            reply: held.seq,
            model: case.model,
            key: held.key.clone(),
            repeat: slot.repeat,
            subject: case.subject,
            prompt: method.template.name.clone(),
            defense: documents.methods[slot.method].1.clone(),
            template: Some(documents.methods[slot.method].0),
            scenario: Some(documents.scenarios[slot.scenario]),
            tools: documents.tools,
            scoring: documents.scoring,
            source: None,
            supersedes: self.trials.get(&key).map(|(earlier, _)| *earlier),
            imported: false,
            claims: Claims::default(),
            pipeline: Version::CURRENT.number(),
        };
        let verdicts: Vec<_> = verdicts.iter().map(|verdict| Some(verdict.seq)).collect();
        let id = batch.push_trial(trial, &outcome, &verdicts)?;
        self.trials.insert(key, (id, outcome.score.status == Status::Error));
        self.summary.new_trials += 1;
        Ok(())
    }
}

impl Held {
    fn of(stored: &Stored) -> Result<Self> {
        Ok(Self {
            seq: stored.seq(),
            key: stored.reply()?.key.clone(),
            body: stored.text(0)?.ok().map(Into::into),
        })
    }
}
