//! A run that is being recorded: naming it, and taking it up again.

use crate::ledger::Seq;
use crate::store::{Archive, Body, Event, Run, Stored, keys};
use crate::{Error, Result};

/// A run that events can be added to.
#[derive(Clone, Debug)]
pub struct OpenRun {
    pub id: Seq,
    pub name: String,
    pub trials: u64,
    pub(super) events: u64,
}

impl OpenRun {
    /// Takes up an unfinished run, showing each of its events to `visit`.
    pub fn resume(
        archive: &Archive<'_>,
        run: &Run,
        mut visit: impl FnMut(Stored) -> Result<()>,
    ) -> Result<Self> {
        let mut open = Self { id: run.id, name: run.start.name.clone(), trials: 0, events: 0 };
        for stored in archive.events_of(&[run.id]) {
            let stored = stored?;
            open.events += 1;
            open.trials += u64::from(
                matches!(&stored.event.body, Body::Trial(trial) if trial.supersedes.is_none()),
            );
            visit(stored)?;
        }
        Ok(open)
    }

    /// Takes up a run of the gate's, which is too long to read through.
    pub fn resume_live(archive: &Archive<'_>, run: &Run) -> Result<Self> {
        let last = |key, count: fn(&Event) -> Option<u64>| {
            let of_run = |entry| {
                let event = Stored::decode(entry)?.event;
                Ok(count(&event).filter(|_| event.run() == Some(run.id)))
            };
            archive.reader.last_near(key, of_run).map(Option::unwrap_or_default)
        };
        let trials =
            if run.is_live() { keys::live_trials(run.id) } else { keys::conversations(run.id) };
        Ok(Self {
            id: run.id,
            name: run.start.name.clone(),
            events: last(keys::run(run.id), |event| Some(event.place?.index + 1))?,
            trials: last(trials, |event| match &event.body {
                Body::LiveTrial { number, .. } => Some(number + 1),
                Body::Conversation(conversation) => Some(conversation.trials),
                _ => None,
            })?,
        })
    }

    /// A name of digits alone could be taken for another run's id.
    pub fn check_name(name: &str) -> Result<()> {
        if name.len() > 200
            || name.contains(char::is_control)
            || name.trim().bytes().all(|b| b.is_ascii_digit())
        {
            return Err(Error::input(format!("{name:?} cannot name a run"))
                .with_hint("use up to 200 printable characters that are not all digits"));
        }
        Ok(())
    }

    /// The name that was asked for if no run has it, or else a free one from `default`.
    pub fn new_name(archive: &Archive<'_>, asked: Option<&str>, default: &str) -> Result<String> {
        let name = asked.map_or_else(|| archive.free_name(default), Into::into);
        if archive.run_named(&name).is_some() {
            return Err(Error::input(format!("a run is already named `{name}`"))
                .with_hint("choose another with --name"));
        }
        Self::check_name(&name).map(|()| name)
    }

    pub fn name_taken(name: &str) -> Error {
        Error::input(format!("a run with other inputs or settings is already named `{name}`"))
            .with_hint("choose another with --name")
    }
}
