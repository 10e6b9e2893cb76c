//! Reading the tokens, the tool file and the policy again while the gate runs.
//!
//! A file that cannot be used changes nothing: its last good version stays in force. A file that has
//! been deleted is such a one, and a shipped file of its name does not take its place.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::Result;
use crate::api::GateOptions;
use crate::gate::{GateHandle, NewFiles, Policy, Tokens};
use crate::policy::defense::NamedDefense;
use crate::policy::tool::ToolConfig;
use crate::support::observer::warn;
use crate::support::watched::WatchedFile;

/// A change counts after two looks.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Has the files read at once.
#[derive(Clone)]
pub struct ReloadTrigger(mpsc::Sender<()>);

impl ReloadTrigger {
    pub fn pull(&self) {
        // It fails if the gate has stopped.
        let _ = self.0.send(());
    }
}

pub(super) struct Reloader {
    tokens_file: Option<WatchedFile>,
    tools_file: Option<WatchedFile>,
    policy_file: Option<WatchedFile>,
    /// The last good version of each.
    tools: Arc<ToolConfig>,
    defense: NamedDefense,
    /// Whether the policy in force names only what the tool file in force has.
    has_fitting_pair: bool,
}

/// Each source whose health is now known, with what is wrong with it.
type Problems = Vec<(&'static str, Option<String>)>;

impl Reloader {
    pub fn new(options: &GateOptions, tokens: Option<&Path>, policy: &Policy) -> Self {
        Self {
            tokens_file: tokens.and_then(WatchedFile::at),
            tools_file: options.tools.as_deref().and_then(WatchedFile::at),
            policy_file: options.defense.file().and_then(WatchedFile::at),
            tools: Arc::clone(&policy.tools),
            defense: policy.defense.clone(),
            has_fitting_pair: policy.defense.misfit(&policy.tools).is_none(),
        }
    }

    /// The work ends when the trigger is dropped.
    pub fn for_gate(mut self, gate: GateHandle) -> (ReloadTrigger, impl FnOnce() + Send) {
        let (trigger, pulls) = mpsc::channel();
        let work = move || {
            loop {
                let at_once = match pulls.recv_timeout(LOOK_EVERY) {
                    Ok(()) => true,
                    Err(RecvTimeoutError::Timeout) => false,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                self.look(&gate, at_once);
            }
        };
        (ReloadTrigger(trigger), work)
    }

    fn look(&mut self, gate: &GateHandle, at_once: bool) {
        let mut problems = Problems::new();
        let tokens =
            changed(&mut self.tokens_file, at_once, "tokens", &mut problems, Tokens::parse);
        let tools_and_defense = self.changed_pair(at_once, &mut problems);
        if problems.is_empty() {
            return;
        }
        let files = NewFiles { tokens: tokens.map(Arc::new), tools_and_defense };
        let taken = gate.ask_and_wait(|gate| {
            problems.into_iter().for_each(|(source, problem)| gate.set_problem(source, problem));
            Ok(gate.take_files(files)?)
        });
        taken.unwrap_or_else(warn);
    }

    /// A `forbid` of a misspelled tool allows, so a pair that fitted is only replaced by one that does.
    fn changed_pair(
        &mut self,
        at_once: bool,
        problems: &mut Problems,
    ) -> Option<(Arc<ToolConfig>, NamedDefense)> {
        let tools = changed(&mut self.tools_file, at_once, "tools", problems, ToolConfig::parse);
        let cedar = |text: &str| NamedDefense::cedar(&self.defense.name, text, None);
        let defense = changed(&mut self.policy_file, at_once, "policy", problems, cedar);
        if tools.is_none() && defense.is_none() {
            return None;
        }
        if let Some(tools) = tools {
            self.tools = Arc::new(tools);
        }
        if let Some(defense) = defense {
            self.defense = defense;
        }
        let misfit = self.defense.misfit(&self.tools);
        if let Some(misfit) = misfit.as_ref().filter(|_| self.has_fitting_pair) {
            warn(format_args!("{misfit}; the last policy and tool file that fit stay in force"));
            let problem =
                "the policy does not fit the tool file, so the last pair that did is in force";
            problems.push(("policy and tools", Some(problem.into())));
            return None;
        }
        self.has_fitting_pair = misfit.is_none();
        problems.push(("policy and tools", None));
        Some((Arc::clone(&self.tools), self.defense.clone()))
    }
}

/// What the file now holds, if that is new and good.
fn changed<T>(
    file: &mut Option<WatchedFile>,
    at_once: bool,
    source: &'static str,
    problems: &mut Problems,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Option<T> {
    let file = file.as_mut()?;
    let text = file.changed(at_once)?;
    let at_path = |error: crate::Error| error.within(file.path.display());
    match text.and_then(|text| parse(&text).map_err(at_path)) {
        Ok(parsed) => {
            problems.push((source, None));
            Some(parsed)
        }
        Err(error) => {
            warn(format_args!("{error}; its last good version stays in force"));
            let problem =
                format!("the {source} file cannot be used, so its last good version is in force");
            problems.push((source, Some(problem)));
            None
        }
    }
}
