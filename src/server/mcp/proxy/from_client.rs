//! The client's messages. All pass as they are, but for tool calls.

use std::time::{Duration, Instant};

use rmcp::model::ErrorCode;
use serde_json::Value;

use super::state::{HeldCall, Proxy};
use crate::api::Call;
use crate::api::wire::{DecisionResponse, GateResult, Refusal, RequestedCall};
use crate::api::{OutcomeStatus, Sender};
use crate::server::mcp::content;
use crate::server::mcp::message::{self, CALL, CANCELLED, FromClient, LIST};
use crate::server::mcp::requests::{Id, Request, Requests, Running};
use crate::support::observer::warn;

impl Proxy<'_> {
    pub fn take_from_client(&mut self, line: Vec<u8>) {
        let message = match FromClient::read(line) {
            Ok(message) => message,
            Err(refusal) => return self.tell_client(&refusal),
        };
        self.may_follow_change = true;
        let id = &message.value["id"];
        let params = &message.value["params"];
        match message.value["method"].as_str() {
            None => return self.take_response(message),
            Some(_) if !id.is_null() => return self.take_request(message),
            Some(CALL) => return warn("dropped a tool call that had no id"),
            Some(CANCELLED) => self.cancel(&params["requestId"]),
            Some(_) => {}
        }
        self.outbox.server.push(message.line.into());
    }

    fn take_request(&mut self, message: FromClient) {
        let sent_id = &message.value["id"];
        let params = &message.value["params"];
        let method = message.value["method"].as_str().unwrap_or_default();
        let id = match self.free_id(sent_id) {
            Ok(id) => id,
            Err(cause) => {
                return self.tell_client(&message::error(
                    sent_id,
                    ErrorCode::INVALID_REQUEST,
                    cause,
                ));
            }
        };
        if let Some(meta) = params["_meta"].as_object() {
            let standing =
                meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"));
            self.record.tool_list.meta = standing.map(|(k, v)| (k.clone(), v.clone())).collect();
        }
        if method == CALL {
            self.requests.open.insert(id.clone(), Request::Undecided);
            self.waiting.push_back((id, message));
            self.refresh_tool_list();
            return self.decide_waiting_calls();
        }
        if let Err(refusal) = self.record_input(method, params) {
            return self.tell_client(&not_passed_on(sent_id, &refusal));
        }
        let request = match params["taskId"].as_str() {
            _ if method == LIST => Request::ToolList { is_first_page: params["cursor"].is_null() },
            Some(task)
                if method.starts_with("tasks/") && self.requests.tasks.contains_key(task) =>
            {
                Request::OfTask { method: method.into(), task: task.into() }
            }
            _ => Request::Other { method: method.into() },
        };
        self.requests.open.insert(id, request);
        self.outbox.server.push(message.line.into());
    }

    /// With two requests under one id, the answer to one could pass for that to the other.
    fn free_id(&self, id: &Value) -> Result<Id, &'static str> {
        let id = Id::of(id).ok_or("an id is text or a number")?;
        if self.requests.is_taken(&id) || self.record.tool_list.is_own_id(&id) {
            Err("a request with this id is under way")
        } else if self.requests.open.len() >= Requests::MOST_OPEN {
            Err("too many requests are under way")
        } else {
            Ok(id)
        }
    }

    /// The client's answer to a request of the server's, such as a person's confirmation.
    fn take_response(&mut self, FromClient { value, line, .. }: FromClient) {
        let result = &value["result"];
        let input = content::readable(result).filter(|_| result["roots"].is_null());
        let recorded =
            input.map(|text| self.record.message(Sender::Client, "response", text, Vec::new()));
        match recorded {
            Some(Err(refusal)) => self.tell_server(&not_passed_on(&value["id"], &refusal)),
            _ => self.outbox.server.push(line.into()),
        }
    }

    /// From revision 2026-07-28 on, such answers come with a request.
    fn record_input(&mut self, method: &str, params: &Value) -> GateResult<()> {
        match &params["inputResponses"] {
            Value::Null => Ok(()),
            input => self.record.message(Sender::Client, method, input.to_string(), Vec::new()),
        }
    }

    fn cancel(&mut self, id: &Value) {
        let Some(id) = Id::of(id) else { return };
        match self.requests.open.get_mut(&id) {
            Some(Request::Call(running)) if running.is_cancelled => {}
            // It stays open, since a result that crosses the cancellation belongs on record too.
            Some(Request::Call(running)) => {
                running.is_cancelled = true;
                let recorded =
                    self.record.outcome(running.decision, OutcomeStatus::Cancelled, None);
                recorded.unwrap_or_else(warn);
            }
            _ => {
                self.waiting.retain(|(waiting, _)| *waiting != id);
                self.held.retain(|held| held.id != id);
                self.requests.cancel(id);
            }
        }
    }

    pub(super) fn decide_waiting_calls(&mut self) {
        while let Some((id, message)) = self.waiting.pop_front_if(|(_, message)| {
            !self.record.tool_list.is_worth_waiting_for(&message.value["params"]["name"])
        }) {
            if self.record.tool_list.is_overdue() {
                warn(
                    "the server has not listed its tools, so a call is decided on those seen so far",
                );
            }
            self.requests.open.remove(&id);
            self.gate(id, message, self.hold_wait);
        }
    }

    /// Passes the call on if it is allowed. If it is held, it waits for so long.
    pub(super) fn gate(&mut self, id: Id, message: FromClient, hold_wait: Duration) {
        let sent_id = &message.value["id"];
        let undecided = |cause: &dyn std::fmt::Display| {
            warn(cause);
            let text = format!("gateledger could not decide, so this call did not run: {cause}");
            message::tool_error(sent_id, text)
        };
        let asked = message.call();
        let answer = asked
            .map_err(|cause| message::error(sent_id, ErrorCode::INVALID_PARAMS, cause))
            .and_then(|asked| {
                self.ask(asked, &message.value["params"]).map_err(|it| undecided(&it))
            });
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(response) => return self.tell_client(&response),
        };
        if let Some(call) = answer.final_call.take() {
            let Some(line) = message.with_call(&call) else {
                return self.tell_client(&undecided(&"it cannot be written anew"));
            };
            let running = Running { decision: answer.seq, call, is_cancelled: false };
            self.requests.open.insert(id, Request::Call(running));
            return self.outbox.server.push(line.into());
        }
        let why_blocked = message::why_blocked(&answer);
        let Some(hold) = answer.hold.filter(|_| !hold_wait.is_zero()).map(|hold| hold.id) else {
            return self.tell_client(&message::tool_error(sent_id, why_blocked));
        };
        let asked_last = Instant::now();
        let gives_up = asked_last + hold_wait;
        self.requests.open.insert(id.clone(), Request::Undecided);
        self.held.push(HeldCall { id, message, hold, why_blocked, gives_up, asked_last });
    }

    fn ask(&mut self, asked: RequestedCall, params: &Value) -> GateResult<DecisionResponse> {
        let call = Call::new(&asked.tool, asked.arguments.clone());
        let continues = self.requests.continued_by(&call, params);
        self.record_input(CALL, params)?;
        let answer = self.record.decide(asked, continues)?;
        if let Some(decision) = continues {
            self.requests.forget_continued(decision);
        }
        Ok(answer)
    }
}

fn not_passed_on(id: &Value, refusal: &Refusal) -> Value {
    warn(refusal);
    let cause = format!("the input could not be recorded, so it was not passed on: {refusal}");
    message::error(id, ErrorCode::INTERNAL_ERROR, &cause)
}
