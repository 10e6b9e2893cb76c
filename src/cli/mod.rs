//! The command line: each command parses, calls and prints.

mod audit;
mod check;
mod checkpoint;
mod completions;
mod demo;
mod diff;
mod export;
mod gate_options;
mod import;
mod init;
mod log;
mod mcp;
mod options;
mod output;
mod prove;
mod publish;
mod redact;
mod repair;
mod replay;
mod report;
mod run;
mod runs;
mod serve;
mod show;
mod stress;
mod verify;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::Output;
use crate::ledger::{Keyring, Layout, Reader, name_events};
use crate::store::{Recorder, keys};
use crate::support::input::Encoding;
use crate::support::progress::warn;
use crate::{ErrorKind, Result};

#[derive(Parser)]
#[command(name = "gateledger", version, about, after_help = "Start with: gateledger demo")]
struct Cli {
    /// The ledger's folder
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
    Init(init),
    Run(run),
    Import(import),
    Replay(replay),
    Diff(diff),
    Report(report),
    Stress(stress),
    Export(export),
    Serve(serve),
    Mcp(mcp),
    Audit(audit),
    Runs(runs),
    Log(log),
    Show(show),
    Verify(verify),
    Checkpoint(checkpoint),
    Prove(prove),
    Publish(publish),
    Witness(witness),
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
    layout: Layout,
    keyring: Keyring,
    encoding: Encoding,
    out: Output,
}

impl Context {
    fn write<T>(&self, work: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
        Recorder::with(&self.layout, &self.keyring, work)
    }

    /// The ledger with the events that are not yet signed, for looking around in.
    fn read_all(&self) -> Result<Reader> {
        let reader = Reader::open(&self.layout, keys::of_body, None)?;
        warn_of_losses(&reader);
        Ok(reader.with_unsigned(true))
    }

    /// As [`Context::read_all`], once a running gate has had the moment that it needs to sign.
    fn read_all_caught_up(&self) -> Result<Reader> {
        let reader = Reader::open_caught_up(&self.layout, keys::of_body, None)?;
        warn_of_losses(&reader);
        Ok(reader.with_unsigned(true))
    }

    /// What the checkpoint covers, for results that name it.
    fn read_signed(&self) -> Result<Reader> {
        Reader::open_caught_up(&self.layout, keys::of_body, None).map(signed_part)
    }
}

fn signed_part(reader: Reader) -> Reader {
    warn_of_losses(&reader);
    if reader.unsigned_events() > 0 {
        warn(format_args!(
            "{} events are left out because no checkpoint covers them yet",
            reader.unsigned_events()
        ));
    }
    reader
}

fn warn_of_losses(reader: &Reader) {
    reader
        .lost()
        .iter()
        .for_each(|events| warn(format_args!("this ledger has lost {}", name_events(events))));
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    silence_sled_panics();
    let Cli { ledger, json, encoding, command } = Cli::parse();
    let mut context = Context {
        layout: Layout::new(ledger),
        keyring: Keyring::of_user(),
        encoding: encoding.unwrap_or_default(),
        out: Output::new(json),
    };
    let exit = command.execute(&mut context).and_then(|exit| context.out.finish().map(|()| exit));
    ExitCode::from(exit.unwrap_or_else(|error| {
        context.out.error(&error);
        if error.kind() == ErrorKind::Damaged { Exit::CheckFailed } else { Exit::CouldNot }
    }) as u8)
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
