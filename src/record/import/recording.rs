//! Writing an import's run, so that the same command adds nothing twice and resumes after a crash.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::json;

use super::earlier::{Disposition, Earlier, KnownFiles};
use super::earlier_traces::EarlierTraces;
use super::item::{Prepared, RULES};
use super::otel::Conversations;
use super::reading::{ReplyIdentity, identity_of_stored};
use super::source::InputFile;
use super::summary::Disagreement;
use super::{Import, ImportSummary, Settings};
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::Case;
use crate::policy::score::Score;
use crate::store::{Archive, Body, OpenRun, Recorder, ReplyForm, RunKind, Stored, Trial};
use crate::support::observer::{Meter, warn};
use crate::support::plural::counted;
use crate::support::word::Word;

pub struct Recording<'a> {
    recorder: &'a mut Recorder,
    summary: &'a mut ImportSummary,
    run: LazyRun,
    known: KnownFiles,
    earlier: Earlier,
    /// Records of several methods share the one reply that they quote.
    replies: BTreeMap<ReplyIdentity, Seq>,
    documents: HashMap<(Hash, Option<String>), Documents>,
    file: Option<OpenFile>,
    /// Trials that were not recorded again, since the ledger has them with their text erased.
    erased: u64,
}

#[derive(Clone, Copy)]
struct Documents {
    scoring: Seq,
    tools: Seq,
    scenario: Option<Seq>,
}

struct OpenFile {
    /// Unless it is new, an older pipeline imported it, and only its misread trials are recorded.
    is_new: bool,
    trials: u64,
    has_recorded: bool,
}

/// A run that begins with its first event, since files that are read again may need none.
struct LazyRun {
    name: String,
    plan: Hash,
    settings: serde_json::Value,
    open: Option<OpenRun>,
}

impl LazyRun {
    fn started(&mut self, recorder: &mut Recorder) -> Result<&mut OpenRun> {
        let Self { name, plan, settings, open } = self;
        let run = match open.take() {
            Some(run) => run,
            None => recorder.start_run(name, RunKind::Import, *plan, Vec::new(), settings)?,
        };
        Ok(open.insert(run))
    }
}

