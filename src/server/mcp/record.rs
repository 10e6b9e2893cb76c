//! Putting on record, in order, all that the proxy has seen.

use std::collections::{HashSet, VecDeque};

use super::decider::Decider;
use super::tool_list::ToolList;
use crate::api::wire::{
    DecisionRequest, DecisionResponse, GateResult, Message, OutcomeReport, Refusal, RequestedCall,
};
use crate::api::{Hash, HoldState, OutcomeStatus, Sender, Seq};

/// Past this, the proxy forgets which texts it has recorded, and may record one again.
const MOST_TEXTS_REMEMBERED: usize = 100_000;
/// Past this, even a connection that has only greeted goes on record.
const MOST_PUT_OFF: usize = 16;

enum Pending {
    Outcome(OutcomeReport),
    Message(Box<Message>),
}

/// The proxy's side of one trial's record.
pub struct Record<'a> {
    decider: &'a mut dyn Decider,
    /// All of a question but its call.
    template: DecisionRequest,
    pub tool_list: ToolList,
    /// What the gate has yet to hear. No call is decided before it has.
    pending: VecDeque<Pending>,
    /// A server's texts that are on record. Reading one again changes nothing.
    known_texts: HashSet<Hash>,
    /// Whether the trial is on record, or may be carried on by another connection.
    pub has_trial: bool,
}

impl<'a> Record<'a> {
    pub fn new(decider: &'a mut dyn Decider, template: DecisionRequest) -> Self {
        Self {
            decider,
            template,
            tool_list: ToolList::default(),
            pending: VecDeque::new(),
            known_texts: HashSet::new(),
            has_trial: false,
        }
    }

    pub fn decide(
        &mut self,
        call: RequestedCall,
        continues: Option<Seq>,
    ) -> GateResult<DecisionResponse> {
        self.catch_up()?;
        let answer =
            self.decider.decide(DecisionRequest { call, continues, ..self.template.clone() })?;
        self.has_trial = true;
        Ok(answer)
    }

    pub fn hold_state(&mut self, id: Seq) -> GateResult<HoldState> {
        self.decider.hold_state(id)
    }

    /// If it cannot be recorded now, it is tried again before anything else is.
    pub fn outcome(
        &mut self,
        seq: Seq,
        status: OutcomeStatus,
        result: Option<String>,
    ) -> GateResult<()> {
        self.pending.push_back(Pending::Outcome(OutcomeReport {
            seq,
            status,
            result,
            result_sha256: None,
        }));
        self.catch_up()
    }

    /// Records a message that is to be passed on only if this succeeds.
    pub fn message(
        &mut self,
        sender: Sender,
        method: &str,
        text: String,
        during: Vec<Seq>,
    ) -> GateResult<()> {
        let hash = Hash::blake3(text.as_bytes());
        if sender == Sender::Server && self.known_texts.contains(&hash) {
            return Ok(());
        }
        self.catch_up()?;
        self.decider.record_message(self.message_of(sender, method, text, during))?;
        self.has_trial = true;
        if sender == Sender::Server {
            self.remember(hash);
        }
        Ok(())
    }

    /// Takes what a server says of itself and its tools. Every connection begins so, and one that
    /// does nothing else is to leave no trial, so until then this is only put by.
    pub fn greeting(&mut self, method: &str, text: Option<String>) -> GateResult<()> {
        if let Some(text) = text
            && self.remember(Hash::blake3(text.as_bytes()))
        {
            let message = self.message_of(Sender::Server, method, text, Vec::new());
            self.pending.push_back(Pending::Message(Box::new(message)));
        }
        if self.has_trial || self.pending.len() > MOST_PUT_OFF {
            self.catch_up()
        } else {
            self.record_tool_list()
        }
    }

    /// Gives a last try to what is not yet on record.
    pub fn finish(mut self) -> GateResult<()> {
        self.greeting("", None)
    }

    /// Whether the text is new.
    fn remember(&mut self, text: Hash) -> bool {
        if self.known_texts.len() >= MOST_TEXTS_REMEMBERED {
            self.known_texts.clear();
        }
        self.known_texts.insert(text)
    }

    fn message_of(&self, sender: Sender, method: &str, text: String, during: Vec<Seq>) -> Message {
        let DecisionRequest { trial, model, task, tool_list, .. } = self.template.clone();
        let method = method.into();
        let text = Some(text);
        Message { trial, model, task, tool_list, sender, method, text, text_sha256: None, during }
    }

    fn record_tool_list(&mut self) -> GateResult<()> {
        if let Some(tools) = self.tool_list.unrecorded() {
            self.template.tool_list = Some(self.decider.record_tool_list(tools)?.seq);
            self.tool_list.note_recorded();
        }
        Ok(())
    }

    fn catch_up(&mut self) -> GateResult<()> {
        self.record_tool_list()?;
        while let Some(pending) = self.pending.front() {
            match pending {
                Pending::Outcome(report) => match self.decider.record_outcome(report.clone()) {
                    // An earlier try got through, though its answer did not.
                    Ok(_) | Err(Refusal { status: Refusal::CONFLICT, .. }) => {}
                    Err(refusal) => return Err(refusal),
                },
                Pending::Message(message) => {
                    let tool_list = self.template.tool_list;
                    self.decider.record_message(Message { tool_list, ..(**message).clone() })?;
                    self.has_trial = true;
                }
            }
            self.pending.pop_front();
        }
        Ok(())
    }
}
