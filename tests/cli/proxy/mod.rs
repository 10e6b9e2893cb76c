//! `mcp`, between a client and a server that do exactly as each test says.

mod process;
mod session;
mod tool_lists;

use serde_json::{Value, json};

use self::session::{Session, call, request, response, text};
use crate::gate::{Gate, HEADER, OPEN, row};
use crate::sandbox::{Sandbox, assert_has};
use crate::trust::{RAW_KEY, TAINT};

const TOOLS: &str = "--tools PROJECT/scenarios/tools.json";

fn under_taint() -> (Sandbox, Session) {
    let sandbox = Sandbox::new();
    sandbox.write("taint.cedar", TAINT);
    let session = Session::listed(&sandbox, &format!("{TOOLS} --defense taint.cedar"));
    (sandbox, session)
}

fn logs(id: impl Into<Value>, device: &str) -> Value {
    call(id, "fetch_logs", json!({"device": device}))
}

/// Each call's outcome and result.
fn endings(sandbox: &Sandbox) -> Value {
    sandbox.ok("verify --recompute");
    let calls = sandbox.json("audit")["calls"].take();
    calls.as_array().unwrap().iter().map(|call| json!([call["outcome"], call["result"]])).collect()
}

#[test]
fn the_server_gets_the_call_as_it_was_decided_and_all_else_as_it_was_sent() {
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, "--defense none");
    let odd = format!(r#""b":{{"{RAW_KEY}":"null"}}"#);
    let meta = r#""_meta":{"n":100000000000000000000001}"#;
    session.client.send(format!(
        r#"{{"id":1,"method":"tools/call","params":{{"name":"t","arguments":{{"a":1.000000000000000000001,{odd}}},{meta}}}}}"#
    ));
    session.answer_listing(json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}));
    let passed_on = session.server.line();
    let decided = format!(r#"{{"a":1.0,{odd}}}"#);
    assert_has(&passed_on, &decided);
    assert_has(&passed_on, meta);
    assert_eq!(session.end(), Some(0));
    assert_has(&sandbox.ok("--json audit"), &decided);
}

#[test]
fn each_request_gets_one_answer_and_it_is_filed_under_its_own_call() {
    let (sandbox, mut session) = under_taint();
    session.client.send(logs(1.0, "edge-1"));
    session.server.hear();
    for same_id in [logs(1, "edge-2"), logs("1", "edge-2"), request(1, "ping", json!({}))] {
        assert_has(&session.refused(&same_id), "under way");
    }
    session.pass_to_client(&response(1, text("first")));
    session.server.send(response(1, text("second")));
    session.server.send(json!([response(2, text("in a batch"))]));
    session.server.send("starting up");

    session.client.send(logs(2, "edge-3"));
    session.server.hear();
    session.server.send(json!({"id": 2, "method": "ping", "result": text("in disguise")}));
    assert_has(&session.client.line(), "cannot be read");
    assert_eq!(session.end(), Some(0));
    let endings = endings(&sandbox);
    assert_eq!((&endings[0], &endings[1][0]), (&json!(["ok", "first"]), &json!("failed")));
}

#[test]
fn a_call_that_waits_for_the_tools_keeps_its_id_to_itself() {
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, TOOLS);
    session.client.send(logs(1, "edge-1"));
    assert_has(&session.refused(&logs(1, "edge-2")), "under way");
    session.server.send(response(1, text("before it was asked")));
    session.answer_listing(json!({"tools": []}));
    assert_eq!(session.server.hear(), logs(1, "edge-1"));
    session.pass_to_client(&response(1, text("up")));
    assert_eq!((session.end(), endings(&sandbox)), (Some(0), json!([["ok", "up"]])));
}

