//! What passes between an agent and a server besides calls and their results.

use super::Engine;
use crate::gate::wire::{GateResult, Message, Recorded, kept_text};
use crate::store::{Body, Sender, name_in_clear};

impl Engine<'_> {
    pub fn record_message(&mut self, caller: &str, message: Message) -> GateResult<Recorded> {
        let named = message.named();
        named.check()?;
        let (tools_event, tools) = self.tools_with(message.tool_list)?;
        let mut addition = self.add_to_named(&named, (tools_event, tools.hash))?;
        let trial = addition.state(&self.trials);
        // What a server says while it works on a call may quote that call's result.
        let mut calls = message.during.iter().filter_map(|seq| trial.call_decided_at(*seq));
        let is_secret = message.sender == Sender::Server
            && (trial.awaits_secret_result() || calls.any(|(_, call)| call.result_by_hash));
        let (text, by_hash) = kept_text("text", message.text, message.text_sha256, is_secret)?;
        let body = Body::Message {
            trial: addition.trial,
            caller: caller.into(),
            sender: message.sender,
            method: name_in_clear(&message.method),
            by_hash,
        };
        let seq = addition.batch.push(body, &[&text])?;
        self.append(addition)?;
        Ok(Recorded { seq })
    }
}
