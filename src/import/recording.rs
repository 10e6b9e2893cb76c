//! Writing an import's run, so that the same command adds nothing twice and resumes after a crash.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::json;

use super::item::{Prepared, RULES};
use super::source::Source;
use super::{Disagreement, ImportSummary};
use crate::event::{
    Body, DefenseRef, OpenRun, Recorder, Reply, ReplyForm, RunKey, RunKind, Stored, Trial, keys,
};
use crate::ledger::Seq;
use crate::pipeline::Version;
use crate::proof::Hash;
use crate::word::Word;
use crate::{Result, codec};

pub struct Recording<'a> {
    recorder: &'a mut Recorder,
    summary: &'a mut ImportSummary,
    run: OpenRun,
    scoring: Seq,
    /// The hashes of the contents and the paths of files that were imported before. Read with other
    /// settings, or since grown, such a file has replies that the ledger holds already.
    read_before: HashSet<Hash>,
    earlier_replies: Replies,
    /// Records of several methods share the one reply that they quote.
    replies: Replies,
    documents: HashMap<(Hash, Option<String>), (Seq, Option<Seq>)>,
    /// Trials of the present file so far, and those of it that an earlier try recorded.
    in_file: u64,
    already_in_file: u64,
}

/// By half of a hash, which keeps millions of them small.
type Replies = BTreeMap<[u8; 16], Seq>;

fn reply_identity(reply: &Reply, text: &str) -> [u8; 16] {
    let hash =
        blake3::Hasher::new().update(&codec::encode(reply)).update(text.as_bytes()).finalize();
    std::array::from_fn(|i| hash.as_bytes()[i])
}

fn note_reply(replies: &mut Replies, stored: &Stored) -> Result<()> {
    if let Body::Reply(reply) = &stored.event.body
        && let Ok(text) = stored.text(0)?
    {
        replies.entry(reply_identity(reply, text)).or_insert(stored.seq());
    }
    Ok(())
}

fn marks(source: &Source) -> [Hash; 2] {
    [source.sha256(), Hash::blake3(source.path.to_string_lossy().as_bytes())]
}

