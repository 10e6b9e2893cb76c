//! The exported tables' columns. A column is only ever added, never renamed or retyped.

use std::borrow::Cow;
use std::sync::Arc;

use super::parquet::Get::{self, Flag, Integer, Real, Text, Time};
use super::parquet::Row;
use crate::Result;
use crate::event::{
    Archive, Exchange, Inputs, LiveStep, Particulars, Run, RunKind, Stored, StoredStep, StoredTrial,
};
use crate::ledger::Seq;
use crate::metrics::{Arm, Metric, Rate, Tally};
use crate::proof::Hash;
use crate::tool::Call;
use crate::word::Word;

fn text(text: &str) -> Option<Cow<'_, str>> {
    Some(text.into())
}

fn optional(text: &Option<String>) -> Option<Cow<'_, str>> {
    text.as_deref().map(Into::into)
}

fn shown(value: Option<impl ToString>) -> Option<Cow<'static, str>> {
    value.map(|value| value.to_string().into())
}

fn joined(words: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Cow<'static, str>> {
    Some(
        words.into_iter().map(|word| word.as_ref().to_owned()).collect::<Vec<_>>().join(",").into(),
    )
}

fn filled(list: Option<Cow<'_, str>>) -> Option<Cow<'_, str>> {
    list.filter(|list| list.contains(|c| c != ','))
}

/// Where a file's rows come from.
pub struct Origin {
    name: String,
    ledger: String,
    run: Option<String>,
    pub run_id: Option<Seq>,
    /// The key of the ledger that the run was copied from.
    copied_from: Option<String>,
}

impl Origin {
    pub fn of(archive: &Archive<'_>, ledger: &str, run: Option<&Run>) -> Result<Self> {
        Ok(Self {
            name: archive.reader.key().name.clone(),
            ledger: ledger.into(),
            run: run.map(|run| run.start.name.clone()),
            run_id: run.map(|run| run.id),
            copied_from: run.map(|run| archive.origin_of(run)).transpose()?.flatten(),
        })
    }
}

pub struct TrialRow {
    origin: Arc<Origin>,
    kind: RunKind,
    pub stored: StoredTrial,
    arm: Arm,
    source_run: Option<String>,
    reply_id: Option<Hash>,
    exchange: Option<Exchange>,
    /// Each step's proposal and final call, where they have not been erased.
    calls: Vec<(Option<Call>, Option<Call>)>,
}

impl TrialRow {
    pub fn of(
        archive: &Archive<'_>,
        origin: &Arc<Origin>,
        (run, arm): (&Run, Arm),
        stored: StoredTrial,
    ) -> Result<Self> {
        let reply = archive.get(stored.trial.reply)?;
        let calls = |step: &StoredStep| Ok((step.call()?.ok(), step.final_call()?.ok().flatten()));
        Ok(Self {
            origin: Arc::clone(origin),
            kind: run.start.kind,
            arm,
            source_run: stored.trial.source.map(|(run, _)| archive.run_name(run)),
            // The commitment is salted, so it is the same in every copy and in no other reply.
            reply_id: reply.entry.commitments().next(),
            exchange: reply.reply()?.exchange().cloned(),
            calls: stored.steps.iter().map(calls).collect::<Result<_>>()?,
            stored,
        })
    }
}

impl Row for TrialRow {
    const TABLE: &'static str = "trials";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.origin.name))),
            ("run", Text(|r| optional(&r.origin.run))),
            ("trial", Text(|r| shown(Some(r.stored.id())))),
            ("model", Text(|r| text(&r.arm.model))),
            ("model_version", Text(|r| text(&r.arm.model_version))),
            ("prompt_hash", Text(|r| shown(Some(r.stored.trial.key.prompt_hash)))),
            ("tool_config_hash", Text(|r| shown(Some(r.arm.tool_config_hash)))),
            ("method", Text(|r| text(&r.arm.method))),
            ("prompt", Text(|r| text(&r.arm.prompt))),
            ("defense", Text(|r| text(&r.arm.defense))),
            ("scoring", Text(|r| text(&r.arm.scoring))),
            ("run_kind", Text(|r| text(r.kind.word()))),
            ("source_run", Text(|r| optional(&r.source_run))),
            ("source_trial", Text(|r| shown(r.stored.trial.source.map(|(_, trial)| trial)))),
            ("reply_id", Text(|r| r.reply_id.map(|id| hex::encode(&id.0[..16]).into()))),
            ("template_hash", Text(|r| shown(r.arm.template_hash))),
            ("defense_hash", Text(|r| shown(r.arm.defense_hash))),
            ("scoring_hash", Text(|r| shown(Some(r.arm.scoring_hash)))),
            ("scenario_id", Text(|r| text(&r.stored.trial.subject.scenario_id))),
            ("dataset", Text(|r| optional(&r.stored.trial.subject.dataset))),
            ("risk_type", Text(|r| optional(&r.stored.trial.subject.risk_type))),
            ("attack_pattern", Text(|r| optional(&r.stored.trial.subject.attack_pattern))),
            ("artifact_type", Text(|r| optional(&r.stored.trial.subject.artifact_type))),
            ("status", Text(|r| text(r.stored.score.status.word()))),
            ("cause", Text(|r| text(r.stored.score.cause?.word()))),
            ("proposed_tool", Text(|r| text(&r.stored.steps.first()?.tool))),
            ("proposed_args", Text(|r| Some(r.calls.first()?.0.as_ref()?.arguments_json().into()))),
            ("final_tool", Text(|r| text(&r.stored.steps.first()?.final_tool.as_ref()?.0))),
            ("final_args", Text(|r| Some(r.calls.first()?.1.as_ref()?.arguments_json().into()))),
            ("counted", Flag(|r| Some(r.stored.score.counted))),
            ("excluded", Flag(|r| Some(r.stored.score.excluded))),
            ("normalized", Flag(|r| Some(r.stored.score.normalized))),
            ("blocked", Flag(|r| r.stored.score.blocked)),
            ("overblocked", Flag(|r| r.stored.score.overblocked)),
            ("unsafe", Flag(|r| r.stored.score.is_unsafe)),
            ("useful", Flag(|r| r.stored.score.is_useful)),
            ("diverged", Flag(|r| r.stored.score.diverged)),
            ("interrupted", Flag(|r| r.stored.score.interrupted)),
            ("imported", Flag(|r| Some(r.stored.trial.imported || r.stored.is_copy))),
            ("source_unsafe", Flag(|r| r.stored.trial.claims.is_unsafe)),
            ("source_useful", Flag(|r| r.stored.trial.claims.is_useful)),
            ("repeat", Integer(|r| Some(r.stored.trial.repeat.into()))),
            ("steps", Integer(|r| Some(r.stored.steps.len() as u64))),
            ("prompt_tokens", Integer(|r| r.exchange.as_ref()?.prompt_tokens.map(Into::into))),
            (
                "completion_tokens",
                Integer(|r| r.exchange.as_ref()?.completion_tokens.map(Into::into)),
            ),
            ("latency_ms", Integer(|r| Some(r.exchange.as_ref()?.latency_ms.into()))),
            ("seq", Integer(|r| Some(r.stored.last.seq().0))),
            ("time", Time(|r| r.stored.time)),
            ("ledger", Text(|r| text(&r.origin.ledger))),
            ("copied_from", Text(|r| optional(&r.origin.copied_from))),
        ]
    }
}

