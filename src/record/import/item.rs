//! One trial of a file, on its way into the ledger.

use std::sync::{LazyLock, PoisonError};

use serde_json::json;

use super::Settings;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::defense::{DefenseKind, NamedDefense};
use crate::policy::scenario::Subject;
use crate::policy::score::{Claims, Rules};
use crate::policy::transcript::{Message, Speaker, Transcript};
use crate::policy::{Case, Outcome, Version};
use crate::store::{DefenseRef, Reply, ReplyForm, RunKey, SourceInfo, Trial};
use crate::support::word::Word;
use crate::{Error, Result};

pub static RULES: LazyLock<Rules> = LazyLock::new(Rules::paper);
pub const UNKNOWN: &str = "unknown";

/// What every format's reader gives: one trial, parsed and not yet decided or recorded.
pub struct Item {
    /// Where it stands in its file, if the file has several.
    pub place: Option<String>,
    pub case: Case,
    pub model_version: String,
    pub repeat: u32,
    pub prompt: String,
    pub defense: NamedDefense,
    pub reply: Content,
    /// Why its source no longer stands by it. It is then recorded only to supersede a trial that the
    /// ledger counts, and as an error.
    pub withdrawn: Option<&'static str>,
    pub source: SourceInfo,
    /// Its model is named only within its messages. An earlier reading may have it as unknown.
    pub is_model_inferred: bool,
}

pub enum Content {
    Record(crate::policy::record::Output),
    Transcript(Transcript),
}

/// An item with all worked out that does not need the ledger.
pub struct Prepared {
    pub item: Item,
    pub reply: Reply,
    pub text: String,
    /// The reply's second text.
    pub source_text: Option<String>,
    pub outcome: Outcome,
}

