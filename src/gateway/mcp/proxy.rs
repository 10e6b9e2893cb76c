//! What to do with each message. All pass as they are, but for tool calls.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use rmcp::model::{CallToolRequestParams, ErrorCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Decider;
use super::message::{self, CALL, CANCELLED, LIST, LIST_CHANGED, Message};
use crate::gateway::wire::{AskedCall, Question, Refusal, Reply, Report};
use crate::input::json::text_of;
use crate::ledger::Seq;
use crate::pipeline::defense::Verdict;
use crate::progress::warn;

const TIME_TO_LIST: Duration = Duration::from_secs(20);

/// The lines that are due to each side.
#[derive(Default)]
pub struct Outbox {
    pub client: Vec<Vec<u8>>,
    pub server: Vec<Vec<u8>>,
}

/// Our own request for the server's tools, which may take several pages.
struct Listing {
    id: Value,
    tools: Vec<Value>,
    since: Instant,
}

pub struct Proxy<'a> {
    pub outbox: Outbox,
    decider: &'a mut dyn Decider,
    /// All of a question but its call.
    template: Question,
    /// The server's tools as last seen, until they are on record.
    unrecorded_tools: Option<Value>,
    tools_are_stale: bool,
    listing: Option<Listing>,
    lists_asked: u64,
    /// What the client last said of itself, which newer servers want with every request.
    meta: Value,
    /// The ids of the client's requests for the first page of tools.
    client_lists: HashSet<String>,
    /// Calls that wait for the list of tools.
    waiting: VecDeque<Message>,
    /// The decision of each call that the server has, by its id. Clients take "1" for 1.
    running: HashMap<String, Seq>,
    unreported: VecDeque<Report>,
}

