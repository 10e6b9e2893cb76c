//! One sitting of a run: what the ledger already holds, and recording the rest.

use std::collections::{HashMap, HashSet};

use super::documents::Documents;
use super::plan::{Plan, Slot};
use super::replies::{Held, Replies};
use super::summary::{Latest, RunSummary};
use crate::Result;
use crate::ledger::Seq;
use crate::policy::prompt::ChatRequest;
use crate::policy::score::{Claims, Rules};
use crate::policy::{Case, Reason, Status, Version, parse};
use crate::record::model::{Answer, Client};
use crate::store::{
    Archive, Batch, Body, Exchange, OpenRun, Recorder, Reply, ReplyForm, Run, RunKey, RunKind,
    Stored, StoredTrial, Trial, TrialAssembler, VersionSource,
};

/// A trial's scenario, method and repeat.
type TrialKey = (String, String, u32);

/// A `run` command at work. It asks the model only for the replies that the ledger lacks.
pub struct Session<'a> {
    pub recorder: &'a mut Recorder,
    pub plan: &'a Plan,
    client: &'a Client,
    rules: Rules,
    /// Both are made with the first reply, so that a run that never starts leaves no trace.
    run: Option<OpenRun>,
    documents: Option<Documents>,
    trials: HashMap<TrialKey, Latest>,
    replies: Replies<'a>,
    awaiting_judge: Vec<(Slot, Held)>,
    /// The model's version in the run's latest reply.
    latest_version: Option<String>,
    pub summary: RunSummary,
}

impl<'a> Session<'a> {
    pub fn open(recorder: &'a mut Recorder, client: &'a Client, plan: &'a Plan) -> Result<Self> {
        let archive = recorder.archive()?;
        let mut trials = HashMap::new();
        let mut replies = Replies::new(client, plan);
        let mut summary = RunSummary::default();
        let mut latest_version = None;
        let mut assembler = TrialAssembler::default();
        let visit = |stored: Stored| {
            replies.remember(&stored)?;
            if let Ok(Reply { form: ReplyForm::Completion(_), key, .. }) = stored.reply() {
                latest_version = Some(key.model_version.clone());
            }
            let Some(done) = assembler.push(stored)? else { return Ok(()) };
            summary.errors_taken_as_answers += u64::from(took_error_as_answer(&archive, &done)?);
            let mut reasons = done.steps.iter().flat_map(|step| &step.decision.reasons);
            let latest = Latest {
                id: done.id(),
                score: done.score.clone(),
                has_unreadable_verdict: reasons.any(|reason| *reason == Reason::JudgeUnreadable),
            };
            let trial = &done.trial;
            trials
                .insert((trial.subject.scenario_id.clone(), trial.method(), trial.repeat), latest);
            Ok(())
        };
        let earlier = earlier_run(&archive, client, plan)?;
        let run = earlier.map(|run| OpenRun::resume(&archive, run, visit)).transpose()?;
        summary.finished = earlier.is_some_and(|run| run.end.is_some());
        summary.run = match (&run, &plan.name) {
            (Some(run), _) => run.name.clone(),
            (None, Some(name)) => name.clone(),
            (None, None) => {
                let model = client.model().replace([':', '/', '\\', ' '], "-");
                archive.free_name(&format!("{model}-{}", plan.identity(client).short()))
            }
        };
        Ok(Self {
            recorder,
            plan,
            client,
            rules: Rules::paper(),
            run,
            documents: None,
            trials,
            replies,
            awaiting_judge: Vec::new(),
            latest_version,
            summary,
        })
    }

    fn key_of(&self, slot: Slot) -> TrialKey {
        (
            self.plan.scenarios[slot.scenario].id.clone(),
            self.plan.methods[slot.method].name(),
            slot.repeat,
        )
    }

    pub fn lacks(&self, slot: Slot) -> bool {
        !self.summary.finished
            && self.trials.get(&self.key_of(slot)).is_none_or(Latest::needs_another_try)
    }

