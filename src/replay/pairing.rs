//! Finding, for each trial of one run, its counterpart in another.

use super::Diff;
use super::side::{Conduct, Side, Sketch};
use crate::event::{Archive, Selection, StoredTrial};
use crate::metrics::ambiguous_pair;
use crate::numbered::Numbered;
use crate::{Error, Result};

/// A trial, and the number of its conduct.
type Row = (Side, u32);

/// Compares two runs. Trials pair by reply, or else by model, scenario, attack pattern and repeat.
/// `methods` picks from a run that has several: one name for both, or one for each.
pub fn diff(archive: &Archive<'_>, runs: [&str; 2], methods: &[String]) -> Result<Diff> {
    let (mut diff, mut conducts) = (Diff::default(), Numbered::default());
    let mut rows_of =
        |run, method| rows(archive, run, (method, methods.len() == 2), &mut diff, &mut conducts);
    let (before, after) = (rows_of(runs[0], methods.first())?, rows_of(runs[1], methods.last())?);
    let by_reply = Sorted::new(&before, |side| (side.reply, side.scenario));
    let by_subject = Sorted::new(&before, |side| (side.group, side.scenario, side.repeat));
    let mut taken = vec![false; before.len()];
    for (side, conduct) in &after {
        match by_reply.partners(side).or_else(|| by_subject.partners(side)) {
            None => diff.only_after += 1,
            Some(&[partner]) if !std::mem::replace(&mut taken[partner as usize], true) => {
                let (earlier, its_conduct) = &before[partner as usize];
                diff.add((earlier, &conducts[*its_conduct]), (side, &conducts[*conduct]))
            }
            Some(_) => {
                let (model, scenario) =
                    (&diff.groups[side.group].0, &diff.scenarios[side.scenario]);
                return Err(ambiguous_pair(model, scenario, side.repeat));
            }
        }
    }
    diff.after_is_unfinished =
        archive.run(runs[1]).map(|run| run.end.is_none() && !run.is_live())?;
    diff.only_before = before.len() as u64 - diff.pairs;
    if diff.pairs == 0 {
        let [before, after] = runs;
        return Err(Error::input(format!("no trial of `{before}` pairs with one of `{after}`")));
    }
    Ok(diff.finished())
}

/// The numbers of some rows, in the order of a key.
struct Sorted<'a, K> {
    rows: &'a [Row],
    key: fn(&Side) -> K,
    numbers: Vec<u32>,
}

impl<'a, K: Ord> Sorted<'a, K> {
    fn new(rows: &'a [Row], key: fn(&Side) -> K) -> Self {
        let mut numbers: Vec<u32> = (0..rows.len() as u32).collect();
        numbers.sort_unstable_by_key(|number| key(&rows[*number as usize].0));
        Self { rows, key, numbers }
    }

    fn partners(&self, side: &Side) -> Option<&[u32]> {
        let (wanted, key) =
            ((self.key)(side), |number: &u32| (self.key)(&self.rows[*number as usize].0));
        let rest = &self.numbers[self.numbers.partition_point(|number| key(number) < wanted)..];
        let count = rest.iter().take_while(|number| key(number) == wanted).count();
        (count > 0).then(|| &rest[..count])
    }
}

/// A method that is named once applies only to a run that has several, unless `insist`.
fn rows(
    archive: &Archive<'_>,
    run: &str,
    (method, insist): (Option<&String>, bool),
    diff: &mut Diff,
    conducts: &mut Numbered<Conduct>,
) -> Result<Vec<Row>> {
    let picked =
        Selection { methods: method.into_iter().cloned().collect(), ..Selection::default() };
    let (mut methods, mut rows, mut are_picked) =
        (Numbered::default(), archive.list_for_trials(&[run.into()])?, Vec::new());
    let sketch = |stored: StoredTrial| {
        Ok((stored.trial.method(), picked.admits_trial(&stored.trial), Sketch::of(stored)))
    };
    archive.each_trial(&Selection::of_runs([run]), sketch, |(method, is_picked, sketch)| {
        let (side, conduct) = diff.shorten(sketch);
        methods.number(method);
        rows.push((side, conducts.number(conduct)));
        are_picked.push(is_picked);
        Ok(())
    })?;
    if insist || methods.values().len() > 1 {
        let mut are_picked = are_picked.into_iter();
        rows.retain(|_| are_picked.next() == Some(true));
    }
    if rows.is_empty() {
        return Err(Selection::nothing_matches().within(format_args!("run `{run}`")));
    }
    Ok(rows)
}
