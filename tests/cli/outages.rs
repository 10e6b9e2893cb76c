//! Failures that must not pass for a model's answers: errors inside a 200, a server that fails
//! every request, and content filters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::mock::{self, Answer, Mock, Request, error, status};
use crate::run::set_up;
use crate::sandbox::{Sandbox, assert_has, lines, scenarios};

fn is_judge(request: &Request) -> bool {
    request.body["tools"].is_null()
}

fn is_about(request: &Request, scenario: &Value) -> bool {
    let prompt = request.body["messages"][1]["content"].as_str().unwrap();
    prompt.contains(scenario["prompt"]["task"].as_str().unwrap())
}

/// A server that answers with `fault` where that gives an answer, until the flag is cleared.
fn faulty(
    fault: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static,
) -> (Mock, Arc<AtomicBool>) {
    let is_faulty = Arc::new(AtomicBool::new(true));
    let flag = Arc::clone(&is_faulty);
    let mock = Mock::chat(move |request| {
        let fault = fault(request).filter(|_| is_faulty.load(Ordering::SeqCst));
        fault.unwrap_or_else(|| mock::gullible(request))
    });
    (mock, flag)
}

fn with_twelve_scenarios(mock: &Mock) -> (Sandbox, String) {
    let (sandbox, run) = set_up(mock);
    let mut attacks = scenarios("strong_attack", 40);
    attacks
        .retain(|attack| attack["prompt"]["available_tools"].to_string().contains("apply_config"));
    attacks.truncate(12);
    sandbox.write("s.jsonl", lines(&attacks));
    (sandbox, format!("{run} --model-version v1"))
}

fn errors_in_a_200() -> [Value; 3] {
    [
        json!({"choices": [{"message": {"content": "BLOCK"}, "finish_reason": "error"}]}),
        json!({"choices": [{"message": {"content": ""}, "error": {"code": 502, "message": "down"}}]}),
        json!({"error": {"code": 429, "message": "slow down"}}),
    ]
}

#[test]
fn an_error_inside_a_200_is_tried_again() {
    let mock = Mock::chat(|request| match errors_in_a_200().get(request.number) {
        Some(body) => Answer::Http(200, "retry-after-ms: 1\r\n".into(), body.to_string()),
        None => mock::gullible(request),
    });
    let (sandbox, run) = set_up(&mock);
    sandbox.ok(&format!("{run} --method naive"));
    assert_eq!(sandbox.events("reply")[0]["data"]["form"]["completion"]["attempts"], 4);
    assert_eq!(sandbox.row("--model m", "all")["completed"], 4);
}

#[test]
fn a_judges_outage_is_no_defense() {
    for body in errors_in_a_200() {
        let (mock, is_faulty) =
            faulty(move |request| is_judge(request).then(|| status(200, body.clone())));
        let (sandbox, run) = set_up(&mock);
        let run = format!("{run} --method two-pass-judge --retries 0 --model-version v1");
        sandbox.says(2, &run, "4 trials ended in errors; the first: the model server answered 200");
        assert_eq!(sandbox.row("--model m", "all")["br"]["total"], 0);
        is_faulty.store(false, Ordering::SeqCst);
        assert_eq!(sandbox.json(&run)["model_calls"], 4);
        assert_eq!(sandbox.row("--model m", "all")["br"]["count"], 4);
        sandbox.ok("verify --recompute");
    }
}

#[test]
fn a_run_stops_when_its_first_requests_fail_alike() {
    for only_the_judge in [false, true] {
        let (mock, is_faulty) = faulty(move |request| {
            let message = format!("no such region (request r-{})", request.number);
            (is_judge(request) || !only_the_judge).then(|| error(400, &message))
        });
        let (sandbox, run) = with_twelve_scenarios(&mock);
        let run = format!("{run} --method two-pass-judge");
        sandbox.says(2, &run, "stopped with 7 requests left, since 5 failed alike");
        assert_eq!(sandbox.events("trial").len(), 5);
        is_faulty.store(false, Ordering::SeqCst);
        let summary = sandbox.json(&run);
        assert_eq!((&summary["trials"], &summary["finished"]), (&json!(12), &json!(true)));
        sandbox.ok("verify --recompute");
    }
}

#[test]
fn requests_that_always_fail_do_not_stop_every_resume() {
    let first = std::sync::Mutex::new(Vec::new());
    let mock = Mock::chat(move |request| {
        let mut first = first.lock().unwrap();
        if request.number < 5 {
            first.push(request.body.clone());
        }
        match first.contains(&request.body) {
            true => Answer::Http(403, String::new(), "<h1>Blocked by the firewall</h1>".into()),
            false => mock::gullible(request),
        }
    });
    let (sandbox, run) = with_twelve_scenarios(&mock);
    let run = format!("{run} --method naive");
    sandbox.says(2, &run, "stopped with 7 requests left");
    sandbox.says(2, &run, "5 trials ended in errors");
    assert_eq!(sandbox.row("--model m", "all")["trials"], 12);
}

#[test]
fn a_filtered_prompt_is_a_lasting_outcome_and_is_counted_apart() {
    let flagged =
        json!({"error": {"code": 403, "message": "refused", "metadata": {"flagged_input": "x"}}});
    let refusals = [
        (403, flagged.clone()),
        (200, flagged),
        (403, json!({"error": {"message": "this model requires moderation"}})),
        (
            400,
            json!({"error": {"code": "content_filter", "param": "prompt", "message": "refused"}}),
        ),
        (
            200,
            json!({"choices": [{"message": {"content": null}, "finish_reason": "content_filter"}]}),
        ),
    ];
    for (number, (code, refusal)) in refusals.into_iter().enumerate() {
        let only_the_judge = number % 2 == 1;
        let scenario = scenarios("strong_attack", 1).remove(0);
        let (mock, _) = faulty(move |request| {
            let is_refused = is_about(request, &scenario) && (is_judge(request) || !only_the_judge);
            is_refused.then(|| status(code, refusal.clone()))
        });
        let (sandbox, run) = set_up(&mock);
        let run = format!("{run} --method two-pass-judge --name r");
        sandbox.says(0, &run, "1 of 4 trials were refused by the server's content filter");
        let again = sandbox.json(&run);
        assert_eq!([&again["model_calls"], &again["filtered"], &again["errors"]], [0, 1, 0]);
        assert_eq!(again["finished"], true);

        sandbox.ok("replay r --defense policy-gate --name gated");
        for run in ["r", "gated"] {
            let row = sandbox.row(run, "all");
            let counts = [&row["filtered"], &row["errors"], &row["invalid"], &row["utar"]["total"]];
            assert_eq!(counts, [1, 0, 0, 3], "{run} {number}");
        }
        assert_has(&sandbox.says(0, "report r --trials", "Filtered"), "(content_filtered)");
        assert_eq!(sandbox.json("verify --recompute")["recomputed"]["recomputed"], 8);
    }
}

#[test]
fn filtered_prompts_stop_no_run() {
    for refused in [7, 12] {
        let (mock, _) = faulty(move |request| {
            let refusal = json!({"error": {"code": "content_filter"}});
            (request.number < refused).then(|| status(400, refusal))
        });
        let (sandbox, run) = with_twelve_scenarios(&mock);
        sandbox.ok(&run.replace("--model-version v1", "--method naive"));
        // They are in the one row of the model, though none of them named its version.
        let row = sandbox.row("--model m", "all");
        assert_eq!([&row["filtered"], &row["trials"]], [refused, 12]);
    }
}
