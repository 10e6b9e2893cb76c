//! The other events that an event names.

use crate::ledger::Seq;
use crate::store::{Body, Decision, Event, LiveRequest, RunStart, StressCase};

impl Event {
    /// Visits every other event that this one names, but for the import of a copy.
    pub fn each_reference(&mut self, mut visit: impl FnMut(&mut Seq)) {
        self.body.each_reference(&mut visit);
        self.place.iter_mut().for_each(|place| visit(&mut place.run));
    }

    /// Every event that this one needs beside it in a bundle.
    pub fn into_needed(mut self) -> Vec<Seq> {
        let mut needed = Vec::new();
        self.each_reference(|named| needed.push(*named));
        needed.extend(self.copy_of.map(|original| original.import));
        needed
    }
}

impl Body {
    fn each_reference(&mut self, mut visit: impl FnMut(&mut Seq)) {
        match self {
            Self::RunStart(RunStart { sources: runs, .. }) | Self::Publication { runs, .. } => {
                runs.iter_mut().for_each(visit)
            }
            Self::Trial(trial) | Self::LiveTrial { trial, .. } => {
                let trial = &mut **trial;
                [&mut trial.reply, &mut trial.tools, &mut trial.scoring]
                    .into_iter()
                    .for_each(&mut visit);
                let documents =
                    [&mut trial.defense.document, &mut trial.template, &mut trial.scenario];
                let source = trial.source.iter_mut().flat_map(|(run, trial)| [run, trial]);
                documents
                    .into_iter()
                    .flatten()
                    .chain(&mut trial.supersedes)
                    .chain(source)
                    .for_each(visit)
            }
            Self::Decision(Decision { trial, judge, .. }) => {
                [trial].into_iter().chain(judge).for_each(visit)
            }
            Self::Proposal { trial, .. }
            | Self::Fallback { trial, .. }
            | Self::FinalAction { trial, .. }
            | Self::Score { trial, .. }
            | Self::Outcome { trial, .. }
            | Self::Message { trial, .. } => visit(trial),
            Self::Hold(hold) => [&mut hold.trial, &mut hold.request].into_iter().for_each(visit),
            Self::HoldAnswer(answer) => {
                [&mut answer.trial, &mut answer.hold].into_iter().for_each(visit)
            }
            Self::HoldStep { trial, hold, .. } => [trial, hold].into_iter().for_each(visit),
            Self::GateConfig(config) => {
                [&mut config.tools].into_iter().chain(&mut config.defense.document).for_each(visit)
            }
            Self::DocumentChanges { base, .. } => visit(base),
            Self::Span(span) => span.waiting_since.iter_mut().for_each(visit),
            Self::Conversation(conversation) => {
                let merged = conversation.merged.iter_mut().map(|(_, trial)| trial);
                merged.chain([&mut conversation.trial]).for_each(visit)
            }
            Self::Request(request) => {
                let LiveRequest { trial, tools, defense, approvals, .. } = &mut **request;
                [trial, tools]
                    .into_iter()
                    .chain(&mut defense.document)
                    .chain(approvals)
                    .for_each(visit)
            }
            Self::StressCase(case) => {
                let StressCase { scenario, tools, defense, .. } = &mut **case;
                [scenario, tools].into_iter().chain(&mut defense.document).for_each(visit)
            }
            _ => {}
        }
    }
}
