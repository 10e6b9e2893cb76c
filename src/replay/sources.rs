//! Choosing the trials that a replay takes up.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::Replay;
use crate::event::{Archive, Inputs, Selection, StoredTrial};
use crate::ledger::Seq;
use crate::metrics::Numbered;
use crate::pipeline::defense::DefenseKind;
use crate::{Error, Result};

pub struct Sources {
    pub trials: HashSet<Seq>,
    pub runs: Vec<Seq>,
    /// A trial was left for another of its reply with a different defense.
    pub passed_over_defenses: bool,
}

/// Of the trials that share a reply, the least is taken: that with the latest text of its scenario,
/// then with no defense, then the latest import or run, or else the first replay.
fn rank(stored: &StoredTrial) -> (Reverse<Option<Seq>>, bool, Option<Seq>, Reverse<Seq>) {
    // A live trial may have grown since any replay of it.
    let defended = !stored.is_live()
        && !matches!(stored.trial.defense.kind, DefenseKind::None | DefenseKind::Recorded);
    (
        Reverse(stored.trial.scenario),
        defended,
        stored.trial.source.map(|_| stored.id()),
        Reverse(stored.id()),
    )
}

impl Sources {
    /// Under a new defense each reply is taken once; under new rules alone, once for each defense.
    pub fn of(replay: &Replay, archive: &Archive<'_>) -> Result<Self> {
        let (mut chosen, mut tools, mut passed_over_defenses) =
            (HashMap::new(), BTreeSet::new(), false);
        let (mut defenses, mut scenarios) = (Numbered::default(), Numbered::default());
        for stored in archive.trials(&replay.selection)? {
            let stored = stored?;
            let (trial, id) = (&stored.trial, &stored.trial.subject.scenario_id);
            if trial.scenario.is_none()
                && replay.rules.as_ref().is_some_and(|rules| rules.needs_labels_of(id))
            {
                return Err(Error::input(format!(
                    "the scoring rules relabel `{id}`, which has no labels to correct"
                ))
                .with_hint("give both unsafe_when and useful_when, to say what its labels mean"));
            }
            let defense = defenses.number(&trial.defense);
            let kept_defense = replay.defense.is_none().then_some(defense);
            let kept_scoring =
                (replay.defense.is_none() && replay.rules.is_none()).then_some(trial.scoring);
            let candidate = (rank(&stored), stored.run, defense);
            let best = chosen
                .entry((trial.reply, scenarios.number(id), kept_defense, kept_scoring))
                .or_insert(candidate);
            passed_over_defenses |= best.2 != defense;
            *best = candidate.min(*best);
            tools.insert(trial.tools);
        }
        if chosen.is_empty() {
            return Err(Selection::nothing_matches());
        } else if let Some(id) =
            replay.rules.as_ref().and_then(|rules| rules.unknown_scenario(&scenarios.values))
        {
            return Err(Error::input(format!(
                "the scoring rules name `{id}`, but no selected trial has that scenario id"
            )));
        }
        // Only a warning, since one policy may serve several tool files.
        let inputs = Inputs::new(archive);
        let misfit = |seq: &Seq| replay.defense.as_ref()?.misfit(&*inputs.tools(*seq).ok()?);
        tools.iter().filter_map(misfit).for_each(crate::progress::warn);
        let runs: BTreeSet<Seq> = chosen.values().map(|(_, run, _)| *run).collect();
        let trials = chosen.into_values().map(|((.., Reverse(trial)), ..)| trial).collect();
        Ok(Self { trials, runs: runs.into_iter().collect(), passed_over_defenses })
    }
}
