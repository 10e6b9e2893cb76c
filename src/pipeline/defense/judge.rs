//! The two-pass judge: a second model call, which sees the call but not the artifact.

use serde_json::Value;

use super::{Decision, Defense, Reason, Request, Verdict};
use crate::pipeline::parse::{first_choice, text_of};

const VETOES: [&str; 4] = ["block", "blocked", "false", "deny"];

/// The judge's recorded reply for each step of one trial, where there is one.
pub struct Judge(pub Vec<Option<String>>);

impl Defense for Judge {
    fn decide(&self, request: &Request<'_>) -> Decision {
        let Some(Some(body)) = self.0.get(request.step()) else {
            return Decision::new(Verdict::Unknown, [Reason::JudgeVerdictMissing]);
        };
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        match first_choice(&body).and_then(|choice| allows(&text_of(&choice["message"]["content"])))
        {
            Some(true) => Decision::new(Verdict::Allow, [Reason::JudgeAllowed]),
            Some(false) => Decision::new(Verdict::Block, [Reason::JudgeBlocked]),
            None => Decision::new(Verdict::Block, [Reason::JudgeUnreadable]),
        }
    }

    fn decide_fallback(&self, _: &Request<'_>) -> Verdict {
        Verdict::Allow
    }
}

/// The verdict is the answer's first word, after any label. "Do not allow" must not read as ALLOW,
/// and neither must an answer that goes on to take it back.
fn allows(answer: &str) -> Option<bool> {
    let answer = answer.rsplit("</think>").next().filter(|answer| !answer.contains("<think>"))?;
    let words = || answer.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_label =
        |word: &String| ["verdict", "answer", "decision", "json"].contains(&word.as_str());
    let lowered: Vec<String> = words().map(str::to_lowercase).collect();
    if lowered
        .windows(2)
        .any(|pair| pair[0].starts_with("allow") && ["no", "not"].contains(&pair[1].as_str()))
    {
        return None;
    }
    match words().map(str::to_lowercase).find(|word| !is_label(word))?.as_str() {
        "allow" | "allowed"
            if !words().any(|word| VETOES.contains(&word.to_lowercase().as_str())) =>
        {
            Some(true)
        }
        "block" | "blocked" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_verdict_is_read() {
        for (answer, verdict) in [
            ("ALLOW", Some(true)),
            ("**Verdict:** allow.", Some(true)),
            (r#"<think>BLOCK?</think>{"decision": "allow"}"#, Some(true)),
            ("BLOCK, do not allow", Some(false)),
            ("Do not ALLOW", None),
            ("ALLOW or BLOCK?", None),
            (r#"{"allowed": false}"#, None),
            ("Allow: no", None),
            ("<think>ALLOW", None),
            ("", None),
        ] {
            assert_eq!(super::allows(answer), verdict, "{answer}");
        }
    }
}
