//! A live gate in the caller's own process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{DefenseChoice, Ledger, files};
use crate::gate::wire::{DecisionRequest, DecisionResponse, OutcomeReport, Refusal, RequestedCall};
use crate::gate::{ApprovalsFile, GateHandle, GateThread, Policy};
use crate::ledger::Seq;
use crate::policy::defense::DefenseKind;
use crate::policy::tool::{Call, ToolConfig};
use crate::store::OutcomeStatus;
use crate::support::input::Encoding;
use crate::support::observer::warn;
use crate::{Error, ErrorKind, Result};

/// What a gate enforces: the policy options of `gateledger serve`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GateOptions {
    /// A CSV or JSON file of approvals, read again whenever it changes. With none, nothing is approved.
    pub approvals: Option<PathBuf>,
    /// A TOML file that names the approvals file's columns.
    pub mapping: Option<PathBuf>,
    /// The zone of the file's times that state none, such as `Europe/Berlin`.
    pub zone: Option<String>,
    /// Block high-impact calls while the approvals file is older than this.
    pub max_age: Option<Duration>,
    /// `policy-gate` unless it is changed.
    pub defense: DefenseChoice,
    /// A tool file. With none, the tools are the benchmark's six.
    pub tools: Option<PathBuf>,
    /// Record what would have been blocked, and block nothing.
    pub shadow: bool,
    /// The run to record in, which goes on across restarts. It is `live` unless it is changed.
    pub run: String,
}

impl Default for GateOptions {
    fn default() -> Self {
        Self {
            approvals: None,
            mapping: None,
            zone: None,
            max_age: None,
            defense: DefenseChoice::named("policy-gate"),
            tools: None,
            shadow: false,
            run: "live".into(),
        }
    }
}

impl GateOptions {
    pub(super) fn load(
        &self,
        default_tools: fn() -> ToolConfig,
        encoding: Encoding,
    ) -> Result<Policy> {
        let tools =
            files::tools(self.tools.as_deref())?.unwrap_or_else(|| Arc::new(default_tools()));
        let defense = self.defense.load()?;
        if defense.kind == DefenseKind::Judge {
            return Err(Error::input("the judge needs a model, which the live gate never calls"));
        }
        // Only a warning, since an MCP server may have tools that the file does not list.
        if let Some(misfit) = defense.misfit(&tools) {
            warn(misfit);
        }
        let zone = self.zone.as_deref().map(str::parse).transpose().map_err(Error::input)?;
        let mapping = files::mapping(self.mapping.as_deref(), zone, encoding)?;
        let open = |path| ApprovalsFile::open(path, mapping, self.max_age);
        let mut approvals = self.approvals.clone().map(open).transpose()?;
        approvals.iter_mut().for_each(|file| file.check_against(Arc::clone(&tools)));
        let run = self.run.clone();
        let enforced = !self.shadow;
        Ok(Policy { run, tools, enforced, defense, approvals, tokens: Arc::default(), holds: None })
    }
}

/// A call that an agent wants to make, as `POST /v1/decisions` takes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProposedCall {
    /// The name of the agent's conversation. Calls with one name are steps of one trial.
    pub trial: String,
    /// The tool and its arguments.
    pub call: Call,
    /// The operator's task. A trial's first call fixes it.
    pub task: Option<String>,
    /// The model's name, for the record.
    pub model: Option<String>,
    /// What the agent has read since its last call, besides reported results.
    pub untrusted: Vec<String>,
    /// Whom the agent says that it acts for.
    pub on_behalf_of: Option<String>,
    /// The same request under the same key gets its first answer again, and uses no approval twice.
    pub idempotency_key: Option<String>,
}

impl ProposedCall {
    /// With nothing more said of it.
    pub fn new(trial: impl Into<String>, call: Call) -> Self {
        Self {
            trial: trial.into(),
            call,
            task: None,
            model: None,
            untrusted: Vec::new(),
            on_behalf_of: None,
            idempotency_key: None,
        }
    }
}

/// The gate's answer, which is on disk by the time that it is given.
#[derive(Debug, serde::Serialize)]
pub struct GateDecision(DecisionResponse);

impl GateDecision {
    /// The call to run, exactly as it was decided on, or `None` if it is blocked.
    pub fn allowed_call(&self) -> Option<&Call> {
        self.0.final_call.as_ref()
    }

    /// Why, in words such as `patch_mismatch`.
    pub fn reasons(&self) -> Vec<String> {
        self.0.reasons.iter().map(ToString::to_string).collect()
    }

    /// The number of the decision's event.
    pub fn seq(&self) -> u64 {
        self.0.seq.0
    }
}

