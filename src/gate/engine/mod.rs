//! Deciding and recording, one request at a time. No answer may leave before [`Engine::commit`].

mod answers;
mod config;
mod decision;
mod holding;
mod jobs;
mod message;
mod outcome;
mod pending;
mod retry;
mod tool_lists;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

pub use self::config::NewFiles;
use super::holds::Holds;
use super::keyed::KeyedHashes;
use super::tool_files::ToolFiles;
use super::trials::Trials;
use super::uses::Uses;
use super::wire::{GateResult, Refusal};
use super::{Policy, handover};
use crate::ledger::proof::Hash;
use crate::ledger::{Milestone, Seq};
use crate::policy::Defense;
use crate::policy::approval::Approvals;
use crate::policy::score::Rules;
use crate::store::{DefenseRef, Job, OpenRun, OwnRecorder, RunKind, Time};
use crate::support::observer::warn;
use crate::{Error, Result};

/// What decides and records live calls. All that it remembers follows from the ledger's events: it
/// appends them, and only then applies them to its state, with the code that a restart uses too.
pub struct Engine<'a> {
    recorder: &'a mut OwnRecorder,
    policy: Policy,
    run: OpenRun,
    defense: (DefenseRef, Arc<dyn Defense>),
    scoring: Seq,
    tool_files: ToolFiles,
    /// The version in force and its event, or why there is none.
    approvals: Result<(Option<Seq>, Arc<Approvals>)>,
    /// The last version that was in force, even if the file cannot be used now.
    last_approvals: Option<Seq>,
    uses: Uses,
    trials: Trials,
    holds: Holds,
    /// By their source, such as a file.
    problems: BTreeMap<String, String>,
    problems_on_record: BTreeMap<String, String>,
    news: u64,
    hashes: KeyedHashes,
    job: Job,
    /// Gives the time by which windows are judged.
    pub clock: Box<dyn Fn() -> Time + Send>,
}

impl<'a> Engine<'a> {
    /// Takes up the policy's run, or starts it.
    pub fn open(recorder: &'a mut OwnRecorder, policy: Policy) -> Result<Self> {
        handover::check_complete(recorder.writer.reader())?;
        let archive = recorder.archive()?;
        let run = match archive.run_named(&policy.run) {
            Some(run) if run.is_live() && run.import.is_none() => {
                OpenRun::resume_live(&archive, run)?
            }
            Some(_) => {
                let cause =
                    format!("the run `{}` is not of this ledger's own live calls", policy.run);
                return Err(Error::input(cause).with_hint("choose another with --name"));
            }
            None => recorder.start_run(
                &policy.run,
                RunKind::Serve,
                Hash::default(),
                Vec::new(),
                &json!({}),
            )?,
        };
        let mut gate = Self {
            defense: (recorder.defense(&policy.defense)?, policy.defense.for_trial(Vec::new())),
            scoring: recorder.rules(&Rules::paper())?,
            tool_files: ToolFiles::new(recorder, &policy.tools)?,
            approvals: Ok((None, Arc::default())),
            last_approvals: None,
            uses: Uses::default(),
            trials: Trials::default(),
            holds: Holds::default(),
            problems: BTreeMap::new(),
            problems_on_record: BTreeMap::new(),
            news: 0,
            hashes: KeyedHashes::of(recorder.writer.reader(), |purpose| {
                recorder.writer.secret(purpose)
            })?,
            job: Job::default(),
            clock: Box::new(Time::now),
            recorder,
            policy,
            run,
        };
        gate.read_holds()?;
        gate.record_config()?;
        gate.problems_on_record = gate.recorded_problems()?;
        gate.read_approvals();
        gate.recorder.writer.sign().map(|()| gate)
    }

    /// Even a gate that holds nothing must end an earlier one's hold if it lets the call through.
    fn read_holds(&mut self) -> Result<()> {
        self.holds = Holds::read(self.recorder, self.run.id, (self.clock)())?;
        Ok(())
    }

    /// Looks at the approvals file, and records it if it has changed.
    pub fn read_approvals(&mut self) {
        let Some(file) = &mut self.policy.approvals else { return };
        let now = file.current().and_then(|now| match &self.approvals {
            Ok((seq, known)) if Arc::ptr_eq(&now, known) => Ok((*seq, now)),
            _ => {
                let text = serde_json::to_string(&*now).map_err(Error::io)?;
                let seq = self.recorder.approvals(&file.name(), &text, self.last_approvals)?;
                self.last_approvals = Some(seq);
                Ok((Some(seq), now))
            }
        });
        let before = self.approvals_problem();
        self.approvals = now;
        self.set_problem("approvals", self.approvals_problem());
        if let Some(error) =
            self.approvals.as_ref().err().filter(|_| self.approvals_problem() != before)
        {
            warn(format_args!("high-impact calls are blocked: {error}"));
        }
    }

    /// Why high-impact calls are being blocked, if they are. It goes to anyone who asks, and into
    /// every trial, so it quotes nothing from the file.
    pub fn approvals_problem(&self) -> Option<String> {
        let mut cause = self.approvals.as_ref().err()?.to_string();
        if let Some((first, last)) = cause.find('"').zip(cause.rfind('"')) {
            cause.replace_range(first..=last, "the value");
        }
        Some(cause)
    }

    /// How many rows of the approvals in force could not be read.
    pub fn bad_approval_rows(&self) -> usize {
        self.approvals.as_ref().map_or(0, |(_, approvals)| approvals.bad_rows.count)
    }

    /// Makes all that was recorded durable.
    pub fn commit(&mut self) -> Result<()> {
        self.record_health()?;
        self.recorder.writer.commit()
    }

    /// To be called some ten times a second.
    pub fn tick(&mut self) -> Result<()> {
        self.holds.forget_expired((self.clock)());
        match self.recorder.keep_up()? {
            Some(Milestone::TextsErased) => self.forget_texts(),
            Some(Milestone::SledOpen) | None => Ok(()),
        }
    }

    /// Drops all that was read from texts, so that the gate goes on as one that was just started.
    fn forget_texts(&mut self) -> Result<()> {
        self.trials = Trials::default();
        self.defense.0 = self.recorder.defense(&self.policy.defense)?;
        self.scoring = self.recorder.rules(&Rules::paper())?;
        self.tool_files = ToolFiles::new(self.recorder, &self.policy.tools)?;
        self.read_holds()?;
        self.record_config()?;
        self.approvals = Ok((None, Arc::default()));
        self.read_approvals();
        self.commit()
    }

    /// The number of events so far.
    pub fn size(&self) -> u64 {
        self.recorder.writer.reader().end()
    }

    /// The checkpoint, with all that is recorded signed.
    pub fn checkpoint(&mut self) -> GateResult<String> {
        self.recorder.writer.sign()?;
        Ok(self.recorder.writer.reader().checkpoint().to_string())
    }

    /// A proof that an event is under the checkpoint, with all that is recorded signed.
    pub fn proof(&mut self, seq: Seq) -> GateResult<String> {
        self.recorder.writer.sign()?;
        let reader = self.recorder.writer.reader();
        if seq.0 >= reader.end() {
            return Err(Refusal::new(Refusal::NOT_FOUND, format!("there is no event {seq}")));
        }
        // The gate may well go on deciding, so this is no failure to record.
        let unproven = |error| {
            Refusal::new(Refusal::UNAVAILABLE, format!("cannot prove event {seq}: {error}"))
        };
        Ok(reader.prove(seq).map_err(unproven)?.to_string())
    }
}
