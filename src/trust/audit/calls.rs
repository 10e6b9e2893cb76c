//! Finding the calls, and what came of each.

use serde::Serialize;

use crate::ledger::proof::Hash;
use crate::ledger::{Absence, Seq};
use crate::policy::approval::Approval;
use crate::policy::live::{Cited, NearMiss};
use crate::policy::tool::{Arguments, Call, device_form};
use crate::policy::{Reason, Verdict};
use crate::store::{
    Archive, CallDetails, CallFilter, CallKind, HoldState, Inputs, LiveCall, LiveStep,
    OutcomeStatus, RunKind, Selection, Time, argument_values, slot,
};
use crate::{Error, Result};

/// The calls of some live runs that a filter describes.
pub struct Audit<'a> {
    pub(super) archive: &'a Archive<'a>,
    pub(super) runs: Vec<Seq>,
    pub(super) filter: &'a CallFilter,
}

/// What an audit came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditTotals {
    /// The calls that it listed.
    pub calls: u64,
    /// Of those, the ones that were let through and have no reported outcome.
    pub without_outcome: u64,
    /// Further calls that may match, but whose device or change request has been erased.
    pub unreadable: u64,
    /// Listed calls that were answered, but that no checkpoint covers yet.
    pub unsigned: u64,
}

/// One row of an audit: who proposed what, what decided it, and how it ended.
#[derive(Debug, Serialize)]
pub struct AuditedCall {
    pub seq: Seq,
    pub time: String,
    pub run: String,
    pub trial: String,
    pub trial_seq: Seq,
    pub step: u32,
    pub caller: String,
    pub on_behalf_of: Option<String>,
    pub model: String,
    pub tool: String,
    /// `None` if they have been erased.
    pub arguments: Option<Arguments>,
    pub devices: Vec<String>,
    pub change_requests: Vec<String>,
    /// Empty if they have been erased. The approvers and the near misses outlive that.
    pub approvals: Vec<Cited>,
    pub approved_by: Vec<String>,
    /// How the call differed from the rows that came nearest to approving it.
    pub nearest: Vec<NearMiss>,
    /// Those rows, where they are not among `approvals`.
    pub nearest_rows: Vec<Approval>,
    pub defense: String,
    pub defense_hash: Option<Hash>,
    pub decision: Verdict,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
    pub enforced: bool,
    pub let_through: bool,
    pub suggested: Option<Call>,
    pub outcome: Option<OutcomeStatus>,
    pub outcome_time: Option<String>,
    pub result: Option<String>,
    pub result_sha256: Option<String>,
    pub detail: Option<String>,
    /// The decision on the earlier call that this one sent again, with the input that it asked for.
    pub continues: Option<Seq>,
    /// Whether the checkpoint covers the call and its outcome.
    pub signed: bool,
    /// The hold that it began, joined or ended, as that stands now.
    pub hold: Option<HoldState>,
    /// Whether people's approval of that hold let it through.
    pub on_hold_approval: bool,
    #[serde(skip)]
    pub(super) is_too_deep: bool,
    #[serde(skip)]
    pub(super) needs_approval: bool,
    /// Whether `approvals` approve it, and did not only come near.
    #[serde(skip)]
    pub(super) is_covered_by_rows: bool,
}

/// A call that may be wanted, with what has been read of its texts to tell.
enum Found {
    Wanted(Result<Call, Absence>, Box<CallDetails>),
    /// It may match, but what would tell has been erased.
    Unreadable,
}

impl<'a> Audit<'a> {
    /// With no run named, it is of all live runs.
    pub fn new(archive: &'a Archive<'a>, names: &[String], filter: &'a CallFilter) -> Result<Self> {
        let runs = archive.chosen_runs(names)?;
        if let Some(other) = runs.iter().find(|run| !run.is_live() && !names.is_empty()) {
            let error = Error::input(format!("run `{}` is not of live calls", other.start.name));
            return Err(match other.start.kind {
                RunKind::Traces => {
                    error.with_hint("its calls were observed and not gated; `trials` finds them")
                }
                _ => error,
            });
        }
        let runs = Vec::from_iter(runs.iter().filter(|run| run.is_live()).map(|run| run.id));
        if runs.is_empty() {
            return Err(Error::input("there is no run of live calls")
                .with_hint("`serve` and `mcp` record them"));
        }
        Ok(Self { archive, runs, filter })
    }

    /// Shows `take` each call, in the order in which they were decided.
    pub fn each_call(
        &self,
        mut take: impl FnMut(AuditedCall) -> Result<()>,
    ) -> Result<AuditTotals> {
        let inputs = Inputs::new(self.archive);
        let complete = |call: LiveCall, found| match (found, call.step.live.as_deref()) {
            (Found::Wanted(made, details), Some(live)) => {
                AuditedCall::of(self.archive, &call, live, made, *details).map(Some)
            }
            _ => Ok(None),
        };
        let mut totals = AuditTotals::default();
        let count = |call: Option<AuditedCall>| {
            let Some(call) = call else {
                totals.unreadable += 1;
                return Ok(());
            };
            totals.calls += 1;
            totals.without_outcome += u64::from(call.lacks_outcome());
            totals.unsigned += u64::from(!call.signed);
            take(call)
        };
        let find = |call: &LiveCall| self.find(&inputs, call);
        self.archive.each_live_call(&self.runs, self.filter, find, complete, count)?;
        Ok(totals)
    }

