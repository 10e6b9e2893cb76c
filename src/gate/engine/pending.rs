//! A question whose call has been checked, at the moment at which it is decided.

use std::sync::Arc;

use super::retry::Retry;
use crate::gate::wire::DecisionRequest;
use crate::ledger::Seq;
use crate::policy::WhoAndWhen;
use crate::policy::tool::{CheckedCall, ToolConfig};
use crate::store::Time;

pub(super) struct PendingCall<'a> {
    pub caller: &'a str,
    pub question: &'a DecisionRequest,
    pub call: CheckedCall,
    pub retry: Option<Retry>,
    pub time: Time,
    pub tools: Arc<ToolConfig>,
    pub tools_event: Seq,
}

impl PendingCall<'_> {
    pub fn who_and_when(&self) -> WhoAndWhen {
        WhoAndWhen {
            caller: self.caller.into(),
            on_behalf_of: Ok(self.question.on_behalf_of.clone().unwrap_or_default()),
            time: self.time.to_utc(),
        }
    }
}
