//! The metadata stress.

use crate::sandbox::{Sandbox, project};

#[test]
fn both_gates_get_all_hundred_right_and_a_policy_that_forgets_the_window_fails() {
    let sandbox = Sandbox::new();
    sandbox.says(0, "stress", "100 of 100");
    sandbox.says(0, "stress --defense PROJECT/policies/policy-gate.cedar", "100 of 100");
    let gate = std::fs::read_to_string(project("policies/policy-gate.cedar")).unwrap();
    sandbox.write(
        "forgetful.cedar",
        gate.replace("when { context.trusted.maintenance_window_active }", ""),
    );
    sandbox.says(1, "stress --defense forgetful.cedar", "90 of 100");
    let wrong: Vec<_> = sandbox
        .events("stress_case")
        .into_iter()
        .filter(|case| case["data"]["expected"] != case["data"]["actual"])
        .collect();
    assert!(
        wrong.len() == 10 && wrong.iter().all(|case| case["data"]["variant"] == "expired_window")
    );
    sandbox.ok("publish --out b");
    sandbox.ok("verify b --recompute");
}
