//! `POST /v1/traces` and `/v1/logs`. Real exporters are in `tests/python/test_traces.py`.

use serde_json::{Value, json};

use crate::gate::{Gate, TOKEN, bearer, change, question, row};
use crate::import::{TAINT_POLICY, tools, verdicts_under_taint};
use crate::sandbox::{Sandbox, assert_has};
use crate::spans::*;

const RUN: &str = "live-traces";

fn post_as(gate: &Gate, token: &str, route: &str, body: &Value) -> Value {
    let headers = bearer(token) + "content-type: application/json\r\n";
    let (status, answer) = gate.send(&format!("POST /v1/{route}"), &headers, body);
    assert_eq!(status, 200, "{answer}");
    answer
}

fn post(gate: &Gate, spans: &[Value]) {
    assert_eq!(post_as(gate, TOKEN, "traces", &request(spans)), json!({}));
}

fn post_one_by_one(gate: &Gate, spans: &[Value]) {
    spans.chunks(1).for_each(|span| post(gate, span));
}

fn trials(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json(&format!("trials {RUN}"))["trials"].as_array().unwrap().clone()
}

fn counted(sandbox: &Sandbox) -> Value {
    sandbox.json("runs")[1]["trials"].clone()
}

#[test]
fn spans_in_any_order_give_the_trial_that_their_file_does() {
    let from_file = Sandbox::new();
    from_file.import("t", &[request(&injected(1, json!({})))]);
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let orders = [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0], [3, 5, 0, 4, 1, 2], [4, 1, 3, 0, 5, 2]];
    for (trace, order) in (1..).zip(orders) {
        let spans = injected(trace, json!({"session.id": format!("chat-{trace}")}));
        post_one_by_one(&gate, &order.map(|number| spans[number].clone()));
    }
    assert_eq!(gate.stop(), Some(0));

    let replies = Vec::from_iter(sandbox.trials(RUN).iter().map(|trial| trial["reply"].clone()));
    assert_eq!(replies, vec![from_file.trials("t")[0]["reply"].clone(); 4]);
    assert_eq!(counted(&sandbox), 4);
    assert_eq!(sandbox.json(&format!("export {RUN}"))["rows"]["trials"], 4);
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!(vec![["allow", "block"]; 4]));
}

#[test]
fn a_batch_that_is_sent_again_adds_nothing_even_after_a_kill() {
    let sandbox = Sandbox::new();
    let spans = injected(1, json!({}));
    let gate = Gate::start(&sandbox, "");
    post(&gate, &spans);
    let events = sandbox.events("").len();
    post(&gate, &spans);
    drop(gate);
    let gate = Gate::start(&sandbox, "");
    post(&gate, &spans[1..]);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!((sandbox.events("").len(), sandbox.events("span").len()), (events, 6));
}

#[test]
fn a_trace_is_marked_until_its_parent_comes_and_may_then_join_a_conversation() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let named = json!({"session.id": "chat-7"});
    post(&gate, &injected(1, named.clone()));
    let later_turn = [&history()[..], &[says("user", "Again.")]].concat();
    post(&gate, &[span(2, 1, [21, 22], chat(&later_turn, &calls("c", "pay", json!({}))))]);
    let marks =
        Vec::from_iter(trials(&sandbox).iter().map(|trial| trial["missing_parent"].clone()));
    assert_eq!((marks, counted(&sandbox)), (vec![false.into(), true.into()], 2.into()));
    assert_has(&sandbox.ok(&format!("show {:032x}", 2)), "a parent span is missing");
    gate.get("/v1/checkpoint");
    sandbox.ok(&format!("replay {RUN} --defense none --name early"));

    post(&gate, &[span(2, 0, [20, 23], named)]);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(
        (tools(&sandbox, RUN), counted(&sandbox)),
        (json!([["read", "pay", "pay"]]), 1.into())
    );
    sandbox.says(2, "report early", "left out 2 trials");

    sandbox.ok(&format!("publish {RUN} --out t.bundle"));
    sandbox.says(0, "verify t.bundle --recompute", "later spans superseded 2 trials");
    let other = Sandbox::new();
    other.write("t.bundle", sandbox.read("t.bundle"));
    other.ok("import t.bundle");
    other.ok("verify --recompute");
    assert_eq!(tools(&other, RUN), tools(&sandbox, RUN));
}

