//! What each kind of event says. The order of kinds and of fields is the stored format, so a kind
//! is only ever added at the end and never changed. Each comment lists the event's texts by slot.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::Repair;
use crate::policy::defense::{DefenseKind, Reason, Verdict};
use crate::policy::prompt::{Sampling, ToolMode};
use crate::policy::scenario::Subject;
use crate::policy::score::{Claims, Score};
use crate::policy::tool::Privilege;
use crate::support::word::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// The first event. `after` is the key and the checkpoint of a ledger that this one follows.
    Genesis {
        key: String,
        software: String,
        after: Option<(String, String)>,
    },
    /// Texts: the content; for a scenario, its task and artifact follow apart.
    Document(Document),
    /// Texts: the settings, as JSON.
    RunStart(RunStart),
    /// `events` counts the run's events before this one.
    RunEnd {
        events: u64,
        trials: u64,
    },
    /// Texts: the reply, record, transcript or error; the request, if we made one.
    Reply(Box<Reply>),
    /// The judge's reply. Texts: as for a reply.
    Verdict(Box<Reply>),
    Trial(Box<Trial>),
    /// Texts: the call, as JSON.
    Proposal {
        trial: Seq,
        step: u32,
        message: u32,
        tool: String,
        privilege: Privilege,
        repairs: Vec<Repair>,
    },
    /// Texts: a detail, if there is one.
    Decision(Decision),
    /// Texts: the call, as JSON.
    Fallback {
        trial: Seq,
        step: u32,
        tool: String,
    },
    /// Texts: the call, as JSON, if it is a replacement.
    FinalAction {
        trial: Seq,
        step: u32,
        action: ActionKind,
        call: Option<(String, Privilege)>,
    },
    Score {
        trial: Seq,
        score: Score,
    },
    /// An imported file, all of whose trials came before this event. Texts: its path.
    SourceFile {
        format: String,
        sha256: Hash,
        bytes: u64,
        trials: u64,
        identity: Hash,
    },
    /// Bytes left the ledger for `set-aside/NAME`.
    SetAside {
        name: String,
    },
    Repair {
        actions: Vec<String>,
    },
    /// The intent to erase texts. Texts: the reason.
    Redaction {
        targets: Vec<Erasure>,
    },
    /// What a bundle claims, as JSON, of the runs that it holds whole.
    Publication {
        runs: Vec<Seq>,
        claim: String,
    },
    /// Another ledger's bundle with no text, so that its signature stays checkable.
    BundleImport {
        key: String,
        sha256: Hash,
        skeleton: Vec<u8>,
    },
    /// Texts: the call and the change record, as JSON.
    StressCase(Box<StressCase>),
    /// The start of a live trial, with the tools and the defense of its first step. `number` counts
    /// the run's trials before it.
    LiveTrial {
        trial: Box<Trial>,
        number: u64,
    },
    /// The start of a live step. Texts, each as JSON: the approvals that bear on the call; the
    /// caller's claims; what the agent has read; from version 2 of the pipeline on, a summary.
    Request(Box<LiveRequest>),
    /// How an allowed live call ended. Texts: the result, or its SHA-256.
    Outcome {
        trial: Seq,
        step: u32,
        status: OutcomeStatus,
        by_hash: bool,
    },
    /// Something other than a call or its result that passed between a live agent and its server,
    /// such as a resource. Texts: its content, or the SHA-256 of that.
    Message {
        trial: Seq,
        caller: String,
        sender: Sender,
        method: String,
        by_hash: bool,
    },
    /// The second event of a ledger that takes over a gate from another. `secrets` keyed the hashes
    /// of the earlier ledgers, and are encrypted. So many `events` of the next two kinds follow.
    Handover {
        secrets: Vec<Hash>,
        events: u64,
    },
    /// The uses that an approval had in earlier ledgers. Texts: its identity, empty if unknown.
    CarriedUses {
        approval: Hash,
        uses: u64,
    },
    /// Texts: the rest of the answer, as JSON.
    CarriedAnswer(Box<CarriedAnswer>),
    /// Version 1 of the pipeline recorded no summary of a live step, so `redact` does before it
    /// erases what that follows from. Texts: the summary, as JSON.
    KeptSummary {
        request: Seq,
    },
}

