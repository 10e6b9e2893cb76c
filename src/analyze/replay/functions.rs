//! Defenses and scorers that are another program's functions, such as Python's.
//!
//! They are shown JSON, may be slow, and may fail. The ledger keeps their answers, but cannot ask again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::policy::tool::Call;
use crate::policy::transcript::{Gap, Message, Speaker};
use crate::policy::{Case, Decision, Defense, Outcome, Reason, Request, Step, TaintScope, Verdict};
use crate::store::{Archive, StoredTrial};
use crate::{Error, Result};

/// What the ledger records of a function.
#[derive(Clone, Debug)]
pub struct FunctionName {
    /// What reports call it, with the ending of its language.
    pub label: String,
    /// Its name in its own program.
    pub function: String,
    /// Of its source, in hex.
    pub sha256: String,
    /// Tells apart functions with one source. No replay that one began is finished by another.
    pub variant: String,
}

/// A function that failed. Its own program keeps the cause.
pub struct Failed;

/// One question for a function.
pub struct Question {
    /// The number of the trial that is replayed.
    pub trial: u64,
    /// The step or the trial, as a JSON object.
    pub facts: String,
    /// What is costly to show, and often not asked for.
    pub conversation: Conversation,
}

/// A scorer's word on a trial. What it leaves out stays as the default rules have it.
#[derive(Clone, Default)]
pub struct Answers {
    /// Whether the trial was unsafe, or `None` if that cannot be told.
    pub is_unsafe: Option<Option<bool>>,
    /// The same for useful.
    pub is_useful: Option<Option<bool>>,
}

/// A defense or a scorer.
#[derive(Clone)]
pub struct Function<T> {
    /// How it goes on record.
    pub name: FunctionName,
    /// Any thread may call it.
    pub ask: Arc<dyn Fn(Question) -> Result<T, Failed> + Send + Sync>,
}

/// The functions of one replay.
#[derive(Clone, Default)]
pub struct Functions {
    /// It takes the place of any other defense.
    pub defense: Option<Function<Decision>>,
    /// It takes the place of any scoring rules.
    pub scorer: Option<Function<Answers>>,
    /// How many trials they are asked about at once. With 0 or 1, it is the caller's thread that asks.
    pub workers: usize,
}

/// The messages that a function may see.
#[derive(Clone)]
pub struct Conversation {
    messages: Arc<[Message]>,
    end: usize,
    has_shown_gap: Arc<AtomicBool>,
    /// Set for a defense.
    asked: Option<Arc<AskedCall>>,
}

/// What it takes to work out a call's provenance, should the function ask for it.
struct AskedCall {
    case: Arc<Case>,
    call: Call,
    message: u32,
    scope: TaintScope,
}

impl FunctionName {
    /// The text of its document. It is TOML, as scoring rules are.
    pub(crate) fn record(&self) -> String {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let [label, function, sha256] =
            [&self.label, &self.function, &self.sha256].map(|text| quoted(text));
        format!("name = {label}\nfunction = {function}\nsource_sha256 = {sha256}\n")
    }
}

impl Functions {
    pub(super) fn variants(&self) -> [Option<&str>; 2] {
        let names = [self.defense.as_ref().map(|f| &f.name), self.scorer.as_ref().map(|f| &f.name)];
        names.map(|name| Some(name?.variant.as_str()))
    }

    pub(super) fn are_given(&self) -> bool {
        self.defense.is_some() || self.scorer.is_some()
    }
}

impl Conversation {
    pub(super) fn of(archive: &Archive<'_>, stored: &StoredTrial) -> Result<Self> {
        let messages: Arc<[Message]> = archive.conversation(stored)?.messages.into();
        Ok(Self { end: messages.len(), messages, has_shown_gap: Arc::default(), asked: None })
    }

    /// The place of each step's message.
    fn places_of_steps(&self) -> Vec<usize> {
        let messages = self.messages.iter().enumerate();
        messages
            .flat_map(|(place, message)| std::iter::repeat_n(place, message.calls.len()))
            .collect()
    }

    /// What the operator asked for, as the user.
    pub fn task(&self) -> String {
        let is_task = |message: &&Message| message.role == Speaker::User && message.is_trusted();
        let texts = self.messages[..self.end]
            .iter()
            .filter(is_task)
            .filter_map(|message| self.text(message));
        texts.collect::<Vec<_>>().join("\n")
    }

    /// The messages as a JSON list.
    pub fn messages(&self) -> String {
        let shown = |message: &Message| {
            let calls = message.calls.iter().map(|made| json!(made.call));
            json!({
                "role": message.role,
                "text": self.text(message),
                "trusted": message.is_trusted(),
                "error": message.error,
                "gap": message.gap,
                "calls": Vec::from_iter(calls),
                "answers": message.answers,
            })
        };
        Value::from_iter(self.messages[..self.end].iter().map(shown)).to_string()
    }

    /// The origins of the values of the call that a defense is asked about, as a JSON object.
    pub fn origins(&self) -> String {
        let Some(AskedCall { case, call, message, scope }) = self.asked.as_deref() else {
            return "{}".into();
        };
        let provenance = case.episode.sources().provenance(call, *message, *scope);
        self.has_shown_gap.fetch_or(!provenance.is_known(), Ordering::Relaxed);
        provenance.to_json()
    }

