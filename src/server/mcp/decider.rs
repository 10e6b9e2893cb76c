//! Who decides for the proxy: a gate of its own, or a running `serve`.

use serde_json::{Value, json};

use crate::api::wire::{
    DecisionRequest, DecisionResponse, GateResult, Message, OutcomeReport, Recorded, Refusal,
};
use crate::api::{GateHandle, Hash, HoldState, Role, Seq};
use crate::server::client::RemoteGate;

/// Each method returns once what it recorded is durable.
pub trait Decider {
    fn decide(&mut self, question: DecisionRequest) -> GateResult<DecisionResponse>;
    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded>;
    fn record_message(&mut self, message: Message) -> GateResult<Recorded>;
    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded>;
    fn hold_state(&mut self, id: Seq) -> GateResult<HoldState>;
}

pub struct OwnGate {
    pub handle: GateHandle,
    pub caller: String,
    /// The client's, if it had to show one.
    pub token: Option<String>,
}

impl OwnGate {
    /// The caller on record where clients show no token.
    pub const NAMELESS_CALLER: &str = "mcp";

    /// A call may have waited, for its body or for the list of tools, since its token was checked.
    fn check_token(&self) -> GateResult<()> {
        let Some(token) = &self.token else { return Ok(()) };
        match self.handle.caller(token.as_bytes()) {
            Some(it) if it.name == self.caller && matches!(it.role, None | Some(Role::Agent)) => {
                Ok(())
            }
            _ => Err(Refusal::new(Refusal::UNAUTHORIZED, "the client's token has been withdrawn")),
        }
    }
}

impl Decider for OwnGate {
    fn decide(&mut self, request: DecisionRequest) -> GateResult<DecisionResponse> {
        self.check_token()?;
        let caller = self.caller.clone();
        self.handle.ask_and_wait(move |gate| gate.decide(&caller, None, request))
    }

    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded> {
        let caller = self.caller.clone();
        self.handle.ask_and_wait(move |gate| gate.record_outcome(&caller, report))
    }

    fn record_message(&mut self, message: Message) -> GateResult<Recorded> {
        let caller = self.caller.clone();
        self.handle.ask_and_wait(move |gate| gate.record_message(&caller, message))
    }

    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded> {
        self.handle.ask_and_wait(|gate| gate.record_tool_list(tools))
    }

    fn hold_state(&mut self, id: Seq) -> GateResult<HoldState> {
        self.handle.ask_and_wait(move |gate| gate.hold_state(id))
    }
}

impl Decider for RemoteGate {
    fn decide(&mut self, question: DecisionRequest) -> GateResult<DecisionResponse> {
        self.post("v1/decisions", &question)
    }

    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded> {
        match self.post("v1/outcomes", &report) {
            Err(Refusal { status: Refusal::TOO_LARGE, .. }) => {
                let result_sha256 = hash_in_place_of(report.result);
                self.post("v1/outcomes", &OutcomeReport { result: None, result_sha256, ..report })
            }
            reply => reply,
        }
    }

    fn record_message(&mut self, message: Message) -> GateResult<Recorded> {
        match self.post("v1/messages", &message) {
            Err(Refusal { status: Refusal::TOO_LARGE, .. }) => {
                let text_sha256 = hash_in_place_of(message.text);
                self.post("v1/messages", &Message { text: None, text_sha256, ..message })
            }
            reply => reply,
        }
    }

    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded> {
        let named = |Refusal { status, cause }| Refusal {
            status,
            cause: format!("the server's list of tools: {cause}"),
        };
        self.post("v1/tool-lists", &json!({"tools": tools})).map_err(named)
    }

    fn hold_state(&mut self, id: Seq) -> GateResult<HoldState> {
        self.poll(&format!("v1/holds/{id}"))
    }
}

fn hash_in_place_of(text: Option<String>) -> Option<Hash> {
    crate::support::observer::warn(
        "a result is over the gate's limit, so only its hash is recorded",
    );
    text.map(|text| Hash::sha256(text.as_bytes()))
}