impl<'a> Proxy<'a> {
    pub fn new(decider: &'a mut dyn Decider, template: Question) -> Self {
        let (outbox, unrecorded_tools, listing, lists_asked, meta) = Default::default();
        let (client_lists, waiting, running, unreported) = Default::default();
        Self {
            outbox,
            decider,
            template,
            unrecorded_tools,
            tools_are_stale: true,
            listing,
            lists_asked,
            meta,
            client_lists,
            waiting,
            running,
            unreported,
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn take_from_client(&mut self, line: Vec<u8>) {
        let message = match Message::from_client(line) {
            Ok(message) => message,
            Err(refusal) => return self.answer(&refusal),
        };
        let (id, params) = (&message.value["id"], &message.value["params"]);
        if let Some(meta) = params["_meta"].as_object().filter(|_| !id.is_null()) {
            let standing =
                meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"));
            self.meta = standing.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
        match message.value["method"].as_str() {
            // Its response could pass for that of the call.
            Some(_) if !id.is_null() && self.running.contains_key(&text_of(id)) => {
                return self.answer(&message::error(
                    id,
                    ErrorCode::INVALID_REQUEST,
                    "a call with this id is under way",
                ));
            }
            Some(CALL) if id.is_null() => return warn("dropped a tool call that had no id"),
            Some(CALL) => {
                self.waiting.push_back(message);
                return self.advance();
            }
            Some(LIST) if params["cursor"].is_null() => self.client_lists.extend([text_of(id)]),
            Some(CANCELLED) => self.waiting.retain(|call| call.value["id"] != params["requestId"]),
            _ => {}
        }
        self.outbox.server.push(message.line.into());
    }

    pub fn take_from_server(&mut self, line: Vec<u8>) {
        let value = match message::from_server(&line) {
            Ok(value) => value,
            Err(_) if self.running.is_empty() => return self.outbox.client.push(line),
            // It may be a result, and the agent is to read none that is not on record.
            Err(id) if self.running.contains_key(&text_of(&id)) => {
                let error = message::error(
                    &id,
                    ErrorCode::INTERNAL_ERROR,
                    "the call reached the server, but its response cannot be read",
                );
                return self.take_from_server(error.to_string().into());
            }
            Err(_) => return warn("dropped a line of the server's that is no JSON-RPC message"),
        };
        let (id, result) = (text_of(&value["id"]), &value["result"]);
        if let Some(method) = value["method"].as_str() {
            if method == LIST_CHANGED {
                self.ask_for_tools(Vec::new(), &Value::Null, Instant::now());
            }
        } else if value["id"].as_str().is_some_and(|id| id.starts_with(&self.own_id_prefix())) {
            return self.take_page(&value);
        } else if let Some(seq) = self.running.remove(&id) {
            let (status, text) = message::outcome(&value);
            self.unreported.push_back(Report {
                seq,
                status,
                result: Some(text),
                result_sha256: None,
            });
            self.catch_up().unwrap_or_else(warn);
        } else if self.client_lists.remove(&id) && result["tools"].is_array() {
            self.tools_are_stale = !result["nextCursor"].is_null();
            self.unrecorded_tools = (!self.tools_are_stale).then(|| result["tools"].clone());
            self.catch_up().unwrap_or_else(warn);
        }
        self.outbox.client.push(line);
    }

    pub fn tick(&mut self) {
        self.decider.tick();
        if self.listing.take_if(|listing| listing.since.elapsed() > TIME_TO_LIST).is_some() {
            self.do_without_list("it did not answer in time");
        }
    }

    /// Gives a last try to what is not yet on record.
    pub fn finish(mut self) -> Reply<()> {
        self.catch_up()
    }

    fn answer(&mut self, response: &Value) {
        self.outbox.client.push(response.to_string().into());
    }

    fn own_id_prefix(&self) -> String {
        format!("gateledger-{}-", std::process::id())
    }

    fn ask_for_tools(&mut self, tools: Vec<Value>, cursor: &Value, since: Instant) {
        self.lists_asked += 1;
        let id = json!(format!("{}{}", self.own_id_prefix(), self.lists_asked));
        let given =
            [("cursor", cursor), ("_meta", &self.meta)].into_iter().filter(|(_, v)| !v.is_null());
        let params: Value = given.map(|(key, value)| (key, value.clone())).collect();
        let request = json!({"jsonrpc": "2.0", "id": id, "method": LIST, "params": params});
        self.outbox.server.push(request.to_string().into());
        self.listing = Some(Listing { id, tools, since });
    }

    fn take_page(&mut self, response: &Value) {
        let Some(Listing { mut tools, since, .. }) =
            self.listing.take_if(|l| l.id == response["id"])
        else {
            return;
        };
        let Some(page) = response["result"]["tools"].as_array() else {
            return self.do_without_list(&response["error"].to_string());
        };
        tools.extend_from_slice(page);
        match &response["result"]["nextCursor"] {
            Value::Null => {
                (self.unrecorded_tools, self.tools_are_stale) = (Some(tools.into()), false);
                self.catch_up().unwrap_or_else(warn);
                self.advance();
            }
            cursor => self.ask_for_tools(tools, cursor, since),
        }
    }

    /// Decides the waiting calls by the tool file alone. The next call asks for the list again.
    fn do_without_list(&mut self, cause: &str) {
        warn(format_args!(
            "the server did not list its tools, so only those of the tool file are known: {cause}"
        ));
        (self.template.tool_list, self.tools_are_stale) = (None, true);
        std::mem::take(&mut self.waiting).into_iter().for_each(|call| self.gate(call));
    }

    fn advance(&mut self) {
        match self.listing {
            Some(_) => {}
            None if self.tools_are_stale => {
                self.ask_for_tools(Vec::new(), &Value::Null, Instant::now())
            }
            None => std::mem::take(&mut self.waiting).into_iter().for_each(|call| self.gate(call)),
        }
    }

    /// Records what the gate has yet to hear. No call is decided on less than the agent has read.
    fn catch_up(&mut self) -> Reply<()> {
        if let Some(tools) = self.unrecorded_tools.clone() {
            self.template.tool_list = Some(self.decider.record_tool_list(tools)?.seq);
            self.unrecorded_tools = None;
        }
        while let Some(report) = self.unreported.front() {
            match self.decider.record_outcome(report.clone()) {
                // An earlier try got through, though its answer did not.
                Ok(_) | Err(Refusal { status: Refusal::CONFLICT, .. }) => {
                    self.unreported.pop_front()
                }
                Err(refusal) => return Err(refusal),
            };
        }
        Ok(())
    }

    fn gate(&mut self, Message { value, line }: Message) {
        let id = &value["id"];
        let call = match CallToolRequestParams::deserialize(&value["params"]) {
            Ok(call) => {
                AskedCall { tool: call.name.into(), arguments: call.arguments.unwrap_or_default() }
            }
            Err(cause) => {
                return self.answer(&message::error(
                    id,
                    ErrorCode::INVALID_PARAMS,
                    &cause.to_string(),
                ));
            }
        };
        let decided = self
            .catch_up()
            .and_then(|()| self.decider.decide(Question { call, ..self.template.clone() }));
        match decided {
            Ok(answer) if answer.decision == Verdict::Allow => {
                self.running.insert(text_of(id), answer.seq);
                self.outbox.server.push(line.into());
            }
            Ok(answer) => self.answer(&message::tool_error(id, message::why_blocked(&answer))),
            Err(refusal) => {
                warn(&refusal);
                self.answer(&message::tool_error(
                    id,
                    format!("gateledger could not decide, so this call did not run: {refusal}"),
                ));
            }
        }
    }
}
