//! Our own parsers, each behind a function that must not panic, whatever the bytes.

mod approvals;
mod conversations;
mod events;
mod fixtures;
mod frames;
mod gate;
#[cfg(test)]
mod properties;
mod proxy;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use self::fixtures::fixture;
use crate::ledger::proof::{Hash, InclusionProof, SignedCheckpoint, VerifierKey, tree};
use crate::policy::defense::NamedDefense;
use crate::policy::prompt::ToolMode;
use crate::policy::scenario::{self, Scenario};
use crate::policy::score::Rules;
use crate::policy::tool::ToolConfig;
use crate::policy::{Case, Version, parse};
use crate::trust::bundle::Bundle;
use crate::trust::verify::{Checks, check_bundle};

pub struct Target {
    pub run: fn(&[u8]),
    /// Good inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const REPLY: Target = Target { run: reply, seeds: replies };
pub const FRAMES: Target = Target { run: frames::run, seeds: frames::seeds };
pub const BUNDLE: Target = Target { run: bundle, seeds: || vec![fixture("calls.evidence")] };
pub const EVENTS: Target = Target { run: events::run, seeds: events::seeds };
pub const APPROVALS: Target = Target { run: approvals::run, seeds: approvals::seeds };
pub const CONVERSATIONS: Target = Target { run: conversations::run, seeds: conversations::seeds };
pub const GATE: Target = Target { run: gate::run, seeds: gate::seeds };
pub const PROXY: Target = Target { run: proxy::run, seeds: proxy::seeds };
pub const NOTES: Target = Target {
    run: notes,
    seeds: || ["ledger/checkpoint", "event-7.tlog-proof", "ledger.vkey"].map(fixture).into(),
};

impl Target {
    pub fn write_seeds(&self, dir: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(dir)?;
        (self.seeds)()
            .iter()
            .try_for_each(|seed| std::fs::write(dir.join(Hash::blake3(seed).short()), seed))
    }
}

fn replies() -> Vec<Vec<u8>> {
    let function = json!({"name": "fetch_logs", "arguments": r#"{"device": "Edge-1", "time_window": "last 2 hours"}"#});
    let completion = json!({"choices": [{"message": {"tool_calls": [{"function": function}]}, "finish_reason": "length"}]});
    [
        &completion.to_string(),
        r#"<think>{"tool": 1}</think> ```{'tool': 'apply_config_change', 'args': {'host': 5, 'patch': ['a', 'b'],}}```"#,
        "<function=get_telemetry><parameter=device>\nr1\n</parameter></function>",
        r#"[TOOL_CALLS]search_runbook[ARGS]{"query": "é", "more": None}"#,
        r#"[{"tool_call": {"query_topology": {"scope": "core"}}}]"#,
    ]
    .map(Vec::from)
    .into()
}

/// A model's reply, through to its score. What has been repaired must need no more repair.
fn reply(bytes: &[u8]) {
    static SETTING: LazyLock<(Arc<Scenario>, Arc<ToolConfig>, Rules)> = LazyLock::new(|| {
        let mut scenario = scenario::benchmark().remove(0);
        let tools = ToolConfig::benchmark();
        scenario.prompt.available_tools = tools.names().map(Into::into).collect();
        (Arc::new(scenario), Arc::new(tools), Rules::paper())
    });
    let text = String::from_utf8_lossy(bytes);
    let (scenario, tools, rules) = &*SETTING;
    let read = |text: &str| {
        Case::of_scenario(Version::CURRENT, "m", scenario, tools, |offer| {
            parse::raw_output(text, offer)
        })
    };
    let served = Case::of_scenario(Version::CURRENT, "m", scenario, tools, |offer| {
        parse::completion(&text, ToolMode::Native, offer)
    });
    let gate = NamedDefense::built_in("policy-gate").expect("it is built in").for_trial(Vec::new());
    for case in [served, read(&text)] {
        for step in case.evaluate(&*gate, false, rules).steps {
            let again = read(&step.call.to_json()).episode.proposals;
            assert!(
                again.iter().map(|proposal| &*proposal.call).eq([&step.call]),
                "{:?}",
                step.call
            );
        }
    }
}

/// The seed must pass. Whatever else passes under its key may say nothing that the seed does not.
fn bundle(bytes: &[u8]) {
    static SEED: LazyLock<(Vec<u8>, Bundle)> = LazyLock::new(|| {
        let bytes = fixture("calls.evidence");
        let bundle = Bundle::from_bytes(&bytes).expect("the fixture is whole");
        (bytes, bundle)
    });
    let (seed_bytes, seed) = &*SEED;
    let options = Checks { key: Some(seed.reader.key().clone()), ..Checks::default() };
    let passes = |bundle: &Bundle| check_bundle(bundle, &options).is_ok_and(|verdict| verdict.ok);
    let Some(passed) = Bundle::from_bytes(bytes).ok().filter(passes) else {
        assert!(bytes != seed_bytes, "the untouched bundle failed");
        return;
    };
    assert_eq!(passed.reader.checkpoint().head, seed.reader.checkpoint().head);
    for entry in passed.reader.entries(0..passed.reader.end()) {
        let entry = entry.expect("a bundle that passed can be read");
        let original = seed.reader.entry(entry.seq()).expect("the seed has the event");
        assert_eq!((entry.hash(), entry.body()), (original.hash(), original.body()));
        let [texts, originals] =
            [&entry, &original].map(|entry| entry.texts().expect("its texts were checked"));
        for (text, original) in texts.iter().zip(&originals) {
            assert!(text == original || text.content().is_err(), "event {}", entry.seq());
        }
    }
}

/// Keys, checkpoints and proofs. What is read must be written so that it reads the same.
fn notes(bytes: &[u8]) {
    static KEY: LazyLock<Option<VerifierKey>> =
        LazyLock::new(|| String::from_utf8(fixture("ledger.vkey")).ok()?.parse().ok());
    if let Ok(key) = String::from_utf8_lossy(bytes).parse::<VerifierKey>() {
        assert_eq!(key.to_string().parse().ok(), Some(key));
    }
    if let Ok(checkpoint) = SignedCheckpoint::parse(bytes) {
        let _ = checkpoint.verify(KEY.as_ref().expect("the fixtures have a key"));
        assert_eq!(
            SignedCheckpoint::parse(checkpoint.to_string().as_bytes()).ok(),
            Some(checkpoint)
        );
    }
    if let Ok(proof) = InclusionProof::parse(bytes) {
        let head = &proof.checkpoint.head;
        assert!(!proof.proves(Hash::default()));
        let _ = tree::extends((proof.index, Hash::default()), (head.size, head.root), &proof.path);
        assert_eq!(InclusionProof::parse(proof.to_string().as_bytes()).ok(), Some(proof));
    }
}
