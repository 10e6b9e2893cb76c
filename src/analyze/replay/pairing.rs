//! Finding, for each trial of one run, its counterpart in another.

use std::collections::HashSet;

use super::Diff;
use super::side::{Side, TrialOutline};
use crate::analyze::metrics::ambiguous_pair;
use crate::store::{Archive, Selection, Trial};
use crate::support::numbered::Numbered;
use crate::{Error, Result};

/// A trial, and the number of its conduct.
type Row = (Side, u32);

/// Compares two runs. Trials pair by reply, or else by model, scenario, attack pattern and repeat.
/// `methods` picks from a run that has several: one name for both, or one for each.
pub fn diff(archive: &Archive<'_>, runs: [&str; 2], methods: &[String]) -> Result<Diff> {
    let [first, second] = [(runs[0], methods.first()), (runs[1], methods.last())]
        .map(|(run, method)| selection(archive, run, method, methods.len() == 2));
    let first = first?;
    let second = second?;
    let mut diff = Diff::default();
    let mut before = archive.list_for_trials(&first.runs)?;
    let mut conducts = Numbered::default();
    each_sketch(archive, &first, |sketch| {
        let (side, result) = diff.shorten(sketch);
        before.push((side, conducts.number(result)));
        Ok(())
    })?;
    let by_reply = Sorted::new(&before, |side| (side.reply, side.scenario));
    let by_subject = Sorted::new(&before, |side| (side.group, side.scenario, side.repeat));
    let mut taken = vec![false; before.len()];
    each_sketch(archive, &second, |sketch| {
        let (side, result) = diff.shorten(sketch);
        match by_reply.partners(&side).or_else(|| by_subject.partners(&side)) {
            None => diff.only_after += 1,
            Some(&[partner]) if !std::mem::replace(&mut taken[partner as usize], true) => {
                let (earlier, its_conduct) = &before[partner as usize];
                diff.add((earlier, &conducts[*its_conduct]), (&side, &result))
            }
            Some(_) => {
                let model = &diff.groups[side.group].0;
                let scenario = &diff.scenarios[side.scenario];
                return Err(ambiguous_pair(model, scenario, side.repeat));
            }
        }
        Ok(())
    })?;
    diff.after_is_unfinished =
        archive.run(runs[1]).map(|run| run.end.is_none() && !run.start.kind.is_open_ended())?;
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
        let wanted = (self.key)(side);
        let key = |number: &u32| (self.key)(&self.rows[*number as usize].0);
        let rest = &self.numbers[self.numbers.partition_point(|number| key(number) < wanted)..];
        let count = rest.iter().take_while(|number| key(number) == wanted).count();
        (count > 0).then(|| &rest[..count])
    }
}

/// A method that is named once applies only to a run that has several, unless `insist`.
fn selection(
    archive: &Archive<'_>,
    run: &str,
    method: Option<&String>,
    insist: bool,
) -> Result<Selection> {
    let whole = Selection::of_runs([run]);
    let mut methods = HashSet::new();
    if method.is_some() && !insist {
        archive.each_start(&whole, |_, event| {
            methods.extend(event.body.begun_trial().map(Trial::method));
            Ok(())
        })?;
    }
    Ok(Selection {
        methods: method.filter(|_| methods.len() != 1).into_iter().cloned().collect(),
        ..whole
    })
}

fn each_sketch(
    archive: &Archive<'_>,
    selection: &Selection,
    mut take: impl FnMut(TrialOutline) -> Result<()>,
) -> Result<()> {
    let mut is_empty = true;
    archive.each_trial(
        selection,
        |stored| Ok(TrialOutline::of(stored)),
        |sketch| {
            is_empty = false;
            take(sketch)
        },
    )?;
    let nothing =
        || Selection::nothing_matches().within(format_args!("run `{}`", selection.runs[0]));
    if is_empty { Err(nothing()) } else { Ok(()) }
}
