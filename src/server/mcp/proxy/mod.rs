//! What to do with each message. It has no socket and no process, only lines in and lines out.
//!
//! Two things always hold. A call reaches the server only as it was decided and recorded. And an
//! answer reaches the client only if it is the first to a request that is open, and is on record.

mod from_client;
mod from_server;

use std::collections::VecDeque;

use serde_json::Value;

use super::Decider;
use super::message::FromClient;
use super::record::Record;
use super::requests::{Id, Request, Requests};
use crate::api::wire::{DecisionRequest, GateResult};

/// The lines that are due to each side.
#[derive(Default)]
pub struct Outbox {
    pub client: Vec<Vec<u8>>,
    pub server: Vec<Vec<u8>>,
}

pub struct Proxy<'a> {
    pub outbox: Outbox,
    record: Record<'a>,
    requests: Requests,
    /// Calls that wait for the list of tools.
    waiting: VecDeque<(Id, FromClient)>,
    /// Whether we may ask for the tools when the server says that they have changed. We do so only
    /// once for each message of the client's, since some servers say that whenever they are asked.
    may_follow_change: bool,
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
    }

    /// To be called some ten times a second, since a wait for a list of tools can run out.
    pub fn tick(&mut self) {
        self.decide_waiting_calls();
    }

    /// Gives a last try to what is not yet on record.
    pub fn finish(self) -> GateResult<()> {
        self.record.finish()
    }

    fn tell_client(&mut self, message: &Value) {
        self.outbox.client.push(message.to_string().into());
    }

    fn tell_server(&mut self, message: &Value) {
        self.outbox.server.push(message.to_string().into());
    }

    fn refresh_tool_list(&mut self) {
        if let Some(request) = self.record.tool_list.refresh(&self.requests) {
            self.tell_server(&request);
        }
    }
}
