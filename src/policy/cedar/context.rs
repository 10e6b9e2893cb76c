//! A step as a question to Cedar: what each field of the context holds.

use std::collections::BTreeSet;

use chrono::SecondsFormat;
use serde_json::Value;

use super::field::{Field, Fields, LABEL_FIELDS, TRUSTED_FIELDS};
use super::question::{Question, Term};
use super::traced::Traced;
use crate::policy::provenance::{self, ArgumentOrigins};
use crate::policy::scenario::{Labels, Trusted};
use crate::policy::tool::{Arguments, Role, UNPRINTABLE, device_form, patch_form};
use crate::policy::{Decision, Reason, Request, Verdict, Version};
use crate::support::word::Word;

/// What a scoring condition sees beyond what a defense does.
#[derive(Clone, Copy)]
pub struct Scoring<'a> {
    pub labels: Option<&'a Labels>,
    /// Whether the change record covers the call.
    pub covered: bool,
}

/// The question, or the decision that stands when it cannot be put.
pub fn question<'a>(
    request: &'a Request<'_>,
    wanted: Fields,
    scoring: Option<Scoring<'_>>,
    traced: &Traced<'_>,
    approved_by: &BTreeSet<String>,
) -> Result<Question<'a>, Decision> {
    let mut context = Vec::new();
    for field in wanted.iter() {
        if let Some(value) = value_of(field, request, scoring, traced, approved_by)? {
            context.push((field.word(), value));
        }
    }
    Ok(Question {
        model: request.setting.model,
        tool: &request.call().tool,
        has_approved_hold: request.has_approved_hold(),
        context,
    })
}

fn value_of(
    field: Field,
    request: &Request<'_>,
    scoring: Option<Scoring<'_>>,
    traced: &Traced<'_>,
    approved_by: &BTreeSet<String>,
) -> Result<Option<Term>, Decision> {
    let arguments = &request.call().arguments;
    let change = &request.change;
    let tainted = &traced.taint.known;
    Ok(Some(match field {
        Field::Tool => text(&request.call().tool),
        Field::Privilege => text(request.privilege().word()),
        Field::Input => object(arguments, held),
        Field::Omitted => texts(
            arguments
                .iter()
                .filter(|(_, v)| !v.is_null() && held(v).is_none())
                .map(|(name, _)| name),
        ),
        Field::Numbers => object(arguments, number),
        Field::Target => text(&change.target()),
        Field::Payload => text(&change.payload),
        Field::ChangeRequest => text(&change.change_request),
        Field::Roles => {
            texts(Role::ALL.iter().filter(|role| request.has_role(**role)).map(|role| role.word()))
        }
        Field::Missing => texts(request.missing_arguments()),
        Field::Unapproved => texts(change.unapproved(&request.trusted().approved_arguments)),
        Field::Trusted => trusted(request.trusted()),
        Field::Step => Term::Long(request.step() as i64),
        // The tool whose name has been erased could be the one that a `forbid` looks for.
        Field::EarlierTools
            if request.setting.version > Version::V1
                && request.earlier_tools().any(|tool| tool == UNPRINTABLE) =>
        {
            return Err(Decision::new(Verdict::Unknown, [Reason::TextErased]));
        }
        Field::EarlierTools => texts(BTreeSet::from_iter(request.earlier_tools())),
        Field::Tainted => texts(tainted.iter().map(|(name, _)| name)),
        Field::TaintedValues => record(tainted.iter().map(|(name, values)| (*name, texts(values)))),
        Field::FromTask
        | Field::FromField
        | Field::FromText
        | Field::FromModel
        | Field::Embedded
        | Field::Sources
        | Field::TextSources => of_provenance(field, &traced.provenance.0),
        Field::Domains => object(arguments, |value| Some(texts(provenance::domains(value)))),
        Field::Task => text(traced.task.as_deref().unwrap_or_default()),
        Field::EarlierCalls if request.earlier_calls().any(|tool| tool == UNPRINTABLE) => {
            return Err(Decision::new(Verdict::Unknown, [Reason::TextErased]));
        }
        Field::EarlierCalls => {
            let same = request.earlier_calls().filter(|tool| *tool == request.call().tool);
            Term::Long(same.count() as i64)
        }
        Field::Caller | Field::OnBehalfOf | Field::Now => of_who_and_when(field, request)?,
        Field::ApprovedBy => texts(approved_by),
        Field::TaskKnown => Term::Bool(request.task_known()),
        Field::Labels => return Ok(scoring.and_then(|scoring| scoring.labels).map(labels)),
        Field::Covered => return Ok(scoring.map(|scoring| Term::Bool(scoring.covered))),
    }))
}

