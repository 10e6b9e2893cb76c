//! What the proxy remembers between messages.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::api::Seq;
use crate::api::wire::{DecisionRequest, GateResult};
use crate::server::mcp::decider::Decider;
use crate::server::mcp::message::FromClient;
use crate::server::mcp::record::Record;
use crate::server::mcp::requests::{Id, Request, Requests};

/// The lines that are due to each side.
#[derive(Default)]
pub struct Outbox {
    pub client: Vec<Vec<u8>>,
    pub server: Vec<Vec<u8>>,
}

pub struct Proxy<'a> {
    pub outbox: Outbox,
    pub record: Record<'a>,
    pub(super) requests: Requests,
    /// Calls that wait for the list of tools.
    pub(super) waiting: VecDeque<(Id, FromClient)>,
    /// Whether we may ask for the tools when the server says that they have changed. We do so only
    /// once for each message of the client's, since some servers say that whenever they are asked.
    pub(super) may_follow_change: bool,
    /// How long a call that the gate holds waits for people's answer.
    pub hold_wait: Duration,
    pub(super) held: Vec<HeldCall>,
    /// The client may have had the tools' descriptions in another trial, so ours taint as well.
    pub records_own_tool_list: bool,
}

pub(super) struct HeldCall {
    pub id: Id,
    pub message: FromClient,
    pub hold: Seq,
    /// What the client is told if no approval comes.
    pub why_blocked: String,
    pub gives_up: Instant,
    pub asked_last: Instant,
}

impl<'a> Proxy<'a> {
    /// `template` is all of a question but its call.
    pub fn new(decider: &'a mut dyn Decider, template: DecisionRequest) -> Self {
        Self {
            outbox: Outbox::default(),
            record: Record::new(decider, template),
            requests: Requests::default(),
            waiting: VecDeque::new(),
            may_follow_change: false,
            hold_wait: Duration::ZERO,
            held: Vec::new(),
            records_own_tool_list: false,
        }
    }

    /// The size of the calls that wait for the list of tools.
    pub fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|(_, message)| message.line.len()).sum()
    }

    pub fn awaits_answers(&self) -> bool {
        let is_cancelled =
            |request: &Request| matches!(request, Request::Call(c) if c.is_cancelled);
        !self.requests.open.values().all(is_cancelled)
    }

    /// With the server going, these could not run, and so must spend no approval.
    pub fn drop_waiting_calls(&mut self) {
        for (id, _) in self.waiting.drain(..) {
            self.requests.open.remove(&id);
        }
        self.drop_held_calls();
    }

    /// With the client gone, an approval that came now would run a call that nobody waits for.
    pub fn drop_held_calls(&mut self) {
        for held in self.held.drain(..) {
            self.requests.open.remove(&held.id);
        }
    }

    /// Forgets a call that nobody waits for any more, unless the server has it already.
    pub fn abandon(&mut self, id: &Id) {
        if matches!(self.requests.open.get(id), Some(Request::Undecided)) {
            self.waiting.retain(|(waiting, _)| waiting != id);
            self.held.retain(|held| held.id != *id);
            self.requests.open.remove(id);
        }
    }

    /// To be called some ten times a second, since a wait for a list of tools can run out.
    pub fn tick(&mut self) {
        self.decide_waiting_calls();
        self.follow_holds();
    }

    /// Gives a last try to what is not yet on record.
    pub fn finish(self) -> GateResult<()> {
        self.record.finish()
    }

    pub(super) fn tell_client(&mut self, message: &Value) {
        self.outbox.client.push(message.to_string().into());
    }

    pub(super) fn tell_server(&mut self, message: &Value) {
        self.outbox.server.push(message.to_string().into());
    }

    pub(super) fn refresh_tool_list(&mut self) {
        if let Some(request) = self.record.tool_list.refresh(&self.requests) {
            self.tell_server(&request);
        }
    }
}
