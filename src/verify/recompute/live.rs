//! A live trial again, each step with its own defense, tools and approvals.

use super::difference::step_difference;
use super::require;
use crate::Error;
use crate::event::{Inputs, StoredTrial, Unavailable};
use crate::pipeline::Version;
use crate::pipeline::defense::Verdict;
use crate::pipeline::{Step, decide_live};

pub fn recompute(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    recorded: &[Step],
) -> Result<(), Unavailable> {
    let episode =
        inputs.case(Version::CURRENT, stored, &inputs.archive.get(stored.trial.reply)?)?.episode;
    for (number, (step, proposal)) in stored.steps.iter().zip(episode.proposals).enumerate() {
        let Some((live, circumstances)) = step.live.as_ref().zip(proposal.live) else { continue };
        circumstances.erased.map_or(Ok(()), Err)?;
        let (request, cited) = (&live.request, live.grounds()??.approvals);
        let defense = inputs
            .defense(&request.defense)?
            .filter(|defense| defense.name == request.defense.name);
        let defense = defense
            .ok_or_else(|| Error::damaged("its defense is not on record"))?
            .for_trial(Vec::new());
        let history = (&*stored.trial.model, &recorded[..number], &*episode.passages);
        let due = decide_live(
            super::version_named(request.pipeline),
            (proposal.call, &circumstances),
            history,
            &*defense,
            request.enforced,
        );
        step_difference(number, step, &recorded[number], &due)
            .map_or(Ok(()), |cause| Err(Error::damaged(cause)))?;

        let is_used = due.decision.verdict == Verdict::Allow && circumstances.is_approved();
        let uses = cited.iter().filter(|_| is_used).map(|cited| cited.uses.saturating_add(1));
        require(
            uses.eq(request.uses.iter().map(|(_, uses)| *uses)),
            "a step miscounts the uses of an approval",
        )?;
        let is_on_file = match request.approvals.map(|seq| inputs.approvals(seq)) {
            Some(Ok(file)) => cited.iter().all(|cited| file.rows.contains(&cited.row)),
            // Evidence withholds the file, and the decision follows without it.
            Some(Err(Unavailable::Erased(_))) => true,
            Some(Err(failed)) => return Err(failed),
            None => cited.is_empty(),
        };
        require(is_on_file, "a step cites an approval that its approvals file does not have")?;
    }
    Ok(())
}
