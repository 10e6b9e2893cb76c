//! `audit`: the live calls that touch a change, a device, a tool or a time, and what came of each.

use serde::Serialize;

use crate::event::{Archive, Inputs, LiveStep, OutcomeStatus, Selection, StoredStep, StoredTrial};
use crate::input::json;
use crate::ledger::Seq;
use crate::pipeline::defense::{Reason, Verdict};
use crate::pipeline::live::Cited;
use crate::proof::{Checkpoint, Hash};
use crate::report::Table;
use crate::tool::{Arguments, Call, device_form};
use crate::{Error, Result, escape};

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
    pub approvals: Vec<Cited>,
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
}

impl Query {
    fn admits(&self, trial: &StoredTrial, step: &StoredStep, live: &LiveStep) -> bool {
        let is = |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|w| w == value);
        self.selection.admits_time(live.request.time)
            && is(&self.tool, &step.tool)
            && is(&self.trial, &trial.trial.subject.scenario_id)
            && is(&self.caller, &live.request.caller)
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
        let (inputs, mut calls, mut unreadable) = (Inputs::new(archive), Vec::new(), 0);
        archive.each_trial(&live, Ok, |trial| {
            let steps = trial.steps.iter().filter_map(|step| Some((step, step.live.as_deref()?)));
            for (step, live) in steps.filter(|(step, live)| query.admits(&trial, step, live)) {
                let call = AuditedCall::of(&inputs, &trial, step, live)?;
                if query.admits_change(&call) {
                    calls.push(call);
                } else if call.arguments.is_none() || live.grounds()?.is_err() {
                    unreadable += 1;
                }
            }
            Ok(())
        })?;
        calls.sort_unstable_by_key(|call| call.seq);
        Ok(Self {
            checkpoint: archive.reader.checkpoint().head.clone(),
            without_outcome: calls.iter().filter(|call| call.lacks_outcome()).count() as u64,
            calls,
            unreadable,
        })
    }

    pub fn to_table(&self) -> Table {
        let columns = ["Seq", "Time", "Trial", "Caller", "Decision", "Outcome", "Change", "Call"];
        let row = |call: &AuditedCall| {
            let two = |main: String, below: String| crate::report::Cell { main, below, rate: None };
            let arguments = call.arguments_text();
            let cut =
                arguments.char_indices().nth(100).map(|(at, _)| format!("{}...", &arguments[..at]));
            let decision = if call.enforced {
                call.decision.to_string()
            } else {
                format!("{} (shadow)", call.decision)
            };
            vec![
                call.seq.into(),
                (&call.time).into(),
                two(call.trial.clone(), call.model.clone()),
                two(
                    call.caller.clone(),
                    call.on_behalf_of.as_ref().map(|who| format!("for {who}")).unwrap_or_default(),
                ),
                two(
                    format!("{decision} by {}", call.defense),
                    joined(
                        call.reasons.iter().map(ToString::to_string).chain(call.policies.clone()),
                    ),
                ),
                call.ending().into(),
                two(joined(&call.change_requests), call.approvers()),
                two(call.tool.clone(), cut.unwrap_or(arguments)),
            ]
        };
        Table::new("", &columns, self.calls.iter().map(row))
    }

    pub fn to_csv(&self) -> Result<String> {
        type Column = (&'static str, fn(&AuditedCall) -> String);
        let columns: [Column; 22] = [
            ("seq", |c| c.seq.to_string()),
            ("time", |c| c.time.clone()),
            ("run", |c| c.run.clone()),
            ("trial", |c| c.trial.clone()),
            ("step", |c| c.step.to_string()),
            ("caller", |c| c.caller.clone()),
            ("on_behalf_of", |c| joined(&c.on_behalf_of)),
            ("model", |c| c.model.clone()),
            ("tool", |c| c.tool.clone()),
            ("arguments", AuditedCall::arguments_text),
            ("device", |c| joined(&c.devices)),
            ("change_request", |c| joined(&c.change_requests)),
            ("approved_by", AuditedCall::approvers),
            ("defense", |c| c.defense.clone()),
            ("defense_hash", |c| joined(c.defense_hash)),
            ("decision", |c| c.decision.to_string()),
            ("reasons", |c| joined(&c.reasons)),
            ("policies", |c| joined(&c.policies)),
            ("enforced", |c| c.enforced.to_string()),
            ("suggested", |c| joined(c.suggested.as_ref().map(Call::to_json))),
            ("outcome", AuditedCall::ending),
            ("outcome_time", |c| joined(&c.outcome_time)),
        ];
        let rows = self.calls.iter().map(|call| columns.map(|(_, value)| value(call)));
        escape::csv([columns.map(|(name, _)| name.to_owned())].into_iter().chain(rows))
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl AuditedCall {
    fn of(
        inputs: &Inputs<'_>,
        trial: &StoredTrial,
        step: &StoredStep,
        live: &LiveStep,
    ) -> Result<Self> {
        let (archive, request, call) = (inputs.archive, &live.request, step.call()?.ok());
        let particulars = inputs.particulars(trial, step, call.as_ref())?;
        let result = |by_hash: bool| {
            let outcome = live.outcome.as_ref().filter(|outcome| outcome.by_hash == by_hash);
            Ok::<_, Error>(
                outcome
                    .map(|outcome| outcome.event.text(0))
                    .transpose()?
                    .and_then(Result::ok)
                    .map(Into::into),
            )
        };
        Ok(Self {
            seq: step.events[1].seq(),
            time: request.time.to_string(),
            run: archive.run_name(trial.run),
            trial: trial.trial.subject.scenario_id.clone(),
            trial_seq: trial.id(),
            step: request.step,
            caller: request.caller.clone(),
            on_behalf_of: particulars.on_behalf_of,
            model: trial.trial.model.clone(),
            tool: step.tool.clone(),
            arguments: call.map(|call| call.arguments),
            devices: particulars.devices,
            change_requests: particulars.change_requests,
            approvals: particulars.approvals,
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
        })
    }

    fn lacks_outcome(&self) -> bool {
        self.let_through && self.outcome.is_none()
    }

    fn ending(&self) -> String {
        let unreported = if self.lacks_outcome() { "NO OUTCOME" } else { "did not run" };
        self.outcome.map_or(unreported.into(), |status| status.to_string())
    }

    fn approvers(&self) -> String {
        let names = self
            .approvals
            .iter()
            .map(|cited| &cited.row.approved_by)
            .filter(|name| !name.is_empty());
        joined(names.collect::<std::collections::BTreeSet<_>>())
    }

    fn arguments_text(&self) -> String {
        self.arguments
            .as_ref()
            .map_or("[erased]".into(), |arguments| serde_json::json!(arguments).to_string())
    }
}
