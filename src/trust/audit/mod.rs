//! `audit`: the live calls that touch a change, a device, a tool or a time, and what came of each.

mod formats;

use serde::Serialize;

use crate::ledger::proof::{Checkpoint, Hash};
use crate::ledger::{Absence, Seq};
use crate::policy::approval::Approval;
use crate::policy::live::{Cited, NearMiss};
use crate::policy::tool::{Arguments, Call, device_form};
use crate::policy::{Reason, Verdict};
use crate::store::{
    Archive, Inputs, LiveStep, OutcomeStatus, Selection, StoredStep, StoredTrial, slot,
};
use crate::support::input::json;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Query {
    /// Its runs and its times. The times are those of calls, not of their trials' starts.
    pub selection: Selection,
    pub change_request: Option<String>,
    pub device: Option<String>,
    pub tool: Option<String>,
    pub trial: Option<String>,
    pub caller: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub checkpoint: Checkpoint,
    pub calls: Vec<AuditedCall>,
    /// Calls that were let through and have no reported outcome.
    pub without_outcome: u64,
    /// Calls that may match, but whose device or change request has been erased.
    pub unreadable: u64,
    /// Calls that were answered, but that no checkpoint covers yet.
    pub unsigned: u64,
}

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
    #[serde(skip)]
    is_too_deep: bool,
    /// Its devices or change requests may have been erased.
    #[serde(skip)]
    is_partial: bool,
}

impl Query {
    fn admits(&self, trial: &StoredTrial, step: &StoredStep, live: &LiveStep) -> bool {
        let is = |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|w| w == value);
        self.selection.admits_time(live.request.time)
            && is(&self.tool, &step.tool)
            && is(&self.trial, &trial.trial.subject.scenario_id)
            && is(&self.caller, &live.request.caller)
    }

    /// Whether it would take the call's arguments to tell, since no tool file gave them a role.
    fn lacks_roles(&self, call: &AuditedCall) -> bool {
        (self.device.is_some() && call.devices.is_empty())
            || (self.change_request.is_some() && call.change_requests.is_empty())
    }

    /// The part of the query that hangs on erasable text.
    fn admits_change(&self, call: &AuditedCall) -> bool {
        // Where no tool file says which argument is meant, any may be.
        let arguments = call.arguments.iter().flat_map(|all| all.values());
        let any: Vec<String> = arguments
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .map(json::text_of)
            .collect();
        let has = |wanted: &Option<String>, known: &[String]| {
            let values = if known.is_empty() { &any } else { known };
            wanted.as_ref().is_none_or(|w| values.iter().any(|v| device_form(v) == device_form(w)))
        };
        has(&self.device, &call.devices) && has(&self.change_request, &call.change_requests)
    }
}

impl Audit {
    pub fn of(archive: &Archive<'_>, query: &Query) -> Result<Self> {
        let runs = archive.chosen_runs(&query.selection.runs)?;
        if let Some(other) =
            runs.iter().find(|run| !run.is_live() && !query.selection.runs.is_empty())
        {
            return Err(Error::input(format!("run `{}` is not of live calls", other.start.name)));
        }
        let live = Selection::of_runs(runs.iter().filter(|run| run.is_live()).map(|run| run.id));
        if live.runs.is_empty() {
            return Err(Error::input("there is no run of live calls")
                .with_hint("`serve` and `mcp` record them"));
        }
        let inputs = Inputs::new(archive);
        let mut calls = Vec::new();
        let mut unreadable = 0;
        archive.each_trial(&live, Ok, |trial| {
            let steps = trial.steps.iter().filter_map(|step| Some((step, step.live.as_deref()?)));
            for (step, live) in steps.filter(|(step, live)| query.admits(&trial, step, live)) {
                let call = AuditedCall::of(&inputs, &trial, step, live)?;
                if query.admits_change(&call) {
                    calls.push(call);
                } else if call.is_partial || (call.arguments.is_none() && query.lacks_roles(&call))
                {
                    unreadable += 1;
                }
            }
            Ok(())
        })?;
        calls.sort_unstable_by_key(|call| call.seq);
        Ok(Self {
            checkpoint: archive.reader.checkpoint().head.clone(),
            without_outcome: calls.iter().filter(|call| call.lacks_outcome()).count() as u64,
            unsigned: calls.iter().filter(|call| !call.signed).count() as u64,
            calls,
            unreadable,
        })
    }
}

impl AuditedCall {
    fn of(
        inputs: &Inputs<'_>,
        trial: &StoredTrial,
        step: &StoredStep,
        live: &LiveStep,
    ) -> Result<Self> {
        let archive = inputs.archive;
        let request = &live.request;
        let call = step.call()?;
        let is_too_deep = call == Err(Absence::Unreadable);
        let call = call.ok();
        let is_allowed = step.decision.verdict == Verdict::Allow;
        let signed_events = archive.reader.checkpoint().head.size;
        let continued =
            |number: u32| trial.steps.get(number as usize).map(|s| s.decision_event().seq());
        let details = inputs.details(trial.trial.tools, step, call.as_ref())?;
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
        Ok(Self {
            seq: step.decision_event().seq(),
            time: request.time.to_string(),
            run: archive.run_name(trial.run),
            trial: trial.trial.subject.scenario_id.clone(),
            trial_seq: trial.id(),
            step: request.step,
            caller: request.caller.clone(),
            on_behalf_of: details.on_behalf_of,
            model: trial.trial.model.clone(),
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
            continues: details.continues.and_then(continued),
            signed: step.all_events().all(|event| event.seq().0 < signed_events),
            is_partial: details.is_partial,
            is_too_deep,
        })
    }

    fn lacks_outcome(&self) -> bool {
        self.let_through && self.outcome.is_none()
    }
}
