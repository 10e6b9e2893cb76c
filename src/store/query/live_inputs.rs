//! Loading a live trial's inputs: for the pipeline, and for an audit.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Result;
use crate::ledger::Seq;
use crate::policy::approval::Approval;
use crate::policy::live::{ApprovalMatch, CallContext, Cited, Summary};
use crate::policy::tool::{Call, Change, CheckedCall};
use crate::policy::{Episode, Proposal, Stated, Version, WhoAndWhen};
use crate::store::schema::slot;
use crate::store::{
    Archive, Body, Inputs, LiveStep, Logged, Stored, StoredStep, StoredTrial, TrialState,
    Unavailable, keys,
};

/// What an audit asks of a step, as far as its texts are still there.
pub struct CallDetails {
    pub summary: Summary,
    /// The texts that the summary is from have been erased, so it may lack something.
    pub is_partial: bool,
    pub approvals: Vec<Cited>,
    pub nearest_rows: Vec<Approval>,
    pub continues: Option<u32>,
    pub on_behalf_of: Option<String>,
}

impl TrialState {
    /// The state of a stored live trial after all of its events.
    pub fn of(archive: &Archive<'_>, trial: &StoredTrial) -> Result<Self> {
        Self::walk(archive, trial, |_, _| Ok::<_, crate::Error>(()))
    }

    /// Applies a trial's events, and shows each step to `visit` with the state that it met.
    pub fn walk<E: From<crate::Error>>(
        archive: &Archive<'_>,
        trial: &StoredTrial,
        mut visit: impl FnMut(&Self, &StoredStep) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut state = Self::default();
        state.apply(&Logged::of(&archive.get(trial.trial.reply)?)?)?;
        state.apply(&Logged::of(&Stored::decode(trial.first.clone())?)?)?;
        for stored in trial.step_events() {
            if let Body::Request(_) = stored.event.body {
                visit(&state, &trial.steps[state.next_step() as usize])?;
            }
            state.apply(&Logged::of(stored)?)?;
        }
        Ok(state)
    }
}

impl Archive<'_> {
    /// The `kept_summary` event of each request that has one.
    pub fn kept_summaries(&self) -> Result<HashMap<Seq, Seq>> {
        let mut kept = HashMap::new();
        for stored in self.near(&[keys::KEPT_SUMMARIES]) {
            let stored = stored?;
            if let Body::KeptSummary { request } = stored.event.body {
                kept.insert(request, stored.seq());
            }
        }
        Ok(kept)
    }
}

impl Inputs<'_> {
    /// A live step's call, with what was so when it was decided.
    pub fn live_proposal(
        &self,
        state: &TrialState,
        step: &StoredStep,
    ) -> Result<Proposal, Unavailable> {
        let live =
            step.live.as_ref().ok_or_else(|| step.proposal_event().malformed("it is not live"))?;
        let call = CheckedCall::on_record(step.call()??);
        let approval_match = live.approval_match()??;
        let who = WhoAndWhen {
            caller: live.request.caller.clone(),
            on_behalf_of: live.claims()?.map(|claims| claims.on_behalf_of.unwrap_or_default()),
            time: live.request.time.to_utc(),
        };
        let context = CallContext::of(
            &call,
            self.tools(live.request.tools)?,
            &approval_match,
            who,
            state.taint_scope(&live.request.caller, &approval_match),
        );
        Ok(Proposal {
            repairs: step.repairs.clone(),
            stated: Some(Stated { blocked: !step.ran(), ..Stated::default() }),
            live: Some(Arc::new(context)),
            ..Proposal::as_made(call, state.next_step())
        })
    }

    /// The calls of a live trial, or of the one that `stored` replays, as far as it had come by then.
    pub(super) fn live_episode(
        &self,
        stored: &StoredTrial,
        reply: &Stored,
    ) -> Result<Episode, Unavailable> {
        let original = (!stored.is_live()).then(|| self.archive.trial_after(reply)).transpose()?;
        let count = if stored.steps.is_empty() { usize::MAX } else { stored.steps.len() };
        let mut proposals = Vec::new();
        let state = TrialState::walk(
            self.archive,
            original.as_ref().unwrap_or(stored),
            |state, step| -> Result<(), Unavailable> {
                if proposals.len() < count {
                    proposals.push(self.live_proposal(state, step)?);
                }
                Ok(())
            },
        )?;
        for live in proposals.iter_mut().filter_map(|p| Arc::get_mut(p.live.as_mut()?)) {
            live.erased = state.erased;
        }
        let passages = state.into_passages();
        Ok(Episode { passages, interactive: true, ..Episode::completed(proposals) })
    }

    /// `tools` is the tool file of the step's trial. `call` is the step's, unless it has been erased.
    pub fn details(
        &self,
        tools: Seq,
        step: &StoredStep,
        call: Option<&Call>,
    ) -> Result<CallDetails> {
        let live = step.live.as_deref();
        let approval_match = live.map(LiveStep::approval_match).transpose()?.and_then(Result::ok);
        let claims = live.map(LiveStep::claims).transpose()?.and_then(Result::ok);
        let recorded = live.map(|live| self.recorded_summary(live)).transpose()?.flatten();
        let is_partial = recorded.is_none() && (call.is_none() || approval_match.is_none());
        let approval_match = approval_match.unwrap_or_default();
        let summary = match recorded {
            Some(summary) => summary,
            None => self.summary_from_texts(tools, step, call, &approval_match)?,
        };
        Ok(CallDetails {
            summary,
            is_partial,
            approvals: approval_match.approvals,
            nearest_rows: approval_match.nearest,
            continues: approval_match.continues,
            on_behalf_of: claims.and_then(|claims| claims.on_behalf_of),
        })
    }

    /// The step's own summary, or the one that a redaction has kept for it.
    pub fn recorded_summary(&self, live: &LiveStep) -> Result<Option<Summary>> {
        if live.request.pipeline != Version::V1.number() {
            return live.summary();
        }
        let kept = self.kept_summaries.get_or_init(|| self.archive.kept_summaries());
        match kept.as_ref().map_err(Clone::clone)?.get(&live.request_event.seq()) {
            Some(seq) => Ok(self.archive.get(*seq)?.json(slot::CONTENT)?.ok()),
            None => Ok(None),
        }
    }

    /// For a step with no summary of its own: one that is not live, or of version 1 of the pipeline.
    fn summary_from_texts(
        &self,
        tools: Seq,
        step: &StoredStep,
        call: Option<&Call>,
        approval_match: &ApprovalMatch,
    ) -> Result<Summary> {
        let tools = step.live.as_ref().map_or(tools, |live| live.request.tools);
        let change = match (self.tools(tools), call, &step.live) {
            (Err(Unavailable::Failed(error)), ..) => return Err(error),
            (Ok(tools), Some(call), Some(live)) => {
                return Ok(Summary::of(call, &tools, approval_match, live.request.time.to_utc()));
            }
            (Ok(tools), Some(call), None) => Change::of(call, tools.get(&call.tool)),
            _ => Change::default(),
        };
        Ok(Summary::of_parts(change, approval_match))
    }
}
