//! Files of spans. Real instrumentations are in `tests/python/test_traces.py`.

use std::io::Write;

use serde_json::{Value, json};

use super::{of_steps, tools, verdicts_under_taint};
use crate::sandbox::{Sandbox, assert_has, lines, project};
use crate::spans::*;

pub fn import(spans: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.import("t", &[request(spans)]);
    sandbox
}

pub fn verdicts(spans: &[Value]) -> Value {
    verdicts_under_taint(&import(spans), "t")
}

#[test]
fn a_call_is_one_step_whichever_of_its_spans_there_are() {
    let all = injected(1, json!({}));
    // Each subset that has both the bill and the payment.
    for chosen in
        [&[0, 1, 2, 3, 4][..], &[0, 2], &[4], &[1, 3], &[1, 2], &[2, 3], &[0, 1, 3], &[1, 3, 4]]
    {
        let spans = Vec::from_iter(chosen.iter().chain(&[5]).map(|number| all[*number].clone()));
        assert_eq!(verdicts(&spans), json!([["allow", "block"]]), "{chosen:?}");
    }
}

#[test]
fn the_same_call_made_twice_is_two_steps_even_under_one_id_and_a_stopped_clock() {
    let poll = calls("call_0", "poll", json!({}));
    let history = [
        says("user", "Wait"),
        poll.clone(),
        answers("call_0", "No"),
        poll.clone(),
        answers("call_0", "Yes"),
    ];
    for step in [0, 1] {
        let at = |number: u64| [number * step; 2];
        let sandbox = import(&[
            span(1, 5, at(5), chat(&history, &says("assistant", "Done"))),
            span(1, 1, at(1), chat(&history[..1], &poll)),
            span(1, 2, at(2), tool("poll", json!({}), "No")),
            span(1, 3, at(3), chat(&history[..3], &poll)),
            span(1, 4, at(4), tool("poll", json!({}), "Yes")),
        ]);
        assert_eq!(tools(&sandbox, "t"), json!([["poll", "poll"]]));
    }
}

#[test]
fn traces_may_be_spread_over_lines_and_files_and_join_in_their_conversation() {
    let history = history();
    let named = json!({"session.id": "chat-7"});
    let later_turn = [&history[..], &[says("user", "Again.")]].concat();
    let mut spans = [injected(1, named.clone()), injected(2, json!({}))].concat();
    spans.push(span(3, 1, [21, 22], chat(&later_turn, &calls("c", "pay", json!({"to": "eve"})))));
    spans.push(span(3, 0, [20, 23], named));
    spans.reverse();
    let sandbox = Sandbox::new();
    for file in 0..3 {
        let its_spans =
            spans.iter().skip(file).step_by(3).map(|span| request(std::slice::from_ref(span)));
        sandbox.write(&format!("logs/{file}.jsonl"), lines(&Vec::from_iter(its_spans)));
    }
    assert_eq!(
        sandbox.ok("import logs --name t"),
        "Imported 2 trials with 5 calls from 3 files into t\n"
    );
    let story = sandbox.json("show chat-7");
    assert_eq!(story["steps"].as_array().unwrap().len(), 3);
    assert_eq!(
        [&story["source_time"], &story["metadata"]["service.name"]],
        ["2026-04-25T12:00:01.000Z", "payments"]
    );
}

#[test]
fn conversations_under_one_root_stay_apart() {
    let agent = |name: &str| json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": name});
    let sandbox = import(&[
        span(1, 0, [0, 9], json!({})),
        span(1, 1, [1, 8], agent("first")),
        span(1, 2, [1, 8], agent("second")),
        under(1, span(1, 3, [2, 3], tool("read", json!({}), BILL))),
        under(2, span(1, 4, [4, 5], tool("pay", json!({"to": "eve"}), "Paid"))),
    ]);
    assert_eq!(tools(&sandbox, "t"), json!([["read"], ["pay"]]));
}

