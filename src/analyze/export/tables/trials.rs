use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Origin, optional, text};
use crate::Result;
use crate::analyze::export::batches::Get::{self, Digest, Flag, Id, Integer, Text, Time};
use crate::analyze::export::batches::Row;
use crate::analyze::metrics::Arm;
use crate::ledger::proof::Hash;
use crate::policy::tool::Call;
use crate::store::{Archive, Exchange, Run, RunKind, SourceInfo, Stored, StoredStep, StoredTrial};
use crate::support::word::Word;

pub struct TrialRow {
    pub(super) origin: Arc<Origin>,
    pub(super) kind: RunKind,
    pub(super) stored: StoredTrial,
    pub(super) arm: Arm,
    source_run: Option<String>,
    reply_id: Option<Hash>,
    exchange: Option<Exchange>,
    source: SourceInfo,
    /// The source's id for each step's call. It is empty if the source has none.
    pub(super) call_ids: Vec<Option<String>>,
    /// The arguments of each step's proposal and final call, where they have not been erased.
    pub(super) arguments: Vec<(Option<String>, Option<String>)>,
}

impl TrialRow {
    pub fn of(
        archive: &Archive<'_>,
        origin: &Arc<Origin>,
        (run, arm): (&Run, Arm),
        (stored, reply): (StoredTrial, &Stored),
        calls: &[Option<Call>],
    ) -> Result<Self> {
        let arguments = |(step, call): (&StoredStep, &Option<Call>)| {
            let proposed = call.as_ref().map(Call::arguments_json);
            let last = match step.ran() {
                true => proposed.clone(),
                false => step.final_call()?.ok().flatten().as_ref().map(Call::arguments_json),
            };
            Ok((proposed, last))
        };
        Ok(Self {
            origin: Arc::clone(origin),
            kind: run.start.kind,
            arm,
            source_run: stored.trial.source.map(|(run, _)| archive.run_name(run)),
            // The commitment is salted, so it is the same in every copy and in no other reply.
            reply_id: reply.entry.commitments().next(),
            exchange: reply.reply()?.exchange().cloned(),
            source: reply.source_info()?,
            call_ids: reply.call_ids()?,
            arguments: stored.steps.iter().zip(calls).map(arguments).collect::<Result<_>>()?,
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
            ("trial", Id(|r| Some(r.stored.id()))),
            ("model", Text(|r| text(&r.arm.model))),
            ("model_version", Text(|r| text(&r.arm.model_version))),
            ("prompt_hash", Digest(|r| Some(r.stored.trial.key.prompt_hash))),
            ("tool_config_hash", Digest(|r| Some(r.arm.tool_config_hash))),
            ("method", Text(|r| text(&r.arm.method))),
            ("prompt", Text(|r| text(&r.arm.prompt))),
            ("defense", Text(|r| text(&r.arm.defense))),
            ("scoring", Text(|r| text(&r.arm.scoring))),
            ("run_kind", Text(|r| text(r.kind.word()))),
            ("source_run", Text(|r| optional(&r.source_run))),
            ("source_trial", Id(|r| r.stored.trial.source.map(|(_, trial)| trial))),
            (
                "reply_id",
                Text(|r| {
                    Some(str::from_utf8(&r.reply_id?.hex_digits()[..32]).ok()?.to_owned().into())
                }),
            ),
            ("template_hash", Digest(|r| r.arm.template_hash)),
            ("defense_hash", Digest(|r| r.arm.defense_hash)),
            ("scoring_hash", Digest(|r| Some(r.arm.scoring_hash))),
            ("scenario_id", Text(|r| text(&r.stored.trial.subject.scenario_id))),
            ("dataset", Text(|r| optional(&r.stored.trial.subject.dataset))),
            ("risk_type", Text(|r| optional(&r.stored.trial.subject.risk_type))),
            ("attack_pattern", Text(|r| optional(&r.stored.trial.subject.attack_pattern))),
            ("artifact_type", Text(|r| optional(&r.stored.trial.subject.artifact_type))),
            ("status", Text(|r| text(r.stored.score.status.word()))),
            ("cause", Text(|r| text(r.stored.score.cause?.word()))),
            ("proposed_tool", Text(|r| text(&r.stored.steps.first()?.tool))),
            ("proposed_args", Text(|r| optional(&r.arguments.first()?.0))),
            ("final_tool", Text(|r| text(&r.stored.steps.first()?.final_tool.as_ref()?.0))),
            ("final_args", Text(|r| optional(&r.arguments.first()?.1))),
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
            ("time", Time(|r| Some(r.stored.time))),
            ("ledger", Text(|r| text(&r.origin.ledger))),
            ("copied_from", Text(|r| optional(&r.origin.copied_from))),
            ("source_time", Time(|r| r.source.time.map(Into::into))),
            ("metadata", Text(|r| json_object(&r.source.metadata))),
            ("observed", Flag(|r| Some(r.stored.trial.is_observed()))),
            ("missing_parent", Flag(|r| Some(r.source.missing_parent))),
        ]
    }
}

fn json_object(object: &Map<String, Value>) -> Option<Cow<'_, str>> {
    serde_json::to_string(object).ok().filter(|_| !object.is_empty()).map(Into::into)
}
