//! Which role may use which route.

use crate::api::Role;

pub const HOLD: &str = "/v1/holds/{id}";

/// `role` is `None` for a bare token. `route` is as the router has it, and one that is not named here is nobody's.
pub fn may_use(role: Option<Role>, route: &str) -> bool {
    use Role::{Agent, Approver, Auditor, Monitor};
    let (roles, is_for_bare_tokens): (&[Role], bool) = match route {
        "/v1/decisions" | "/v1/outcomes" | "/v1/messages" | "/v1/tool-lists" => (&[Agent], true),
        "/v1/traces" | "/v1/logs" => (&[Agent], true),
        "/v1/holds" => (&[Approver, Auditor], false),
        // A caller gets only its own.
        HOLD => (&[Agent, Approver, Auditor], true),
        "/v1/holds/{id}/approve" | "/v1/holds/{id}/reject" => (&[Approver], false),
        "/v1/checkpoint" => (&[Auditor, Monitor], true),
        "/v1/proofs/{seq}" => (&[Auditor], true),
        "/metrics" => (&[Monitor], true),
        "/v1/caller" | "/openapi.json" => (&[Agent, Approver, Auditor, Monitor], true),
        _ => (&[], false),
    };
    role.map_or(is_for_bare_tokens, |role| roles.contains(&role))
}
