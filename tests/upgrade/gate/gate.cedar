permit (principal, action == Action::"fetch_logs", resource);
permit (principal, action, resource) when { context.trusted.approval_status == "approved" };
forbid (principal, action, resource) when { context.tainted.contains("device") };
