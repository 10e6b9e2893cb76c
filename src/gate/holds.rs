//! The holds that have not expired. It is only a cache of the ledger.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::store::{Archive, Body, Hold, HoldStatus, Logged, OwnRecorder, Time, keys};

/// How a gate holds calls for people.
#[derive(Clone, Copy, Debug)]
pub struct HoldOptions {
    /// From the first block until the hold and any approval of it expire.
    pub lifetime: Duration,
    pub quorum: u32,
    /// The most pending holds that one caller may have.
    pub most_pending: usize,
}

impl HoldOptions {
    /// A restart looks back this far.
    pub const LONGEST_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
}

#[derive(Default)]
pub struct Holds {
    by_id: BTreeMap<Seq, Hold>,
    /// The latest hold of each call.
    by_subject: HashMap<Hash, Seq>,
}

impl Holds {
    pub fn read(recorder: &mut OwnRecorder, run: Seq, now: Time) -> Result<Self> {
        let mut ids = Vec::new();
        recorder.last_near(keys::holds(run), |stored| {
            let Body::Hold(asked) = &stored.event.body else { return None };
            if stored.event.run() == Some(run) && asked.expires > now {
                ids.push(stored.seq());
            }
            (stored.event.time.after(HoldOptions::LONGEST_LIFETIME) < now).then_some(())
        })?;
        ids.sort_unstable();
        let archive = Archive::without_runs(recorder.writer.reader());
        let mut holds = Self::default();
        for id in ids {
            archive.hold(id)?.into_iter().for_each(|hold| holds.insert(hold));
        }
        Ok(holds)
    }

    fn insert(&mut self, hold: Hold) {
        self.by_subject.insert(hold.asked.subject, hold.id);
        self.by_id.insert(hold.id, hold);
    }

    pub fn apply(&mut self, event: &Logged) -> Result<()> {
        if let Some(hold) = Hold::begun_by(event.seq, &event.body) {
            self.insert(hold);
        }
        match event.body.hold().and_then(|id| self.by_id.get_mut(&id)) {
            Some(hold) => hold.apply(event),
            None => Ok(()),
        }
    }

    pub fn forget_expired(&mut self, now: Time) {
        while let Some(oldest) = self.by_id.first_entry().filter(|it| it.get().asked.expires <= now)
        {
            let hold = oldest.remove();
            if self.by_subject.get(&hold.asked.subject) == Some(&hold.id) {
                self.by_subject.remove(&hold.asked.subject);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: Seq) -> Option<&Hold> {
        self.by_id.get(&id)
    }

    pub fn of_subject(&self, subject: Hash) -> Option<&Hold> {
        self.by_id.get(self.by_subject.get(&subject)?)
    }

    pub fn pending(&self, now: Time) -> impl Iterator<Item = &Hold> {
        self.by_id.values().filter(move |hold| hold.status(now) == HoldStatus::Pending)
    }
}
