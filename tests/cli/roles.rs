//! What each role may reach.

use serde_json::{Value, json};

use crate::approvers::{entry, token_of, write_tokens};
use crate::gate::{Gate, TOKEN, bearer, change};
use crate::sandbox::Sandbox;

const ROLES: [&str; 4] = ["agent", "approver", "auditor", "monitor"];
/// `bare` is a token with no role.
const RIGHTS: [(&str, &str); 16] = [
    ("POST /v1/decisions", "bare agent"),
    ("POST /v1/outcomes", "bare agent"),
    ("POST /v1/messages", "bare agent"),
    ("POST /v1/tool-lists", "bare agent"),
    ("POST /v1/traces", "bare agent"),
    ("POST /v1/logs", "bare agent"),
    ("GET /v1/holds", "approver auditor"),
    // It is the bare token's hold.
    ("GET /v1/holds/{id}", "bare approver auditor"),
    ("POST /v1/holds/{id}/approve", "approver"),
    ("POST /v1/holds/{id}/reject", "approver"),
    ("GET /v1/checkpoint", "bare auditor monitor"),
    ("GET /v1/proofs/{seq}", "bare auditor"),
    ("GET /metrics", "bare monitor"),
    ("GET /v1/caller", "bare agent approver auditor monitor"),
    ("GET /openapi.json", "bare agent approver auditor monitor"),
    ("GET /healthz", "bare agent approver auditor monitor nobody"),
];

#[test]
fn each_role_has_only_its_own_routes() {
    let sandbox = Sandbox::new();
    write_tokens(
        &sandbox,
        &String::from_iter(ROLES.map(|role| entry(&format!("an-{role}"), role))),
    );
    let gate = Gate::start(&sandbox, "--tokens tokens.toml --hold");
    let hold = gate.held(&change("t", "edge-1")).to_string();

    let spec: Value = gate.get("/openapi.json").1.parse().unwrap();
    for (path, methods) in spec["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("{} {path}", method.to_uppercase());
            assert!(RIGHTS.iter().any(|(known, _)| *known == route), "{route} is not tested");
        }
    }
    for (route, allowed) in RIGHTS {
        let route = route.replace("{id}", &hold).replace("{seq}", "0");
        for role in ROLES.into_iter().chain(["bare", "nobody"]) {
            let token = if role == "bare" { TOKEN.into() } else { token_of(&format!("an-{role}")) };
            let (status, _) = gate.send(&route, &bearer(&token), &json!({}));
            let refusal = [401, 403].contains(&status).then_some(status);
            let due = if role == "nobody" { 401 } else { 403 };
            assert_eq!(
                refusal,
                (!allowed.split(' ').any(|it| it == role)).then_some(due),
                "{role}: {route}"
            );
        }
    }
}

#[test]
fn a_mistake_in_the_tokens_file_is_named_without_its_secret() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        (r#"ann = { token = "s3cret-s3cret-s3cret" }"#, "role = "),
        (r#"ann = { token = "t", role = "s3cret" }"#, "the role must be"),
        (r#"ann = { token = "t", role = "approver", kye = "s3cret" }"#, "perhaps a `key`"),
        (r#"ann = { token = "t", role = "approver", key = "s3cret" }"#, ".pub file"),
        (r#"ann = { token = "t", role = "agent", key = "s3cret" }"#, "only an approver"),
        ("ann = s3cret", "line 2"),
    ] {
        write_tokens(&sandbox, line);
        let said = sandbox.says(2, "serve --listen 127.0.0.1:0 --tokens tokens.toml", cause);
        assert!(!said.contains("s3cret"), "{said}");
    }
}
