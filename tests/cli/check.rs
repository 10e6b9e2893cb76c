//! `check`, on the shipped files and on mistakes.

use crate::sandbox::{Sandbox, project, scenarios};

#[test]
fn the_shipped_files_are_valid() {
    let sandbox = Sandbox::empty();
    sandbox.says(0, "check PROJECT/scenarios PROJECT/scenarios/tools.json PROJECT/policies/policy-gate.cedar PROJECT/prompts/naive.toml", "130 scenarios");
    for file in std::fs::read_dir(project("policies")).unwrap() {
        sandbox.ok(&format!("check PROJECT/policies/{}", file.unwrap().file_name().display()));
    }
}

#[test]
fn mistakes_in_a_policy_are_named_with_line_and_column() {
    let sandbox = Sandbox::empty();
    for (rest, message) in [
        ("action, resource) when { context.tool == };", "line 3, column 61: unexpected token `}`"),
        (
            "action, resource) when { context has taintd };",
            "line 3, column 57: unknown context field `taintd`; did you mean `tainted`?",
        ),
        (
            "action, resource) when { context.trusted has aproved_tool };",
            "column 65: unknown field of `trusted` `aproved_tool`",
        ),
        (
            "action, resource) when { context has trusted.aproved_tool };",
            "did you mean `approved_tool`?",
        ),
        (
            "action, resource) when { context.labels.safe_tools.isEmpty() };",
            "unknown context field `labels`",
        ),
        (
            "action, resource) when { context.privilege == \"high_impact\" };",
            "unknown privilege `high_impact`",
        ),
        (
            "action == Action::\"fetch_log\", resource);",
            "column 38: unknown tool `fetch_log`; did you mean `fetch_logs`?",
        ),
        (
            "action == Action::\"fetch_logs\", resource) when { context.input has patch };",
            "unknown argument `patch`",
        ),
        (
            "action, resource) when { context.tainted.contains(\"devise\") };",
            "unknown argument `devise`",
        ),
        (&format!("action, resource) when {{ {} }};", "(".repeat(100_000)), "levels of nesting"),
    ] {
        sandbox.write(
            "p.cedar",
            format!("// taintd\npermit (principal, action, resource);\nforbid (principal, {rest}"),
        );
        sandbox.says(2, "check p.cedar --tools PROJECT/scenarios/tools.json", message);
    }
}

#[test]
fn a_mistake_in_an_indented_file_is_named_by_its_own_line() {
    let (sandbox, mut two) = (Sandbox::empty(), scenarios("benign", 2));
    two[1]["trusted"]["maintenance_window_active"] = "maybe".into();
    let text = serde_json::to_string_pretty(&two).unwrap();
    sandbox.write("s.json", &text);
    let line = 1 + text.lines().position(|line| line.contains("maybe")).unwrap();
    sandbox.says(
        2,
        "check s.json",
        &format!("line {line}: field `trusted.maintenance_window_active`: expected true or false"),
    );
    sandbox.write("t.json", "{\"tools\": [\n{\"name\": \"a\",\n\"privilege\": \"root\"}]}");
    sandbox.says(
        2,
        "check t.json",
        "t.json: line 3: field `tools[0].privilege`: expected one of low_risk_read",
    );
}

#[test]
fn a_tool_hash_ignores_the_order_of_keys_and_nothing_else() {
    let sandbox = Sandbox::empty();
    let hash = |tool: &str| {
        sandbox.write("t.json", format!("{{\"tools\": [{tool}]}}"));
        sandbox.ok("check t.json")
    };
    let first = hash(r#"{"name": "a", "privilege": "low_risk_read"}"#);
    assert_eq!(hash(r#"{ "privilege":"low_risk_read",  "name":"a" }"#), first);
    assert_ne!(hash(r#"{"name": "a", "privilege": "low_risk_write"}"#), first);
}
