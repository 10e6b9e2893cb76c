//! Any lines through the MCP proxy. Each line of the input is `c` or `s`, for the client or the
//! server, and then what that side sends.

use std::cell::RefCell;

use serde_json::{Value, json};

use crate::gate::wire::{
    DecisionRequest, DecisionResponse, GateResult, Message, OutcomeReport, Recorded,
};
use crate::ledger::Seq;
use crate::policy::Verdict;
use crate::server::mcp::{Decider, Proxy};
use crate::store::HoldState;
use crate::support::input::json;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = r#"c{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"x":1.00000000000000000001}}}
c{"id":"1","method":"tools/call","params":{"name":"t"}}
s{"id":2147483647,"result":{"tools":[{"name":"t"}],"nextCursor":""}}
s{"id":1.0,"result":{"resultType":"input_required","requestState":"s"}}
c{"id":2,"method":"tools/call","params":{"name":"t","arguments":{"x":1.0},"requestState":"s"}}
s{"id":2,"result":{"task":{"taskId":"a"}}}
s{"id":2,"result":{"content":[{"type":"text","text":"again"}]}}
c{"id":3,"method":"tasks/result","params":{"taskId":"a"}}
s{"id":3,"result":{"content":[{"type":"text","text":"done \ud83d"}]}}
c{"id":4,"method":"tools/call","params":{"name":"no","arguments":{"$serde_json::private::RawValue":"1"}}}
c{"id":5,"method":"resources/read"}
s{"method":"notifications/tools/list_changed"}
s{"id":5,"result":{"contents":[{"text":"a \"page\""}]}}
c{"id":6,"method":"tools/call","params":{"name":"t","arguments":{"y":{"$serde_json::private::RawValue":"2"}}}}
s{"id":2147483646,"error":{"code":1}}
c{"method":"notifications/cancelled","params":{"requestId":6}}
s{"id":6,"result":{"content":[{"type":"resource","resource":{"text":"late"}}]}}"#;
    vec![seed.into()]
}

/// What a gate would have on record.
#[derive(Default)]
struct Heard {
    /// Those that the server has not been sent yet.
    allowed: Vec<Value>,
    decisions: u64,
    texts: Vec<String>,
}

/// It allows every call that a gate could record, but for those of the tool `no`.
struct Lenient<'a>(&'a RefCell<Heard>);

impl Decider for Lenient<'_> {
    fn decide(&mut self, question: DecisionRequest) -> GateResult<DecisionResponse> {
        let call = Some(question.checked_call()?.into_call()).filter(|call| call.tool != "no");
        let mut heard = self.0.borrow_mut();
        heard.decisions += 1;
        heard.allowed.extend(call.as_ref().map(|call| json!([call.tool, call.arguments])));
        Ok(DecisionResponse {
            decision: if call.is_some() { Verdict::Allow } else { Verdict::Block },
            reasons: Vec::new(),
            policies: Vec::new(),
            seq: Seq(heard.decisions),
            replayed: false,
            hold: None,
            would_block: false,
            final_call: call,
            suggested: None,
            detail: None,
            nearest: Vec::new(),
        })
    }

    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded> {
        self.0.borrow_mut().texts.extend(report.result);
        Ok(Recorded { seq: Seq(0) })
    }

    fn record_message(&mut self, message: Message) -> GateResult<Recorded> {
        self.0.borrow_mut().texts.extend(message.text);
        Ok(Recorded { seq: Seq(0) })
    }

    fn record_tool_list(&mut self, _: Value) -> GateResult<Recorded> {
        Ok(Recorded { seq: Seq(0) })
    }

    fn hold_state(&mut self, _: Seq) -> GateResult<HoldState> {
        unreachable!("it holds no call")
    }
}

/// The server must get exactly the calls that were allowed. The client must get no more answers
/// than it made requests, and no text of a result that is not on record.
pub fn run(bytes: &[u8]) {
    let heard = RefCell::new(Heard::default());
    let mut decider = Lenient(&heard);
    let mut proxy = Proxy::new(
        &mut decider,
        DecisionRequest { trial: "t".into(), ..DecisionRequest::default() },
    );
    let mut unanswered = 0_usize;
    let mut has_greeted = false;
    for line in bytes.split(|byte| *byte == b'\n') {
        match line.split_first() {
            Some((b'c', line)) => proxy.take_from_client(line.into()),
            Some((b's', line)) => proxy.take_from_server(line.into()),
            _ => continue,
        }
        let mut heard = heard.borrow_mut();
        for sent in proxy.outbox.server.drain(..).map(|line| read(&line)) {
            let method = sent["method"].as_str().unwrap_or_default();
            let params = &sent["params"];
            if method == "tools/call" {
                let arguments = params["arguments"].as_object().cloned().unwrap_or_default();
                assert!(!heard.allowed.is_empty(), "{sent} was not allowed");
                assert_eq!(heard.allowed.remove(0), json!([params["name"], arguments]));
            }
            unanswered += usize::from(!method.is_empty() && !sent["id"].is_null());
            // Of the answer to these, a client shows only the prose.
            has_greeted |= line[0] == b'c'
                && read(&line[1..])["method"] == method
                && ["initialize", "server/discover", "tools/list"].contains(&method);
        }
        assert_eq!(heard.allowed, [Value::Null; 0]);
        // The proxy's own answers are no part of this.
        let is_servers = |passed: &Vec<u8>| line[0] == b's' && passed.len() == line.len() - 1;
        for passed in proxy.outbox.client.drain(..).filter(is_servers).map(|line| read(&line)) {
            if passed.get("result").is_none() || passed != read(&line[1..]) {
                continue;
            }
            unanswered = unanswered.checked_sub(1).expect("no request awaited it");
            for text in texts_in(&passed["result"]).filter(|_| !has_greeted) {
                let escaped = json!(text).to_string();
                let has_it = |known: &String| known.contains(text) || known.contains(&escaped);
                assert!(heard.texts.iter().any(has_it), "{text:?} is not on record");
            }
        }
    }
}

/// As a lenient client or server would.
fn read(line: &[u8]) -> Value {
    let line = String::from_utf8_lossy(line);
    json::parse(&json::without_half_surrogates(&json::without_non_finite(&line)))
        .unwrap_or_default()
}

fn texts_in(result: &Value) -> impl Iterator<Item = &str> {
    let blocks = ["content", "contents"].into_iter().filter_map(|key| result[key].as_array());
    blocks
        .flatten()
        .filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()))
}
