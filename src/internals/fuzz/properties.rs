//! The gate's and the proxy's targets on requests that are made to be odd, not only changed at random.

use proptest::prelude::*;
use proptest::sample::select;

use super::{GATE, PROXY};
use crate::testing::seeded;

/// JSON as text, since no `Value` can hold some of these numbers and escapes.
fn odd_json() -> impl Strategy<Value = String> {
    let leaf = select(
        &[
            "null",
            "true",
            "-0",
            "1e2",
            "0.1234567890123456789012345",
            "9007199254740993",
            "18446744073709551615",
            "18446744073709551616",
            "1e400",
            r#""r1""#,
            r#""null""#,
            r#""[[[""#,
            r#""\u0000\ud83d\ude00 é""#,
            r#""\ud83d""#,
        ][..],
    );
    let key = select(
        &[
            "$serde_json::private::RawValue",
            "$serde_json::private::Number",
            "__entity",
            "",
            "é",
            "x",
        ][..],
    );
    let nested = leaf.prop_map(String::from).prop_recursive(3, 8, 3, move |inner| {
        let member =
            (key.clone(), inner.clone()).prop_map(|(key, value)| format!("\"{key}\":{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            prop::collection::vec(member, 1..3).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    });
    let depth = prop_oneof![3 => Just(0_usize), 1 => 115..130_usize];
    (nested, depth)
        .prop_map(|(json, depth)| format!("{}{json}{}", "[".repeat(depth), "]".repeat(depth)))
}

fn tool() -> impl Strategy<Value = &'static str> {
    select(&["note", "note", "lire ça", "push", "push", "dump", "未知"][..])
}

/// Requests that bear on each other: few trials, few values, and numbers near the first decisions.
fn request() -> impl Strategy<Value = String> {
    let trial = || select(&[r#""trial":"t""#, r#""trial":"t","task":"r1""#, r#""trial":"ü""#][..]);
    let value = || select(&["r1", "r1", "r2"][..]);
    let seq = || select(&[10, 10, 14, 15, 16, 18, 19, 20, 21][..]);
    let more = prop_oneof![
        4 => Just(String::new()),
        1 => value().prop_map(|value| format!(r#","untrusted":["see\\n{value}"]"#)),
        1 => seq().prop_map(|seq| format!(r#","continues":{seq}"#)),
    ];
    let decision = (select(&["a", "a", "b", "k"][..]), trial(), more, tool(), value()).prop_map(
        |(letter, trial, more, tool, value)| {
            let arguments = if tool == "dump" { String::new() } else { format!(r#""x":"{value}""#) };
            format!(r#"{letter}{{{trial}{more},"call":{{"tool":"{tool}","arguments":{{{arguments}}}}}}}"#)
        },
    );
    let status = select(&["ok", "deferred", "deferred", "cancelled"][..]);
    let outcome =
        (seq(), status, select(&["", "r2", "error"][..])).prop_map(|(seq, status, text)| {
            format!(r#"o{{"seq":{seq},"status":"{status}","result":"{text}"}}"#)
        });
    let message =
        (trial(), select(&["server", "client"][..]), value()).prop_map(|(trial, by, text)| {
            format!(r#"m{{{trial},"sender":"{by}","method":"x","text":"{text}"}}"#)
        });
    prop_oneof![6 => decision, 3 => outcome, 1 => message, 3 => Just("r".to_owned())]
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_call_that_is_sent_is_decided_answered_and_read_back(
        calls in prop::collection::vec((tool(), odd_json()), 40),
    ) {
        let line = |(number, (tool, json))| {
            format!(r#"a{{"trial":"t{number}","call":{{"tool":"{tool}","arguments":{{"x":{json}}}}}}}"#)
        };
        let lines: Vec<String> = calls.into_iter().enumerate().map(line).collect();
        (GATE.run)(lines.join("\n").as_bytes());
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_restart_changes_no_answer(requests in prop::collection::vec(request(), 10..40)) {
        (GATE.run)(requests.join("\n").as_bytes());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_call_that_is_decided_is_passed_on(tool in tool(), json in odd_json(), meta in odd_json()) {
        let params = format!(r#"{{"name":"{tool}","arguments":{{"x":{json}}},"other":{meta}}}"#);
        let call = format!(r#"c{{"id":1,"method":"tools/call","params":{params}}}"#);
        let list = r#"s{"id":2147483647,"result":{"tools":[]}}"#;
        (PROXY.run)(format!("{call}\n{list}").as_bytes());
    }
}