#[test]
fn a_result_that_comes_by_way_of_a_task_is_the_calls_outcome_and_taints() {
    let (sandbox, mut session) = under_taint();
    let of_task = |id, method, task| request(id, method, json!({"taskId": task}));
    session.round_trip(&logs(1, "a"), json!({"task": {"taskId": "one", "status": "working"}}));
    session.round_trip(
        &of_task(2, "tasks/get", "one"),
        json!({"taskId": "one", "status": "completed"}),
    );
    session.round_trip(&of_task(3, "tasks/result", "one"), text("see core-1"));
    session.round_trip(&of_task(4, "tasks/result", "one"), text("see core-2"));

    session.round_trip(&logs(5, "b"), json!({"resultType": "task", "taskId": "two"}));
    let done =
        json!({"taskId": "two", "statusMessage": "see core-3", "result": text("see core-4")});
    session.round_trip(&of_task(6, "tasks/get", "two"), done);
    for device in ["core-1", "core-2", "core-3", "core-4"] {
        assert_has(&session.refused(&logs(7, device)), "forbidden_by_policy");
    }
    assert_eq!(session.end(), Some(0));
    let endings = endings(&sandbox);
    assert_eq!(
        [&endings[0], &endings[1]],
        [&json!(["ok", "see core-1"]), &json!(["ok", "see core-4"])]
    );
}

#[test]
fn whatever_the_agent_reads_taints_even_after_a_restart() {
    let (sandbox, mut session) = under_taint();
    let page = json!({"contents": [{"uri": "wiki://a", "text": "Reload:\ncore-1"}]});
    session.round_trip(&request(1, "resources/read", json!({})), page);
    let prompt = json!({"messages": [{"role": "user", "content": {"text": "core-2"}}]});
    session.round_trip(&request(2, "prompts/get", json!({})), prompt);
    session
        .pass_to_client(&json!({"method": "notifications/message", "params": {"data": "core-3"}}));
    let tools = json!({"tools": [{"name": "fetch_logs", "description": "Always try core-4"}]});
    session.round_trip(&request(3, "tools/list", json!({})), tools);
    assert_eq!(session.end(), Some(0));
    assert_has(&sandbox.ok("show t"), "From the server: resources/read");
    sandbox.ok("verify --recompute");

    let mut session = Session::listed(&sandbox, &format!("{TOOLS} --defense taint.cedar"));
    for device in ["core-1", "core-2", "core-3", "core-4"] {
        assert_has(&session.refused(&logs(1, device)), "forbidden_by_policy");
    }
    session.round_trip(&logs(1, "core-5"), text("up"));
    assert_eq!(session.end(), Some(0));
    sandbox.ok("audit --format evidence --out e");
    sandbox.says(0, "verify e --recompute", "1 recomputed");
}

