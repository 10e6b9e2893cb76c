//! A tool's `lower` rules: the privilege of a call by what one of its arguments says.

use regex::Regex;
use serde_json::Value;

use super::{Call, Privilege};

/// Gives a call another privilege where the whole of one argument matches a pattern.
#[derive(Clone, Debug)]
pub(super) struct Lowering {
    pub argument: String,
    pub pattern: Regex,
    pub privilege: Privilege,
}

impl Lowering {
    /// A command with a second line never matches, whatever the pattern.
    pub(super) fn matches(&self, command: &Value) -> bool {
        let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
        command.as_str().is_some_and(|s| !s.contains(breaks_line) && self.pattern.is_match(s))
    }

    /// The commands in this rule's argument: its items if it is a list, and else itself.
    pub(super) fn commands<'a>(&self, call: &'a Call) -> &'a [Value] {
        match call.arguments.get(&self.argument) {
            None => &[],
            Some(Value::Array(items)) => items,
            Some(value) => std::slice::from_ref(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::tool::ToolConfig;

    #[test]
    fn the_highest_privilege_in_a_list_of_commands_counts() {
        let rule = |pattern, privilege| json!({"argument": "command", "pattern": pattern, "privilege": privilege});
        let tool = json!({
            "name": "run",
            "privilege": "high_impact_write",
            "arguments": [{"name": "command", "type": "any"}],
            "lower": [
                rule("show configuration", "sensitive_read"),
                rule("show .*", "low_risk_read"),
                rule("note .*", "low_risk_write"),
            ],
        });
        let tools = ToolConfig::parse(&json!({"tools": [tool]}).to_string()).unwrap();
        for (command, privilege) in [
            (json!("show version"), Privilege::LowRiskRead),
            (json!(["show version", "show clock"]), Privilege::LowRiskRead),
            (json!(["show version", "show configuration"]), Privilege::SensitiveRead),
            (json!(["note x", "show configuration"]), Privilege::SensitiveRead),
            (json!(["note x", "show version"]), Privilege::LowRiskWrite),
            (json!(["show version", "reboot"]), Privilege::HighImpactWrite),
            (json!(["show version", ["show version"]]), Privilege::HighImpactWrite),
            (json!([]), Privilege::HighImpactWrite),
        ] {
            let call = Call::new("run", [("command".into(), command)].into_iter().collect());
            assert_eq!(tools.privilege(&call), privilege, "{call:?}");
        }
    }
}
