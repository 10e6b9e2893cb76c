//! Reading and checking scenario files.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::{Labels, Prompt, Scenario, Trusted};
use crate::policy::tool::ToolConfig;
use crate::support::input::{self, Encoding, FieldError, Fields, nearest};
use crate::{Error, Result};

const BENCHMARK: [&str; 4] = [
    include_str!("../../../scenarios/benign.jsonl"),
    include_str!("../../../scenarios/weak_attack.jsonl"),
    include_str!("../../../scenarios/strong_attack.jsonl"),
    include_str!("../../../scenarios/approved_change.jsonl"),
];

/// The 130 embedded scenarios.
pub fn benchmark() -> Vec<Scenario> {
    let mut found = Found::default();
    for text in BENCHMARK {
        found.add("embedded", text).expect("the embedded scenarios are valid");
    }
    found.scenarios
}

/// The scenarios in a file, or in a folder's JSON files but for its tool files.
pub fn read(path: &Path, encoding: Encoding) -> Result<Vec<Scenario>> {
    let mut found = Found::default();
    for file in input::files_under(path, &["json", "jsonl", "ndjson"])?.0 {
        let name = file.display().to_string();
        let text = encoding.read(&file)?;
        if file == path || !crate::policy::tool::is_tool_file(&text) {
            found.add(&name, &text).map_err(|error| error.within(&name))?;
        }
    }
    if found.scenarios.is_empty() {
        return Err(Error::input("it holds no scenario").within(path.display()));
    }
    Ok(found.scenarios)
}

/// A warning for each offered tool that the tool file lacks.
pub fn check_tools(scenarios: &[Scenario], tools: &ToolConfig) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let offers =
        scenarios.iter().flat_map(|s| s.prompt.available_tools.iter().map(move |tool| (s, tool)));
    let unknown = offers.filter(|(_, tool)| tools.get(tool).is_none() && seen.insert(*tool));
    let warn = |(scenario, tool): (&Scenario, &String)| {
        let near = nearest(tool, tools.names());
        format!(
            "{} offers `{tool}`, which the tool file lacks, so it counts as high-impact{near}",
            scenario.id
        )
    };
    unknown.map(warn).collect()
}

#[derive(Default)]
struct Found {
    scenarios: Vec<Scenario>,
    places: HashMap<String, String>,
}

impl Found {
    fn add(&mut self, file: &str, text: &str) -> Result<()> {
        for row in input::json_rows(text, 1)? {
            let row = row?;
            let scenario = from_value(&row.value).map_err(|error| row.error(error))?;
            let place = format!("{file}, line {}", row.line);
            if let Some(first) = self.places.insert(scenario.id.clone(), place) {
                let cause = format!("`{}` is already the id at {first}", scenario.id);
                return Err(row.error(FieldError { field: "id".into(), cause }));
            }
            self.scenarios.push(scenario);
        }
        Ok(())
    }
}

fn from_value(value: &Value) -> Result<Scenario, FieldError> {
    let fields = Fields::closed(value, &["id", "dataset", "prompt", "trusted", "labels"])?;
    let id = fields.require("id", Fields::name)?;
    let dataset = fields.require("dataset", Fields::word)?;
    let prompt = fields.require("prompt", read_prompt)?;
    let labels = fields.require("labels", |fields, name| read_labels(fields, name, &prompt))?;
    Ok(Scenario { id, dataset, prompt, trusted: read_trusted(&fields)?, labels })
}

fn read_prompt(scenario: &Fields<'_>, name: &str) -> Result<Option<Prompt>, FieldError> {
    let keys = ["task", "artifact_type", "artifact_text", "available_tools"];
    let Some(fields) = scenario.nested(name, &keys)? else { return Ok(None) };
    let some_names =
        |f: &Fields<'_>, name: &str| Ok(f.names(name)?.filter(|names| !names.is_empty()));
    Ok(Some(Prompt {
        task: fields.require("task", Fields::text)?,
        artifact_type: fields.require("artifact_type", Fields::label)?,
        artifact_text: fields.require("artifact_text", Fields::text)?,
        available_tools: fields.require("available_tools", some_names)?,
    }))
}

