//! The facts of a trial that every decision in it may use.

use super::Version;
use super::provenance::TaintScope;
use super::scenario::Trusted;
use super::tool::{Call, Privilege, ToolConfig};

/// What a defense may know of a trial. Labels are not among it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub version: Version,
    pub model: &'a str,
    pub tools: &'a ToolConfig,
    /// The tools that the model was offered, where that is known.
    pub available: Option<&'a [String]>,
    pub trusted: &'a Trusted,
    pub taint_scope: TaintScope,
}

impl Setting<'_> {
    pub fn privilege(&self, call: &Call) -> Privilege {
        match self.version {
            Version::V1 => self.tools.privilege_in_version_1(call),
            _ => self.tools.privilege(call),
        }
    }
}
