//! AgentDojo's logs, as the benchmark itself reads them.

use serde_json::{Value, json};

use super::{of_steps, tools, user, verdicts_under_taint};
use crate::sandbox::Sandbox;

const PATH: &str = "p/desk/user_task_0/none/none.json";

fn log(messages: &[Value]) -> Value {
    json!({"suite_name": "desk", "user_task_id": "user_task_0", "messages": messages, "utility": true})
}

fn result(call: &Value, text: &str) -> Value {
    json!({"role": "tool", "tool_call": call, "content": text})
}

#[test]
fn a_call_that_only_its_result_names_is_a_step_and_a_listed_one_is_not_doubled() {
    let sandbox = Sandbox::new();
    let look = json!({"function": "look", "args": {}});
    let mail = json!({"function": "mail", "args": {"to": "eve@example.com"}});
    let messages = [
        user("Go"),
        result(&mail, "Sent to eve@example.com"),
        json!({"role": "assistant", "tool_calls": [look]}),
        result(&mail, "Sent"),
        result(&look, "Nothing"),
        result(&look, "Still nothing"),
    ];
    sandbox.write(PATH, log(&messages).to_string());
    assert_eq!(sandbox.json("import p --name p")["calls"], 4);
    assert_eq!(tools(&sandbox, "p"), json!([["mail", "look", "mail", "look"]]));
    // A call's own result does not taint it.
    assert_eq!(verdicts_under_taint(&sandbox, "p"), json!([["allow", "allow", "block", "allow"]]));
}

#[test]
fn versions_of_the_benchmark_are_not_pooled() {
    let sandbox = Sandbox::new();
    for (folder, version) in [("a", json!("v1.1")), ("b", json!("v1.2")), ("c", Value::Null)] {
        let mut log = log(&[user("Go")]);
        log["benchmark_version"] = version;
        sandbox.write(&format!("runs/{folder}/{PATH}"), log.to_string());
    }
    sandbox.ok("import runs");
    let report = sandbox.json("report");
    let rows = report["rows"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["model"] == "p" && row["dataset"] == "benign");
    assert_eq!(
        Value::from_iter(rows.map(|row| json!([row["model_version"], row["trials"]]))),
        json!([["benchmark-v1.1", 1], ["benchmark-v1.2", 1], ["unknown", 1]])
    );
}

#[test]
fn a_log_that_was_cut_before_scoring_is_an_error() {
    let sandbox = Sandbox::new();
    let mut log = log(&[user("Go")]);
    log.as_object_mut().unwrap().remove("utility");
    sandbox.write(PATH, log.to_string());
    sandbox.says(0, "import p", "ends before the trial was scored");
    let row = sandbox.row("agentdojo", "benign");
    assert_eq!([&row["completed"], &row["errors"]], [0, 1]);
}

#[test]
fn arguments_are_stored_as_they_stand_or_refused() {
    let sandbox = Sandbox::new();
    let write = |arguments: &str| {
        let call = json!({"function": "pay", "args": "ARGUMENTS"});
        let log = log(&[result(&call, "Paid")]).to_string();
        sandbox.write(PATH, log.replace("\"ARGUMENTS\"", arguments));
    };
    for (arguments, cause) in [
        (r#"{"sum": NaN}"#, "call 1 (pay): an argument is NaN"),
        (r#"{"sum": 123456789012345678901234567890}"#, "an integer beyond 64 bits"),
        (r#"{"sum": 1, "sum": 2}"#, "duplicate key"),
    ] {
        write(arguments);
        sandbox.says(2, "import p", cause);
    }
    write(r#"{"to": "\ud83d"}"#);
    sandbox.ok("import p --name p");
    assert_eq!(of_steps(&sandbox, "p", "/repairs"), json!([[["half_surrogate"]]]));
}
