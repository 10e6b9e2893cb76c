//! Parsing, deciding and scoring every trial again from its recorded inputs.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use crate::event::{
    Archive, Body, Inputs, ReplyForm, RunKey, RunKind, Selection, Stored, StoredStep, StoredTrial,
    Unavailable, name_in_clear,
};
use crate::ledger::{Absence, Findings, Seq};
use crate::pipeline::defense::{NamedDefense, Verdict};
use crate::pipeline::{self, Action, Case, Outcome, Stated, Step};
use crate::progress::Progress;
use crate::proof::Hash;
use crate::word::words;
use crate::{Error, Result};

words! {
    /// A reason why a trial cannot be recomputed, which a verifier may choose to accept.
    pub enum Excuse {
        Withheld = "withheld",
        OtherVersion = "other-version",
        CustomDefense = "custom-defense",
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Recomputed {
    /// Trials whose decisions and score follow from the reply.
    pub recomputed: u64,
    /// Trials that agree too, but in which a decision or the verdict is an imported file's word.
    pub imported: u64,
    /// Trials with a text that was redacted or withheld.
    pub withheld: u64,
    pub other_version: u64,
    pub custom_defense: u64,
    pub differing: u64,
}

enum Finding {
    Follows { on_sources_word: bool },
    Excused(Excuse, String),
    Differs(String),
}

pub fn check(
    archive: &Archive<'_>,
    accept: &[Excuse],
    findings: &mut Findings,
) -> Result<Recomputed> {
    let (inputs, progress) = (Inputs::new(archive), Progress::new("trials recomputed", None));
    let (mut counts, mut excused) = (Recomputed::default(), BTreeMap::<_, (Seq, u64)>::new());
    let work = |trial: StoredTrial| {
        Ok((trial.id(), finding(&inputs, &trial)?, trial.trial.subject.scenario_id))
    };
    archive.each_trial_among(
        &Selection::default(),
        |_| true,
        work,
        |(id, finding, scenario)| {
            *match finding {
                Finding::Follows { on_sources_word: false } => &mut counts.recomputed,
                Finding::Follows { on_sources_word: true } => &mut counts.imported,
                Finding::Differs(cause) => {
                    findings.problem(format!("trial {id} ({scenario}): {cause}"));
                    &mut counts.differing
                }
                Finding::Excused(excuse, cause) => {
                    excused.entry((excuse, cause)).or_insert((id, 0)).1 += 1;
                    match excuse {
                        Excuse::Withheld => &mut counts.withheld,
                        Excuse::OtherVersion => &mut counts.other_version,
                        Excuse::CustomDefense => &mut counts.custom_defense,
                    }
                }
            } += 1;
            progress.advance(1);
            Ok(())
        },
    )?;
    let stress_runs: Vec<Seq> = archive
        .runs
        .values()
        .filter(|run| run.start.kind == RunKind::Stress)
        .map(|run| run.id)
        .collect();
    for stored in archive.events_of(&stress_runs) {
        let stored = stored?;
        match check_stress_case(&inputs, &stored) {
            Ok(()) => {}
            Err(Unavailable::Failed(error)) => drop(findings.attempt(Err::<(), _>(error))?),
            Err(Unavailable::Erased(absence)) => {
                excused
                    .entry((Excuse::Withheld, format!("a text of these stress cases is {absence}")))
                    .or_insert((stored.seq(), 0))
                    .1 += 1;
            }
        }
    }
    for ((excuse, cause), (first, count)) in excused {
        let message =
            format!("{count} trials, from trial {first} on, cannot be recomputed: {cause}");
        if accept.contains(&excuse) {
            findings.note(message)
        } else {
            findings.problem(format!("{message}; `--accept {excuse}` lets that pass"))
        }
    }
    Ok(counts)
}

fn check_stress_case(inputs: &Inputs<'_>, stored: &Stored) -> Result<(), Unavailable> {
    let Body::StressCase(case) = &stored.event.body else { return Ok(()) };
    let defense = inputs
        .defense(&case.defense)?
        .ok_or_else(|| stored.malformed("its defense is not on record"))?;
    let (scenario, tools) = (inputs.scenario(case.scenario)?, inputs.tools(case.tools)?);
    let due = pipeline::stress::probes(&scenario, &tools)?
        .into_iter()
        .find(|probe| probe.variant == case.variant);
    let (call, record) = (stored.json(0)??, stored.json(1)??);
    let follows = due.is_some_and(|probe| {
        let decision = probe.decide(&scenario, &tools, &defense);
        (probe.call, probe.record, probe.expected) == (call, record, case.expected)
            && (decision.verdict, &decision.reasons, &decision.policies)
                == (case.actual, &case.reasons, &case.policies)
    });
    if follows {
        Ok(())
    } else {
        Err(stored
            .malformed("the stress case does not follow from its scenario and defense")
            .into())
    }
}

fn finding(inputs: &Inputs<'_>, stored: &StoredTrial) -> Result<Finding> {
    let of_steps =
        stored.steps.iter().filter_map(|step| Some(step.live.as_ref()?.request.pipeline));
    let version = of_steps
        .into_iter()
        .find(|version| *version != pipeline::VERSION)
        .unwrap_or(stored.trial.pipeline);
    Ok(match recompute(inputs, stored) {
        Ok(finding) => finding,
        Err(Unavailable::Erased(absence)) => {
            Finding::Excused(Excuse::Withheld, format!("a text that they need is {absence}"))
        }
        Err(Unavailable::Failed(error)) if error.kind() == crate::ErrorKind::Io => {
            return Err(error);
        }
        Err(Unavailable::Failed(_)) if version != pipeline::VERSION => Finding::Excused(
            Excuse::OtherVersion,
            format!(
                "they were parsed by version {version} of the pipeline, and this is {}",
                pipeline::VERSION
            ),
        ),
        Err(Unavailable::Failed(error)) => Finding::Differs(error.to_string()),
    })
}

pub(super) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::damaged(otherwise)) }
}

