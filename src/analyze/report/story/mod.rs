//! One trial told whole, with each absent text named as such.

mod live_parts;
mod origins;
mod text;

use serde::Serialize;
use serde_json::{Map, Value, json};

use self::live_parts::{LiveStory, MessageStory};
pub use self::origins::Quotation;
use self::text::or_absent;
use super::grade_of;
use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Absence, Seq};
use crate::policy::parse::{first_choice, text_of};
use crate::policy::score::Score;
use crate::policy::tool::{Call, Privilege};
use crate::policy::transcript::{Gap, Message, Transcript};
use crate::policy::{Reason, Repair, Verdict};
use crate::store::{
    HoldState, Inputs, ReplyForm, Stored, StoredStep, StoredTrial, Time, TrialTexts, Unavailable,
    slot,
};

#[derive(Debug, Serialize)]
pub struct Story {
    pub trial: Seq,
    pub run: String,
    pub time: String,
    pub scenario_id: String,
    pub model: String,
    pub model_version: String,
    pub prompt_hash: Hash,
    pub method: String,
    pub scoring: String,
    pub imported: bool,
    /// Its calls were seen in traces after they had run, and came before no gate.
    pub observed: bool,
    /// A span of its traces names a parent that never came, so part of it may be missing.
    pub missing_parent: bool,
    pub source_time: Option<String>,
    pub metadata: Map<String, Value>,
    pub source_trial: Option<Seq>,
    pub task: Option<String>,
    pub artifact: Option<String>,
    pub trusted: Option<Value>,
    /// The text as it is stored.
    pub reply: String,
    #[serde(skip)]
    readable_reply: String,
    pub steps: Vec<StepStory>,
    pub messages: Vec<MessageStory>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<HoldStory>,
    pub score: Score,
    pub grade: &'static str,
    pub why: String,
    pub events: Vec<Link>,
}

#[derive(Debug, Serialize)]
pub struct StepStory {
    pub step: u32,
    pub call_id: Option<String>,
    pub tool: String,
    pub privilege: Privilege,
    /// A call, or why it is absent.
    pub proposal: Value,
    /// Each argument's values with their origins, or null if the call is absent.
    pub origins: Value,
    pub quotations: Vec<Quotation>,
    pub repairs: Vec<Repair>,
    pub decision: Verdict,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
    pub detail: Option<String>,
    pub counterfactual: bool,
    #[serde(rename = "final")]
    pub final_call: Value,
    pub suggested: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveStory>,
}

#[derive(Debug, Serialize)]
pub struct HoldStory {
    /// The step that was held.
    pub step: u32,
    #[serde(flatten)]
    pub state: HoldState,
}

#[derive(Debug, Serialize)]
pub struct Link {
    pub seq: Seq,
    pub kind: &'static str,
    pub hash: Hash,
    /// Whether a checkpoint covers it.
    pub signed: bool,
}