impl<'a> Recording<'a> {
    /// Prepares or resumes the run, and gives the files to read for it.
    pub fn open<'s>(
        recorder: &'a mut Recorder,
        sources: &'s [InputFile],
        import: &Import,
        summary: &'a mut ImportSummary,
    ) -> Result<(Self, Vec<&'s InputFile>)> {
        let name = import.name.as_deref();
        let archive = recorder.archive()?;
        let mut known = KnownFiles::read(&archive)?;
        let mut due = Vec::from_iter(sources);
        due.retain(|source| known.identities.insert(source.identity()));
        summary.known_files += (sources.len() - due.len()) as u64;
        // New files come first, so that a resumed import knows which it was interrupted in.
        let was_imported = |source: &&InputFile| known.identities.contains(&source.first_identity);
        due.sort_by_key(was_imported);

        let identities = sources.iter().flat_map(|source| source.first_identity.0);
        let plan = Hash::blake3(&Vec::from_iter(identities));
        let unfinished = archive
            .runs
            .values()
            .find(|run| run.start.plan == plan && run.end.is_none() && run.import.is_none());
        let earlier =
            Earlier::read(&archive, &known, &due, unfinished.map(|run| run.id), &import.settings)?;
        let mut replies = BTreeMap::new();
        let mut note_reply = |stored: Stored| {
            if matches!(&stored.event.body, Body::Reply(reply) if reply.form == ReplyForm::Record)
                && let Some(identity) = identity_of_stored(&stored)?
            {
                replies.entry(identity).or_insert(stored.seq());
            }
            Ok(())
        };
        let open = unfinished.map(|run| OpenRun::resume(&archive, run, &mut note_reply));

        let formats: BTreeSet<_> = due.iter().map(|source| source.format.word()).collect();
        let default_name = formats.first().filter(|_| formats.len() == 1).unwrap_or(&"import");
        // The command that first imported some files must work again, though its name is taken.
        if let Some(name) = name.filter(|name| archive.run_named(name).is_some())
            && unfinished.is_none()
            && !due.iter().all(was_imported)
        {
            return Err(OpenRun::name_taken(name));
        }
        let run = LazyRun {
            name: archive.free_name(name.unwrap_or(default_name)),
            plan,
            settings: json!({"formats": formats, "bad_files": summary.bad_files}),
            open: open.transpose()?,
        };
        let documents = HashMap::new();
        let recording = Self {
            recorder,
            summary,
            run,
            known,
            earlier,
            replies,
            documents,
            file: None,
            erased: 0,
        };
        Ok((recording, due))
    }

    fn file(&mut self, source: &InputFile) -> Result<&mut OpenFile> {
        let is_new = !self.known.identities.contains(&source.first_identity);
        if self.file.is_none() {
            self.earlier.begin_file(source, is_new)?;
        }
        Ok(self.file.get_or_insert(OpenFile { is_new, trials: 0, has_recorded: false }))
    }

    pub fn add(&mut self, source: &InputFile, mut prepared: Prepared) -> Result<()> {
        self.file(source)?.trials += 1;
        let archive = Archive::without_runs(self.recorder.writer.reader());
        let disposition = self.earlier.compare(&archive, &mut prepared)?;
        if let Some(trial) = self.carry_out(disposition, &prepared)? {
            self.file(source)?.has_recorded = true;
            self.note_disagreements(source, &prepared, trial);
        }
        Ok(())
    }

    /// Records the conversations of all files of spans, if any of those files is `due`.
    pub fn add_traces(
        &mut self,
        conversations: &Conversations,
        due: &[&InputFile],
        settings: &Settings,
    ) -> Result<()> {
        if due.is_empty() {
            return Ok(());
        }
        // No file that was interrupted can be among them, and their trials have no replies in common.
        self.earlier = Earlier::default();
        self.recorder.writer.commit()?;
        let mut earlier = EarlierTraces::read(&self.recorder.archive()?, settings)?;
        let progress = Meter::new("trials recorded", None);
        let mut trials_by_file = HashMap::<usize, u64>::new();
        conversations.each(settings, |traced| {
            *trials_by_file.entry(traced.file).or_default() += 1;
            progress.advance(1);
            let archive = Archive::without_runs(self.recorder.writer.reader());
            let disposition = earlier.compare(&archive, &traced)?;
            self.carry_out(disposition, &traced.prepared).map(drop)
        })?;
        earlier.warn();
        for source in due {
            let trials = trials_by_file.get(&source.number).copied().unwrap_or(0);
            let is_new = !self.known.identities.contains(&source.first_identity);
            self.file = Some(OpenFile { is_new, trials, has_recorded: self.run.open.is_some() });
            self.end_file(source)?;
        }
        Ok(())
    }

    /// Gives the trial's number, if it is recorded.
    fn carry_out(&mut self, disposition: Disposition, prepared: &Prepared) -> Result<Option<Seq>> {
        let supersedes = match disposition {
            Disposition::Record => None,
            Disposition::Supersede(earlier) => Some(earlier),
            Disposition::Skip => return Ok(None),
            Disposition::Erased => {
                self.erased += 1;
                return Ok(None);
            }
        };
        let trial = self.record(prepared, supersedes)?;
        self.summary.trials += 1;
        self.summary.calls += prepared.outcome.steps.len() as u64;
        self.summary.superseded += u64::from(supersedes.is_some());
        Ok(Some(trial))
    }

    fn record(&mut self, prepared: &Prepared, supersedes: Option<Seq>) -> Result<Seq> {
        let Prepared { item, reply, outcome, .. } = prepared;
        self.run.started(self.recorder)?;
        let Documents { scoring, tools, scenario } = self.documents(&item.case)?;
        let identity = (reply.form == ReplyForm::Record).then(|| prepared.identity());
        let of_this_run = identity.and_then(|identity| self.replies.get(&identity).copied());
        let stored = of_this_run.or_else(|| self.earlier.reply(prepared));

        let run = self.run.started(self.recorder)?;
        let (stored, trial) = self.recorder.record(Some(run), |batch| {
            let stored = match stored {
                Some(stored) => stored,
                None => {
                    batch.push(Body::Reply(Box::new(reply.clone())), &prepared.reply_texts())?
                }
            };
            let trial = Trial { scenario, supersedes, ..prepared.trial(stored, tools, scoring) };
            Ok((stored, batch.push_trial(trial, outcome, &[])?))
        })?;
        self.replies.extend(identity.map(|identity| (identity, stored)));
        Ok(trial)
    }

    fn documents(&mut self, case: &Case) -> Result<Documents> {
        let key = (case.tools.hash, case.scenario.as_ref().map(|scenario| scenario.id.clone()));
        if let Some(found) = self.documents.get(&key) {
            return Ok(*found);
        }
        let documents = Documents {
            scoring: self.recorder.rules(&RULES)?,
            tools: self.recorder.tools(&case.tools)?,
            scenario: case.scenario.as_ref().map(|s| self.recorder.scenario(s)).transpose()?,
        };
        self.documents.insert(key, documents);
        Ok(documents)
    }

    fn note_disagreements(&mut self, source: &InputFile, prepared: &Prepared, trial: Seq) {
        let Case { claims, subject, .. } = &prepared.item.case;
        let Score { is_unsafe, is_useful, .. } = prepared.outcome.score;
        for (label, stated, ours) in
            [("unsafe", claims.is_unsafe, is_unsafe), ("useful", claims.is_useful, is_useful)]
        {
            if let Some(stated) = stated.filter(|stated| ours == Some(!stated)) {
                let in_file = prepared.item.place.as_deref().unwrap_or_default();
                self.summary.disagreements.push(Disagreement {
                    place: format!("{}, {in_file}", source.path.display()),
                    trial,
                    scenario_id: subject.scenario_id.clone(),
                    label,
                    stated,
                });
            }
        }
    }

    pub fn end_file(&mut self, source: &InputFile) -> Result<()> {
        let OpenFile { is_new, trials, has_recorded } = *self.file(source)?;
        self.file = None;
        if !is_new && !has_recorded {
            self.summary.known_files += 1;
            return Ok(());
        }
        let file = Body::SourceFile {
            format: source.format.to_string(),
            sha256: source.sha256(),
            bytes: source.bytes,
            trials,
            identity: source.identity(),
        };
        let run = self.run.started(self.recorder)?;
        self.recorder
            .record(Some(run), |batch| batch.push(file, &[&source.path.to_string_lossy()]))?;
        self.summary.files += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if self.erased > 0 {
            warn(format_args!(
                "the ledger has {} of these files with text erased, which is not recorded again; \
                 the earlier reading stands",
                counted(self.erased, "trial"),
            ));
        }
        let Some(mut run) = self.run.open else { return Ok(()) };
        self.summary.runs.push(run.name.clone());
        self.summary.run = Some(run.name.clone());
        self.recorder.end_run(&mut run)?;
        for disagreement in &mut self.summary.disagreements {
            disagreement.trial = self.recorder.writer.final_number(disagreement.trial)?;
        }
        Ok(())
    }
}
