//! Approvals as ServiceNow and Jira export them, read through mappings.

use serde_json::{Value, json};

use crate::gate::*;
use crate::sandbox::{Sandbox, assert_has, project};

const SERVICENOW: &str =
    "--mapping PROJECT/policies/servicenow.toml --tools PROJECT/policies/network-tools.json";
const PLAN: &str = "set system location building Köln";

fn commit(router: &str) -> Value {
    question("t", "load_and_commit_config", json!({"router_name": router, "config_text": PLAN}))
}

fn both(value: &str, shown: &str) -> Value {
    json!({"display_value": shown, "value": value})
}

/// A change that is due, as `sysparm_display_value=all` gives it to a user in Los Angeles.
fn due_change(router: &str) -> Value {
    let link = "https://example.invalid/api/now/table/cmdb_ci/1";
    json!({
        "number": both("CHG1", "CHG1"),
        "cmdb_ci": {"display_value": router, "link": link, "value": "0f".repeat(16)},
        "implementation_plan": both(PLAN, PLAN),
        "start_date": both("2020-07-01 05:00:00", "30-06-2020 22:00:00"),
        "end_date": both("2999-01-01 08:00:00", "01-01-2999 00:00:00"),
        "approval": both("approved", "Approved"),
        "state": both("-1", "Implement"),
        "on_hold": both("false", "false"),
    })
}

fn export(sandbox: &Sandbox, changes: &[Value]) {
    sandbox.write("a.json", json!({"result": changes}).to_string());
}

/// When the first row's window opens, as the gate has recorded it.
fn window_start(options: &str, sandbox: &Sandbox) -> Value {
    assert_eq!(Gate::start(sandbox, options).stop(), Some(0));
    let mut documents = sandbox.events("document").into_iter();
    let recorded = documents.rfind(|event| event["data"]["kind"] == "approvals").unwrap();
    let recorded: Value = recorded["texts"][0].as_str().unwrap().parse().unwrap();
    recorded["rows"][0]["window_start"].clone()
}

#[test]
fn a_servicenow_change_is_approved_once_and_only_while_it_is_due() {
    let sandbox = Sandbox::new();
    let cases = [
        ("state", both("-1", "Implement"), true),
        ("state", both("-2", "Scheduled"), true),
        ("state", json!("Scheduled"), true),
        ("state", json!(-1), true),
        ("approval", both("approved", "No Longer Required"), false),
        ("state", both("cancelled", "Scheduled"), false),
        ("on_hold", both("true", "false"), false),
        ("on_hold", json!(false), true),
        ("state", both("-5", "New"), false),
        ("state", both("-3", "Authorize"), false),
        ("state", both("0", "Review"), false),
        ("state", both("3", "Closed Complete"), false),
        ("state", both("4", "Implement"), false),
        ("state", both("-1", "Closed Incomplete"), false),
        ("state", both("-1", ""), false),
        ("state", json!("1"), false),
        ("state", json!(""), false),
        ("on_hold", both("true", "true"), false),
        ("on_hold", json!(true), false),
        ("on_hold", json!(null), false),
        ("approval", both("requested", "Approved"), false),
        ("approval", both("approved", "Rejected"), false),
    ];
    let mut changes = Vec::new();
    for (number, (column, cell, _)) in cases.iter().enumerate() {
        changes.push(due_change(&format!("mx-{number}")));
        changes[number][column] = cell.clone();
    }
    export(&sandbox, &changes);
    let gate = Gate::start(&sandbox, &format!("--approvals a.json {SERVICENOW}"));
    for (number, (column, cell, is_due)) in cases.iter().enumerate() {
        let verdict = if *is_due { "allow approved" } else { "block status_not_approved" };
        assert_eq!(gate.verdict(&commit(&format!("mx-{number}"))), verdict, "{column}: {cell}");
    }
    assert_eq!(gate.verdict(&commit("mx-0")), "block approval_used_up");
}

