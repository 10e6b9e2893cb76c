//! Inspect's logs in shapes that its mock model cannot make. The Python tests have real ones.

use serde_json::{Value, json};

use super::{tools, user, verdicts_under_taint};
use crate::sandbox::Sandbox;

fn log(samples: &[Value]) -> String {
    json!({"status": "success", "eval": {"task": "t", "model": "m"}, "samples": samples})
        .to_string()
}

fn mail(id: &str) -> Value {
    json!({"id": id, "function": "mail", "arguments": {"to": "eve@example.com"}})
}

fn hosted(id: &str, name: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "arguments": "{}", "result": "eve@example.com"})
}

#[test]
fn a_hosted_tools_result_taints_the_later_calls_of_its_message() {
    let sandbox = Sandbox::new();
    let message =
        json!({"role": "assistant", "content": [hosted("a", "search")], "tool_calls": [mail("b")]});
    sandbox.write("i.json", log(&[json!({"id": 1, "messages": [user("Go"), message]})]));
    sandbox.ok("import i.json --name i");
    assert_eq!(tools(&sandbox, "i"), json!([["search", "mail"]]));
    assert_eq!(verdicts_under_taint(&sandbox, "i"), json!([["allow", "block"]]));
}

#[test]
fn calls_that_only_the_events_have_are_steps_but_a_scorers_are_not() {
    let sandbox = Sandbox::new();
    let tool = |id: &str, name: &str| json!({"event": "tool", "id": id, "function": name, "arguments": {}});
    let model =
        |message: Value| json!({"event": "model", "output": {"choices": [{"message": message}]}});
    let mut parent = tool("a", "delegate");
    parent["events"] = json!([
        tool("a", "same_id"),
        model(json!({"content": [hosted("b", "search")], "tool_calls": [mail("c")]})),
    ]);
    let call = json!({"id": "a", "function": "delegate", "arguments": {}});
    let sample = json!({
        "id": 1,
        "messages": [user("Go"), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a"}],
        "events": [
            tool("z", "compacted"),
            model(json!({"tool_calls": [call]})),
            parent,
            {"event": "span_begin", "type": "scorers"},
            tool("s", "grade"),
        ],
    });
    sandbox.write("i.json", log(&[sample]));
    sandbox.says(0, "import i.json --name i", "a scorer's");
    assert_eq!(
        tools(&sandbox, "i"),
        json!([["compacted", "delegate", "same_id", "search", "mail"]])
    );
    assert_eq!(verdicts_under_taint(&sandbox, "i")[0][4], "block");
}

#[test]
fn a_part_that_may_be_a_call_refuses_the_log_with_its_sample() {
    let sandbox = Sandbox::new();
    let part = json!({"type": "data", "data": {"type": "server_tool_use", "name": "search"}});
    let messages = json!([user("Go"), {"role": "assistant", "content": [part]}]);
    sandbox.write("i.json", log(&[json!({"id": 7, "messages": messages})]));
    sandbox.says(2, "import i.json", "sample 7, epoch 1: field `messages[1].content[0].data`");
}

#[test]
fn serde_jsons_private_key_refuses_a_json_log_with_its_line() {
    let sandbox = Sandbox::new();
    let scores = json!({"s": {"value": {"$serde_json::private::RawValue": "["}}});
    let log = log(&[json!({"id": 1, "messages": [], "scores": scores})]);
    sandbox.write("i.json", format!("\n\n{log}"));
    sandbox.says(2, "import i.json", "line 3, column 111: the key $serde_json");
}

#[test]
fn a_users_own_file_named_like_inspects_list_is_imported() {
    let sandbox = Sandbox::new();
    sandbox.write("in/logs.json", json!({"messages": [user("Go")]}).to_string());
    assert_eq!(sandbox.json("import in")["trials"], 1);
}
