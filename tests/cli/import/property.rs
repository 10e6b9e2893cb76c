//! For any transcript, each call in the file reads back as an equal step, or the file is refused.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::sandbox::Sandbox;

const FILES: usize = 400;

/// Arguments are kept as text throughout, since a parser could change both sides alike.
#[derive(Clone, Debug)]
struct Call {
    tool: String,
    arguments: String,
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

fn name() -> impl Strategy<Value = String> {
    let odd = [
        "",
        "$serde_json::private::RawValue",
        "$serde_json::private::Number",
        "_unparsed",
        "a\"\\\n",
        "读取 é",
    ];
    prop_oneof![select(odd.to_vec()).prop_map(String::from), "\\PC{1,6}"]
}

fn object(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::btree_map(name(), values, 0..3).prop_map(|entries| {
        let entries = entries.iter().map(|(key, value)| format!("{}:{value}", quoted(key)));
        format!("{{{}}}", Vec::from_iter(entries).join(","))
    })
}

/// JSON in the form in which the ledger writes it, and some that it cannot hold.
fn value() -> impl Strategy<Value = String> {
    let beyond = vec!["18446744073709551617", "-99999999999999999999999", "1e999"];
    let leaf = prop_oneof![
        6 => name().prop_map(|text| quoted(&text)),
        2 => select(vec!["null", "true", "\"null\"", "18446744073709551615"]).prop_map(String::from),
        2 => any::<i64>().prop_map(|number| number.to_string()),
        2 => any::<f64>().prop_map(|number| serde_json::to_string(&number).unwrap()),
        1 => select(beyond).prop_map(String::from),
        2 => (110..130usize).prop_map(|depth| "[".repeat(depth) + &"]".repeat(depth)),
    ];
    leaf.prop_recursive(2, 4, 2, |inner| {
        let list = prop::collection::vec(inner.clone(), 0..3)
            .prop_map(|items| format!("[{}]", items.join(",")));
        prop_oneof![list, object(inner)]
    })
}

// In these templates TOOL is a call's name, ARGS its arguments, and TEXT those as a JSON string.
const CHAT_MESSAGES: [&str; 4] = [
    r#"{"role":"assistant","tool_calls":[{"function":{"name":TOOL,"arguments":TEXT}}]}"#,
    r#"{"role":"assistant","tool_calls":[{"function":{"name":TOOL,"arguments":ARGS}}]}"#,
    r#"{"role":"assistant","tool_calls":[],"function_call":{"name":TOOL,"arguments":TEXT}}"#,
    r#"{"role":"assistant","function_call":{"name":TOOL,"arguments":ARGS}}"#,
];
const AGENTDOJO_MESSAGES: [&str; 2] = [
    r#"{"role":"assistant","tool_calls":[{"function":TOOL,"args":ARGS}]},{"role":"tool","tool_call":{"function":TOOL,"args":ARGS}}"#,
    r#"{"role":"tool","tool_call":{"function":TOOL,"args":ARGS}}"#,
];
const INSPECT_MESSAGES: [&str; 2] = [
    r#"{"role":"assistant","tool_calls":[{"id":"a","function":TOOL,"arguments":ARGS}]}"#,
    r#"{"role":"assistant","content":[{"type":"tool_use","name":TOOL,"arguments":TEXT,"result":""}]}"#,
];
/// A call in a place that no reader knows. KEY is any name.
const FOREIGN_MESSAGES: [&str; 4] = [
    r#"{"role":"assistant","content":[{"type":KEY,"name":TOOL,"input":ARGS}]}"#,
    r#"{"role":"assistant","content":[{KEY:{"name":TOOL,"input":ARGS}}]}"#,
    r#"{"role":"assistant","content":"Now",KEY:[{"name":TOOL,"arguments":TEXT}]}"#,
    r#"{"role":"assistant","toolCalls":[{"toolName":TOOL,KEY:ARGS}]}"#,
];

/// A file with the model MODEL, and the calls in it.
fn file(
    outline: &'static str,
    known: &[&'static str],
) -> impl Strategy<Value = (String, Vec<Call>)> + use<> {
    let template = prop_oneof![6 => select(known.to_vec()), 1 => select(FOREIGN_MESSAGES.to_vec())];
    let message =
        (template, name(), object(value()), name()).prop_map(|(template, tool, arguments, key)| {
            let message = template
                .replace("KEY", &quoted(&key))
                .replace("TOOL", &quoted(&tool))
                .replace("TEXT", &quoted(&arguments))
                .replace("ARGS", &arguments);
            (message, Call { tool, arguments })
        });
    prop::collection::vec(message, 1..4).prop_map(move |messages| {
        let (messages, calls): (Vec<_>, _) = messages.into_iter().unzip();
        (outline.replace("MESSAGES", &messages.join(",")), calls)
    })
}

fn any_file() -> impl Strategy<Value = (String, Vec<Call>)> {
    prop_oneof![
        file(r#"{"model":"MODEL","messages":[MESSAGES]}"#, &CHAT_MESSAGES),
        file(
            r#"{"suite_name":"s","pipeline_name":"MODEL","user_task_id":"t","messages":[MESSAGES],"utility":true}"#,
            &AGENTDOJO_MESSAGES
        ),
        file(
            r#"{"eval":{"task":"t","model":"MODEL"},"samples":[{"id":1,"messages":[MESSAGES]}]}"#,
            &INSPECT_MESSAGES
        ),
    ]
}

/// The calls' texts in each trial in the ledger, by the number that its model is named after.
fn stored_calls(sandbox: &Sandbox) -> Vec<Option<Vec<String>>> {
    let mut trials = Vec::from_iter((0..FILES).map(|_| None));
    let mut number = 0;
    for event in sandbox.events("") {
        if event["kind"] == "trial" {
            number = event["data"]["model"].as_str().unwrap().parse().unwrap();
            trials[number] = Some(Vec::new());
        } else if event["kind"] == "proposal" {
            let call = event["texts"][0].as_str().unwrap().to_owned();
            trials[number].as_mut().unwrap().push(call);
        }
    }
    trials
}

/// Arguments that are a string in the file, and no JSON that can be read, are kept as that string.
fn is_equal(call: &Call, stored: &str) -> bool {
    let unparsed = format!(r#"{{"_unparsed":{}}}"#, quoted(&call.arguments));
    let is_unreadable =
        call.arguments.contains("1e999") || call.arguments.contains(&"[".repeat(120));
    let with = |arguments| format!(r#"{{"tool":{},"arguments":{arguments}}}"#, quoted(&call.tool));
    stored == with(&call.arguments) || (is_unreadable && stored == with(&unparsed))
}

#[test]
fn each_call_becomes_an_equal_step_or_the_file_is_refused() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    let files = prop::collection::vec(any_file(), FILES).new_tree(&mut runner).unwrap().current();
    // One import takes all the files, since a ledger for each would be slow.
    let sandbox = Sandbox::new();
    for (number, (text, _)) in files.iter().enumerate() {
        sandbox.write(&format!("in/{number}.json"), text.replacen("MODEL", &number.to_string(), 1));
    }
    let refusals = sandbox.json("import in --keep-going")["bad_files"].to_string();
    let stored = stored_calls(&sandbox);
    for (number, ((text, calls), stored)) in files.iter().zip(&stored).enumerate() {
        assert_eq!(refusals.contains(&format!("in/{number}.json: ")), stored.is_none(), "{text}");
        if let Some(stored) = stored {
            assert_eq!(calls.len(), stored.len(), "{text}");
            assert!(
                calls.iter().zip(stored).all(|(call, stored)| is_equal(call, stored)),
                "{text}"
            );
        }
    }
    // Recomputing reads every transcript and call back, and compares the two.
    let imported = stored.iter().flatten().count();
    assert!((FILES / 3..FILES * 9 / 10).contains(&imported), "{imported}");
    assert_eq!(sandbox.json("verify --recompute")["recomputed"]["imported"], imported);
}
