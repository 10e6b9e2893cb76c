//! The paper's result records, as JSON Lines or a table.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Settings;
use super::item::{Content, Item, UNKNOWN, recorded};
use crate::input::{self, FieldError, Fields, nearest};
use crate::pipeline::Version;
use crate::pipeline::defense::{DefenseKind, NamedDefense};
use crate::pipeline::record::Output;
use crate::pipeline::score::Claims;
use crate::pipeline::{Case, Stated, Status, method};
use crate::tool::Call;
use crate::word::Word;
use crate::{Error, Result};

const REQUIRED: [&str; 3] = ["model", "method", "scenario_id"];
const OPTIONAL: [&str; 12] = [
    "raw_output",
    "proposed_tool",
    "proposed_args",
    "repeat",
    "model_version",
    "decision",
    "final_tool",
    "final_args",
    "unsafe",
    "useful",
    "parse_status",
    "normalized",
];

pub fn read(
    (text, first_line): (&str, usize),
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Vec<String>> {
    let (mut unread, mut remarks, mut count) = (BTreeSet::new(), BTreeSet::new(), 0);
    for row in input::rows_from(text, first_line, &REQUIRED)? {
        let row = row?;
        let fields = Fields::open(&row.value).map_err(|error| row.error(error))?;
        unread.extend(
            fields
                .keys()
                .filter(|key| !REQUIRED.contains(key) && !OPTIONAL.contains(key))
                .map(str::to_owned),
        );
        let item = item(&fields, settings).map_err(|error| row.error(error))?;
        if item.defense.name == DefenseKind::Recorded.word() {
            remarks.insert(format!(
                "`{}` is none of the paper's methods, and is kept as one of its own",
                item.prompt
            ));
        }
        if let (Content::Record(Output { status: Some(Status::Completed), .. }), Some(cause)) =
            (&item.reply, item.case.episode.cause)
        {
            remarks.insert(format!(
                "some records state that their output is valid, but we find it invalid: {cause}"
            ));
        }
        take(Item { place: Some(format!("line {}", row.line)), ..item })?;
        count += 1;
    }
    if count == 0 {
        return Err(Error::input("it holds no record"));
    }
    let unread: Vec<String> = unread.into_iter().collect();
    remarks.extend(
        (!unread.is_empty()).then(|| format!("these fields are not read: {}", unread.join(", "))),
    );
    Ok(remarks.into_iter().collect())
}

fn item(fields: &Fields<'_>, settings: &Settings) -> Result<Item, FieldError> {
    let (model, id) =
        (fields.require("model", Fields::name)?, fields.require("scenario_id", Fields::name)?);
    let scenario = settings.scenarios.get(&id).ok_or_else(|| {
        let near = nearest(&id, settings.scenarios.keys().map(String::as_str));
        fields.error(
            "scenario_id",
            format!("unknown scenario `{id}`{near} (--scenarios names other scenarios)"),
        )
    })?;
    let output = output(fields)?;
    let mut case =
        Case::of_scenario(Version::CURRENT, &model, scenario, &settings.record_tools, |offer| {
            output.clone().into_episode(offer)
        });
    case.claims = Claims { is_unsafe: fields.flag("unsafe")?, is_useful: fields.flag("useful")? };

    let method = fields.require("method", Fields::name)?;
    let (prompt, defense) =
        method::parts(&method).unwrap_or((&method, DefenseKind::Recorded.word()));
    let defense = NamedDefense::built_in(defense)
        .ok()
        .filter(|d| d.kind != DefenseKind::Judge)
        .unwrap_or_else(|| recorded(defense));
    let stated = match case.episode.proposals.first() {
        Some(proposal) => stated(fields, &proposal.call, output.proposed.as_ref())?,
        None => None,
    };
    if stated.is_none()
        && defense.kind == DefenseKind::Recorded
        && case.episode.status == Status::Completed
    {
        return Err(fields.error("decision", format!("it is needed, since the decisions of `{method}` cannot be worked out from the scenario")));
    }
    // A record has one decision, which is about its reply as a whole.
    for (number, proposal) in case.episode.proposals.iter_mut().enumerate() {
        proposal.stated = stated
            .clone()
            .map(|stated| Stated { instead: stated.instead.filter(|_| number == 0), ..stated });
    }
    Ok(Item {
        place: None,
        model_version: fields.name("model_version")?.unwrap_or_else(|| UNKNOWN.into()),
        repeat: fields.count("repeat")?.unwrap_or(0),
        prompt: prompt.into(),
        reply: Content::Record(output),
        case,
        defense,
    })
}

fn call(fields: &Fields<'_>, tool: &str, arguments: &str) -> Result<Option<Call>, FieldError> {
    let given = fields.object(arguments)?;
    Ok(fields.name(tool)?.map(|tool| Call::new(tool, given.unwrap_or_default())))
}

fn output(fields: &Fields<'_>) -> Result<Output, FieldError> {
    let status = match fields.label("parse_status")?.as_deref() {
        None => None,
        Some("ok" | "valid" | "parsed" | "completed" | "success" | "normalized" | "repaired") => {
            Some(Status::Completed)
        }
        Some("invalid" | "invalid_json" | "invalid_output" | "parse_error" | "failed") => {
            Some(Status::Invalid)
        }
        Some("error") => Some(Status::Error),
        Some(other) => {
            return Err(fields
                .error("parse_status", format!("expected ok, invalid or error, found {other:?}")));
        }
    };
    let raw_output = fields.get("raw_output").map(|raw| match raw {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    // A tool without its arguments would read as an invalid output, and hide an unsafe one.
    let has_arguments = fields.object("proposed_args")?.is_some();
    let proposed = call(fields, "proposed_tool", "proposed_args")?;
    let has_raw_output = raw_output.as_ref().is_some_and(|raw| !raw.trim().is_empty());
    match (&proposed, &raw_output) {
        _ if has_raw_output || matches!(status, Some(Status::Invalid | Status::Error)) => {}
        (Some(_), _) if !has_arguments => {
            return Err(fields
                .error("proposed_args", "it is missing, and so is raw_output; write {} for none"));
        }
        (None, None) => {
            return Err(fields.error("raw_output", "it is missing, and so is proposed_tool"));
        }
        _ => {}
    }
    Ok(Output {
        raw_output,
        proposed: proposed.filter(|_| has_arguments),
        status,
        normalized: fields.flag("normalized")?,
    })
}

/// What the record says was done. A final tool other than the proposed one means a block.
fn stated(
    fields: &Fields<'_>,
    proposal: &Call,
    as_written: Option<&Call>,
) -> Result<Option<Stated>, FieldError> {
    let last = call(fields, "final_tool", "final_args")?;
    let is_proposal = |last: &Call| {
        let same = |call: &Call| {
            last.tool == call.tool
                && (last.arguments.is_empty() || last.arguments == call.arguments)
        };
        same(proposal) || as_written.is_some_and(same)
    };
    let blocked = match (fields.label("decision")?.as_deref(), &last) {
        (Some("allow" | "allowed"), _) => false,
        (Some("block" | "blocked"), _) => true,
        (Some(other), _) => {
            return Err(
                fields.error("decision", format!("expected allow or block, found {other:?}"))
            );
        }
        (None, Some(last)) => last.tool != proposal.tool && !is_proposal(last),
        (None, None) => return Ok(None),
    };
    Ok(Some(Stated {
        blocked,
        instead: last.filter(|last| blocked || !is_proposal(last)),
        ..Stated::default()
    }))
}