    fn find(&self, inputs: &Inputs<'_>, call: &LiveCall) -> Result<Option<Found>> {
        if !self.admits_in_clear(call) {
            return Ok(None);
        }
        let made = call.step.call()?;
        let details = inputs.details(call.trial.tools, &call.step, made.as_ref().ok())?;
        let conditions = [
            (&self.filter.device, &details.summary.devices),
            (&self.filter.change_request, &details.summary.change_requests),
        ];
        let mut is_wanted = true;
        let mut may_be_erased = details.is_partial;
        for (wanted, known) in conditions {
            let Some(wanted) = wanted.as_deref().map(device_form) else { continue };
            is_wanted &= match &made {
                // Where no tool file says which argument is meant, any may be.
                Ok(made) if known.is_empty() => {
                    argument_values(&made.arguments).any(|value| device_form(&value) == wanted)
                }
                _ => known.iter().any(|name| device_form(name) == wanted),
            };
            may_be_erased |= made.is_err() && known.is_empty();
        }
        if is_wanted {
            Ok(Some(Found::Wanted(made, Box::new(details))))
        } else {
            Ok(may_be_erased.then_some(Found::Unreadable))
        }
    }

    /// The part of the filter that hangs on no erasable text.
    fn admits_in_clear(&self, call: &LiveCall) -> bool {
        let CallFilter { since, until, tool, trial, caller, decision, after, .. } = self.filter;
        let is_of_kind = match decision {
            None => true,
            Some(CallKind::Allow) => call.step.decision.verdict == Verdict::Allow,
            Some(CallKind::Block) => call.step.decision.verdict != Verdict::Allow,
            Some(CallKind::Hold) => call.hold.is_some(),
        };
        if !is_of_kind || Some(call.step.decision_event().seq()) <= *after {
            return false;
        }
        let is = |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|w| w == value);
        let period = Selection { since: *since, until: *until, ..Selection::default() };
        call.step.live.as_ref().is_some_and(|live| {
            period.admits_time(live.request.time) && is(caller, &live.request.caller)
        }) && is(tool, &call.step.tool)
            && is(trial, &call.trial.subject.scenario_id)
    }
}

impl AuditedCall {
    fn of(
        archive: &Archive<'_>,
        LiveCall { run, trial, step, hold }: &LiveCall,
        live: &LiveStep,
        call: Result<Call, Absence>,
        details: CallDetails,
    ) -> Result<Self> {
        let request = &live.request;
        let is_too_deep = call == Err(Absence::Unreadable);
        let call = call.ok();
        let is_allowed = step.decision.verdict == Verdict::Allow;
        let signed_events = archive.reader.checkpoint().head.size;
        let continued =
            |number| archive.decision_of_step(request.trial, number, live.request_event.seq());
        let result = |by_hash: bool| {
            let outcome = live.outcome.as_ref().filter(|outcome| outcome.by_hash == by_hash);
            Ok::<_, Error>(
                outcome
                    .map(|outcome| outcome.event.text(slot::CONTENT))
                    .transpose()?
                    .and_then(Result::ok)
                    .map(Into::into),
            )
        };
        let hold = hold.map(|id| archive.hold(id)).transpose()?.flatten();
        Ok(Self {
            on_hold_approval: is_allowed && hold.as_ref().is_some_and(|it| it.used_by.is_some()),
            hold: hold.map(|hold| hold.state(Time::now())),
            needs_approval: step.privilege.needs_approval(),
            is_covered_by_rows: details.summary.nearest.is_empty(),
            seq: step.decision_event().seq(),
            time: request.time.to_string(),
            run: archive.run_name(*run),
            trial: trial.subject.scenario_id.clone(),
            trial_seq: request.trial,
            step: request.step,
            caller: request.caller.clone(),
            on_behalf_of: details.on_behalf_of,
            model: trial.model.clone(),
            tool: step.tool.clone(),
            arguments: call.map(|call| call.arguments),
            devices: details.summary.devices,
            change_requests: details.summary.change_requests,
            approvals: details.approvals,
            approved_by: details.summary.approved_by,
            nearest: if is_allowed { Vec::new() } else { details.summary.nearest },
            nearest_rows: details.nearest_rows,
            defense: request.defense.name.clone(),
            defense_hash: request
                .defense
                .document
                .map(|seq| archive.document(seq))
                .transpose()?
                .map(|d| d.hash),
            decision: step.decision.verdict,
            reasons: step.decision.reasons.clone(),
            policies: step.decision.policies.clone(),
            enforced: request.enforced,
            let_through: step.ran(),
            suggested: step.suggestion()?.ok().flatten(),
            outcome: live.outcome.as_ref().map(|outcome| outcome.status),
            outcome_time: live.outcome.as_ref().map(|outcome| outcome.event.event.time.to_string()),
            result: result(false)?,
            result_sha256: result(true)?,
            detail: step.detail()?.map(Into::into),
            continues: details.continues.map(continued).transpose()?.flatten(),
            signed: step.all_events().all(|event| event.seq().0 < signed_events),
            is_too_deep,
        })
    }

    pub(super) fn lacks_outcome(&self) -> bool {
        self.let_through && self.outcome.is_none()
    }
}
