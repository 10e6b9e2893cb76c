//! A hold and what has come of it. The gate, `audit` and `verify` all get that from the same events,
//! by the same rules.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Archive, Logged, Stored, StoredStep, StoredTrial};
use crate::Result;
use crate::ledger::{Absence, Seq};
use crate::policy::live::HoldStatement;
use crate::policy::tool::Call;
use crate::store::{Body, HoldAnswer, HoldRelation, HoldRequest, Time, keys, slot};
use crate::support::word::words;

words! {
    pub enum HoldStatus {
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        /// Its time ran out before it was used, or its call was allowed on other grounds.
        Expired = "expired",
    }
}

#[derive(Clone, Debug)]
pub struct Hold {
    pub id: Seq,
    pub asked: HoldRequest,
    pub answers: Vec<Answer>,
    /// The step that spent the approval, or the last that has continued that one.
    pub used_by: Option<u32>,
    is_overtaken: bool,
    /// The quorum, or more once a call has been blocked in spite of it: a rule may ask for someone by name.
    approvals_needed: usize,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub seq: Seq,
    pub given: HoldAnswer,
    pub reason: Result<String, Absence>,
    /// Empty if it is not signed.
    pub signature: Result<String, Absence>,
}

/// All that a hold's own caller may know of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldState {
    pub id: Seq,
    pub status: HoldStatus,
    pub caller: String,
    pub expires: String,
    pub quorum: u32,
    /// Whether a call has been allowed on it.
    pub used: bool,
    pub answers: Vec<AnswerState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerState {
    pub seq: Seq,
    pub time: String,
    pub approver: String,
    pub approves: bool,
    /// These two are `None` if they have been erased.
    pub reason: Option<String>,
    pub signed: Option<bool>,
}

impl Hold {
    /// `None` unless the event is a `hold`.
    pub fn begun_by(id: Seq, body: &Body) -> Option<Self> {
        let Body::Hold(asked) = body else { return None };
        let asked = (**asked).clone();
        let approvals_needed = asked.quorum.max(1) as usize;
        Some(Self {
            id,
            asked,
            answers: Vec::new(),
            used_by: None,
            is_overtaken: false,
            approvals_needed,
        })
    }

    /// Takes an event that follows it up.
    pub fn apply(&mut self, event: &Logged) -> Result<()> {
        match &event.body {
            Body::HoldAnswer(given) => self.answers.push(Answer {
                seq: event.seq,
                given: (**given).clone(),
                reason: event.text(slot::CONTENT)?.map(Into::into),
                signature: event.text(slot::SIGNATURE)?.map(Into::into),
            }),
            Body::HoldStep { step, relation, .. } => match relation {
                HoldRelation::Joined => {
                    self.approvals_needed = self.approvals_needed.max(self.answers.len() + 1);
                }
                HoldRelation::Used | HoldRelation::Continued => self.used_by = Some(*step),
                HoldRelation::Overtook => self.is_overtaken = true,
            },
            _ => {}
        }
        Ok(())
    }

    /// In the order in which they approved.
    pub fn approvers(&self) -> Vec<String> {
        let approvals = self.answers.iter().filter(|answer| answer.given.approves);
        approvals.map(|answer| answer.given.approver.clone()).collect()
    }

    pub fn status(&self, now: Time) -> HoldStatus {
        if self.used_by.is_some() {
            HoldStatus::Approved
        } else if self.answers.iter().any(|answer| !answer.given.approves) {
            HoldStatus::Rejected
        } else if self.is_overtaken || now >= self.asked.expires {
            HoldStatus::Expired
        } else if self.answers.len() >= self.approvals_needed {
            HoldStatus::Approved
        } else {
            HoldStatus::Pending
        }
    }

    /// Whether it can still be answered, joined or used. An approval can be taken back until it is used.
    pub fn is_open(&self, now: Time) -> bool {
        self.used_by.is_none()
            && matches!(self.status(now), HoldStatus::Pending | HoldStatus::Approved)
    }

    pub fn has_answer(&self, approver: &str, approves: bool) -> bool {
        let mut answers = self.answers.iter().map(|answer| &answer.given);
        answers.any(|given| given.approver == approver && given.approves == approves)
    }

    /// The name under which this person has answered, if it is not the one that they now go by.
    pub fn other_name_of(&self, approver: &str, token_mark: &str) -> Option<&str> {
        let is_theirs = |given: &&HoldAnswer| {
            given.token_mark == token_mark
                || HoldStatement::may_be_one_person(&given.approver, approver)
        };
        let theirs = self.answers.iter().map(|answer| &answer.given).filter(is_theirs);
        theirs.map(|given| given.approver.as_str()).find(|name| *name != approver)
    }

