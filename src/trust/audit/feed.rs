//! What a gate has done, as notices for a feed or a webhook.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::calls::{Audit, AuditedCall};
use super::formats::joined;
use crate::Result;
use crate::ledger::Seq;
use crate::policy::Verdict;
use crate::store::{AnswerState, Body, HoldStatus, Selection, Stored, Time, keys, slot};

#[derive(Serialize)]
pub struct Notice {
    /// Such as `call.blocked`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(flatten)]
    subject: Subject,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject {
    Call(Box<AuditedCall>),
    Answer {
        hold: Seq,
        /// The hold's, as it stands now.
        status: HoldStatus,
        #[serde(flatten)]
        answer: AnswerState,
    },
    Health {
        /// `None` for what the gate could not record.
        seq: Option<Seq>,
        time: String,
        problems: BTreeMap<String, String>,
    },
}

impl Notice {
    /// A change of health that is in no event, such as the gate's end.
    pub fn of_health_now(problem: Option<(&str, String)>) -> Self {
        let problems = BTreeMap::from_iter(problem.map(|(source, text)| (source.to_owned(), text)));
        let kind = health_kind(problems.is_empty());
        Self {
            kind,
            subject: Subject::Health { seq: None, time: Time::now().to_string(), problems },
        }
    }

    fn of_call(call: AuditedCall) -> Self {
        let kind = match (call.decision, &call.hold) {
            (Verdict::Allow, _) => "call.allowed",
            (_, Some(_)) => "call.held",
            (_, None) => "call.blocked",
        };
        Self { kind, subject: Subject::Call(Box::new(call)) }
    }

    pub fn seq(&self) -> Option<Seq> {
        match &self.subject {
            Subject::Call(call) => Some(call.seq),
            Subject::Answer { answer, .. } => Some(answer.seq),
            Subject::Health { seq, .. } => *seq,
        }
    }

    pub fn time(&self) -> &str {
        match &self.subject {
            Subject::Call(call) => &call.time,
            Subject::Answer { answer, .. } => &answer.time,
            Subject::Health { time, .. } => time,
        }
    }

    /// For a receiver outside the ledger's reach, where nothing can be erased: no patch and no result.
    pub fn brief(&self) -> Value {
        const OF_A_CALL: [&str; 15] = [
            "seq",
            "time",
            "run",
            "trial",
            "caller",
            "on_behalf_of",
            "tool",
            "devices",
            "change_requests",
            "defense",
            "decision",
            "reasons",
            "policies",
            "enforced",
            "hold",
        ];
        let mut data = json!(self.subject);
        if let (Subject::Call(_), Value::Object(fields)) = (&self.subject, &mut data) {
            fields.retain(|name, _| OF_A_CALL.contains(&name.as_str()));
        }
        data
    }
}

fn health_kind(is_healthy: bool) -> &'static str {
    if is_healthy { "gate.healthy" } else { "gate.unhealthy" }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seq = self.seq().map_or("-".into(), |seq| seq.to_string());
        write!(f, "{seq} {} {} ", self.time(), self.kind)?;
        match &self.subject {
            Subject::Call(call) => {
                let reasons = call.reasons.iter().map(ToString::to_string);
                let grounds = joined(reasons.chain(call.policies.clone()).chain(call.hold_text()));
                let shadow = if call.enforced { "" } else { " (shadow)" };
                let devices = joined(&call.devices);
                write!(
                    f,
                    "{} {} [{devices}] in {}{shadow}: {grounds}",
                    call.caller, call.tool, call.trial
                )
            }
            Subject::Answer { hold, status, answer } => {
                write!(f, "hold {hold} ({status}) {answer}")
            }
            Subject::Health { problems, .. } => {
                f.write_str(&Vec::from_iter(problems.values().cloned()).join("; "))
            }
        }
    }
}

impl Audit<'_> {
    /// Shows `take` the calls and the changes of health in the ledger's order, and if they are
    /// wanted the answers to holds.
    pub fn each_notice(
        &self,
        with_answers: bool,
        mut take: impl FnMut(Notice) -> Result<()>,
    ) -> Result<()> {
        let first = self.filter.after.map_or(0, |after| after.0.saturating_add(1));
        let period = Selection {
            since: self.filter.since,
            until: self.filter.until,
            ..Selection::default()
        };
        let wanted = [keys::GATE_HEALTH, keys::HOLD_ANSWERS];
        let wanted = if with_answers { &wanted[..] } else { &wanted[..1] };
        let mut others = VecDeque::new();
        for stored in self.archive.in_blocks(self.archive.reader.blocks_near_from(wanted, first)?) {
            let stored = stored?;
            if stored.seq().0 >= first && period.admits_time(stored.event.time) {
                others.extend(self.notice_of(&stored, with_answers)?);
            }
        }
        self.each_call(|call| {
            while let Some(earlier) = others.pop_front_if(|other| other.seq() < Some(call.seq)) {
                take(earlier)?;
            }
            take(Notice::of_call(call))
        })?;
        others.into_iter().try_for_each(take)
    }

    fn notice_of(&self, stored: &Stored, with_answers: bool) -> Result<Option<Notice>> {
        let is_of_runs = stored.event.run().is_some_and(|run| self.runs.contains(&run));
        match &stored.event.body {
            Body::GateHealth { healthy } => {
                let problems = stored.json(slot::CONTENT)?.unwrap_or_default();
                let time = stored.event.time.to_string();
                let subject = Subject::Health { seq: Some(stored.seq()), time, problems };
                Ok(Some(Notice { kind: health_kind(*healthy), subject }))
            }
            Body::HoldAnswer(given) if with_answers && is_of_runs => {
                let Some(hold) = self.archive.hold(given.hold)? else { return Ok(None) };
                let state = hold.state(Time::now());
                let answer = state.answers.into_iter().find(|answer| answer.seq == stored.seq());
                let kind = if given.approves { "hold.approval" } else { "hold.rejection" };
                let subject =
                    |answer| Subject::Answer { hold: hold.id, status: state.status, answer };
                Ok(answer.map(subject).map(|subject| Notice { kind, subject }))
            }
            _ => Ok(None),
        }
    }
}
