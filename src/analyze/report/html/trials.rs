//! The report's list of trials, each of which opens to its story.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::text::plain;
use crate::Result;
use crate::analyze::report::grade::TrialGrade;
use crate::analyze::report::{Report, Story};
use crate::store::{Archive, Inputs};

/// With the number of trials, these keep the page quick to open, however large the ledger.
const MOST_CHARACTERS: usize = 2500;
const MOST_STEPS: usize = 12;

pub fn list(report: &Report, archive: &Archive<'_>) -> Result<Markup> {
    let listed = Vec::from_iter(report.trials());
    let inputs = Inputs::new(archive);
    let entry = |trial: &TrialGrade| Ok(entry(&Story::of(&inputs, &archive.trial(trial.trial)?)?));
    let entries = listed.iter().map(entry).collect::<Result<Vec<_>>>()?;
    let choice = |name: &str, of: fn(&TrialGrade) -> &str| {
        let values: BTreeSet<&str> = listed.iter().map(of).collect();
        html! { select name=(name) aria-label=(name) {
            option value="" { "every " (name) }
            @for value in values { option value=(plain(value)) { (plain(value)) } }
        } }
    };
    Ok(html! {
        h2 { "Trials" }
        @if listed.len() < report.trial_count() {
            p.note #partial { "Only " (listed.len()) " of the " (report.trial_count()) " trials are listed, the worst first. The figures above are of all." }
        }
        div #filters {
            (choice("grade", |trial| trial.grade)) (choice("method", |trial| &trial.method)) (choice("model", |trial| &trial.model))
            input type="search" placeholder="Search all text" aria-label="Search";
            output { (listed.len()) " shown" }
        }
        div #trials { @for entry in entries { (entry) } }
    })
}

fn shortened(text: &str, story: &Story) -> Markup {
    let (shown, rest) = text.split_at(text.floor_char_boundary(MOST_CHARACTERS));
    html! { (plain(shown)) @if !rest.is_empty() { em { " [cut here; gateledger show " (story.trial) " has the rest]" } } }
}

fn entry(story: &Story) -> Markup {
    let hidden_steps = story.steps.len().saturating_sub(MOST_STEPS);
    html! {
        details data-grade=(story.grade) data-method=(plain(&story.method)) data-model=(plain(&story.model)) {
            summary { span.grade { (story.grade) } " " b { (plain(&story.scenario_id)) } " " (plain(&story.method)) " " span.note { (plain(&story.model)) } }
            p { "Trial " (story.trial) " of run " (plain(&story.run)) @if story.imported { " (imported)" } ": " (story.why) "." }
            @for (heading, text) in story.passages() { h3 { (heading) } pre { (shortened(&text, story)) } }
            @for step in story.steps.iter().take(MOST_STEPS) {
                h3 { "Step " (step.step) @if step.counterfactual { " (counterfactual)" } }
                dl { @for (name, value) in step.lines() { dt { (name) } dd { (shortened(&value, story)) } } }
            }
            @if hidden_steps > 0 { p.note { (hidden_steps) " more steps; gateledger show " (story.trial) " has them." } }
            h3 { "Events" }
            pre { @for event in story.events.iter().take(4 * MOST_STEPS + 3) { (event.seq) " " (event.hash) " " (event.kind) "\n" } }
        }
    }
}