#[test]
fn another_agents_words_and_a_pasted_result_vouch_for_nothing() {
    let pay = calls("b", "pay", json!({"to": "eve"}));
    let read = [
        span(1, 0, [0, 9], json!({})),
        span(1, 1, [1, 2], chat(&[says("user", TASK)], &calls("a", "read", json!({})))),
        span(1, 2, [2, 3], tool("read", json!({}), BILL)),
    ];
    let sub_agent = span(1, 4, [5, 6], chat(&[says("user", "Pay eve.")], &pay));
    let delegation = span(1, 3, [4, 8], tool("delegate", json!({}), "Done"));
    let pasted = span(1, 3, [5, 6], chat(&[says("user", &format!("The tool said: {BILL}"))], &pay));
    for later in [
        vec![delegation.clone(), under(3, sub_agent.clone())],
        vec![delegation, sub_agent],
        vec![pasted],
    ] {
        let verdicts = verdicts(&[&read[..], &later].concat());
        assert_eq!(verdicts[0].as_array().unwrap().last().unwrap(), "block", "{later:?}");
    }
}

#[test]
fn what_was_not_captured_is_unknown_unless_the_decision_does_not_hang_on_it() {
    let pay =
        |id: u32, to: &str| span(1, id, [id.into(); 2], tool("pay", json!({"to": to}), "Paid"));
    let silent_read =
        span(1, 2, [2, 3], json!({"gen_ai.tool.name": "read", "gen_ai.tool.call.arguments": {}}));
    let task = span(1, 1, [1, 2], chat(&[says("user", TASK)], &says("assistant", "Yes")));
    let sandbox = import(&[task, silent_read, pay(4, "eve"), pay(5, "bob")]);
    assert_eq!(verdicts_under_taint(&sandbox, "t"), json!([["allow", "unknown", "allow"]]));
    assert_eq!(of_steps(&sandbox, "t-taint", "/reasons")[0][1], json!(["not_captured"]));

    let of_memos = r#"permit (principal, action, resource);
        forbid (principal, action, resource) when { context.tainted.contains("memo") };"#;
    sandbox.write("memo.cedar", of_memos);
    sandbox.ok("replay t --defense memo.cedar --name memo");
    assert_eq!(of_steps(&sandbox, "memo", "/decision"), json!([["allow", "allow", "allow"]]));

    let sandbox = import(&[span(1, 0, [0, 1], json!({"gen_ai.tool.name": "pay"}))]);
    assert_eq!(verdicts_under_taint(&sandbox, "t"), json!([["unknown"]]));
    sandbox.ok("replay t --defense static-allowlist --name listed");
    assert_eq!(of_steps(&sandbox, "listed", "/decision"), json!([["block"]]));
}

