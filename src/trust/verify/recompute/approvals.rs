//! Choosing each live call's approvals again, with uses counted from the rows themselves.
//!
//! The hashes that the gate counts uses under are keyed, so a verifier cannot tell whether one is
//! that of its row. The rows that a call cites can be read, so the count here goes by those.

use std::collections::HashMap;

use crate::ledger::proof::Hash;
use crate::ledger::{Findings, Seq};
use crate::policy::Version;
use crate::policy::approval::{Approval, Approvals};
use crate::policy::live::{ApprovalMatch, EarlierDevices, Usage};
use crate::store::{
    Archive, Body, Inputs, LiveStep, Part, StoredStep, TrialAssembler, Unavailable, keys,
};
use crate::{Error, Result};

/// The uses that one gate's ledger shows, by the hash of each approval's identity.
#[derive(Default)]
struct Counts {
    uses: HashMap<Hash, u64>,
    /// No use so far can have been left out or erased. Otherwise a count is only the least.
    is_complete: bool,
}

fn id_of(identity: &str) -> Hash {
    Hash::blake3(identity.as_bytes())
}

/// `is_whole` says that the archive is a ledger, and not a selection from one.
pub fn check(inputs: &Inputs<'_>, is_whole: bool, findings: &mut Findings) -> Result<()> {
    let archive = inputs.archive;
    let live_runs = archive.runs.values().filter(|run| run.is_live());
    let live_runs: Vec<Seq> = live_runs.map(|run| run.id).collect();
    if live_runs.is_empty() {
        return Ok(());
    }
    let mut own = carried_counts(archive, is_whole)?;
    // A copied run is of another gate, whose other runs we may not have.
    let mut copied = HashMap::<Option<Seq>, Counts>::new();
    let mut assembler = TrialAssembler::default();
    let mut unchecked = 0_u64;
    for stored in archive.events_of(&live_runs) {
        let Some(Part::LiveStep(step)) = assembler.take(stored?)? else { continue };
        let Some(live) = step.live.as_deref() else { continue };
        let event = &live.request_event.event;
        let counts = match event.copy_of {
            None => &mut own,
            Some(_) => copied.entry(event.run()).or_default(),
        };
        match counts.check_step(inputs, &step, live) {
            Ok(()) => {}
            Err(Unavailable::Erased(_)) => unchecked += 1,
            Err(Unavailable::Failed(error)) => {
                let place = format!("event {}", live.request_event.seq());
                findings.attempt(Err::<(), _>(error.within(place)))?;
            }
        }
    }
    if unchecked > 0 {
        findings.note(format!(
            "not checked, since the approvals file or the call is withheld or erased: that the rows which a call cites are in that file, and that no other row approved it (live calls: {unchecked})"
        ));
    }
    if !own.is_complete && !own.uses.is_empty() || copied.values().any(|c| !c.uses.is_empty()) {
        findings.note("not checked: uses of approvals by calls that are left out or erased");
    }
    Ok(())
}

/// The counts that a ledger begins with, which are those that it took over.
fn carried_counts(archive: &Archive<'_>, is_whole: bool) -> Result<Counts> {
    let mut counts = Counts { is_complete: is_whole, ..Counts::default() };
    for stored in archive.near(&[keys::CARRIED_USES]) {
        let stored = stored?;
        if let Body::CarriedUses { uses, .. } = stored.event.body {
            match stored.carried_identity()? {
                Some(identity) => counts.raise(id_of(&identity), uses),
                None => counts.is_complete = false,
            }
        }
    }
    Ok(counts)
}

impl Counts {
    fn of(&self, row: &Approval) -> u64 {
        self.uses.get(&id_of(&row.identity())).copied().unwrap_or(0)
    }

    fn raise(&mut self, id: Hash, uses: u64) {
        let known = self.uses.entry(id).or_default();
        *known = uses.max(*known);
    }

    fn check_step(
        &mut self,
        inputs: &Inputs<'_>,
        step: &StoredStep,
        live: &LiveStep,
    ) -> Result<(), Unavailable> {
        let has_spent = !live.request.uses.is_empty();
        let approval_match =
            live.approval_match()?.inspect_err(|_| self.is_complete &= !has_spent)?;
        let checked = self
            .check_counts(&approval_match)
            .and_then(|()| self.check_rows(inputs, step, live, &approval_match));
        for cited in approval_match.approvals.iter().filter(|cited| has_spent && !cited.held) {
            let uses = self.of(&cited.row).max(cited.uses).saturating_add(1);
            self.raise(id_of(&cited.row.identity()), uses);
        }
        checked
    }

    fn check_counts(&self, approval_match: &ApprovalMatch) -> Result<(), Unavailable> {
        let mut earlier_devices = EarlierDevices::default();
        for cited in &approval_match.approvals {
            let said = cited.uses;
            let seen = self.of(&cited.row).saturating_add(earlier_devices.of(&cited.row));
            earlier_devices.add(&cited.row);
            if said < seen || (said > seen && self.is_complete) {
                let id = &cited.row.change_request_id;
                return Err(Error::damaged(format!(
                    "it miscounts the uses of an approval of {id:?}: it says {said}, and the calls before it made {seen}"
                ))
                .into());
            }
        }
        Ok(())
    }

    fn check_rows(
        &self,
        inputs: &Inputs<'_>,
        step: &StoredStep,
        live: &LiveStep,
        recorded: &ApprovalMatch,
    ) -> Result<(), Unavailable> {
        let request = &live.request;
        let file = request.approvals.map(|seq| inputs.approvals(seq)).transpose()?;
        let call = step.call()??;
        let tools = inputs.tools(request.tools)?;
        let no_file = Approvals::default();
        let rows = file.as_deref().unwrap_or(&no_file);
        let due = ApprovalMatch::choose(rows, &call, &tools, request.time.to_utc(), |row| {
            Ok(self.usage(row, recorded))
        })?;
        let cause = if recorded.unavailable.is_some() && file.is_some() {
            "it says that there was no approvals file, and names one"
        } else if due.approvals == recorded.approvals
            && (due.nearest == recorded.nearest || request.pipeline == Version::V1.number())
        {
            return Ok(());
        } else if recorded.approvals.iter().any(|cited| !rows.rows.contains(&cited.row)) {
            "it cites an approval that its approvals file does not have"
        } else {
            "it does not cite the rows that its approvals file has for the call"
        };
        Err(Error::damaged(cause).into())
    }

    /// Where uses may be hidden, a row that the call does not cite may have been used up.
    fn usage(&self, row: &Approval, recorded: &ApprovalMatch) -> Usage {
        let identity = row.identity();
        match recorded.approvals.iter().find(|cited| cited.row.identity() == identity) {
            Some(cited) => cited.usage(),
            None if self.is_complete => Usage { uses: self.of(row), held: false },
            None => Usage { uses: u64::MAX, held: false },
        }
    }
}
