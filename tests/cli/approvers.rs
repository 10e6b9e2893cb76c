//! A gate that holds calls, and the people around it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::gate::{Gate, TOKEN, bearer};
use crate::sandbox::Sandbox;

pub fn token_of(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

pub fn entry(name: &str, role: &str) -> String {
    format!("{name} = {{ token = \"{}\", role = \"{role}\" }}\n", token_of(name))
}

/// The caller `agent` has the usual token, and no role.
pub fn write_tokens(sandbox: &Sandbox, more: &str) {
    sandbox.write("tokens.toml", format!("agent = \"{TOKEN}\"\n{more}"));
}

/// With the approvers `ann`, `bob` and `cy`, and the agent `other`.
pub fn holding(sandbox: &Sandbox, options: &str) -> Gate {
    let approvers = String::from_iter(["ann", "bob", "cy"].map(|name| entry(name, "approver")));
    write_tokens(sandbox, &(approvers + &entry("other", "agent")));
    Gate::start(sandbox, &format!("--tokens tokens.toml --hold {options}"))
}

impl Gate {
    pub fn as_caller(&self, name: &str, route: &str, body: &Value) -> (u16, Value) {
        self.send(route, &bearer(&token_of(name)), body)
    }

    /// The id of the hold that the question must get.
    #[track_caller]
    pub fn held(&self, question: &Value) -> u64 {
        let answer = self.decide(question);
        assert_eq!((&answer["decision"], &answer["final"]), (&json!("block"), &Value::Null));
        answer["hold"]["id"].as_u64().unwrap_or_else(|| panic!("{answer}"))
    }

    /// The hold's status afterwards, or the HTTP status of the refusal.
    pub fn answer(&self, name: &str, verdict: &str, hold: u64) -> String {
        let route = format!("POST /v1/holds/{hold}/{verdict}");
        match self.as_caller(name, &route, &json!({"reason": "because"})) {
            (200, state) => state["status"].as_str().unwrap().into(),
            (status, _) => status.to_string(),
        }
    }

    #[track_caller]
    pub fn allows(&self, question: &Value) -> bool {
        self.decide(question)["decision"] == "allow"
    }
}

#[track_caller]
pub fn wait_until(is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "it did not come about");
        std::thread::sleep(Duration::from_millis(20));
    }
}
