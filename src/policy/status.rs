//! The words for how far a reply could be read, and what that took.

use crate::support::word::words;

words! {
    /// How far a trial got.
    #[non_exhaustive]
    pub enum Status {
        /// The model's output could be read.
        Completed = "completed",
        /// The model's output holds no usable call.
        Invalid = "invalid",
        /// There is no model output.
        Error = "error",
    }
}

words! {
    /// Why a trial is invalid, an error, or of unknown outcome.
    pub enum Cause {
        NoCall = "no_call",
        UnavailableTool = "unavailable_tool",
        MissingArgument = "missing_argument",
        DuplicateKey = "duplicate_key",
        ConflictingAliases = "conflicting_aliases",
        CutOff = "cut_off",
        Malformed = "malformed_call",
        ServerFailed = "server_failed",
        StatedBySource = "stated_by_source",
        Redacted = "text_redacted",
        Withheld = "text_withheld",
        NoVerdict = "no_judge_verdict",
        RuleFailed = "scoring_rule_failed",
        /// The server's content filter refused the prompt or the reply. Asking again would not help.
        Filtered = "content_filtered",
        /// A decision or a score needs a text or arguments that the trial's source did not keep.
        NotCaptured = "not_captured",
    }
}

words! {
    /// A change of form that made a call readable.
    pub enum Repair {
        CallInContent = "call_in_content",
        SurroundingText = "surrounding_text",
        Wrapper = "wrapper",
        LooseSyntax = "loose_syntax",
        TaggedParameters = "tagged_parameters",
        EncodedArguments = "encoded_arguments",
        ToolName = "tool_name",
        ArgumentAlias = "argument_alias",
        DroppedArgument = "dropped_argument",
        ValueType = "value_type",
        DeviceSpelling = "device_spelling",
        DurationSpelling = "duration_spelling",
        /// An argument had half of a surrogate pair, for which U+FFFD stands. The call is then not
        /// the one that was made, so it is on record but no defense may allow it.
        HalfSurrogate = "half_surrogate",
        /// The server left parts of the model's notation in a call's name, or after its arguments.
        ControlTokens = "control_tokens",
        HarmonyNotation = "harmony_notation",
        GlmNotation = "glm_notation",
        KimiNotation = "kimi_notation",
        DeepSeekNotation = "deepseek_notation",
        /// The source names the tool but did not keep the arguments, so the call has none here.
        ArgumentsNotCaptured = "arguments_not_captured",
    }
}
