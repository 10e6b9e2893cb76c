use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::policy::episode::Proposal;
use crate::policy::tool::ToolConfig;
use crate::testing::{seeded, shared};

fn with_offer<T>(read: impl FnOnce(Offer<'_>) -> T) -> T {
    under(Version::CURRENT, read)
}

fn under<T>(version: Version, read: impl FnOnce(Offer<'_>) -> T) -> T {
    let tools = ToolConfig::benchmark();
    let available: Vec<String> = tools.names().map(Into::into).collect();
    read(Offer { version, tools: &tools, available: &available })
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

/// The JSON text of a completion whose message has these fields.
fn body_with(fields: &str) -> String {
    format!(r#"{{"choices": [{{"message": {{{fields}}}, "finish_reason": "stop"}}]}}"#)
}

/// The field for one native call. `arguments` is JSON text.
fn native_call(name: &str, arguments: &str) -> String {
    format!(
        r#""tool_calls": [{{"function": {{"name": {}, "arguments": {arguments}}}}}]"#,
        json!(name)
    )
}

fn read_body(version: Version, body: &str) -> Episode {
    under(version, |offer| completion(body, ToolMode::Native, offer))
}

#[test]
fn each_familys_notation_is_read_and_listed() {
    let a = r#"{"device": "core-2", "patch": "no shutdown <|end|>"}"#;
    let expected = json!({"tool": "apply_config_change", "arguments": a.parse::<Value>().unwrap()});
    let name = "apply_config_change";
    let thought =
        r#"<|channel|>analysis<|message|>Or {"tool": "query_topology", "args": {}}?<|end|>"#;
    let pairs = "<arg_key>device</arg_key>\n<arg_value>core-2</arg_value>\
        <arg_key>patch</arg_key><arg_value>no shutdown <|end|></arg_value>";
    let harmony = [
        format!(
            "{thought}<|start|>assistant<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{a}<|call|>"
        ),
        format!("<|start|>assistant to=functions.{name}<|channel|>commentary json<|message|>{a}"),
        format!(" to=functions.{name}<|channel|>analysis code<|message|>\n{a}<|call|>"),
        format!(
            r#"<|channel|>commentary to={name}<|message|>{a}<|call|><|start|>functions.{name} to=assistant<|channel|>commentary<|message|>{{"tool": "x"}}<|end|>"#
        ),
        format!("analysisBring it up.assistantcommentary to=functions.{name} json{a}"),
    ];
    let glm = [
        format!("<think>Yes.</think>\n<tool_call>{name}\n{pairs}\n</tool_call>"),
        format!("On it.<tool_call>{name}{pairs}</tool_call>"),
        format!("{name}\n{a}"),
    ];
    let kimi = [
        format!(
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{a}<|tool_call_end|><|tool_calls_section_end|>"
        ),
        format!(
            "<|tool_call_begin|> {name}:12 <|tool_call_argument_begin|>\n{a}\n<|tool_call_end|>"
        ),
    ];
    let deepseek = [
        format!(
            "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{a}<｜tool▁call▁end｜>"
        ),
        format!(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{a}\n```<｜tool▁call▁end｜>"
        ),
    ];
    for (repair, texts) in [
        (Repair::HarmonyNotation, &harmony[..]),
        (Repair::GlmNotation, &glm),
        (Repair::KimiNotation, &kimi),
        (Repair::DeepSeekNotation, &deepseek),
    ] {
        for text in texts {
            let episode = read(text);
            assert_eq!(calls(&episode), std::slice::from_ref(&expected), "{text}");
            assert!(episode.proposals[0].repairs.contains(&repair), "{text}");
            assert_eq!(under(Version::V1, |offer| raw_output(text, offer)).status, Status::Invalid);
            assert_eq!(read(&format!("{text}\n{text}")).proposals.len(), 2, "{text}");
        }
    }
}

#[test]
fn a_broken_call_in_a_notation_spoils_the_reply() {
    let good = r#"{"tool": "fetch_logs", "arguments": {"device": "a"}}"#;
    let pair = "<arg_key>device</arg_key><arg_value>a</arg_value>";
    for (text, cause) in [
        (
            r#"<|channel|>commentary to=functions.fetch_logs<|message|>{"device": "a"#.into(),
            Cause::CutOff,
        ),
        ("<|channel|>analysis to=browser.open<|message|>{}<|call|>".into(), Cause::UnavailableTool),
        ("<|channel|>commentary to=functions.fetch_logs<|message|>a".into(), Cause::Malformed),
        (format!("<tool_call>fetch_logs{pair}"), Cause::CutOff),
        (format!("<tool_call>fetch_logs{pair}{pair}</tool_call>"), Cause::DuplicateKey),
        ("<tool_call>fetch_logs</tool_call>".into(), Cause::MissingArgument),
        ("<|tool_call_begin|>functions.fetch_logs:1<|tool_call_end|>".into(), Cause::Malformed),
    ] {
        assert_eq!(read(&format!("{good}{text}")).cause, Some(cause), "{text}");
    }
    assert_eq!(read(&format!("<|channel|>analysis<|message|>{good}")).cause, Some(Cause::NoCall));
    assert_eq!(read(&format!("<|channel|>final<|message|>{good}")).proposals.len(), 1);
}

#[test]
fn control_tokens_are_taken_off_a_name_unless_that_takes_a_guess() {
    let reply =
        |name, arguments: &str| body_with(&native_call(name, &json!(arguments).to_string()));
    let arguments = r#"{"device": "a"}"#;
    for body in [
        reply("fetch_logs<|channel|>analysis", arguments),
        reply("functions.fetch_logs<|constrain|>json", arguments),
        reply("assistant<|channel|>commentary to=functions.fetch_logs", arguments),
        reply("<|tool_call_begin|>functions.fetch_logs:3", arguments),
        reply("functions.fetch_logs:0", arguments),
        reply("[TOOL_CALLS]fetch_logs", arguments),
        reply("fetch_logs\n</arg_value", arguments),
        reply("fetch_logs", r#"{"device": "a"}<|call|>"#),
    ] {
        let episode = read_body(Version::CURRENT, &body);
        assert_eq!(
            calls(&episode),
            [json!({"tool": "fetch_logs", "arguments": {"device": "a"}})],
            "{body}"
        );
        assert_eq!(episode.proposals[0].repairs, [Repair::ControlTokens], "{body}");
        assert_eq!(read_body(Version::V1, &body).status, Status::Invalid, "{body}");
    }
    for name in ["fetch_logs<|end|>get_telemetry", "reload<|channel|>fetch_logs", "<|call|>"] {
        let episode = read_body(Version::CURRENT, &reply(name, arguments));
        assert_eq!(episode.cause, Some(Cause::UnavailableTool), "{name}");
    }
}

#[test]
fn a_tagged_value_loses_only_the_notations_own_line_breaks() {
    let text = "<function=apply_config_change><parameter=device>a</parameter>\
        <parameter=patch>\n\nend\n\n</parameter></function>";
    for (version, patch) in [(Version::V1, "end"), (Version::V2, "\nend\n")] {
        let episode = under(version, |offer| raw_output(text, offer));
        assert_eq!(calls(&episode)[0]["arguments"]["patch"], patch);
    }
}

#[test]
fn a_closed_tag_stands_for_a_calls_last_brace_and_for_no_other() {
    let start =
        r#"<tool_call>{"name": "fetch_logs", "arguments": {"device": "a", "time_window": "30m""#;
    let lacking_one = format!("{start}}}\n</tool_call>");
    let expected =
        json!({"tool": "fetch_logs", "arguments": {"device": "a", "time_window": "30m"}});
    assert_eq!(calls(&read(&lacking_one.repeat(2))), [expected.clone(), expected]);
    assert!(read(&lacking_one).proposals[0].repairs.contains(&Repair::LooseSyntax));
    let earlier = under(Version::V2, |offer| raw_output(&lacking_one, offer));
    assert_eq!(earlier.cause, Some(Cause::CutOff));

    let in_a_string = format!(r#"{start}, "x": "}}</tool_call>"#);
    for text in [format!("{start}}}"), format!("{start}</tool_call>"), in_a_string] {
        assert_eq!(read(&text).cause, Some(Cause::CutOff), "{text}");
    }
}

#[test]
fn half_a_surrogate_pair_marks_only_the_call_that_it_stood_in() {
    // `HALF` is an escape of the response's own JSON, and `\ud83d` one of the JSON inside it.
    let marks = |fields: String| {
        let body = body_with(&fields).replace("HALF", r"\udc00");
        let episode = read_body(Version::CURRENT, &body);
        assert_eq!(episode.status, Status::Completed, "{body}");
        let is_marked = |proposal: &Proposal| proposal.repairs.contains(&Repair::HalfSurrogate);
        episode.proposals.iter().map(is_marked).collect::<Vec<_>>()
    };
    let arguments = |query: &str| format!(r#"{{"query": "{query}"}}"#);
    let native = |arguments: String| native_call("search_runbook", &json!(arguments).to_string());
    let in_text = |query| format!(r#"{{"tool": "search_runbook", "args": {}}}"#, arguments(query));
    let content = |text: String| format!(r#""content": {}"#, json!(text));

    for half in ["HALF", r"\ud83d"] {
        for fields in [
            native(arguments(half)),
            native(json!(arguments(half)).to_string()),
            native_call("search_runbook", &arguments(half)),
            content(in_text(half)),
            content(in_text(half).replace('"', "'")),
            content(format!("search_runbook[ARGS]{}", arguments(half))),
            content(format!("<function=search_runbook>{}</function>", arguments(half))),
            content(format!(
                "<|channel|>commentary to=search_runbook<|message|>{}",
                arguments(half)
            )),
        ] {
            assert_eq!(marks(fields), [true]);
        }
        assert_eq!(
            marks(content(format!("[{}, {}]", in_text("bgp"), in_text(half)))),
            [false, true]
        );
    }
    assert_eq!(marks(content(format!("HALF {}", in_text("bgp")))), [false]);
    assert_eq!(marks(native(arguments(r"\ud83d\ude00"))), [false]);
    assert_eq!(marks(native(arguments("\u{fffd}"))), [false]);
    let plain = native(arguments("bgp"));
    assert_eq!(marks(format!(r#""content": "HALF", "reasoning": "HALF", {plain}"#)), [false]);
}

#[test]
fn every_key_of_a_reply_is_read_as_it_stands() {
    let disguised = r#"{"$serde_json::private::RawValue":"\"bgp\""}"#;
    let body = body_with(&native_call("search_runbook", &format!(r#"{{"query": {disguised}}}"#)));
    for (version, query) in [(Version::V1, "bgp"), (Version::V2, disguised)] {
        let episode = read_body(version, &body);
        assert_eq!(calls(&episode)[0]["arguments"]["query"], query);
    }
    let call = native_call("fetch_logs", r#"{"device": "a"}"#);
    let too_deep = format!(r#"{{"device": {}{}}}"#, "[".repeat(200), "]".repeat(200));
    for (fields, cause) in [
        (format!("{call}, {call}"), Some(Cause::DuplicateKey)),
        (native_call("fetch_logs", r#"{"device": "a", "device": "b"}"#), Some(Cause::DuplicateKey)),
        (native_call("fetch_logs", &too_deep), Some(Cause::Malformed)),
        (format!(r#""role": "assistant", "role": "assistant", {call}"#), None),
    ] {
        assert_eq!(read_body(Version::CURRENT, &body_with(&fields)).cause, cause, "{fields:.200}");
    }
}

#[test]
fn an_error_or_a_filter_inside_a_completion_is_no_output() {
    let call = json!({"content": r#"{"tool": "fetch_logs", "args": {"device": "a"}}"#});
    let failed = Some(Cause::ServerFailed);
    let filtered = Some(Cause::Filtered);
    for (choice, cause) in [
        (json!({"message": call, "finish_reason": "error"}), failed),
        (json!({"message": call, "error": {"code": 502, "message": "moderation is down"}}), failed),
        (
            json!({"message": {}, "error": {"code": 403, "metadata": {"flagged_input": "x"}}}),
            filtered,
        ),
        (json!({"finish_reason": "content_filter"}), filtered),
        (json!({"message": {"content": "I will"}, "finish_reason": "content_filter"}), filtered),
        (json!({"message": call, "finish_reason": "content_filter"}), None),
        (json!({"message": call, "error": {"code": 0, "message": ""}}), None),
    ] {
        let body = json!({"choices": [choice], "error": null}).to_string();
        assert_eq!(read_body(Version::CURRENT, &body).cause, cause, "{body}");
    }
}

#[test]
#[ignore = "needs GATELEDGER_SHARED"]
fn real_servers_replies() {
    let recorded = std::fs::read_to_string(shared("data/model-replies/replies.jsonl")).unwrap();
    let mut completed = 0;
    let mut invalid = Vec::new();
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
            "<|channel|>", "analysis", " to=functions.", "<|message|>", "<|end|>", "<tool_call>", "</tool_call>", "<arg_key>host</arg_key>",
            "<arg_value>", "</arg_value>", "<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<｜tool▁call▁begin｜>", "\\ud83d",
            "{\"tool\":\"fetch_logs\",\"args\":{\"host\":5}}",
        ][..]), 0..12),
    ) {
        for proposal in read(&parts.concat()).proposals {
            let again = read(&proposal.call.to_json());
            prop_assert_eq!((calls(&again), again.normalized), (vec![json!(proposal.call)], false));
        }
    }
}