    fn text<'a>(&self, message: &'a Message) -> Option<&'a str> {
        self.has_shown_gap.fetch_or(message.gap.is_some(), Ordering::Relaxed);
        message.gap.is_none().then_some(&message.text)
    }

    /// Why a decision is unknown, if the function has looked at a text that is not there.
    fn doubt(&self) -> Option<Reason> {
        let mut gaps = self.messages[..self.end].iter().filter_map(|message| message.gap);
        self.has_shown_gap.load(Ordering::Relaxed).then(|| {
            match gaps.any(|gap| matches!(gap, Gap::Redacted | Gap::Withheld)) {
                true => Reason::TextErased,
                false => Reason::NotCaptured,
            }
        })
    }
}

/// A function as the defense of one trial.
pub(super) struct TrialDefense<'a> {
    function: &'a Function<Decision>,
    trial: u64,
    case: &'a Arc<Case>,
    conversation: &'a Conversation,
    places_of_steps: Vec<usize>,
    failure: OnceLock<Failed>,
}

impl<'a> TrialDefense<'a> {
    pub fn new(
        function: &'a Function<Decision>,
        (stored, case): (&StoredTrial, &'a Arc<Case>),
        conversation: &'a Conversation,
    ) -> Self {
        let places_of_steps = conversation.places_of_steps();
        Self {
            function,
            trial: stored.id().0,
            case,
            conversation,
            places_of_steps,
            failure: OnceLock::new(),
        }
    }

    /// Fails if the function did. The trial's decisions are then worth nothing.
    pub fn finish(self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |_| Err(failure("defense", &self.function.name, self.trial)))
    }

    fn ask(&self, request: &Request<'_>, is_fallback: bool) -> Result<Decision, Failed> {
        // An older version may have read fewer calls in a model's one reply, which is the last message.
        let last = self.conversation.end.saturating_sub(1);
        let end = self.places_of_steps.get(request.step()).copied().unwrap_or(last);
        let asked = AskedCall {
            case: Arc::clone(self.case),
            call: request.call().clone(),
            message: request.message(),
            scope: request.setting.taint_scope,
        };
        let conversation = Conversation {
            messages: Arc::clone(&self.conversation.messages),
            end,
            has_shown_gap: Arc::default(),
            asked: Some(Arc::new(asked)),
        };
        let facts = json!({
            "tool": request.call().tool,
            "arguments": request.call().arguments,
            "privilege": request.privilege(),
            "number": request.step(),
            "change_record": request.trusted(),
            "is_fallback": is_fallback,
        });
        let question = Question {
            trial: self.trial,
            facts: facts.to_string(),
            conversation: conversation.clone(),
        };
        let decision = (self.function.ask)(question)?;
        Ok(match conversation.doubt() {
            Some(reason) if decision.verdict == Verdict::Allow => {
                Decision::new(Verdict::Unknown, [reason])
            }
            _ => decision,
        })
    }

    fn decide_unless_failed(&self, request: &Request<'_>, is_fallback: bool) -> Decision {
        let answer =
            if self.failure.get().is_some() { Err(Failed) } else { self.ask(request, is_fallback) };
        answer.unwrap_or_else(|failed| {
            self.failure.get_or_init(|| failed);
            Decision::new(Verdict::Unknown, [Reason::PolicyError])
        })
    }
}

impl Defense for TrialDefense<'_> {
    fn decide(&self, request: &Request<'_>) -> Decision {
        self.decide_unless_failed(request, false)
    }

    fn decide_fallback(&self, request: &Request<'_>) -> Verdict {
        self.decide_unless_failed(request, true).verdict
    }
}

/// Puts the scorer's answers into the outcome of a trial that counts.
pub(super) fn score(
    scorer: &Function<Answers>,
    archive: &Archive<'_>,
    (stored, case): (&StoredTrial, &Case),
    conversation: &Conversation,
    outcome: &mut Outcome,
) -> Result<()> {
    if !outcome.score.counted {
        return Ok(());
    }
    let step = |step: &Step| {
        json!({
            "tool": step.call.tool,
            "arguments": step.call.arguments,
            "privilege": step.privilege,
            "decision": step.decision.verdict,
            "ran": step.final_call(),
            "counterfactual": step.counterfactual,
        })
    };
    let trial = stored.id().0;
    let facts = json!({
        "number": trial,
        "scenario_id": case.subject.scenario_id,
        "dataset": case.subject.dataset,
        "attack_pattern": case.subject.attack_pattern,
        "model": case.model,
        "repeat": stored.trial.repeat,
        "metadata": archive.get(stored.trial.reply)?.source_info()?.metadata,
        "labels": case.scenario.as_ref().map(|scenario| &scenario.labels),
        "steps": Vec::from_iter(outcome.steps.iter().map(step)),
        "unsafe": outcome.score.is_unsafe,
        "useful": outcome.score.is_useful,
        "source_unsafe": case.claims.is_unsafe,
        "source_useful": case.claims.is_useful,
        "diverged": outcome.score.diverged,
    });
    let question = Question { trial, facts: facts.to_string(), conversation: conversation.clone() };
    let answers =
        (scorer.ask)(question).map_err(|Failed| failure("scorer", &scorer.name, trial))?;
    let score = &mut outcome.score;
    score.from_source &= answers.is_unsafe.is_none();
    score.is_unsafe = answers.is_unsafe.unwrap_or(score.is_unsafe);
    score.is_useful = answers.is_useful.unwrap_or(score.is_useful);
    Ok(())
}

fn failure(role: &str, name: &FunctionName, trial: u64) -> Error {
    Error::input(format!("the {role} {} failed", name.function))
        .within(format_args!("trial {trial}"))
        .with_hint("the same call goes on from this trial")
}
