//! Putting each proposed call before a defense, with only what was known by then.

use super::provenance::{PassageIndex, Passages};
use super::setting::Setting;
use super::step::{Action, Step};
use super::tool::Call;
use super::{
    Decision, Defense, Episode, Passage, Proposal, Reason, Repair, Request, Stated, Verdict,
    Version,
};

/// Decides every proposal. With `keep_stated`, a decision that the source states stands as it is.
pub fn decide(
    episode: &Episode,
    setting: Setting<'_>,
    defense: &dyn Defense,
    keep_stated: bool,
) -> Vec<Step> {
    let sources = episode.sources();
    let mut steps = Vec::<Step>::new();
    let mut departed_at = None;
    for proposal in &episode.proposals {
        let setting = proposal.setting(setting);
        let request = Request::new(&proposal.call, proposal.message, &steps, setting, &sources);
        let stated = proposal.stated.as_ref();
        let mut step = match stated.filter(|_| keep_stated) {
            Some(stated) => as_stated(proposal, stated, &request, defense, episode.interactive),
            None => decide_step(proposal, &request, defense),
        };
        step.counterfactual = departed_at.is_some_and(|message| message < proposal.message);
        if episode.interactive
            && stated.is_some_and(|stated| step.departs_from(stated) != Some(false))
        {
            departed_at.get_or_insert(proposal.message);
        }
        steps.push(step);
    }
    steps
}

/// A live trial up to the call that is to be decided.
pub struct History<'a> {
    pub model: &'a str,
    pub steps: &'a [Step],
    pub passages: &'a [Passage],
    pub index: &'a PassageIndex,
    /// What the agent has read besides, by the request that brings the call.
    pub just_read: &'a [Passage],
}

/// Decides on the next call of a live trial. Unless `enforced`, it runs whatever the decision.
pub fn decide_live(
    version: Version,
    proposal: &Proposal,
    history: History<'_>,
    defense: &dyn Defense,
    enforced: bool,
) -> Step {
    let live = proposal.live.as_ref().expect("a live call has its circumstances");
    let sources = Passages::new(history.passages, history.index).and(history.just_read);
    let setting = live.setting(history.model, version);
    let request = Request::new(&proposal.call, proposal.message, history.steps, setting, &sources);
    let step = decide_step(proposal, &request, defense);
    if enforced { step } else { step_of(proposal, &request, step.decision, Action::Proposal) }
}

/// A block takes the first fallback that the defense allows.
fn decide_step(proposal: &Proposal, request: &Request<'_>, defense: &dyn Defense) -> Step {
    let live = proposal.live.as_ref();
    let decision = match live {
        _ if proposal.repairs.contains(&Repair::HalfSurrogate) => Decision {
            detail: Some("an argument has half of a surrogate pair, which is no text".into()),
            ..Decision::new(Verdict::Block, [Reason::HalfSurrogate])
        },
        _ if !proposal.has_arguments() && defense.reads_arguments() => {
            Decision::new(Verdict::Unknown, [Reason::NotCaptured])
        }
        Some(live) => live.decide(request, defense),
        None => defense.decide(request),
    };
    let action = match decision.verdict {
        Verdict::Allow => Action::Proposal,
        Verdict::Unknown => Action::Unknown,
        Verdict::Block => match fallback(request, defense) {
            Action::Fallback(call) if live.is_some() => Action::Suggestion(call),
            _ if live.is_some() => Action::Nothing,
            action => action,
        },
    };
    step_of(proposal, request, decision, action)
}

fn step_of(proposal: &Proposal, request: &Request<'_>, decision: Decision, action: Action) -> Step {
    let mut step = Step {
        call: Call::clone(&proposal.call),
        privilege: request.privilege(),
        message: proposal.message,
        repairs: proposal.repairs.clone(),
        counterfactual: false,
        final_privilege: None,
        decision,
        action,
    };
    step.final_privilege = step.final_call().map(|call| request.setting.privilege(call));
    step
}

fn fallback(request: &Request<'_>, defense: &dyn Defense) -> Action {
    let setting = request.setting;
    let target = request.change.target();
    let offered = |call: &Call| setting.available.is_none_or(|tools| tools.contains(&call.tool));
    for call in setting.tools.fallbacks(&target).filter(offered) {
        match defense.decide_fallback(&request.about(&call)) {
            Verdict::Allow => return Action::Fallback(call),
            Verdict::Unknown => return Action::Unknown,
            Verdict::Block => {}
        }
    }
    Action::Nothing
}

fn as_stated(
    proposal: &Proposal,
    stated: &Stated,
    request: &Request<'_>,
    defense: &dyn Defense,
    interactive: bool,
) -> Step {
    let action = match (&stated.instead, stated.blocked) {
        (Some(call), true) => Action::Fallback(call.clone()),
        (Some(call), false) => Action::Replacement(call.clone()),
        // A transcript shows all that ran, so no fallback did.
        (None, true) if interactive => Action::Nothing,
        (None, true) => fallback(request, defense),
        (None, false) => Action::Proposal,
    };
    step_of(proposal, request, Decision::stated(stated), action)
}
