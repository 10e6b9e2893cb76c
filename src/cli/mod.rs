//! The command line: each command parses, calls and prints.

mod answer;
mod approve;
mod audit;
mod backup;
mod check;
mod checkpoint;
mod compare;
mod completions;
mod demo;
mod diff;
mod export;
mod gate_options;
mod holds;
mod import;
mod init;
mod learn;
mod log;
mod mcp;
mod options;
mod output;
mod prove;
mod publish;
mod redact;
mod reject;
mod repair;
mod replay;
mod report;
mod run;
mod runs;
mod serve;
mod show;
mod stress;
mod terminal;
mod tools;
mod trials;
mod verify;
mod view;
mod witness;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};

use self::output::Output;
use self::terminal::Terminal;
use crate::api::{Ledger, Selection, files};
use crate::support::input::Encoding;
use crate::{ErrorKind, Observer, Result};

#[derive(Parser)]
#[command(name = "gateledger", version, about, after_help = "Start with: gateledger demo")]
struct Cli {
    /// The ledger's folder, or a bundle to read
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "GATELEDGER_LEDGER",
        default_value = "ledger/local"
    )]
    ledger: PathBuf,
    /// Print JSON in place of text
    #[arg(long, global = true)]
    json: bool,
    /// The encoding of approvals, scenarios, imports and lists of strings, such as windows-1252 [default: UTF-8 or UTF-16]
    #[arg(long, global = true, value_name = "LABEL")]
    encoding: Option<Encoding>,
    #[command(subcommand)]
    command: Command,
}

macro_rules! commands {
    ($($name:ident($module:ident)),+ $(,)?) => {
        #[derive(Subcommand)]
        enum Command {
            $($name($module::Args)),+
        }

        impl Command {
            fn execute(self, context: &mut Context) -> Result<Exit> {
                match self {
                    $(Self::$name(args) => $module::execute(args, context)),+
                }
            }
        }
    };
}

commands!(
    Demo(demo),
    View(view),
    Init(init),
    Run(run),
    Import(import),
    Replay(replay),
    Diff(diff),
    Compare(compare),
    Learn(learn),
    Report(report),
    Stress(stress),
    Export(export),
    Serve(serve),
    Mcp(mcp),
    Tools(tools),
    Holds(holds),
    Approve(approve),
    Reject(reject),
    Audit(audit),
    Runs(runs),
    Trials(trials),
    Log(log),
    Show(show),
    Verify(verify),
    Checkpoint(checkpoint),
    Prove(prove),
    Publish(publish),
    Witness(witness),
    Backup(backup),
    Redact(redact),
    Repair(repair),
    Check(check),
    Completions(completions)
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    CheckFailed = 1,
    CouldNot = 2,
}

impl Exit {
    fn of_check(holds: bool) -> Self {
        if holds { Self::Done } else { Self::CheckFailed }
    }
}

struct Context {
    ledger: Ledger,
    out: Output,
}

impl Context {
    /// The selection, less a bundle or evidence that stands before its runs. That is then read in place of the ledger.
    fn select(&mut self, select: options::Select) -> Selection {
        let mut selection = Selection::from(select);
        let is_bundle = |path: &Path| {
            (files::has_ending(path, "bundle") || files::has_ending(path, "evidence"))
                && path.is_file()
        };
        if selection.runs.first().is_some_and(|first| is_bundle(first.as_ref())) {
            self.ledger = self.ledger.elsewhere(selection.runs.remove(0).as_ref());
        }
        selection
    }
}

/// `$GATELEDGER_KEYS`, or else `gateledger/keys` in the user's configuration folder.
pub fn keys_folder() -> Option<PathBuf> {
    match std::env::var_os("GATELEDGER_KEYS").filter(|dir| !dir.is_empty()) {
        Some(dir) => Some(dir.into()),
        None => Some(dirs::config_dir()?.join("gateledger").join("keys")),
    }
}

fn threads_asked_for(terminal: &Terminal) -> Option<usize> {
    let asked = std::env::var_os("GATELEDGER_THREADS")?;
    let count = asked.to_str().and_then(|count| count.parse().ok());
    count.filter(|count| (1..=256).contains(count)).or_else(|| {
        terminal.warning("GATELEDGER_THREADS is no number from 1 to 256; using 1");
        Some(1)
    })
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    run(std::env::args_os()).into()
}

/// Runs a command, and gives its exit code. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    silence_sled_panics();
    let Cli { ledger, json, encoding, command } = Cli::parse_from(arguments);
    let terminal = Arc::new(Terminal::new());
    let mut ledger = Ledger::at(&ledger, keys_folder().as_deref(), encoding.unwrap_or_default());
    if let Some(threads) = threads_asked_for(&terminal) {
        ledger = ledger.with_threads(threads);
    }
    let ledger = ledger.with_observer(terminal);
    // The commands and the servers warn through the same observer as the library.
    let _observed = ledger.observed();
    let mut context = Context { ledger, out: Output::new(json) };
    let exit = command.execute(&mut context).and_then(|exit| context.out.finish().map(|()| exit));
    exit.unwrap_or_else(|error| {
        context.out.error(&error);
        if error.kind() == ErrorKind::Damaged { Exit::CheckFailed } else { Exit::CouldNot }
    }) as u8
}

/// For commands that build sled anew. It frees many large buffers, which the allocator would keep
/// for seconds. Other commands are left alone, since this makes `export` and `replay` slower.
fn give_freed_memory_back_soon() {
    const MILLISECONDS: std::ffi::c_long = 10;
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, MILLISECONDS);
}

/// The ledger catches these and reports the damage behind them, so their own text would only alarm.
fn silence_sled_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|location| location.file().contains("sled-0.34")) {
            report(panic);
        }
    }));
}