    /// How its approval covers a step with its call, if it does. `continues` is that step's.
    pub fn covers(&self, now: Time, continues: Option<u32>) -> Option<HoldRelation> {
        if self.status(now) != HoldStatus::Approved || now >= self.asked.expires {
            return None;
        }
        match self.used_by {
            None => Some(HoldRelation::Used),
            used_by if used_by == continues => Some(HoldRelation::Continued),
            Some(_) => None,
        }
    }

    pub fn state(&self, now: Time) -> HoldState {
        let answer = |answer: &Answer| AnswerState {
            seq: answer.seq,
            time: answer.given.time.to_string(),
            approver: answer.given.approver.clone(),
            approves: answer.given.approves,
            reason: answer.reason.clone().ok(),
            signed: answer.signature.as_ref().ok().map(|signature| !signature.is_empty()),
        };
        HoldState {
            id: self.id,
            status: self.status(now),
            caller: self.asked.caller.clone(),
            expires: self.asked.expires.to_string(),
            quorum: self.asked.quorum,
            used: self.used_by.is_some(),
            answers: self.answers.iter().map(answer).collect(),
        }
    }
}

impl fmt::Display for AnswerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.approves { "approved" } else { "rejected" };
        let signed = match self.signed {
            Some(true) => "signed",
            Some(false) => "not signed",
            None => "signature erased",
        };
        write!(f, "{verdict} by {} at {} ({signed})", self.approver, self.time)?;
        let mut reason = self.reason.iter().filter(|reason| !reason.is_empty());
        reason.try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// What a hold is for, as its texts tell it.
#[derive(PartialEq)]
pub struct HeldCall {
    pub caller: String,
    pub on_behalf_of: Option<String>,
    pub call: Call,
}

impl HeldCall {
    pub fn of(step: &StoredStep) -> Result<Result<Self, Absence>> {
        let live =
            step.live.as_ref().ok_or_else(|| step.proposal_event().malformed("it is not live"))?;
        let (call, claims) = (step.call()?, live.claims()?);
        let caller = live.request.caller.clone();
        Ok(call.and_then(|call| Ok(Self { caller, on_behalf_of: claims?.on_behalf_of, call })))
    }

    pub fn is_own_call_of(&self, approver: &str) -> bool {
        HoldStatement::is_own_call_of(approver, &self.caller, self.on_behalf_of.as_deref())
    }

    /// What an approver signs. `ledger` is its verifier key, and `trial` the trial's name.
    pub fn statement(&self, hold: &Hold, ledger: &str, trial: &str, approves: bool) -> String {
        let statement = HoldStatement {
            ledger,
            hold: hold.id.0,
            trial,
            caller: &self.caller,
            on_behalf_of: self.on_behalf_of.as_deref(),
            call: &self.call,
            quorum: hold.asked.quorum,
            expires: &hold.asked.expires.to_string(),
        };
        statement.text(approves)
    }
}

impl Archive<'_> {
    /// `None` if the event is not there, or is no hold.
    pub fn hold(&self, id: Seq) -> Result<Option<Hold>> {
        if id.0 >= self.reader.end() {
            return Ok(None);
        }
        let Some(mut hold) = Hold::begun_by(id, &self.get(id)?.event.body) else { return Ok(None) };
        for stored in self.in_blocks(self.reader.blocks_near_from(&[keys::hold(id)], id.0)?) {
            let stored = stored?;
            if stored.event.body.hold() == Some(id) {
                hold.apply(&Logged::of(&stored)?)?;
            }
        }
        Ok(Some(hold))
    }
}

impl Stored {
    /// For the event that ties a step to a hold: the step's trial and number, and the hold.
    pub fn tie_to_hold(&self) -> Option<((Seq, u32), Seq)> {
        match &self.event.body {
            Body::Hold(asked) => Some(((asked.trial, asked.step), self.seq())),
            Body::HoldStep { trial, step, hold, .. } => Some(((*trial, *step), *hold)),
            _ => None,
        }
    }
}

impl StoredTrial {
    /// Its holds, in order.
    pub fn holds(&self) -> Result<Vec<Hold>> {
        let mut holds = indexmap::IndexMap::new();
        for stored in &self.hold_events {
            holds.extend(Hold::begun_by(stored.seq(), &stored.event.body).map(|it| (it.id, it)));
            if let Some(hold) = stored.event.body.hold().and_then(|id| holds.get_mut(&id)) {
                hold.apply(&Logged::of(stored)?)?;
            }
        }
        Ok(holds.into_values().collect())
    }
}