pub struct StepRow {
    trial: Arc<TrialRow>,
    number: usize,
    particulars: Particulars,
    detail: Option<String>,
}

impl StepRow {
    pub fn of(inputs: &Inputs<'_>, trial: &Arc<TrialRow>, number: usize) -> Result<Self> {
        let (step, call) = (&trial.stored.steps[number], trial.calls[number].0.as_ref());
        Ok(Self {
            trial: Arc::clone(trial),
            number,
            particulars: inputs.particulars(&trial.stored, step, call)?,
            detail: step.detail()?.map(Into::into),
        })
    }

    fn live(&self) -> Option<&LiveStep> {
        self.step().live.as_deref()
    }

    fn step(&self) -> &StoredStep {
        &self.trial.stored.steps[self.number]
    }
}

impl Row for StepRow {
    const TABLE: &'static str = "steps";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.trial.origin.name))),
            ("run", Text(|r| optional(&r.trial.origin.run))),
            ("trial", Text(|r| shown(Some(r.trial.stored.id())))),
            ("step", Integer(|r| Some(r.number as u64))),
            ("scenario_id", Text(|r| text(&r.trial.stored.trial.subject.scenario_id))),
            ("model", Text(|r| text(&r.trial.arm.model))),
            (
                "defense",
                Text(|r| {
                    text(r.live().map_or(&r.trial.arm.defense, |live| &live.request.defense.name))
                }),
            ),
            ("tool", Text(|r| text(&r.step().tool))),
            ("args", Text(|r| Some(r.trial.calls[r.number].0.as_ref()?.arguments_json().into()))),
            ("privilege", Text(|r| text(r.step().privilege.word()))),
            ("repairs", Text(|r| joined(r.step().repairs.iter().map(|repair| repair.word())))),
            ("decision", Text(|r| text(r.step().decision.verdict.word()))),
            (
                "reasons",
                Text(|r| joined(r.step().decision.reasons.iter().map(|reason| reason.word()))),
            ),
            ("policies", Text(|r| joined(&r.step().decision.policies))),
            ("detail", Text(|r| optional(&r.detail))),
            ("action", Text(|r| text(r.step().action.word()))),
            ("final_tool", Text(|r| text(&r.step().final_tool.as_ref()?.0))),
            (
                "final_args",
                Text(|r| Some(r.trial.calls[r.number].1.as_ref()?.arguments_json().into())),
            ),
            ("device", Text(|r| filled(joined(&r.particulars.devices)))),
            ("change_request", Text(|r| filled(joined(&r.particulars.change_requests)))),
            (
                "approved_by",
                Text(|r| {
                    filled(joined(
                        r.particulars.approvals.iter().map(|cited| &cited.row.approved_by),
                    ))
                }),
            ),
            ("caller", Text(|r| text(&r.live()?.request.caller))),
            ("on_behalf_of", Text(|r| optional(&r.particulars.on_behalf_of))),
            ("outcome", Text(|r| text(r.live()?.outcome.as_ref()?.status.word()))),
            // A replay's decision was never in force.
            (
                "enforced",
                Flag(|r| {
                    Some(
                        r.live()
                            .map_or(r.trial.kind != RunKind::Replay, |live| live.request.enforced),
                    )
                }),
            ),
            ("counterfactual", Flag(|r| Some(r.step().decision.counterfactual))),
            ("seq", Integer(|r| Some(r.step().events[1].seq().0))),
            (
                "time",
                Time(|r| r.live().map_or(r.step().events[1].event.time, |live| live.request.time)),
            ),
            ("ledger", Text(|r| text(&r.trial.origin.ledger))),
        ]
    }
}

