//! What an approver signs.

use serde_json::json;

use crate::policy::tool::Call;

/// All that an answer to a hold is about, so that its signature is of no use anywhere else.
pub struct HoldStatement<'a> {
    /// The ledger's verifier key.
    pub ledger: &'a str,
    pub hold: u64,
    pub trial: &'a str,
    pub caller: &'a str,
    pub on_behalf_of: Option<&'a str>,
    pub call: &'a Call,
    pub quorum: u32,
    /// In RFC 3339, to the millisecond.
    pub expires: &'a str,
}

impl HoldStatement<'_> {
    /// A signature for another purpose, such as a commit's, is of another namespace.
    pub const NAMESPACE: &'static str = "gateledger";

    /// Each value is JSON, so none can end its line.
    pub fn text(&self, approves: bool) -> String {
        let verdict = if approves { "approve" } else { "reject" };
        let lines = [
            ("ledger", json!(self.ledger)),
            ("hold", json!(self.hold)),
            ("trial", json!(self.trial)),
            ("caller", json!(self.caller)),
            ("on_behalf_of", json!(self.on_behalf_of)),
            ("call", json!(self.call)),
            ("quorum", json!(self.quorum)),
            ("expires", json!(self.expires)),
            ("verdict", json!(verdict)),
        ];
        let mut text = String::from("gateledger hold answer 1\n");
        for (name, value) in lines {
            text += &format!("{name} {value}\n");
        }
        text
    }

    /// Whether the call is this person's own, or made for them.
    pub fn is_own_call_of(approver: &str, caller: &str, on_behalf_of: Option<&str>) -> bool {
        [caller].into_iter().chain(on_behalf_of).any(|name| Self::may_be_one_person(name, approver))
    }

    /// `Ann` and `ann@example.com` may well be.
    pub fn may_be_one_person(first: &str, second: &str) -> bool {
        let person = |name: &str| name.split('@').next().unwrap_or(name).trim().to_lowercase();
        person(first) == person(second)
    }
}
