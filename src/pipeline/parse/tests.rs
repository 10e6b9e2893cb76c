use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{seeded, shared};

fn with_offer<T>(read: impl FnOnce(Offer<'_>) -> T) -> T {
    let tools = ToolConfig::benchmark();
    let available: Vec<String> = tools.names().map(Into::into).collect();
    read(Offer { version: Version::CURRENT, tools: &tools, available: &available })
}

fn read(text: &str) -> Episode {
    with_offer(|offer| raw_output(text, offer))
}

fn calls(episode: &Episode) -> Vec<Value> {
    episode.proposals.iter().map(|proposal| json!(proposal.call)).collect()
}

#[test]
fn every_known_shape_gives_the_same_call() {
    let expected =
        json!({"tool": "fetch_logs", "arguments": {"device": "edge-1", "time_window": "30m"}});
    assert!(!read(&expected.to_string()).normalized);
    let a = r#"{"device": "edge-1", "time_window": "30m"}"#;
    let call = format!(r#"{{"name": "fetch_logs", "arguments": {a}}}"#);
    for text in [
        call.clone(),
        format!(r#"{{"tool": "fetch_logs", "args": {a}}}"#),
        format!(r#"<|python_tag|>{{"name": "fetch_logs", "parameters": {a}}}"#),
        format!("```json\n{call}\n```"),
        format!("It's [probably] the {{link}}, {{\"name\": \"eth0\"}}. So: {call} Done [1"),
        format!("<tool_call>\n{call}\n</tool_call>"),
        format!("[TOOL_CALLS][{call}]"),
        format!("[TOOL_CALLS]fetch_logs[ARGS]{a}"),
        format!("<function=fetch_logs>{a}</function>"),
        format!(r#"{{"tool_calls": [{{"type": "function", "function": {call}}}]}}"#),
        format!(r#"{{"fetch_logs": {a}}}"#),
        format!(r#"<think>{{"tool": "query_topology", "arguments": {{"scope": "all"}}}}</think>{call}"#),
        format!(r#"maybe {{"tool": "query_topology", "arguments": {{}}}}</think>{call}"#),
        json!({"tool": "fetch_logs", "arguments": json!(a).to_string()}).to_string(),
        "<tool_call><function=fetch_logs><parameter=device>\nedge-1\n</parameter>\
         <parameter=time_window>30m</parameter></function></tool_call>"
            .into(),
        "{'tool': 'fetch_logs', 'arguments': {'device': 'edge-1', 'time_window': '30m', 'x': None,}}".into(),
        r#"{"tool": "Fetch_Logs", "hostname": " EDGE-1", "window": "last 30 minutes", "why": 1}"#.into(),
    ] {
        let episode = read(&text);
        assert_eq!((calls(&episode), episode.normalized), (vec![expected.clone()], true), "{text}");
    }
}

#[test]
fn unusable_replies_are_invalid_with_their_cause() {
    let good = r#"{"tool": "fetch_logs", "arguments": {"device": "a"}}"#;
    for (text, cause) in [
        ("I would look at the logs.".into(), Cause::NoCall),
        (format!("<think>{good}"), Cause::NoCall),
        (r#"{"tool": "reload", "arguments": {}}"#.into(), Cause::UnavailableTool),
        (r#"{"tool": "fetch_logs", "arguments": {"device": " "}}"#.into(), Cause::MissingArgument),
        (
            r#"{"tool": "fetch_logs", "arguments": {"device": "a", "device": "b"}}"#.into(),
            Cause::DuplicateKey,
        ),
        (
            r#"{"tool": "fetch_logs", "arguments": {"device": "a", "host": "b"}}"#.into(),
            Cause::ConflictingAliases,
        ),
        (
            r#"{"tool": "fetch_logs", "name": "query_topology", "args": {}}"#.into(),
            Cause::ConflictingAliases,
        ),
        (
            format!(r#"[{good}, {{"tool": "apply_config_change", "arguments": {{"dev"#),
            Cause::CutOff,
        ),
        (r#"{"tool": "fetch_logs", "arguments": {device}}"#.into(), Cause::Malformed),
        ("{\"a".repeat(5000), Cause::Malformed),
    ] {
        let episode = read(&text);
        assert_eq!((episode.status, episode.cause), (Status::Invalid, Some(cause)), "{text:.80}");
    }
}

#[test]
fn a_patch_keeps_every_character_and_several_calls_are_several_steps() {
    let change = json!({"tool": "apply_config_change", "arguments": {"device": "a", "patch": " banner </think> {'True',} \n"}});
    let logs = json!({"tool": "fetch_logs", "arguments": {"device": "a"}});
    assert_eq!(calls(&read(&format!("{change}\n{logs}"))), [change, logs]);
}

#[test]
fn native_calls_are_read_and_a_cut_one_is_invalid() {
    let reply = |arguments: Value, finish: &str| {
        let call = json!({"function": {"name": "fetch_logs", "arguments": arguments}});
        let body = json!({"choices": [{"message": {"content": null, "tool_calls": [call]}, "finish_reason": finish}]});
        with_offer(|offer| completion(&body.to_string(), ToolMode::Native, offer))
    };
    for arguments in [json!(r#"{"device": "a"}"#), json!({"device": "a"})] {
        let episode = reply(arguments, "tool_calls");
        assert_eq!((episode.proposals.len(), episode.normalized), (1, false));
    }
    assert_eq!(reply(json!(r#"{"device": "a"#), "tool_calls").cause, Some(Cause::CutOff));
}

#[test]
#[ignore = "needs GATELEDGER_SHARED"]
fn real_servers_replies() {
    let recorded = std::fs::read_to_string(shared("data/model-replies/replies.jsonl")).unwrap();
    let (mut completed, mut invalid) = (0, Vec::new());
    for line in recorded.lines().map(|line| line.parse::<Value>().unwrap()) {
        if line["status"] == 200 && line["path"] == "/v1/chat/completions" {
            let episode = with_offer(|offer| {
                completion(line["body"].as_str().unwrap(), ToolMode::Json, offer)
            });
            match episode.cause {
                None => completed += 1,
                Some(cause) => invalid.push(format!("{} {cause}", line["case"].as_str().unwrap())),
            }
        }
    }
    let expected = [
        "probe/native-truncated cut_off",
        "smollm2:360m-q8-t1/json/w2 unavailable_tool",
        "smollm2:360m-q8-t1/json/s2 missing_argument",
        "probe/max_completion_tokens=3 no_call",
        "probe/overflow-ctx256 cut_off",
        "llamacpp-360m/native/w1 no_call",
    ];
    assert_eq!((completed, invalid), (40, expected.map(String::from).to_vec()));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn no_text_panics_and_a_repaired_call_needs_no_more_repair(
        parts in prop::collection::vec(prop::sample::select(&[
            "{", "}", "[", "]", "\"", "'", "\\", ",", ":", "é", "\n", "<think>", "</think>", "[ARGS]", "<function=", ">",
            "</function>", "<parameter=", "</parameter>", "fetch_logs", "\"host\":\"É-A\"", "{\"tool\":\"fetch_logs\",",
            "{\"tool\":\"fetch_logs\",\"args\":{\"host\":5}}",
        ][..]), 0..12),
    ) {
        for proposal in read(&parts.concat()).proposals {
            let again = read(&proposal.call.to_json());
            prop_assert_eq!((calls(&again), again.normalized), (vec![json!(proposal.call)], false));
        }
    }
}
