//! `init --after`: carrying uses and idempotency keys into a ledger with a new key.

use std::collections::HashMap;

use serde::Serialize;

use super::answer::FirstAnswer;
use super::keyed::{self, KeyedHashes};
use crate::ledger::proof::{Hash, SigningKey};
use crate::ledger::{Keyring, Layout, Reader, Seq};
use crate::store::{Archive, Body, CarriedAnswer, OwnRecorder, Part, Stored, TrialAssembler, keys};
use crate::{Error, Result};

/// What a new ledger took over, and what it could not.
#[derive(Debug, Default, Serialize)]
pub struct Handover {
    /// Whether the old signing key was at hand.
    pub had_key: bool,
    /// Approvals whose counts of uses go on.
    pub approvals: u64,
    pub idempotency_keys: u64,
    /// For each approval whose count starts again, the old ledger's last event that used it. It
    /// takes both a lost key and erased rows.
    pub lost_approvals: Vec<Seq>,
    pub lost_idempotency_keys: u64,
    /// Live trials, whose tasks and taint stay behind.
    pub trials_left_behind: u64,
}

/// An approval that has been used.
#[derive(Default)]
struct Used {
    uses: u64,
    last_event: u64,
    /// Unless every row that cites it has been erased.
    identity: Option<String>,
}

/// The ledger that a new one takes over from, as it has been read through.
pub struct Predecessor {
    reader: Reader,
    hashes: Option<KeyedHashes>,
    used: HashMap<Hash, Used>,
    answers: u64,
    trials: u64,
    /// Keeps a gate from granting uses that would not be carried. A copy may be read-only.
    _lock: Option<std::fs::File>,
}

impl Predecessor {
    pub fn read(layout: &Layout, keyring: &Keyring) -> Result<Self> {
        let key: Option<SigningKey> = keyring.find(&layout.read_identity()?)?;
        let lock = match layout.lock() {
            Err(error) if error.kind() == crate::ErrorKind::Locked => {
                return Err(
                    error.with_hint("stop it first, or the uses that it grants are not carried")
                );
            }
            lock => lock.ok(),
        };
        // What was answered counts, whether or not a checkpoint covers it.
        let reader = Reader::open(layout, keys::of_body, key.as_ref())?.with_unsigned(true);
        let has_secrets = !reader.lost().iter().any(|events| events.contains(&1));
        let hashes = key
            .filter(|_| has_secrets)
            .map(|key| KeyedHashes::of(&reader, |purpose| key.derive(purpose)));
        let hashes = hashes.transpose()?;

        let mut used = HashMap::<Hash, Used>::new();
        let mut answers = 0;
        let mut trials = 0;
        for stored in own_events(&reader) {
            let stored = stored?;
            answers += u64::from(stored.event.body.retry().is_some());
            trials += u64::from(matches!(stored.event.body, Body::LiveTrial { .. }));
            for ((approval, uses), identity) in stored.event.body.uses().zip(identities(&stored)?) {
                let used = used.entry(approval).or_default();
                used.uses = used.uses.max(uses);
                used.last_event = stored.seq().0;
                used.identity = identity.or(used.identity.take());
            }
        }
        Ok(Self { reader, hashes, used, answers, trials, _lock: lock })
    }

    pub fn has_lost_events(&self) -> bool {
        !self.reader.lost().is_empty()
    }

    /// Whether there is anything to record.
    fn has_gated(&self) -> bool {
        !self.used.is_empty() || self.answers > 0
    }

