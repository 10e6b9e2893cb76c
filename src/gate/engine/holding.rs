//! Holding a blocked call for people, and letting it through once they have approved.

use serde_json::json;

use super::Engine;
use super::pending::PendingCall;
use super::trial::Addition;
use crate::Result;
use crate::gate::holds::HoldOptions;
use crate::gate::wire::HoldNotice;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::live::{ApprovalMatch, HoldApproval, HoldStatement};
use crate::policy::{Action, Step, Verdict};
use crate::store::{Archive, Body, HoldRelation, HoldRequest, StoredStep, Time, TrialState};

/// What a step does to the holds.
pub(super) enum HoldChange {
    Begins { subject: Hash, options: HoldOptions },
    Follows { hold: Seq, expires: Time, relation: HoldRelation },
}

impl Engine<'_> {
    /// What an approval of the call is bound to. It is `None` if no hold can bear on it.
    pub(super) fn hold_subject(&self, pending: &PendingCall<'_>, trial: Seq) -> Option<Hash> {
        if self.policy.holds.is_none() && self.holds.is_empty() {
            return None;
        }
        let mut subject =
            json!([trial, pending.caller, pending.question.on_behalf_of, &*pending.call]);
        subject.sort_all_objects();
        Some(self.hashes.hash(&[b"hold", subject.to_string().as_bytes()]))
    }

    pub(super) fn hold_approval(
        &self,
        subject: Option<Hash>,
        pending: &PendingCall<'_>,
        continues: Option<u32>,
    ) -> Option<HoldApproval> {
        self.policy.holds?;
        let hold = self.holds.of_subject(subject?)?;
        hold.covers(pending.time, continues)?;
        Some(HoldApproval { id: hold.id.0, step: hold.asked.step, approved_by: hold.approvers() })
    }

    /// A call that could be held and is not gets the cause in its detail.
    pub(super) fn hold_change(
        &self,
        subject: Option<Hash>,
        pending: &PendingCall<'_>,
        trial: &TrialState,
        approval_match: &ApprovalMatch,
        step: &mut Step,
    ) -> Option<HoldChange> {
        let subject = subject?;
        let latest = self.holds.of_subject(subject);
        let open = latest.filter(|hold| hold.is_open(pending.time));
        let follows = |hold: &crate::store::Hold, relation| HoldChange::Follows {
            hold: hold.id,
            expires: hold.asked.expires,
            relation,
        };
        // In shadow mode a blocked call runs too.
        if step.action == Action::Proposal {
            let covered = latest.filter(|_| approval_match.hold.is_some()).and_then(|hold| {
                Some(follows(hold, hold.covers(pending.time, approval_match.continues)?))
            });
            return covered.or_else(|| Some(follows(open?, HoldRelation::Overtook)));
        }

        let options = self.policy.holds?;
        // It lacks only an approval if it would be allowed with that of all who may give one.
        let approvers = self.approvers_of(pending);
        let approver_count = approvers.len();
        let hold = HoldApproval { id: 0, step: step.message, approved_by: approvers };
        let if_approved = ApprovalMatch { hold: Some(hold), ..approval_match.clone() };
        if self.judge(pending, trial, &if_approved).0.decision.verdict != Verdict::Allow {
            return None;
        } else if let Some(hold) = open {
            return Some(follows(hold, HoldRelation::Joined));
        }

        let of_caller =
            self.holds.pending(pending.time).filter(|h| h.asked.caller == pending.caller);
        let obstacle = if approver_count < options.quorum as usize {
            "too few people may approve it"
        } else if of_caller.count() >= options.most_pending {
            "this caller has the most pending holds that one may"
        } else {
            return Some(HoldChange::Begins { subject, options });
        };
        let earlier = step.decision.detail.take().map(|detail| detail + "; ").unwrap_or_default();
        step.decision.detail =
            Some(format!("{earlier}it is not held for approval, since {obstacle}"));
        None
    }

    fn approvers_of(&self, pending: &PendingCall<'_>) -> Vec<String> {
        let on_behalf_of = pending.question.on_behalf_of.as_deref();
        let names = self.policy.tokens.approvers().map(|approver| approver.name.clone());
        names
            .filter(|name| !HoldStatement::is_own_call_of(name, pending.caller, on_behalf_of))
            .collect()
    }

    /// Records the change after its step, which begins at `request`, and gives what the caller is told.
    pub(super) fn push_hold_change(
        &self,
        change: Option<HoldChange>,
        pending: &PendingCall<'_>,
        addition: &mut Addition,
        (request, step): (Seq, &Step),
    ) -> Result<Option<HoldNotice>> {
        let trial = addition.trial;
        let step = step.message;
        match change {
            None => Ok(None),
            Some(HoldChange::Begins { subject, options: HoldOptions { lifetime, quorum, .. } }) => {
                let expires = pending.time.after(lifetime).as_printed();
                let caller = pending.caller.into();
                let asked = HoldRequest { trial, step, request, caller, subject, expires, quorum };
                let id = addition.batch.push(Body::Hold(Box::new(asked)), &[])?;
                Ok(Some(HoldNotice { id, expires: expires.to_string() }))
            }
            Some(HoldChange::Follows { hold, expires, relation }) => {
                addition.batch.push(Body::HoldStep { trial, step, hold, relation }, &[])?;
                let notice = HoldNotice { id: hold, expires: expires.to_string() };
                Ok((relation == HoldRelation::Joined).then_some(notice))
            }
        }
    }

    /// What the caller of a recorded step was told of a hold.
    pub(super) fn notice_after(&self, step: &StoredStep) -> Result<Option<HoldNotice>> {
        let archive = Archive::without_runs(self.recorder.writer.reader());
        let next = Seq(step.final_event().seq().0 + 1);
        if step.ran() || next.0 >= archive.reader.end() {
            return Ok(None);
        }
        let Some((_, id)) = archive.get(next)?.tie_to_hold() else { return Ok(None) };
        let Body::Hold(asked) = archive.get(id)?.event.body else { return Ok(None) };
        Ok(Some(HoldNotice { id, expires: asked.expires.to_string() }))
    }
}
