//! Deciding and recording, one request at a time. No answer may leave before [`Gate::commit`].

mod decision;
mod outcome;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Policy;
use super::trials::Trials;
use super::wire::{Recorded, Refusal, Reply};
use crate::approval::Approvals;
use crate::event::{
    Archive, DefenseRef, DocumentKind, Inputs, OpenRun, Recorder, RunKind, Unavailable,
};
use crate::ledger::{Reader, Seq};
use crate::pipeline::defense::Defense;
use crate::pipeline::score::Rules;
use crate::progress::warn;
use crate::proof::Hash;
use crate::tool::ToolConfig;
use crate::{Error, Result};

pub struct Gate<'a> {
    recorder: &'a mut Recorder,
    policy: Policy,
    run: OpenRun,
    defense: (DefenseRef, Arc<dyn Defense>),
    scoring: Seq,
    /// The tool file alone under `None`, and with each list that a server has offered.
    tools: HashMap<Option<Seq>, (Seq, Arc<ToolConfig>)>,
    /// The version in force and its event, or why there is none.
    approvals: Result<(Option<Seq>, Arc<Approvals>)>,
    uses: HashMap<Hash, u64>,
    trials: Trials,
    /// Keys the hashes that stay in the chain, so that nothing can be guessed from them.
    secret: [u8; 32],
}

impl<'a> Gate<'a> {
    /// Takes up the policy's run, or starts it.
    pub fn open(recorder: &'a mut Recorder, policy: Policy) -> Result<Self> {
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
            tools: [(None, (recorder.tools(&policy.tools)?, Arc::clone(&policy.tools)))].into(),
            approvals: Ok((None, Arc::default())),
            uses: HashMap::new(),
            trials: Trials::default(),
            secret: recorder.writer.secret("gateledger format 1 live gate"),
            recorder,
            policy,
            run,
        };
        gate.read_approvals();
        gate.recorder.writer.sign().map(|()| gate)
    }

    /// Looks at the approvals file, and records it if it has changed.
    pub fn read_approvals(&mut self) {
        let Some(file) = &mut self.policy.approvals else { return };
        let now = file.current().and_then(|now| match &self.approvals {
            Ok((seq, known)) if Arc::ptr_eq(&now, known) => Ok((*seq, now)),
            _ => {
                let text = serde_json::to_string(&*now).map_err(Error::io)?;
                Ok((
                    Some(self.recorder.text_document(
                        DocumentKind::Approvals,
                        &file.name(),
                        &text,
                    )?),
                    now,
                ))
            }
        });
        let before = self.approvals_problem();
        self.approvals = now;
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
        self.recorder.writer.commit()
    }

    /// To be called some ten times a second.
    pub fn sign_if_due(&mut self) -> Result<()> {
        self.recorder.writer.tick()
    }

    /// The ledger, with all of it signed.
    pub fn signed(&mut self) -> Result<&Reader> {
        self.recorder.writer.sign().map(|()| self.recorder.writer.reader())
    }

    pub fn record_tool_list(&mut self, tools: Value) -> Reply<Recorded> {
        let config = self.policy.tools.with_offered(tools);
        let config = config.map_err(|error| Refusal::new(Refusal::BAD_REQUEST, error))?;
        let seq = self.recorder.tools(&config)?;
        self.tools.insert(Some(seq), (seq, Arc::new(config)));
        Ok(Recorded { seq })
    }

    /// A list from before a restart goes with today's tool file, not with the one that it had then.
    fn tools_with(&mut self, list: Option<Seq>) -> Reply<(Seq, Arc<ToolConfig>)> {
        if let Some(seq) = list.filter(|_| !self.tools.contains_key(&list)) {
            let archive = Archive::without_runs(self.recorder.writer.reader());
            let offered = match Inputs::new(&archive).tools(seq) {
                Err(Unavailable::Failed(error)) if error.kind() == crate::ErrorKind::Io => {
                    Err(error)?
                }
                earlier => earlier
                    .ok()
                    .and_then(|tools| tools.json.parse::<Value>().ok()?.get("offered").cloned()),
            };
            let unknown =
                || Refusal::new(Refusal::NOT_FOUND, format!("event {seq} is no tool list"));
            let now = self.record_tool_list(offered.ok_or_else(unknown)?)?.seq;
            self.tools.insert(list, self.tools[&Some(now)].clone());
        }
        Ok(self.tools[&list].clone())
    }
}
