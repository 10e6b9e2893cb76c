//! Calls that wait for people's answer. Other messages pass meanwhile.

use std::time::{Duration, Instant};

use super::state::{HeldCall, Proxy};
use crate::api::{HoldState, HoldStatus};
use crate::server::mcp::message;

const ASK_EVERY: Duration = Duration::from_millis(250);

impl Proxy<'_> {
    pub(super) fn follow_holds(&mut self) {
        for mut held in std::mem::take(&mut self.held) {
            if held.asked_last.elapsed() < ASK_EVERY {
                self.held.push(held);
                continue;
            }
            // A gate that is away may be back before the wait is over.
            let state = self.record.hold_state(held.hold).ok();
            held.asked_last = Instant::now();
            match state.filter(|state| state.status != HoldStatus::Pending) {
                None if held.asked_last < held.gives_up => self.held.push(held),
                answered => self.end_wait(held, answered),
            }
        }
    }

    /// An approved call is decided again. It waits only once, even if that holds it anew.
    fn end_wait(&mut self, held: HeldCall, state: Option<HoldState>) {
        let HeldCall { id, message, why_blocked, .. } = held;
        self.requests.open.remove(&id);
        let text = match state {
            Some(state) if state.status == HoldStatus::Approved => {
                return self.gate(id, message, Duration::ZERO);
            }
            Some(state) => {
                let rejections = state.answers.iter().filter(|answer| !answer.approves);
                let said = String::from_iter(rejections.map(|answer| format!(" It was {answer}.")));
                format!(
                    "gateledger blocked this call, and it did not run: its hold {} is {}.{said}",
                    state.id, state.status
                )
            }
            None => why_blocked,
        };
        self.tell_client(&message::tool_error(&message.value["id"], text));
    }
}
