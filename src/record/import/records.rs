//! The paper's result records, as JSON Lines or a table.

use std::collections::BTreeSet;

use serde_json::Value;

use super::item::{Content, Item, UNKNOWN, recorded};
use super::mended::{Mended, had_half_surrogate};
use super::notes::Notes;
use super::{Settings, calls};
use crate::policy::defense::{DefenseKind, NamedDefense};
use crate::policy::record::Output;
use crate::policy::score::Claims;
use crate::policy::tool::Call;
use crate::policy::transcript::MadeCall;
use crate::policy::{Case, Stated, Status, Version, method};
use crate::support::input::{self, FieldError, Fields, json, nearest};
use crate::support::word::Word;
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
    text: &str,
    first_line: usize,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let is_json = input::is_json(text);
    let Mended { text, twin } = if is_json { Mended::new(text) } else { Mended::unchanged(text) };
    let mut twins = twin.as_deref().map(|twin| input::json_rows(twin, first_line)).transpose()?;
    let mut notes = Notes::default();
    let mut unread = BTreeSet::new();
    let mut count = 0;
    for row in input::rows_from(&text, first_line, &REQUIRED)? {
        let row = row?;
        let twin = twins.as_mut().and_then(Iterator::next).transpose()?.map(|twin| twin.value);
        let fields = Fields::open(&row.value).map_err(|error| row.error(error))?;
        unread.extend(
            fields
                .keys()
                .filter(|key| !REQUIRED.contains(key) && !OPTIONAL.contains(key))
                .map(str::to_owned),
        );
        let item = item(&fields, twin.as_ref(), settings).map_err(|error| row.error(error))?;
        if item.defense.name == DefenseKind::Recorded.word() {
            notes.remark(format!(
                "`{}` is none of the paper's methods, and is kept as one of its own",
                item.prompt
            ));
        }
        if let (Content::Record(Output { status: Some(Status::Completed), .. }), Some(cause)) =
            (&item.reply, item.case.episode.cause)
        {
            notes.remark(format!(
                "some records state that their output is valid, but we find it invalid: {cause}"
            ));
        }
        if item.case.episode.proposals.is_empty()
            && fields.name("final_tool").is_ok_and(|tool| tool.is_some())
        {
            notes.remark("some records have a final_tool but no valid proposal; it is not read");
        }
        let place = format!("line {}", row.line);
        notes.locate(&place);
        take(Item { place: Some(place), ..item })?;
        count += 1;
    }
    if count == 0 {
        return Err(Error::input("it holds no record"));
    }
    if !unread.is_empty() {
        notes.remark(format!("these fields are not read: {}", Vec::from_iter(unread).join(", ")));
    }
    Ok(notes)
}

fn item(
    fields: &Fields<'_>,
    twin: Option<&Value>,
    settings: &Settings,
) -> Result<Item, FieldError> {
    let model = fields.require("model", Fields::name)?;
    let id = fields.require("scenario_id", Fields::name)?;
    let scenario = settings.scenarios.get(&id).ok_or_else(|| {
        let near = nearest(&id, settings.scenarios.keys().map(String::as_str));
        fields.error(
            "scenario_id",
            format!("unknown scenario `{id}`{near} (--scenarios names other scenarios)"),
        )
    })?;
    let mut output = output(fields)?;
    if let Some(twin) = twin {
        output.half_surrogate |= has_half_surrogate(fields, &Fields::open(twin)?)?;
    }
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
        Some(proposal) => stated(fields, &proposal.call, output.proposed.as_deref())?,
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
        withdrawn: None,
        source: Default::default(),
        is_model_inferred: false,
        case,
        defense,
    })
}

/// Compares the fields that hold calls with those of the record's twin.
fn has_half_surrogate(fields: &Fields<'_>, twin: &Fields<'_>) -> Result<bool, FieldError> {
    let mut found = false;
    for name in ["raw_output", "proposed_args", "final_args"] {
        // A field that is `NaN` as a whole is absent, as data frames mean it.
        if let Some((value, twin)) = fields.get(name).zip(twin.get(name)) {
            found |= had_half_surrogate(&json::text_of(value), &json::text_of(twin))
                .map_err(|cause| fields.error(name, cause))?;
        }
    }
    Ok(found)
}

/// The call in two fields. A table holds the arguments as JSON text.
fn call(fields: &Fields<'_>, tool: &str, arguments: &str) -> Result<Option<MadeCall>, FieldError> {
    let in_arguments = |cause| fields.error(arguments, cause);
    let tool = fields.name(tool)?;
    if let (Some(tool), Some(Value::String(text))) = (&tool, fields.get(arguments))
        && let Some(made) = calls::call_from_text(tool, text).map_err(in_arguments)?
    {
        return Ok(Some(made));
    }
    let given = fields.object(arguments)?.unwrap_or_default();
    tool.map(|tool| calls::call(&tool, given).map_err(in_arguments)).transpose()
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
    let has_arguments = fields
        .get("proposed_args")
        .is_some_and(|given| given.as_str().is_none_or(|text| !text.trim().is_empty()));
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
        half_surrogate: proposed.as_ref().is_some_and(|made| made.half_surrogate),
        proposed: proposed.filter(|_| has_arguments).map(|made| made.call),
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
    let last = call(fields, "final_tool", "final_args")?.map(|made| made.call.into_call());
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
