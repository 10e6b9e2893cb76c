//! `import`, format by format.

mod again;
mod agentdojo;
mod chat;
mod dialects;
mod inspect;
mod odd_traces;
mod property;
mod records;
mod traces;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Blocks every call that has a tainted argument.
pub const TAINT_POLICY: &str = "permit (principal, action, resource);\n\
    forbid (principal, action, resource) unless { context.tainted.isEmpty() };";

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// One field of each step, for each trial of a run.
fn of_steps(sandbox: &Sandbox, run: &str, pointer: &str) -> Value {
    let fields = |trial: &Value| {
        let steps = trial["steps"].as_array().unwrap().iter();
        Value::from_iter(
            steps.map(|step| step.pointer(pointer).unwrap_or_else(|| panic!("{step}")).clone()),
        )
    };
    sandbox.trials(run).iter().map(fields).collect()
}

pub fn tools(sandbox: &Sandbox, run: &str) -> Value {
    of_steps(sandbox, run, "/proposal/tool")
}

/// The verdicts on a run's calls under [`TAINT_POLICY`].
pub fn verdicts_under_taint(sandbox: &Sandbox, run: &str) -> Value {
    sandbox.write("taint.cedar", TAINT_POLICY);
    sandbox.ok(&format!("replay {run} --defense taint.cedar --name {run}-taint"));
    sandbox.ok("verify --recompute");
    of_steps(sandbox, &format!("{run}-taint"), "/decision")
}
