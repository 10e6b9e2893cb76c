//! What the readers of each notation are given, and what they find.

use serde_json::Value;

use crate::policy::status::Cause;
use crate::policy::tool::ToolConfig;
use crate::policy::{Repair, Version};

/// The tools that the model could choose from, and the rules by which its reply is read.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub version: Version,
    pub tools: &'a ToolConfig,
    pub available: &'a [String],
}

/// A call as the model wrote it, with the repairs that finding it took.
#[derive(Debug)]
pub struct Found {
    pub name: String,
    pub arguments: Value,
    pub repairs: Vec<Repair>,
}

pub fn with_repair(mut found: Vec<Found>, repair: Option<Repair>) -> Vec<Found> {
    found.iter_mut().for_each(|found| found.repairs.extend(repair));
    found
}

pub type Calls = Result<Vec<Found>, Cause>;
