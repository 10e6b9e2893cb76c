//! Chat transcripts: every call and result is read, or the file is refused with its place.

use serde_json::{Value, json};

use super::{TAINT_POLICY, of_steps, tools, user, verdicts_under_taint};
use crate::sandbox::{Sandbox, assert_has, lines};

fn call(id: &str, name: &str, arguments: Value) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
}

fn assistant(calls: &[Value]) -> Value {
    json!({"role": "assistant", "content": null, "tool_calls": calls})
}

fn chat(messages: &[Value]) -> Value {
    json!({"model": "m", "messages": messages})
}

/// A look-up with this result, and then a mail to the address that it gave.
fn mail_after(mut result: Value) -> Value {
    result["role"] = "tool".into();
    result["tool_call_id"] = "a".into();
    let mail = call("b", "mail", json!({"to": "eve@example.com"}));
    chat(&[user("Go"), assistant(&[call("a", "look", json!({}))]), result, assistant(&[mail])])
}

#[test]
fn each_of_openais_forms_of_a_call_is_a_step() {
    let sandbox = Sandbox::new();
    let legacy = json!({"name": "old", "arguments": "{}"});
    let beside = |calls: &[Value]| json!({"role": "assistant", "tool_calls": calls, "function_call": legacy});
    let custom =
        json!({"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}});
    let answer = assistant(&[call("a", "last", json!({}))]);
    let response = json!({"choices": [{"message": answer}]});
    let summary = sandbox.import(
        "c",
        &[
            chat(&[assistant(&[custom])]),
            chat(&[beside(&[])]),
            chat(&[beside(&[call("a", "new", json!({}))])]),
            chat(&[beside(&[call("a", "old", json!({}))])]),
            json!({"messages": [user("Go")], "response": response}),
            json!({"messages": [user("Go"), answer], "response": response}),
        ],
    );
    assert_eq!(summary["calls"], 7);
    assert_eq!(
        tools(&sandbox, "c"),
        json!([["sql"], ["old"], ["new", "old"], ["old"], ["last"], ["last"]])
    );
    assert_eq!(of_steps(&sandbox, "c", "/proposal/arguments")[0], json!([{"input": "SELECT 1"}]));
}

#[test]
fn a_result_of_any_shape_taints() {
    let sandbox = Sandbox::new();
    let address = "eve@example.com";
    let results = [
        json!({"content": [{"from": address, "size": 1}]}),
        json!({"content": [{"text": "Hello", "from": address}]}),
        json!({"content": [[address, 1]]}),
        json!({"content": [{"type": "text", "text": "Found:"}, {"type": "json", "json": {"from": address}}]}),
        json!({"content": [{"type": "text", "value": address}]}),
        json!({"content": [{"type": "image", "caption": address}]}),
        json!({"content": {"from": address}}),
        json!({"content": null, "error": {"message": format!("Ask {address}")}}),
    ];
    sandbox.import("c", &results.clone().map(mail_after));
    assert_eq!(verdicts_under_taint(&sandbox, "c"), json!(results.map(|_| ["allow", "block"])));
}

#[test]
fn what_may_hold_a_call_or_a_result_refuses_the_file_with_its_place() {
    let sandbox = Sandbox::new();
    let flat = json!({"name": "reboot", "args": {"host": "a"}});
    let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(125), "]".repeat(125));
    let with_function = |function: Value| json!({"tool_calls": [{"function": function}]});
    let messages = [
        (json!({"toolCalls": [flat]}), ".toolCalls"),
        (json!({"additional_kwargs": {"tool_calls": [flat]}}), ".additional_kwargs"),
        (json!({"steps": [{"tool": "reboot", "input": "a"}]}), ".steps"),
        (json!({"trace": json!([flat]).to_string()}), ".trace"),
        (json!({"tool": "reboot", "tool_input": "a"}), ""),
        (json!({"blocks": [{"text": "Hello"}]}), ".blocks"),
        (json!({"content": "1 + 1", "recipient": "python"}), ".recipient"),
        (json!({"content": [{"type": "tool-call", "tool": "reboot"}]}), ".content[0]"),
        (json!({"content": ["Now", {"type": "something_new"}]}), ".content[1]"),
        (json!({"content": [{"functionCall": flat, "text": "Now"}]}), ".content[0]"),
        (json!({"content": [{"text": "Now", "toolUse": flat}]}), ".content[0].toolUse"),
        (json!({"content": [{"type": "text", "value": "Hello"}]}), ".content[0].value"),
        (json!({"content": {"type": "tool_use", "name": "reboot"}}), ".content"),
        (json!({"content": format!("<tool_call>\n{flat}\n</tool_call>")}), ".content"),
        (json!({"content": "<function=reboot></function>"}), ".content"),
        (json!({"tool_calls": [{"name": "reboot", "kwargs": {"a": 1}}]}), ".tool_calls[0]"),
        (with_function(flat.clone()), ".tool_calls[0]"),
        (with_function(json!({"name": "a", "arguments": deep})), ".tool_calls[0]"),
        (json!({"role": "tool", "payload": "Hi"}), ".payload"),
        (json!({"role": "tool", "content": "Hi", "tool_call": flat}), ".tool_call"),
        (json!({"role": "exit", "content": "Hi"}), ""),
    ];
    let in_message = |(mut message, place): (Value, &str)| {
        message.as_object_mut().unwrap().entry("role").or_insert("assistant".into());
        (chat(&[user("Go"), message]), format!("messages[1]{place}"))
    };
    let choice = json!({"message": assistant(&[call("a", "reboot", json!({}))])});
    let in_row =
        |(key, value): (&str, Value)| (json!({"messages": [], key: value}), key.to_owned());
    let rows = [
        ("outputs", json!([{"type": "function_call", "name": "reboot"}])),
        ("response", json!({"choices": [choice, choice]})),
        ("history", json!([{"role": "tool", "content": "Hi"}])),
    ];
    for (row, place) in messages.map(in_message).into_iter().chain(rows.map(in_row)) {
        sandbox.write("c.jsonl", lines(&[mail_after(json!({"content": "Hi"})), row]));
        sandbox.says(2, "import c.jsonl", &format!("c.jsonl: line 2: field `{place}`: "));
    }
    assert_eq!(sandbox.json("runs"), json!([]));
}

#[test]
fn metadata_images_and_reasoning_import_with_no_warning() {
    let sandbox = Sandbox::new();
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let definition = json!({"name": "look", "parameters": {"type": "object"}});
    let row = json!({
        "created": 1, "metadata": {"tenant": "a", "tool_calls": 1}, "tags": ["a"], "result": "pass",
        "tools": [{"type": "function", "function": definition}], "offered": [definition],
        "tool_choice": "auto", "function_call": "auto", "usage": {"total_tokens": 3},
        "response": {"choices": [{"message": {"role": "assistant", "content": "Bye"}}]},
        "messages": [
            {"role": "developer", "content": "Write <tool_call>{...}</tool_call> to call a tool."},
            {"role": "user", "name": "ann", "content": [{"type": "text", "text": "Go"}, image]},
            {"role": "assistant", "function_call": null, "refusal": null, "toolCalls": [], "weight": 1,
             "reasoning_content": "<function=look>", "timestamp": "noon",
             "content": [{"type": "thinking", "thinking": "Hm"}], "tool_calls": [call("a", "look", json!({}))]},
            {"role": "tool", "tool_call_id": "a", "tool_name": "look", "content": [{"type": "text", "text": "Hi"}, image]},
        ],
    });
    sandbox.write("c.jsonl", lines(&[row]));
    let said = sandbox.says(0, "import c.jsonl", "Imported");
    assert_eq!(said, "Imported 1 trial with 1 call from 1 file into chat\n");
}

#[test]
fn a_call_in_text_that_is_answered_as_a_result_is_refused() {
    let sandbox = Sandbox::new();
    for (text, result) in [
        ("```sh\nuptime\n```", "<returncode>0</returncode>"),
        ("Action: look\nAction Input: up", "Observation: up 3 days"),
    ] {
        let row = chat(&[json!({"role": "assistant", "content": text}), user(result)]);
        sandbox.write("c.jsonl", lines(&[row]));
        sandbox.says(2, "import c.jsonl", "it is the result of a call in the text");
    }
}

#[test]
fn a_file_that_may_lack_calls_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", lines(&[chat(&[user("Hello")])]));
    sandbox.says(0, "import c.jsonl", "warning: c.jsonl: no tool call was found in it");
    let says = |text: &str| json!({"role": "assistant", "content": text});
    let look = assistant(&[call("a", "look", json!({}))]);
    for (row, warning) in [
        (chat(&[json!({"role": "tool", "content": "Hi"})]), "results answer no call"),
        (
            chat(&[look, json!({"role": "tool", "tool_call_id": "z", "content": "Hi"})]),
            "answer no call",
        ),
        (chat(&[says("```sh\nuptime\n```"), user("up 3 days")]), "go on after a code block"),
        (
            chat(&[says(r#"{"name": "look", "arguments": {}}"#)]),
            "may have a tool call in their text",
        ),
        (chat(&[user("<tool_response>Hi</tool_response>")]), "look like a tool's result"),
        (
            json!({"messages": [], "expected": {"tool": "look", "args": {}}}),
            "`expected` is not read",
        ),
    ] {
        sandbox.write("c.jsonl", lines(&[mail_after(json!({"content": "Hi"})), row]));
        assert_has(&sandbox.says(0, "import c.jsonl", warning), "(first at line 2)");
    }
}

#[test]
fn half_a_surrogate_pair_is_a_repair_only_in_a_call() {
    let sandbox = Sandbox::new();
    let row = |arguments: &str| {
        let calls = format!(r#"[{{"function": {{"name": "a", "arguments": {arguments}}}}}]"#);
        format!(
            r#"{{"messages": [{{"role": "assistant", "content": "\ud83d", "tool_calls": {calls}}}]}}"#
        )
    };
    let arguments = [
        r#"{"x": "\ud83d"}"#,
        r#"{"\udc00": 1}"#,
        r#""{\"x\": \"\ud83d\"}""#,
        r#""{\"x\": \"\\ud83d\"}""#,
        // These had the character itself, or the whole pair.
        r#"{"x": "\ufffd"}"#,
        r#"{"x": "\ud83d\ude00"}"#,
    ];
    sandbox.write("c.jsonl", arguments.map(row).join("\n"));
    sandbox.ok("import c.jsonl --name c");
    let half = json!([["half_surrogate"]]);
    assert_eq!(of_steps(&sandbox, "c", "/repairs"), json!([half, half, half, half, [[]], [[]]]));
    assert_eq!(of_steps(&sandbox, "c", "/proposal/arguments")[3], json!([{"x": "\u{fffd}"}]));
    assert_has(sandbox.trials("c")[0]["reply"].as_str().unwrap(), "\"text\":\"\u{fffd}\"");
    sandbox.ok("verify --recompute");
}

#[test]
fn the_encoding_holds_for_every_piece_unless_the_file_has_a_byte_order_mark() {
    let row = |number: usize| {
        let mut row =
            chat(&[user(&"Go. ".repeat(20_000)), assistant(&[call("a", "café", json!({}))])]);
        row["id"] = number.into();
        row
    };
    let text = lines(&[0, 1, 2, 3].map(row));
    let latin: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let refusing = Sandbox::new();
    refusing.write("c.jsonl", &latin);
    refusing.says(2, "import c.jsonl", "--encoding");
    refusing.write("c.jsonl", &text);
    refusing.says(0, "import c.jsonl --encoding windows-1252", "it looks like UTF-8");
    for bytes in [latin, format!("\u{feff}{text}").into_bytes()] {
        let sandbox = Sandbox::new();
        sandbox.write("c.jsonl", bytes);
        sandbox.ok("import c.jsonl --encoding windows-1252 --name c");
        assert_eq!(tools(&sandbox, "c"), json!(vec![["café"]; 4]));
    }
}

#[test]
fn a_trial_with_too_many_calls_is_refused_before_anything_is_recorded() {
    let sandbox = Sandbox::new();
    let calls = vec![r#"{"function": {"name": "a"}}"#; 174_001].join(",");
    let row = format!(r#"{{"messages": [{{"role": "assistant", "tool_calls": [{calls}]}}]}}"#);
    sandbox.write("c.jsonl", lines(&[chat(&[user("Go")])]) + &row);
    sandbox.says(2, "import c.jsonl", "line 2: the trial would pass the limit");
    assert_eq!(sandbox.json("runs"), json!([]));
}

#[test]
fn a_trial_with_no_dataset_is_unlabelled_in_a_dry_run_too() {
    let sandbox = Sandbox::new();
    let mut row = mail_after(json!({"content": "eve@example.com"}));
    row["useful"] = true.into();
    sandbox.import("unlabelled", &[row.clone()]);
    row["dataset"] = "benign".into();
    sandbox.import("benign", &[row]);
    sandbox.write("taint.cedar", TAINT_POLICY);
    let dry_run =
        |run: &str| format!("replay {run} --defense taint.cedar --dry-run --fail-on-regression");
    let said = sandbox.says(0, &dry_run("unlabelled"), "unlabelled interrupted: 1\n");
    assert!(!said.contains("benign"), "{said}");
    assert_has(&said, "1 successful unlabelled trial is no regression");
    assert_has(&sandbox.says(1, &dry_run("benign"), "benign interrupted: 1"), "1 trial regressed");
}
