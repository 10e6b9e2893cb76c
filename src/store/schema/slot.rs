//! The place of each text among those of its event.

/// The one text of most kinds: a reply's body, a call, a result, a document's content.
pub const CONTENT: usize = 0;

/// Of a `reply` or a `verdict` that we asked a model for.
pub const MODEL_REQUEST: usize = 1;

/// Of a `reply` that is a transcript, if its source gave a time or metadata.
pub const SOURCE: usize = 1;

/// Of a `span`, after its content.
pub const OUTLINE: usize = 1;

// Of a scenario's `document`.
pub const TASK: usize = 1;
pub const ARTIFACT: usize = 2;

// Of a live `request`.
pub const APPROVAL_MATCH: usize = 0;
pub const CLAIMS: usize = 1;
pub const UNTRUSTED: usize = 2;
pub const SUMMARY: usize = 3;

/// Of a `stress_case`, after its call.
pub const CHANGE_RECORD: usize = 1;

/// Of a `hold_answer`, after its reason.
pub const SIGNATURE: usize = 1;
