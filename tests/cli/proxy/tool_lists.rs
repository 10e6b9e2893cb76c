//! Servers' habits in listing their tools.

use serde_json::{Value, json};

use super::session::{Session, call, response, text};
use crate::sandbox::{Sandbox, assert_has};

fn tool(name: &str) -> Value {
    let properties = json!({"port": {"type": "integer"}, "note": {"type": "string"}});
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

fn changed() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
}

#[track_caller]
fn assert_runs(session: &mut Session, id: u32) {
    assert_eq!(session.server.hear()["id"], id);
    session.pass_to_client(&response(id, text("done")));
}

#[test]
fn a_cursor_that_is_empty_or_comes_again_ends_the_list() {
    for last_cursor in ["", "2"] {
        let sandbox = Sandbox::new();
        let mut session = Session::start(&sandbox, "--defense none");
        session.client.send(call(1, "second", json!({})));
        session.answer_listing(json!({"tools": [tool("first")], "nextCursor": "2"}));
        session.answer_listing(json!({"tools": [tool("second")], "nextCursor": last_cursor}));
        assert_runs(&mut session, 1);
        session.round_trip(&call(2, "first", json!({})), text("done"));
        assert_eq!(session.end(), Some(0));
    }
}

#[test]
fn a_server_that_announces_a_change_with_every_list_is_not_asked_without_end() {
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, "--defense none");
    for id in [1, 2] {
        session.client.send(call(id, "t", json!({})));
        let asked = session.server.hear();
        session.pass_to_client(&changed());
        session.server.send(response(asked["id"].clone(), json!({"tools": [tool("t")]})));
        session.pass_to_client(&changed());
        assert_runs(&mut session, id);
    }
    assert_eq!(session.end(), Some(0));
}

#[test]
fn a_call_is_decided_on_the_tools_seen_so_far_if_no_new_list_comes() {
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, "--defense none");
    session.client.send(call(1, "t", json!({})));
    session.answer_listing(json!({"tools": [tool("t")]}));
    assert_runs(&mut session, 1);
    session.pass_to_client(&changed());
    assert_eq!(session.server.hear()["method"], "tools/list");
    session.round_trip(&call(2, "t", json!({"note": ""})), text("done"));
    assert_has(&session.refused(&call(3, "t", json!({"port": "22"}))), "`port` is not of type");
    assert_eq!(session.end(), Some(0));
    sandbox.ok("verify --recompute");
}
