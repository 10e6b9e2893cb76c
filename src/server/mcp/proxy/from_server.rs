//! The server's messages. Each passes as it is, once all that the agent can read in it is on record.

use rmcp::model::ErrorCode;
use serde_json::Value;

use super::state::Proxy;
use crate::api::Seq;
use crate::api::wire::GateResult;
use crate::api::{OutcomeStatus, Sender};
use crate::server::mcp::content;
use crate::server::mcp::message::{self, CALL, LIST, LIST_CHANGED};
use crate::server::mcp::requests::{Id, Request, Running};
use crate::support::observer::warn;

/// The requests with which a connection begins, in the two revisions.
const GREETINGS: [&str; 2] = ["initialize", "server/discover"];
const UNREADABLE: &str = "the request reached the server, but its response cannot be read";

impl Proxy<'_> {
    pub fn take_from_server(&mut self, mut line: Vec<u8>) {
        let message = match message::from_server(&line) {
            Ok(message) => message,
            Err(id) if Id::of(&id).is_some() => {
                let error = message::error(&id, ErrorCode::INTERNAL_ERROR, UNREADABLE);
                return self.take_answer(&error, error.to_string().into());
            }
            Err(_) => {
                let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
                return warn(format_args!(
                    "dropped a line of the server's that is no message: {start}"
                ));
            }
        };
        // In valid JSON this is only white space, but some clients end a line at it.
        line.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b' ');
        match message["method"].as_str() {
            Some(method) => self.take_own_message(method, &message, line),
            None => self.take_answer(&message, line),
        }
    }

    /// A notification, or a request to the client.
    fn take_own_message(&mut self, method: &str, message: &Value, line: Vec<u8>) {
        let id = &message["id"];
        let params = &message["params"];
        if method == LIST_CHANGED {
            self.record.tool_list.note_change();
            if std::mem::take(&mut self.may_follow_change) {
                self.refresh_tool_list();
            }
        }
        let recorded = match params["taskId"].as_str() {
            Some(task) if self.requests.tasks.contains_key(task) => {
                self.record_task_state(method, task, params)
            }
            _ => self.record_reading(method, params, Vec::new()),
        };
        let Err(refusal) = recorded else { return self.outbox.client.push(line) };
        let cause =
            format!("the server's {method} could not be recorded, so it was withheld: {refusal}");
        warn(&cause);
        if !id.is_null() {
            self.tell_server(&message::error(id, ErrorCode::INTERNAL_ERROR, &cause));
        }
    }

    fn take_answer(&mut self, response: &Value, line: Vec<u8>) {
        let id = Id::of(&response["id"]);
        if id.as_ref().is_some_and(|id| self.record.tool_list.is_own_id(id)) {
            return self.take_own_page(response);
        }
        let is_awaited = |id: &Id| !matches!(self.requests.open.get(id), Some(Request::Undecided));
        let request = id.filter(is_awaited).and_then(|id| self.requests.open.remove(&id));
        let is_call = matches!(request, Some(Request::Call(_)));
        let recorded = match request {
            Some(Request::Call(running)) => self.record_result(running, response),
            Some(Request::OfTask { method, task }) => {
                self.record_task_answer(&method, &task, response)
            }
            Some(Request::ToolList { is_first_page }) => {
                self.record.tool_list.take_clients_page(&response["result"], is_first_page);
                self.record_greeting(LIST, response)
            }
            Some(Request::Other { method }) if GREETINGS.contains(&&*method) => {
                self.record_greeting(&method, response)
            }
            Some(Request::Other { method }) => self.record_answer(&method, response),
            // The server could not read a request at all.
            None if response["id"].is_null() && response.get("result").is_none() => {
                self.record_answer("response", response)
            }
            None | Some(Request::Undecided) => {
                let id: String = response["id"].to_string().chars().take(100).collect();
                return warn(format_args!("dropped a response to {id}, which no request awaits"));
            }
        };
        let Err(refusal) = recorded else { return self.outbox.client.push(line) };
        warn(&refusal);
        let cause = format!(
            "the request reached the server, but its response is withheld, since it could not be recorded: {refusal}"
        );
        self.tell_client(&match is_call {
            true => message::tool_error(&response["id"], format!("gateledger: {cause}")),
            false => message::error(&response["id"], ErrorCode::INTERNAL_ERROR, &cause),
        });
    }

    /// The server will not answer this request. Unless it `may_have_arrived`, it never got it.
    pub fn take_loss(&mut self, sent_id: &Value, cause: &str, may_have_arrived: bool) {
        let error = |cause: &str| message::error(sent_id, ErrorCode::INTERNAL_ERROR, cause);
        let Some(id) = Id::of(sent_id) else { return };
        match self.requests.open.get(&id) {
            // Nobody knows how it ended, so it gets no outcome, and an audit shows that.
            Some(Request::Call(running)) if may_have_arrived => {
                if !running.is_cancelled {
                    self.tell_client(&error(&format!("the call may have run, but {cause}")));
                }
                self.requests.open.remove(&id);
            }
            None if !self.record.tool_list.is_own_id(&id) => {}
            _ => self.take_answer(&error(cause), error(cause).to_string().into()),
        }
    }

    fn take_own_page(&mut self, response: &Value) {
        let next_page = self.record.tool_list.take_own_page(response, &self.requests);
        let text =
            self.records_own_tool_list.then(|| content::prose(&response["result"])).flatten();
        if next_page.is_none() || text.is_some() {
            self.record.greeting(LIST, text).unwrap_or_else(warn);
        }
        next_page.iter().for_each(|request| self.tell_server(request));
        self.decide_waiting_calls();
    }

    /// A client that cannot even connect could not tell its user that the gate is away. So this
    /// passes either way, and no call is decided until it is on record.
    fn record_greeting(&mut self, method: &str, response: &Value) -> GateResult<()> {
        let text = content::readable(&response["error"]).or(content::prose(&response["result"]));
        self.record.greeting(method, text).unwrap_or_else(warn);
        Ok(())
    }

    fn record_result(&mut self, running: Running, response: &Value) -> GateResult<()> {
        let decision = running.decision;
        let (status, text) = content::outcome(response);
        if status == OutcomeStatus::Deferred {
            self.requests.defer(running, &response["result"]);
        }
        self.record.outcome(decision, status, Some(text))?;
        // A quick task has ended by its first answer.
        let state = &response["result"];
        match state["taskId"].as_str() {
            Some(task) if self.requests.tasks.get(task).is_some_and(|t| t.decision == decision) => {
                self.record_task_state(CALL, task, state)
            }
            _ => Ok(()),
        }
    }

    fn record_task_answer(&mut self, method: &str, task: &str, response: &Value) -> GateResult<()> {
        if method == "tasks/result" {
            return self.record_task_end(method, task, content::outcome(response));
        }
        let during = vec![self.requests.tasks[task].decision];
        self.record_reading(method, &response["error"], during)?;
        self.record_task_state(method, task, &response["result"])
    }

    /// From revision 2026-07-28 on, the state of a task that has ended holds its result.
    fn record_task_state(&mut self, method: &str, task: &str, state: &Value) -> GateResult<()> {
        let decision = self.requests.tasks[task].decision;
        let mut rest = state.clone();
        if let Some(members) = rest.as_object_mut() {
            members.retain(|name, _| name != "result" && name != "error");
        }
        self.record_reading(method, &rest, vec![decision])?;
        if !state["result"].is_null() || !state["error"].is_null() {
            self.record_task_end(method, task, content::outcome(state))
        } else if state["status"] == "cancelled" && !self.requests.tasks[task].has_ended {
            self.record.outcome(decision, OutcomeStatus::Cancelled, None)
        } else {
            Ok(())
        }
    }

    /// A result can be fetched again, and a call has only one. Any later one is a message.
    fn record_task_end(
        &mut self,
        method: &str,
        task: &str,
        (status, text): (OutcomeStatus, String),
    ) -> GateResult<()> {
        let task = self.requests.tasks.get_mut(task).expect("a task is never forgotten");
        if task.has_ended {
            return self.record.message(Sender::Server, method, text, vec![task.decision]);
        }
        task.has_ended = status.is_final();
        self.record.outcome(task.decision, status, Some(text))
    }

    fn record_answer(&mut self, method: &str, response: &Value) -> GateResult<()> {
        self.record_reading(method, &response["error"], Vec::new())?;
        self.record_reading(method, &response["result"], Vec::new())
    }

    fn record_reading(&mut self, method: &str, value: &Value, during: Vec<Seq>) -> GateResult<()> {
        match content::readable(value) {
            Some(text) => self.record.message(Sender::Server, method, text, during),
            None => Ok(()),
        }
    }
}