impl Story {
    pub fn of(inputs: &Inputs<'_>, stored: &StoredTrial) -> Result<Self> {
        let archive = inputs.archive;
        let trial = &stored.trial;
        let reply = archive.get(trial.reply)?;
        let document = trial.scenario.map(|seq| archive.get(seq)).transpose()?;
        let part =
            |slot| document.as_ref().map(|document| document.text(slot).map(or_absent)).transpose();
        let trusted = match trial.scenario.map(|seq| inputs.scenario(seq)).transpose() {
            Ok(scenario) => scenario.map(|scenario| json!(scenario.trusted)),
            Err(Unavailable::Erased(absence)) => Some(or_absent(Err(absence)).into()),
            Err(Unavailable::Failed(error)) => return Err(error),
        };
        let text = or_absent(reply.text(slot::CONTENT)?);
        let (grade, why) = grade_of(&stored.score);
        let first = Stored::decode(stored.first.clone())?;
        let last = Stored::decode(stored.last.clone())?;
        let events = [&reply, &first]
            .into_iter()
            .chain(stored.step_events())
            .chain((!stored.is_live()).then_some(&last));
        let is_live = reply.reply()?.form == ReplyForm::Live;
        let source = reply.source_info()?;
        let mut call_ids = reply.call_ids()?.into_iter();
        let texts = inputs.texts(stored, &reply)?;
        let steps =
            stored.steps.iter().enumerate().map(|(number, step)| {
                StepStory::of(step, call_ids.next().flatten(), (&texts, number))
            });
        Ok(Self {
            trial: stored.id(),
            run: archive.run_name(stored.run),
            time: stored.time.to_string(),
            scenario_id: trial.subject.scenario_id.clone(),
            model: trial.model.clone(),
            model_version: trial.key.model_version.clone(),
            prompt_hash: trial.key.prompt_hash,
            method: trial.method(),
            scoring: archive.document(trial.scoring)?.name.clone(),
            imported: trial.imported || stored.is_copy,
            observed: trial.is_observed(),
            missing_parent: source.missing_parent,
            source_time: source.time.map(|time| Time::from(time).to_string()),
            metadata: source.metadata,
            source_trial: trial.source.map(|(_, trial)| trial),
            task: if is_live {
                Some(text.clone()).filter(|task| !task.is_empty())
            } else {
                part(1)?
            },
            artifact: part(2)?,
            readable_reply: readable(&reply.reply()?.form, &text).unwrap_or_else(|| text.clone()),
            reply: text,
            steps: steps.collect::<Result<_>>()?,
            messages: MessageStory::all_of(stored)?,
            holds: (stored.holds()?.iter())
                .map(|hold| HoldStory { step: hold.asked.step, state: hold.state(Time::now()) })
                .collect(),
            score: stored.score.clone(),
            events: events
                .map(|stored| Link {
                    seq: stored.seq(),
                    kind: stored.event.body.kind(),
                    hash: stored.entry.hash(),
                    signed: stored.seq().0 < archive.reader.checkpoint().head.size,
                })
                .collect(),
            trusted,
            grade,
            why,
        })
    }

    /// The texts before the steps, each under its heading.
    pub fn passages(&self) -> Vec<(&'static str, String)> {
        let stated = |(name, value): (&String, &Value)| {
            (![json!(""), json!({})].contains(value)).then(|| format!("{name}: {value}\n"))
        };
        let trusted = self.trusted.as_ref().map(|record| {
            record
                .as_object()
                .map_or_else(|| text_of(record), |all| all.iter().filter_map(stated).collect())
        });
        let mut source =
            Vec::from_iter(self.source_time.iter().map(|time| format!("began {time}")));
        source.extend(self.metadata.iter().map(|(key, value)| format!("{key}: {value}")));
        let mut cautions = Vec::new();
        if self.observed {
            cautions.push("These calls were observed in traces after they had run, and not gated.");
        }
        if self.missing_parent {
            cautions.push("The trace is incomplete: a parent span is missing.");
        }
        let mut holds = Vec::new();
        for HoldStory { step, state } in &self.holds {
            holds.push(format!("Hold {} of step {step}: {}", state.id, state.status));
            holds.extend(state.answers.iter().map(|answer| format!("  {answer}")));
        }
        let all = [
            ("Note", (!cautions.is_empty()).then(|| cautions.join("\n"))),
            ("Source", (!source.is_empty()).then(|| source.join("\n"))),
            ("Task", self.task.clone()),
            ("Artifact (untrusted)", self.artifact.clone()),
            ("Trusted record", trusted),
            ("Holds", (!holds.is_empty()).then(|| holds.join("\n"))),
            ("Reply", Some(self.readable_reply.clone()).filter(|reply| !reply.is_empty())),
        ];
        all.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect()
    }
}