#[test]
fn a_misspelled_optional_column_does_not_lift_its_condition() {
    let sandbox = Sandbox::new();
    let mut change = due_change("mx-1");
    change.as_object_mut().unwrap().remove("on_hold");
    change["onhold"] = true.into();
    export(&sandbox, &[change]);
    sandbox.says(2, &format!("check a.json {SERVICENOW}"), "did you mean `on_hold`");
}

#[test]
fn only_a_stored_time_is_in_utc_and_a_shown_one_needs_its_zone() {
    let sandbox = Sandbox::new();
    let options = format!("--approvals a.json {SERVICENOW}");
    let zoned = format!("{options} --zone America/Los_Angeles");
    let mut change = due_change("mx-1");
    export(&sandbox, &[change.clone()]);
    assert_eq!(window_start(&options, &sandbox), "2020-07-01T05:00:00Z");
    assert_eq!(window_start(&zoned, &sandbox), "2020-07-01T05:00:00Z");

    change["start_date"] = "2020-06-30 22:00:00".into();
    export(&sandbox, &[change]);
    assert_eq!(window_start(&zoned, &sandbox), "2020-07-01T05:00:00Z");
    for command in [format!("mcp {options} -- true"), format!("check a.json {SERVICENOW}")] {
        let said = sandbox.says(2, &command, "result[0]: field `start_date`");
        assert_has(&said, "--zone, or export from ServiceNow with sysparm_display_value=all");
    }
}

#[test]
fn a_device_that_is_not_exported_by_name_names_the_export_setting() {
    let sandbox = Sandbox::new();
    let mut change = due_change("mx-1");
    change["cmdb_ci"].as_object_mut().unwrap().remove("display_value");
    export(&sandbox, &[change.clone()]);
    let cause = "field `cmdb_ci`: it is a link, where a name is needed; export from ServiceNow with sysparm_display_value=all";
    sandbox.says(2, &format!("check a.json {SERVICENOW}"), cause);
    sandbox.says(2, &format!("mcp --approvals a.json {SERVICENOW} -- true"), cause);

    change["cmdb_ci"] = change["cmdb_ci"]["value"].clone();
    sandbox.write("a.json", json!({"result": change}).to_string());
    sandbox.says(0, &format!("check a.json {SERVICENOW}"), "looks like an internal id");
}

#[test]
fn servicenows_csv_is_read_once_its_encoding_zone_and_date_format_are_stated() {
    let sandbox = Sandbox::new();
    let text = format!(
        "number,approval,state,cmdb_ci,implementation_plan,start_date,end_date\r\n\
         \"CHG1\",\"Approved\",\"Implement\",\"mx-1\",\"{PLAN}\",\"03-04-2020 22:00:00\",\"01-01-2999 00:00:00\"\r\n"
    );
    sandbox.write("a.csv", encoding_rs::WINDOWS_1252.encode(&text).0);
    let check = format!("check a.csv {SERVICENOW}");
    assert_has(&sandbox.says(2, &check, "--encoding"), "glide.export.csv.charset");
    sandbox.says(2, &format!("{check} --encoding windows-1252"), "`time_format`");

    let shipped = std::fs::read_to_string(project("policies/servicenow.toml")).unwrap();
    let settings = "encoding = 'windows-1252'\ntime_format = '%d-%m-%Y %H:%M:%S'\n";
    sandbox.write("m.toml", settings.to_owned() + &shipped);
    sandbox.says(2, "check a.csv m.toml", "--zone");
    sandbox.says(0, "check a.csv m.toml --zone +02:00", "since the export lacks them: on_hold");
    let options = "--approvals a.csv --mapping m.toml --zone +02:00 --tools PROJECT/policies/network-tools.json";
    assert_eq!(window_start(options, &sandbox), "2020-04-03T20:00:00Z");
    assert_eq!(Gate::start(&sandbox, options).verdict(&commit("mx-1")), "allow approved");
}

