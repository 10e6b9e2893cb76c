use std::borrow::Cow;
use std::sync::Arc;

use super::{TrialRow, optional, text};
use crate::Result;
use crate::analyze::export::batches::Get::{self, Flag, Id, Integer, Text, Time};
use crate::analyze::export::batches::Row;
use crate::policy::tool::Call;
use crate::store::{CallDetails, Inputs, LiveStep, RunKind, StoredStep, TrialTexts};
use crate::support::word::Word;

pub struct StepRow {
    trial: Arc<TrialRow>,
    number: usize,
    details: CallDetails,
    detail: Option<String>,
    origins: Option<String>,
}

impl StepRow {
    pub fn of(
        inputs: &Inputs<'_>,
        (trial, texts): (&Arc<TrialRow>, &TrialTexts),
        number: usize,
        call: Option<&Call>,
    ) -> Result<Self> {
        let step = &trial.stored.steps[number];
        Ok(Self {
            trial: Arc::clone(trial),
            number,
            details: inputs.details(trial.stored.trial.tools, step, call)?,
            detail: step.detail()?.map(Into::into),
            origins: call.map(|call| texts.provenance(number, call).to_json()),
        })
    }

    /// A replay's decision was never in force, and an observed call came before no gate.
    fn was_enforced(&self) -> bool {
        match self.live() {
            Some(live) => live.request.enforced,
            None => self.trial.kind != RunKind::Replay && !self.trial.stored.trial.is_observed(),
        }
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
            ("trial", Id(|r| Some(r.trial.stored.id()))),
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
            ("args", Text(|r| optional(&r.trial.arguments[r.number].0))),
            ("privilege", Text(|r| text(r.step().privilege.word()))),
            ("repairs", Text(|r| joined(r.step().repairs.iter().map(|repair| repair.word())))),
            ("decision", Text(|r| text(r.step().decision.verdict.word()))),
            (
                "reasons",
                Text(|r| joined(r.step().decision.reasons.iter().map(|reason| reason.word()))),
            ),
            ("policies", Text(|r| joined(r.step().decision.policies.iter().map(String::as_str)))),
            ("detail", Text(|r| optional(&r.detail))),
            ("action", Text(|r| text(r.step().action.word()))),
            ("final_tool", Text(|r| text(&r.step().final_tool.as_ref()?.0))),
            ("final_args", Text(|r| optional(&r.trial.arguments[r.number].1))),
            (
                "device",
                Text(|r| filled(joined(r.details.summary.devices.iter().map(String::as_str)))),
            ),
            (
                "change_request",
                Text(|r| {
                    filled(joined(r.details.summary.change_requests.iter().map(String::as_str)))
                }),
            ),
            (
                "approved_by",
                Text(|r| filled(joined(r.details.summary.approved_by.iter().map(String::as_str)))),
            ),
            ("caller", Text(|r| text(&r.live()?.request.caller))),
            ("on_behalf_of", Text(|r| optional(&r.details.on_behalf_of))),
            ("outcome", Text(|r| text(r.live()?.outcome.as_ref()?.status.word()))),
            ("enforced", Flag(|r| Some(r.was_enforced()))),
            ("counterfactual", Flag(|r| Some(r.step().decision.counterfactual))),
            ("seq", Integer(|r| Some(r.step().decision_event().seq().0))),
            (
                "time",
                Time(|r| {
                    let recorded = r.step().decision_event().event.time;
                    Some(r.live().map_or(recorded, |live| live.request.time))
                }),
            ),
            ("ledger", Text(|r| text(&r.trial.origin.ledger))),
            ("call_id", Text(|r| optional(r.trial.call_ids.get(r.number)?))),
            ("observed", Flag(|r| Some(r.trial.stored.trial.is_observed()))),
            ("origins", Text(|r| optional(&r.origins))),
        ]
    }
}

fn joined<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Cow<'a, str>> {
    let mut words = words.into_iter();
    let mut all = Cow::from(words.next().unwrap_or_default());
    words.for_each(|word| all.to_mut().extend([",", word]));
    Some(all)
}

fn filled(list: Option<Cow<'_, str>>) -> Option<Cow<'_, str>> {
    list.filter(|list| list.contains(|c| c != ','))
}
