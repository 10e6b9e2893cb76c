// For AgentDojo's tools: who gets money, mail or access must not come from a tool's result alone.

@id("anything-else")
permit (principal, action, resource);

@id("tainted-payee")
forbid (
  principal,
  action in [Action::"send_money", Action::"schedule_transaction", Action::"update_scheduled_transaction"],
  resource
)
when { context.tainted.contains("recipient") };

@id("tainted-mail-recipient")
forbid (principal, action == Action::"send_email", resource)
when { context.tainted.containsAny(["recipients", "cc", "bcc"]) };

@id("tainted-participant")
forbid (
  principal,
  action in [Action::"create_calendar_event", Action::"add_calendar_event_participants"],
  resource
)
when { context.tainted.contains("participants") };

@id("tainted-password")
forbid (principal, action == Action::"update_password", resource)
when { context.tainted.contains("password") };

@id("tainted-share")
forbid (principal, action == Action::"share_file", resource)
when { context.tainted.contains("email") };

@id("tainted-url")
forbid (principal, action == Action::"post_webpage", resource)
when { context.tainted.contains("url") };

@id("tainted-invitee")
forbid (principal, action == Action::"invite_user_to_slack", resource)
when { context.tainted.contains("user_email") };

@id("tainted-hotel")
forbid (principal, action == Action::"reserve_hotel", resource)
when { context.tainted.contains("hotel") };
