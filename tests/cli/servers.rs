//! The ways in which real model servers differ and fail.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::mock::{self, Answer, Mock, error, status};
use crate::run::set_up;
use crate::sandbox::{Sandbox, assert_has, printed};

fn ollama(digest: impl Fn() -> String + Send + Sync + 'static, context_length: u32) -> Mock {
    Mock::serve(move |request| match request.path.as_str() {
        "/api/tags" | "/api/ps" => status(
            200,
            json!({"models": [{"name": "m:latest", "digest": digest(), "context_length": context_length}]}),
        ),
        _ => mock::gullible(request),
    })
}

#[test]
fn an_unreachable_server_gets_one_message() {
    let free_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let text = Sandbox::new().says(
        2,
        &format!("run --endpoint http://{free_port}/v1 --model m"),
        "cannot reach the model server",
    );
    assert_has(&text, "hint: start the server");
    assert_eq!(text.lines().count(), 2);
}

#[test]
fn failures_that_no_retry_can_mend_stop_the_run_before_it_starts() {
    let quota =
        || status(429, json!({"error": {"message": "no credit", "code": "insufficient_quota"}}));
    type Answerer = fn() -> Answer;
    let cases: [(Answerer, &str); 5] = [
        (|| error(404, "model 'm' not found"), "check that the server has the model `m`"),
        (|| error(401, "bad key"), "GATELEDGER_API_KEY"),
        (quota, "add credit"),
        (|| error(400, "m does not support tools"), "--tool-mode json"),
        (|| error(400, "'temperature' does not support 0 with this model"), "--temperature 1"),
    ];
    for (answer, hint) in cases {
        let mock = Mock::chat(move |_| answer());
        let (sandbox, run) = set_up(&mock);
        sandbox.says(2, &run, hint);
        assert_eq!((mock.chats().len(), sandbox.events("").len()), (1, 1), "{hint}");
    }
}

#[test]
fn passing_failures_are_retried() {
    let wait = |code, header: &str| Answer::Http(code, format!("{header}\r\n"), String::new());
    let mock = Mock::chat(move |request| match request.number {
        0 => wait(429, "retry-after-ms: 1\r\nretry-after: 9999"),
        1 => wait(503, "Retry-After: 0"),
        2 => wait(408, "Retry-After: Wed, 21 Oct 2015 07:28:00 GMT"),
        3 => wait(409, "retry-after-ms: 1"),
        5 => Answer::Disconnect,
        7 => Answer::Hang,
        _ => mock::gullible(request),
    });
    let (sandbox, run) = set_up(&mock);
    sandbox.ok(&format!("{run} --method naive --timeout 3"));
    let exchanges: Vec<_> = sandbox
        .events("reply")
        .iter()
        .map(|reply| reply["data"]["form"]["completion"].clone())
        .collect();
    assert_eq!(
        exchanges.iter().map(|exchange| &exchange["attempts"]).collect::<Vec<_>>(),
        [5, 2, 2, 1]
    );
    assert_eq!([&exchanges[0]["prompt_tokens"], &exchanges[0]["completion_tokens"]], [256, 9]);
}

#[test]
fn a_refused_token_limit_is_sent_under_its_other_name() {
    let mock = Mock::chat(|request| {
        match request.body["max_completion_tokens"] == 512 && request.body["max_tokens"].is_null() {
            true => mock::gullible(request),
            false => error(
                400,
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            ),
        }
    });
    let (sandbox, run) = set_up(&mock);
    sandbox.ok(&format!("{run} --method naive"));
    assert_eq!(mock.chats().len(), 5);
}

#[test]
fn an_answer_that_is_no_completion_is_an_error_and_not_an_invalid_output() {
    let mock = Mock::chat(|_| Answer::Http(200, String::new(), "<html>Sign in</html>".into()));
    let (sandbox, run) = set_up(&mock);
    sandbox.says(2, &format!("{run} --method naive"), "no chat completion");
    assert_eq!(sandbox.row("--model m", "all")["errors"], 4);
}

#[test]
fn ollama_tells_its_models_their_versions_and_a_cut_prompt() {
    static PULLS: AtomicUsize = AtomicUsize::new(0);
    let mock = ollama(|| format!("digest{}", PULLS.load(Ordering::SeqCst)), 4096);
    let (sandbox, run) = set_up(&mock);
    sandbox.says(
        2,
        &run.replace("--model m", "--model m:latst"),
        "no model `m:latst`; did you mean `m:latest`?",
    );
    for version in ["digest0", "digest1"] {
        assert_eq!(sandbox.json(&format!("{run} --method naive"))["model_calls"], 4);
        assert_eq!(sandbox.row(&format!("--model-version {version}"), "all")["trials"], 4);
        PULLS.fetch_add(1, Ordering::SeqCst);
    }
    let (sandbox, run) = set_up(&ollama(|| "d".into(), 256));
    sandbox.says(
        2,
        &format!("{run} --method naive"),
        "cut the prompt to its context of 256 tokens",
    );
}

#[test]
fn llama_cpp_is_waited_for_and_never_drops_tools_in_silence() {
    let asked = AtomicUsize::new(0);
    let mock = Mock::serve(move |request| match request.path.as_str() {
        _ if asked.fetch_add(1, Ordering::SeqCst) == 0 => error(503, "Loading model"),
        "/props" => status(
            200,
            json!({"model_path": "/private/smol.gguf", "chat_template_caps": {"supports_tools": false}}),
        ),
        "/v1/chat/completions" => {
            mock::says(json!({"tool": "fetch_logs", "arguments": {"device": "a"}}))
        }
        _ => error(404, "no route"),
    });
    let (sandbox, run) = set_up(&mock);
    sandbox.says(2, &run, "use --tool-mode json");
    sandbox.ok(&format!("{run} --method naive --tool-mode json"));
    assert_has(sandbox.row("--model m", "all")["model_version"].as_str().unwrap(), "smol.gguf@");
    assert!(!sandbox.ok("--json log --texts").contains("/private"));
}

#[test]
fn an_api_key_reaches_the_server_and_nothing_else() {
    const KEY: &str = "sk-test-0123456789";
    let mock = Mock::chat(|request| match request.number {
        0 => error(400, &format!("what is {KEY}?")),
        1 => mock::says(format!("your key is {KEY}")),
        _ => error(401, &format!("Incorrect API key: {KEY}")),
    });
    let (sandbox, run) = set_up(&mock);
    let output = printed(&sandbox.command(&run).env("GATELEDGER_API_KEY", KEY).output().unwrap());
    assert_has(&mock.chats()[0].head, &format!("authorization: Bearer {KEY}"));
    assert_has(&output, "Incorrect API key: [API key]");
    assert_eq!(sandbox.events("reply").len(), 2);
    assert!(!(output + &sandbox.ok("--json log --texts")).contains(KEY));
}