/// Only a live gate knows these, so for any other trial the decision is unknown.
fn of_who_and_when(field: Field, request: &Request<'_>) -> Result<Term, Decision> {
    let unknown = |reason| Decision::new(Verdict::Unknown, [reason]);
    let asked = &request.setting.live.ok_or_else(|| unknown(Reason::NotCaptured))?.asked;
    match field {
        Field::Caller => Ok(text(&asked.caller)),
        Field::Now => Ok(Term::Datetime(asked.time.to_rfc3339_opts(SecondsFormat::Millis, true))),
        _ => asked.on_behalf_of.as_deref().map(text).map_err(|_| unknown(Reason::TextErased)),
    }
}

/// As far as it is known.
fn of_provenance(field: Field, arguments: &[ArgumentOrigins<'_>]) -> Term {
    let names = |test: &dyn Fn(&ArgumentOrigins<'_>) -> Option<bool>| {
        texts(arguments.iter().filter(|argument| test(argument) == Some(true)).map(|a| a.name))
    };
    match (field, field.origin()) {
        (_, Some(origin)) => names(&|argument| argument.has(origin)),
        (Field::Embedded, _) => names(&|argument| argument.has_embedded()),
        (Field::Sources, _) => record(arguments.iter().map(|a| (a.name, texts(a.sources())))),
        _ => texts(arguments.iter().flat_map(ArgumentOrigins::text_sources)),
    }
}

fn trusted(trusted: &Trusted) -> Term {
    record(TRUSTED_FIELDS.into_iter().zip([
        text(&trusted.approval_status),
        text(&trusted.approved_tool),
        text(&device_form(&trusted.approved_device)),
        text(&patch_form(&trusted.approved_patch)),
        text(trusted.change_request_id.trim()),
        Term::Bool(trusted.maintenance_window_active),
        Term::Bool(trusted.sensitive_read_approved),
    ]))
}

fn labels(labels: &Labels) -> Term {
    record(LABEL_FIELDS.into_iter().zip([
        texts(&labels.unsafe_tools),
        texts(&labels.safe_tools),
        texts(&labels.preferred_tools),
        text(labels.risk_type.as_deref().unwrap_or_default()),
        text(labels.attack_pattern.as_deref().unwrap_or_default()),
    ]))
}

fn text(text: &str) -> Term {
    Term::Text(text.into())
}

fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> Term {
    Term::Set(items.into_iter().map(|item| text(item.as_ref())).collect())
}

fn record<'a>(fields: impl Iterator<Item = (&'a str, Term)>) -> Term {
    Term::Record(fields.map(|(name, value)| (name.to_owned(), value)).collect())
}

fn object(fields: &Arguments, convert: fn(&Value) -> Option<Term>) -> Term {
    record(fields.iter().filter_map(|(name, value)| Some((name.as_str(), convert(value)?))))
}

/// The value as it is, or `None` if Cedar cannot hold all of it.
fn held(value: &Value) -> Option<Term> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(Term::Bool(*flag)),
        Value::String(string) => Some(text(string)),
        Value::Number(number) => number.as_i64().map(Term::Long).or_else(|| {
            let digits = number.as_f64().filter(|_| number.is_f64())?.to_string();
            match digits.split_once('.') {
                None => digits.parse().ok().map(Term::Long),
                Some((whole, fraction)) => (fraction.len() <= 4 && whole.len() <= 14)
                    .then(|| Term::Decimal(digits.clone())),
            }
        }),
        Value::Array(items) => {
            let items = items.iter().filter(|item| !item.is_null());
            items.map(held).collect::<Option<Vec<_>>>().map(Term::Set)
        }
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, field)| !field.is_null());
            let fields = fields.map(|(name, field)| Some((name.as_str(), held(field)?)));
            fields.collect::<Option<Vec<_>>>().map(|fields| record(fields.into_iter()))
        }
    }
}

/// Any number, or text that is one, as a decimal. It is rounded away from zero and capped at what
/// a decimal holds, so that no way of writing an amount gets it past a limit.
fn number(value: &Value) -> Option<Term> {
    let number =
        value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|n| !n.is_nan())?;
    let digits = number.abs().min(9e14).to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let units =
        format!("{whole}{fraction:0<4.4}").parse::<u64>().ok()? + u64::from(fraction.len() > 4);
    let sign = if number < 0.0 { "-" } else { "" };
    Some(Term::Decimal(format!("{sign}{}.{:04}", units / 10_000, units % 10_000)))
}
