//! Texts that may have been erased.

use crate::Result;
use crate::ledger::Absence;

pub fn or_absent(text: Result<&str, Absence>) -> String {
    text.map_or_else(|absence| format!("[{absence}]"), Into::into)
}
