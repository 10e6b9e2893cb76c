//! A live trial as events, in both directions. Its steps lie among those of other trials, it has no
//! score event, and it never ends.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    Batch, Body, LiveRequest, OutcomeStatus, Part, Reply, ReplyForm, Stored, StoredStep,
    StoredTrial, Trial,
};
use crate::Result;
use crate::ledger::{Absence, Seq};
use crate::pipeline::live::Grounds;
use crate::pipeline::score::Score;
use crate::pipeline::{Passage, Step};

/// What a caller says of a request. Nothing checks it, and no decision rests on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallerClaims {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_hash: Option<String>,
}

/// What a live step has beyond its proposal, decision, fallback and final action.
#[derive(Clone, Debug)]
pub struct LiveStep {
    pub request: LiveRequest,
    pub request_event: Stored,
    pub outcome: Option<Reported>,
}

#[derive(Clone, Debug)]
pub struct Reported {
    pub status: OutcomeStatus,
    /// The text is the result's SHA-256.
    pub by_hash: bool,
    /// How many steps the trial had by then.
    after_steps: u32,
    pub event: Stored,
}

impl Batch {
    /// Adds a live trial's start behind a reply with its task, and gives its number.
    pub fn push_live_trial(&mut self, trial: Trial, task: &str, number: u64) -> Result<Seq> {
        let (model, key) = (trial.model.clone(), trial.key.clone());
        let reply = Reply { model, key, repeat: trial.repeat, form: ReplyForm::Live };
        let reply = self.push(Body::Reply(Box::new(reply)), &[task])?;
        self.trials += 1;
        self.push(Body::LiveTrial { trial: Box::new(Trial { reply, ..trial }), number }, &[])
    }

    /// Adds one call of a live trial, and gives the number of its decision.
    pub fn push_live_step(
        &mut self,
        request: LiveRequest,
        (grounds, claims, untrusted): (&Grounds, &CallerClaims, &[String]),
        step: &Step,
    ) -> Result<Seq> {
        let (trial, number) = (request.trial, request.step);
        let texts = [json_of(grounds), json_of(claims), json_of(&untrusted)];
        let seq = self.push(Body::Request(Box::new(request)), &texts.each_ref().map(|t| &**t))?;
        self.push_step(trial, number, step, None).map(|()| Seq(seq.0 + 2))
    }
}

fn json_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text keys")
}

impl LiveStep {
    pub fn grounds(&self) -> Result<Result<Grounds, Absence>> {
        self.request_event.json(0)
    }

    pub fn claims(&self) -> Result<Result<CallerClaims, Absence>> {
        self.request_event.json(1)
    }

    pub fn untrusted(&self) -> Result<Result<Vec<String>, Absence>> {
        self.request_event.json(2)
    }
}

impl StoredTrial {
    pub fn is_live(&self) -> bool {
        self.steps.first().is_some_and(|step| step.live.is_some())
    }

    /// What a live trial's agent has read, and why some of it is absent if it is. `reply` is the
    /// event with its task.
    pub fn passages(&self, reply: &Stored) -> Result<(Vec<Passage>, Option<Absence>)> {
        let (mut passages, mut absence) = (Vec::new(), None);
        let mut add = |before, trusted, text: Result<Option<&str>, Absence>| {
            absence = absence.or(text.err());
            if text != Ok(Some("")) {
                passages.push(Passage {
                    before,
                    trusted,
                    text: text.ok().flatten().map(Into::into),
                });
            }
        };
        add(0, true, reply.text(0)?.map(Some));
        for (number, live) in (0..).zip(self.steps.iter().filter_map(|step| step.live.as_ref())) {
            match live.untrusted()? {
                Ok(texts) => texts.iter().for_each(|text| add(number, false, Ok(Some(text)))),
                Err(absence) => add(number, false, Err(absence)),
            }
            if let Some(Reported { by_hash, after_steps, event, .. }) = &live.outcome {
                add(
                    *after_steps,
                    false,
                    if *by_hash { Ok(None) } else { event.text(0)?.map(Some) },
                );
            }
        }
        Ok((passages, absence))
    }
}

/// Gathers the parts of live trials.
#[derive(Default)]
pub(super) struct LiveTrials(HashMap<Seq, StoredTrial>);

impl LiveTrials {
    pub fn add(&mut self, part: Part) -> Result<()> {
        let stray = |stored: &Stored| stored.malformed("it does not follow on in its live trial");
        match part {
            Part::Trial(_) => Ok(()),
            Part::LiveStart(stored) => {
                let (id, trial) =
                    (stored.seq(), StoredTrial::begun(stored, Score::of_live(false))?);
                self.0.insert(id, trial);
                Ok(())
            }
            Part::LiveStep(step) => {
                let (id, number) = (step.decision.trial, step.decision.step as usize);
                let trial = self.0.get_mut(&id).filter(|trial| trial.steps.len() == number);
                let trial = trial.ok_or_else(|| stray(&step.events[0]))?;
                if step.decision.verdict != crate::Verdict::Allow {
                    trial.score = Score::of_live(true);
                }
                trial.last = step.events[step.events.len() - 1].entry.clone();
                trial.steps.push(*step);
                Ok(())
            }
            Part::Outcome(event) => {
                let Body::Outcome { trial: id, step, status, by_hash } = event.event.body else {
                    return Ok(());
                };
                let trial = self.0.get_mut(&id).ok_or_else(|| stray(&event))?;
                let after_steps = trial.steps.len() as u32;
                let step = trial.steps.get_mut(step as usize).filter(|step| step.ran());
                let live = step.and_then(|step| step.live.as_mut());
                let live =
                    live.filter(|live| live.outcome.is_none()).ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                live.outcome = Some(Reported { status, by_hash, after_steps, event });
                Ok(())
            }
        }
    }

    /// The trial, if `last` is the last event of it that has come.
    pub fn take_if_at(&mut self, id: Seq, last: Seq) -> Option<StoredTrial> {
        self.0.get(&id).is_some_and(|trial| trial.last.seq() == last).then(|| self.0.remove(&id))?
    }

    /// One trial, from events among which are all of its own from its start on.
    pub fn one(id: Seq, events: impl Iterator<Item = Result<Stored>>) -> Result<StoredTrial> {
        let (mut assembler, mut trials) = (super::TrialAssembler::default(), Self::default());
        for stored in events {
            let stored = stored?;
            if stored.trial_id() == Some(id) {
                assembler.take(stored)?.map(|part| trials.add(part)).transpose()?;
            }
        }
        let whole = trials.0.remove(&id).filter(StoredTrial::is_live);
        whole.ok_or_else(|| crate::Error::damaged(format!("live trial {id} has no step")))
    }
}

impl StoredStep {
    /// Its events, with a live step's request and outcome.
    pub fn all_events(&self) -> impl Iterator<Item = &Stored> {
        let live = self.live.as_deref();
        let outcome = live.and_then(|live| Some(&live.outcome.as_ref()?.event));
        live.map(|live| &live.request_event).into_iter().chain(&self.events).chain(outcome)
    }

    /// Whether the proposal was let through.
    pub fn ran(&self) -> bool {
        self.action == super::ActionKind::Proposal
    }
}
