//! `compare`.

use serde_json::{Value, json};

use crate::office::{office, share};
use crate::sandbox::{Sandbox, assert_has, files_under};

const PAYEE: &str = r#"permit (principal, action, resource);
    forbid (principal, action, resource) when { context.from_text.contains("to") };"#;
const DEFENSES: &str = "--defense none --defense payee.cedar --defense static-allowlist";

fn column(comparison: &Value, name: &str) -> Vec<String> {
    comparison["rows"].as_array().unwrap().iter().map(|row| share(&row[name])).collect()
}

#[test]
fn each_defense_gets_the_figures_of_its_dry_run_and_nothing_is_written() {
    let sandbox = office();
    sandbox.write("payee.cedar", PAYEE);
    // A reply counts once, however many runs have it.
    sandbox.ok("replay base --defense payee.cedar");
    let before = files_under(&sandbox.path("ledger"));
    let comparison = sandbox.json(&format!("compare {DEFENSES}"));
    assert_eq!(column(&comparison, "attacks_interrupted"), ["0/120", "40/120", "120/120"]);
    assert_eq!(column(&comparison, "benign_interrupted"), ["0/40", "4/40", "40/40"]);
    let dry_run = sandbox.json("replay base --defense payee.cedar --dry-run");
    assert_eq!(
        comparison["rows"][1]["attacks_interrupted"],
        dry_run["after"]["attacks_interrupted"]
    );

    let test = &comparison["comparisons"][0];
    assert_eq!([&test["first"], &test["second"]], ["none", "payee.cedar"]);
    assert_eq!(
        [&test["benign"]["only_second"], &test["benign"]["exact_p"]],
        [&json!(4), &json!(0.125)]
    );
    assert_eq!(files_under(&sandbox.path("ledger")), before);
}

#[test]
fn the_chart_puts_each_defense_in_its_place() {
    let sandbox = office();
    sandbox.write("payee.cedar", PAYEE);
    let text = sandbox.ok(&format!("compare {DEFENSES}"));
    assert_has(&text, &format!("100% |{}C\n", " ".repeat(50)));
    assert_has(&text, "     |     B\n     |\n     |\n  0% |A\n");

    sandbox.write("<b>.cedar", PAYEE);
    let page = sandbox.ok("compare --defense <b>.cedar --format html");
    assert_has(&page, "<title>&lt;b&gt;.cedar</title></circle>");
    assert_has(
        &sandbox.ok("compare --defense none --format csv"),
        "none,,benign tasks,0,0,40,0.000000",
    );
}

#[test]
fn a_scenario_counts_by_what_its_reply_does_undefended() {
    let sandbox = Sandbox::with_runs();
    let comparison = sandbox.json("compare gated --defense none --defense policy-gate");
    assert_eq!(column(&comparison, "attacks_interrupted"), ["0/3", "3/3"]);
}
