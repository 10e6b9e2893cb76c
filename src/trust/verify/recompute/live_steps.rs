//! A live trial again, each step with its own version, defense, tools and approvals.

use super::difference::step_difference;
use super::finding::{require, version_named};
use crate::Error;
use crate::policy::live::ApprovalMatch;
use crate::policy::{Passage, Repair, Step, Version, decide_live};
use crate::store::{Inputs, LiveStep, StoredStep, StoredTrial, TrialState, Unavailable};

pub fn recompute(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    recorded: &[Step],
) -> Result<(), Unavailable> {
    let state = TrialState::walk(inputs.archive, stored, |state, step| {
        state.erased.map_or(Ok(()), Err)?;
        check_step(inputs, state, step, &recorded[state.next_step() as usize])
    })?;
    Ok(state.erased.map_or(Ok(()), Err)?)
}

/// `state` is the trial before the step.
fn check_step(
    inputs: &Inputs<'_>,
    state: &TrialState,
    step: &StoredStep,
    recorded: &Step,
) -> Result<(), Unavailable> {
    let mut proposal = inputs.live_proposal(state, step)?;
    let Some((live, context)) = step.live.as_deref().zip(proposal.live.clone()) else {
        return Ok(());
    };
    // The gate repairs nothing else.
    let may_be_broken = proposal.call.has_replacement_character();
    proposal.repairs.retain(|repair| *repair == Repair::HalfSurrogate && may_be_broken);

    let request = &live.request;
    let approval_match = live.approval_match()??;
    let version = version_named(request.pipeline);
    let defense = inputs.defense(&request.defense)?.filter(|d| d.name == request.defense.name);
    let defense = defense.ok_or_else(|| Error::damaged("its defense is not on record"))?;
    let just_read = Passage::untrusted(state.next_step(), &live.untrusted()??);
    let history = state.history(&just_read);
    let due =
        decide_live(version, &proposal, history, &*defense.for_trial(Vec::new()), request.enforced);
    if let Some(cause) = step_difference(state.next_step() as usize, step, recorded, &due) {
        if let Some(absence) = context.erased_claims().filter(|_| due.decision.needs_erased_text())
        {
            return Err(absence.into());
        }
        return Err(Error::damaged(cause).into());
    }

    let spent = context.spent(&approval_match, &due, version).into_iter();
    let counts = spent.map(|cited| cited.uses.saturating_add(1));
    require(
        counts.eq(request.uses.iter().map(|(_, uses)| *uses)),
        "a step miscounts the uses of an approval",
    )?;
    // One that has been erased says nothing, and the decision does not rest on it.
    require(
        live.summary()?.is_none_or(|summary| summary == context.summary),
        "a step is filed under other devices, changes or approvers than its own",
    )?;
    check_continuation(state, live, &approval_match, recorded, version)
}

fn check_continuation(
    state: &TrialState,
    live: &LiveStep,
    approval_match: &ApprovalMatch,
    step: &Step,
    version: Version,
) -> Result<(), Unavailable> {
    if let Some(earlier) = approval_match.continues {
        require(version > Version::V1, "a step of version 1 cannot continue another")?;
        state.may_continue(earlier, &live.request.caller, &step.call).map_err(|cause| {
            Error::damaged(format!("a step continues step {earlier}, which {cause}"))
        })?;
    }
    let is_right = approval_match
        .approvals
        .iter()
        .all(|c| c.held == state.holds_use(approval_match.continues, &c.row));
    Ok(require(is_right, "a step claims a use of an approval that it does not hold")?)
}
