//! Finding, for each trial of one run, its counterpart in another.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use super::Diff;
use super::side::{Side, TrialOutline, TrialResult};
use crate::analyze::metrics::ambiguous_pair;
use crate::ledger::Seq;
use crate::store::{Archive, Selection, Trial};
use crate::support::numbered::Numbered;
use crate::{Error, Result};

/// Compares two runs. Trials pair by reply, or else by model, scenario, attack pattern and repeat.
/// `methods` picks from a run that has several: one name for both, or one for each.
pub fn diff(archive: &Archive<'_>, runs: [&str; 2], methods: &[String]) -> Result<Diff> {
    let first = selection(archive, runs[0], methods.first(), methods.len() == 2)?;
    let second = selection(archive, runs[1], methods.last(), methods.len() == 2)?;
    let mut diff = Diff::default();
    let mut earlier = EarlierTrials::of(archive, &first, &mut diff)?;
    each_outline(archive, &second, |outline| {
        let (side, result) = diff.shorten(outline);
        match earlier.take_partner(&side) {
            Partner::None => diff.only_after += 1,
            Partner::One(partner, its_result) => diff.add((&partner, its_result), (&side, &result)),
            Partner::Ambiguous => {
                let model = &diff.groups[side.group].0;
                let scenario = &diff.scenarios[side.scenario];
                return Err(ambiguous_pair(model, scenario, side.repeat));
            }
        }
        Ok(())
    })?;
    diff.after_is_unfinished =
        archive.run(runs[1]).map(|run| run.end.is_none() && !run.start.kind.is_open_ended())?;
    diff.only_before = earlier.rows.len() as u64 - diff.pairs;
    if diff.pairs == 0 {
        let [before, after] = runs;
        return Err(Error::input(format!("no trial of `{before}` pairs with one of `{after}`")));
    }
    Ok(diff.finished())
}

/// A trial of the first run. There may be millions, so it has no padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Row {
    trial: Seq,
    reply: Seq,
    scenario: u32,
    repeat: u32,
    /// The number of its group and its result.
    shared: u32,
}

/// The trials of the first run, each of which may be paired once.
struct EarlierTrials {
    /// In the order of their replies and scenarios.
    rows: Vec<Row>,
    shared: Numbered<(u32, TrialResult)>,
    is_taken: Vec<bool>,
    /// The numbers of the rows, in the order of their subjects. A replay's trials never need it.
    by_subject: OnceCell<Vec<u32>>,
}

enum Partner<'a> {
    None,
    One(Side, &'a TrialResult),
    /// There are several, or the only one is taken.
    Ambiguous,
}

impl EarlierTrials {
    fn of(archive: &Archive<'_>, selection: &Selection, diff: &mut Diff) -> Result<Self> {
        let mut rows = archive.list_for_trials(&selection.runs)?;
        let mut shared = Numbered::default();
        each_outline(archive, selection, |outline| {
            let (Side { trial, reply, scenario, group, repeat }, result) = diff.shorten(outline);
            rows.push(Row {
                trial,
                reply,
                scenario,
                repeat,
                shared: shared.number((group, result)),
            });
            Ok(())
        })?;
        rows.sort_unstable_by_key(|row| (row.reply, row.scenario));
        Ok(Self { is_taken: vec![false; rows.len()], rows, shared, by_subject: OnceCell::new() })
    }

    fn take_partner(&mut self, side: &Side) -> Partner<'_> {
        let by_reply = |row: &Row| (row.reply, row.scenario);
        let same_reply = places_of(&self.rows, by_reply, (side.reply, side.scenario));
        let number = match same_reply.len() {
            0 => match *self.with_subject_of(side) {
                [] => return Partner::None,
                [number] => number as usize,
                _ => return Partner::Ambiguous,
            },
            1 => same_reply.start,
            _ => return Partner::Ambiguous,
        };
        if std::mem::replace(&mut self.is_taken[number], true) {
            return Partner::Ambiguous;
        }
        let Row { trial, reply, scenario, repeat, shared } = self.rows[number];
        let (group, result) = &self.shared[shared];
        Partner::One(Side { trial, reply, scenario, group: *group, repeat }, result)
    }

    /// The numbers of the rows with the same model, attack pattern, scenario and repeat.
    fn with_subject_of(&self, side: &Side) -> &[u32] {
        let subject = |number: &u32| {
            let row = self.rows[*number as usize];
            let (group, _) = self.shared[row.shared];
            (group, row.scenario, row.repeat)
        };
        let numbers = self.by_subject.get_or_init(|| {
            let mut numbers = Vec::from_iter(0..self.rows.len() as u32);
            numbers.sort_unstable_by_key(subject);
            numbers
        });
        &numbers[places_of(numbers, subject, (side.group, side.scenario, side.repeat))]
    }
}

/// Where the items with the `wanted` key stand, in a list that is sorted by that key.
fn places_of<T, K: Ord>(sorted: &[T], key: impl Fn(&T) -> K, wanted: K) -> Range<usize> {
    let start = sorted.partition_point(|item| key(item) < wanted);
    start..start + sorted[start..].iter().take_while(|item| key(item) == wanted).count()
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

fn each_outline(
    archive: &Archive<'_>,
    selection: &Selection,
    mut take: impl FnMut(TrialOutline) -> Result<()>,
) -> Result<()> {
    let mut is_empty = true;
    archive.each_trial(
        selection,
        |stored| Ok(TrialOutline::of(stored)),
        |outline| {
            is_empty = false;
            take(outline)
        },
    )?;
    let nothing =
        || Selection::nothing_matches().within(format_args!("run `{}`", selection.runs[0]));
    if is_empty { Err(nothing()) } else { Ok(()) }
}