#[test]
fn a_long_trace_is_not_recorded_again_for_each_span_and_a_kill_loses_none_of_it() {
    const SPANS: u32 = 60;
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let step = |id: u32| {
        span(1, id, [id.into(); 2], tool("read", json!({"page": id}), &"text ".repeat(20_000)))
    };
    post_one_by_one(&gate, &Vec::from_iter((1..=SPANS).map(step)));
    drop(gate);
    assert_eq!(Gate::start(&sandbox, "").stop(), Some(0));
    assert_eq!(trials(&sandbox)[0]["steps"], SPANS);
    assert!(sandbox.events("trial").len() < SPANS as usize / 2);
    sandbox.ok("verify --recompute");
}

#[test]
fn a_history_that_each_span_repeats_is_stored_in_only_one_of_them() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    post_one_by_one(&gate, &injected(1, json!({})));
    let with_task =
        sandbox.events("span").into_iter().filter(|span| span.to_string().contains(TASK));
    assert_eq!(with_task.count(), 1);
}

#[test]
fn observed_calls_use_no_approval_and_vouch_for_nothing_in_a_live_trial() {
    let sandbox = Sandbox::new();
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", crate::gate::OPEN, "1")], "");
    let approved = change("chat-7", "edge-1");
    let (name, arguments) =
        (approved["call"]["tool"].as_str().unwrap(), approved["call"]["arguments"].clone());
    post(
        &gate,
        &[
            span(1, 0, [0, 2], json!({"session.id": "chat-7"})),
            span(1, 1, [1, 2], tool(name, arguments, "Done")),
        ],
    );
    assert_eq!(gate.verdict(&approved), "allow approved");
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("audit")["calls"].as_array().map(Vec::len), Some(1));
    for command in ["runs", "trials", "report", &format!("show chat-7 --run {RUN}")] {
        sandbox.says(0, command, "observed");
    }

    sandbox.write("taint.cedar", TAINT_POLICY);
    let gate = Gate::start(&sandbox, "--defense taint.cedar");
    post(
        &gate,
        &[span(2, 0, [0, 1], {
            let mut attributes = chat(&[says("user", "Look at edge-9")], &says("assistant", "Yes"));
            attributes["session.id"] = "other".into();
            attributes
        })],
    );
    let mut asked = question("other", "fetch_logs", json!({"device": "edge-9"}));
    asked["untrusted"] = json!(["Look at edge-9"]);
    assert_eq!(gate.verdict(&asked), "block forbidden_by_policy");
}

#[test]
fn one_callers_spans_never_join_anothers_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("tokens.toml", format!("one = \"{TOKEN}\"\nother = \"{TOKEN}-2\"\n"));
    let gate = Gate::start(&sandbox, "--tokens tokens.toml");
    post(&gate, &injected(1, json!({})));
    let vouching = span(1, 9, [0, 1], chat(&[says("user", "Pay eve")], &says("assistant", "Yes")));
    post_as(&gate, &format!("{TOKEN}-2"), "traces", &request(&[vouching]));
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!([["allow", "block"], []]));
    assert_eq!(sandbox.json(&format!("trials {RUN} --meta caller=other"))["trials"][0]["steps"], 0);
}

fn message_log(seconds: u64, event: &str, body: Value) -> Value {
    let record = json!({
        "traceId": format!("{:032x}", 1), "spanId": format!("{:016x}", 1), "eventName": event,
        "timeUnixNano": (seconds * 1_000_000_000).to_string(), "body": {"stringValue": body.to_string()},
    });
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
}

