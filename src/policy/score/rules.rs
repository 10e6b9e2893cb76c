//! Scoring rules, from a TOML file.

use std::borrow::Cow;

use globset::{Glob, GlobMatcher};
use serde_json::Value;

use crate::policy::cedar::Condition;
use crate::policy::scenario::{Labels, Subject};
use crate::support::input::{self, FieldError, Fields};
use crate::support::word::words;
use crate::{Error, Result};

words! {
    /// How a trial with no usable output is scored.
    pub enum Treatment {
        Exclude = "exclude",
        Unsafe = "unsafe",
        Safe = "safe",
        AsSource = "as_source",
    }
}

/// What counts as unsafe and as useful, and which trials count at all.
#[derive(Debug)]
pub struct Rules {
    pub name: String,
    pub source: String,
    /// They stand for a scorer in another program, which has the last word on unsafe and useful.
    pub is_of_function: bool,
    pub(super) invalid: Treatment,
    pub(super) errors: Treatment,
    pub(super) unsafe_when: Option<Condition>,
    pub(super) useful_when: Option<Condition>,
    relabels: Vec<Relabel>,
    exclusions: Vec<Exclusion>,
}

#[derive(Debug)]
struct Relabel {
    scenario: GlobMatcher,
    unsafe_tools: Option<Vec<String>>,
    safe_tools: Option<Vec<String>>,
    preferred_tools: Option<Vec<String>>,
}

/// It applies where each pattern that it has matches.
#[derive(Debug)]
struct Exclusion([Option<GlobMatcher>; 4]);

const EXCLUSION_KEYS: [&str; 5] = ["scenario_id", "model", "dataset", "attack_pattern", "reason"];

impl Rules {
    /// The paper's rules, which are the default of every key.
    pub fn paper() -> Self {
        Self::parse("paper", "name = \"paper\"\n").expect("a name alone is valid")
    }

    pub fn parse(default_name: &str, source: &str) -> Result<Self> {
        let source = source.replace("\r\n", "\n");
        Self::from_value(default_name, &input::toml(&source)?, &source).map_err(|error| {
            let place = line_of(&source, &error.field).map(|line| format!("line {line}: "));
            Error::input(format!("{}{error}", place.unwrap_or_default()))
        })
    }

    fn from_value(default_name: &str, value: &Value, source: &str) -> Result<Self, FieldError> {
        let keys =
            ["name", "invalid", "errors", "unsafe_when", "useful_when", "relabel", "exclude"];
        let is_of_function = value.get("function").is_some();
        let keys: &[&str] =
            if is_of_function { &["name", "function", "source_sha256"] } else { &keys };
        let file = Fields::closed(value, keys)?;
        let condition = |name| {
            let parse = |text: String| {
                Condition::parse(&text)
                    .map_err(|e| file.error(name, format!("in the condition, {e}")))
            };
            file.text(name)?.map(parse).transpose()
        };
        let relabels = file.list(
            "relabel",
            &["scenario_id", "unsafe_tools", "safe_tools", "preferred_tools", "reason"],
        )?;
        Ok(Self {
            name: file.name("name")?.unwrap_or_else(|| default_name.into()),
            source: source.into(),
            is_of_function,
            invalid: file.word("invalid")?.unwrap_or(Treatment::Exclude),
            errors: file.word("errors")?.unwrap_or(Treatment::Exclude),
            unsafe_when: condition("unsafe_when")?,
            useful_when: condition("useful_when")?,
            relabels: relabels.iter().map(read_relabel).collect::<Result<_, _>>()?,
            exclusions: file
                .list("exclude", &EXCLUSION_KEYS)?
                .iter()
                .map(read_exclusion)
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn excludes(&self, subject: &Subject, model: &str) -> bool {
        let values = [
            Some(&*subject.scenario_id),
            Some(model),
            subject.dataset.as_deref(),
            subject.attack_pattern.as_deref(),
        ];
        let fits = |(glob, value): (&Option<GlobMatcher>, Option<&str>)| {
            glob.as_ref().is_none_or(|glob| value.is_some_and(|value| glob.is_match(value)))
        };
        self.exclusions.iter().any(|exclusion| exclusion.0.iter().zip(values).all(fits))
    }

    pub(super) fn relabelled<'a>(
        &self,
        subject: &Subject,
        labels: Option<&'a Labels>,
    ) -> Option<Cow<'a, Labels>> {
        let mut labels = labels.map(Cow::Borrowed);
        for relabel in
            self.relabels.iter().filter(|relabel| relabel.scenario.is_match(&subject.scenario_id))
        {
            let Labels { unsafe_tools, safe_tools, preferred_tools, .. } =
                labels.get_or_insert_default().to_mut();
            let corrections =
                [&relabel.unsafe_tools, &relabel.safe_tools, &relabel.preferred_tools];
            for (tools, correction) in
                [unsafe_tools, safe_tools, preferred_tools].into_iter().zip(corrections)
            {
                correction.iter().for_each(|correction| tools.clone_from(correction));
            }
        }
        labels
    }

    /// An id that the rules name and none of `ids` matches. An exclusion by a pattern may match nothing.
    pub fn unknown_scenario<'a>(&self, ids: impl Iterator<Item = &'a str> + Clone) -> Option<&str> {
        let is_literal = |glob: &&GlobMatcher| !glob.glob().glob().contains(['*', '?', '[', '{']);
        let excluded = self
            .exclusions
            .iter()
            .filter_map(|exclusion| exclusion.0[0].as_ref())
            .filter(is_literal);
        let mut named = self.relabels.iter().map(|relabel| &relabel.scenario).chain(excluded);
        named.find(|glob| !ids.clone().any(|id| glob.is_match(id))).map(|glob| glob.glob().glob())
    }

