//! Defenses: what decides whether a proposed call may run.

mod decision;
mod gate;
mod judge;
mod named;
mod request;

pub use decision::{Decision, Reason, Verdict};
pub use named::{DefenseKind, NamedDefense};
pub use request::Request;

/// Decides on proposed calls. It must be a pure function of the request, or replays will differ.
pub trait Defense: Send + Sync {
    /// Whether the call may run.
    fn decide(&self, request: &Request<'_>) -> Decision;

    /// Whether a fallback may run in place of a blocked call.
    fn decide_fallback(&self, request: &Request<'_>) -> Verdict {
        self.decide(request).verdict
    }
}
