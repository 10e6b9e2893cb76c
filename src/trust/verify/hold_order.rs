//! That a hold follows its blocked step, and that its approval was whole, in time and spent once.
//! None of this needs a text, so it holds after any redaction.

use std::collections::HashMap;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{
    Body, Hold, HoldAnswer, HoldRelation, HoldRequest, Logged, Stored, StoredStep, Time,
};

#[derive(Default)]
pub struct HoldOrder {
    holds: HashMap<Seq, Hold>,
    last_step: Option<LastStep>,
}

struct LastStep {
    id: (Seq, u32),
    request: Seq,
    last_event: Seq,
    caller: String,
    time: Time,
    ran: bool,
}

impl HoldOrder {
    pub fn note_step(&mut self, step: &StoredStep) {
        self.last_step = step.live.as_ref().map(|live| LastStep {
            id: (live.request.trial, live.request.step),
            request: live.request_event.seq(),
            last_event: step.final_event().seq(),
            caller: live.request.caller.clone(),
            time: live.request.time,
            ran: step.ran(),
        });
    }

    pub fn check(&mut self, event: &Stored) -> Result<()> {
        let body = &event.event.body;
        let step = self.last_step.take().filter(|step| {
            step.last_event.0 + 1 == event.seq().0
                && event.tie_to_hold().is_some_and(|(id, _)| id == step.id)
        });
        if let Some(hold) = Hold::begun_by(event.seq(), body) {
            let fault = fault_of_request(&hold.asked, step.as_ref());
            self.holds.insert(hold.id, hold);
            return fault.map_or(Ok(()), |fault| Err(event.malformed(fault)));
        }
        let hold = body.hold().and_then(|id| self.holds.get_mut(&id));
        let hold = hold.filter(|hold| Some(hold.asked.trial) == body.trial());
        let hold = hold.ok_or_else(|| event.malformed("it names no hold of its trial"))?;
        let fault = match (body, step) {
            (Body::HoldAnswer(answer), _) => fault_of_answer(hold, answer),
            (Body::HoldStep { relation, .. }, Some(step)) => fault_of_step(hold, *relation, &step),
            _ => Some("it does not follow its step"),
        };
        hold.apply(&Logged::of(event)?)?;
        fault.map_or(Ok(()), |fault| Err(event.malformed(fault)))
    }
}

fn fault_of_request(asked: &HoldRequest, step: Option<&LastStep>) -> Option<&'static str> {
    let follows =
        |step: &LastStep| step.request == asked.request && step.caller == asked.caller && !step.ran;
    (!step.is_some_and(follows)).then_some("it does not follow the blocked step that it holds")
}

fn fault_of_answer(hold: &Hold, answer: &HoldAnswer) -> Option<&'static str> {
    if !hold.is_open(answer.time) {
        Some("it answers a hold that has ended")
    } else if hold.has_answer(&answer.approver, answer.approves)
        || (answer.approves && hold.other_name_of(&answer.approver, &answer.token_mark).is_some())
    {
        Some("one person answers twice")
    } else if answer.approves && answer.approver == hold.asked.caller {
        Some("a caller approves its own call")
    } else {
        None
    }
}

fn fault_of_step(hold: &Hold, relation: HoldRelation, step: &LastStep) -> Option<&'static str> {
    let covers = |continues| hold.covers(step.time, continues) == Some(relation);
    let is_right = match relation {
        HoldRelation::Joined => !step.ran && hold.is_open(step.time),
        HoldRelation::Overtook => step.ran && hold.is_open(step.time),
        HoldRelation::Used => step.ran && covers(None),
        HoldRelation::Continued => step.ran && covers(hold.used_by),
    };
    (!is_right || step.caller != hold.asked.caller).then_some(
        "its hold is another caller's, lacks approvals, or was rejected, used or expired by then",
    )
}
