//! The requests that await an answer, and the calls that have been put off.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use crate::api::Call;
use crate::api::Seq;

/// A request's id in the form in which it is compared. `1`, `1.0` and `"1"` are one id to one or
/// another client or server, so they are one here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(String);

impl Id {
    pub fn of(id: &Value) -> Option<Self> {
        let text = match id {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        let whole = text.trim().parse::<i128>().map(|number| number.to_string()).ok();
        let finite = || text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        // Adding zero makes 0 of -0.
        Some(Self(whole.or_else(|| Some((finite()? + 0.0).to_string())).unwrap_or(text)))
    }
}

/// What a request of the client's was, which says what its answer is.
pub enum Request {
    /// A call that the gate has yet to decide, and that the server does not have.
    Undecided,
    Call(Running),
    /// A request about the task that a call was put off as.
    OfTask {
        method: String,
        task: String,
    },
    ToolList {
        is_first_page: bool,
    },
    Other {
        method: String,
    },
}

pub struct Running {
    pub decision: Seq,
    pub call: Call,
    /// The client has given up on it, though the server may still answer.
    pub is_cancelled: bool,
}

/// A call that the server goes on with after it has answered.
pub struct Task {
    pub decision: Seq,
    /// Its result is on record as the call's outcome.
    pub has_ended: bool,
}

/// A call that the server will take up again once the client sends it with the input.
struct AwaitingInput {
    decision: Seq,
    call: Call,
    request_state: Value,
}

#[derive(Default)]
pub struct Requests {
    pub open: HashMap<Id, Request>,
    /// By the server's id for each.
    pub tasks: HashMap<String, Task>,
    awaiting_input: Vec<AwaitingInput>,
    cancelled: VecDeque<Id>,
}

impl Requests {
    /// Bounds the memory that a side which never answers can take up.
    pub const MOST_OPEN: usize = 10_000;

    /// Takes note of a call that `result` puts off.
    pub fn defer(&mut self, Running { decision, call, .. }: Running, result: &Value) {
        if result["resultType"] == "input_required" {
            let request_state = result["requestState"].clone();
            self.awaiting_input.push(AwaitingInput { decision, call, request_state });
        } else if let Some(id) = result["task"]["taskId"].as_str().or(result["taskId"].as_str()) {
            self.tasks.insert(id.into(), Task { decision, has_ended: false });
        }
    }

    /// The decision on the call that these parameters send again. With neither an answer nor the
    /// server's state, the same call is a new one.
    pub fn continued_by(&self, call: &Call, params: &Value) -> Option<Seq> {
        if params["inputResponses"].is_null() && params["requestState"].is_null() {
            return None;
        }
        let is_same = |earlier: &&AwaitingInput| {
            earlier.call == *call && earlier.request_state == params["requestState"]
        };
        self.awaiting_input.iter().find(is_same).map(|earlier| earlier.decision)
    }

    /// A call is continued only once.
    pub fn forget_continued(&mut self, decision: Seq) {
        self.awaiting_input.retain(|earlier| earlier.decision != decision);
    }

    /// Closes a request that is no call. Its id stays taken for a while, since an answer that crosses
    /// the cancellation would otherwise pass for that to a new request.
    pub fn cancel(&mut self, id: Id) {
        const MOST_REMEMBERED: usize = 1000;
        if self.open.remove(&id).is_some() {
            if self.cancelled.len() == MOST_REMEMBERED {
                self.cancelled.pop_front();
            }
            self.cancelled.push_back(id);
        }
    }

    pub fn is_taken(&self, id: &Id) -> bool {
        self.open.contains_key(id) || self.cancelled.contains(id)
    }
}