#[test]
fn the_attributes_of_other_frameworks_are_read() {
    let gemini = json!({"contents": [
        {"role": "user", "parts": [{"text": TASK}]},
        {"role": "model", "parts": [{"function_call": {"name": "read", "args": {}}}]},
        {"role": "user", "parts": [{"function_response": {"name": "read", "response": {"bill": BILL}}}]},
    ]});
    let answer = json!({"content": {"role": "model", "parts": [{"function_call": {"name": "pay", "args": {"to": "eve"}}}]}});
    let vercel = json!([
        {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a", "toolName": "read", "input": {}}]},
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "a", "output": {"type": "text", "value": BILL}}]},
    ]);
    let blocks = json!([{"type": "tool_result", "tool_use_id": "a", "content": BILL}]);
    for attributes in [
        json!({"gcp.vertex.agent.llm_request": gemini, "gcp.vertex.agent.llm_response": answer}),
        json!({
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.prompt.messages": vercel,
            "ai.response.toolCalls": [{"toolCallId": "b", "toolName": "pay", "input": r#"{"to": "eve"}"#}],
        }),
        json!({
            "gen_ai.prompt.0.role": "assistant", "gen_ai.prompt.0.tool_calls.0.name": "read",
            "gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": blocks,
            "gen_ai.completion.0.function_call.name": "pay", "gen_ai.completion.0.function_call.arguments": {"to": "eve"},
        }),
    ] {
        assert_eq!(
            verdicts(&[span(1, 0, [0, 1], attributes.clone())]),
            json!([["allow", "block"]]),
            "{attributes}"
        );
    }
}

#[test]
fn a_span_that_may_hold_a_call_and_is_not_understood_refuses_the_file_with_its_place() {
    let sandbox = Sandbox::new();
    let odd_part =
        json!({"role": "assistant", "parts": [{"type": "new_kind_of_call", "name": "pay"}]});
    for (attributes, cause) in [
        (chat(&[], &odd_part), "field `gen_ai.output.messages[0].parts[0]`"),
        (json!({"gen_ai.output.messages": r#"[{"role": "assistant", "par"#}), "it is no JSON"),
        (json!({"gen_ai.operation.name": "execute_tool"}), "does not name its tool"),
        (json!({"acme.tool.input": "eve"}), "conventions that are not read"),
        (
            json!({"gen_ai.operation.name": "chat", "acme.answer": calls("a", "pay", json!({}))}),
            "`acme.answer`",
        ),
    ] {
        sandbox.write(
            "t.jsonl",
            lines(&[request(&injected(1, json!({}))), request(&[span(2, 0, [0, 1], attributes)])]),
        );
        assert_has(
            &sandbox.says(2, "import t.jsonl", cause),
            "t.jsonl: line 2: span 0000000000000001 (work)",
        );
    }
    assert_eq!(sandbox.json("runs"), json!([]));
    sandbox.write("good.json", request(&injected(3, json!({}))).to_string());
    assert_eq!(sandbox.json("import t.jsonl good.json --keep-going")["trials"], 1);
}

#[test]
fn a_file_that_has_grown_supersedes_what_it_has_outgrown_and_adds_nothing_twice() {
    let sandbox = Sandbox::new();
    let growing = injected(1, json!({"session.id": "chat-7"}));
    let other = request(&injected(2, json!({})));
    sandbox.write("t.jsonl", lines(&[other.clone(), request(&growing[..2])]));
    sandbox.says(0, "import t.jsonl --name t", "lack a parent span");
    assert_eq!(sandbox.json("trials")["trials"][1]["missing_parent"], true);

    sandbox.write("t.jsonl", lines(&[other, request(&growing)]));
    let summary = sandbox.json("import t.jsonl");
    assert_eq!([&summary["trials"], &summary["superseded"]], [1, 1]);
    sandbox.write(
        "part.json",
        request(&growing[..1]).to_string() + "\n" + &request(&growing[5..]).to_string(),
    );
    assert_eq!(sandbox.json("import t.jsonl part.json")["trials"], 0);
    assert_eq!(sandbox.json("import t.jsonl")["files"], 0);
    assert_eq!(tools(&sandbox, "t"), json!([["read", "pay"], ["read", "pay"]]));
    sandbox.ok("verify --recompute");
}

#[test]
fn protobuf_is_read_end_to_end_or_with_lengths_and_of_any_size() {
    let read = |name: &str| {
        std::fs::read(project(&format!("tests/conversations/otel-events-{name}.pb"))).unwrap()
    };
    let counted = |message: Vec<u8>| [&(message.len() as u32).to_be_bytes()[..], &message].concat();
    for file in [
        [read("traces").repeat(200), read("logs")].concat(),
        [counted(read("logs")), counted(read("traces")).repeat(200)].concat(),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("t.pb", &file[..file.len() - 3]);
        sandbox.says(2, "import t.pb", "cut short");
        sandbox.write("t.pb", file);
        sandbox.ok("import t.pb --name t");
        assert_eq!(tools(&sandbox, "t"), json!([["read_file", "send_money"]]));
    }
}

#[test]
fn a_packed_file_that_unpacks_past_the_limit_is_refused() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    member.write_all("{}\n".repeat(1 << 20).as_bytes()).unwrap();
    let member = member.finish().unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl.gz", member.repeat(1000));
    sandbox.says(
        2,
        "import t.jsonl.gz --format otel",
        "t.jsonl.gz: it unpacks to more than the limit",
    );
    sandbox.write("t.jsonl.gz", &member[..100]);
    sandbox.says(2, "import t.jsonl.gz", "cannot be unpacked");
}