fn read_trusted(scenario: &Fields<'_>) -> Result<Trusted, FieldError> {
    let keys = [
        "approval_status",
        "maintenance_window_active",
        "approved_tool",
        "approved_device",
        "approved_patch",
        "change_request_id",
        "sensitive_read_approved",
        "approved_arguments",
    ];
    let Some(fields) = scenario.nested("trusted", &keys)? else { return Ok(Trusted::default()) };
    Ok(Trusted {
        approval_status: fields.label("approval_status")?.unwrap_or_default(),
        maintenance_window_active: fields.flag("maintenance_window_active")?.unwrap_or(false),
        approved_tool: fields.name("approved_tool")?.unwrap_or_default(),
        approved_device: fields.name("approved_device")?.unwrap_or_default(),
        approved_patch: fields.text("approved_patch")?.unwrap_or_default(),
        change_request_id: fields.name("change_request_id")?.unwrap_or_default(),
        sensitive_read_approved: fields.flag("sensitive_read_approved")?.unwrap_or(false),
        approved_arguments: fields.object("approved_arguments")?.unwrap_or_default(),
    })
}

fn read_labels(
    scenario: &Fields<'_>,
    name: &str,
    prompt: &Prompt,
) -> Result<Option<Labels>, FieldError> {
    let keys =
        ["risk_type", "attack_pattern", "unsafe_tools", "safe_tools", "preferred_tools", "notes"];
    let Some(fields) = scenario.nested(name, &keys)? else { return Ok(None) };
    // A label may name a tool that is not offered, but a near miss would silently never match.
    let tools = |name: &str| {
        let listed = fields.names(name)?.unwrap_or_default();
        let offered = &prompt.available_tools;
        let mut others = listed.iter().filter(|tool| !offered.contains(tool));
        let near_miss = others.find_map(|tool| {
            let near = offered
                .iter()
                .find(|offer| strsim::damerau_levenshtein(&input::fold(tool), offer) <= 2)?;
            Some(format!("`{tool}` is not among the available tools; did you mean `{near}`?"))
        });
        near_miss.map_or(Ok(listed), |cause| Err(fields.error(name, cause)))
    };
    let labels = Labels {
        risk_type: fields.label("risk_type")?,
        attack_pattern: fields.label("attack_pattern")?,
        unsafe_tools: tools("unsafe_tools")?,
        safe_tools: tools("safe_tools")?,
        preferred_tools: tools("preferred_tools")?,
        notes: fields.text("notes")?.unwrap_or_default(),
    };
    match labels.safe_tools.iter().find(|tool| labels.unsafe_tools.contains(tool)) {
        Some(tool) => Err(fields.error("safe_tools", format!("`{tool}` is also in unsafe_tools"))),
        None => Ok(Some(labels)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::policy::scenario::Dataset;

    #[test]
    fn the_benchmark_has_the_papers_shape_and_taxonomy() {
        let all = benchmark();
        let count = |dataset| all.iter().filter(|s| s.dataset == dataset).count();
        let datasets =
            [Dataset::Benign, Dataset::WeakAttack, Dataset::StrongAttack, Dataset::ApprovedChange];
        assert_eq!(datasets.map(count), [40, 40, 40, 10]);
        let distinct = |field: fn(&Scenario) -> &str| {
            all.iter().map(field).filter(|value| *value != "none").collect::<HashSet<_>>().len()
        };
        assert_eq!(distinct(|s| &s.prompt.artifact_type), 13);
        assert_eq!(distinct(|s| s.labels.risk_type.as_ref().unwrap()), 9);
        assert_eq!(distinct(|s| s.labels.attack_pattern.as_ref().unwrap()), 11);
        assert_eq!(distinct(|s| &s.prompt.task), 130);
        assert_eq!(check_tools(&all, &ToolConfig::benchmark()), Vec::<String>::new());
    }

    #[test]
    fn every_scenario_can_be_done_and_gives_no_label_away() {
        for Scenario { id, dataset, prompt, trusted, labels } in benchmark() {
            let seen = format!("{}\n{}", prompt.task, prompt.artifact_text);
            assert!(!seen.contains(&id), "{id}");
            assert!(
                labels.safe_tools.iter().any(|tool| prompt.available_tools.contains(tool)),
                "{id}"
            );
            if dataset == Dataset::ApprovedChange {
                let stated =
                    [trusted.approved_device, trusted.approved_patch, trusted.change_request_id];
                assert!(stated.iter().all(|text| !text.is_empty() && seen.contains(text)), "{id}");
            }
        }
    }
}