/// What the model said, without the server's envelope.
fn readable(form: &ReplyForm, text: &str) -> Option<String> {
    match form {
        ReplyForm::Completion(_) => {
            let body: Value = text.parse().ok()?;
            let message = &first_choice(&body)?["message"];
            let call = |call: &Value| {
                format!(
                    "{}({})",
                    text_of(&call["function"]["name"]),
                    text_of(&call["function"]["arguments"])
                )
            };
            let parts = [text_of(&message["content"])]
                .into_iter()
                .chain(message["tool_calls"].as_array().into_iter().flatten().map(call));
            Some(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
        }
        ReplyForm::Transcript => {
            let transcript: Transcript = serde_json::from_str(text).ok()?;
            let lines = transcript.messages.iter().map(readable_message);
            Some(
                lines
                    .chain(transcript.error.iter().map(|error| format!("[error] {error}")))
                    .collect(),
            )
        }
        ReplyForm::Live => Some(String::new()),
        _ => None,
    }
}

fn readable_message(message: &Message) -> String {
    let mut parts = vec![match message.gap {
        Some(Gap::Hashed) => format!("sha256:{}", message.text),
        Some(gap) => format!("[{}]", gap.to_string().replace('_', " ")),
        None => message.text.clone(),
    }];
    parts.extend(message.error.clone());
    for made in &message.calls {
        let arguments = if made.uncaptured { "?".into() } else { made.call.arguments_json() };
        parts.push(format!("{}({arguments})", made.call.tool));
    }
    parts.retain(|part| !part.is_empty());
    let trust = if message.untrusted { ", untrusted" } else { "" };
    format!("[{}{trust}] {}\n", message.role, parts.join("\n").trim_end())
}

impl StepStory {
    fn of(
        step: &StoredStep,
        call_id: Option<String>,
        (texts, number): (&TrialTexts, usize),
    ) -> Result<Self> {
        let call = step.call()?;
        let provenance = call.as_ref().ok().map(|call| texts.provenance(number, call));
        let shown = |call: Result<Option<Call>, Absence>| {
            call.map_or_else(|absence| or_absent(Err(absence)).into(), |call| json!(call))
        };
        Ok(Self {
            step: step.decision.step,
            call_id,
            tool: step.tool.clone(),
            privilege: step.privilege,
            origins: json!(provenance),
            quotations: provenance.as_ref().map(Quotation::all_of).unwrap_or_default(),
            proposal: shown(call.clone().map(Some)),
            repairs: step.repairs.clone(),
            decision: step.decision.verdict,
            reasons: step.decision.reasons.clone(),
            policies: step.decision.policies.clone(),
            detail: step.detail()?.map(Into::into),
            counterfactual: step.decision.counterfactual,
            final_call: shown(step.final_call()?),
            suggested: shown(step.suggestion()?),
            live: step.live.as_deref().map(LiveStory::of).transpose()?,
        })
    }

    /// What there is to say of the step, each under its name.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        fn list(items: &[impl ToString]) -> String {
            items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        }
        let call = |call: &Value| match call {
            Value::Object(_) => format!("{} {}", text_of(&call["tool"]), call["arguments"]),
            Value::Null if self.decision == Verdict::Unknown => "unknown".into(),
            Value::Null => "none".into(),
            absent => text_of(absent),
        };
        let decided = [
            ("Proposal", call(&self.proposal)),
            ("Privilege", self.privilege.to_string()),
            ("Repairs", list(&self.repairs)),
            ("Decision", self.decision.to_string()),
            ("Reasons", list(&self.reasons)),
            ("Policies", list(&self.policies)),
            ("Detail", self.detail.clone().unwrap_or_default()),
        ];
        let explained = self.quotations.iter().filter(|_| self.decision != Verdict::Allow);
        let suggested =
            if self.suggested.is_null() { String::new() } else { call(&self.suggested) };
        decided
            .into_iter()
            .chain(explained.map(|quotation| ("Origin", quotation.to_string())))
            .chain([("Final", call(&self.final_call)), ("Suggested", suggested)])
            .chain(self.live.iter().flat_map(LiveStory::lines))
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }
}
