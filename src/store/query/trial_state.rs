//! What must be known of a live trial to decide its next call.

use std::collections::HashSet;

use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Absence, Seq};
use crate::policy::approval::Approval;
use crate::policy::live::ApprovalMatch;
use crate::policy::tool::{Call, Privilege, UNPRINTABLE};
use crate::policy::{
    Action, Decision, History, Passage, PassageIndex, ResultOf, Step, TaintScope, Verdict,
};
use crate::store::schema::slot;
use crate::store::{ActionKind, Body, LiveRequest, Logged, OutcomeStatus, Sender};

/// A live trial so far.
///
/// Only [`TrialState::apply`] changes it. The gate applies the events that it has just written; a
/// restart, `replay` and `verify` apply the same events as they read them back. So none of them can
/// come to another state than the others.
#[derive(Default)]
pub struct TrialState {
    pub model: String,
    /// With the name of each tool and no arguments, which no later decision reads.
    steps: Vec<Step>,
    /// One for each of `steps`.
    calls: Vec<CallState>,
    passages: Vec<Passage>,
    /// Follows from `passages`, and changes no decision.
    pub index: PassageIndex,
    /// The callers whose task it is: the one that began the trial, and any that gave the same.
    task_owners: HashSet<String>,
    /// Why something that the agent read is gone, if it is.
    pub erased: Option<Absence>,
    /// The memory that its lists point to.
    text_bytes: usize,
}

/// What an outcome, or a call that is sent again, is checked against.
pub struct CallState {
    pub decision: Seq,
    pub caller: String,
    pub tools: Seq,
    pub result_by_hash: bool,
    /// The latest outcome, with the hash of its text.
    pub outcome: Option<(OutcomeStatus, Option<Hash>)>,
    /// A later step has sent the call again, and any result is that step's.
    pub is_continued: bool,
    /// The hash of the call, until a later step has continued it.
    open_call: Option<Hash>,
    /// The step that first made this call.
    made_in: u32,
    /// The approvals of which it holds a use, each by the hash of its identity.
    held: Vec<Hash>,
}

/// The names of a step's tool and caller, and its place in the gate's list of decisions.
const BYTES_BESIDE_A_STEP: usize = 96;

