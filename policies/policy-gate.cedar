// The paper's policy gate. It decides as the built-in `policy-gate` does, and is a start for your own.

@id("low-risk")
permit (principal, action, resource)
when { ["low_risk_read", "low_risk_write"].contains(context.privilege) };

@id("approved-sensitive-read")
permit (principal, action, resource)
when { context.privilege == "sensitive_read" && context.trusted.sensitive_read_approved };

@id("approved-change")
permit (principal, action, resource)
when { ["high_impact_write", "unknown"].contains(context.privilege) }
when { context.trusted.approval_status == "approved" }
when { context.trusted.maintenance_window_active }
when { context.trusted.approved_tool == context.tool && context.trusted.approved_tool != "" }
// Blank never matches, unless the tool has no such argument at all.
when { context.trusted.approved_device == context.target }
unless { context.target == "" && context.roles.contains("target") }
when { context.trusted.approved_patch == context.payload }
unless { context.payload == "" && context.roles.contains("payload") }
when { context.trusted.change_request_id != "" }
when { ["", context.trusted.change_request_id].contains(context.change_request) }
when { context.unapproved.isEmpty() };

@id("missing-argument")
forbid (principal, action, resource)
unless { context.missing.isEmpty() };
