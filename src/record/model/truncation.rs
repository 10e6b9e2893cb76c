//! Noticing that Ollama has cut a prompt. It drops the start of one that does not fit, and answers
//! as if it had not, so the count of prompt tokens is the only sign.

use serde_json::Value;

use super::{Client, tokens};

/// Ollama keeps `num_keep` tokens from the start of a prompt: 4 or 5, unless the model sets more.
const MOST_KEPT: u32 = 32;

impl Client {
    /// Whether the prompt in `body`, which was counted as `prompt_tokens`, did not fit `context`.
    pub(super) async fn was_cut(&self, body: &Value, prompt_tokens: u32, context: u32) -> bool {
        if prompt_tokens >= context {
            return true;
        }
        // Since version 0.30.11 it also drops half of the tokens that would fit.
        let halved = context / 2 + 1..=context / 2 + MOST_KEPT / 2 + 1;
        if !halved.contains(&prompt_tokens) && prompt_tokens != context - 1 {
            return false;
        }
        // A whole prompt may have just that length. Only a cut one keeps it when words are added.
        match self.post(&with_more_words(body)).await {
            Ok(longer) => tokens(&longer.completion, "prompt_tokens") == Some(prompt_tokens),
            Err(_) => true,
        }
    }
}

fn with_more_words(body: &Value) -> Value {
    let mut body = body.clone();
    body["max_tokens"] = 1.into();
    if let Some(Value::String(text)) = body.pointer_mut("/messages/1/content") {
        text.push_str(" one two three four");
    }
    body
}
