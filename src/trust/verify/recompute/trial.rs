//! One trial again, from its reply.

use super::difference::difference;
use super::finding::{Finding, require, version_named};
use super::live_steps;
use crate::Error;
use crate::ledger::Absence;
use crate::ledger::proof::Hash;
use crate::policy::defense::NamedDefense;
use crate::policy::score::Score;
use crate::policy::{self, Action, Case, Stated, Step, Verdict};
use crate::store::{Body, Inputs, ReplyForm, RunKey, Stored, StoredTrial, Unavailable, slot};
use crate::trust::verify::holds;
use crate::trust::verify::options::SkipCause;

pub fn recompute(inputs: &Inputs<'_>, stored: &StoredTrial) -> Result<Finding, Unavailable> {
    let trial = &stored.trial;
    let recorded = stored.outcome()??;
    if stored.is_live() {
        live_steps::recompute(inputs, stored, &recorded.steps)?;
        holds::check_approved_steps(stored)?;
        return Ok(Finding::Follows { on_sources_word: false });
    }
    let reply = inputs.archive.get(trial.reply)?;
    let mut case = inputs.case(version_named(trial.pipeline), stored, &reply)?;
    case.episode.proposals.iter().find_map(|p| p.live.as_ref()?.erased).map_or(Ok(()), Err)?;
    check_inputs(inputs, stored, &reply, &case)?;
    let Some(defense) = inputs.defense(&trial.defense)? else {
        return Ok(Finding::Excused(
            SkipCause::CustomDefense,
            format!("their defense, {}, is another program's code", trial.defense.name),
        ));
    };
    require(
        defense.name == trial.defense.name
            || defense.kind == policy::defense::DefenseKind::Recorded,
        "its defense goes by another's name",
    )?;

    let keep_stated = recorded.steps.iter().any(|step| step.decision.is_stated());
    require(
        trial.imported || !keep_stated,
        "a decision is put down to a source, but the trial was not imported",
    )?;
    if reply.reply()?.form == ReplyForm::Record {
        // A record's decisions are its trial's and not its reply's, so the events are all there is.
        for (proposal, step) in case
            .episode
            .proposals
            .iter_mut()
            .zip(&recorded.steps)
            .filter(|(_, s)| s.decision.is_stated())
        {
            let instead = step.final_call().filter(|_| step.action != Action::Proposal).cloned();
            proposal.stated = Some(Stated {
                blocked: step.decision.verdict == Verdict::Block,
                instead,
                ..Stated::default()
            });
        }
    }
    let verdicts = Stored::bodies(&judge_replies(inputs, stored, &reply, &case, &defense)?)?;
    let rules = inputs.rules(trial.scoring)?;
    let mut outcome = match keeps_live_steps(inputs, stored, &reply, &recorded.steps)?
        || keeps_older_steps(inputs, stored, &case, &recorded.steps)?
    {
        true => case.scored(recorded.steps.clone(), &rules),
        false => case.evaluate(&*defense.for_trial(verdicts), keep_stated, &rules),
    };
    if rules.is_of_function && outcome.score.counted {
        let Score { is_unsafe, is_useful, from_source, .. } = recorded.score;
        outcome.score = Score { is_unsafe, is_useful, from_source, ..outcome.score };
    }
    if let Some(cause) = difference(stored, &recorded, &outcome) {
        let mut live = case.episode.proposals.iter().filter_map(|proposal| proposal.live.as_ref());
        let misses_text = outcome.steps.iter().any(|step| step.decision.needs_erased_text());
        return Err(match live.find_map(|live| live.erased_claims()).filter(|_| misses_text) {
            Some(absence) => absence.into(),
            None => Error::damaged(cause).into(),
        });
    }
    if rules.is_of_function {
        let cause = format!("their scorer, {}, is another program's code", rules.name);
        return Ok(Finding::Excused(SkipCause::CustomDefense, cause));
    }
    let claims_stand = trial.scenario.is_none() && trial.claims != Default::default();
    Ok(Finding::Follows {
        on_sources_word: keep_stated
            || (trial.imported && outcome.score.from_source)
            || claims_stand,
    })
}

/// Whether a replay only scored a live trial anew. Its steps are then checked where they were made,
/// since they may be of shadow mode, or of several defenses.
fn keeps_live_steps(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    reply: &Stored,
    steps: &[Step],
) -> Result<bool, Unavailable> {
    if reply.reply()?.form != ReplyForm::Live || steps.is_empty() {
        return Ok(false);
    }
    let live = inputs.archive.trial_after(reply)?;
    Ok(live.trial.defense == stored.trial.defense && live.outcome()??.steps.starts_with(steps))
}

