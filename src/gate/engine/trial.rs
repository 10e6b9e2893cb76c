//! Finding or beginning the trial that a request names, and adding events to it.

use super::Engine;
use crate::Result;
use crate::gate::wire::{GateResult, Refusal, TrialName};
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::Version;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::store::{Batch, RunKey, Trial, TrialState};

const UNKNOWN: &str = "unknown";

/// One request's addition to a trial. The gate's state is as it was until [`Engine::append`].
pub(super) struct Addition {
    pub batch: Batch,
    pub trial: Seq,
    /// The name and the state of a trial that this request begins.
    begun: Option<(String, TrialState)>,
}

impl Addition {
    pub fn state<'a>(&'a self, trials: &'a super::Trials) -> &'a TrialState {
        self.begun.as_ref().map_or_else(|| trials.get(self.trial), |(_, state)| state)
    }
}

impl Engine<'_> {
    /// An addition to the trial with this number.
    pub(super) fn add_to(&mut self, trial: Seq) -> Result<Addition> {
        self.trials.load(self.recorder, trial)?;
        Ok(Addition { batch: self.recorder.batch(Some(&self.run)).logged(), trial, begun: None })
    }

    /// An addition to the named trial, which begins with the trial's start if it is new. `tools`
    /// are the event and the hash of the request's tool file.
    pub(super) fn add_to_named(
        &mut self,
        named: &TrialName<'_>,
        tools: (Seq, Hash),
    ) -> GateResult<Addition> {
        if let Some(trial) = self.trials.named(self.recorder, self.run.id, named.trial)? {
            let addition = self.add_to(trial)?;
            check_goes_on(addition.state(&self.trials), named)?;
            return Ok(addition);
        }
        let mut batch = self.recorder.batch(Some(&self.run)).logged();
        let start = self.start_of(named, tools);
        let trial =
            batch.push_live_trial(start, named.task.unwrap_or_default(), self.run.trials)?;
        let mut state = TrialState::default();
        batch.take_logged().iter().try_for_each(|event| state.apply(event))?;
        Ok(Addition { batch, trial, begun: Some((named.trial.into(), state)) })
    }

    /// Appends the addition's events, and brings the gate's state up to date from them alone.
    pub(super) fn append(&mut self, Addition { mut batch, trial, begun }: Addition) -> Result<()> {
        let events = batch.take_logged();
        self.recorder.append(Some(&mut self.run), batch)?;
        if let Some((name, state)) = begun {
            self.trials.begin(name, trial, state);
        }
        for event in &events {
            self.uses.apply(&event.body);
            self.holds.apply(event)?;
            self.note_news(&event.body);
        }
        self.trials.apply(trial, &events)
    }

    fn start_of(&self, named: &TrialName<'_>, (tools, tool_config_hash): (Seq, Hash)) -> Trial {
        let hash =
            |claim: &str| Hash::from_hex(claim).unwrap_or_else(|| Hash::blake3(claim.as_bytes()));
        Trial {
            reply: Seq(0),
            model: named.model.unwrap_or(UNKNOWN).into(),
            key: RunKey {
                model_version: named.model_version.unwrap_or(UNKNOWN).into(),
                prompt_hash: named.prompt_hash.map(hash).unwrap_or_default(),
                tool_config_hash,
            },
            repeat: 0,
            subject: Subject { scenario_id: named.trial.into(), ..Subject::default() },
            prompt: "live".into(),
            defense: self.defense.0.clone(),
            template: None,
            scenario: None,
            source: None,
            supersedes: None,
            imported: false,
            claims: Claims::default(),
            pipeline: Version::CURRENT.number(),
            scoring: self.scoring,
            tools,
        }
    }
}

/// A new task could make tainted text look like the operator's.
fn check_goes_on(trial: &TrialState, named: &TrialName<'_>) -> GateResult<()> {
    let what = if named.model.is_some_and(|model| model != trial.model) {
        "model"
    } else if named.task.is_some_and(|task| !trial.may_have_task(task)) {
        "task"
    } else {
        return Ok(());
    };
    let cause =
        format!("trial {:?} has another {what}, which its first request fixed", named.trial);
    Err(Refusal::new(Refusal::CONFLICT, cause))
}