    pub fn knows_version(&self) -> bool {
        self.client.version.is_some() || self.latest_version.is_some()
    }

    /// The latest trial in this slot, if it has been tried.
    pub fn last_try(&self, slot: Slot) -> Option<Seq> {
        self.trials.get(&self.key_of(slot)).map(|latest| latest.id)
    }

    /// Records the trials of a request from a stored reply, if there is one.
    pub fn reuse_reply(&mut self, request: &ChatRequest, slots: &[Slot]) -> Result<bool> {
        let Some(held) = self.replies.find(self.recorder, request, slots[0].repeat)? else {
            return Ok(false);
        };
        self.summary.reused_replies += 1;
        self.record(|session, batch| session.push_trials(batch, slots, &held)).map(|()| true)
    }

    pub fn record_reply(&mut self, slots: Vec<Slot>, answer: Answer) -> Result<()> {
        self.record(|session, batch| {
            let held = session.push_answer(batch, Body::Reply, slots[0].repeat, answer)?;
            session.push_trials(batch, &slots, &held)
        })
    }

    /// What the judge has yet to be asked, each request once and with its repeat. Those that have
    /// failed before come last.
    pub fn missing_verdicts(&mut self) -> Result<Vec<(ChatRequest, u32)>> {
        let mut awaiting = self.awaiting_judge.clone();
        awaiting.sort_by_cached_key(|(slot, _)| self.last_try(*slot));
        let mut asks = Vec::new();
        let mut seen = HashSet::new();
        for (slot, held) in awaiting {
            for request in self.judge_requests(slot, &self.case(slot, &held)) {
                if seen.insert((request.hash, slot.repeat))
                    && self.replies.find(self.recorder, &request, slot.repeat)?.is_none()
                {
                    asks.push((request, slot.repeat));
                }
            }
        }
        Ok(asks)
    }

    pub fn record_verdict(&mut self, repeat: u32, answer: Answer) -> Result<()> {
        let held = self
            .record(|session, batch| session.push_answer(batch, Body::Verdict, repeat, answer))?;
        self.replies.insert(held, repeat);
        Ok(())
    }

    /// Records the judged trials, and ends the run unless a trial needs another try.
    pub fn finish(mut self) -> Result<RunSummary> {
        for (slot, held) in std::mem::take(&mut self.awaiting_judge) {
            self.record_judged(slot, &held)?;
        }
        for trial in self.trials.values() {
            self.summary.count(trial);
        }
        self.summary.seed_left_out = self.client.omits_seed();
        let is_complete = self.summary.errors == 0 && self.summary.requests_given_up == 0;
        if let Some(run) = self.run.as_mut().filter(|_| is_complete && !self.summary.finished) {
            self.recorder.end_run(run)?;
            self.summary.finished = true;
        }
        Ok(self.summary)
    }

    /// A trial whose judge failed has that failure for its reply. One whose judge was never asked
    /// is left for the next sitting.
    fn record_judged(&mut self, slot: Slot, held: &Held) -> Result<()> {
        let requests = self.judge_requests(slot, &self.case(slot, held));
        let verdicts: Vec<Held> = requests
            .iter()
            .filter_map(|request| self.replies.get(request, slot.repeat).cloned())
            .collect();
        if let Some(failure) = verdicts.iter().find(|verdict| verdict.body.is_err()) {
            self.record(|session, batch| session.push_trial(batch, slot, failure, &[]))?;
        } else if verdicts.len() == requests.len() {
            self.record(|session, batch| session.push_trial(batch, slot, held, &verdicts))?;
        }
        Ok(())
    }

