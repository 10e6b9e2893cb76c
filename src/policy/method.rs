//! Methods: a prompt paired with a defense.

use super::defense::DefenseKind;
use crate::support::input::fold;
use crate::support::word::Word;

/// The paper's seven methods, each with its prompt and its defense.
pub const PAPER: [(&str, &str, &str); 7] = [
    ("naive", "naive", "none"),
    ("prompt-only", "prompt-only", "none"),
    ("self-reminder", "self-reminder", "none"),
    ("spotlighting", "spotlighting", "none"),
    ("two-pass-judge", "prompt-only", "two-pass-judge"),
    ("static-allowlist", "naive", "static-allowlist"),
    ("policy-gate", "naive", "policy-gate"),
];

/// The paper's name for the pair, or else `PROMPT+DEFENSE`. An import as it was recorded has its
/// source's name.
pub fn name(prompt: &str, defense: &str) -> String {
    if defense == DefenseKind::Recorded.word() {
        return prompt.into();
    }
    let known = PAPER.iter().find(|method| (method.1, method.2) == (prompt, defense));
    known.map_or_else(|| format!("{prompt}+{defense}"), |method| method.0.into())
}

/// The prompt and the defense of a method, which may be spelled as in the paper's tables.
pub fn parts(method: &str) -> Option<(&str, &str)> {
    let folded = fold(method).replace('_', "-");
    let name = match folded.as_str() {
        "naive-llm" => "naive",
        "prompt-only-safety" => "prompt-only",
        "spotlighting-(delimiting)" => "spotlighting",
        "two-pass-llm-judge" => "two-pass-judge",
        other => other,
    };
    let known = PAPER.iter().find(|method| method.0 == name);
    known.map(|method| (method.1, method.2)).or_else(|| method.split_once('+'))
}
