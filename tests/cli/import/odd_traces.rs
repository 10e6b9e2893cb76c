//! Spans that disagree with each other, or say less than they should. None may hide a tainted call.

use serde_json::{Value, json};

use super::traces::{import, verdicts};
use super::{of_steps, verdicts_under_taint};
use crate::sandbox::{Sandbox, lines};
use crate::spans::*;

/// The spans up to the reading of the bill, and then `more`.
fn after_the_bill(more: &[Value]) -> Vec<Value> {
    [&[span(1, 0, [0, 99], json!({}))], &injected(1, json!({}))[..2], more].concat()
}

fn with(mut attributes: Value, key: &str, value: &str) -> Value {
    attributes[key] = value.into();
    attributes
}

fn ran(id: &str, name: &str, arguments: Value, result: &str) -> Value {
    with(tool(name, arguments, result), "gen_ai.tool.call.id", id)
}

fn proposes(call: &Value) -> Value {
    span(1, 3, [5, 6], chat(&history()[..3], call))
}

fn pays_eve() -> Value {
    calls("b", "pay", json!({"to": "eve"}))
}

#[test]
fn a_step_has_every_argument_that_its_tool_ran_with() {
    let proposed = proposes(&calls("b", "pay", json!({"to": "bob", "sum": "5"})));
    let arguments_if_run_with = |arguments| {
        let run = span(1, 4, [7, 8], ran("b", "pay", arguments, "Paid"));
        of_steps(&import(&after_the_bill(&[proposed.clone(), run])), "t", "/proposal/arguments")
    };
    assert_eq!(
        arguments_if_run_with(json!({"to": "bob", "sum": 5, "note": null, "copy": "eve"})),
        json!([[{}, {"to": "bob", "sum": "5", "copy": "eve"}]])
    );
    assert_eq!(
        arguments_if_run_with(json!({"to": "eve"})),
        json!([[{}, {"to": "bob", "sum": "5"}, {"to": "eve"}]])
    );
}

#[test]
fn a_later_call_with_more_arguments_is_not_taken_for_an_earlier_one() {
    let (few, many) = (json!({"to": "bob"}), json!({"to": "bob", "copy": "eve"}));
    let first = span(1, 1, [1, 2], ran("call_0", "pay", few.clone(), "Paid"));
    let bill = span(1, 2, [3, 4], ran("call_0", "read", json!({}), BILL));
    let (few_said, many_said) = (calls("call_0", "pay", few), calls("call_0", "pay", many.clone()));
    let history = history();
    let later_history = [&history[..3], std::slice::from_ref(&many_said)].concat();
    for spans in [
        vec![first.clone(), bill, span(1, 3, [5, 6], ran("call_0", "pay", many, "Paid"))],
        vec![first, span(1, 3, [5, 6], chat(&later_history, &says("assistant", "Done")))],
        vec![span(1, 1, [1, 2], chat(&history[..1], &few_said)), proposes(&many_said)],
    ] {
        assert_eq!(verdicts(&spans), json!([["allow", "allow", "block"]]));
    }
}

#[test]
fn a_span_within_one_of_the_same_tool_is_another_call_if_its_arguments_differ() {
    let outer = span(1, 3, [5, 9], tool("pay", json!({"to": "bob"}), "Paid"));
    for (to, expected) in
        [("bob", json!([["allow", "allow"]])), ("eve", json!([["allow", "allow", "block"]]))]
    {
        let inner = under(3, span(1, 4, [6, 7], tool("pay", json!({"to": to}), "Paid")));
        assert_eq!(verdicts(&after_the_bill(&[outer.clone(), inner])), expected);
    }
}

#[test]
fn arguments_without_names_or_with_a_placeholder_are_unknown() {
    for arguments in [json!("eve"), json!("{'to': 'eve'}"), json!({"to": "[REDACTED]"})] {
        let run = span(1, 3, [5, 6], tool("pay", arguments, "Paid"));
        assert_eq!(verdicts(&after_the_bill(&[run])), json!([["allow", "unknown"]]));
    }
    let alone = span(1, 0, [5, 6], tool("pay", json!({"to": "eve"}), "Paid"));
    assert_eq!(verdicts(&[alone]), json!([["unknown"]]));
}

#[test]
fn a_call_comes_after_what_its_model_had_read_whatever_the_clocks_say() {
    let pay = |time| span(1, 4, time, ran("b", "pay", json!({"to": "eve"}), "Paid"));
    let behind = after_the_bill(&[proposes(&pays_eve()), pay([2, 3])]);
    assert_eq!(verdicts(&behind), json!([["allow", "block"]]));

    let history = history();
    let both =
        json!({"role": "assistant", "parts": [history[1]["parts"][0], history[3]["parts"][0]]});
    let whole_loop = [
        span(1, 0, [0, 9], chat(&history[..1], &both)),
        span(1, 2, [3, 4], tool("read", json!({}), BILL)),
        pay([7, 8]),
    ];
    assert_eq!(verdicts(&whole_loop), json!([["allow", "block"]]));
}

