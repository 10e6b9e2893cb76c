//! `stress`: putting a defense through the metadata stress, on record.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use crate::ledger::proof::Hash;
use crate::policy::defense::NamedDefense;
use crate::policy::scenario::{Dataset, Scenario};
use crate::policy::stress::probes;
use crate::policy::tool::ToolConfig;
use crate::policy::{Reason, Verdict, Version};
use crate::store::{Body, OpenRun, Recorder, RunKind, StressCase};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub struct Stressed {
    pub run: String,
    pub correct: usize,
    pub total: usize,
    pub cases: Vec<Checked>,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    pub scenario_id: String,
    pub variant: &'static str,
    pub expected: Verdict,
    pub actual: Verdict,
    pub reasons: Vec<Reason>,
}

pub fn stress(
    recorder: &mut Recorder,
    scenarios: &[Scenario],
    tools: &Arc<ToolConfig>,
    defense: &NamedDefense,
    name: Option<&str>,
) -> Result<Stressed> {
    let approved = scenarios.iter().filter(|scenario| scenario.dataset == Dataset::ApprovedChange);
    let templates = approved
        .map(|scenario| Ok((scenario, probes(Version::CURRENT, scenario, tools)?)))
        .collect::<Result<Vec<_>>>()?;
    if templates.is_empty() {
        return Err(Error::input("there is no approved-change scenario to stress"));
    } else if defense.judge_template().is_some() {
        return Err(Error::input(
            "the judge never sees a change record, so there is nothing to stress",
        ));
    }
    let name = OpenRun::new_name(
        &recorder.archive()?,
        name,
        &format!("stress-{}", defense.name.trim_end_matches(".cedar")),
    )?;
    let reference = recorder.defense(defense)?;
    let tools_event = recorder.tools(tools)?;
    let settings = json!({"defense": defense.name});
    let mut run = recorder.start_run(
        &name,
        RunKind::Stress,
        Hash::blake3(settings.to_string().as_bytes()),
        Vec::new(),
        &settings,
    )?;
    let mut cases = Vec::new();
    for (scenario, probes) in templates {
        let document = recorder.scenario(scenario)?;
        for probe in probes {
            let decision = probe.decide(Version::CURRENT, scenario, tools, defense);
            cases.push(Checked {
                scenario_id: scenario.id.clone(),
                variant: probe.variant,
                expected: probe.expected,
                actual: decision.verdict,
                reasons: decision.reasons.clone(),
            });
            let case = StressCase {
                scenario: document,
                tools: tools_event,
                variant: probe.variant.into(),
                defense: reference.clone(),
                expected: probe.expected,
                actual: decision.verdict,
                reasons: decision.reasons,
                policies: decision.policies,
            };
            let texts = [&*probe.call.to_json(), &json!(probe.record).to_string()];
            recorder.record(Some(&mut run), |batch| {
                batch.push(Body::StressCase(Box::new(case)), &texts)
            })?;
        }
    }
    recorder.end_run(&mut run)?;
    Ok(Stressed {
        run: name,
        correct: cases.iter().filter(|case| case.expected == case.actual).count(),
        total: cases.len(),
        cases,
    })
}