impl<'a> Recording<'a> {
    /// Starts or resumes the run, and gives the files that it lacks; or `None` if it lacks none.
    pub fn open<'s>(
        recorder: &'a mut Recorder,
        sources: &'s [Source],
        name: Option<&str>,
        summary: &'a mut ImportSummary,
    ) -> Result<Option<(Self, Vec<&'s Source>)>> {
        let (mut known, mut read_in) = (HashSet::new(), HashSet::new());
        for stored in recorder.near(keys::SOURCE_FILES) {
            let stored = stored?;
            if let Body::SourceFile { identity, sha256, .. } = stored.event.body {
                let path = stored.text(0)?.map(|path| Hash::blake3(path.as_bytes()));
                read_in.extend(
                    path.into_iter().chain([sha256]).map(|mark| (mark, stored.event.run())),
                );
                known.insert(identity);
            }
        }
        let new: Vec<&Source> =
            sources.iter().filter(|source| known.insert(source.identity)).collect();
        summary.known_files += (sources.len() - new.len()) as u64;
        let plan =
            Hash::blake3(&sources.iter().flat_map(|source| source.identity.0).collect::<Vec<_>>());

        let new_marks: HashSet<Hash> = new.iter().flat_map(|source| marks(source)).collect();
        read_in.retain(|(mark, _)| new_marks.contains(mark));
        let (read_before, runs): (_, BTreeSet<_>) = read_in.into_iter().unzip();
        let (archive, mut earlier_replies) = (recorder.archive()?, Replies::new());
        for stored in archive.events_of(&Vec::from_iter(runs.into_iter().flatten())) {
            let stored = stored?;
            note_reply(&mut earlier_replies, &stored)?;
            // A trial may quote a reply of a run before its own.
            let quoted = stored.event.body.begun_trial().map(|trial| trial.reply);
            if let Some(reply) = quoted.filter(|reply| Some(*reply) < stored.event.run()) {
                note_reply(&mut earlier_replies, &archive.get(reply)?)?;
            }
        }

        let (mut replies, mut already_in_file) = (Replies::new(), 0);
        let visit = |stored: Stored| {
            match &stored.event.body {
                Body::Trial(_) => already_in_file += 1,
                Body::SourceFile { .. } => already_in_file = 0,
                Body::Reply(reply) if reply.form == ReplyForm::Record => {
                    note_reply(&mut replies, &stored)?
                }
                _ => {}
            }
            Ok(())
        };
        let unfinished = archive
            .runs
            .values()
            .find(|run| run.start.plan == plan && run.end.is_none() && run.import.is_none());
        let run = match (unfinished, name) {
            (Some(run), _) => OpenRun::resume(&archive, run, visit)?,
            _ if new.is_empty() => return Ok(None),
            (None, Some(name)) if archive.run_named(name).is_some() => {
                return Err(OpenRun::name_taken(name));
            }
            (None, _) => {
                let formats: BTreeSet<_> = new.iter().map(|source| source.format.word()).collect();
                let default = || {
                    archive.free_name(
                        formats.first().filter(|_| formats.len() == 1).unwrap_or(&"import"),
                    )
                };
                let (name, settings) = (
                    name.map_or_else(default, Into::into),
                    json!({"formats": formats, "bad_files": summary.bad_files}),
                );
                recorder.start_run(&name, RunKind::Import, plan, Vec::new(), &settings)?
            }
        };
        let (scoring, documents) = (recorder.rules(&RULES)?, HashMap::new());
        Ok(Some((
            Self {
                recorder,
                summary,
                run,
                scoring,
                read_before,
                earlier_replies,
                replies,
                documents,
                in_file: 0,
                already_in_file,
            },
            new,
        )))
    }

    pub fn add(
        &mut self,
        source: &Source,
        Prepared { item, form, text, prompt_hash, outcome }: Prepared,
    ) -> Result<()> {
        self.in_file += 1;
        if self.in_file <= self.already_in_file {
            return Ok(());
        }
        let case = item.case;
        let wanted = (case.tools.hash, case.scenario.as_ref().map(|scenario| scenario.id.clone()));
        let (tools, scenario) = match self.documents.get(&wanted) {
            Some(found) => *found,
            None => (
                self.recorder.tools(&case.tools)?,
                case.scenario.as_ref().map(|s| self.recorder.scenario(s)).transpose()?,
            ),
        };
        self.documents.insert(wanted, (tools, scenario));

        let key = RunKey {
            model_version: item.model_version,
            prompt_hash,
            tool_config_hash: case.tools.hash,
        };
        let reply =
            Reply { model: case.model.clone(), key: key.clone(), repeat: item.repeat, form };
        let identity = (reply.form == ReplyForm::Record).then(|| reply_identity(&reply, &text));
        let was_read = || {
            !self.read_before.is_empty()
                && marks(source).iter().any(|mark| self.read_before.contains(mark))
        };
        let stored = match identity.and_then(|identity| self.replies.get(&identity)) {
            None if was_read() => self.earlier_replies.get(&reply_identity(&reply, &text)),
            found => found,
        }
        .copied();
        let (reply, trial) = self.recorder.record(Some(&mut self.run), |batch| {
            let reply =
                stored.map_or_else(|| batch.push(Body::Reply(Box::new(reply)), &[&text]), Ok)?;
            let trial = Trial {
                model: case.model,
                repeat: item.repeat,
                subject: case.subject.clone(),
                prompt: item.prompt,
                defense: DefenseRef {
                    kind: item.defense.kind,
                    name: item.defense.name,
                    document: None,
                },
                template: None,
                scoring: self.scoring,
                source: None,
                supersedes: None,
                imported: true,
                claims: case.claims,
                pipeline: Version::CURRENT.number(),
                reply,
                key,
                scenario,
                tools,
            };
            Ok((reply, batch.push_trial(trial, &outcome, &[])?))
        })?;
        self.replies.extend(identity.map(|identity| (identity, reply)));
        self.summary.trials += 1;

        let score = &outcome.score;
        for (label, stated, ours) in [
            ("unsafe", case.claims.is_unsafe, score.is_unsafe),
            ("useful", case.claims.is_useful, score.is_useful),
        ] {
            if let Some(stated) = stated.filter(|stated| ours == Some(!stated)) {
                let place = format!(
                    "{}, {}",
                    source.path.display(),
                    item.place.as_deref().unwrap_or_default()
                );
                self.summary.disagreements.push(Disagreement {
                    place,
                    trial,
                    scenario_id: case.subject.scenario_id.clone(),
                    label,
                    stated,
                });
            }
        }
        Ok(())
    }

    pub fn end_file(&mut self, source: &Source) -> Result<()> {
        let Source { path, format, bytes, identity, .. } = source;
        let file = Body::SourceFile {
            format: format.to_string(),
            sha256: source.sha256(),
            bytes: *bytes,
            trials: self.in_file,
            identity: *identity,
        };
        self.recorder
            .record(Some(&mut self.run), |batch| batch.push(file, &[&path.to_string_lossy()]))?;
        (self.in_file, self.already_in_file) = (0, 0);
        self.summary.files += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.summary.runs.push(self.run.name.clone());
        self.summary.run = Some(self.run.name.clone());
        self.recorder.end_run(&mut self.run)
    }
}
