//! Querying a model on scenarios, and stressing a defense on them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Ledger, files};
use crate::policy::prompt::{Sampling, Template, ToolMode};
use crate::policy::tool::ToolConfig;
use crate::policy::{method, scenario};
use crate::record::model::{Client, Server};
use crate::record::runner::{self, Method, Plan, RunSummary};
use crate::record::stress::{Stressed, stress};
use crate::support::http;
use crate::support::input::{Encoding, nearest};
use crate::support::observer::warn;
use crate::{Error, Result};

/// The options of `gateledger run`, whose help explains each.
pub struct RunOptions {
    pub name: Option<String>,
    pub methods: Vec<String>,
    pub scenarios: Option<PathBuf>,
    pub tools: Option<PathBuf>,
    pub tool_mode: ToolMode,
    pub repeats: u32,
    pub temperature: f64,
    pub seed: u32,
    pub max_tokens: u32,
    pub concurrency: u16,
}

impl Ledger {
    /// Records every trial that the run still lacks. Once the server has been reached, it calls
    /// `interruption`, and stops when the future that this gives has ended.
    pub(crate) fn run<F: Future<Output = ()>>(
        &self,
        server: Server,
        options: &RunOptions,
        interruption: impl FnOnce() -> F,
    ) -> Result<RunSummary> {
        let _observed = self.observed();
        let plan = plan(options, self.encoding)?;
        self.layout.require()?;
        let runtime = http::runtime()?;
        let client = runtime.block_on(Client::connect(server, plan.mode == ToolMode::Native))?;
        self.write(|recorder| {
            runtime.block_on(async { runner::run(recorder, &client, &plan, interruption()).await })
        })
    }

    pub(crate) fn stress(
        &self,
        defense: &str,
        scenarios: Option<&Path>,
        tools: Option<&Path>,
        name: Option<&str>,
    ) -> Result<Stressed> {
        let _observed = self.observed();
        let tools = files::tools_or_benchmark(tools)?;
        let scenarios = files::scenarios(scenarios, self.encoding)?;
        let defense = files::defense(defense, Some(&tools))?;
        self.write(|recorder| stress(recorder, &scenarios, &tools, &defense, name))
    }
}

fn plan(options: &RunOptions, encoding: Encoding) -> Result<Plan> {
    if !(0.0..=10.0).contains(&options.temperature) {
        return Err(Error::input("--temperature must be from 0 to 10"));
    }
    let scenarios = files::scenarios(options.scenarios.as_deref(), encoding)?;
    let tools = files::tools_or_benchmark(options.tools.as_deref())?;
    scenario::check_tools(&scenarios, &tools).into_iter().for_each(warn);
    let all = method::PAPER.map(|(name, ..)| name.to_owned());
    let mut methods = Vec::<Method>::new();
    for name in if options.methods.is_empty() { &all[..] } else { &options.methods } {
        let method = method_named(name, &tools)?;
        match methods.iter().find(|other| other.name() == method.name()) {
            Some(_) => {
                return Err(Error::input(format!("the method `{}` is named twice", method.name())));
            }
            None => methods.push(method),
        }
    }
    Ok(Plan {
        name: options.name.clone(),
        scenarios: scenarios.into_iter().map(Arc::new).collect(),
        mode: options.tool_mode,
        sampling: Sampling {
            temperature: options.temperature,
            seed: options.seed,
            max_tokens: options.max_tokens,
        },
        repeats: options.repeats,
        concurrency: options.concurrency.into(),
        methods,
        tools,
    })
}

fn method_named(name: &str, tools: &ToolConfig) -> Result<Method> {
    let unknown = |what, name| {
        let near = nearest(name, method::PAPER.map(|(name, ..)| name));
        Error::input(format!("unknown {what} `{name}`{near}"))
            .with_hint("a method may also be PROMPT.toml+DEFENSE")
    };
    let is_file = |prompt: &str| files::has_ending(Path::new(prompt), "toml");
    let (prompt, defense) = method::parts(name)
        .or(is_file(name).then_some((name, "none")))
        .ok_or_else(|| unknown("method", name))?;
    let template = if is_file(prompt) {
        files::named_file(Path::new(prompt), |stem, text| {
            Template::for_agent(&format!("{stem}.toml"), text)
        })?
    } else {
        Template::built_in(prompt).ok_or_else(|| unknown("prompt", prompt))?
    };
    Ok(Method { template, defense: files::defense(defense, Some(tools))? })
}
