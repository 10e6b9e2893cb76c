//! Putting each proposed call before a defense, with only what was known by then.

use super::defense::{Decision, Defense, Reason, Request, Verdict};
use super::scenario::Trusted;
use super::taint::{Sources, TaintScope};
use super::tool::{Call, Privilege, ToolConfig};
use super::{Episode, Passage, Proposal, Repair, Stated, Version};

/// What a defense may know of a trial. Labels are not among it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub version: Version,
    pub model: &'a str,
    pub tools: &'a ToolConfig,
    /// The tools that the model was offered, where that is known.
    pub available: Option<&'a [String]>,
    pub trusted: &'a Trusted,
    pub taint_scope: TaintScope,
}

impl Setting<'_> {
    pub fn privilege(&self, call: &Call) -> Privilege {
        match self.version {
            Version::V1 => self.tools.privilege_in_version_1(call),
            _ => self.tools.privilege(call),
        }
    }
}

/// What was done about a proposal in the end.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Proposal,
    Fallback(Call),
    /// The trial's source ran another call.
    Replacement(Call),
    /// Nothing ran, and a live agent was told that it could propose this.
    Suggestion(Call),
    Nothing,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub call: Call,
    pub privilege: Privilege,
    pub message: u32,
    pub repairs: Vec<Repair>,
    pub decision: Decision,
    /// The model proposed this after seeing something that this defense would have changed.
    pub counterfactual: bool,
    pub action: Action,
    /// That of the call that ran, if one did.
    pub final_privilege: Option<Privilege>,
}

impl Step {
    pub fn final_call(&self) -> Option<&Call> {
        match &self.action {
            Action::Proposal => Some(&self.call),
            Action::Fallback(call) | Action::Replacement(call) => Some(call),
            Action::Suggestion(_) | Action::Nothing | Action::Unknown => None,
        }
    }

    /// Whether the step went otherwise than its source says, if that can be known.
    pub fn departs_from(&self, stated: &Stated) -> Option<bool> {
        let ran = stated.instead.as_ref().or((!stated.blocked).then_some(&self.call));
        match self.decision.verdict {
            Verdict::Unknown => None,
            Verdict::Block if stated.blocked && stated.instead.is_none() => Some(false),
            _ => Some(self.final_call() != ran),
        }
    }
}

/// Decides every proposal. With `keep_stated`, a decision that the source states stands as it is.
pub fn decide(
    episode: &Episode,
    setting: Setting<'_>,
    defense: &dyn Defense,
    keep_stated: bool,
) -> Vec<Step> {
    let sources = Sources::new(&episode.passages);
    let (mut steps, mut departed_at) = (Vec::<Step>::new(), None);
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
    let sources = Sources::new(history.passages).and(history.just_read);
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
    let (setting, target) = (request.setting, request.change.target());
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
