//! `import`: other harnesses' logs as trials.
//!
//! Every file is checked first, so that a bad one stops the import before anything is written.

mod agentdojo;
mod atif;
mod attempts;
mod bundles;
mod calls;
mod chat;
mod check;
mod claude_code;
mod content;
mod earlier;
mod earlier_traces;
mod format;
mod inspect;
mod item;
mod linking;
mod mended;
mod message;
mod messages;
mod notes;
pub mod otel;
mod placeholder;
mod readers;
mod reading;
mod recording;
mod records;
mod score_choice;
mod settings;
mod source;
mod source_info;
mod summary;
mod swe_agent;
mod turn;
mod unread;

use self::check::Checked;
use self::item::Prepared;
use self::recording::Recording;
use self::source::{FileGroup, InputFile, batches};
use crate::Result;
use crate::store::Recorder;
use crate::support::observer::Meter;
use crate::support::parallel;

pub use self::bundles::{Bundles, Copied};
pub use self::format::Format;
pub use self::settings::{Import, Settings};
pub use self::summary::ImportSummary;

impl Import {
    /// Checks the files as an import does before it writes.
    pub fn check(&self, bundles: &dyn Bundles) -> Result<()> {
        check::all(self, bundles, &mut ImportSummary::default()).map(drop)
    }

    pub fn record(&self, recorder: &mut Recorder, bundles: &dyn Bundles) -> Result<ImportSummary> {
        let mut summary = ImportSummary::default();
        let Checked { files, conversations } = check::all(self, bundles, &mut summary)?;
        let (bundle_files, logs): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|source| source.format == Format::Bundle);
        for source in &bundle_files {
            let rename =
                self.name.as_deref().filter(|_| bundle_files.len() == 1 && logs.is_empty());
            let copied = bundles.copy(recorder, &source.path, source.sha256(), rename);
            let copied = copied.map_err(|error| error.within(source.path.display()))?;
            *if copied.new_trials > 0 { &mut summary.files } else { &mut summary.known_files } += 1;
            summary.trials += copied.new_trials;
            summary.calls += copied.new_calls;
            summary.superseded += copied.corrections;
            summary.runs.extend(copied.runs);
        }
        let (mut recording, due) = Recording::open(recorder, &logs, self, &mut summary)?;
        let (of_spans, others): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|source| source.format == Format::Otel);
        self.record_all(&mut recording, &others)?;
        recording.add_traces(&conversations, &of_spans, &self.settings)?;
        recording.finish()?;
        Ok(summary)
    }

    fn record_all(&self, recording: &mut Recording<'_>, sources: &[&InputFile]) -> Result<()> {
        let progress = Meter::new("trials recorded", None);
        let mut record = |source: &InputFile, item: Option<Prepared>| match item {
            Some(item) => recording.add(source, item).inspect(|()| progress.advance(1)),
            None => recording.end_file(source),
        };
        for batch in batches(sources, |source| source.bytes) {
            match batch {
                FileGroup::Large(source) => {
                    source.read_again(
                        &self.settings,
                        |item| item.prepare(&self.settings),
                        |item| record(source, Some(item)),
                    )?;
                    record(source, None)?;
                }
                FileGroup::Small(groups) => parallel::in_order(
                    groups,
                    |group| self.prepare(group),
                    |items| items.into_iter().try_for_each(|(source, item)| record(source, item)),
                )?,
            }
        }
        Ok(())
    }

    /// Each file's trials, and then `None` for its end.
    fn prepare<'a>(
        &self,
        group: &[&'a InputFile],
    ) -> Result<Vec<(&'a InputFile, Option<Prepared>)>> {
        let mut items = Vec::new();
        for source in group {
            source.read_again(
                &self.settings,
                |item| item.prepare(&self.settings),
                |item| {
                    items.push((*source, Some(item)));
                    Ok(())
                },
            )?;
            items.push((*source, None));
        }
        Ok(items)
    }
}