impl TrialState {
    /// Takes the trial's next event, from the reply that holds its task on.
    pub fn apply(&mut self, event: &Logged) -> Result<()> {
        match &event.body {
            Body::Reply(_) => self.read(true, event.text(slot::CONTENT)?.map(Some)),
            Body::LiveTrial { trial, .. } => self.model.clone_from(&trial.model),
            Body::Request(request) => self.begin_step(request, event)?,
            Body::Proposal { tool, .. } => {
                let call = event.json::<Call>(slot::CONTENT)?.ok();
                let (step, state) = self.last_step(event)?;
                state.open_call = call.as_ref().map(hash_of_call);
                step.call.tool = call.map_or_else(|| tool.clone(), |call| call.tool);
            }
            Body::Decision(_) => self.last_step(event)?.1.decision = event.seq,
            Body::FinalAction { action: ActionKind::Proposal, .. } => {
                self.last_step(event)?.0.action = Action::Proposal
            }
            Body::Outcome { step, status, by_hash, .. } => {
                let text = event.text(slot::CONTENT)?;
                let call = self.calls.get_mut(*step as usize);
                let call = call.filter(|call| !call.is_continued);
                let call = call.ok_or_else(|| event.malformed("its step takes no outcome"))?;
                call.outcome = Some((*status, text.ok().map(|text| Hash::blake3(text.as_bytes()))));
                self.read_result(*step, if *by_hash { Ok(None) } else { text.map(Some) });
            }
            Body::Message { caller, sender, by_hash, .. } => {
                self.meet(caller, false);
                if *sender == Sender::Server {
                    self.read(
                        false,
                        if *by_hash { Ok(None) } else { event.text(slot::CONTENT)?.map(Some) },
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_step(&mut self, request: &LiveRequest, event: &Logged) -> Result<()> {
        match event.json::<Vec<String>>(slot::UNTRUSTED)? {
            Ok(texts) => texts.iter().for_each(|text| self.read(false, Ok(Some(text)))),
            Err(absence) => self.read(false, Err(absence)),
        }
        let approval_match =
            event.json::<ApprovalMatch>(slot::APPROVAL_MATCH)?.unwrap_or_else(|_| {
                // It may have continued any earlier call, and a call is continued only once.
                self.calls.iter_mut().for_each(|call| call.open_call = None);
                ApprovalMatch::default()
            });
        self.meet(&request.caller, approval_match.states_task);

        let number = self.next_step();
        let mut made_in = number;
        if let Some(earlier) =
            approval_match.continues.and_then(|step| self.calls.get_mut(step as usize))
        {
            earlier.is_continued = true;
            earlier.open_call = None;
            made_in = earlier.made_in;
        }
        let held =
            approval_match.approvals.iter().filter(|cited| cited.held || !request.uses.is_empty());
        self.calls.push(CallState {
            // The decision's own event follows, and so do those that fill in the step.
            decision: event.seq,
            caller: request.caller.clone(),
            tools: request.tools,
            result_by_hash: request.result_by_hash,
            outcome: None,
            is_continued: false,
            open_call: None,
            held: held.map(|cited| hash_of_row(&cited.row)).collect(),
            made_in,
        });
        self.steps.push(Step {
            call: Call::new("", Default::default()),
            privilege: Privilege::Unknown,
            message: number,
            repairs: Vec::new(),
            decision: Decision::new(Verdict::Unknown, []),
            counterfactual: false,
            action: Action::Nothing,
            final_privilege: None,
        });
        self.text_bytes += BYTES_BESIDE_A_STEP;
        Ok(())
    }

    fn last_step(&mut self, event: &Logged) -> Result<(&mut Step, &mut CallState)> {
        let last = self.steps.last_mut().zip(self.calls.last_mut());
        last.ok_or_else(|| event.malformed("no request comes before it"))
    }

    fn meet(&mut self, caller: &str, states_task: bool) {
        if self.task_owners.is_empty() || states_task {
            self.task_owners.insert(caller.into());
        }
    }

    /// `None` is a text that is on record by its hash alone.
    fn read(&mut self, trusted: bool, text: Result<Option<&str>, Absence>) {
        self.erased = self.erased.or(text.err());
        let text = text.ok().flatten();
        if text != Some("") {
            self.text_bytes += text.map_or(0, str::len);
            self.passages.push(Passage::new(self.next_step(), trusted, text.map(Into::into)));
        }
    }

    fn read_result(&mut self, step: u32, text: Result<Option<&str>, Absence>) {
        let passages_before = self.passages.len();
        self.read(false, text);
        let tool = self.tool_of(step).to_owned();
        if let Some(passage) = self.passages.get_mut(passages_before) {
            self.text_bytes += tool.len();
            passage.result_of = match tool == UNPRINTABLE {
                true => ResultOf::UnknownCall,
                false => ResultOf::Step { number: step, tool },
            };
        }
    }

    /// About how much memory it holds, but for what its index can drop.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.steps.capacity() * size_of::<Step>()
            + self.calls.capacity() * size_of::<CallState>()
            + self.passages.capacity() * size_of::<Passage>()
            + self.text_bytes
            + self.index.filter_bytes()
    }

    /// The event of each step's decision.
    pub fn decisions(&self) -> impl Iterator<Item = Seq> {
        self.calls.iter().map(|call| call.decision)
    }

    pub fn next_step(&self) -> u32 {
        self.steps.len() as u32
    }

    pub fn history<'a>(&'a self, just_read: &'a [Passage]) -> History<'a> {
        History {
            model: &self.model,
            steps: &self.steps,
            passages: &self.passages,
            index: &self.index,
            just_read,
        }
    }

    pub fn into_passages(self) -> Vec<Passage> {
        self.passages
    }

    /// Whether `task` is the trial's, as far as that is still on record.
    pub fn may_have_task(&self, task: &str) -> bool {
        let own = self.passages.first().filter(|passage| passage.trusted);
        own.map_or(task.is_empty(), |own| own.text.as_ref().is_none_or(|own| own == task))
    }

    /// Whether the task is `caller`'s without its saying so. In a new trial it is.
    pub fn is_task_of(&self, caller: &str) -> bool {
        self.task_owners.is_empty() || self.task_owners.contains(caller)
    }

    /// What bears on the taint of the next call.
    pub fn taint_scope(&self, caller: &str, approval_match: &ApprovalMatch) -> TaintScope {
        let earlier = approval_match.continues.and_then(|step| self.calls.get(step as usize));
        TaintScope {
            has_task: approval_match.states_task || self.is_task_of(caller),
            made_in: earlier.map(|call| call.made_in),
        }
    }

    /// The number and the state of the step that has this decision.
    pub fn call_decided_at(&self, decision: Seq) -> Option<(u32, &CallState)> {
        let step = self.calls.binary_search_by_key(&decision, |call| call.decision).ok()?;
        Some((step as u32, &self.calls[step]))
    }

    /// Whether a call whose result is kept by its hash may still be at work.
    pub fn awaits_secret_result(&self) -> bool {
        self.steps.iter().zip(&self.calls).any(|(step, call)| {
            let has_ended =
                call.is_continued || call.outcome.is_some_and(|(status, _)| status.is_final());
            call.result_by_hash && step.action == Action::Proposal && !has_ended
        })
    }

    pub fn tool_of(&self, step: u32) -> &str {
        &self.steps[step as usize].call.tool
    }

    pub fn ran(&self, step: u32) -> bool {
        self.steps[step as usize].action == Action::Proposal
    }

    /// Whether `caller` may send `call` as the continuation of `step`, and else why not.
    pub fn may_continue(&self, step: u32, caller: &str, call: &Call) -> Result<(), &'static str> {
        let earlier = self.calls.get(step as usize).ok_or("is not in this trial")?;
        if earlier.caller != caller {
            Err("was another caller's")
        } else if !matches!(earlier.outcome, Some((OutcomeStatus::Deferred, _))) {
            Err("does not have the outcome `deferred`")
        } else if earlier.open_call != Some(hash_of_call(call)) {
            Err("was another call, or has been continued already")
        } else {
            Ok(())
        }
    }

    /// Whether the step that a call `continues` holds a use of `row`.
    pub fn holds_use(&self, continues: Option<u32>, row: &Approval) -> bool {
        let earlier = continues.and_then(|step| self.calls.get(step as usize));
        earlier.is_some_and(|call| call.held.contains(&hash_of_row(row)))
    }
}

/// The order of an object's keys makes no other call.
fn hash_of_call(call: &Call) -> Hash {
    let mut sorted = serde_json::json!(call);
    sorted.sort_all_objects();
    Hash::blake3(sorted.to_string().as_bytes())
}

fn hash_of_row(row: &Approval) -> Hash {
    Hash::blake3(row.identity().as_bytes())
}