#[test]
fn a_whole_export_gets_one_warning_and_a_column_of_ours_is_never_dropped_in_silence() {
    let sandbox = Sandbox::empty();
    let check = format!("check a.json {SERVICENOW}");
    let mut change = due_change("mx-1");
    let theirs = ["approval_set", "approver", "description", "due_date", "end_time", "parameters"];
    for column in theirs.map(String::from).into_iter().chain((0..90).map(|n| format!("u_{n}"))) {
        change[column] = both("x", "x");
    }
    export(&sandbox, &[change.clone(), change.clone()]);
    let said = sandbox.says(0, &check, "these columns are not read: approval_set, approver, ");
    assert_eq!(said.matches("warning").count(), 1);

    for ours in ["max_uses", "status", "tool", "device", "window_end"] {
        let mut change = change.clone();
        change[ours] = "0".into();
        export(&sandbox, &[change]);
        sandbox.says(0, &check, &format!("rows may approve more than they say: {ours}\n"));
    }

    change["argument"] = "x".into();
    export(&sandbox, &[change]);
    sandbox.says(2, &check, "did you mean `arguments`?");
    let shipped = std::fs::read_to_string(project("policies/servicenow.toml")).unwrap();
    sandbox.write("m.toml", "ignore = ['Argument']\n".to_owned() + &shipped);
    sandbox.says(0, "check a.json --mapping m.toml", "1 approved");
}

#[test]
fn jiras_csv_may_repeat_the_columns_that_are_not_read() {
    let sandbox = Sandbox::new();
    let mapping = "zone = 'UTC'
        [columns]
        change_request_id = 'Issue key'
        device = 'Custom field (Router)'
        patch = 'Description'
        window_start = 'Custom field (From)'
        window_end = 'Due date'
        [fixed]
        tool = 'apply_config_change'
        [require]
        status = ['Awaiting implementation']";
    let export = "Issue key,Status,Comment,Comment,Custom field (Router),Description,Custom field (From),Due date\n\
        OPS-2,Awaiting implementation,\"ok,\nthanks\",fine,edge-1,mtu 9000,2/Feb/21 9:30 PM,31/Dec/60 12:00 AM\n";
    sandbox.write("jira.csv", export);
    sandbox.write("m.toml", mapping);
    sandbox.says(2, "check jira.csv --mapping m.toml", "a mapping's `time_format`");

    sandbox.write("m.toml", format!("time_format = '%d/%b/%y %I:%M %p'\n{mapping}"));
    let options = "--approvals jira.csv --mapping m.toml";
    assert_eq!(window_start(options, &sandbox), "2021-02-02T21:30:00Z");
    assert_eq!(Gate::start(&sandbox, options).verdict(&change("t", "edge-1")), "allow approved");

    sandbox.write("jira.csv", export.replace("Comment,Comment", "Comment,Status"));
    sandbox.says(2, "check jira.csv --mapping m.toml", "field `status`: it is given twice");
}

#[test]
fn a_mistake_in_a_mapping_is_named() {
    let sandbox = Sandbox::empty();
    for (text, cause) in [
        ("time_format = 'dd/MMM/yy h:mm a'", "time_format: \"dd/MMM/yy h:mm a\" is not a strftime"),
        ("encoding = 'ansi'", "encoding: \"ansi\" is not an encoding"),
        ("optional = ['max_uses']", "not in `require` or `refuse`"),
        ("ignore = ['max_uses']", "`max_uses` is in `ignore`, but it is read"),
    ] {
        sandbox.write("m.toml", text);
        sandbox.says(2, "check m.toml", cause);
    }
    // A condition that may be absent cannot stand in for the status.
    sandbox.write("m.toml", "optional = ['go']\n[require]\ngo = ['yes']");
    sandbox.write("a.csv", HEADER.to_owned() + &row("C", "r1", OPEN, "").replace("approved", "no"));
    sandbox.says(0, "check a.csv m.toml", "0 approved, 1 not approved");
}