    /// Records what is carried in a ledger that has only its first event.
    pub fn hand_over(&self, recorder: &mut OwnRecorder) -> Result<Handover> {
        let had_key = self.hashes.is_some();
        let mut done = Handover { had_key, trials_left_behind: self.trials, ..Handover::default() };
        if !self.has_gated() {
            return Ok(done);
        }
        let derive = |purpose: &str| recorder.writer.secret(purpose);
        let ours = KeyedHashes::new(derive);
        let secrets = self.hashes.as_ref().map(|theirs| theirs.wrapped(derive)).unwrap_or_default();

        let mut used: Vec<_> = self.used.iter().collect();
        used.sort_by_key(|(approval, used)| (used.last_event, approval.0));
        let mut carried = Vec::new();
        for (approval, used) in used {
            match &used.identity {
                _ if had_key => carried.push((ours.carried(*approval), used)),
                Some(identity) => carried.push((ours.of_identity(identity), used)),
                None => done.lost_approvals.push(Seq(used.last_event)),
            }
        }
        done.approvals = carried.len() as u64;
        *if had_key { &mut done.idempotency_keys } else { &mut done.lost_idempotency_keys } =
            self.answers;

        let events = done.approvals + done.idempotency_keys;
        recorder.record_alone(Body::Handover { secrets, events }, &[])?;
        // From here on, a gate can tell that the rest is missing.
        recorder.writer.commit()?;
        for (approval, Used { uses, identity, .. }) in carried {
            let body = Body::CarriedUses { approval, uses: *uses };
            recorder.record_alone(body, &[identity.as_deref().unwrap_or_default()])?;
        }
        if had_key {
            self.carry_answers(recorder, &ours)?;
        }
        Ok(done)
    }

    fn carry_answers(&self, recorder: &mut OwnRecorder, ours: &KeyedHashes) -> Result<()> {
        let mut assembler = TrialAssembler::default();
        for stored in own_events(&self.reader) {
            let stored = stored?;
            let (retry, first) = if let Body::CarriedAnswer(carried) = &stored.event.body {
                (stored.event.body.retry(), FirstAnswer::carried(carried, &stored)?)
            } else if let Some(Part::LiveStep(step)) = assembler.take(stored)? {
                (
                    step.live.as_ref().and_then(|live| live.request.retry),
                    FirstAnswer::of_step(&step)?,
                )
            } else {
                continue;
            };
            let Some((key, request)) = retry else { continue };
            let advice = serde_json::to_string(&first.advice).map_err(Error::io)?;
            let carried = CarriedAnswer {
                key: ours.carried(key),
                request: ours.carried(request),
                decision: first.seq.0,
                verdict: first.verdict,
                ran: first.ran,
                reasons: first.reasons,
                policies: first.policies,
            };
            recorder.record_alone(Body::CarriedAnswer(Box::new(carried)), &[&advice])?;
        }
        Ok(())
    }
}

/// Copies are of another gate, under another key.
fn own_events(reader: &Reader) -> impl Iterator<Item = Result<Stored>> {
    let is_own = |stored: &Stored| stored.event.copy_of.is_none();
    Archive::without_runs(reader).all().filter(move |stored| stored.as_ref().map_or(true, is_own))
}

/// For each of the event's uses, the identity of its approval if that is still on record.
fn identities(stored: &Stored) -> Result<Vec<Option<String>>> {
    let mut identities = match &stored.event.body {
        Body::CarriedUses { .. } => vec![stored.carried_identity()?],
        Body::Request(request) if !request.uses.is_empty() => {
            let approval_match = stored.approval_match()?.unwrap_or_default();
            let spent = approval_match.approvals.iter().filter(|cited| !cited.held);
            spent.map(|cited| Some(cited.row.identity())).collect()
        }
        _ => Vec::new(),
    };
    identities.resize(stored.event.body.uses().count(), None);
    Ok(identities)
}

/// Refuses a ledger whose `init --after` did not come to its end.
pub(super) fn check_complete(reader: &Reader) -> Result<()> {
    let Some(Body::Handover { events, .. }) = keyed::handover(reader)? else { return Ok(()) };
    let last = Seq(events.saturating_add(1));
    let is_complete = last.0 < reader.end()
        && matches!(
            Stored::decode(reader.entry(last)?)?.event.body,
            Body::Handover { .. } | Body::CarriedUses { .. } | Body::CarriedAnswer(_)
        );
    if is_complete {
        return Ok(());
    }
    Err(Error::input("`init --after` was cut short, so this ledger lacks uses of approvals")
        .with_hint("run it again, into a new folder"))
}