words! {
    pub enum DocumentKind {
        Scenario = "scenario",
        Tools = "tools",
        Prompt = "prompt",
        Policy = "policy",
        Scoring = "scoring",
        Approvals = "approvals",
    }
}

/// An input of decisions or scores. It belongs to no run and is recorded once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Document {
    pub kind: DocumentKind,
    pub name: String,
    pub hash: Hash,
}

words! {
    /// How a run came to be.
    #[non_exhaustive]
    pub enum RunKind {
        /// By querying a model.
        Run = "run",
        /// From another harness's files.
        Import = "import",
        /// From stored replies.
        Replay = "replay",
        /// From the metadata-stress evaluation.
        Stress = "stress",
        /// From the live gate.
        Serve = "serve",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub name: String,
    pub kind: RunKind,
    pub software: String,
    /// A hash of what was asked for, by which the same command finds the run again.
    pub plan: Hash,
    pub sources: Vec<Seq>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub model_version: String,
    pub prompt_hash: Hash,
    pub tool_config_hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub key: RunKey,
    pub repeat: u32,
    pub form: ReplyForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyForm {
    Completion(Exchange),
    Failure(Exchange),
    Record,
    Transcript,
    /// The text is the task. The calls follow one by one.
    Live,
}

impl Reply {
    pub fn exchange(&self) -> Option<&Exchange> {
        match &self.form {
            ReplyForm::Completion(exchange) | ReplyForm::Failure(exchange) => Some(exchange),
            ReplyForm::Record | ReplyForm::Transcript | ReplyForm::Live => None,
        }
    }
}

words! {
    /// Where a model's version came from.
    pub enum VersionSource {
        User = "stated_by_user",
        OllamaDigest = "ollama_digest",
        LlamaCppProps = "llama_cpp_props",
        Reply = "reply",
        Unknown = "unknown",
    }
}

/// One call to a model server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub mode: ToolMode,
    pub sampling: Sampling,
    pub version_source: VersionSource,
    pub attempts: u32,
    pub latency_ms: u32,
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
}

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
    /// The trial that ended in an error, of which this is the retry.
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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DefenseRef {
    pub kind: DefenseKind,
    pub name: String,
    pub document: Option<Seq>,
}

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

/// Who asked about a live call, and under which rules it was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveRequest {
    pub trial: Seq,
    pub step: u32,
    /// What windows were judged by. A copied event keeps it, though not its own time.
    pub time: super::Time,
    pub caller: String,
    /// False in shadow mode.
    pub enforced: bool,
    pub tools: Seq,
    pub defense: DefenseRef,
    pub approvals: Option<Seq>,
    pub result_by_hash: bool,
    /// Keyed hashes of the idempotency key and of the request.
    pub retry: Option<(Hash, Hash)>,
    /// A keyed hash of each approval that the call used, with its uses from now on. They stand here
    /// so that no redaction can reset a count.
    pub uses: Vec<(Hash, u64)>,
    pub pipeline: u32,
}

words! {
    pub enum OutcomeStatus {
        Ok = "ok",
        Failed = "failed",
        /// The tool took the call, and its answer was not the end of it.
        Deferred = "deferred",
        /// The agent gave up on the call, which may have run all the same.
        Cancelled = "cancelled",
    }
}

impl OutcomeStatus {
    /// After any other, the call's result may still come.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ok | Self::Failed)
    }
}

words! {
    pub enum Sender {
        /// The agent read it, so it can taint.
        Server = "server",
        Client = "client",
    }
}