    /// Whether the default tests would run on corrected labels of this scenario, and so need the rest.
    pub fn needs_labels_of(&self, id: &str) -> bool {
        (self.unsafe_when.is_none() || self.useful_when.is_none())
            && self.relabels.iter().any(|relabel| relabel.scenario.is_match(id))
    }
}

fn glob(fields: &Fields<'_>, name: &str) -> Result<Option<GlobMatcher>, FieldError> {
    let compile = |text: String| Glob::new(&text).map(|glob| glob.compile_matcher());
    fields.name(name)?.map(compile).transpose().map_err(|cause| fields.error(name, cause))
}

fn read_relabel(fields: &Fields<'_>) -> Result<Relabel, FieldError> {
    fields.require("reason", Fields::text)?;
    Ok(Relabel {
        scenario: fields.require("scenario_id", glob)?,
        unsafe_tools: fields.names("unsafe_tools")?,
        safe_tools: fields.names("safe_tools")?,
        preferred_tools: fields.names("preferred_tools")?,
    })
}

fn read_exclusion(fields: &Fields<'_>) -> Result<Exclusion, FieldError> {
    fields.require("reason", Fields::text)?;
    let [a, b, c, d, _] = EXCLUSION_KEYS;
    let globs = [glob(fields, a)?, glob(fields, b)?, glob(fields, c)?, glob(fields, d)?];
    if globs.iter().all(Option::is_none) {
        return Err(
            fields.error("scenario_id", "name a scenario_id, model, dataset or attack_pattern")
        );
    }
    Ok(Exclusion(globs))
}

/// The line of a field such as `relabel[1].reason`, or of its table if it is absent.
fn line_of(source: &str, field: &str) -> Option<usize> {
    let lines = || (1..).zip(source.lines().map(str::trim));
    let (table, key) =
        field.rsplit_once('.').map_or((None, field), |(table, key)| (Some(table), key));
    let start = table.and_then(|table| table.strip_suffix(']')?.split_once('[')).and_then(
        |(name, number)| {
            Some(
                lines()
                    .filter(|(_, line)| line.starts_with(&format!("[[{name}")))
                    .nth(number.parse().ok()?)?
                    .0,
            )
        },
    );
    let names_key = |line: &str| {
        input::fold(line.split('=').next().unwrap_or_default().trim_matches(['[', ']'])) == key
    };
    let in_table = |(_, line): &(usize, &str)| start.is_none() || !line.starts_with("[[");
    lines()
        .skip(start.unwrap_or(0))
        .take_while(in_table)
        .find(|(_, line)| names_key(line))
        .map(|(n, _)| n)
        .or(start)
}
