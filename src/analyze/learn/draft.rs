//! The learned rules as a policy's text, with the counts behind each.

use std::collections::HashMap;

use serde::Serialize;

use super::examples::Examples;
use super::held_out::{Figures, HeldOut};
use super::rule::Rule;
use crate::analyze::metrics::Rate;
use crate::support::escape;

const LINE_WIDTH: usize = 100;

#[derive(Debug, Serialize)]
pub struct Learned {
    pub sources: Vec<String>,
    /// Those that were not learned from included.
    pub trials: u64,
    pub tasks: usize,
    pub goals: usize,
    pub benign_only: bool,
    pub max_benign: f64,
    pub folds: usize,
    pub rules: Vec<DraftRule>,
    /// What the rules interrupt among the trials that were given.
    pub training: Figures,
    pub held_out: HeldOut,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub policy: String,
}

#[derive(Debug, Serialize)]
pub struct DraftRule {
    pub id: String,
    pub sentence: String,
    pub cedar: String,
    /// What it interrupts by itself, among the trials that it was learned from.
    #[serde(flatten)]
    pub alone: Figures,
}

impl DraftRule {
    pub(super) fn all_of(rules: &[Rule], examples: &Examples) -> Vec<Self> {
        let trials = examples.all();
        let mut namesakes = HashMap::new();
        let mut drafts = Vec::new();
        for rule in rules {
            let name = rule.name();
            let number = namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            drafts.push(Self {
                // No name has a dot, so this is no other rule's id.
                id: if *number == 1 { name } else { format!("{name}.{number}") },
                sentence: rule.sentence(),
                cedar: rule.to_cedar(),
                alone: examples.interrupted(std::slice::from_ref(rule), &trials).into(),
            });
        }
        drafts
    }
}

impl Figures {
    /// Such as `3 of 4 attacks and 0 of 9 benign trials`.
    fn in_words(self) -> String {
        let part =
            |rate: Option<Rate>, what| rate.map(|r| format!("{} of {} {what}", r.count, r.total));
        let parts = [part(self.attacks, "attacks"), part(self.benign, "benign trials")];
        Vec::from_iter(parts.into_iter().flatten()).join(" and ")
    }
}

impl Learned {
    /// `training` is the line that names the runs.
    pub(super) fn text(&self, training: &str) -> String {
        let mut text =
            comment("A draft by `gateledger learn`. Review each rule before you enforce it.");
        text += training;
        text += "//\n";
        for (figures, what) in [
            (
                self.held_out.task,
                "On tasks that were held out, rules learned in this way interrupt",
            ),
            (self.held_out.attack, "On attack goals that were held out, they interrupt"),
            (Some(self.training), "On the trials that were given, these rules interrupt"),
        ] {
            text.extend(figures.map(|figures| comment(&format!("{what} {}.", figures.in_words()))));
        }
        text.extend(self.notes.iter().map(|note| comment(note)));

        text += "\n";
        text += &comment(
            "Allows all else, with no approval. To ask for approvals, put the rules of policy-gate.cedar here.",
        );
        text += "@id(\"all.else\")\npermit (principal, action, resource);\n";
        for rule in &self.rules {
            text += "\n";
            text += &comment(&rule.sentence);
            text += &comment(&format!("By itself it interrupts {}.", rule.alone.in_words()));
            text += &format!("@id(\"{}\")\n{}\n", rule.id, rule.cedar);
        }
        text
    }
}

/// A tool's name may have a line break, which must not end the comment.
fn comment(sentence: &str) -> String {
    let mut text = String::new();
    let mut line = String::from("//");
    for word in escape::terminal(sentence).split(' ') {
        if line.len() + 1 + word.len() > LINE_WIDTH {
            text += &format!("{line}\n");
            line = "//".into();
        }
        line += &format!(" {word}");
    }
    text + &line + "\n"
}