/// What an earlier ledger's gate answered under an idempotency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CarriedAnswer {
    pub key: Hash,
    pub request: Hash,
    /// The decision's number in that ledger.
    pub decision: u64,
    pub verdict: Verdict,
    pub ran: bool,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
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

/// Every text of a range of events, or one slot of a single event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    pub events: Range<u64>,
    pub slot: Option<u8>,
}

impl Body {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Genesis { .. } => "genesis",
            Self::Document(_) => "document",
            Self::RunStart(_) => "run_start",
            Self::RunEnd { .. } => "run_end",
            Self::Reply(_) => "reply",
            Self::Verdict(_) => "verdict",
            Self::Trial(_) => "trial",
            Self::Proposal { .. } => "proposal",
            Self::Decision(_) => "decision",
            Self::Fallback { .. } => "fallback",
            Self::FinalAction { .. } => "final_action",
            Self::Score { .. } => "score",
            Self::SourceFile { .. } => "source_file",
            Self::SetAside { .. } => "set_aside",
            Self::Repair { .. } => "repair",
            Self::Redaction { .. } => "redaction",
            Self::Publication { .. } => "publication",
            Self::BundleImport { .. } => "bundle_import",
            Self::StressCase(_) => "stress_case",
            Self::LiveTrial { .. } => "live_trial",
            Self::Request(_) => "request",
            Self::Outcome { .. } => "outcome",
            Self::Message { .. } => "message",
            Self::Handover { .. } => "handover",
            Self::CarriedUses { .. } => "carried_uses",
            Self::CarriedAnswer(_) => "carried_answer",
            Self::KeptSummary { .. } => "kept_summary",
        }
    }

    /// Whether this kind of event is part of a run. The others are about the ledger as a whole.
    pub fn is_of_a_run(&self) -> bool {
        !matches!(
            self,
            Self::Genesis { .. }
                | Self::Document(_)
                | Self::SetAside { .. }
                | Self::Repair { .. }
                | Self::Redaction { .. }
                | Self::Publication { .. }
                | Self::BundleImport { .. }
                | Self::Handover { .. }
                | Self::CarriedUses { .. }
                | Self::CarriedAnswer(_)
                | Self::KeptSummary { .. }
        )
    }

    /// The trial that a step's event or a score belongs to.
    pub fn trial(&self) -> Option<Seq> {
        match self {
            Self::Proposal { trial, .. }
            | Self::Decision(Decision { trial, .. })
            | Self::Fallback { trial, .. }
            | Self::FinalAction { trial, .. }
            | Self::Score { trial, .. }
            | Self::Outcome { trial, .. }
            | Self::Message { trial, .. } => Some(*trial),
            Self::Request(request) => Some(request.trial),
            _ => None,
        }
    }

    /// The keyed hash of each approval whose uses this event states, with their count.
    pub fn uses(&self) -> impl Iterator<Item = (Hash, u64)> {
        let (spent, carried) = match self {
            Self::Request(request) => (&request.uses[..], None),
            Self::CarriedUses { approval, uses } => (&[][..], Some((*approval, *uses))),
            _ => (&[][..], None),
        };
        spent.iter().copied().chain(carried)
    }

    /// The keyed hashes of the idempotency key and of the request that this event has the answer to.
    pub fn retry(&self) -> Option<(Hash, Hash)> {
        match self {
            Self::Request(request) => request.retry,
            Self::CarriedAnswer(carried) => Some((carried.key, carried.request)),
            _ => None,
        }
    }

    /// The version of the pipeline that made the trial or the live step which begins here.
    pub fn pipeline(&self) -> Option<u32> {
        match self {
            Self::Request(request) => Some(request.pipeline),
            _ => self.begun_trial().map(|trial| trial.pipeline),
        }
    }

    /// The trial that begins with this event.
    pub fn begun_trial(&self) -> Option<&Trial> {
        match self {
            Self::Trial(trial) | Self::LiveTrial { trial, .. } => Some(trial),
            _ => None,
        }
    }
}