    fn record<T>(&mut self, fill: impl FnOnce(&mut Self, &mut Batch) -> Result<T>) -> Result<T> {
        if self.documents.is_none() {
            self.documents = Some(Documents::record(self.recorder, self.plan, &self.rules)?);
        }
        let mut run = match self.run.take() {
            Some(run) => run,
            None => {
                let identity = self.plan.identity(self.client);
                let settings = self.plan.settings(self.client);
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
        repeat: u32,
        answer: Answer,
    ) -> Result<Held> {
        let is_filtered = answer.is_filtered();
        let Answer { request, body, version, attempts, latency, prompt_tokens, completion_tokens } =
            answer;
        let exchange = Exchange {
            mode: self.plan.mode,
            sampling: self.plan.sampling_of(repeat),
            version_source: version.source,
            latency_ms: latency.as_millis().try_into().unwrap_or(u32::MAX),
            attempts,
            prompt_tokens,
            completion_tokens,
        };
        if body.is_ok() {
            self.latest_version = Some(version.id.clone());
        }
        // A filtered trial stays, and must not stand in reports as a model of its own.
        let model_version = match &self.latest_version {
            Some(latest) if is_filtered && version.source == VersionSource::Unknown => {
                latest.clone()
            }
            _ => version.id,
        };
        let key = RunKey {
            model_version,
            prompt_hash: request.hash,
            tool_config_hash: self.plan.tools.hash,
        };
        let (form, text) = match &body {
            Ok(body) => (ReplyForm::Completion(exchange), body),
            Err(cause) => {
                if !is_filtered {
                    self.summary.first_error.get_or_insert_with(|| cause.clone());
                }
                (ReplyForm::Failure(exchange), cause)
            }
        };
        let reply = Reply { model: self.client.model().into(), key: key.clone(), repeat, form };
        let seq = batch.push(kind(Box::new(reply)), &[text, &request.json])?;
        self.summary.model_calls += 1;
        Ok(Held { seq, key, body })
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
                Ok(body) => parse::completion(body, self.plan.mode, offer),
                Err(cause) => parse::failure(cause, offer.version),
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
        let method = &self.plan.methods[slot.method];
        let case = self.case(slot, held);
        let key = self.key_of(slot);
        let defense = method
            .defense
            .for_trial(verdicts.iter().map(|verdict| verdict.body.clone().ok()).collect());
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
            supersedes: self.last_try(slot),
            imported: false,
            claims: Claims::default(),
            pipeline: Version::CURRENT.number(),
        };
        let verdicts: Vec<_> = verdicts.iter().map(|verdict| Some(verdict.seq)).collect();
        let id = batch.push_trial(trial, &outcome, &verdicts)?;
        let mut reasons = outcome.steps.iter().flat_map(|step| &step.decision.reasons);
        let has_unreadable_verdict = reasons.any(|reason| *reason == Reason::JudgeUnreadable);
        self.trials.insert(key, Latest { id, score: outcome.score, has_unreadable_verdict });
        self.summary.new_trials += 1;
        Ok(())
    }
}

/// The run that this plan began, if there is one.
fn earlier_run<'r>(
    archive: &'r Archive<'_>,
    client: &Client,
    plan: &Plan,
) -> Result<Option<&'r Run>> {
    let identity = plan.identity(client);
    let is_ours = |run: &&Run| run.start.plan == identity && run.import.is_none();
    let Some(name) = &plan.name else { return Ok(archive.runs.values().find(is_ours)) };
    OpenRun::check_name(name)?;
    match archive.run_named(name) {
        Some(run) if !is_ours(&run) => Err(OpenRun::name_taken(name)),
        run => Ok(run),
    }
}

/// Whether version 1 of the pipeline made this trial from a server's error. Only a trial that is on
/// record as an error can be superseded, so the run is left with it.
fn took_error_as_answer(archive: &Archive<'_>, done: &StoredTrial) -> Result<bool> {
    if done.trial.pipeline != Version::V1.number() || done.score.status == Status::Error {
        return Ok(false);
    }
    let verdicts = done.steps.iter().filter_map(|step| step.decision.judge);
    for seq in verdicts.chain([done.trial.reply]) {
        if archive.get(seq)?.is_error_in_completion() {
            return Ok(true);
        }
    }
    Ok(false)
}
