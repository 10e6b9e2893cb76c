mod kind;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use self::kind::FileKind;
use super::{Context, Exit, options};
use crate::policy::approval::{APPROVED, Approvals, Mapping};
use crate::policy::prompt::Template;
use crate::policy::scenario;
use crate::policy::tool::ToolConfig;
use crate::record::import::{Format, Import, Settings};
use crate::support::input::{self, Encoding, Zone};
use crate::support::plural::counted;
use crate::support::progress::warn;
use crate::trust::signed_bundles::SignedBundles;
use crate::{Error, Result};

/// Check approvals, result records, scenarios, and tool, policy, scoring, prompt and mapping files
#[derive(clap::Args)]
#[command(
    after_help = "Examples: gateledger check my-policy.cedar --tools my-tools.json\n          \
    gateledger check changes.json --mapping policies/servicenow.toml"
)]
pub struct Args {
    /// Files, or folders of scenarios
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The tools that the files may name [default: a tool file among FILE]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The mapping to read approvals with [default: a mapping among FILE]
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// The zone of the approvals' times that state none, such as UTC or Europe/Berlin
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// The scenarios that result records name [default: the 130 embedded ones]
    #[arg(long, value_name = "PATH")]
    scenarios: Option<PathBuf>,
}

/// What the files are held against.
struct Checker {
    tools: Option<Arc<ToolConfig>>,
    mapping: Mapping,
    expects_approvals: bool,
    scenarios: Option<PathBuf>,
    encoding: Encoding,
}

/// What was found in one file.
#[derive(Default)]
struct Findings {
    /// What it holds, in words, if it could be read.
    holds: Option<String>,
    errors: Vec<Error>,
    /// For approvals.
    bad_rows: Option<usize>,
    warnings: Vec<String>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let checker = Checker::new(&args, context.encoding)?;
    let mut files = Vec::new();
    for path in &args.paths {
        let mut findings = Findings::default();
        match checker.check(path, &mut findings) {
            Ok(holds) => findings.holds = Some(holds),
            Err(error) => findings.errors.push(error),
        }
        files.push((path, findings));
    }
    let ok = files.iter().all(|(_, findings)| findings.errors.is_empty());
    let values: Vec<_> = files.iter().map(|(path, findings)| findings.to_json(path)).collect();
    context.out.value(&json!({"ok": ok, "files": values}));
    for (path, findings) in files {
        findings.warnings.iter().for_each(warn);
        if let Some(holds) = findings.holds {
            context.out.line(format_args!("{}: {holds}", path.display()));
        }
        findings.errors.iter().for_each(|error| context.out.error(error));
    }
    Ok(if ok { Exit::Done } else { Exit::CouldNot })
}

impl Findings {
    fn to_json(&self, path: &Path) -> Value {
        let errors: Vec<_> = self.errors.iter().map(Error::to_string).collect();
        json!({
            "path": path.to_string_lossy(),
            "ok": errors.is_empty(),
            "holds": self.holds,
            "error": errors.first(),
            "errors": errors,
            "bad_rows": self.bad_rows,
            "warnings": self.warnings,
        })
    }
}

impl Checker {
    fn new(args: &Args, encoding: Encoding) -> Result<Self> {
        // One of these that is broken is passed over here, and reported in its turn.
        let among_the_files = |kind| {
            let is_of_kind = move |path: &&PathBuf| {
                FileKind::of(path, &Mapping::default(), false).is_ok_and(|found| found == kind)
            };
            args.paths.iter().filter(is_of_kind)
        };
        let tools = match &args.tools {
            Some(path) => Some(ToolConfig::read(path)?),
            None => among_the_files(FileKind::Tools).find_map(|path| ToolConfig::read(path).ok()),
        };
        let is_usable = |path: &&PathBuf| options::mapping(Some(path), None, encoding).is_ok();
        let mapping = args.mapping.as_ref();
        let mapping = mapping.or_else(|| among_the_files(FileKind::Mapping).find(is_usable));
        Ok(Self {
            tools: tools.map(Arc::new),
            mapping: options::mapping(mapping.map(PathBuf::as_path), args.zone, encoding)?,
            expects_approvals: args.mapping.is_some() || args.zone.is_some(),
            scenarios: args.scenarios.clone(),
            encoding,
        })
    }

    /// What the file holds, in words.
    fn check(&self, path: &Path, findings: &mut Findings) -> Result<String> {
        match FileKind::of(path, &self.mapping, self.expects_approvals)? {
            FileKind::Policy => {
                options::defense(&path.to_string_lossy(), self.tools.as_deref())?;
                Ok(format!("a policy{}", self.unless_there_are_tools()))
            }
            FileKind::Prompt => {
                options::named_file(path, Template::for_agent)?;
                Ok("a prompt".into())
            }
            FileKind::Mapping => {
                options::mapping(Some(path), None, self.encoding)?;
                Ok("a mapping of approvals".into())
            }
            FileKind::Rules => Ok(format!("the scoring rules `{}`", options::rules(path)?.name)),
            FileKind::Tools => {
                let config = ToolConfig::read(path)?;
                let tools = counted(config.tools.len() as u64, "tool");
                Ok(format!("{tools}, with the hash {}", config.hash))
            }
            FileKind::Scenarios => {
                let scenarios = scenario::read(path, self.encoding)?;
                let tools = self.tools.clone().unwrap_or_else(|| Arc::new(ToolConfig::benchmark()));
                findings.warnings = scenario::check_tools(&scenarios, &tools);
                Ok(counted(scenarios.len() as u64, "scenario"))
            }
            FileKind::Records => self.check_records(path),
            FileKind::Approvals => self.check_approvals(path, findings),
        }
    }

    fn check_approvals(&self, path: &Path, findings: &mut Findings) -> Result<String> {
        let approvals = Approvals::parse(input::read_bytes(path)?, &self.mapping)
            .map_err(|error| error.within(path.display()))?;
        for message in approvals.bad_rows.messages(usize::MAX) {
            findings.errors.push(Error::input(message).within(path.display()));
        }
        for warning in approvals.warnings(self.tools.as_deref()) {
            findings.warnings.push(format!("{}: {warning}", path.display()));
        }
        let bad = approvals.bad_rows.count;
        findings.bad_rows = Some(bad);
        let approved = approvals.rows.iter().filter(|row| row.status == APPROVED).count();
        let others = approvals.rows.len() - approved;
        Ok(format!(
            "approvals: {approved} approved, {others} not approved, {bad} bad{}",
            self.unless_there_are_tools()
        ))
    }

    fn check_records(&self, path: &Path) -> Result<String> {
        let scenarios = match &self.scenarios {
            Some(scenarios) => scenario::read(scenarios, self.encoding)?,
            None => scenario::benchmark(),
        };
        let mut settings = Settings::new(scenarios, self.tools.clone(), None, None);
        settings.encoding = self.encoding;
        let import = Import {
            paths: vec![path.into()],
            format: Some(Format::Records),
            name: None,
            keep_going: false,
            settings,
        };
        import.check(&SignedBundles::default())?;
        Ok("result records".into())
    }

    fn unless_there_are_tools(&self) -> &'static str {
        match self.tools {
            Some(_) => "",
            None => " (its tools and arguments were not checked, for want of --tools)",
        }
    }
}
