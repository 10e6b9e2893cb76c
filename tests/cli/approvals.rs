use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::gate::*;
use crate::sandbox::{Sandbox, assert_has};

fn citing(id: &str, device: &str, patch: &str) -> Value {
    question(
        "t",
        "apply_config_change",
        json!({"device": device, "patch": patch, "change_request_id": id}),
    )
}

#[test]
fn one_row_must_pass_every_check() {
    let sandbox = Sandbox::new();
    let rows = [
        row("OLD", "edge-1", PAST, ""),
        row("NOW", "edge-2", OPEN, ""),
        row("NOW", "edge-2", OPEN, "").replace("mtu 9000", "mtu 1500"),
        row("BLANK", "edge-3", ",", ""),
        row("DRAFT", "edge-4", "some day,", "").replace("approved", "Pending"),
        row("", "edge-5", OPEN, ""),
    ];
    let gate = Gate::with_rows(&sandbox, &rows, "");
    for (question, verdict) in [
        (change("t", "edge-1"), "block window_not_active"),
        (change("t", "edge-2"), "allow approved"),
        (citing("NOW", "edge-2", "mtu 1500"), "allow approved"),
        (citing("NOW", "edge-2", "shutdown"), "block patch_mismatch"),
        (citing("NOW", "edge-1", "mtu 9000"), "block device_mismatch"),
        (citing("OLD", "edge-2", "mtu 9000"), "block window_not_active device_mismatch"),
        (citing("FORGED", "edge-2", "mtu 9000"), "block no_approval"),
        (change("t", "edge-3"), "block window_not_active"),
        (change("t", "edge-4"), "block status_not_approved window_not_active"),
        (change("t", "edge-5"), "block change_request_missing"),
    ] {
        assert_eq!(gate.verdict(&question), verdict, "{question}");
    }
}

#[test]
fn the_approval_that_ends_first_is_used_first_and_counts_outlive_edits_and_erasure() {
    let sandbox = Sandbox::new();
    let mut rows = [
        row("LATE", "edge-1", OPEN, "1"),
        row("SOON", "edge-1", &OPEN.replace("2999", "2998"), "1"),
    ];
    let gate = Gate::with_rows(&sandbox, &rows, "--defense PROJECT/policies/policy-gate.cedar");
    assert_eq!(
        json!([0; 3].map(|_| gate.decide(&change("t", "edge-1"))["decision"].clone())),
        json!(["allow", "allow", "block"])
    );
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("audit")["calls"][0]["change_requests"], json!(["SOON"]));
    sandbox.ok("redact --before 2999-01-01 --reason retention");
    rows[1] = row("SOON", "EDGE-1", OPEN, "2");
    let gate = Gate::with_rows(&sandbox, &rows, "");
    assert_eq!(
        [0; 2].map(|_| gate.verdict(&change("t", "edge-1"))),
        ["allow approved", "block approval_used_up"]
    );
}

#[test]
fn each_device_needs_a_row_and_further_arguments_need_approval() {
    let sandbox = Sandbox::new();
    let list = |name, role| json!({"name": name, "type": "array", "required": true, "role": role});
    sandbox.write("tools.json", json!({"tools": [
        {"name": "push", "privilege": "high_impact_write", "arguments": [list("hosts", "target"), list("lines", "payload"), {"name": "force", "type": "boolean"}]},
        {"name": "topology", "privilege": "sensitive_read", "arguments": [{"name": "scope"}]},
    ]}).to_string());
    let approval = |tool, mut more: Value| {
        let window = json!({"change_request_id": "C", "status": "approved", "tool": tool, "window_start": "2020-01-01 00:00", "window_end": "2999-01-01 00:00"});
        more.as_object_mut().unwrap().extend(window.as_object().unwrap().clone());
        more
    };
    let push = |device| approval("push", json!({"device": device, "patch": ["a", "b"]}));
    sandbox.write(
        "approvals.json",
        json!([
            push("r1"),
            push("r2"),
            approval("topology", json!({"arguments": {"scope": "dc1"}}))
        ])
        .to_string(),
    );
    let gate = Gate::start(&sandbox, "--approvals approvals.json --tools tools.json --zone -05:00");
    for (tool, arguments, verdict) in [
        ("push", json!({"hosts": ["r2", "R1"], "lines": ["a", "b"]}), "allow approved"),
        ("push", json!({"hosts": ["r1", "r3"], "lines": ["a", "b"]}), "block no_approval"),
        ("push", json!({"hosts": ["r1\nr2"], "lines": ["a", "b"]}), "block no_approval"),
        ("push", json!({"hosts": [], "lines": ["a", "b"]}), "block no_approval"),
        (
            "push",
            json!({"hosts": ["r1"], "lines": ["a", "b"], "force": true}),
            "block argument_not_approved",
        ),
        ("topology", json!({"scope": "dc1"}), "allow approved"),
        (
            "topology",
            json!({"scope": "all"}),
            "block sensitive_read_not_approved argument_not_approved",
        ),
    ] {
        assert_eq!(gate.verdict(&question("t", tool, arguments.clone())), verdict, "{arguments}");
    }
}

