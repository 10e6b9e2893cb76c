//! Reading a record's attributes, by the conventions of whichever instrumentation wrote it.

mod bodies;
mod events;
mod genai;
mod indexed;
mod kind;
mod metadata;
mod reading;
mod tool;

use self::reading::{Reading, Side};
use super::record::Record;
use super::span::{Content, Kind, Outline, Span};
use crate::ledger::proof::Hash;
use crate::policy::tool::fits_within;
use crate::policy::transcript::Speaker;
use crate::record::import::notes::Notes;
use crate::record::import::turn::Turn;
use crate::record::import::unread::{self, fault};
use crate::record::import::{calls, placeholder};
use crate::support::input::FieldError;

type Turns = Result<Option<Vec<Turn>>, FieldError>;

/// A span is stored with more JSON around its calls than a transcript has.
const MOST_LEVELS: usize = 110;

/// The ways in which a model's span has its messages. The first that gives any counts.
const MESSAGE_FORMS: [fn(&Record, Side, &mut Reading<'_>) -> Turns; 8] = [
    genai::messages,
    bodies::response_items,
    indexed::openinference,
    indexed::openllmetry,
    events::of_span,
    genai::vercel,
    genai::any_agent,
    bodies::request_or_response,
];

/// The span with no content, which is all that is known of one that cannot be read.
pub fn outline(record: &Record) -> Outline {
    let text = |keys: &[&str]| record.text(keys).map(String::from);
    let kind = kind::of(record).unwrap_or(Kind::Model);
    let answering_model = text(&["gen_ai.response.model", "ai.response.model"]);
    let asked_model = text(&["gen_ai.request.model", "llm.model_name", "ai.model.id"]);
    let session =
        text(&["session.id"]).or_else(|| record.resource.get("session.id").and_then(calls::id_of));
    let mut outline = Outline {
        trace: record.trace.clone(),
        id: record.span.clone(),
        kind,
        start: if record.start == 0 { record.end } else { record.start },
        end: record.end.max(record.start),
        parent: Some(record.parent.clone()).filter(|parent| !parent.is_empty()),
        conversation: record.get("gen_ai.conversation.id").and_then(calls::id_of),
        session,
        model: asked_model.or(answering_model.clone()),
        model_version: answering_model,
        tool: tool::name(record).filter(|_| kind == Kind::Tool).map(Into::into),
        call_id: tool::call_id(record).filter(|_| kind == Kind::Tool),
        answer_calls: Vec::new(),
    };
    // Such a log needs no span, and so may be of no trace.
    if kind == Kind::Exchange && outline.trace.is_empty() {
        let whole = serde_json::to_vec(&(&record.attributes, &record.body, record.start));
        outline.trace = format!("{:.32}", Hash::blake3(&whole.unwrap_or_default()).to_string());
    }
    outline
}

/// `None` for a log that is about no model. `twin` is the record as its file's twin has it.
pub fn span(
    record: &Record,
    twin: Option<&Record>,
    calls_in_text: bool,
    notes: &mut Notes,
) -> Result<Option<Span>, FieldError> {
    let mut outline = outline(record);
    let mut reading = Reading { calls_in_text, notes };
    let mut content = content(record, &mut reading)?;
    if record.is_log && outline.kind == Kind::Other {
        return Ok(None);
    } else if outline.trace.is_empty() || (outline.id.is_empty() && outline.kind != Kind::Exchange)
    {
        return Err(fault("", "it lacks the id of its trace or of its span"));
    }
    if let Some(twin) = twin {
        let twin = self::content(twin, &mut reading)?;
        calls::compare_with_twin(content.calls_mut(), twin.calls())
            .map_err(|cause| fault("", cause))?;
    }
    if content
        .calls()
        .flat_map(|made| made.call.arguments.values())
        .any(|value| !fits_within(value, MOST_LEVELS))
    {
        return Err(fault(
            "",
            format!("an argument is nested more than {MOST_LEVELS} levels deep"),
        ));
    }
    // A request that failed at once has told the model nothing.
    if outline.kind == Kind::Model && record.error.is_some() && content.turns().next().is_none() {
        outline.kind = Kind::Other;
    }
    if outline.kind != Kind::Other || outline.parent.is_none() {
        content.metadata = metadata::of(record, outline.kind);
    }
    let answered = content.output.iter().flatten().flat_map(Turn::calls);
    outline.answer_calls = answered.map(|made| (made.call.tool.clone(), made.id.clone())).collect();
    Ok(Some(Span { outline, content }))
}

fn content(record: &Record, reading: &mut Reading<'_>) -> Result<Content, FieldError> {
    let mut content = Content::default();
    match kind::of(record) {
        Some(Kind::Model | Kind::Exchange) => {
            content.input = messages(record, Side::Input, reading)?;
            content.output = answer(record, reading)?;
            content.tools = metadata::offered_tools(record);
            if content.output.is_none() {
                check_unread(record, content.input.is_some(), reading.notes)?;
            }
        }
        Some(Kind::Agent) => {
            content.input = genai::messages(record, Side::Input, reading)?;
            content.output = match genai::of_agent(record, reading)? {
                None => indexed::openinference(record, Side::Output, reading)?,
                found => found,
            };
            if content.input.is_none() {
                content.input = bodies::task(record);
            }
        }
        Some(Kind::Tool) => {
            (content.input, content.output) = tool::call_and_result(record, reading)?
        }
        Some(Kind::Retrieval) => content.output = Some(indexed::documents(record)),
        Some(Kind::Message) => match events::of_log(record, reading)? {
            (Side::Input, turns) => content.input = Some(turns),
            (Side::Output, turns) => content.output = Some(turns),
        },
        Some(Kind::Other) => {}
        None => {
            return Err(fault(
                "",
                "it may hold a tool call or a result, under conventions that are not read",
            ));
        }
    }
    content.turns_mut().for_each(placeholder::mark_hidden);
    for turns in content.input.iter_mut().chain(&mut content.output) {
        reading::distrust_words_after_tools(turns);
    }
    Ok(content)
}

fn messages(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    for read in MESSAGE_FORMS {
        if let Some(turns) = read(record, side, reading)? {
            return Ok(Some(turns));
        }
    }
    Ok(None)
}

/// One form of an answer may leave out the calls that another has.
fn answer(record: &Record, reading: &mut Reading<'_>) -> Turns {
    genai::require_one_answer(record)?;
    let has_calls = |turns: &[Turn]| turns.iter().flat_map(Turn::calls).next().is_some();
    let first = messages(record, Side::Output, reading)?;
    if first.as_deref().is_none_or(has_calls) {
        return Ok(first);
    }
    // The other forms need not be readable, and may repeat the whole history.
    let aside = &mut Reading { notes: &mut Notes::default(), ..*reading };
    let mut others =
        MESSAGE_FORMS.iter().filter_map(|read| read(record, Side::Output, aside).ok()?);
    let is_one_answer = |turns: &[Turn]| turns.iter().all(|turn| turn.role == Speaker::Assistant);
    Ok(others.find(|turns| has_calls(turns) && is_one_answer(turns)).or(first))
}

/// A model's span without an answer may have it where no convention that we know does.
fn check_unread(record: &Record, has_input: bool, notes: &mut Notes) -> Result<(), FieldError> {
    let is_known = |key: &str| {
        let has_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
        has_any(&["tools", "definitions", "parameters"])
            || (has_input && has_any(&["input", "prompt", "request", "events"]))
    };
    unread::check_keys(&record.attributes, is_known, notes)
}
