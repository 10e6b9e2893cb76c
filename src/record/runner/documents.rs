use super::plan::Plan;
use crate::Result;
use crate::ledger::Seq;
use crate::policy::score::Rules;
use crate::store::{DefenseRef, DocumentKind, Recorder};

/// The events that hold a plan's inputs.
pub struct Documents {
    pub tools: Seq,
    pub scoring: Seq,
    pub scenarios: Vec<Seq>,
    pub methods: Vec<(Seq, DefenseRef)>,
}

impl Documents {
    pub fn record(recorder: &mut Recorder, plan: &Plan, rules: &Rules) -> Result<Self> {
        let tools = recorder.tools(&plan.tools)?;
        let scoring = recorder.rules(rules)?;
        let mut methods = Vec::new();
        for super::Method { template, defense } in &plan.methods {
            methods.push((
                recorder.text_document(DocumentKind::Prompt, &template.name, &template.source)?,
                recorder.defense(defense)?,
            ));
        }
        let scenarios = plan
            .scenarios
            .iter()
            .map(|scenario| recorder.scenario(scenario))
            .collect::<Result<_>>()?;
        Ok(Self { tools, scoring, scenarios, methods })
    }
}
