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
use crate::policy::Step;
use crate::policy::live::{Grounds, Summary};
use crate::policy::score::Score;

/// The slots of a request's texts.
pub(super) const GROUNDS: usize = 0;
const CLAIMS: usize = 1;
pub(super) const UNTRUSTED: usize = 2;
const SUMMARY: usize = 3;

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

/// The texts of a `request` event.
pub struct RequestTexts<'a> {
    pub grounds: &'a Grounds,
    pub claims: &'a CallerClaims,
    pub untrusted: &'a [String],
    pub summary: &'a Summary,
}

/// What a live step has beyond its proposal, decision, fallback and final action.
#[derive(Clone, Debug)]
pub struct LiveStep {
    pub request: LiveRequest,
    pub request_event: Stored,
    /// The latest, if the call had several.
    pub outcome: Option<Reported>,
    /// Those that said that the call was deferred or cancelled, before its result came.
    pub earlier_outcomes: Vec<Reported>,
}

#[derive(Clone, Debug)]
pub struct Reported {
    pub status: OutcomeStatus,
    /// The text is the result's SHA-256.
    pub by_hash: bool,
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
        RequestTexts { grounds, claims, untrusted, summary }: RequestTexts<'_>,
        step: &Step,
    ) -> Result<Seq> {
        let (trial, number) = (request.trial, request.step);
        let texts = [json_of(grounds), json_of(claims), json_of(&untrusted), json_of(summary)];
        let seq = self.push(Body::Request(Box::new(request)), &texts.each_ref().map(|t| &**t))?;
        self.push_step(trial, number, step, None).map(|()| Seq(seq.0 + 2))
    }
}

fn json_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text keys")
}

impl Stored {
    /// Of a `request`.
    pub fn grounds(&self) -> Result<Result<Grounds, Absence>> {
        self.json(GROUNDS)
    }

    /// Of a `carried_uses`: the approval's identity, unless it has been erased here or before.
    pub fn carried_identity(&self) -> Result<Option<String>> {
        Ok(self.text(0)?.ok().filter(|identity| !identity.is_empty()).map(Into::into))
    }
}

impl LiveStep {
    pub fn grounds(&self) -> Result<Result<Grounds, Absence>> {
        self.request_event.grounds()
    }

    pub fn claims(&self) -> Result<Result<CallerClaims, Absence>> {
        self.request_event.json(CLAIMS)
    }

    pub fn untrusted(&self) -> Result<Result<Vec<String>, Absence>> {
        self.request_event.json(UNTRUSTED)
    }

    /// `None` if it has been erased, or if the step is of version 1 of the pipeline.
    pub fn summary(&self) -> Result<Option<Summary>> {
        if self.request.pipeline == crate::policy::Version::V1.number() {
            return Ok(None);
        }
        Ok(self.request_event.json(SUMMARY)?.ok())
    }
}

impl StoredTrial {
    pub fn is_live(&self) -> bool {
        self.live_messages.is_some()
    }

    pub fn messages(&self) -> &[Stored] {
        self.live_messages.as_deref().unwrap_or_default()
    }

    /// The events of its steps and its messages, in the ledger's order.
    pub fn step_events(&self) -> Vec<&Stored> {
        let of_steps = self.steps.iter().flat_map(StoredStep::all_events);
        let mut events: Vec<&Stored> = of_steps.chain(self.messages()).collect();
        events.sort_by_key(|stored| stored.seq());
        events
    }
}

/// Gathers the parts of live trials.
#[derive(Default)]
pub(super) struct LiveTrials(HashMap<Seq, StoredTrial>);

impl LiveTrials {
    pub fn add(&mut self, part: Part) -> Result<()> {
        let stray = |stored: &Stored| stored.malformed("it does not follow on in its live trial");
        match part {
            Part::Trial(_) | Part::Carried(_) => Ok(()),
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
                let step = trial.steps.get_mut(step as usize).filter(|step| step.ran());
                let live = step.and_then(|step| step.live.as_mut());
                let has_ended =
                    |live: &LiveStep| live.outcome.as_ref().is_some_and(|o| o.status.is_final());
                let live = live.filter(|live| !has_ended(live)).ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                live.earlier_outcomes.extend(live.outcome.replace(Reported {
                    status,
                    by_hash,
                    event,
                }));
                Ok(())
            }
            Part::Message(event) => {
                let trial = event.trial_id().and_then(|id| self.0.get_mut(&id));
                let trial = trial.ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                trial.live_messages.get_or_insert_default().push(event);
                Ok(())
            }
        }
    }

    /// The trial, if `last` is the last event of it that has come. One that has messages and no
    /// call yet is passed over, since there is nothing in it to count, replay or audit.
    pub fn take_if_at(&mut self, id: Seq, last: Seq) -> Option<StoredTrial> {
        if self.0.get(&id)?.last.seq() != last {
            return None;
        }
        self.0.remove(&id).filter(|trial| !trial.steps.is_empty())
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
        trials
            .0
            .remove(&id)
            .ok_or_else(|| crate::Error::damaged(format!("event {id} begins no live trial")))
    }
}

impl StoredStep {
    /// Its events, with a live step's request and outcomes.
    pub fn all_events(&self) -> impl Iterator<Item = &Stored> {
        let live = self.live.as_deref();
        let outcomes =
            live.into_iter().flat_map(|live| live.earlier_outcomes.iter().chain(&live.outcome));
        let request = live.map(|live| &live.request_event);
        request.into_iter().chain(&self.events).chain(outcomes.map(|outcome| &outcome.event))
    }

    /// Whether the proposal was let through.
    pub fn ran(&self) -> bool {
        self.action == super::ActionKind::Proposal
    }
}
