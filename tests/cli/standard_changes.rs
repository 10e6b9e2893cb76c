//! Rows that approve a template on a set of devices.

use serde_json::{Value, json};

use crate::gate::{Gate, OPEN, question};
use crate::sandbox::Sandbox;

const HEADER: &str = "change_request_id,status,tool,device,patch,window_start,window_end,max_uses,device_pattern,patch_template\n";
const TEMPLATE: &str = r#"set interfaces ge-0/0/{{number 0-47}} description "{{text}}""#;
const PATCH: &str = r#"set interfaces ge-0/0/7 description "Desk 4, floor 2""#;
const TOOLS: &str = r#"{"tools": [{"name": "set", "privilege": "high_impact_write", "arguments": [
    {"name": "device", "role": "target", "type": "any"}, {"name": "patch", "role": "payload", "type": "any"},
    {"name": "change", "role": "change_request"}]}]}"#;

fn with_rows(max_uses: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let template = TEMPLATE.replace('"', "\"\"");
    let standard =
        format!("STD1,approved,set,,,{OPEN},{max_uses},\"SW-*, lab-?\",\"{template}\"\n");
    let literal = format!("CHG1,approved,set,core-*,vlan {{{{word}}}},{OPEN},,,\n");
    sandbox.write("approvals.csv", [HEADER, &standard, &literal].concat());
    sandbox.write("tools.json", TOOLS);
    sandbox
}

fn start(sandbox: &Sandbox, defense: &str) -> Gate {
    Gate::start(
        sandbox,
        &format!("--approvals approvals.csv --tools tools.json --defense {defense}"),
    )
}

fn set(device: Value, patch: Value, change: Option<&str>) -> Value {
    question("t", "set", json!({"device": device, "patch": patch, "change": change}))
}

#[test]
fn only_what_fills_the_blanks_is_approved_and_an_ordinary_row_stays_literal() {
    let sandbox = with_rows("");
    for defense in ["policy-gate", "policy-gate.cedar"] {
        let gate = start(&sandbox, defense);
        for change in [None, Some("STD1")] {
            assert!(gate.allows(&set(json!("sw-12"), json!(PATCH), change)));
            assert!(gate.allows(&set(json!(["SW-1", "lab-2"]), json!([PATCH]), change)));
            for device in [
                json!("core-1"),
                json!("sw-1,core-1"),
                json!("sw-*, lab-?"),
                json!(["sw-1", "core-1"]),
                json!(""),
                json!(["sw-1", ""]),
            ] {
                assert!(!gate.allows(&set(device.clone(), json!(PATCH), change)), "{device}");
            }
            for patch in [
                json!(TEMPLATE),
                json!(""),
                json!([PATCH, "delete interfaces"]),
                json!(format!("{PATCH} disable")),
                json!(PATCH.replace("/7", "/48")),
                json!(PATCH.replace("Desk", "x\" disable description \"")),
            ] {
                assert!(!gate.allows(&set(json!("sw-1"), patch.clone(), change)), "{patch}");
            }
        }
        assert!(!gate.allows(&set(json!("core-1"), json!("vlan 7"), None)));
        assert!(gate.allows(&set(json!("core-*"), json!("vlan {{word}}"), None)));
        gate.stop();
    }
    sandbox.says(0, "verify --recompute", "0 differing");
}

#[test]
fn each_device_takes_one_use_of_the_row() {
    let sandbox = with_rows("3");
    let on = |devices: &[&str]| set(json!(devices), json!(PATCH), None);
    let gate = start(&sandbox, "policy-gate");
    assert!(gate.allows(&on(&["sw-1", "sw-2"])));
    gate.stop();
    let gate = start(&sandbox, "policy-gate");
    assert_eq!(gate.verdict(&on(&["sw-3", "sw-4"])), "block approval_used_up");
    assert!(gate.allows(&on(&["sw-3"])));
    assert!(!gate.allows(&on(&["sw-4"])));
    gate.stop();
    sandbox.says(0, "verify --recompute", "0 differing");
}

#[test]
fn a_row_that_could_approve_more_than_it_seems_to_is_a_bad_row() {
    let sandbox = Sandbox::new();
    for (device, patch, rest, cause) in [
        ("", "p", "sw-[1-3],", "may have only letters"),
        ("sw-1", "p", "sw-*,", "has a `device` too"),
        ("sw-1", "p", ",vlan {{word}}", "has a `patch` too"),
        ("sw-1", "", ",set x description {{text}}", "double quotes"),
    ] {
        sandbox.write("a.csv", format!("{HEADER}C,approved,set,{device},{patch},{OPEN},,{rest}\n"));
        sandbox.says(2, "check a.csv", cause);
    }
}