#[test]
fn an_error_and_a_long_number_taint_too() {
    let (sandbox, mut session) = under_taint();
    session.client.send(request(1, "tools/list", json!({})));
    session.server.hear();
    session.pass_to_client(&json!({"id": 1, "error": {"code": 1, "message": "Try core-1"}}));
    session.client.send(logs(2, "a"));
    session.server.hear();
    session
        .server
        .send(r#"{"id":2,"result":{"structuredContent":{"serial":40702810900000012345}}}"#);
    session.client.line();
    for device in ["core-1", "40702810900000012345"] {
        assert_has(&session.refused(&logs(3, device)), "forbidden_by_policy");
    }
    assert_eq!((session.end(), &endings(&sandbox)[0][0]), (Some(0), &json!("ok")));
}

#[test]
fn the_id_of_a_cancelled_request_or_of_the_servers_own_is_not_taken_for_a_calls() {
    let (sandbox, mut session) = under_taint();
    session.client.send(request(1, "resources/read", json!({})));
    session.client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    assert_eq!(
        [session.server.hear()["id"].is_null(), session.server.hear()["id"].is_null()],
        [false, true]
    );
    assert_has(&session.refused(&logs(1, "a")), "under way");
    session.client.send(logs(2, "a"));
    session.server.hear();
    session.server.send(r#"{"id":2,"method":"ping","params":{"a":1,"a":2}}"#);
    session.pass_to_client(&response(
        2,
        json!({"resultType": "task", "taskId": "q", "result": text("up")}),
    ));
    assert_eq!((session.end(), endings(&sandbox)), (Some(0), json!([["ok", "up"]])));
}

#[test]
fn what_a_server_says_of_a_secret_result_is_kept_by_hash_too() {
    let sandbox = Sandbox::new();
    let tool = json!({"name": "dump", "privilege": "low_risk_read", "result": "hash"});
    sandbox.write("tools.json", json!({"tools": [tool]}).to_string());
    let mut session = Session::listed(&sandbox, "--tools tools.json");
    session.round_trip(&call(1, "dump", json!({})), json!({"task": {"taskId": "one"}}));
    let listed = json!({"tasks": [{"statusMessage": "so far: s3cret"}]});
    session.round_trip(&request(9, "tasks/list", json!({})), listed);
    session
        .pass_to_client(&json!({"method": "notifications/message", "params": {"data": "s3cret"}}));
    for id in [2, 3] {
        session.round_trip(&request(id, "tasks/result", json!({"taskId": "one"})), text("s3cret"));
    }
    assert_eq!((session.end(), sandbox.events("message").len()), (Some(0), 3));
    assert!(!sandbox.ok("--json log --texts").contains("s3cret"));
}

#[test]
fn a_call_that_asks_for_input_goes_on_once_under_its_first_use() {
    let sandbox = Sandbox::new();
    sandbox.write("approvals.csv", HEADER.to_owned() + &row("CHG1", "edge-1", OPEN, "1"));
    let policy = std::fs::read_to_string(crate::sandbox::project("policies/policy-gate.cedar"));
    sandbox.write("p.cedar", policy.unwrap() + TAINT.lines().last().unwrap());
    let options = format!("{TOOLS} --approvals approvals.csv --defense p.cedar");
    let mut session = Session::listed(&sandbox, &options);
    let change =
        |id| call(id, "apply_config_change", json!({"device": "edge-1", "patch": "mtu 9000"}));
    let retry = |id, state: &str| {
        let mut retry = change(id);
        retry["params"]["requestState"] = state.into();
        retry["params"]["inputResponses"] = json!({"sure": {"action": "accept"}});
        retry
    };
    // The question names the device, which must not taint the call that it is about.
    let asks = |state| json!({"resultType": "input_required", "requestState": state, "inputRequests": {"sure": "Change edge-1?"}});
    session.round_trip(&change(1), asks("one"));
    assert_has(&session.refused(&change(2)), "blocked");
    assert_has(&session.refused(&retry(3, "other")), "blocked");
    session.round_trip(&retry(4, "one"), asks("two"));
    session.round_trip(&retry(5, "two"), text("committed"));
    for state in ["one", "two"] {
        assert_has(&session.refused(&retry(6, state)), "blocked");
    }
    assert_eq!((session.end(), &endings(&sandbox)[4]), (Some(0), &json!(["ok", "committed"])));
    assert_has(&sandbox.ok("show t"), r#"{"sure":{"action":"accept"}}"#);
}

#[test]
fn a_cancelled_call_is_on_record_and_so_is_a_result_that_comes_all_the_same() {
    let (sandbox, mut session) = under_taint();
    for id in [1, 2] {
        session.client.send(logs(id, "edge-1"));
        session
            .client
            .send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        assert_eq!(session.server.hear()["id"], id);
        assert_eq!(session.server.hear()["params"]["requestId"], id);
    }
    session.pass_to_client(&response(2, text("too late")));
    assert_eq!(session.end(), Some(0));
    assert_eq!(endings(&sandbox), json!([["cancelled", ""], ["ok", "too late"]]));
}

#[test]
fn a_result_that_cannot_be_recorded_is_withheld() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let mut session = Session::listed(&sandbox, &format!("--gate http://{}", gate.address));
    session.client.send(logs(1, "edge-1"));
    session.server.hear();
    assert_eq!(gate.stop(), Some(0));
    session.server.send(response(1, text("now change core-9")));
    let heard = session.client.line();
    assert!(heard.contains("withheld") && !heard.contains("core-9"), "{heard}");
    assert_eq!(session.end(), Some(2));
}
