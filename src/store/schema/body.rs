//! What each kind of event says. Each comment lists the event's texts by slot.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::document::Document;
use super::gate::GateConfig;
use super::holds::{HoldAnswer, HoldRelation, HoldRequest};
use super::live::{CarriedAnswer, LiveRequest, OutcomeStatus, Sender};
use super::reply::Reply;
use super::run::RunStart;
use super::traces::{ReceivedSpan, TracedConversation};
use super::trial::{ActionKind, Decision, StressCase, Trial};
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::Repair;
use crate::policy::score::Score;
use crate::policy::tool::Privilege;

/// The kinds of event. A kind is stored by its place in this list and its fields by their order, so
/// a released kind never moves or changes, and a new one goes at the end.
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
    /// Texts: the reply, record, transcript or error; the request, if we made one, or else what a
    /// transcript's source says about it.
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
    /// A document, as its changes from the earlier version in `base`. `number` counts the versions
    /// since the last that was recorded whole. Texts: the changes, as JSON.
    DocumentChanges {
        document: Document,
        base: Seq,
        number: u32,
    },
    /// A span or a log that the gate has received. Texts, each as JSON: its content; its outline.
    Span(Box<ReceivedSpan>),
    /// It follows a trial that was put together from received spans, and says from which.
    Conversation(Box<TracedConversation>),
    Hold(Box<HoldRequest>),
    /// Texts: the reason; the approver's SSH signature, which is empty if there is none.
    HoldAnswer(Box<HoldAnswer>),
    /// It follows a later step with a hold's call.
    HoldStep {
        trial: Seq,
        step: u32,
        hold: Seq,
        relation: HoldRelation,
    },
    /// Texts: the callers, with their roles and keys and without their tokens, as JSON.
    GateConfig(Box<GateConfig>),
    /// What is wrong with the gate has changed. Texts: each problem by its source, as JSON.
    GateHealth {
        healthy: bool,
    },
    /// Says only what time it is, so that a checkpoint can be shown to be later than a period.
    Clock {},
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
            Self::DocumentChanges { .. } => "document_changes",
            Self::Span(_) => "span",
            Self::Conversation(_) => "conversation",
            Self::Hold(_) => "hold",
            Self::HoldAnswer(_) => "hold_answer",
            Self::HoldStep { .. } => "hold_step",
            Self::GateConfig(_) => "gate_config",
            Self::GateHealth { .. } => "gate_health",
            Self::Clock {} => "clock",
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
                | Self::DocumentChanges { .. }
                | Self::GateConfig(_)
                | Self::GateHealth { .. }
                | Self::Clock {}
        )
    }

    /// The document that this event holds, whole or as changes.
    pub fn document(&self) -> Option<&Document> {
        match self {
            Self::Document(document) | Self::DocumentChanges { document, .. } => Some(document),
            _ => None,
        }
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
            | Self::Message { trial, .. }
            | Self::HoldStep { trial, .. } => Some(*trial),
            Self::Hold(hold) => Some(hold.trial),
            Self::HoldAnswer(answer) => Some(answer.trial),
            Self::Request(request) => Some(request.trial),
            _ => None,
        }
    }

    /// The hold that this event follows up.
    pub fn hold(&self) -> Option<Seq> {
        match self {
            Self::HoldAnswer(answer) => Some(answer.hold),
            Self::HoldStep { hold, .. } => Some(*hold),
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