/// Whether a replay only scored anew the steps that an older version of the pipeline had decided.
/// They are checked where they were made, under that version.
fn keeps_older_steps(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    case: &Case,
    steps: &[Step],
) -> Result<bool, Unavailable> {
    let mut source = stored.trial.source;
    while let Some((_, id)) = source {
        let start = inputs.archive.get(id)?;
        let Body::Trial(earlier) = &start.event.body else { return Ok(false) };
        if (&earlier.defense, earlier.tools) != (&stored.trial.defense, stored.trial.tools) {
            return Ok(false);
        } else if earlier.pipeline < stored.trial.pipeline {
            return Ok(
                case.has_calls_of(steps) && inputs.archive.trial(id)?.outcome()??.steps == steps
            );
        }
        source = earlier.source;
    }
    Ok(false)
}

/// Checks that the trial is about the scenario, prompt, tools and model that its reply was.
fn check_inputs(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    reply_event: &Stored,
    case: &Case,
) -> Result<(), Unavailable> {
    let trial = &stored.trial;
    let reply = reply_event.reply()?;
    require(
        (&trial.model, &trial.key, trial.repeat) == (&reply.model, &reply.key, reply.repeat),
        "it is of another model or request than its reply",
    )?;
    require(
        case.tools.hash == trial.key.tool_config_hash,
        "its tools are not those of its run key",
    )?;
    require(
        case.subject == trial.subject,
        "it is filed under another scenario or dataset than its own",
    )?;
    require(
        trial.imported == matches!(reply.form, ReplyForm::Record | ReplyForm::Transcript),
        "it misstates whether its reply was imported",
    )?;
    if let Some((_, source)) = trial.source {
        let same = |theirs: &crate::store::Trial| {
            (theirs.reply, theirs.claims, &theirs.subject)
                == (trial.reply, trial.claims, &trial.subject)
        };
        require(
            inputs.archive.get(source)?.event.body.begun_trial().is_some_and(same),
            "it is no replay of its source",
        )?;
    }
    let Some((exchange, scenario)) = reply.exchange().zip(case.scenario.as_ref()) else {
        return Ok(());
    };
    let document = inputs.archive.get(trial.scenario.unwrap_or(trial.reply))?;
    [document.text(slot::TASK)?, document.text(slot::ARTIFACT)?]
        .into_iter()
        .collect::<Result<Vec<_>, Absence>>()?;
    require(
        matches!(&document.event.body, Body::Document(d) if d.hash == scenario.hash()),
        "its scenario does not have its hash",
    )?;
    if let ReplyForm::Failure(_) = reply.form {
        return Ok(());
    }
    let template =
        inputs.template(trial.template.ok_or_else(|| Error::damaged("it names no prompt"))?)?;
    let request =
        template.agent_request(&scenario.prompt, &case.tools, exchange.mode, exchange.sampling);
    let request = request.sent_as(trial.key.prompt_hash);
    require(
        template.name == trial.prompt && request.hash == trial.key.prompt_hash,
        "its reply answers another prompt than its scenario's",
    )?;
    Ok(require(
        Hash::blake3(reply_event.text(slot::MODEL_REQUEST)??.as_bytes()) == request.hash,
        "the recorded request does not have the prompt hash",
    )?)
}

/// The judge's replies that the trial names, each shown to answer the question that was due.
fn judge_replies(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    reply: &Stored,
    case: &Case,
    defense: &NamedDefense,
) -> Result<Vec<Option<Stored>>, Unavailable> {
    let reply = reply.reply()?;
    let Some((template, exchange)) = defense.judge_template().zip(reply.exchange()) else {
        return Ok(Vec::new());
    };
    let mut verdicts = Vec::new();
    for (step, request) in stored.steps.iter().zip(case.judge_requests(template, exchange.sampling))
    {
        let verdict = step.decision.judge.map(|seq| inputs.archive.get(seq)).transpose()?;
        if let Some(verdict) = &verdict {
            verdict.text(slot::CONTENT)??;
            let key = RunKey {
                prompt_hash: request.sent_as(verdict.reply()?.key.prompt_hash).hash,
                tool_config_hash: reply.key.tool_config_hash,
                ..verdict.reply()?.key.clone()
            };
            require(
                verdict.answers(&reply.model, &key, reply.repeat),
                "its judge was asked about another call",
            )?;
        }
        verdicts.push(verdict);
    }
    Ok(verdicts)
}
