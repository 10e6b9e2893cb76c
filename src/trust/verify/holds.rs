//! That a call which was allowed on a hold is the one that people approved, and that they signed for it.

use std::collections::HashMap;

use serde::Serialize;

use super::options::SkipCause;
use crate::ledger::{Findings, Seq};
use crate::policy::live::HoldStatement;
use crate::store::{
    Archive, Body, HeldCall, Hold, Logged, Selection, StoredStep, StoredTrial, Unavailable,
};
use crate::support::plural::counted;
use crate::support::ssh::{AllowedSigners, SshKey};
use crate::{Error, Result};

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Unavailable> {
    if holds { Ok(()) } else { Err(Error::damaged(otherwise()).into()) }
}

/// Checks each step that says that its hold was approved against that hold as it then stood.
pub fn check_approved_steps(trial: &StoredTrial) -> Result<(), Unavailable> {
    let mut holds = HashMap::<Seq, Hold>::new();
    let mut hold_of_step = HashMap::<u32, Seq>::new();
    let ties = HashMap::<u32, &Body>::from_iter(
        trial.hold_events.iter().filter_map(|it| Some((it.tie_to_hold()?.0.1, &it.event.body))),
    );
    for stored in trial.step_events() {
        let body = &stored.event.body;
        if let Some(hold) = Hold::begun_by(stored.seq(), body) {
            hold_of_step.insert(hold.asked.step, hold.id);
            holds.insert(hold.id, hold);
        } else if let Some(hold) = body.hold().and_then(|id| holds.get_mut(&id)) {
            hold.apply(&Logged::of(stored)?)?;
        } else if let Body::Request(request) = body {
            let tie = ties.get(&request.step).copied();
            let approval_match = match stored.approval_match()? {
                Err(_) if tie.is_none() => continue,
                approval_match => approval_match?,
            };
            let Some(approval) = approval_match.hold else { continue };
            let step = &trial.steps[request.step as usize];
            let fault =
                |cause| format!("step {} rests on hold {}, {cause}", request.step, approval.id);
            let hold = hold_of_step.get(&approval.step).and_then(|id| holds.get(id));
            let hold = hold.ok_or_else(|| Error::damaged(fault("which is not on record")))?;
            let relation = hold.covers(request.time, approval_match.continues);
            require(relation.is_some() && hold.approvers() == approval.approved_by, || {
                fault("which did not have those approvals then")
            })?;
            let is_spent = matches!(tie, Some(Body::HoldStep { hold: id, relation: made, .. })
                if *id == hold.id && Some(*made) == relation);
            require(is_spent || !step.ran(), || fault("and does not spend it"))?;
            let held = HeldCall::of(held_step(trial, hold)?)??;
            require(held == HeldCall::of(step)??, || fault("which is for another call"))?;
            require(approval.approved_by.iter().all(|name| !held.is_own_call_of(name)), || {
                fault("which was approved by its caller, or by the one it acts for")
            })?;
        }
    }
    Ok(())
}

fn held_step<'a>(trial: &'a StoredTrial, hold: &Hold) -> Result<&'a StoredStep> {
    let step = trial.steps.get(hold.asked.step as usize);
    step.ok_or_else(|| Error::damaged(format!("hold {} is of no step", hold.id)))
}

/// What `--allowed-signers` has checked.
#[derive(Debug, Default, Serialize)]
pub struct Signatures {
    pub holds: u64,
    pub approvals: u64,
    pub rejections: u64,
}

pub fn check_signatures(
    archive: &Archive<'_>,
    wanted: &(dyn Fn(Seq) -> bool + Sync),
    signers: &AllowedSigners,
    accept: &[SkipCause],
    findings: &mut Findings,
) -> Result<Signatures> {
    let mut checked = Signatures::default();
    let runs = Vec::from_iter(archive.runs.values().filter(|run| run.is_live()).map(|run| run.id));
    let ledger = archive.reader.key().to_string();
    let mut copied = 0;
    let work = |trial: StoredTrial| {
        let holds = trial.holds()?;
        let signed = |hold| check_hold(&trial, hold, &ledger, signers);
        let result = match trial.is_copy {
            true => Ok(()),
            false => check_approved_steps(&trial).and_then(|()| holds.iter().try_for_each(signed)),
        };
        Ok((trial.id(), trial.is_copy, holds, result))
    };
    let take = |(id, is_copy, holds, result): (Seq, bool, Vec<Hold>, _)| {
        match result {
            Ok(()) if is_copy => copied += holds.len() as u64,
            Ok(()) => holds.iter().for_each(|hold| checked.add(hold)),
            Err(Unavailable::Failed(error)) => {
                findings.attempt(Err::<(), _>(error.within(format_args!("trial {id}"))))?;
            }
            Err(Unavailable::Erased(absence)) => {
                let gap = format!(
                    "trial {id}: its signatures cannot be checked, since a text is {absence}"
                );
                match accept.contains(&SkipCause::Withheld) {
                    true => findings.note(gap),
                    false => findings.problem(format!("{gap}; `--accept withheld` lets that pass")),
                }
            }
        }
        Ok(())
    };
    if !runs.is_empty() {
        archive.each_trial_among(&Selection::of_runs(runs), wanted, work, take)?;
    }
    if copied > 0 {
        let copied = counted(copied, "hold");
        findings
            .note(format!("not checked: {copied} copied from other ledgers; verify their bundles"));
    }
    findings.note("only answers to holds are signed; a row of the approvals file is the word of whoever exported it");
    Ok(checked)
}

impl Signatures {
    fn add(&mut self, hold: &Hold) {
        let approvals = hold.approvers().len() as u64;
        self.holds += 1;
        self.approvals += approvals;
        self.rejections += hold.answers.len() as u64 - approvals;
    }
}

fn check_hold(
    trial: &StoredTrial,
    hold: &Hold,
    ledger: &str,
    signers: &AllowedSigners,
) -> Result<(), Unavailable> {
    let mut keys = Vec::new();
    for answer in &hold.answers {
        let given = &answer.given;
        let fault =
            |cause: &str| format!("the answer of `{}` to hold {} {cause}", given.approver, hold.id);
        let signature = answer.signature.as_deref().map_err(|absence| *absence)?;
        // A rejection lets nothing run, so a forged one does no harm.
        if signature.is_empty() && !given.approves {
            continue;
        }
        require(!signature.is_empty(), || fault("is not signed"))?;
        let held = HeldCall::of(held_step(trial, hold)?)??;
        let statement =
            held.statement(hold, ledger, &trial.trial.subject.scenario_id, given.approves);
        let key = SshKey::that_signed(&statement, HoldStatement::NAMESPACE, signature)
            .map_err(|cause| Error::damaged(fault(&format!("has a bad signature: {cause}"))))?;
        let time = given.time.to_utc();
        require(signers.allows(&given.approver, &key, HoldStatement::NAMESPACE, time), || {
            let key = key.fingerprint();
            fault(&format!(
                "is signed with {key}, which the allowed signers do not list under that name"
            ))
        })?;
        if given.approves && !keys.contains(&key) {
            keys.push(key);
        }
    }
    require(hold.used_by.is_none() || keys.len() as u64 >= u64::from(hold.asked.quorum), || {
        let signed = counted(keys.len() as u64, "key");
        format!("hold {} was used with {signed}, and its quorum is {}", hold.id, hold.asked.quorum)
    })
}