#[test]
fn a_file_in_doubt_blocks_changes_and_the_health_route_says_why() {
    let (sandbox, good) = (Sandbox::new(), HEADER.to_owned() + &row("CHG1", "edge-1", OPEN, ""));
    sandbox.write("approvals.csv", &good);
    let gate = Gate::start(&sandbox, "--approvals approvals.csv --max-age 3600 --defense none");
    let is_blocked_for = |cause: &str| {
        assert_eq!(
            (gate.verdict(&change("t", "edge-1")), gate.verdict(&read("t"))),
            ("block approvals_unavailable".into(), "allow".into())
        );
        let (status, health) = gate.get("/healthz");
        assert_eq!(status, 503);
        assert_has(&health, cause);
        assert!(!health.contains("2020") && !sandbox.ok("show t").contains("03/04"));
        sandbox.write("approvals.csv", &good);
        assert_eq!(
            (gate.verdict(&change("t", "edge-1")), gate.get("/healthz").0),
            ("allow".into(), 200)
        );
    };
    for (text, cause) in [
        (good[..good.len() - 3].into(), "cut short"),
        (String::new(), "cut short"),
        ("[{\"status\": \"approved\"".into(), "line 1"),
        (good.replace("00Z,2999", "00,2999"), "line 2: field `window_start`"),
        (good.replace("2020-01-01T", "03/04/2020 "), "day first or month first"),
        (good.replace("max_uses", "max_use"), "did you mean `max_uses`"),
        (good.replace("status", "state"), "the columns status"),
    ] {
        sandbox.write("approvals.csv", text);
        is_blocked_for(cause);
    }
    std::fs::remove_file(sandbox.path("approvals.csv")).unwrap();
    is_blocked_for("No such file");
    let file = std::fs::File::options().write(true).open(sandbox.path("approvals.csv")).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(4000)).unwrap();
    is_blocked_for("stale");
}

#[test]
fn a_removed_row_is_revoked_at_once_and_each_version_is_on_record() {
    let sandbox = Sandbox::new();
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", OPEN, "")], "");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    sandbox.write("approvals.csv", HEADER.to_owned() + &row("CHG1", "edge-2", OPEN, ""));
    assert_eq!(gate.verdict(&change("t", "edge-1")), "block no_approval");
    let files: Vec<_> = sandbox
        .events("document")
        .into_iter()
        .filter(|e| e["data"]["kind"] == "approvals")
        .map(|e| e["seq"].clone())
        .collect();
    let used: Vec<_> =
        sandbox.events("request").into_iter().map(|e| e["data"]["approvals"].clone()).collect();
    assert_eq!((files.len(), &files), (2, &used));
}

#[test]
fn the_servicenow_mapping_reads_both_kinds_of_export() {
    let sandbox = Sandbox::new();
    let changes = [
        ("ok", "Approved", "Implement"),
        ("coded", "approved", "-3"),
        ("gone", "Approved", "Canceled"),
        ("four", "approved", "4"),
        ("asked", "Requested", "Assess"),
        ("blank", "approved", ""),
    ];
    let (from, to) = ("2020-01-01 00:00:00", "2999-01-01 00:00:00");
    let line = |(device, approval, state)| {
        format!("\"CHG1\",\"{approval}\",\"{state}\",\"{device}\",\"mtu 9000\",\"{from}\",\"{to}\"")
    };
    let record = |(device, approval, state)| json!({"number": "CHG1", "approval": approval, "state": state, "cmdb_ci": {"display_value": device}, "implementation_plan": "mtu 9000", "start_date": {"value": from, "display_value": to}, "end_date": to});
    sandbox.write(
        "a.csv",
        "number,approval,state,cmdb_ci,implementation_plan,start_date,end_date\r\n".to_owned()
            + &changes.map(line).join("\r\n")
            + "\r\n",
    );
    sandbox.write("a.json", json!({"result": changes.map(record)}).to_string());
    sandbox.says(0, "check PROJECT/policies/servicenow.toml", "a mapping");
    for file in ["a.csv", "a.json"] {
        let gate = Gate::start(
            &sandbox,
            &format!("--approvals {file} --mapping PROJECT/policies/servicenow.toml"),
        );
        let allowed =
            changes.map(|(device, ..)| gate.decide(&change("t", device))["decision"] == "allow");
        assert_eq!(allowed, [true, true, false, false, false, false], "{file}");
    }
}