impl Item {
    pub fn of_transcript(
        format: super::Format,
        model: &str,
        subject: Subject,
        claims: Claims,
        transcript: Transcript,
        settings: &Settings,
    ) -> Self {
        let no_calls_yet = Transcript::default().into_episode();
        Self {
            place: None,
            case: Case {
                claims,
                ..Case::of_transcript(
                    Version::CURRENT,
                    model,
                    subject,
                    &settings.transcript_tools,
                    no_calls_yet,
                )
            },
            model_version: UNKNOWN.into(),
            repeat: 0,
            prompt: format.word().into(),
            defense: recorded(DefenseKind::Recorded.word()),
            reply: Content::Transcript(transcript),
            withdrawn: None,
            source: SourceInfo::default(),
            is_model_inferred: false,
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        const CALL_BYTES: usize = 512;
        let content = match &self.reply {
            Content::Record(output) => {
                2 * output.raw_output.as_ref().map_or(0, String::len) + 4 * CALL_BYTES
            }
            Content::Transcript(Transcript { messages, tools, .. }) => {
                let bytes = |message: &Message| {
                    size_of::<Message>() + message.text.len() + CALL_BYTES * message.calls.len()
                };
                messages.iter().map(bytes).sum::<usize>()
                    + CALL_BYTES * (2 * tools.len() + self.source.metadata.len())
            }
        };
        size_of::<Self>() + content
    }

    pub fn calls(&self) -> usize {
        match &self.reply {
            Content::Record(_) => self.case.episode.proposals.len(),
            Content::Transcript(transcript) => transcript.calls().count(),
        }
    }

    /// Refuses a trial that the ledger would, while nothing has been recorded yet.
    pub fn check_size(&self) -> Result<()> {
        const MOST_BYTES: usize = 119 << 20;
        // Each call takes three of the half a million events that a trial may have.
        const MOST_CALLS: usize = 174_000;
        // The reply holds each call, and so does its step, with a salt for each text.
        let bytes = match &self.reply {
            Content::Record(output) => {
                let calls = self.case.episode.proposals.iter();
                let stated = calls.map(|proposal| json_bytes(&(&proposal.call, &proposal.stated)));
                json_bytes(output) + stated.sum::<usize>()
            }
            Content::Transcript(transcript) => {
                json_bytes(&(transcript, &self.source))
                    + transcript.calls().map(json_bytes).sum::<usize>()
            }
        };
        if bytes + 64 * self.calls() <= MOST_BYTES && self.calls() <= MOST_CALLS {
            return Ok(());
        }
        let error = Error::input("the trial would pass the limit of 120 MiB or 174,000 calls");
        Err(self.place.iter().fold(error, Error::within))
    }

    /// What shaped the trial besides its file's bytes.
    pub fn identity(&self, settings: &Settings) -> Hash {
        let Case { model, claims, tools, scenario, .. } = &self.case;
        let model = if self.is_model_inferred { UNKNOWN } else { model };
        let scenario =
            scenario.as_ref().and_then(|scenario| settings.scenario_hashes.get(&scenario.id));
        Hash::blake3(&crate::support::codec::encode(&(model, claims, tools.hash, scenario)))
    }

    /// The request is not on record, so the prompt hash covers what is known of it.
    pub fn prepare(mut self, settings: &Settings) -> Prepared {
        let hash =
            |prompt| Hash::blake3(crate::support::input::json::canonical(&prompt).as_bytes());
        let (form, text, prompt_hash) = match &mut self.reply {
            Content::Record(output) => {
                let text = serde_json::to_string(output).expect("an output is JSON");
                let prompt = &self.prompt;
                let Case { scenario, subject, .. } = &self.case;
                let mut known =
                    settings.prompt_hashes.lock().unwrap_or_else(PoisonError::into_inner);
                let prompt_hash = known
                    .entry((prompt.clone(), subject.scenario_id.clone()))
                    .or_insert_with(|| {
                        hash(json!([prompt, scenario.as_ref().map(|scenario| &scenario.prompt)]))
                    });
                (ReplyForm::Record, text, *prompt_hash)
            }
            Content::Transcript(transcript) => {
                if let Some(reason) = self.withdrawn {
                    transcript.error = Some(reason.into());
                    self.case.claims = Claims::default();
                }
                let opening = transcript
                    .messages
                    .iter()
                    .take_while(|message| message.role != Speaker::Assistant);
                let prompt = opening.map(|message| json!([message.role, message.text])).collect();
                let text = serde_json::to_string(transcript).expect("a transcript is JSON");
                self.case.episode = std::mem::take(transcript).into_episode();
                (ReplyForm::Transcript, text, hash(prompt))
            }
        };
        let outcome = self.case.evaluate(&*self.defense.for_trial(Vec::new()), true, &RULES);
        self.case.episode = Transcript::default().into_episode();
        let key = RunKey {
            model_version: self.model_version.clone(),
            prompt_hash,
            tool_config_hash: self.case.tools.hash,
        };
        let reply = Reply { model: self.case.model.clone(), key, repeat: self.repeat, form };
        let source_text = std::mem::take(&mut self.source).to_text();
        Prepared { item: self, reply, text, source_text, outcome }
    }
}

impl Prepared {
    pub fn reply_texts(&self) -> Vec<&str> {
        [&*self.text].into_iter().chain(self.source_text.as_deref()).collect()
    }

    pub fn transcript(&self) -> Option<Transcript> {
        serde_json::from_str(&self.text).ok().filter(|_| self.reply.form == ReplyForm::Transcript)
    }

    /// The event that begins its trial, with no scenario and no earlier reading.
    pub fn trial(&self, reply: Seq, tools: Seq, scoring: Seq) -> Trial {
        let Item { case, prompt, defense, .. } = &self.item;
        Trial {
            reply,
            model: self.reply.model.clone(),
            key: self.reply.key.clone(),
            repeat: self.reply.repeat,
            subject: case.subject.clone(),
            prompt: prompt.clone(),
            defense: DefenseRef { kind: defense.kind, name: defense.name.clone(), document: None },
            template: None,
            scenario: None,
            tools,
            scoring,
            source: None,
            supersedes: None,
            imported: true,
            claims: case.claims,
            pipeline: Version::CURRENT.number(),
        }
    }
}

fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The defense of a source whose decisions we can keep but not make.
pub fn recorded(name: &str) -> NamedDefense {
    let mut defense = NamedDefense::of_kind(DefenseKind::Recorded).expect("it needs no definition");
    defense.name = name.into();
    defense
}
