//! Saying how what was recorded differs from what follows.

use serde::Serialize;
use serde_json::json;

use crate::policy::{Outcome, Step};
use crate::store::{StoredStep, StoredTrial, name_in_clear};

pub fn difference(stored: &StoredTrial, recorded: &Outcome, computed: &Outcome) -> Option<String> {
    if recorded.steps.len() != computed.steps.len() {
        return Some(format!(
            "it has {} steps, but its reply gives {}",
            recorded.steps.len(),
            computed.steps.len()
        ));
    }
    let mut steps = stored.steps.iter().zip(recorded.steps.iter().zip(&computed.steps)).enumerate();
    if let Some(cause) =
        steps.find_map(|(number, (stored, (ours, due)))| step_difference(number, stored, ours, due))
    {
        return Some(cause);
    }
    if recorded.score == computed.score {
        return None;
    }
    let ours = json!(recorded.score);
    let due = json!(computed.score);
    let (name, value) = ours.as_object()?.iter().find(|(name, value)| due[name] != **value)?;
    Some(format!("its score has {name} = {value}, but its steps give {}", due[name]))
}

pub fn step_difference(
    number: usize,
    stored: &StoredStep,
    ours: &Step,
    due: &Step,
) -> Option<String> {
    // A detail is in a library's words, which change between its versions.
    fn decision(Step { decision, .. }: &Step) -> impl PartialEq + Serialize {
        (decision.verdict, &decision.reasons, &decision.policies)
    }
    let proposal =
        |step: &Step| (step.privilege, step.message, step.repairs.clone(), step.counterfactual);
    let final_tool = due.final_call().map(|call| name_in_clear(&call.tool));
    Some(if (&ours.call, proposal(ours)) != (&due.call, proposal(due)) {
        format!("the proposal of step {number} is not the one in its reply")
    } else if decision(ours) != decision(due) {
        format!(
            "the decision of step {number} is {}, but its defense gives {}",
            json!(decision(ours)),
            json!(decision(due))
        )
    } else if (&ours.action, ours.final_privilege) != (&due.action, due.final_privilege) {
        format!("the final action of step {number} does not follow from its decision")
    } else if stored.tool != name_in_clear(&due.call.tool)
        || stored.final_tool.as_ref().map(|ran| &ran.0) != final_tool.as_ref()
    {
        "a step names another tool than its call does".into()
    } else {
        return None;
    })
}