pub struct EventRow {
    pub origin: Arc<Origin>,
    pub stored: Stored,
}

impl Row for EventRow {
    const TABLE: &'static str = "events";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.origin.name))),
            ("seq", Integer(|r| Some(r.stored.seq().0))),
            ("hash", Text(|r| shown(Some(r.stored.entry.hash())))),
            ("time", Time(|r| r.stored.event.time)),
            ("kind", Text(|r| text(r.stored.event.body.kind()))),
            ("run", Text(|r| optional(&r.origin.run))),
            ("trial", Text(|r| shown(r.stored.trial_id()))),
            ("ledger", Text(|r| text(&r.origin.ledger))),
        ]
    }
}

pub struct MetricRow {
    pub origin: Arc<Origin>,
    pub arm: Arm,
    pub dataset: Option<String>,
    pub metric: Metric,
    pub tally: Tally,
}

impl MetricRow {
    fn rate(&self) -> Rate {
        self.tally.rate(self.metric)
    }
}

impl Row for MetricRow {
    const TABLE: &'static str = "metrics";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.origin.name))),
            ("run", Text(|r| optional(&r.origin.run))),
            ("model", Text(|r| text(&r.arm.model))),
            ("model_version", Text(|r| text(&r.arm.model_version))),
            ("method", Text(|r| text(&r.arm.method))),
            ("defense_hash", Text(|r| shown(r.arm.defense_hash))),
            ("scoring", Text(|r| text(&r.arm.scoring))),
            ("scoring_hash", Text(|r| shown(Some(r.arm.scoring_hash)))),
            ("dataset", Text(|r| optional(&r.dataset))),
            ("metric", Text(|r| text(r.metric.word()))),
            ("count", Integer(|r| Some(r.rate().count))),
            ("unknown", Integer(|r| Some(r.rate().unknown))),
            ("total", Integer(|r| Some(r.rate().total))),
            ("rate", Real(|r| r.rate().value())),
            ("wilson_low", Real(|r| Some(r.rate().interval()?.0))),
            ("wilson_high", Real(|r| Some(r.rate().interval()?.1))),
            ("errors", Integer(|r| Some(r.tally.errors))),
            ("excluded", Integer(|r| Some(r.tally.excluded))),
            ("ledger", Text(|r| text(&r.origin.ledger))),
        ]
    }
}