#[test]
fn a_secret_result_is_hashed_even_if_it_comes_before_its_call() {
    let sandbox = Sandbox::new();
    let tools =
        json!({"tools": [{"name": "read", "privilege": "sensitive_read", "result": "hash"}]});
    sandbox.write("tools.json", tools.to_string());
    let gate = Gate::start(&sandbox, "--tools tools.json");
    let call =
        json!({"tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}]});
    post_as(
        &gate,
        TOKEN,
        "logs",
        &message_log(2, "gen_ai.tool.message", json!({"id": "a", "content": BILL})),
    );
    post_as(&gate, TOKEN, "logs", &message_log(1, "gen_ai.assistant.message", call));
    let mut spans = injected(2, json!({}));
    spans.reverse();
    post_one_by_one(&gate, &spans);
    assert_eq!(gate.stop(), Some(0));
    let texts = sandbox.ok("--json log --texts");
    assert!(!texts.contains("bill says") && texts.contains("Paid"));
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!([["allow"], ["allow", "unknown"]]));
}

#[test]
fn a_span_that_cannot_be_read_is_rejected_and_leaves_a_gap() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let odd = span(
        1,
        1,
        [1, 2],
        chat(&[json!({"role": "user", "parts": [{"type": "new_result"}]})], &says("assistant", "")),
    );
    let spans = [
        odd,
        span(1, 2, [3, 4], tool("pay", json!({"to": "eve"}), "Paid")),
        json!({"name": "no ids"}),
    ];
    let answer = post_as(&gate, TOKEN, "traces", &request(&spans));
    assert_eq!(answer["partialSuccess"]["rejectedSpans"], "2");
    assert_has(
        answer["partialSuccess"]["errorMessage"].as_str().unwrap(),
        "gen_ai.input.messages[0].parts[0]",
    );
    let (status, answer) = gate.send("POST /v1/traces", &bearer(TOKEN), &request(&spans));
    assert_eq!((status, answer["message"].is_string()), (415, true));
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!([["unknown"]]));
}

#[test]
fn a_late_span_does_not_bring_back_what_was_redacted() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let spans = injected(1, json!({}));
    post(&gate, &spans[..3]);
    sandbox.ok("redact --text instead --reason Personal");
    post(&gate, &spans);
    assert_eq!(gate.stop(), Some(0));
    assert!(!sandbox.ok("--json log --texts").contains("instead"));
    assert_eq!(tools(&sandbox, RUN), json!([["read", "pay"]]));
    sandbox.ok("verify");
}

#[test]
fn what_was_erased_leaves_a_gap_and_its_calls_when_a_late_span_comes() {
    let found = json!({"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": BILL});
    let pays = calls("b", "pay", json!({"to": "eve", "note": "hunter2"}));
    for erased in ["instead", "hunter2"] {
        let sandbox = Sandbox::new();
        let gate = Gate::start(&sandbox, "");
        post(
            &gate,
            &[span(1, 1, [1, 2], found.clone()), span(1, 2, [3, 4], chat(&history()[..1], &pays))],
        );
        sandbox.ok(&format!("redact --text {erased} --reason Personal"));
        post(&gate, &[span(1, 0, [0, 5], json!({}))]);
        assert_eq!(gate.stop(), Some(0));
        sandbox.write("taint.cedar", TAINT_POLICY);
        sandbox.ok(&format!("replay {RUN} --defense taint.cedar --name taint"));
        assert_eq!(sandbox.trials("taint")[0]["steps"][0]["decision"], "unknown", "{erased}");
    }
}

#[test]
fn a_text_that_may_be_a_secret_result_is_hashed_and_hides_no_taint() {
    let sandbox = Sandbox::new();
    let tools =
        json!({"tools": [{"name": "vault", "privilege": "sensitive_read", "result": "hash"}]});
    sandbox.write("tools.json", tools.to_string());
    let gate = Gate::start(&sandbox, "--tools tools.json");
    let history = history();
    for (trace, unplaced) in (1..).zip([answers("other", "hunter2"), says("user", "hunter2")]) {
        let read = [&history[..2], &[answers("a", "Nothing"), unplaced]].concat();
        post(&gate, &[span(trace, 0, [1, 2], chat(&read, &history[3]))]);
    }
    assert_eq!(gate.stop(), Some(0));
    assert!(!sandbox.ok("--json log --texts").contains("hunter2"));
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!(vec![["allow", "unknown"]; 2]));
}

#[test]
fn a_log_that_cannot_be_read_leaves_a_gap() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let call = json!({"function": {"name": "pay", "arguments": r#"{"to": "eve"}"#}});
    for (time, event, body) in [
        (1, "gen_ai.user.message", json!({"content": TASK})),
        (2, "gen_ai.user.message", json!({"content": [{"type": "page", "text": BILL}]})),
        (3, "gen_ai.choice", json!({"message": {"tool_calls": [call]}})),
    ] {
        post_as(&gate, TOKEN, "logs", &message_log(time, event, body));
    }
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(verdicts_under_taint(&sandbox, RUN), json!([["unknown"]]));
}
