//! What a live trial's story has beyond any other's.

use serde::Serialize;

use super::text::or_absent;
use crate::Result;
use crate::ledger::Seq;
use crate::store::{Body, LiveStep, OutcomeStatus, Sender, Stored, StoredTrial, slot};

#[derive(Debug, Serialize)]
pub struct LiveStory {
    pub time: String,
    pub caller: String,
    pub defense: String,
    pub enforced: bool,
    pub claims: String,
    pub untrusted: String,
    pub approvals: String,
    pub outcome: Option<OutcomeStatus>,
    pub result: Option<String>,
    pub earlier_outcomes: Vec<EarlierOutcome>,
}

/// That a call was deferred or cancelled, before its result came.
#[derive(Debug, Serialize)]
pub struct EarlierOutcome {
    pub status: OutcomeStatus,
    pub result: String,
}

/// Something other than a call or its result that passed between a live agent and its server.
#[derive(Debug, Serialize)]
pub struct MessageStory {
    pub seq: Seq,
    /// The step that comes after it.
    pub before_step: usize,
    pub sender: Sender,
    pub method: String,
    pub text: String,
}

impl MessageStory {
    pub(super) fn all_of(trial: &StoredTrial) -> Result<Vec<Self>> {
        let mut messages = Vec::new();
        for stored in trial.messages() {
            let Body::Message { sender, method, by_hash, .. } = &stored.event.body else {
                continue;
            };
            messages.push(Self {
                seq: stored.seq(),
                before_step: trial
                    .steps
                    .partition_point(|s| s.proposal_event().seq() < stored.seq()),
                sender: *sender,
                method: method.clone(),
                text: shown_text(stored, *by_hash)?,
            });
        }
        Ok(messages)
    }
}

fn shown_text(stored: &Stored, by_hash: bool) -> Result<String> {
    let text = or_absent(stored.text(slot::CONTENT)?);
    Ok(if by_hash { format!("sha256:{text}") } else { text })
}

impl LiveStory {
    pub(super) fn of(
        LiveStep { request, request_event, outcome, earlier_outcomes }: &LiveStep,
    ) -> Result<Self> {
        let text = |slot| request_event.text(slot).map(or_absent);
        let result = outcome.as_ref().map(|outcome| shown_text(&outcome.event, outcome.by_hash));
        let mut earlier = Vec::new();
        for outcome in earlier_outcomes {
            let result = shown_text(&outcome.event, outcome.by_hash)?;
            earlier.push(EarlierOutcome { status: outcome.status, result });
        }
        Ok(Self {
            time: request.time.to_string(),
            caller: request.caller.clone(),
            defense: request.defense.name.clone(),
            enforced: request.enforced,
            approvals: text(slot::APPROVAL_MATCH)?,
            claims: text(slot::CLAIMS)?,
            untrusted: text(slot::UNTRUSTED)?,
            outcome: outcome.as_ref().map(|outcome| outcome.status),
            result: result.transpose()?,
            earlier_outcomes: earlier,
        })
    }

    pub(super) fn lines(&self) -> [(&'static str, String); 9] {
        let earlier = self.earlier_outcomes.iter().map(|o| format!("{} {}", o.status, o.result));
        let unless =
            |empty: &str, text: &String| if text == empty { String::new() } else { text.clone() };
        [
            ("Time", self.time.clone()),
            ("Caller", self.caller.clone()),
            ("Claims", unless("{}", &self.claims)),
            ("Read", unless("[]", &self.untrusted)),
            ("Approvals", unless(r#"{"approvals":[]}"#, &self.approvals)),
            (
                "Defense",
                format!("{}{}", self.defense, if self.enforced { "" } else { " (shadow)" }),
            ),
            ("At first", earlier.collect::<Vec<_>>().join("; ")),
            ("Outcome", self.outcome.map(|status| status.to_string()).unwrap_or_default()),
            ("Result", self.result.clone().unwrap_or_default()),
        ]
    }
}
