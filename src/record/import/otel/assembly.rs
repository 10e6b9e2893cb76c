//! A conversation's excerpts as one trial.

use std::collections::HashSet;

use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::excerpt::Excerpt;
use super::{secrets, timeline};
use crate::ledger::proof::Hash;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::{Gap, Transcript};
use crate::record::import::item::{Item, UNKNOWN, recorded};
use crate::record::import::notes::Notes;
use crate::record::import::{Format, Settings};
use crate::store::SourceInfo;
use crate::support::escape;

/// What stands in place of a defense, for calls that had run before we heard of them.
const OBSERVED: &str = "observed";

#[derive(Serialize, Deserialize)]
pub struct Conversation {
    pub name: String,
    pub traces: Vec<String>,
    model: String,
    model_version: String,
    transcript: Transcript,
    pub source: SourceInfo,
}

impl Conversation {
    /// `excerpts` are of one conversation, and there is at least one.
    pub fn of(mut excerpts: Vec<Excerpt>, settings: &Settings) -> Self {
        excerpts.sort_by(|a, b| (a.start, &a.trace).cmp(&(b.start, &b.trace)));
        let messages = timeline::messages(&excerpts);
        let mut transcript = Transcript { messages, ..Transcript::default() };
        secrets::hash_in_transcript(&mut transcript, &settings.transcript_tools);
        let mut names = HashSet::new();
        let offered = excerpts.iter().flat_map(|excerpt| &excerpt.tools);
        transcript.tools.extend(offered.filter(|tool| names.insert(&tool.name)).cloned());

        let first = &excerpts[0];
        let named = excerpts.iter().find_map(|excerpt| excerpt.model.as_ref());
        let version = named.and_then(|(_, version)| version.as_deref());
        Self {
            name: fit_for_chain(&first.conversation),
            traces: excerpts.iter().map(|excerpt| excerpt.trace.clone()).collect(),
            model: named.map_or(UNKNOWN.into(), |(model, _)| fit_for_chain(model)),
            model_version: version.map_or(UNKNOWN.into(), fit_for_chain),
            transcript,
            source: SourceInfo {
                time: (first.start > 0).then(|| DateTime::from_timestamp_nanos(first.start)),
                metadata: first.metadata.clone(),
                missing_parent: excerpts.iter().any(|excerpt| excerpt.missing_parent),
            },
        }
    }

    /// Says what it lacks.
    pub fn remark(&self, notes: &mut Notes) {
        if self.source.missing_parent {
            notes.remark(
                "some traces lack a parent span; their trials are marked, and may lack calls",
            );
        }
        // Many traces end on a call whose result no later request has, and that hinders nothing.
        let messages = &self.transcript.messages;
        let last_call = messages.iter().rposition(|message| !message.calls.is_empty());
        let mut before_it = messages.iter().take(last_call.unwrap_or(messages.len()));
        if before_it.any(|message| message.gap == Some(Gap::NotCaptured))
            || self.transcript.calls().any(|made| made.uncaptured)
        {
            notes.remark(
                "some content was not captured, so a decision that needs it will be unknown",
            );
        }
        notes.locate(&format!("conversation {}", self.name));
    }

    pub fn into_item(self, settings: &Settings) -> Item {
        let Self { name, model, model_version, transcript, source, .. } = self;
        let place = Some(format!("conversation {name}"));
        let subject = Subject { scenario_id: name, ..Subject::default() };
        let item = Item::of_transcript(
            Format::Otel,
            &model,
            subject,
            Claims::default(),
            transcript,
            settings,
        );
        Item { place, model_version, defense: recorded(OBSERVED), source, ..item }
    }
}

/// Names stand in the chain for good, so one that is no plain name is kept by its hash.
fn fit_for_chain(name: &str) -> String {
    if name.len() <= 200 && !name.contains(escape::is_unsafe) {
        name.into()
    } else {
        format!("otel-{:.16}", Hash::blake3(name.as_bytes()).to_string())
    }
}