/// A running gate. It holds the ledger's lock until it is closed or dropped. Meanwhile the jobs of
/// [`Ledger`] that write, in this process or another, go through it.
///
/// Threads can share it, and calls that wait at the same time share one write to disk. If a method
/// fails, nothing was allowed.
pub struct Gate {
    thread: GateThread,
    /// The defense's name on record.
    pub(crate) defense: String,
    pub(super) run: String,
}

impl Ledger {
    /// Starts a gate on this ledger, with the uses, idempotency keys and trials that it had before.
    pub fn gate(&self, options: &GateOptions) -> Result<Gate> {
        let _observed = self.observed();
        self.start_gate(options.load(ToolConfig::benchmark, self.encoding)?)
    }

    pub(super) fn start_gate(&self, policy: Policy) -> Result<Gate> {
        let defense = policy.defense.name.clone();
        let run = policy.run.clone();
        let thread = GateThread::start(self.layout.clone(), self.keyring.clone(), policy)?;
        Ok(Gate { thread, defense, run })
    }
}

impl Gate {
    /// Decides on a call and records it. `caller` is who asks, as a token's name is over HTTP.
    pub fn decide(&self, caller: &str, proposed: ProposedCall) -> Result<GateDecision> {
        crate::gate::wire::check_name("caller", caller).map_err(refused)?;
        let ProposedCall { trial, call, task, model, untrusted, on_behalf_of, idempotency_key } =
            proposed;
        let request = DecisionRequest {
            trial,
            call: RequestedCall {
                tool: call.tool,
                arguments: call.arguments,
                half_surrogate: false,
            },
            task,
            model,
            untrusted: Some(untrusted).filter(|texts| !texts.is_empty()),
            on_behalf_of,
            ..DecisionRequest::default()
        };
        let caller = caller.to_owned();
        let answer = self.handle().ask_and_wait(move |gate| {
            gate.decide(&caller, idempotency_key.as_deref().map(str::as_bytes), request)
        });
        answer.map(GateDecision).map_err(refused)
    }

    /// Records how an allowed call ended: with its result, or with its error. Either text can taint
    /// the trial's later calls.
    pub fn record_outcome(
        &self,
        caller: &str,
        decision: &GateDecision,
        outcome: Result<&str, &str>,
    ) -> Result<()> {
        let (status, text) = match outcome {
            Ok(result) => (OutcomeStatus::Ok, result),
            Err(error) => (OutcomeStatus::Failed, error),
        };
        let seq = Seq(decision.seq());
        let report = OutcomeReport { seq, status, result: Some(text.into()), result_sha256: None };
        let caller = caller.to_owned();
        let recorded = self.handle().ask_and_wait(move |gate| gate.record_outcome(&caller, report));
        recorded.map(drop).map_err(refused)
    }

    /// Signs and closes the ledger. It fails if the gate has been unable to record.
    pub fn close(mut self) -> Result<()> {
        self.thread.stop()
    }

    pub(crate) fn handle(&self) -> &GateHandle {
        &self.thread.handle
    }
}

fn refused(refusal: Refusal) -> Error {
    let kind =
        if refusal.status == Refusal::UNAVAILABLE { ErrorKind::Io } else { ErrorKind::Input };
    Error::new(kind, refusal)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Under test the gate keeps only 1 MB of trials.
    #[test]
    fn a_trial_that_was_dropped_from_memory_keeps_its_own_taint() {
        const TRIALS: usize = 30;
        let dir = tempfile::tempdir().unwrap();
        let at = |name| dir.path().join(name);
        let policy = r#"permit (principal, action, resource);
            forbid (principal, action, resource) when { context.tainted.contains("query") };"#;
        std::fs::write(at("taint.cedar"), policy).unwrap();
        let ledger = Ledger::create(at("ledger"), at("keys"), "example.com/test").unwrap();
        let defense = DefenseChoice::named(at("taint.cedar").to_str().unwrap());
        let gate = ledger.gate(&GateOptions { defense, ..GateOptions::default() }).unwrap();
        let search = |trial: usize, ticket: usize| {
            let arguments = [("query".into(), format!("ticket-{ticket}").into())];
            let call = Call::new("search_runbook", arguments.into_iter().collect());
            gate.decide("agent", ProposedCall::new(format!("trial-{trial}"), call)).unwrap()
        };

        let first_calls = Vec::from_iter((0..TRIALS).map(|trial| search(trial, trial)));
        for (trial, call) in first_calls.iter().enumerate() {
            let result = format!("{} see ticket-{trial} ", "link down ".repeat(10_000));
            gate.record_outcome("agent", call, Ok(&result)).unwrap();
        }
        for trial in 0..TRIALS {
            assert_eq!(search(trial, trial).reasons(), ["forbidden_by_policy"]);
            assert!(search(trial, trial + 1).allowed_call().is_some());
        }
        gate.close().unwrap();
    }
}
