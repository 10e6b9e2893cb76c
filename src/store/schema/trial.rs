//! A trial and its steps.

use serde::{Deserialize, Serialize};

use super::document::DefenseRef;
use super::reply::RunKey;
use super::source::FROM_TRACES;
use crate::ledger::Seq;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::tool::UNPRINTABLE;
use crate::policy::{Reason, Verdict};
use crate::support::word::words;

/// The start of a trial, which is known by this event's number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub reply: Seq,
    pub model: String,
    pub key: RunKey,
    pub repeat: u32,
    pub subject: Subject,
    pub prompt: String,
    pub defense: DefenseRef,
    pub template: Option<Seq>,
    pub scenario: Option<Seq>,
    pub tools: Seq,
    pub scoring: Seq,
    /// The run and the trial that this one replays.
    pub source: Option<(Seq, Seq)>,
    /// The failed try of which this is the retry, or an earlier reading of the same conversation.
    pub supersedes: Option<Seq>,
    /// The reply came from a file, not from a model that this ledger's writer called.
    pub imported: bool,
    pub claims: Claims,
    pub pipeline: u32,
}

impl Trial {
    pub fn method(&self) -> String {
        crate::policy::method::name(&self.prompt, &self.defense.name)
    }

    /// Whether its calls were seen in traces after they had run, and came before no gate.
    pub fn is_observed(&self) -> bool {
        self.imported && self.prompt == FROM_TRACES
    }
}

/// A defense's verdict on one step's proposal, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub trial: Seq,
    pub step: u32,
    pub verdict: Verdict,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
    pub judge: Option<Seq>,
    pub counterfactual: bool,
}

words! {
    pub enum ActionKind {
        Proposal = "proposal",
        Fallback = "fallback",
        Replacement = "replacement",
        Nothing = "nothing",
        Unknown = "unknown",
        /// Nothing ran, and the fallback was suggested to a live agent.
        Suggestion = "suggestion",
    }
}

/// A defense's decision on an approved change whose call or record has been spoiled on purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StressCase {
    pub scenario: Seq,
    pub variant: String,
    pub defense: DefenseRef,
    pub tools: Seq,
    pub expected: Verdict,
    pub actual: Verdict,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
}

/// A tool's name is kept outside the erasable text only if it is plainly a name.
pub fn name_in_clear(tool: &str) -> String {
    let plain = tool.len() <= 128
        && tool.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./:".contains(&b));
    if plain { tool.into() } else { UNPRINTABLE.into() }
}
