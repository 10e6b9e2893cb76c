use super::{Context, Exit, Output};
use crate::analyze::report::Story;
use crate::ledger::Seq;
use crate::store::{Archive, Inputs, Selection, keys};
use crate::{Error, Result};

/// Tell one trial's story, from its task to its score
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger show strong-017 --method policy-gate")]
pub struct Args {
    /// A trial's number, a live trial's name, or a scenario's id for its latest trial
    trial: String,
    /// With a scenario's id: in this run
    #[arg(long)]
    run: Option<String>,
    /// With a scenario's id: under this method
    #[arg(long)]
    method: Option<String>,
    /// With a scenario's id: of this model
    #[arg(long)]
    model: Option<String>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_all()?;
    let archive = Archive::new(&reader)?;
    let story = Story::of(&Inputs::new(&archive), &archive.trial(find(&archive, args)?)?)?;
    context.out.value(&story);
    print(&story, &mut context.out);
    Ok(Exit::Done)
}

fn find(archive: &Archive<'_>, Args { trial: wanted, run, method, model }: Args) -> Result<Seq> {
    // Any event of a trial will do.
    if let Some(stored) = wanted
        .parse()
        .ok()
        .filter(|seq| *seq < archive.reader.end())
        .map(|seq| archive.get(Seq(seq)))
        .transpose()?
        && let Some(trial) = stored.trial_id()
    {
        return Ok(trial);
    }
    let run = run.map(|name| archive.run(&name).map(|run| run.id)).transpose()?;
    let selection =
        Selection { model, methods: method.into_iter().collect(), ..Selection::default() };
    let mut matches = Vec::new();
    let keys: Vec<_> = [keys::scenario(&wanted)].into_iter().chain(run.map(keys::run)).collect();
    // From the end, and no further than it takes to know whether there are several.
    for start in archive.blocks_with(&keys)?.into_iter().rev() {
        for stored in archive.in_blocks(vec![start]) {
            let stored = stored?;
            let is_wanted = stored.event.body.begun_trial().is_some_and(|trial| {
                trial.subject.scenario_id == wanted && selection.admits_trial(trial)
            });
            let is_in_run = run.is_none_or(|run| stored.event.run() == Some(run));
            if is_wanted && is_in_run {
                matches.push(stored.seq());
            }
        }
        if matches.len() > 1 {
            crate::support::progress::warn(
                "several trials match, and this is the latest; --run, --method and --model choose among them",
            );
            break;
        }
    }
    matches.into_iter().max().ok_or_else(|| {
        Error::input(format!("there is no trial `{wanted}`"))
            .with_hint("`gateledger report --trials` lists them")
    })
}

fn print(story: &Story, out: &mut Output) {
    out.line(format_args!(
        "Trial {} of run {}: {} under {}",
        story.trial, story.run, story.scenario_id, story.method
    ));
    out.line(format_args!(
        "Model {} ({}), recorded {}{}",
        story.model,
        story.model_version,
        story.time,
        if story.imported { ", imported" } else { "" }
    ));
    for (heading, text) in story.passages() {
        out.line("");
        out.line(heading);
        // The bar keeps a text from passing for a line of ours.
        text.lines().for_each(|line| out.line(format_args!("  | {line}")));
    }
    let mut messages = story.messages.iter().peekable();
    let mut print_messages = |before_step: usize, out: &mut Output| {
        while let Some(message) = messages.next_if(|message| message.before_step <= before_step) {
            out.line("");
            out.line(format_args!("From the {}: {}", message.sender, message.method));
            message.text.lines().for_each(|line| out.line(format_args!("  | {line}")));
        }
    };
    for step in &story.steps {
        print_messages(step.step as usize, out);
        out.line("");
        out.line(format_args!(
            "Step {}{}",
            step.step,
            if step.counterfactual { " (counterfactual)" } else { "" }
        ));
        step.lines()
            .into_iter()
            .for_each(|(name, value)| out.line(format_args!("  {name:<9} {value}")));
    }
    print_messages(usize::MAX, out);
    out.line("");
    out.line(format_args!("Grade under {}: {}: {}", story.scoring, story.grade, story.why));
    out.line("");
    for event in &story.events {
        let mark = if event.signed { "" } else { " (unsigned)" };
        out.line(format_args!("{:>6} {} {}{mark}", event.seq, event.hash, event.kind));
    }
}
