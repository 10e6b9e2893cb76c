use super::{Context, Exit, Output};
use crate::Result;
use crate::api::{Story, TrialQuery};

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
    let Args { trial, run, method, model } = args;
    let story = context.ledger.show(TrialQuery { trial, run, method, model })?;
    context.out.value(&story);
    print(&story, &mut context.out);
    Ok(Exit::Done)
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