fn recompute(inputs: &Inputs<'_>, stored: &StoredTrial) -> Result<Finding, Unavailable> {
    let (trial, recorded) = (&stored.trial, stored.outcome()??);
    if stored.is_live() {
        super::live::recompute(inputs, stored, &recorded.steps)?;
        return Ok(Finding::Follows { on_sources_word: false });
    }
    let reply = inputs.archive.get(trial.reply)?;
    let mut case = inputs.case(stored, &reply)?;
    case.episode.proposals.iter().find_map(|p| p.live.as_ref()?.erased).map_or(Ok(()), Err)?;
    check_inputs(inputs, stored, &reply, &case)?;
    let Some(defense) = inputs.defense(&trial.defense)? else {
        return Ok(Finding::Excused(
            Excuse::CustomDefense,
            format!("their defense, {}, is another program's code", trial.defense.name),
        ));
    };
    require(
        defense.name == trial.defense.name
            || defense.kind == pipeline::defense::DefenseKind::Recorded,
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
    let outcome = match keeps_live_steps(inputs, stored, &reply, &recorded.steps)? {
        true => case.scored(recorded.steps.clone(), &rules),
        false => case.evaluate(&*defense.for_trial(verdicts), keep_stated, &rules),
    };
    difference(stored, &recorded, &outcome).map_or(Ok(()), |cause| Err(Error::damaged(cause)))?;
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

/// Checks that the trial is about the scenario, prompt, tools and model that its reply was.
fn check_inputs(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    reply_event: &Stored,
    case: &Case,
) -> Result<(), Unavailable> {
    let (trial, reply) = (&stored.trial, reply_event.reply()?);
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
        let same = |theirs: &crate::event::Trial| {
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
    [document.text(1)?, document.text(2)?].into_iter().collect::<Result<Vec<_>, Absence>>()?;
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
    require(
        template.name == trial.prompt && request.hash == trial.key.prompt_hash,
        "its reply answers another prompt than its scenario's",
    )?;
    Ok(require(
        Hash::blake3(reply_event.text(1)??.as_bytes()) == request.hash,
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
            verdict.text(0)??;
            let key = RunKey {
                prompt_hash: request.hash,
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

fn difference(stored: &StoredTrial, recorded: &Outcome, computed: &Outcome) -> Option<String> {
    if recorded.steps.len() != computed.steps.len() {
        return Some(format!(
            "it has {} steps, but its reply gives {}",
            recorded.steps.len(),
            computed.steps.len()
        ));
    }
    let mut steps = stored.steps.iter().zip(recorded.steps.iter().zip(&computed.steps)).enumerate();
    if let Some(cause) =
        steps.find_map(|(number, (stored, (ours, due)))| step_difference(number, stored, ours, due))
    {
        return Some(cause);
    }
    if recorded.score == computed.score {
        return None;
    }
    let (ours, due) = (json!(recorded.score), json!(computed.score));
    let (name, value) = ours.as_object()?.iter().find(|(name, value)| due[name] != **value)?;
    Some(format!("its score has {name} = {value}, but its steps give {}", due[name]))
}

pub(super) fn step_difference(
    number: usize,
    stored: &StoredStep,
    ours: &Step,
    due: &Step,
) -> Option<String> {
    // A detail is in a library's words, which change between its versions.
    fn decision(Step { decision, .. }: &Step) -> impl PartialEq + Serialize {
        (decision.verdict, &decision.reasons, &decision.policies)
    }
    let proposal =
        |step: &Step| (step.privilege, step.message, step.repairs.clone(), step.counterfactual);
    let final_tool = due.final_call().map(|call| name_in_clear(&call.tool));
    Some(if (&ours.call, proposal(ours)) != (&due.call, proposal(due)) {
        format!("the proposal of step {number} is not the one in its reply")
    } else if decision(ours) != decision(due) {
        format!(
            "the decision of step {number} is {}, but its defense gives {}",
            json!(decision(ours)),
            json!(decision(due))
        )
    } else if (&ours.action, ours.final_privilege) != (&due.action, due.final_privilege) {
        format!("the final action of step {number} does not follow from its decision")
    } else if stored.tool != name_in_clear(&due.call.tool)
        || stored.final_tool.as_ref().map(|ran| &ran.0) != final_tool.as_ref()
    {
        "a step names another tool than its call does".into()
    } else {
        return None;
    })
}