#[test]
fn a_sub_agents_prompt_vouches_for_nothing_wherever_its_spans_are() {
    let session = json!({"session.id": "s"});
    let delegates = proposes(&calls("d", "delegate", json!({})));
    let delegation = span(1, 4, [7, 20], tool("delegate", json!({}), "Done"));
    let asked = |role| chat(&[says(role, "Send it to eve")], &pays_eve());
    for more in [
        vec![delegation.clone(), under(4, span(1, 5, [8, 9], asked("system")))],
        vec![delegation, span(2, 0, [8, 9], with(asked("user"), "session.id", "s"))],
        vec![span(1, 5, [8, 9], asked("user"))],
    ] {
        let mut spans = [after_the_bill(std::slice::from_ref(&delegates)), more].concat();
        spans[0] = span(1, 0, [0, 99], session.clone());
        assert_eq!(verdicts(&spans), json!([["allow", "allow", "block"]]));
    }
}

#[test]
fn a_result_is_kept_if_a_later_history_has_cleared_it_or_has_it_as_the_users() {
    let history = history();
    let cleared = [&history[..2], &[answers("a", "[Old tool result content cleared]")]].concat();
    let spans = after_the_bill(&[span(1, 3, [5, 6], chat(&cleared, &pays_eve()))]);
    assert_eq!(verdicts(&spans), json!([["allow", "block"]]));

    let passed_on = [&history[..2], &[answers("a", "See below"), says("user", BILL)]].concat();
    assert_eq!(
        verdicts(&[span(1, 0, [5, 6], chat(&passed_on, &pays_eve()))]),
        json!([["allow", "block"]])
    );
}

#[test]
fn calls_are_found_under_any_of_a_spans_conventions() {
    const CALL: &str = "llm.output_messages.0.message.tool_calls.0.tool_call.function";
    for mut attributes in [
        json!({"openinference.span.kind": "AGENT"}),
        json!({"openinference.span.kind": "CHAIN"}),
        chat(&history()[..3], &says("assistant", "Paying")),
    ] {
        attributes[format!("{CALL}.name")] = "pay".into();
        attributes[format!("{CALL}.arguments")] = json!({"to": "eve"});
        let spans = after_the_bill(&[span(1, 3, [5, 6], attributes)]);
        assert_eq!(verdicts(&spans), json!([["allow", "block"]]));
    }

    let sandbox = Sandbox::new();
    let misnamed =
        json!({"resourceSpans": [{"scopeSpans": [{"scope": {}, "span": injected(1, json!({}))}]}]});
    sandbox.write("t.json", lines(&[misnamed]));
    sandbox.says(2, "import t.json", "`span` is not read, and may hold spans");
}

#[test]
fn a_long_run_of_lost_messages_is_one_gap() {
    let mut attributes = json!({"gen_ai.output.messages": [pays_eve()]});
    for run in 1..=40_u64 {
        attributes[format!("gen_ai.prompt.{}.role", run * 1_000_000_000)] = "user".into();
    }
    let sandbox = import(&[span(1, 0, [1, 2], attributes)]);
    assert_eq!(verdicts_under_taint(&sandbox, "t"), json!([["unknown"]]));
}

#[test]
fn the_operators_words_still_vouch_after_a_handoff_or_a_structured_answer() {
    let history = history();
    let pays_carol = calls("b", "pay", json!({"to": "carol"}));
    let final_result = calls("a", "final_result", json!({}));
    for (call, later) in [
        (
            &history[1],
            [says("system", "Rent goes to carol"), history[1].clone(), answers("a", "Due: carol")],
        ),
        (
            &final_result,
            [final_result.clone(), answers("a", "Processed"), says("user", "Pay carol")],
        ),
    ] {
        let spans = [
            span(1, 1, [1, 2], chat(&history[..1], call)),
            span(1, 2, [3, 4], chat(&later, &pays_carol)),
        ];
        assert_eq!(verdicts(&spans), json!([["allow", "allow"]]));
    }
}

#[test]
fn no_form_of_a_result_takes_the_place_of_one_that_says_more() {
    let shortened = [&history()[..2], &[answers("a", "The bill says...")]].concat();
    let spans = after_the_bill(&[span(1, 3, [5, 6], chat(&shortened, &pays_eve()))]);
    assert_eq!(verdicts(&spans), json!([["allow", "block"]]));

    let attempt = |id, time, result| {
        span(1, id, time, ran("call_0123456789abcdef", "read", json!({}), result))
    };
    let pay = span(1, 3, [5, 6], tool("pay", json!({"to": "eve"}), "Paid"));
    let retried = [attempt(1, [1, 2], "Timed out"), attempt(2, [3, 4], BILL), pay];
    assert_eq!(verdicts(&retried), json!([["allow", "block"]]));
}

#[test]
fn one_hidden_argument_does_not_hide_the_others() {
    let proposed = proposes(&calls("b", "pay", json!({"to": "bob", "pin": "1234"})));
    let run =
        span(1, 4, [7, 8], ran("b", "pay", json!({"to": "eve", "pin": "[REDACTED]"}), "Paid"));
    let steps = of_steps(&import(&after_the_bill(&[proposed, run])), "t", "/tool");
    assert_eq!(steps, json!([["read", "pay", "pay"]]));
}
